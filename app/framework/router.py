"""What a plugin registers."""

from __future__ import annotations

import difflib
import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from autodev.app.framework import permissions, timing
from autodev.app.framework.permissions import Role
from autodev.app.framework.webhooks import EVENT_NAME, Event, Request, Response
from autodev.app.sources.event import TRUSTED

if TYPE_CHECKING:
    from autodev.app.framework.context import Context
    from autodev.app.framework.settings import Settings

# The contexts are Any so that functions written for a subclass of Context fit too.
Handler = Callable[[Any], Awaitable[None]]
H = TypeVar("H", bound=Handler)
C = TypeVar("C", bound=Callable[[Any, str], Awaitable[str | None]])
S = TypeVar("S", bound=Callable[[Any, Request], Awaitable[Response]])
P = TypeVar("P", bound=Callable[[Any, str | None], Awaitable[Sequence[Event]]])
F = TypeVar("F", bound=Callable[..., object])

_SOURCE = r"[a-z][a-z0-9-]{0,39}"
_EVENT = re.compile(rf"\w+(\.[\w-]+)*|{_SOURCE}:(\*|{EVENT_NAME})", re.ASCII)
_TASK_NEWS = ("opened", "ready", "approval", "budget", "attention", "completed", "failed", "cancelled")
# What follows `autodev.` in the events that plugins are promised.
_OWN_EVENTS = (
    *("approval", "approval.approved", "approval.rejected"),
    *("budget", "alert", "dead_letter", "finding", "issue_opened"),
    *(f"task_{news}" for news in _TASK_NEWS),
)


class Slash(NamedTuple):
    usage: str
    role: Role
    run: Callable[[Context, str], Awaitable[str | None]]


class Timer(NamedTuple):
    # None while the settings turn it off.
    rule: Callable[[Context], timing.Rule | None]
    run: Handler


class Source(NamedTuple):
    name: str
    secret: str
    run: Callable[[Context, Request], Awaitable[Response]]


class Poll(NamedTuple):
    name: str
    when: Callable[[Context], object] | None
    run: Callable[[Context, str | None], Awaitable[Sequence[Event]]]


@dataclass
class Registered:
    routes: list[tuple[str, Handler]] = field(default_factory=list)
    slashes: list[Slash] = field(default_factory=list)
    timers: list[Timer] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    polls: list[Poll] = field(default_factory=list)
    settings: list[type[Settings]] = field(default_factory=list)


class Router:
    """A plugin is a module with a `router`.

    `settings` are checked at start-up. With `needs`, the plugin is left out unless that variable is set.
    """

    _hears_private_events = False

    def __init__(self, *, settings: type[Settings] | None = None, needs: str | None = None) -> None:
        self._registered = Registered(settings=[settings] if settings else [])
        self._needs = needs

    def on(self, *events: str) -> Callable[[H], H]:
        """Handle events: `"issues.opened"`, `"issues"` for every action, or `"SOURCE:NAME"` or `"SOURCE:*"`."""
        if not events or not all(isinstance(name, str) and _EVENT.fullmatch(name) for name in events):
            raise ValueError(f'Name events as in @router.on("issues.opened"), not {events}')
        for name in () if self._hears_private_events else events:
            _check_own_event(name)
        return _decorator(lambda run: self._registered.routes.extend((event, run) for event in events))

    def command(self, usage: str, *, role: Role) -> Callable[[C], C]:
        """Answer `/autodev USAGE` from people with at least this role. The docstring is its line in the help."""
        if not re.fullmatch(r"[a-z][a-z0-9_-]*( .+)?", usage):
            raise ValueError(f'Give the name in lower case and then any arguments, as in "deploy ENV", not {usage!r}')
        permissions.checked(role)
        return _decorator(lambda run: self._registered.slashes.append(Slash(usage, role, run)))

    def every(self, period: timedelta | Callable[[Context], timedelta | None]) -> Callable[[H], H]:
        """Run at the first start, and then once in each period. A function may choose the period, or None for never."""
        rule = timing.chosen(period, timing.Every)
        return _decorator(lambda run: self._registered.timers.append(Timer(rule, run)))

    def daily(self, at: str | Callable[[Context], str | None], *, zone: str | None = None) -> Callable[[H], H]:
        """Run each day at a time such as `"08:30"`, in `zone` or else in the operator's time zone."""
        rule = timing.daily(at, zone)
        return _decorator(lambda run: self._registered.timers.append(Timer(rule, run)))

    def source(self, name: str, *, secret: str) -> Callable[[S], S]:
        """Verify requests to `/webhooks/NAME`, while the variable that `secret` names is set."""
        _check_source(name)
        if not re.fullmatch(r"[A-Z][A-Z0-9_]*", secret):
            raise ValueError('`secret` is the name of a variable, as in secret="AUTODEV_SHOP_SECRET", not its value')
        return _decorator(lambda run: self._registered.sources.append(Source(name, secret, run)))

    def poll(self, name: str, *, when: Callable[[Context], object] | None = None) -> Callable[[P], P]:
        """Fetch the source's events, over and over. The function is given the id of the last one that was stored."""
        _check_source(name)
        return _decorator(lambda run: self._registered.polls.append(Poll(name, when, run)))

    def include(self, *others: Router) -> None:
        """Make what other routers have registered so far a part of this plugin."""
        for other in others:
            if other._needs:
                raise ValueError("`needs` is for a plugin's own router, not for one that is included in another")
            for part in fields(Registered):
                getattr(self._registered, part.name).extend(getattr(other._registered, part.name))


def _decorator(register: Callable[[Any], None]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        if not inspect.iscoroutinefunction(function):
            raise TypeError(f"{getattr(function, '__name__', function)} must be an `async def` function")
        register(function)
        return cast(F, function)

    return decorate


def _check_own_event(name: str) -> None:
    """Other senders' events cannot be known, but a slip in one of ours would leave the handler silent for ever."""
    known = [f"autodev.{each}" for each in _OWN_EVENTS]
    if re.match(r"autodev[.:]", name, re.IGNORECASE) and name not in known:
        [near] = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0)
        raise ValueError(f"AutoDev sends plugins no event {name}. The nearest is {near}")


def _check_source(name: str) -> None:
    if not re.fullmatch(_SOURCE, name) or name in TRUSTED:
        raise ValueError(f"A source's name is in lower case, and is none of {', '.join(TRUSTED)}; not {name!r}")
