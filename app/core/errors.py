"""Exceptions that steer the service."""


class SetupError(Exception):
    """The call or the settings are wrong. The message gives the cause and the cure."""


class Failure(Exception):
    """The call was right, but could not be carried out. The command line prints the message, and exits with 1."""


class RetryLater(Exception):
    """Nothing is wrong with the job, it only has to wait. Costs no attempt."""

    def __init__(self, seconds: float, reason: str) -> None:
        super().__init__(reason)
        self.seconds = seconds


class Ignored(Exception):
    """Ends a handler that will not act on its event. The reason is shown with the delivery.

    A handler that the event simply does not concern gives none, so that it does not drown another's.
    """

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)


class IgnoredAlike(Ignored):
    """Also ignores the handler's waiting deliveries with the same repository and topic, which came before this time."""

    def __init__(self, reason: str, before: float) -> None:
        super().__init__(reason)
        self.before = before


class Refused(Exception):
    """GitHub understood a request and said no, so repeating it is unlikely to help."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Superseded(Exception):
    """The task was ended or claimed by somebody else while this step ran."""


class Held(Exception):
    """The kill switch is on. The job is set aside until it is off."""


class Declined(Exception):
    """A command cannot be carried out. The message is the reply."""


class ConfigError(Declined):
    """The repository's file for the plugin is wrong. In a command, the message becomes the reply."""

    # Private: the faults as plain text, and the file that has them.
    details: str
    content: bytes


class ModelError(Exception):
    """No model is set up, or it gave no usable answer."""


class OverBudget(RetryLater):
    """The call could pass a cap. Unless this is caught, the handler runs again when the cap renews."""
