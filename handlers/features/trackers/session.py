"""One ticket at its tracker, and what AutoDev remembers of it."""

from dataclasses import dataclass

from pydantic import BaseModel

from autodev.app.core.states import State
from autodev.app.core.task import Json, Reason, RepositoryRef, Subject, Task
from autodev.app.framework.service import Service
from autodev.handlers.destinations.pulls import present_ending
from autodev.handlers.features.trackers import words
from autodev.handlers.features.trackers.base import Labelled, Standing, Tracker
from autodev.handlers.features.trackers.length import shortened
from autodev.handlers.features.trackers.registry import trackers
from autodev.handlers.features.trackers.settings import TrackerSettings
from autodev.handlers.pipeline.lookup import is_public, task_at
from autodev.handlers.pipeline.starting import repo_of
from autodev.handlers.task.data import TaskData
from autodev.handlers.views import reasons
from autodev.handlers.views.spans import blocks_of

TICKET = "ticket"
# One labelling has slightly different times in its webhook and in the history.
SAME_SECONDS = 5


class Link(BaseModel):
    # The key of the latest task's subject. A ticket that moves to another team may get another.
    subject: str
    key: str
    url: str
    # The ticket was last seen closed or without its label. A `/autodev retry` after that is not undone for it.
    over: bool = False


def why_over(standing: Standing | None, label: str) -> Reason | None:
    if standing is None:
        return words.GONE
    if label.casefold() not in map(str.casefold, standing.labels):
        return reasons.label_removed(label)
    return words.CLOSED if standing.closed else None


def noted(seen: Json | None, event: Labelled) -> Json:
    """How far a ticket's labellings are handled, with this one unless it has already come the other way."""
    seen = seen or {"webhook": 0, "history": 0}
    if is_repeated(seen, event):
        return seen
    way, until = ("webhook", event.at) if event.read_at is None else ("history", event.read_at)
    return seen | {way: max(seen[way], until)}


def is_repeated(seen: Json, event: Labelled) -> bool:
    other: float = seen["history" if event.read_at is None else "webhook"]
    return bool(event.at and event.at <= other + SAME_SECONDS)


@dataclass(frozen=True)
class TicketSession:
    service: Service
    tracker: Tracker
    ticket_id: str

    @classmethod
    def of(cls, service: Service, subject_key: str) -> "TicketSession | None":
        """None if the subject is no ticket, or its tracker has been turned off."""
        kind, _, name, ticket_id = [*subject_key.split(":", 3), "", "", ""][:4]
        tracker = service.resource(trackers).get(name)
        return cls(service, tracker, ticket_id) if kind == TICKET and tracker else None

    @property
    def label(self) -> str:
        return self.tracker.label

    @property
    def _name(self) -> str:
        return f"{self.tracker.name}:{self.ticket_id}"

    def subject(self, repository: RepositoryRef) -> Subject:
        return Subject(repository.link(TICKET, self._name), repository)

    def login(self, user_id: str | None) -> str | None:
        return self.tracker.logins.get((user_id or "").casefold())

    async def link(self) -> Link | None:
        stored = await self.service.storage("tickets").get(self._name)
        return Link.model_validate(stored) if stored else None

    async def keep(self, link: Link) -> None:
        await self.service.storage("tickets").put(self._name, link.model_dump())

    async def is_new(self, event: Labelled) -> bool:
        """A labelling can come by webhook and from the history, in either order, with no id in common."""
        seen = await self.service.storage("tickets-labelled").update(self._name, lambda old: noted(old, event))
        return not is_repeated(seen, event)

    async def may_quote(self, repository: RepositoryRef | None) -> bool:
        """Whether the ticket's readers may see what is in the repository."""
        trusted = self.service.settings_of(TrackerSettings).tracker_shows_private
        return trusted or await is_public(self.service, repository)

    async def task(self) -> Task | None:
        link = await self.link()
        return await task_at(self.service, Subject(link.subject)) if link else None

    async def say(self, key: str, markdown: str) -> None:
        """Once for each key. The name in front also keeps the comment from ever being a command."""
        blocks = shortened(blocks_of(f"**AutoDev**\n\n{self.service.redact(markdown)}"))
        await self.tracker.comment_once(self.ticket_id, key, blocks)

    async def look(self, *, afresh: bool = False) -> None:
        """End the task if people have closed the ticket or taken its label off. Merged wins."""
        task, link = await self.task(), await self.link()
        if not (task and link):
            return
        why = why_over(await self.tracker.standing(self.ticket_id), self.label)
        if why and task.state.live and (afresh or not link.over):
            ending, _ = await present_ending(repo_of(self.service, task.subject), task, TaskData.of(task))
            why = reasons.of_ending(ending, TaskData.of(task)) if ending else why
            await self.service.tasks.end(task, ending.state if ending else State.CANCELLED, why)
        await self.service.storage("tickets").update(self._name, lambda kept: kept | {"over": bool(why)})
