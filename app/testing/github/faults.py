"""The record of each API exchange, faults to inject into one, and rate limits."""

import math
import re
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from autodev.app.core.clock import Clock
from autodev.app.testing.github.refusals import Refusal

MINUTE, HOUR = 60, 3600
NO_ANSWER = 0


@dataclass(eq=False)
class Exchange:
    """`path` is as sent, less `/api/v3`; GraphQL's is `/graphql`. `status` stays 0 while there is no answer."""

    method: str
    path: str
    query: dict[str, str]
    headers: Mapping[str, str] = field(repr=False)
    body: Any = field(repr=False)
    at: float = field(default=0, repr=False)
    status: int = NO_ANSWER
    response: Any = field(default=None, repr=False)
    injected: bool = False

    @property
    def is_write(self) -> bool:
        """Whether it asks to change anything. Minting a token does not."""
        if self.path == "/graphql":
            return isinstance(self.body, dict) and str(self.body.get("query")).lstrip().startswith("mutation")
        return self.method != "GET" and not self.path.endswith("/access_tokens")

    def matches(self, method: str, path: str) -> bool:
        return method in ("*", self.method) and re.search(path, unquote(self.path)) is not None


Hook = Callable[[Exchange], Awaitable[None]]


@dataclass(eq=False)
class Fault:
    """A hook that refuses the next few matching requests."""

    method: str
    path: str
    refusal: Refusal
    times: float

    async def __call__(self, exchange: Exchange) -> None:
        if self.times > 0 and exchange.matches(self.method, self.path):
            self.times -= 1
            raise self.refusal.with_traceback(None)

    def clear(self) -> None:
        self.times = 0


@dataclass
class Quota:
    resets_at: int
    used: int = 0


class Limits:
    """Limits per installation. Set one to None to lift it."""

    def __init__(self, clock: Clock) -> None:
        self.requests_per_hour: int | None = 5000
        self.writes_per_minute: int | None = 80
        self.writes_per_hour: int | None = 500
        self._clock = clock
        self._quotas: dict[tuple[int, str], Quota] = {}
        self._writes: dict[int, deque[float]] = defaultdict(deque)
        self._exhausted_until = 0

    def exhaust(self, seconds: float) -> None:
        self._exhausted_until = math.ceil(self._clock.now() + seconds)

    def admit(self, installation: int, resource: str, *, write: bool) -> None:
        if self.headers(installation, resource).get("X-RateLimit-Remaining") == "0":
            raise Refusal(403, f"API rate limit exceeded for installation ID {installation}.")
        if write:
            self._admit_write(self._writes[installation])
        self._quota(installation, resource).used += 1

    def refund(self, installation: int, resource: str) -> None:
        self._quota(installation, resource).used -= 1

    def headers(self, installation: int, resource: str) -> dict[str, str]:
        quota, limit = self._quota(installation, resource), self.requests_per_hour
        if self._clock.now() < self._exhausted_until:
            limit = limit or 5000
            quota = Quota(self._exhausted_until, limit)
        if limit is None:
            return {}
        return {
            "X-RateLimit-Limit": str(limit),
            "X-RateLimit-Remaining": str(max(limit - quota.used, 0)),
            "X-RateLimit-Used": str(quota.used),
            "X-RateLimit-Reset": str(quota.resets_at),
            "X-RateLimit-Resource": resource,
        }

    def _quota(self, installation: int, resource: str) -> Quota:
        key, now = (installation, resource), self._clock.now()
        if key not in self._quotas or self._quotas[key].resets_at <= now:
            self._quotas[key] = Quota(math.ceil(now + HOUR))
        return self._quotas[key]

    def _admit_write(self, earlier: deque[float]) -> None:
        now = self._clock.now()
        for most, window in ((self.writes_per_hour, HOUR), (self.writes_per_minute, MINUTE)):
            if most and len(earlier) >= most and (wait := earlier[-most] + window - now) > 0:
                raise Refusal.secondary_limit(math.ceil(wait))
        earlier.append(now)
