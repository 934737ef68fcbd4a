"""Stores each repository's history of recent tasks."""

from collections.abc import Callable

from autodev.app import Storage
from autodev.app.core.task import RepositoryRef
from autodev.app.framework.service import Service
from autodev.handlers.task.history import History

KEY = "record"


def repository_storage(service: Service, repository: RepositoryRef) -> Storage:
    return service.storage(f"repository:{repository.id}")


async def history_of(service: Service, repository: RepositoryRef | None) -> History:
    stored = await repository_storage(service, repository).get(KEY) if repository else None
    return History.model_validate(stored or {})


async def change_history(service: Service, repository: RepositoryRef, change: Callable[[History], History]) -> None:
    storage = repository_storage(service, repository)
    await storage.update(KEY, lambda old: change(History.model_validate(old or {})).model_dump())
