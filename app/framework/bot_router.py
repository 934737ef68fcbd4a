"""What the service and AutoDev's own bot register. A plugin's router is the base class."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from autodev.app.framework import router
from autodev.app.framework.permissions import Role

if TYPE_CHECKING:
    from autodev.app.framework.bot_context import Context
    from autodev.app.framework.calls import Command, CommandFunction
    from autodev.app.framework.endpoints import Endpoint
    from autodev.app.framework.settings import Settings
    from autodev.app.framework.steps import Kind
    from autodev.app.service import Service

Handler = Callable[["Context"], Awaitable[None]]
Resource = Callable[["Service"], AbstractAsyncContextManager[Any]]


class Schedule(NamedTuple):
    run: Callable[[Service], Awaitable[None]]
    seconds: Callable[[Service], float]


class Router(router.Router):
    _hears_private_events = True

    def __init__(self, *, settings: type[Settings] | None = None, needs: str | None = None) -> None:
        super().__init__(settings=settings, needs=needs)
        self.routes = self._registered.routes
        self.commands: list[Command] = []
        self.kinds: list[Kind] = []
        self.schedules: list[Schedule] = []
        self.resources: list[Resource] = []
        self.endpoints: list[Endpoint] = []
        # What a plugin supplies to a part of the service, by the type that the part defines for it.
        self.supplies: list[object] = []
        # Handlers that get a job only if the event is about this label.
        self.labels: dict[Handler, str] = {}

    @overload
    def command(self, usage: str, *, role: Role) -> Callable[[router.C], router.C]: ...
    @overload
    def command(self, usage: str, *, writers_only: bool = True) -> Callable[[CommandFunction], CommandFunction]: ...
    def command(self, usage: str, *, role: Role | None = None, writers_only: bool = True) -> Callable[[Any], Any]:
        """Without a role, the function is given a `Call`."""
        from autodev.app.framework.calls import Command

        def register(function: CommandFunction) -> CommandFunction:
            self.commands.append(Command(usage, inspect.getdoc(function) or "", writers_only, function))
            return function

        return super().command(usage, role=role) if role else register

    def include(self, *others: router.Router) -> None:
        super().include(*others)
        for other in others:
            if isinstance(other, Router):
                self.commands += other.commands
                self.kinds += other.kinds
                self.schedules += other.schedules
                self.resources += other.resources
                self.endpoints += other.endpoints
                self.supplies += other.supplies
                self.labels |= other.labels
