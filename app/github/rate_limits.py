"""Staying under GitHub's rate limits, for one installation."""

import re
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from autodev.app.core import lease
from autodev.app.core.clock import Clock
from autodev.app.core.errors import RetryLater
from autodev.app.core.settings import ServiceSettings
from autodev.app.core.task import Json

MINUTE, HOUR = 60, 3600
BLOCKED = "Waiting for GitHub's rate limit to pass."
# A node that took longer than this to learn that it may write may have been frozen, and asks again.
FRESH_SECONDS = 2

# Replaces a stored value with what a pure function makes of it, in one transaction.
Update = Callable[[Callable[[Any], Json]], Awaitable[Json]]


def rate_limit_wait(status: int, headers: Mapping[str, str], body: bytes, now: float, strikes: int) -> float | None:
    """Seconds to wait if the response is a rate limit, of any kind. The one on creating content can come as 422."""
    throttled = status == 429 or (status == 422 and re.search(rb'"code": ?"abuse"|submitted too quickly', body))
    if status != 403 and not throttled:
        return None
    if (after := headers.get("retry-after", "")).isdecimal():
        return int(after)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        return max(int(reset) - now, 0) + 1
    return MINUTE << min(strikes, 5) if throttled or b"rate limit" in body.lower() else None


def book_write(pace: Json, settings: ServiceSettings, now: float) -> Json:
    """Add the time at which one more write may go to the last hour's. Raises if that is more than a short gap away."""
    if (wait := pace.get("blocked_until", 0) - now) > 0:
        raise RetryLater(wait, BLOCKED)
    writes = [at for at in pace.get("writes", []) if at > now - HOUR]
    for seconds, most in ((MINUTE, settings.writes_per_minute), (HOUR, settings.writes_per_hour)):
        if len(writes) >= most and writes[-most] > now - seconds:
            # Wait for room for a tenth of the window, since a step makes several writes in a row.
            raise RetryLater(writes[-most + most // 10] + seconds - now, "Pacing writes under GitHub's content limits.")
    at = max(now, writes[-1] + settings.write_spacing_seconds) if writes else now
    return {"writes": [*writes, at]}


class RateLimits:
    """Paces one installation's requests."""

    def __init__(self, settings: ServiceSettings, clock: Clock, shared: Update | None = None) -> None:
        """With `shared`, the pace is kept where all nodes see it."""
        self._settings = settings
        self._clock = clock
        self._shared = shared
        self._pace: Json = {}
        self._strikes = 0
        self._blocked_until = 0.0

    async def _update(self, change: Callable[[Json], Json]) -> Json:
        if self._shared:
            return await self._shared(lambda stored: change(stored or {}))
        self._pace = change(self._pace)
        return self._pace

    async def admit(self, *, write: bool) -> None:
        """Wait until a request may go. Short gaps are slept; a longer wait raises `RetryLater`."""
        if (wait := self._pace.get("blocked_until", 0) - self._clock.now()) > 0:
            raise RetryLater(wait, BLOCKED)
        if not write:
            return
        asked = time.monotonic()
        pace = await self._update(lambda pace: book_write(pace, self._settings, self._clock.now()))
        if (gap := pace["writes"][-1] - self._clock.now()) > 0:
            await self._clock.sleep(gap)
        # GitHub cannot be fenced, so a job that another node took over must find out here. Any write tells it.
        if self._shared and lease.current() and time.monotonic() - asked > FRESH_SECONDS:
            await self._update(lambda pace: pace)

    async def observe(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        # Reads succeed while writes are throttled, so only some time without a refusal ends the back-off.
        if self._clock.now() > self._blocked_until + 2 * MINUTE:
            self._strikes = 0
        wait = rate_limit_wait(status, headers, body, self._clock.now(), self._strikes)
        if wait is not None:
            self._strikes += 1
            self._blocked_until = self._clock.now() + wait
            blocked = {"blocked_until": self._blocked_until}
            self._pace |= blocked
            await self._update(lambda pace: pace | blocked)
            raise RetryLater(wait, "GitHub's rate limit was reached.")
