"""What handlers and commands can do to tasks. Each call is safe to repeat."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import func
from structlog.contextvars import get_contextvars

from autodev.app.core.clock import Clock
from autodev.app.core.logs import logger
from autodev.app.core.task import Json, Reason, RepositoryRef, State, Subject, Task
from autodev.app.github.api import NoAccess
from autodev.app.github.app import GitHubApp
from autodev.app.runtime.dispatcher import Dispatcher
from autodev.app.runtime.registry import Registry
from autodev.app.runtime.telemetry.node import Telemetry
from autodev.app.store import schema, tasks
from autodev.app.store.database import Database

log = logger(__name__)


@dataclass(frozen=True)
class Tasks:
    """Finds, starts, ends and wakes tasks."""

    _database: Database
    _clock: Clock
    _plugins: Registry
    _dispatcher: Dispatcher
    _telemetry: Telemetry
    # Raises in a run that has no App.
    _github: Callable[[], GitHubApp]

    async def get(self, task_id: str) -> Task:
        return await self._database.read(tasks.get, task_id)

    async def with_ids(self, ids: list[str]) -> list[Task]:
        """Those of the tasks that exist."""
        return await self._database.read(tasks.with_ids, ids)

    async def with_prefix(self, prefix: str) -> list[Task]:
        """Up to five tasks whose ids, which are hexadecimal, begin so."""
        return await self._database.read(tasks.select, schema.tasks.c.id.between(prefix, f"{prefix}g"), limit=5)

    async def about(self, link: str) -> list[Task]:
        """The tasks with this subject or link, newest first."""
        return await self._database.read(tasks.about, link)

    async def live(self, **columns: int) -> list[Task]:
        """The tasks that have not ended, and whose columns have these values."""
        conditions = [schema.tasks.c[name] == value for name, value in columns.items()]
        return await self._database.read(tasks.select, tasks.LIVE, *conditions)

    async def start(self, kind: str, subject: Subject, data: Json, *, by: str, cause: str) -> Task | None:
        """Start a task, or a new run of one that failed or was cancelled. None if one is live already."""
        task = await self._database.write(
            tasks.start,
            kind,
            subject,
            state=self._plugins.first_states[kind],
            data=data,
            by=by,
            cause=cause,
            delivery_id=get_contextvars().get("delivery_id"),
            now=self._clock.now(),
        )
        if task:
            self._telemetry.started(task)
            log.info("task started", task_id=task.id, run=task.run)
        return task

    async def end(self, task: Task, state: State, reason: Reason) -> bool:
        """End a task at once: a step under way is fenced off and interrupted. False if it had ended already."""
        ended = await self._database.write(tasks.end, task.id, task.run, state, reason, self._clock.now())
        if ended:
            self._dispatcher.interrupt(task.id)
            self._telemetry.touched(task)
            log.info("task moved", task_id=task.id, state=state, reason=reason.text)
        return ended

    async def relocate(self, repository: RepositoryRef) -> RepositoryRef:
        """Follow a repository that may have been renamed or transferred. Raises `NoAccess`."""
        found = await self._github().locate(repository)
        if found != repository:
            if not await self._github().allows(found.name):
                raise NoAccess(f"The repository is now {found.name}, which is not in AUTODEV_ALLOWED_REPOS.")
            await self._database.write(tasks.relocate, found)
        return found

    async def repository_named(self, name: str) -> RepositoryRef | None:
        """Find a repository by OWNER/NAME, among the live tasks first, so that it works while GitHub is down."""
        named = func.lower(schema.tasks.c.repository) == name.lower()
        for task in await self._database.read(tasks.select, named, tasks.LIVE, limit=1):
            return task.subject.repository
        return await self._github().named(name)

    async def repository_stored(self, repository_id: int) -> RepositoryRef | None:
        """The repository as its newest task has it, or None if it has no task."""
        found = await self._database.read(tasks.select, schema.tasks.c.repository_id == repository_id, limit=1)
        return found[0].subject.repository if found else None

    async def requesters(self, task: Task) -> list[str]:
        """Everyone who has started a run of the task."""
        return await self._database.read(tasks.requesters, task.id)

    async def send_message(self, task: Task, body: Json, *, cause: str, admit: tasks.Admit | None = None) -> None:
        """Add to the inbox, once for each cause, if `admit` does not raise. A step under way is not disturbed."""
        self._telemetry.touched(task)
        await self._database.write(tasks.send_message, task, cause, body, self._clock.now(), admit)

    async def unread(self, task: Task) -> list[Json]:
        """The messages that no step has taken yet."""
        return await self._database.read(tasks.unread, task.id)

    async def first_reply(self, among: list[Task], version: str) -> str | None:
        """Who first replied to the pause with this version, and how."""
        return await self._database.read(tasks.first_reply, [task.id for task in among], version)

    async def wake(self, woken: list[Task]) -> None:
        """Have each task look again."""
        if woken:
            self._telemetry.touched(*woken)
            await self._database.write(tasks.wake, woken, self._clock.now())
