"""The running service: database, plugins, GitHub and dispatcher, opened and closed together."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar, cast

import sqlalchemy as sa
from pydantic import Field

from autodev.app.core.clock import Clock
from autodev.app.core.errors import SetupError
from autodev.app.core.logs import Redactor, logger
from autodev.app.core.settings import FromEnvironment, Settings
from autodev.app.core.task import Json, RepositoryRef, Task
from autodev.app.framework.bot_router import Resource
from autodev.app.framework.plugins import Plugins
from autodev.app.framework.router import Router
from autodev.app.github.app import GitHubApp
from autodev.app.ops.telemetry.node import Telemetry
from autodev.app.runtime.announcements import announcement
from autodev.app.runtime.control import Tasks
from autodev.app.runtime.dispatcher import Dispatcher
from autodev.app.runtime.runner import run_job
from autodev.app.sources.event import Event
from autodev.app.store import deliveries, jobs, switch, tasks
from autodev.app.store.database import Database, database_file, database_location, open_database
from autodev.app.store.jobs import JobKind, Lane
from autodev.app.store.owned import Storage

T = TypeVar("T")
S = TypeVar("S", bound=FromEnvironment)

SHORT_SLOTS = 32
READY_SECONDS = 3


class NodeSettings(FromEnvironment):
    lease_seconds: float = Field(30, ge=1, le=3600)


class Service:
    def __init__(
        self,
        environ: Mapping[str, str],
        plugins: Plugins,
        database: Database,
        github: GitHubApp | None,
        clock: Clock,
        *,
        works: bool = False,
    ) -> None:
        self.environ = environ
        self.settings = Settings.load(environ)
        self.redact = Redactor(environ)
        self.plugins = plugins
        self.database = database
        self.clock = clock
        self.tasks = Tasks(self)
        self.telemetry = Telemetry(self)
        # False on a node that only receives, and for an operator's command.
        self.works = works
        self.resources: dict[Resource, Any] = {}
        self._github = github
        self._settings: dict[type, Any] = {}
        self.dispatcher = self._dispatcher()
        if github and database.shared:
            paces = self.storage("github-pace")
            github.shared_pace = lambda installation: functools.partial(paces.update, str(installation))

    def _dispatcher(self) -> Dispatcher:
        slots = {Lane.SHORT: SHORT_SLOTS, Lane.STEP: self.settings.concurrency}
        run = functools.partial(run_job, self)
        if not self.database.shared:
            return Dispatcher(self.database, self.clock, slots, run)
        from autodev.app.runtime.cluster import ClusterDispatcher

        return ClusterDispatcher(self.database, self.clock, slots, run, self.settings_of(NodeSettings).lease_seconds)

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
        return await self.telemetry.received(event, self._store(event))

    async def _store(self, event: Event) -> str:
        wanted = self.plugins.jobs_for(event)
        if not wanted:
            return "ignored"
        self.dispatcher.arrived()
        stored = await self.database.write_among(deliveries.add, deliveries.Arrival(event, wanted, self.clock.now()))
        return "stored" if stored else "duplicate"

    async def announce(self, name: str, key: str, payload: Json, repository: RepositoryRef | None = None) -> None:
        """Tell the handlers of the event `autodev.NAME`, once for each key."""
        await self.receive(announcement(name, key, payload, repository))

    async def unready(self) -> list[str]:
        """Why this node should get no traffic now. The causes name no host, so anybody may see them."""
        causes = ["The dispatcher is not running."] if self.works and not self.dispatcher.serving else []
        try:
            async with asyncio.timeout(READY_SECONDS):
                await self.database.read(jobs.next_due_at)
        except Exception:
            causes.append("The database does not answer.")
        return causes


def require_postgres(settings: Settings) -> None:
    if database_file(settings):
        raise SetupError(
            "Separate web and worker nodes need PostgreSQL: set AUTODEV_DATABASE_URL to postgres://…. "
            "On SQLite, `autodev serve` alone does everything."
        )


@contextlib.asynccontextmanager
async def open_service(
    environ: Mapping[str, str],
    routers: Mapping[str, Router],
    *,
    clock: Clock,
    github: GitHubApp | None = None,
    work: bool = True,
) -> AsyncIterator[Service]:
    settings = Settings.load(environ)
    if not work:
        require_postgres(settings)
    async with contextlib.AsyncExitStack() as stack:
        database = await stack.enter_async_context(open_database(database_location(settings)))
        service = Service(environ, Plugins(routers), database, github, clock, works=work)
        await stack.enter_async_context(service.telemetry.exporting())
        for opener in service.plugins.resources:
            service.resources[opener] = await stack.enter_async_context(opener(service))
        if work:
            await _wake_up(service)
            dispatching = asyncio.create_task(service.dispatcher.serve())
            stack.push_async_callback(lambda: asyncio.gather(dispatching, return_exceptions=True))
            stack.callback(dispatching.cancel)
        elif await service.dispatcher.is_alone():
            logger(__name__).warning("no worker is running: webhooks are stored until `autodev worker` starts")
        yield service


async def _wake_up(service: Service) -> None:
    """A node that joins working ones has missed nothing, and only adds the schedules that they do not know."""
    alone = await service.dispatcher.is_alone()

    def schedule(db: sa.Connection) -> None:
        for name in service.plugins.schedules:
            if alone or not jobs.is_pending(db, JobKind.SCHEDULE, name):
                jobs.add(db, JobKind.SCHEDULE, name, service.clock.now())

    await service.database.write(schedule)
    if await service.database.read(switch.is_held, None):
        logger(__name__).warning("everything is paused: webhooks are stored until `autodev resume`")
    if alone:  # Whatever happened while the service was down, each live task finds out by looking.
        await service.database.write(tasks.wake_live, service.clock.now())
