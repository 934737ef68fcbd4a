"""A node's right to run one job. Once another node has taken the job over, the job's writes fail."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from autodev.app.core.errors import Superseded


class TakenOver(Superseded):
    """This node was thought dead, and its job was given to another."""


@dataclass(eq=False)
class Lease:
    # A query that raises `TakenOver`. It runs in the transaction of each write.
    check: Callable[[Any], None]
    # A background task that the job started may outlive it, and is then no longer fenced.
    ended: bool = False
    withdrawals: list[Callable[[], Awaitable[object]]] = field(default_factory=list)


_current: ContextVar[Lease | None] = ContextVar("lease", default=None)


def current() -> Lease | None:
    lease = _current.get()
    return None if lease is None or lease.ended else lease


def if_taken_over(withdraw: Callable[[], Awaitable[object]]) -> None:
    """Register how to take back a write that cannot be fenced, in case the job's successor makes it too."""
    if lease := current():
        lease.withdrawals.append(withdraw)


@contextlib.contextmanager
def holding(lease: Lease | None) -> Iterator[None]:
    """Fence the block's writes by a lease. With None, they go through whoever has the job now."""
    token = _current.set(lease)
    try:
        yield
    finally:
        _current.reset(token)
        if lease:
            lease.ended = True
