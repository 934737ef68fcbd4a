"""A node's right to run one job. Once another node has taken the job over, the job's writes fail."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

import sqlalchemy as sa

from autodev.app.core.errors import Superseded

_HELD = sa.text("SELECT 1 FROM procrastinate_jobs WHERE id = :ticket")


class TakenOver(Superseded):
    """This node was thought dead, and its job was given to another."""


@dataclass
class Lease:
    ticket: int
    # A background task that the job started may outlive it, and is then its own master.
    ended: bool = False
    withdrawals: list[Callable[[], Awaitable[object]]] = field(default_factory=list)

    def check(self, db: sa.Connection) -> None:
        if db.scalar(_HELD, {"ticket": self.ticket}) is None:
            raise TakenOver(self.ticket)


_current: ContextVar[Lease | None] = ContextVar("lease", default=None)


def current() -> Lease | None:
    lease = _current.get()
    return None if lease is None or lease.ended else lease


def if_taken_over(withdraw: Callable[[], Awaitable[object]]) -> None:
    """Before a write that cannot be fenced: how to take it back, should the job's successor make it too."""
    if lease := current():
        lease.withdrawals.append(withdraw)


@contextlib.contextmanager
def holding(ticket: int | None) -> Iterator[None]:
    """With None, writes go through whoever has the job now."""
    lease = None if ticket is None else Lease(ticket)
    token = _current.set(lease)
    try:
        yield
    finally:
        _current.reset(token)
        if lease:
            lease.ended = True
