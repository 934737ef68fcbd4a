"""A clock that stands still until a test moves it."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from autodev.app.core.clock import Clock

# No two readings are equal, as on a real clock, so what happens in order is stored in order.
TICK = 1e-6
CATCH_UP_SECONDS = 0.05


class ManualClock(Clock):
    """Work takes no time on it, so a slow machine brings no timer nearer than a fast one."""

    def __init__(self, start: float) -> None:
        self._now = start
        self._moved = asyncio.Event()

    def now(self) -> float:
        self._now += TICK
        return self._now

    def advance(self, seconds: float) -> None:
        self._now += max(seconds, 0)
        self._moved.set()
        self._moved = asyncio.Event()

    def advance_to(self, at: float) -> None:
        self.advance(at - self._now)

    async def sleep(self, seconds: float) -> None:
        """Move the clock past the pause, since the test is waiting for this work to end."""
        end = self._now + seconds
        await asyncio.sleep(0)
        self.advance_to(end)

    async def sleep_until(self, at: float) -> None:
        while self.now() < at:
            await self._moved.wait()


@contextlib.asynccontextmanager
async def keeping_time(clock: ManualClock) -> AsyncIterator[None]:
    """Move the clock along with real time, for as long as a person or another process takes part."""

    async def follow(ahead: float) -> None:
        while True:
            clock.advance_to(time.time() + ahead)
            await asyncio.sleep(CATCH_UP_SECONDS)

    clock.advance_to(time.time())
    ahead = clock.now() - time.time()
    following = asyncio.create_task(follow(ahead))
    try:
        yield
    finally:
        following.cancel()
        clock.advance_to(time.time() + ahead)
