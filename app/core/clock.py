"""Time, behind one seam so that tests can move it."""

import asyncio
import time


class Clock:
    def now(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        """Pause in the middle of some work."""
        await asyncio.sleep(seconds)

    async def sleep_until(self, at: float) -> None:
        """Be idle until this time, as a timer is."""
        await asyncio.sleep(at - self.now())
