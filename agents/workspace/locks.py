"""A lock that holds among processes too, and a way to finish work before its lock is let go."""

import asyncio
import contextlib
import fcntl
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


@contextlib.asynccontextmanager
async def locked(path: Path, *, shared: bool = False) -> AsyncIterator[int]:
    """Lock a file, and yield its descriptor. It polls, because a thread that waited could not be cancelled."""
    with path.open("w") as lock:
        while not try_lock(lock.fileno(), shared=shared):
            await asyncio.sleep(0.02)
        yield lock.fileno()


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Lock an open file until it is closed, unless that would mean waiting."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def run_uninterrupted(work: Callable[[], T]) -> T:
    """Run in a thread. A cancellation waits for it, so that the lock under which it works is not let go early."""
    thread = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(thread)
    finally:
        await asyncio.wait([thread])
