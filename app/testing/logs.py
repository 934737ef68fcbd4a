"""The service's log in a test's captured output."""

import structlog


def log_plainly() -> None:
    """Left to itself, structlog takes seconds over each traceback, and prints its variables, secrets among them."""
    if not structlog.is_configured():
        renderer = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
        structlog.configure(processors=[*structlog.get_config()["processors"][:-1], renderer])
