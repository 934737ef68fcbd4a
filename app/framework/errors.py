"""What a plugin may want to catch."""

from autodev.app.core.errors import Declined, RetryLater


class ConfigError(Declined):
    """The repository's file for the plugin is wrong. In a command, the message becomes the reply."""

    # Private: the faults as plain text, and the file that has them.
    details: str
    content: bytes


class ModelError(Exception):
    """No model is set up, or it gave no usable answer."""


class OverBudget(RetryLater):
    """The call could pass a cap. Unless this is caught, the handler runs again when the cap renews."""
