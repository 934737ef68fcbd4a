"""Recovers missed webhooks from GitHub's delivery log, since GitHub never sends one again by itself."""

import json
from datetime import datetime

from autodev.app.core.delivery import Rejected
from autodev.app.core.errors import Refused
from autodev.app.core.logs import logger
from autodev.app.core.task import Json
from autodev.app.github.api import Unavailable
from autodev.app.runtime.node import Node
from autodev.app.sources import github
from autodev.app.store import deliveries

log = logger(__name__)

# Deliveries reach the log late and out of order, so each pass reads back beyond the last one.
OVERLAP_SECONDS = 600
BATCH = 500


async def catch_up(node: Node) -> None:
    storage = node.storage("catch-up")
    started = node.clock.now()
    since = (await storage.items()).get("read_until")
    if since is None:
        await storage.put("read_until", since := started)
    read_until = started
    wanted = list((await _wanted_since(node, since - OVERLAP_SECONDS)).items())[::-1]
    for start in range(0, len(wanted), BATCH):
        batch = dict(wanted[start : start + BATCH])
        known = await node.database.read(deliveries.known, list(batch))
        for guid, entry in batch.items():
            try:
                if guid not in known:
                    await _recover(node, entry)
            except (Unavailable, Refused, Rejected) as error:  # It is tried again next time, and holds up no other.
                log.warning("missed webhook not recovered", delivery_id=guid, cause=str(error))
                read_until = min(read_until, entry["at"])
    await storage.put("read_until", read_until)


async def _wanted_since(node: Node, since: float) -> dict[str, Json]:
    """The log's entries that a handler wants, newest first."""
    wanted = {}
    async for entry in node.github.rest.each("/app/hook/deliveries"):
        if (at := datetime.fromisoformat(entry["delivered_at"]).timestamp()) < since:
            break
        if node.plugins.wanting(github.event_name(entry["event"], entry["action"])):
            wanted[entry["guid"]] = {name: entry[name] for name in ("id", "guid", "event")} | {"at": at}
    return wanted


async def _recover(node: Node, entry: Json) -> None:
    found = await node.github.rest.find(f"/app/hook/deliveries/{entry['id']}")
    if found and (payload := found["request"]["payload"]):
        await node.receive(github.parse(entry["guid"], entry["event"], json.dumps(payload).encode()))
        log.info("missed webhook recovered", delivery_id=entry["guid"])
