"""What the steps need from the place that a task belongs to."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from autodev.agents.roles.fixer import Failure
from autodev.agents.workspace import Checkout, Mirror
from autodev.app.core.states import State
from autodev.handlers.task.decisions import PullSnapshot
from autodev.handlers.task.verdict import Check, Verdict


class Halt(Exception):
    """Ends the step, and moves the task to `state`."""

    def __init__(self, state: State, reason: str = "") -> None:
        super().__init__(reason)
        self.state = state
        self.reason = reason


class HeadMoved(Exception):
    """Somebody pushed to the branch while a change was being made."""

    def __init__(self, head: str) -> None:
        self.head = head


class BaseMoved(Exception):
    """The base branch has changed so that the change cannot be pushed as it stands."""

    def __init__(self, tip: str) -> None:
        self.tip = tip


class Destination(Protocol):
    mirror: Mirror

    async def prepare(self) -> None:
        """Find the base, and gather what else belongs to the request."""

    async def fetch(self, *refs: str) -> list[str]:
        """Bring commits or refs into the mirror, and return their commits."""

    async def base_tip(self) -> str:
        """The base branch's present commit. Follows a branch that was renamed, or merged and deleted."""

    async def look(self) -> PullSnapshot:
        """Raises `Halt` if people have ended the task."""

    async def hold(self) -> str | None:
        """Why nothing may be pushed now."""

    async def push(self, checkout: Checkout, message: str) -> str:
        """Make the checkout's files the branch's next commit. Safe to repeat. Raises `HeadMoved`, `BaseMoved`."""

    async def propose(self) -> None:
        """Put the branch before people. Safe to repeat."""

    async def pull_template(self) -> str: ...

    async def ci(self, snapshot: PullSnapshot) -> Verdict: ...

    async def ejection(self) -> Verdict | None:
        """The failure for which the merge queue dropped the pull request."""

    async def failed_on(self, commit: str) -> list[Check]:
        """The checks that have failed on another commit."""

    async def rerun(self, checks: Sequence[Check]) -> bool:
        """Run the checks' jobs again, unless that was done before or is not permitted."""

    async def failures(self, verdict: Verdict, folder: Path) -> list[Failure]:
        """Those failed checks whose logs can be read. The logs are saved in `folder`."""

    async def clear_up(self) -> None:
        """Delete the branch, once nobody needs it and a pull request holds all its commits."""
