"""What handlers and commands can do to tasks. Each call is safe to repeat."""

from typing import TYPE_CHECKING

from sqlalchemy import func
from structlog.contextvars import get_contextvars

from autodev.app.core.logs import logger
from autodev.app.core.states import State
from autodev.app.core.task import Json, RepositoryRef, Subject, Task
from autodev.app.github.api import NoAccess
from autodev.app.store import schema, tasks

if TYPE_CHECKING:
    from autodev.app.service import Service

log = logger(__name__)


class Tasks:
    def __init__(self, service: "Service") -> None:
        self._service = service
        self._database = service.database
        self._clock = service.clock

    async def get(self, task_id: str) -> Task:
        return await self._database.read(tasks.get, task_id)

    async def about(self, link: str) -> list[Task]:
        """The tasks with this subject or link, newest first."""
        return await self._database.read(tasks.about, link)

    async def live(self, **columns: int) -> list[Task]:
        conditions = [schema.tasks.c[name] == value for name, value in columns.items()]
        return await self._database.read(tasks.select, tasks.LIVE, *conditions)

    async def start(self, kind: str, subject: Subject, data: Json, *, by: str, cause: str) -> Task | None:
        """Start a task, or a new run of one that failed or was cancelled. None if one is live already."""
        task = await self._database.write(
            tasks.start,
            kind,
            subject,
            state=self._service.plugins.kinds[kind].first,
            data=data,
            by=by,
            cause=cause,
            delivery_id=get_contextvars().get("delivery_id"),
            now=self._clock.now(),
        )
        if task:
            self._service.telemetry.started(task)
            log.info("task started", task_id=task.id, run=task.run)
        return task

    async def end(self, task: Task, state: State, reason: str) -> bool:
        """Does not wait in line: a step under way is fenced off and interrupted."""
        ended = await self._database.write(tasks.end, task.id, task.run, state, reason, self._clock.now())
        if ended:
            self._service.dispatcher.interrupt(task.id)
            self._service.telemetry.touched(task)
            log.info("task moved", task_id=task.id, state=state, reason=reason)
        return ended

    async def abandon(self, task_id: str, reason: str) -> None:
        """Cancel a task whose repository is out of reach. Its clearing-up step fails too, and comes back here."""
        task = await self.get(task_id)
        if task.state.live:
            await self.end(task, State.CANCELLED, reason)
        else:
            await self._service.plugins.kinds[task.kind].discard(self._service, task)

    async def relocate(self, repository: RepositoryRef) -> RepositoryRef:
        """Follow a repository that may have been renamed or transferred. Raises `NoAccess`."""
        found = await self._service.github.locate(repository)
        if found != repository:
            if not await self._service.github.allows(found.name):
                raise NoAccess(f"The repository is now {found.name}, which is not in AUTODEV_ALLOWED_REPOS.")
            await self._database.write(tasks.relocate, found)
        return found

    async def repository_named(self, name: str) -> RepositoryRef | None:
        """From the tasks if need be, so that it works while GitHub is down."""
        named = func.lower(schema.tasks.c.repository) == name.lower()
        for task in await self._database.read(tasks.select, named, tasks.LIVE, limit=1):
            return task.subject.repository
        return await self._service.github.named(name)

    async def requesters(self, task: Task) -> list[str]:
        """Everyone who has started a run of the task."""
        return await self._database.read(tasks.requesters, task.id)

    async def send_message(self, task: Task, body: Json, *, cause: str) -> None:
        """Add to the inbox, once for each cause. A step under way is not disturbed."""
        self._service.telemetry.touched(task)
        await self._database.write(tasks.send_message, task, cause, body, self._clock.now())

    async def wake(self, woken: list[Task]) -> None:
        """Have each task look again."""
        if woken:
            self._service.telemetry.touched(*woken)
            await self._database.write(tasks.wake, woken, self._clock.now())
