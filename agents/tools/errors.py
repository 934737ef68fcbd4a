"""How a tool says no."""


class ToolError(Exception):
    """The message goes to the model: it gives the cause and what to try instead."""
