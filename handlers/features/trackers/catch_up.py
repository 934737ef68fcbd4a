"""Read each tracker's recent history, to make up for webhooks that never came."""

from collections.abc import Mapping, Sequence

from autodev.app.core.logs import logger
from autodev.app.framework.service import Service
from autodev.app.framework.webhooks import to_store
from autodev.handlers.features.trackers.interface import LabelAdded, TicketCommand, Tracker
from autodev.handlers.features.trackers.session import TicketSession

# A search index lags, so each pass reads back beyond the last one.
OVERLAP_SECONDS = 600
# What is newer is left to its webhook.
GRACE_SECONDS = 60
LONGEST_SECONDS = 7 * 86400
# Of the commands in one group, only the last that was given counts. Adding the label is a `retry`.
GROUPS = {"cancel": "running", "retry": "running", "budget": "budget"}


async def catch_up(service: Service, tracker: Tracker) -> None:
    """Store what has happened since the last pass as events.

    They get the ids of their webhooks where they can, so that one which did come is not handled again.
    """
    storage, now = service.storage("tickets-read"), service.clock.now()
    # What came before the first pass is nobody's request to this deployment, or has been handled with no record.
    read = await storage.update(tracker.name, lambda kept: kept or {"from": now, "until": now})
    since = max(read["from"], read["until"] - OVERLAP_SECONDS, now - LONGEST_SECONDS)
    if now - since < GRACE_SECONDS:
        return
    happened = [each for each in await tracker.recent(since, now) if each.at >= since]
    labelled = (each.ticket for each in happened if isinstance(each, LabelAdded))
    wanted = {ticket.id for ticket in labelled if tracker.repository_of(ticket)}
    for each in not_superseded(happened, tracker.logins):
        session = TicketSession(service, tracker, each.ticket_id)
        if now - each.at >= GRACE_SECONDS and (each.ticket_id in wanted or await session.link()):
            event = each.event()
            if await service.receive(to_store(tracker.name, event)) == "stored":
                logger(__name__).info("read from a tracker's history", tracker=tracker.name, event_id=event.id)
    await storage.put(tracker.name, read | {"until": now})


def not_superseded(
    happened: Sequence[LabelAdded | TicketCommand], logins: Mapping[str, str]
) -> list[LabelAdded | TicketCommand]:
    """Return the events oldest first, without any command that a later one has undone."""
    kept: list[LabelAdded | TicketCommand] = []
    settled: set[tuple[str, str | None]] = set()
    for each in sorted(happened, key=lambda each: -each.at):
        group = GROUPS.get("retry" if isinstance(each, LabelAdded) else each.name)
        if isinstance(each, LabelAdded) or (each.ticket_id, group) not in settled:
            kept.insert(0, each)
        if group and (each.actor or "").casefold() in logins:
            settled.add((each.ticket_id, group))
    return kept
