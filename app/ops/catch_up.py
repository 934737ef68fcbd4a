"""Recovers missed webhooks from GitHub's delivery log, since GitHub never sends one again by itself.

A pass reads only what is new since the last. Entries reach the log late and out of order, so every few minutes one
pass is a sweep, which reads further back. So an entry is listed a few times at most, however often the passes come.
"""

import json
from datetime import datetime

from pydantic import BaseModel

from autodev.app.core.delivery import Rejected
from autodev.app.core.errors import Refused
from autodev.app.core.logs import logger
from autodev.app.core.task import Json
from autodev.app.github.api import Unavailable
from autodev.app.runtime.node import Node
from autodev.app.sources import github
from autodev.app.store import deliveries

log = logger(__name__)

SWEEP_SECONDS = 300
# How late an entry may reach the log, and still be found.
OVERLAP_SECONDS = 600
# The longest that GitHub keeps an entry, on Enterprise Server.
KEPT_SECONDS = 7 * 86400
PAGE = 100


class Unstored(BaseModel):
    """The entries that were fetched and not stored, by their guids, so that no pass fetches them all again."""

    # When each was delivered that no handler wanted once its payload was seen.
    ignored: dict[str, float] = {}
    # Those to try again. They hold up no other.
    failed: dict[str, Json] = {}


async def catch_up(node: Node) -> None:
    storage, now = node.storage("catch-up"), node.clock.now()
    stored = await storage.items()
    if (swept_at := stored.get("read_until")) is None:
        await storage.put("read_until", swept_at := now)
    sweep, oldest = "polled_at" not in stored or now - swept_at >= SWEEP_SECONDS, swept_at - OVERLAP_SECONDS
    missed = await _missed(node, oldest, None if sweep else stored["polled_at"])
    unstored = Unstored.model_validate(stored.get("unstored", {}))
    unstored.ignored = {guid: at for guid, at in unstored.ignored.items() if at >= oldest}
    unstored.failed = await _unknown(node, unstored.failed)
    try:
        await _recover_missed(node, missed | unstored.failed, unstored)
    finally:  # A rate limit can end the pass, and the next must get further.
        if unstored.model_dump() != stored.get("unstored"):
            await storage.put("unstored", unstored.model_dump())
    await storage.put("polled_at", now)
    if sweep:
        await storage.put("read_until", now)


async def _missed(node: Node, oldest: float, new_since: float | None) -> dict[str, Json]:
    """The wanted entries back to `oldest` that are not stored. With `new_since`, up to the page that reaches it."""
    missed, wanted, page = dict[str, Json](), dict[str, Json](), []
    async for entry in node.github.delivery_log.each(""):
        page.append(at := datetime.fromisoformat(entry["delivered_at"]).timestamp())
        if at >= oldest and node.plugins.wanting(github.event_name(entry["event"], entry["action"])):
            wanted[entry["guid"]] = {name: entry[name] for name in ("id", "guid", "event")} | {"at": at}
        if len(page) == PAGE:
            # Newer entries may lie below an old one, so a sweep ends only at a whole page of old ones.
            if max(page) < oldest or (new_since and at < new_since):
                break
            missed |= await _unknown(node, wanted)  # Page by page, or memory would grow with the log.
            wanted, page = {}, []
    return missed | await _unknown(node, wanted)


async def _unknown(node: Node, entries: dict[str, Json]) -> dict[str, Json]:
    known = await node.database.read(deliveries.known, entries) if entries else ()
    return {guid: entry for guid, entry in entries.items() if guid not in known}


async def _recover_missed(node: Node, entries: dict[str, Json], unstored: Unstored) -> None:
    """Receive them, oldest first."""
    for entry in sorted(entries.values(), key=lambda entry: (entry["at"], entry["id"])):
        if entry["guid"] not in unstored.ignored and node.clock.now() >= entry.get("retry_at", 0):
            await _recover(node, entry, unstored)


async def _recover(node: Node, entry: Json, unstored: Unstored) -> None:
    guid, now = entry["guid"], node.clock.now()
    try:
        payload = (await node.github.delivery_log.get(f"/{entry['id']}"))["request"]["payload"]
        delivery = payload and github.parse(guid, entry["event"], json.dumps(payload).encode())
        if not delivery or await node.receive(delivery) == "ignored":
            unstored.ignored[guid] = entry["at"]
        else:
            log.info("missed webhook recovered", delivery_id=guid)
    except (Unavailable, Refused, Rejected) as error:
        log.warning("missed webhook not recovered", delivery_id=guid, cause=str(error))
        if now - entry["at"] < KEPT_SECONDS:
            first = entry.get("failed_at", now)  # Each wait is as long as all the earlier ones.
            unstored.failed[guid] = entry | {"failed_at": first, "retry_at": now + (now - first)}
            return
    unstored.failed.pop(guid, None)
