"""Where these roles join a task that leads to a pull request."""

from autodev.agents.reviewer import Finding
from autodev.handlers.steps.run import Run


async def research_report(run: Run, *, commission: bool) -> str:
    """A report on the task's subject from the last seven days. With `commission`, one is made if there is none."""
    return ""


async def examine(run: Run, *, challenge: bool) -> list[Finding]:
    """After green CI: the reproduced faults of this pull request, which go back to the coder."""
    return []
