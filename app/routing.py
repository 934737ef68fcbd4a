"""What a plugin registers."""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from autodev.app.commands import Command, CommandFunction
    from autodev.app.context import Context
    from autodev.app.service import Service
    from autodev.app.tasks.steps import Kind
    from autodev.app.web.endpoints import Endpoint

Handler = Callable[["Context"], Awaitable[None]]
Resource = Callable[["Service"], AbstractAsyncContextManager[Any]]


class Schedule(NamedTuple):
    run: Callable[[Service], Awaitable[None]]
    seconds: Callable[[Service], float]


class Router:
    """A plugin is a module with a `router`. Of this class only `on` is a stable interface."""

    def __init__(self) -> None:
        self.routes: list[tuple[str, Handler]] = []
        self.commands: list[Command] = []
        self.kinds: list[Kind] = []
        self.schedules: list[Schedule] = []
        self.resources: list[Resource] = []
        self.endpoints: list[Endpoint] = []
        # What a plugin supplies to a part of the service, by the type that the part defines for it.
        self.supplies: list[object] = []

    def on(self, *events: str) -> Callable[[Handler], Handler]:
        """Handle events such as `"issues.opened"`, or `"issues"` for every action."""
        if not events or not all(isinstance(name, str) and re.fullmatch(r"\w+(\.[\w-]+)?", name) for name in events):
            raise ValueError(f'Name events as in @router.on("issues.opened"), not {events}')

        def register(handler: Handler) -> Handler:
            if not inspect.iscoroutinefunction(handler):
                raise TypeError(f"{handler.__name__} must be an `async def` function")
            self.routes += [(event, handler) for event in events]
            return handler

        return register

    def command(self, usage: str, *, writers_only: bool = True) -> Callable[[CommandFunction], CommandFunction]:
        """Answer `/autodev USAGE`. The function's docstring is its line in the help."""
        from autodev.app.commands import Command

        def register(function: CommandFunction) -> CommandFunction:
            self.commands.append(Command(usage, inspect.getdoc(function) or "", writers_only, function))
            return function

        return register

    def include(self, *others: Router) -> None:
        for other in others:
            self.routes += other.routes
            self.commands += other.commands
            self.kinds += other.kinds
            self.schedules += other.schedules
            self.resources += other.resources
            self.endpoints += other.endpoints
            self.supplies += other.supplies
