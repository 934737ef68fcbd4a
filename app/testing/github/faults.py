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
GRAPHQL = "graphql"

# A method, and a route's template.
Endpoint = tuple[str, str]
# Those of the stand-in's operations that GitHub's OpenAPI description flags `triggersNotification`.
CREATING_CONTENT = {
    ("POST", "/repos/{owner}/{repo}" + path)
    for path in (
        "/commits/{sha}/comments",
        "/issues",
        "/issues/{number}/comments",
        "/pulls",
        "/pulls/{number}/comments/{id}/replies",
        "/pulls/{number}/requested_reviewers",
        "/pulls/{number}/reviews",
    )
}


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

    @property
    def resource(self) -> str:
        """Which of the hourly budgets it draws on."""
        return GRAPHQL if self.path == "/graphql" else "core"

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
        self.graphql_points_per_hour: int | None = 5000
        # For each endpoint. A read is one point, and a write five.
        self.points_per_minute: int | None = 900
        self.graphql_points_per_minute: int | None = 2000
        # For the writes that create content. GitHub does not say which do, so a test can have all of them count.
        self.writes_per_minute: int | None = 80
        self.writes_per_hour: int | None = 500
        self.all_writes_count = False
        self._clock = clock
        self._quotas: dict[tuple[int, str], Quota] = {}
        self._writes: dict[int, deque[float]] = defaultdict(deque)
        self._points: dict[tuple[int, Endpoint], deque[float]] = defaultdict(deque)
        self._exhausted_until = 0

    def lift(self) -> None:
        """Lift every limit, as Enterprise Server does by default."""
        self.requests_per_hour = self.points_per_minute = self.writes_per_minute = self.writes_per_hour = None
        self.graphql_points_per_hour = self.graphql_points_per_minute = None

    def exhaust(self, seconds: float) -> None:
        self._exhausted_until = math.ceil(self._clock.now() + seconds)

    def admit(self, installation: int, endpoint: Endpoint, exchange: Exchange) -> None:
        """Count a request that was made with an installation's token, or refuse it."""
        if self.headers(installation, exchange.resource).get("X-RateLimit-Remaining") == "0":
            message = f"API rate limit exceeded for installation ID {installation}."
            refusal = Refusal(200 if exchange.resource == GRAPHQL else 403, message)
            if exchange.resource == GRAPHQL:
                refusal.body = {"errors": [{"type": "RATE_LIMITED", "message": message}]}
            raise refusal
        self.admit_points(installation, endpoint, exchange)
        if endpoint in CREATING_CONTENT or (self.all_writes_count and exchange.is_write):
            self._spend(self._writes[installation], 1, {HOUR: self.writes_per_hour, MINUTE: self.writes_per_minute})
        self.charge(installation, exchange.resource, 1)

    def admit_points(self, caller: int, endpoint: Endpoint, exchange: Exchange) -> None:
        """Count a request against its endpoint's limit, or refuse it. The caller is an installation, or the App."""
        reads = not exchange.is_write if exchange.resource == GRAPHQL else exchange.method == "GET"
        most = self.graphql_points_per_minute if exchange.resource == GRAPHQL else self.points_per_minute
        self._spend(self._points[caller, endpoint], 1 if reads else 5, {MINUTE: most})

    def charge(self, installation: int, resource: str, points: int) -> None:
        """Take points from the hour's budget. `admit` takes the first, and a costly GraphQL query the rest."""
        self._quota(installation, resource).used += points

    def headers(self, installation: int, resource: str) -> dict[str, str]:
        quota = self._quota(installation, resource)
        limit = self.graphql_points_per_hour if resource == GRAPHQL else self.requests_per_hour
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

    def _spend(self, spent: deque[float], points: int, limits: Mapping[int, int | None]) -> None:
        """Note the time of each point in `spent`, unless that is too many for one of the windows."""
        now = self._clock.now()
        while spent and spent[0] <= now - max(limits):
            spent.popleft()
        for window, most in limits.items():
            if most and (over := len(spent) + points - most) > 0 and (wait := spent[over - 1] + window - now) > 0:
                raise Refusal.secondary_limit(math.ceil(wait))
        spent.extend([now] * points)
