"""What every destination offers: a base to start from, and a place for commits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from autodev.agents.workspace import Checkout, Mirror


class DestinationError(Exception):
    """The task cannot go on, and trying again would not help. It fails with this reason."""


@dataclass(frozen=True)
class Base:
    """Where the work starts."""

    commit: str
    # Instructions are read from this commit.
    default_branch_sha: str
    branch: str = ""
    # None where there is no such thing as a public repository.
    private: bool | None = None
    # What the agents must be told about these files.
    remark: str = ""


class Destination(Protocol):
    mirror: Mirror

    async def find_base(self, branch: str | None) -> Base:
        """The tip of this branch, or of the default one."""

    async def fetch(self, *refs: str) -> list[str]:
        """Bring commits or refs into the mirror, and return their commits."""

    async def commit(self, checkout: Checkout, message: str, parents: Sequence[str], *, signoff: bool) -> str:
        """Make a commit of the checkout's files. It moves no branch, so making it twice does no harm."""
