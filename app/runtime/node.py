"""One process of the service, with all its parts. Plugins are given only a `framework.service.Service`."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Self, TypeVar, cast

from aiohttp import ClientSession

from autodev.app.core.clock import Clock
from autodev.app.core.delivery import Delivery
from autodev.app.core.errors import SetupError
from autodev.app.core.logs import Redactor
from autodev.app.core.settings import FromEnvironment, ServiceSettings
from autodev.app.core.task import Json, RepositoryRef, Task
from autodev.app.github.app import GitHubApp
from autodev.app.runtime.dispatcher import Dispatcher
from autodev.app.runtime.events import announcement
from autodev.app.runtime.registry import Registry, Source
from autodev.app.runtime.tasks import Tasks
from autodev.app.runtime.telemetry.node import Telemetry
from autodev.app.store import deliveries, jobs
from autodev.app.store.database import Database
from autodev.app.store.jobs import Job, Lane
from autodev.app.store.storage import Storage

T = TypeVar("T")
S = TypeVar("S", bound=FromEnvironment)

SHORT_SLOTS = 32
READY_SECONDS = 3


class Node:
    """Holds the database, the dispatcher and the environment, and takes deliveries in."""

    def __init__(
        self,
        environ: Mapping[str, str],
        plugins: Registry,
        database: Database,
        github: GitHubApp | None,
        http: ClientSession,
        clock: Clock,
        run_job: Callable[[Self, Job], Awaitable[None]],
        *,
        works: bool = False,
    ) -> None:
        self.environ = environ
        self.settings = ServiceSettings.load(environ)
        self.redact = Redactor(environ)
        self.plugins = plugins
        self.database = database
        self.http = http
        self.clock = clock
        self.telemetry = Telemetry(environ, database, plugins.named(Source))
        # False on a node that only receives, and for an operator's command.
        self.works = works
        # What each resource's opener yielded at start-up.
        self.resources: dict[object, Any] = {}
        self._github = github
        self._settings: dict[type, Any] = {}
        self.dispatcher = self._dispatcher(functools.partial(run_job, self))
        self.tasks = Tasks(database, clock, plugins, self.dispatcher, self.telemetry, lambda: self.github)
        if github and database.shared:
            paces = self.storage("github-pace")
            github.shared_pace = lambda installation: functools.partial(paces.update, str(installation))

    def _dispatcher(self, run: Callable[[Job], Awaitable[None]]) -> Dispatcher:
        slots = {Lane.SHORT: SHORT_SLOTS, Lane.STEP: self.settings.concurrency}
        if not self.database.shared:
            return Dispatcher(self.database, self.clock, slots, run)
        from autodev.app.runtime.cluster import ClusterDispatcher

        return ClusterDispatcher(self.database, self.clock, slots, run, self.settings.lease_seconds)

    @property
    def github(self) -> GitHubApp:
        if self._github is None:
            raise SetupError("This run has no GitHub App.")
        return self._github

    def resource(self, opener: Callable[[Any], AbstractAsyncContextManager[T]]) -> T:
        """What the opener of a `Resource` yielded at start-up."""
        return cast(T, self.resources[opener])

    def settings_of(self, kind: type[S]) -> S:
        """The operator's values for a settings class, read once."""
        if kind not in self._settings:
            self._settings[kind] = kind.load(self.environ)
        return cast(S, self._settings[kind])

    def storage(self, owner: str, claimed: Task | None = None) -> Storage:
        return Storage(self.database, self.clock, owner, claimed)

    def plugin_storage(self, plugin: str) -> Storage:
        return Storage(self.database, self.clock, f"plugin:{plugin}", limited=True)

    async def receive(self, delivery: Delivery) -> str:
        """Store a delivery for the handlers that want it, and say `stored`, `duplicate` or `ignored`."""
        return await self.telemetry.received(delivery, self._store(delivery))

    async def _store(self, delivery: Delivery) -> str:
        wanted = self.plugins.jobs_for(delivery)
        if not wanted:
            return "ignored"
        self.dispatcher.arrived()
        stored = await self.database.write_among(deliveries.add, deliveries.arrival(delivery, wanted, self.clock.now()))
        return "stored" if stored else "duplicate"

    async def announce(self, name: str, key: str, payload: Json, repository: RepositoryRef | None = None) -> None:
        """Send the event `autodev.NAME` to its handlers, once for each key."""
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
