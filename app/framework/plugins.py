"""Turns the plugins' routers into a node's registry, and starts what they need."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from autodev.app.core.errors import SetupError
from autodev.app.core.logs import keep_secret
from autodev.app.framework import commands, schedules
from autodev.app.framework.context import background
from autodev.app.framework.invocation import Command
from autodev.app.framework.polling import polling
from autodev.app.framework.router import Handler, InOrder, OnlyIf, Poll, Router, Schedule
from autodev.app.framework.service import Resource, Service
from autodev.app.framework.settings import DeclaredSettings, PluginSettings, secrets_in
from autodev.app.framework.steps import Kind
from autodev.app.runtime.node import Node
from autodev.app.runtime.registry import SCHEDULE_EVENT, Registry, Route, Source


def register(routers: Mapping[str, Router]) -> Registry:
    """Make the registry of these plugins. Raises a `SetupError` if two claim one command or source."""
    supplies = [part for plugin, router in routers.items() for part in _parts(plugin, router)]
    _require_distinct("command", [part for part in supplies if isinstance(part, Command)])
    _require_distinct("source", [part for part in supplies if isinstance(part, Source)])
    _require_distinct("source", [part for part in supplies if isinstance(part, Poll)])
    return Registry(supplies, {kind.name: kind.first for kind in supplies if isinstance(kind, Kind)})


def _parts(plugin: str, router: Router) -> Iterator[object]:
    """All that a router holds, with each function under its stored name."""
    in_order = bool(router.supplied(InOrder))
    conditions = {each.handler: each.wanted for each in router.supplied(OnlyIf)}
    taken: dict[str, object] = {}

    def name_of(function: Callable[..., object], user: object) -> str:
        name = f"{plugin}:{getattr(function, '__name__', 'handler')}"
        while taken.setdefault(name, user) is not user:
            name += "+"
        return name

    def route(event: str, name: str, handler: Handler) -> Route:
        return Route(event, handler, name, in_order, conditions.get(handler))

    for each in router.supplied(Route):
        yield route(each.event, name_of(each.run, each.run), each.run)
    for command in router.supplied(Command):
        if in_order:
            yield replace(command, handler=f"{plugin}:{command.name}")
        else:
            yield route(commands.EVENT, name := name_of(command.run, command), commands.run_queued)
            yield replace(command, handler=name, queued=True)
    for schedule in router.supplied(Schedule):
        yield route(SCHEDULE_EVENT, name := name_of(schedule.run, schedule), schedules.latest_only(schedule))
        yield replace(schedule, handler=name)
        yield schedules.job_of(name, schedule)
    for part in router._supplies:
        if isinstance(part, Source | Poll):
            yield replace(part, handler=name_of(part.run, part))
        elif not isinstance(part, Route | Command | Schedule):
            yield part


def _require_distinct(what: str, parts: Sequence[Command | Source | Poll]) -> None:
    first: dict[str, Command | Source | Poll] = {}
    for each in parts:
        if (other := first.setdefault(each.name, each)) is not each:
            raise SetupError(f"The {what} {each.name} is registered by {other.handler} and again by {each.handler}.")


@contextlib.asynccontextmanager
async def started(node: Node) -> AsyncIterator[None]:
    """Open the plugins' resources and polls. A wrong setting stops the start here, and not a handler later."""
    supplied = node.plugins.supplied
    node.settings_of(PluginSettings)
    for declared in supplied(DeclaredSettings):
        keep_secret(*secrets_in(dict(node.settings_of(declared.kind))))
    keep_secret(*(node.environ.get(source.secret, "") for source in supplied(Source)))
    async with contextlib.AsyncExitStack() as stack:
        for resource in supplied(Resource):
            node.resources[resource.open] = await stack.enter_async_context(resource.open(Service(node)))
        await schedules.check(node)
        for poll in supplied(Poll):
            if poll.when is None or poll.when(background(node, poll.handler)):
                await stack.enter_async_context(polling(node, poll))
        yield
