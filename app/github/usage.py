"""Counting and tracing requests to GitHub, and the quota that its answers report."""

import time
from collections.abc import Awaitable, Mapping
from typing import NamedTuple, Self

from yarl import URL

from autodev.app.core.metrics import OTHER, QUICK, Counts, Metric, add
from autodev.app.core.tracing import request_span

Response = tuple[int, Mapping[str, str], bytes]

_RESOURCE = {"resource": ("core", "graphql", "search")}
REQUESTS = Metric(
    "autodev_node_github_requests_total",
    "counter",
    "Requests to GitHub's API, by the class of the answer.",
    {"status": ("2xx", "3xx", "4xx", "5xx", "none", OTHER)},
)
SECONDS = Metric("autodev_node_github_request_seconds", "histogram", "Time for GitHub to answer.", buckets=QUICK)
QUOTA_LEFT = Metric(
    "autodev_node_github_quota_remaining", "gauge", "What the installation with the least quota has left.", _RESOURCE
)
QUOTA = Metric("autodev_node_github_quota_limit", "gauge", "The whole quota of that installation.", _RESOURCE)
METRICS = (REQUESTS, SECONDS, QUOTA_LEFT, QUOTA)


class Quota(NamedTuple):
    remaining: int
    limit: int
    reset: int

    @classmethod
    def of(cls, headers: Mapping[str, str]) -> Self | None:
        figures = [headers.get(f"x-ratelimit-{name}", "") for name in cls._fields]
        return cls(*map(int, figures)) if all(figure.isdecimal() for figure in figures) else None


class Usage:
    def __init__(self) -> None:
        self._counts: Counts = {}
        # By resource, and then by whose quota it is.
        self._quotas: dict[str, dict[object, Quota]] = {}

    async def observe(self, holder: object, method: str, url: str, sending: Awaitable[Response]) -> Response:
        began, kind = time.perf_counter(), "none"
        with request_span(f"GitHub {method}") as span:
            if span:  # A query can hold a person's words.
                span.set_attributes({"http.request.method": method, "url.path": URL(url).path})
            try:
                status, headers, _ = response = await sending
                kind = f"{status // 100}xx"
            finally:
                seconds = time.perf_counter() - began
                add(self._counts, REQUESTS.of(1, kind), SECONDS.of(seconds))
            if span:
                span.set_attribute("http.response.status_code", status)
        if quota := Quota.of(headers):
            resource = headers.get("x-ratelimit-resource", "core")
            self._quotas.setdefault(resource, {})[holder] = quota
        return response

    def counts(self, now: float) -> Counts:
        counts = dict(self._counts)
        for resource, quotas in self._quotas.items():
            left, limit = min(
                (each.remaining if now < each.reset else each.limit, each.limit) for each in quotas.values()
            )
            add(counts, QUOTA_LEFT.of(left, resource), QUOTA.of(limit, resource))
        return counts
