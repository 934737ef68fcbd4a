"""Staying under GitHub's rate limits, for one installation."""

import asyncio
from collections import deque
from collections.abc import Mapping

from autodev.app.clock import Clock
from autodev.app.errors import RetryLater
from autodev.app.settings import Settings

MINUTE, HOUR = 60, 3600


def rate_limit_wait(status: int, headers: Mapping[str, str], body: bytes, now: float, strikes: int) -> float | None:
    """Seconds to wait if the response is a rate limit, of either kind."""
    if status not in (403, 429):
        return None
    if (after := headers.get("retry-after", "")).isdecimal():
        return int(after)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        return max(int(reset) - now, 0) + 1
    return MINUTE << min(strikes, 5) if status == 429 or b"rate limit" in body.lower() else None


class Limits:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._clock = clock
        self._spacing = settings.write_spacing_seconds
        self._windows = {MINUTE: settings.writes_per_minute, HOUR: settings.writes_per_hour}
        self._writes: deque[float] = deque(maxlen=max(self._windows.values()))
        self._in_line = asyncio.Lock()
        self._blocked_until = 0.0
        self._strikes = 0

    async def admit(self, *, write: bool) -> None:
        """Short gaps between writes are slept; any longer wait goes back to the queue."""
        if (wait := self._blocked_until - self._clock.now()) > 0:
            raise RetryLater(wait, "Waiting for GitHub's rate limit to pass.")
        if not write:
            return
        async with self._in_line:
            for seconds, most in self._windows.items():
                if len(self._writes) >= most and self._writes[-most] > self._clock.now() - seconds:
                    # Wait for room for a tenth of the window, since a step makes several writes in a row.
                    wait = self._writes[-most + most // 10] + seconds - self._clock.now()
                    raise RetryLater(wait, "Pacing writes under GitHub's content limits.")
            if self._writes and (gap := self._writes[-1] + self._spacing - self._clock.now()) > 0:
                await self._clock.sleep(gap)
            self._writes.append(self._clock.now())

    def observe(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        wait = rate_limit_wait(status, headers, body, self._clock.now(), self._strikes)
        self._strikes = 0 if wait is None else self._strikes + 1
        if wait is not None:
            self._blocked_until = self._clock.now() + wait
            raise RetryLater(wait, "GitHub's rate limit was reached.")
