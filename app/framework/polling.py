"""Runs the sources that are fetched. A long poll is too long for a job, so a lease keeps it to one node."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator
from typing import Any

from autodev.app.core.errors import RetryLater
from autodev.app.framework.context import background
from autodev.app.framework.router import Poll
from autodev.app.framework.webhooks import to_store
from autodev.app.runtime.dispatcher import in_background
from autodev.app.runtime.node import Node

OWNER = "polls"
POLL_SECONDS = 90
LEASE_SECONDS = 120
REST_SECONDS = 1
STANDBY_SECONDS = 10
LONGEST_BACKOFF = 300


@contextlib.asynccontextmanager
async def polling(node: Node, poll: Poll) -> AsyncIterator[None]:
    """Poll in the background meanwhile."""
    holder = uuid.uuid4().hex
    try:
        async with in_background(_keep_polling(node, poll, holder)):
            yield
    finally:
        with contextlib.suppress(Exception):  # The lease runs out by itself.
            await _lease(node, poll, holder, 0)


async def _keep_polling(node: Node, poll: Poll, holder: str) -> None:
    failures = 0
    while True:
        try:
            held = await _lease(node, poll, holder, LEASE_SECONDS)
            rest = await _fetch(node, poll) if held else STANDBY_SECONDS
            failures = 0
        except RetryLater as wait:
            rest = max(wait.seconds, REST_SECONDS)
        except Exception:
            failures += 1
            rest = min(2 ** min(failures, 10), LONGEST_BACKOFF)
            background(node, poll.handler).log.exception("poll failed", seconds=rest)
        await node.clock.sleep_until(node.clock.now() + rest)


async def _fetch(node: Node, poll: Poll) -> float:
    """Poll once, and return how long to rest. The position moves only once the events are stored."""
    storage, position = node.storage(OWNER), f"after:{poll.name}"
    after = await storage.get(position)
    async with asyncio.timeout(POLL_SECONDS):
        events = await poll.run(background(node, poll.handler), after)
    for event in events:
        await node.receive(to_store(poll.name, event))
    if not events or events[-1].id == after:
        return REST_SECONDS
    await storage.put(position, events[-1].id)
    return 0


async def _lease(node: Node, poll: Poll, holder: str, seconds: float) -> bool:
    """Take or renew the poll's lease for so many seconds. False if another node holds it."""
    now = node.clock.now()

    def take(lease: Any) -> Any:
        free = lease is None or lease["holder"] == holder or lease["until"] <= now
        return {"holder": holder, "until": now + seconds} if free else lease

    return bool((await node.storage(OWNER).update(f"lease:{poll.name}", take))["holder"] == holder)
