"""A webhook may never come, so each tracker is also asked what has happened lately."""

from collections.abc import Mapping, Sequence

from autodev.app import Event
from autodev.app.core.logs import logger
from autodev.app.framework.service import Service
from autodev.app.framework.webhooks import to_store
from autodev.handlers.features.trackers.base import Commanded, Labelled, Tracker
from autodev.handlers.features.trackers.session import TicketSession

# A search index lags, so each pass reads back beyond the last one.
OVERLAP_SECONDS = 600
# What is newer is left to its webhook.
GRACE_SECONDS = 60
LONGEST_SECONDS = 7 * 86400
# Of the commands in one group, only the last that was given counts. Adding the label is a `retry`.
GROUPS = {"cancel": "running", "retry": "running", "budget": "budget"}


async def catch_up(service: Service, tracker: Tracker) -> None:
    """The events get the ids of their webhooks where they can, so that one which did come is not handled again."""
    storage, now = service.storage("tickets-read"), service.clock.now()
    # What came before the first pass is nobody's request to this deployment, or has been handled with no record.
    read = await storage.update(tracker.name, lambda kept: kept or {"from": now, "until": now})
    since = max(read["from"], read["until"] - OVERLAP_SECONDS, now - LONGEST_SECONDS)
    if now - since < GRACE_SECONDS:
        return
    happened = [each for each in await tracker.recent(since, now) if each.at >= since]
    wanted = {each.ticket.id for each in happened if isinstance(each, Labelled) and tracker.repository_of(each.ticket)}
    for each in still_meant(happened, tracker.logins):
        ticket_id = _ticket_id(each)
        if now - each.at >= GRACE_SECONDS and (
            ticket_id in wanted or await TicketSession(service, tracker, ticket_id).link()
        ):
            event = _event(each)
            if await service.receive(to_store(tracker.name, event)) == "stored":
                logger(__name__).info("read from a tracker's history", tracker=tracker.name, event_id=event.id)
    await storage.put(tracker.name, read | {"until": now})


def still_meant(happened: Sequence[Labelled | Commanded], logins: Mapping[str, str]) -> list[Labelled | Commanded]:
    """Oldest first, without a command that a later one has undone."""
    kept: list[Labelled | Commanded] = []
    settled: set[tuple[str, str | None]] = set()
    for each in sorted(happened, key=lambda each: -each.at):
        group = GROUPS.get("retry" if isinstance(each, Labelled) else each.name)
        if isinstance(each, Labelled) or (_ticket_id(each), group) not in settled:
            kept.insert(0, each)
        if group and (each.actor or "").casefold() in logins:
            settled.add((_ticket_id(each), group))
    return kept


def _ticket_id(each: Labelled | Commanded) -> str:
    return each.ticket.id if isinstance(each, Labelled) else each.ticket_id


def _event(each: Labelled | Commanded) -> Event:
    if isinstance(each, Commanded):
        return each.event()
    return each.event(f"{each.ticket.id}:history:{each.at}")
