"""What a plugin may want to catch."""

from autodev.app.core.errors import Declined, RetryLater


class ConfigError(Declined):
    """The repository's file for the plugin is wrong. In a command, the message becomes the reply."""

    def __init__(self, message: str, details: str = "", content: bytes = b"") -> None:
        super().__init__(message)
        # The faults as plain text, and the file that has them.
        self.details, self.content = details or message, content


class ModelError(Exception):
    """No model is set up, or it gave no usable answer."""


class OverBudget(RetryLater):
    """The call could pass a cap. Unless this is caught, the handler runs again when the cap renews."""
