"""Staying under GitHub's rate limits, for one installation.

GitHub limits the writes that create content, and does not say which those are. We take them to be the ones that
notify people. If it refuses others too, all writes are held to that budget for some hours.
"""

import json
import re
import time
from bisect import bisect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Self

from autodev.app.core import lease
from autodev.app.core.clock import Clock
from autodev.app.core.errors import RetryLater
from autodev.app.core.settings import ServiceSettings
from autodev.app.core.task import Json
from autodev.app.github.usage import Quota

MINUTE, HOUR = 60, 3600
BLOCKED = "Waiting for GitHub's rate limit to pass."
# A node that took longer than this to learn that it may write may have been frozen, and asks again.
FRESH_SECONDS = 2
# After a refused write, writes are a second further apart for this long.
SLOW_SECONDS = 15 * MINUTE
# After another refusal in that time, of a write that creates no content, all writes count for this long.
ALL_COUNT_SECONDS = 6 * HOUR
# Until then, this many are remembered in case they will count: GitHub's own limit for an hour.
REMEMBERED = 500

# The operations that GitHub's OpenAPI description flags `triggersNotification`, and their like in GraphQL.
_CREATING = re.compile(
    r"POST (/orgs/[^/]+/invitations|/repo/(issues|pulls|releases|(commits|issues|pulls)/[^/]+/comments))"
    r"|POST /repo/pulls/\d+/(reviews|comments/\d+/replies|requested_reviewers(/rerequest)?)"
    r"|POST /repo/issues/\d+/(dependencies/blocked_by|issue-field-values|relates_to)"
    r"|PUT /repo/(collaborators/[^/]+|issues/\d+/issue-field-values|pulls/\d+/merge(-async)?)"
    r"|PATCH /repo/issues/\d+/sub_issues/priority"
    r"|DELETE /orgs/[^/]+/invitations/\d+"
    r"|DELETE /repo/issues/\d+/(sub_issue|(dependencies/blocked_by|issue-field-values|relates_to)/\d+)"
)
_CREATING_MUTATION = re.compile(
    r"\b(add\w*(Comment|Review)\w*|create(Issue|PullRequest|Discussion)|requestReviews|mergePullRequest)\s*\("
)
_REPOSITORY = re.compile(r"^/(repos/[^/]+/[^/]+|repositories/\d+)")

# Replaces a stored value with what a pure function makes of it, in one transaction.
Update = Callable[[Callable[[Any], Json]], Awaitable[Json]]


class Cost(NamedTuple):
    """Which of GitHub's limits a request counts against."""

    budget: str  # REST and GraphQL each have their own for the hour.
    writes: bool
    creates_content: bool

    @classmethod
    def of_rest(cls, method: str, path: str) -> Self:
        return cls("core", method != "GET", bool(_CREATING.fullmatch(f"{method} {_REPOSITORY.sub('/repo', path)}")))

    @classmethod
    def of_graphql(cls, body: bytes) -> Self:
        query = json.loads(body or b"{}").get("query", "")
        writes = bool(re.search(r"\bmutation\b", query))
        return cls("graphql", writes, writes and bool(_CREATING_MUTATION.search(query)))


def rate_limit_wait(status: int, headers: Mapping[str, str], body: bytes, now: float, strikes: int) -> float | None:
    """Seconds to wait if the response is a rate limit, of any kind. The one on creating content can come as 422."""
    limited = status == 429 or (status == 422 and re.search(rb'"code": ?"abuse"|submitted too quickly', body))
    if status != 403 and not limited:
        return None
    if (after := headers.get("retry-after", "")).isdecimal():
        return int(after)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        return max(int(reset) - now, 0) + 1
    return MINUTE << min(strikes, 5) if limited or b"rate limit" in body.lower() else None


def _graphql_throttle(body: bytes) -> bytes | None:
    """The errors of an answer with status 200, if they tell of a rate limit. People's words in its data do not."""
    errors = json.dumps(json.loads(body).get("errors")).encode() if b'"errors"' in body else b""
    return errors if re.search(rb"RATE_LIMIT|rate limit|submitted too quickly", errors) else None


def require_unblocked(pace: Json, cost: Cost, now: float) -> None:
    if (wait := max(pace.get("blocked_until", 0), pace.get(f"{cost.budget}_spent_until", 0)) - now) > 0:
        raise RetryLater(wait, BLOCKED)


def _last_hour(times: list[float], most: int, now: float) -> list[float]:
    return times[max(bisect(times, now - HOUR), len(times) - most) :]


def book_write(pace: Json, cost: Cost, settings: ServiceSettings, now: float) -> Json:
    """Add the time at which one more write may go to the last hour's. Raises if that is more than a short gap away."""
    require_unblocked(pace, cost, now)
    all_count, hourly = now < pace.get("all_count_until", 0), settings.writes_per_hour
    writes = _last_hour(pace.get("writes", []), hourly if all_count else min(hourly, REMEMBERED), now)
    created = _last_hour(pace.get("created", []), hourly, now)
    counted = writes if all_count else created if cost.creates_content else []
    for seconds, most in ((MINUTE, settings.writes_per_minute), (HOUR, hourly)):
        if len(counted) >= most and counted[-most] > now - seconds:
            # Wait for room for a tenth of the window, since a step makes several writes in a row.
            wait = counted[-most + most // 10] + seconds - now
            raise RetryLater(wait, "Pacing writes under GitHub's content limits.")
    spacing = settings.write_spacing_seconds + (now < pace.get("slow_until", 0))
    at = max(now, writes[-1] + spacing) if writes else now
    return pace | {"writes": [*writes, at], "created": [*created, at] if cost.creates_content else created}


def throttled(pace: Json, cost: Cost, now: float, wait: float) -> Json:
    """The pace after a secondary limit: nothing goes until the wait is over, and writes stay slower after it."""
    blocked_until = pace.get("blocked_until", 0)
    changed = {"blocked_until": max(blocked_until, now + wait)}
    # Requests that were under way together are refused together, which is one refusal.
    if cost.writes and now >= blocked_until:
        changed["slow_until"] = now + wait + SLOW_SECONDS
        if now < pace.get("slow_until", 0) and not cost.creates_content:
            changed["all_count_until"] = now + wait + ALL_COUNT_SECONDS
    return pace | changed


class RateLimits:
    """Paces one installation's requests."""

    def __init__(
        self, settings: ServiceSettings, clock: Clock, shared: Update | None = None, *, reserve: float = 0
    ) -> None:
        """With `shared`, the pace is kept where all nodes see it. `reserve` is the share of a budget left to others."""
        self._settings = settings
        self._clock = clock
        self._shared = shared
        self._reserve = reserve
        self._pace: Json = {}
        self._strikes = 0
        self._blocked_until = 0.0

    async def _update(self, change: Callable[[Json], Json]) -> Json:
        if self._shared:
            return await self._shared(lambda stored: change(stored or {}))
        self._pace = change(self._pace)
        return self._pace

    async def admit(self, cost: Cost) -> None:
        """Wait until a request may go. Short gaps are slept; a longer wait raises `RetryLater`."""
        require_unblocked(self._pace, cost, self._clock.now())
        if not cost.writes:
            return
        asked = time.monotonic()
        pace = await self._update(lambda pace: book_write(pace, cost, self._settings, self._clock.now()))
        if (gap := pace["writes"][-1] - self._clock.now()) > 0:
            await self._clock.sleep(gap)
            require_unblocked(self._pace, cost, self._clock.now())  # A write ahead of it may have been refused.
        # GitHub cannot be fenced, so a job that another node took over must find out here. Any write tells it.
        if self._shared and lease.current() and time.monotonic() - asked > FRESH_SECONDS:
            await self._update(lambda pace: pace)

    async def observe(self, cost: Cost, status: int, headers: Mapping[str, str], body: bytes) -> None:
        """Learn from an answer, and raise `RetryLater` if it is a rate limit."""
        now, spent = self._clock.now(), f"{cost.budget}_spent_until"
        if self._reserve and (quota := Quota.of(headers)) and quota.remaining < quota.limit * self._reserve:
            self._pace[spent] = quota.reset
        hourly = headers.get("x-ratelimit-remaining") == "0"
        if (cost.budget, status) == ("graphql", 200) and (errors := _graphql_throttle(body)):
            status, hourly = 429, hourly or b"RATE_LIMIT" in errors
        # Reads succeed while writes are throttled, so only some time without a refusal ends the back-off.
        if now > self._blocked_until + 2 * MINUTE:
            self._strikes = 0
        if (wait := rate_limit_wait(status, headers, body, now, self._strikes)) is None:
            return
        self._strikes += 1
        self._blocked_until = now + wait

        def refused(pace: Json) -> Json:
            return pace | {spent: now + wait} if hourly else throttled(pace, cost, now, wait)

        self._pace = refused(self._pace)  # Reads ask only this node's own.
        if self._shared:
            await self._update(refused)
        raise RetryLater(wait, "GitHub's rate limit was reached.")
