"""A clock that tests can move forward."""

import asyncio
import contextlib
from collections.abc import Iterator

from autodev.app.core.clock import Clock

# The share of real time that counts while the clock is held: enough to keep what happens in order.
CREEP = 0.001


class ManualClock(Clock):
    """Runs with real time unless it is held, and jumps when told to."""

    def __init__(self) -> None:
        self._ahead = 0.0
        self._jumped = asyncio.Event()
        self._holders = 0
        self._held_at = 0.0

    def now(self) -> float:
        real = super().now()
        return self._ahead + (self._held_at + (real - self._held_at) * CREEP if self._holders else real)

    def advance(self, seconds: float) -> None:
        self._ahead += max(seconds, 0)
        self._jumped.set()
        self._jumped = asyncio.Event()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Work done meanwhile takes no time, so a slow machine brings no timer nearer than a fast one."""
        if not self._holders:
            self._held_at = super().now()
        self._holders += 1
        try:
            yield
        finally:
            now = self.now()
            self._holders -= 1
            self._ahead += now - self.now()

    async def sleep(self, seconds: float) -> None:
        until = self.now() + seconds
        while (left := until - self.now()) > 0:
            try:
                async with asyncio.timeout(left):
                    await self._jumped.wait()
            except TimeoutError:  # A job that sleeps would otherwise never end while the clock is held.
                self.advance(until - self.now())
