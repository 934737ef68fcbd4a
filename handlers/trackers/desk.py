"""One ticket at its tracker, and what AutoDev remembers of it."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from pydantic import BaseModel

from autodev.app.service import Service
from autodev.app.tasks.states import State
from autodev.app.tasks.task import RepositoryRef, Subject, Task
from autodev.handlers.decisions import Move
from autodev.handlers.destinations.github import present_ending
from autodev.handlers.starting import repo_of, task_at
from autodev.handlers.trackers import words
from autodev.handlers.trackers.base import Standing, Tracker
from autodev.handlers.trackers.jira import Jira
from autodev.handlers.trackers.linear import Linear
from autodev.handlers.trackers.markup import blocks_of
from autodev.handlers.trackers.settings import TrackerSettings
from autodev.handlers.views import reasons
from autodev.handlers.work import Work

TICKET = "ticket"


@contextlib.asynccontextmanager
async def trackers(service: Service) -> AsyncIterator[dict[str, Tracker]]:
    """Those whose secret is set, by name. One that is half set up stops the start."""
    settings = service.settings_of(TrackerSettings)
    found: list[Tracker] = []
    if settings.linear_webhook_secret:
        found.append(Linear(settings))
    if settings.jira_webhook_secret:
        found.append(Jira(settings))
    yield {tracker.name: tracker for tracker in found}


class Link(BaseModel):
    # The key of the latest task's subject. A ticket that moves to another team may get another.
    subject: str
    key: str
    url: str
    # The ticket was last seen closed or without its label. A `/autodev retry` after that is not undone for it.
    over: bool = False


def why_over(standing: Standing | None, label: str) -> str | None:
    if standing is None:
        return words.GONE
    if label.casefold() not in map(str.casefold, standing.labels):
        return reasons.label_removed(label)
    return words.CLOSED if standing.closed else None


@dataclass(frozen=True)
class Desk:
    service: Service
    tracker: Tracker
    ticket_id: str

    @classmethod
    def of(cls, service: Service, subject_key: str) -> "Desk | None":
        """None if the subject is no ticket, or its tracker has been turned off."""
        kind, _, name, ticket_id = [*subject_key.split(":", 3), "", "", ""][:4]
        tracker = service.resource(trackers).get(name)
        return cls(service, tracker, ticket_id) if kind == TICKET and tracker else None

    @property
    def label(self) -> str:
        return self.service.settings_of(TrackerSettings).tracker_label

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

    async def task(self) -> Task | None:
        link = await self.link()
        return await task_at(self.service, Subject(link.subject)) if link else None

    async def say(self, key: str, markdown: str) -> None:
        """Once for each key. The name in front also keeps the comment from ever being a command."""
        blocks = blocks_of(f"**AutoDev**\n\n{self.service.redact(markdown)}")
        await self.tracker.comment_once(self.ticket_id, key, blocks)

    async def look(self, *, afresh: bool = False) -> None:
        """End the task if people have closed the ticket or taken its label off. Merged wins."""
        task, link = await self.task(), await self.link()
        if not (task and link):
            return
        why = why_over(await self.tracker.standing(self.ticket_id), self.label)
        if why and task.state.live and (afresh or not link.over):
            ending, _ = await present_ending(repo_of(self.service, task.subject), task, Work.of(task))
            ending = ending or Move(State.CANCELLED, why)
            await self.service.tasks.end(task, ending.state, ending.reason)
        await self.service.storage("tickets").update(self._name, lambda kept: kept | {"over": bool(why)})
