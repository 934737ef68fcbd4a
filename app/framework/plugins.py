"""What the loaded plugins have registered, under the names by which jobs find it across restarts."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import AsyncIterator, Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from autodev.app.core.errors import SetupError
from autodev.app.core.logs import keep_secret
from autodev.app.framework import bot_router as routing
from autodev.app.framework import commands, schedules
from autodev.app.framework.calls import Command
from autodev.app.framework.context import Context, background
from autodev.app.framework.loading import load_routers
from autodev.app.framework.polling import polling
from autodev.app.framework.router import Handler, Poll, Router, Source, Timer
from autodev.app.framework.settings import PluginSettings, Settings, secrets_in
from autodev.app.sources.event import ADDRESSED, Event
from autodev.app.store import jobs

if TYPE_CHECKING:
    from autodev.app.service import Service

__all__ = ["Plugins", "load_routers"]

T = TypeVar("T")

# The handlers of each of these rely on seeing an issue's events one at a time between them.
IN_STEP = (commands.OWN_BOT, "commands")
# Of any other handler, so that one that hangs leaves most of the slots free.
MOST_AT_ONCE = 8


class Plugins:
    def __init__(self, routers: Mapping[str, Router]) -> None:
        self.handlers: dict[str, Handler] = {}
        self.settings: list[type[Settings]] = []
        # Each with the name of its function.
        self.sources: dict[str, tuple[str, Source]] = {}
        self._polls: dict[str, tuple[str, Poll]] = {}
        self._timers: dict[str, Timer] = {}
        self._commands: list[tuple[str, Command]] = []
        self._by_event: dict[str, list[str]] = {}
        self._names: dict[str, object] = {}
        own = [router for router in routers.values() if isinstance(router, routing.Router)]
        for plugin, router in routers.items():
            self._add(plugin, router)
        self.commands = commands.table(self._commands)
        self.kinds = {kind.name: kind for router in own for kind in router.kinds}
        ticks = [schedules.ticking(name, timer) for name, timer in self._timers.items()]
        self.schedules = {each.run.__name__: each for each in (*(s for r in own for s in r.schedules), *ticks)}
        self.resources: list[routing.Resource] = [self._started, *(each for r in own for each in r.resources)]
        self.endpoints = [endpoint for router in own for endpoint in router.endpoints]
        self._labels = {handler: label for router in own for handler, label in router.labels.items()}
        self._supplies = [supply for router in own for supply in router.supplies]

    def _add(self, plugin: str, router: Router) -> None:
        registered, own = router._registered, isinstance(router, routing.Router)

        def route(event: str, name: str, handler: Handler) -> None:
            self.handlers[name] = handler if own else _as_plugin(handler)
            self._by_event.setdefault(event, []).append(name)

        self.settings += registered.settings
        if isinstance(router, routing.Router):
            self._commands += [(plugin, command) for command in router.commands]
        for event, handler in registered.routes:
            route(event, self._name(plugin, handler, handler), handler)
        for slash in registered.slashes:
            route(commands.EVENT, name := self._name(plugin, slash.run, slash), commands.handler_of(slash))
            self._commands.append((plugin, commands.command_of(slash, name)))
        for timer in registered.timers:
            route(schedules.EVENT, name := self._name(plugin, timer.run, timer), schedules.latest_only(timer))
            self._timers[name] = timer
        for source in registered.sources:
            _claim(self.sources, source.name, self._name(plugin, source.run, source), source)
        for poll in registered.polls:
            _claim(self._polls, poll.name, self._name(plugin, poll.run, poll), poll)

    def _name(self, plugin: str, function: Callable[..., object], part: object) -> str:
        name = f"{plugin}:{getattr(function, '__name__', 'handler')}"
        while self._names.setdefault(name, part) is not part:
            name += "+"
        return name

    @contextlib.asynccontextmanager
    async def _started(self, service: Service) -> AsyncIterator[None]:
        """Wrong settings stop the service now, rather than a handler later."""
        service.settings_of(PluginSettings)
        for kind in self.settings:
            keep_secret(*secrets_in(dict(service.settings_of(kind))))
        keep_secret(*(service.environ.get(source.secret, "") for _, source in self.sources.values()))
        for name, timer in self._timers.items():
            try:
                timer.rule(background(service, name))
            except ValueError as error:
                raise SetupError(f"The schedule {name} cannot run: {error}") from error
            # Its time may have been changed since a node that is still running last looked.
            await service.database.write(jobs.add, jobs.JobKind.SCHEDULE, name, service.clock.now())
        async with contextlib.AsyncExitStack() as stack:
            for name, poll in self._polls.values():
                if poll.when is None or poll.when(background(service, name)):
                    await stack.enter_async_context(polling(service, name, poll))
            yield

    def supplied(self, kind: type[T]) -> list[T]:
        return [supply for supply in self._supplies if isinstance(supply, kind)]

    def wanting(self, event_name: str) -> list[str]:
        """`a.b.c` is also wanted as `a.b` and `a`, and a source's event as `SOURCE:*`."""
        asked = [event_name, f"{event_name.partition(':')[0]}:*"] if ":" in event_name else [event_name]
        while event_name := event_name.rpartition(".")[0]:
            asked.append(event_name)
        return list(dict.fromkeys(name for each in asked for name in self._by_event.get(each, ())))

    def jobs_for(self, event: Event) -> dict[str, str]:
        """Each handler's name and key. A handler sees one issue's events one at a time."""
        names = self.wanting(event.name)
        if event.source == ADDRESSED:
            plugin, handler = event.payload["plugin"], event.payload.get("handler")
            names = [name for name in names if name.partition(":")[0] == plugin and handler in (None, name)]
        names = [name for name in names if self._labels.get(self.handlers[name]) in (None, event.label)]
        return {name: _key(name, event) for name in names}


def _key(handler: str, event: Event) -> str:
    repository, number = event.repository, event.number
    if (plugin := handler.partition(":")[0]) in IN_STEP:
        return f"{plugin}:{repository.link('number', number) if repository and number else event.id}"
    if event.name == schedules.EVENT:
        return handler
    spread = repository.id + number if repository and number else zlib.crc32(event.id.encode())
    return f"{handler}:{spread % MOST_AT_ONCE}"


def _as_plugin(handler: Handler) -> Handler:
    return lambda ctx: handler(Context(ctx._service, ctx._event, ctx._handler))


def _claim(taken: dict[str, tuple[str, T]], source: str, name: str, part: T) -> None:
    if source in taken:
        raise SetupError(f"The source {source} is registered by {taken[source][0]} and again by {name}.")
    taken[source] = (name, part)
