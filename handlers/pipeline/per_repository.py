"""Stores what spans a repository's tasks: the history of their outcomes, and the slots for open pull requests."""

import sys
from collections.abc import Callable

from pydantic import BaseModel

from autodev.agents.recipes import Trial
from autodev.app import Storage
from autodev.app.core.task import RepositoryRef, Task
from autodev.app.framework.repositories import Listed
from autodev.app.framework.service import Service
from autodev.handlers.task.history import History
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views.recipe import RecipePart

HISTORY, LAST_TRIAL = "record", "last-trial"


def repository_storage(service: Service, repository: RepositoryRef | Listed) -> Storage:
    return service.storage(f"repository:{repository.id}")


async def history_of(service: Service, repository: RepositoryRef | None) -> History:
    stored = await repository_storage(service, repository).get(HISTORY) if repository else None
    return History.model_validate(stored or {})


async def change_history(service: Service, repository: RepositoryRef, change: Callable[[History], History]) -> None:
    storage = repository_storage(service, repository)
    await storage.update(HISTORY, lambda old: change(History.model_validate(old or {})).model_dump())


class LastTrial(BaseModel):
    """The last time that a task tried how the repository's tests are run."""

    trial: Trial
    recipe: list[RecipePart]
    commit: str
    at: float


async def note_dictation(service: Service, repository: RepositoryRef, branch: str, person: str) -> None:
    """Remember whose words are on a branch that AutoDev made without a task."""
    await repository_storage(service, repository).put(f"dictated:{branch}", person)


async def dictated_by(service: Service, repository: RepositoryRef, branch: str) -> list[str]:
    person = await repository_storage(service, repository).get(f"dictated:{branch}")
    return [person] if person else []


class Slots(BaseModel):
    """The cap on open pull requests. A task takes a slot before it codes, so racing tasks cannot pass the cap."""

    holders: list[str] = []
    waiting: list[str] = []

    def next_up(self, most: int) -> list[str]:
        return self.waiting[: max(most - len(self.holders), 0)]

    def asked_for(self, task_id: str, most: int) -> "Slots":
        """Give the task a slot or a place in the queue: first come, first served."""
        queued = Slots(holders=self.holders, waiting=list(dict.fromkeys([*self.waiting, task_id])))
        if task_id not in self.holders and task_id not in queued.next_up(most):
            return queued
        others = self.without(task_id)
        return Slots(holders=[*others.holders, task_id], waiting=others.waiting)

    def without(self, task_id: str) -> "Slots":
        return Slots(
            holders=[other for other in self.holders if other != task_id],
            waiting=[other for other in self.waiting if other != task_id],
        )


async def _change_slots(service: Service, task: Task, change: Callable[[Slots], Slots]) -> Slots:
    assert task.subject.repository
    storage = repository_storage(service, task.subject.repository)
    return Slots(**await storage.update("slots", lambda old: change(Slots(**old or {})).model_dump()))


async def take_slot(service: Service, task: Task, *, beyond_cap: bool = False) -> bool:
    most = sys.maxsize if beyond_cap else service.settings_of(BotSettings).max_open_pulls
    return task.id in (await _change_slots(service, task, lambda slots: slots.asked_for(task.id, most))).holders


async def free_slot(service: Service, task: Task) -> None:
    if task.subject.repository:
        slots = await _change_slots(service, task, lambda slots: slots.without(task.id))
        next_up = slots.next_up(service.settings_of(BotSettings).max_open_pulls)
        await service.tasks.wake([await service.tasks.get(task_id) for task_id in next_up])
