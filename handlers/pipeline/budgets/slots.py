"""The cap on a repository's open pull requests. A task takes a slot before it codes, so racing tasks cannot pass it."""

from typing import Any

from pydantic import BaseModel

from autodev.app.core.task import Task
from autodev.app.framework.service import Service
from autodev.handlers.pipeline.history import repository_storage
from autodev.handlers.task.settings import BotSettings


class Slots(BaseModel):
    holders: list[str] = []
    waiting: list[str] = []

    def next_up(self, most: int) -> list[str]:
        return self.waiting[: max(most - len(self.holders), 0)]

    def asked_for(self, task_id: str, most: int) -> "Slots":
        """Give the task a slot or a place in the queue: first come, first served."""
        if task_id in self.holders:
            return self
        queued = Slots(holders=self.holders, waiting=list(dict.fromkeys([*self.waiting, task_id])))
        if task_id not in queued.next_up(most):
            return queued
        return Slots(holders=[*self.holders, task_id], waiting=queued.without(task_id).waiting)

    def held_by(self, task_id: str) -> "Slots":
        others = self.without(task_id)
        return Slots(holders=[*others.holders, task_id], waiting=others.waiting)

    def without(self, task_id: str) -> "Slots":
        return Slots(
            holders=[other for other in self.holders if other != task_id],
            waiting=[other for other in self.waiting if other != task_id],
        )


def _read(stored: Any) -> Slots:
    return Slots.model_validate(stored or {})


async def take_slot(service: Service, task: Task) -> bool:
    assert task.subject.repository
    most = service.settings_of(BotSettings).max_open_pulls
    storage = repository_storage(service, task.subject.repository)
    slots = await storage.update("slots", lambda old: _read(old).asked_for(task.id, most).model_dump())
    return task.id in _read(slots).holders


async def hold_slot(service: Service, task: Task) -> None:
    """Take a slot even beyond the cap, for a pull request that is open already."""
    assert task.subject.repository
    storage = repository_storage(service, task.subject.repository)
    await storage.update("slots", lambda old: _read(old).held_by(task.id).model_dump())


async def free_slot(service: Service, task: Task) -> None:
    if task.subject.repository is None:
        return
    storage = repository_storage(service, task.subject.repository)
    slots = _read(await storage.update("slots", lambda old: _read(old).without(task.id).model_dump()))
    next_up = slots.next_up(service.settings_of(BotSettings).max_open_pulls)
    await service.tasks.wake([await service.tasks.get(task_id) for task_id in next_up])
