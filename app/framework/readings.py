"""Reads from GitHub for a page, which must show even while GitHub is down or slow."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from autodev.app.core.errors import Refused, RetryLater
from autodev.app.core.logs import logger
from autodev.app.framework.service import Service
from autodev.app.github.api import NoAccess, Unavailable

T = TypeVar("T")

# How long a page waits. The read goes on, for the next look.
PATIENCE_SECONDS = 3.0
# How old an answer may be for a person who asks, and for a page that updates itself.
FRESH_SECONDS, LIVE_SECONDS = 10, 300
SLOW = "GitHub is slow to answer, and is still being asked."


@dataclass(frozen=True)
class Reading(Generic[T]):
    """GitHub's last answer, if it ever gave one, and why there is no newer one."""

    value: T | None = None
    read_at: float | None = None
    trouble: str = ""
    tried_at: float = -math.inf


def trouble_of(error: Exception) -> str:
    if isinstance(error, RetryLater):
        return f"{error} GitHub can be asked again in {math.ceil(error.seconds / 60)} min."
    if isinstance(error, Unavailable):
        return f"GitHub is down, or out of reach. {error}"
    if isinstance(error, Refused | NoAccess):
        return str(error)
    logger(__name__).error("a read from GitHub failed", exc_info=error)
    return "GitHub's answer could not be read. The service's log has the cause."


class Readings:
    """This node's last answers. However many people look, each question is asked once at a time."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._known: LRUCache[Hashable, Reading[Any]] = LRUCache(100)
        self.under_way: dict[Hashable, asyncio.Task[None]] = {}

    async def get(self, key: Hashable, read: Callable[[], Awaitable[T]], max_age: float) -> Reading[T]:
        last = self._known.get(key, Reading())
        if self._service.clock.now() - last.tried_at < (FRESH_SECONDS if last.trouble else max_age):
            return last
        if key not in self.under_way:
            self.under_way[key] = asyncio.create_task(self._read(key, read, last))
        _, late = await asyncio.wait([self.under_way[key]], timeout=PATIENCE_SECONDS)
        return replace(last, trouble=SLOW) if late else self._known.get(key, last)

    def outdate(self, key: Hashable) -> None:
        """Have the next look ask again, after a write."""
        if key in self._known:
            self._known[key] = replace(self._known[key], tried_at=-math.inf)

    async def _read(self, key: Hashable, read: Callable[[], Awaitable[Any]], last: Reading[Any]) -> None:
        now = self._service.clock.now
        try:
            self._known[key] = Reading(await read(), now(), "", now())
        except Exception as error:
            self._known[key] = replace(last, trouble=self._service.redact(trouble_of(error)), tried_at=now())
        finally:
            del self.under_way[key]


@contextlib.asynccontextmanager
async def readings(service: Service) -> AsyncIterator[Readings]:
    opened = Readings(service)
    try:
        yield opened
    finally:
        await asyncio.gather(*(each for each in opened.under_way.values() if each.cancel()), return_exceptions=True)
