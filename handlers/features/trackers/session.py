"""Reading and writing one ticket, and the records that link it to its task."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from autodev.app.core.task import Json, Reason, RepositoryRef, State, Subject, Task
from autodev.app.framework.service import Service
from autodev.handlers.destinations.github import present_ending
from autodev.handlers.features.trackers import wording
from autodev.handlers.features.trackers.interface import LabelAdded, Tracker, TrackerSettings
from autodev.handlers.features.trackers.registry import trackers
from autodev.handlers.pipeline.lookup import is_public, task_at
from autodev.handlers.pipeline.starting import repo_of
from autodev.handlers.task.data import TaskData
from autodev.handlers.views import reasons
from autodev.handlers.views.spans import Block, Span, blocks_of

TICKET = "ticket"
# One labelling has slightly different times in its webhook and in the history.
SAME_SECONDS = 5
# Jira takes 32,767 characters of JSON. A span's text is counted as JSON, with this much for what surrounds it.
MAX_SIZE, SPAN_SIZE = 30_000, 130
CUT = "This is too long for a comment, and is cut short. Read the whole of it on the dashboard before you approve it."


class TicketLink(BaseModel):
    """Which task a ticket belongs to."""

    # The key of the latest task's subject. A ticket that moves to another team may get another.
    subject: str
    key: str
    url: str
    # The ticket was last seen closed or without its label. A `/autodev retry` after that is not undone for it.
    over: bool = False


def with_labelling(seen: Json | None, event: LabelAdded) -> Json:
    """Record the time of this labelling, by webhook or by history, unless it already came the other way."""
    seen = seen or {"webhook": 0, "history": 0}
    if is_repeated(seen, event):
        return seen
    way, until = ("webhook", event.at) if event.read_at is None else ("history", event.read_at)
    return seen | {way: max(seen[way], until)}


def is_repeated(seen: Json, event: LabelAdded) -> bool:
    other: float = seen["history" if event.read_at is None else "webhook"]
    return bool(event.at and event.at <= other + SAME_SECONDS)


@dataclass(frozen=True)
class TicketSession:
    service: Service
    tracker: Tracker
    ticket_id: str

    @classmethod
    def of(cls, service: Service, subject_key: str) -> "TicketSession | None":
        """Find the ticket of a task's subject. None if it has none, or its tracker has been turned off."""
        kind, _, name, ticket_id = [*subject_key.split(":", 3), "", "", ""][:4]
        tracker = service.resource(trackers).get(name)
        return cls(service, tracker, ticket_id) if kind == TICKET and tracker else None

    @property
    def _name(self) -> str:
        return f"{self.tracker.name}:{self.ticket_id}"

    def subject(self, repository: RepositoryRef) -> Subject:
        return Subject(repository.link(TICKET, self._name), repository)

    def login(self, user_id: str | None) -> str | None:
        return self.tracker.logins.get((user_id or "").casefold())

    async def link(self) -> TicketLink | None:
        stored = await self.service.storage("tickets").get(self._name)
        return TicketLink.model_validate(stored) if stored else None

    async def save_link(self, link: TicketLink) -> None:
        await self.service.storage("tickets").put(self._name, link.model_dump())

    async def is_new(self, event: LabelAdded) -> bool:
        """Record a labelling, and say whether it is new. It may come by webhook and by history, under two ids."""
        seen = await self.service.storage("tickets-labelled").update(self._name, lambda old: with_labelling(old, event))
        return not is_repeated(seen, event)

    async def may_quote(self, repository: RepositoryRef | None) -> bool:
        """Whether the ticket's readers may see what is in the repository."""
        trusted = self.service.settings_of(TrackerSettings).tracker_shows_private
        return trusted or await is_public(self.service, repository)

    async def task(self) -> Task | None:
        link = await self.link()
        return await task_at(self.service, Subject(link.subject)) if link else None

    async def comment(self, key: str, markdown: str) -> None:
        """Write a comment, once for each key. The name in front keeps it from ever being read as a command."""
        blocks = shortened(blocks_of(f"**AutoDev**\n\n{self.service.redact(markdown)}"))
        await self.tracker.comment_once(self.ticket_id, key, blocks)

    async def reason_to_end(self) -> Reason | None:
        """Why the ticket, as it is now, should have no task."""
        if (state := await self.tracker.fetch_state(self.ticket_id)) is None:
            return wording.GONE
        if not self.tracker.has_label(state.labels):
            return reasons.label_removed(self.tracker.label)
        return wording.CLOSED if state.closed else None

    async def end_if_over(self, *, even_if_seen: bool = False) -> bool:
        """End the task, and say so, if people have closed the ticket or taken its label off. A merge comes first."""
        task, link = await self.task(), await self.link()
        if not (task and link):
            return False
        why, ended = await self.reason_to_end(), False
        if why and task.state.live and (even_if_seen or not link.over):
            ending, _ = await present_ending(repo_of(self.service, task.subject), task, TaskData.of(task))
            why = reasons.of_ending(ending, TaskData.of(task)) if ending else why
            ended = await self.service.tasks.end(task, ending.state if ending else State.CANCELLED, why)
        await self.service.storage("tickets").update(self._name, lambda kept: kept | {"over": bool(why)})
        return ended


def shortened(blocks: Sequence[Block]) -> list[Block]:
    """As much as fits. If that is not all, a last block says so."""
    room = MAX_SIZE
    for position, block in enumerate(blocks):
        kept = []
        for span in block.spans:
            text = _within(span.text, room - SPAN_SIZE)
            kept += [span._replace(text=text)] if text else []
            room -= len(json.dumps(text)) + len(span.url) + SPAN_SIZE
            if text != span.text:
                return [*blocks[:position], *([Block(tuple(kept))] if kept else []), Block((Span(CUT, "bold"),))]
    return list(blocks)


def _within(text: str, room: int) -> str:
    while text and (size := len(json.dumps(text))) > room:
        text = text[: max(len(text) * room // size - 1, 0)]
    return text
