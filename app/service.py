"""The running service: database, plugins, GitHub and dispatcher, opened and closed together."""

import asyncio
import contextlib
import functools
import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar, cast

from autodev.app.clock import Clock
from autodev.app.errors import SetupError
from autodev.app.github.app import GitHubApp
from autodev.app.logs import Redactor
from autodev.app.plugins import Plugins
from autodev.app.queue.dispatcher import Dispatcher
from autodev.app.queue.runner import run_job
from autodev.app.routing import Resource, Router
from autodev.app.settings import FromEnvironment, Settings
from autodev.app.sources.event import Event
from autodev.app.store import deliveries, jobs
from autodev.app.store.database import Database, database_file, open_database
from autodev.app.store.jobs import JobKind, Lane
from autodev.app.store.owned import Storage
from autodev.app.tasks.control import Tasks
from autodev.app.tasks.task import Json, RepositoryRef, Task

T = TypeVar("T")
S = TypeVar("S", bound=FromEnvironment)

SHORT_SLOTS = 32


class Service:
    def __init__(
        self, environ: Mapping[str, str], plugins: Plugins, database: Database, github: GitHubApp | None, clock: Clock
    ) -> None:
        self.environ = environ
        self.settings = Settings.load(environ)
        self.redact = Redactor(environ)
        self.plugins = plugins
        self.database = database
        self.clock = clock
        self.tasks = Tasks(self)
        slots = {Lane.SHORT: SHORT_SLOTS, Lane.STEP: self.settings.concurrency}
        self.dispatcher = Dispatcher(database, clock, slots, functools.partial(run_job, self))
        self.resources: dict[Resource, Any] = {}
        self._github = github
        self._settings: dict[type, Any] = {}

    @property
    def github(self) -> GitHubApp:
        if self._github is None:
            raise SetupError("This run has no GitHub App.")
        return self._github

    def resource(self, opener: Callable[["Service"], AbstractAsyncContextManager[T]]) -> T:
        """What a plugin's `opener` yielded at start-up."""
        return cast(T, self.resources[opener])

    def settings_of(self, kind: type[S]) -> S:
        if kind not in self._settings:
            self._settings[kind] = kind.load(self.environ)
        return cast(S, self._settings[kind])

    def storage(self, owner: str, claimed: Task | None = None) -> Storage:
        return Storage(self.database, self.clock, owner, claimed)

    async def receive(self, event: Event) -> str:
        """Store an event for the handlers that want it. It is on disk when this returns."""
        wanted = self.plugins.jobs_for(event)
        if not wanted:
            return "ignored"
        stored = await self.database.write(deliveries.add, event, wanted, self.clock.now())
        return "stored" if stored else "duplicate"

    async def announce(self, name: str, key: str, payload: Json, repository: RepositoryRef | None = None) -> None:
        """Tell the handlers of the event `autodev.NAME`, once for each key."""
        if repository:
            place = {"id": repository.id, "full_name": repository.name}
            payload = payload | {"repository": place, "installation": {"id": repository.installation_id}}
        body = json.dumps(payload).encode()
        await self.receive(Event(f"autodev:{name}:{key}", "autodev", f"autodev.{name}", body, payload))


@contextlib.asynccontextmanager
async def open_service(
    environ: Mapping[str, str], routers: Mapping[str, Router], *, clock: Clock, github: GitHubApp | None = None
) -> AsyncIterator[Service]:
    async with contextlib.AsyncExitStack() as stack:
        database = await stack.enter_async_context(open_database(database_file(Settings.load(environ))))
        service = Service(environ, Plugins(routers), database, github, clock)
        for opener in service.plugins.resources:
            service.resources[opener] = await stack.enter_async_context(opener(service))
        for name in service.plugins.schedules:
            await database.write(jobs.add, JobKind.SCHEDULE, name, clock.now())
        # Whatever happened while the service was down, each live task finds out by looking.
        await service.tasks.cue(await service.tasks.live())
        dispatching = asyncio.create_task(service.dispatcher.serve())
        try:
            yield service
        finally:
            dispatching.cancel()
            await asyncio.gather(dispatching, return_exceptions=True)
