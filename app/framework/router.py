"""The `Router` on which a plugin registers its functions, and the records that it keeps of them."""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar, cast

from autodev.app.core.delivery import TRUSTED, Delivery
from autodev.app.framework import timing
from autodev.app.framework.context import Context
from autodev.app.framework.invocation import Command
from autodev.app.framework.settings import DeclaredSettings, Settings
from autodev.app.framework.webhooks import EVENT_NAME, Event, Request, Response
from autodev.app.github.models import Role, checked_role
from autodev.app.runtime.registry import Route, Source

Handler = Callable[[Context], Awaitable[None]]
H = TypeVar("H", bound=Handler)
C = TypeVar("C", bound=Callable[[Context, str], Awaitable[str | None]])
S = TypeVar("S", bound=Callable[[Context, Request], Awaitable[Response]])
P = TypeVar("P", bound=Callable[[Context, str | None], Awaitable[Sequence[Event]]])
F = TypeVar("F", bound=Callable[..., object])
T = TypeVar("T")

_SOURCE = r"[a-z][a-z0-9-]{0,39}"
_EVENT = re.compile(rf"\w+(\.[\w-]+)*|{_SOURCE}:(\*|{EVENT_NAME})", re.ASCII)


@dataclass(frozen=True)
class Schedule:
    """A function that `every` or `daily` runs."""

    # None while the settings turn it off.
    rule: Callable[[Context], timing.Rule | None]
    run: Handler
    # `PLUGIN:FUNCTION`, here and below. It is filled in when the plugin is loaded.
    handler: str = ""


@dataclass(frozen=True)
class Poll:
    """A function that fetches another service's events."""

    name: str
    when: Callable[[Context], object] | None
    run: Callable[[Context, str | None], Awaitable[Sequence[Event]]]
    handler: str = ""


@dataclass(frozen=True)
class InOrder:
    """A supply that makes all the plugin's handlers see one issue's events one at a time between them.

    Its commands then run in the order of their comments, in one queue with `/autodev cancel`, so they must be quick.
    """


@dataclass(frozen=True)
class OnlyIf:
    """A supply that spares a handler the events of no use to it. `wanted` sees only the fields that route one."""

    handler: Handler
    wanted: Callable[[Delivery], bool]


@dataclass(frozen=True)
class Announces:
    """A supply that names events `autodev.NAME` which the plugin sends, so that handlers may ask for them."""

    names: Collection[str]
    # Whether only the plugin's own handlers may.
    private: bool = False


class Router:
    """A plugin is a module with a `router`.

    `settings` are checked at start-up. With `needs`, the plugin is left out unless that variable is set.
    """

    def __init__(self, *, settings: type[Settings] | None = None, needs: str | None = None) -> None:
        self._supplies: list[object] = [DeclaredSettings(settings)] if settings else []
        self._needs = needs

    def on(self, *events: str) -> Callable[[H], H]:
        """Handle events: `"issues.opened"`, `"issues"` for every action, or `"SOURCE:NAME"` or `"SOURCE:*"`."""
        if not events or not all(isinstance(name, str) and _EVENT.fullmatch(name) for name in events):
            raise ValueError(f'Name events as in @router.on("issues.opened"), not {events}')
        return _decorator(lambda run: self.supply(*(Route(event, run) for event in events)))

    def command(self, usage: str, *, role: Role) -> Callable[[C], C]:
        """Answer `/autodev USAGE` from people with at least this role. The docstring is its line in the help."""
        if not re.fullmatch(r"[a-z][a-z0-9_-]*( .+)?", usage):
            raise ValueError(f'Give the name in lower case and then any arguments, as in "deploy ENV", not {usage!r}')
        checked_role(role)
        return _decorator(lambda run: self.supply(Command(usage, role, run)))

    def every(self, period: timedelta | Callable[[Context], timedelta | timing.Aligned | None]) -> Callable[[H], H]:
        """Run at the first start, and then once in each period. A function may choose the period, or None for never."""
        rule = timing.chosen(period, timing.every)
        return _decorator(lambda run: self.supply(Schedule(rule, run)))

    def daily(self, at: str | Callable[[Context], str | None], *, zone: str | None = None) -> Callable[[H], H]:
        """Run each day at a time such as `"08:30"`, in `zone` or else in the operator's time zone."""
        rule = timing.daily(at, zone)
        return _decorator(lambda run: self.supply(Schedule(rule, run)))

    def source(self, name: str, *, secret: str) -> Callable[[S], S]:
        """Verify requests to `/webhooks/NAME`, while the variable that `secret` names is set."""
        _check_source(name)
        if not re.fullmatch(r"[A-Z][A-Z0-9_]*", secret):
            raise ValueError('`secret` is the name of a variable, as in secret="AUTODEV_SHOP_SECRET", not its value')
        return _decorator(lambda run: self.supply(Source(name, secret, run)))

    def poll(self, name: str, *, when: Callable[[Context], object] | None = None) -> Callable[[P], P]:
        """Fetch the source's events, over and over. The function is given the id of the last one that was stored."""
        _check_source(name)
        return _decorator(lambda run: self.supply(Poll(name, when, run)))

    def include(self, *others: Router) -> None:
        """Make what other routers have registered so far a part of this plugin."""
        for other in others:
            if other._needs:
                raise ValueError("`needs` is for a plugin's own router, not for one that is included in another")
            self.supply(*other._supplies)

    def supply(self, *supplies: object) -> None:
        """Register kinds of task, resources, endpoints or hooks, which `service.supplied(Type)` finds. Unstable."""
        self._supplies += supplies

    def supplied(self, kind: type[T]) -> list[T]:
        """What has been registered of this type so far. Unstable."""
        return [supply for supply in self._supplies if isinstance(supply, kind)]


def _decorator(register: Callable[[Any], None]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        if not inspect.iscoroutinefunction(function):
            raise TypeError(f"{getattr(function, '__name__', function)} must be an `async def` function")
        register(function)
        return cast(F, function)

    return decorate


def _check_source(name: str) -> None:
    if not re.fullmatch(_SOURCE, name) or name in TRUSTED:
        raise ValueError(f"A source's name is in lower case, and is none of {', '.join(TRUSTED)}; not {name!r}")
