"""What the loaded plugins have registered, looked up by type, and which of their handlers want a delivery."""

import functools
import zlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from autodev.app.core.delivery import ADDRESSED, Delivery
from autodev.app.core.task import State

SCHEDULE_EVENT = "autodev.schedule"
# Of one handler, so that one that hangs leaves most of the slots free.
MOST_AT_ONCE = 8


class Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T")
N = TypeVar("N", bound=Named)


@dataclass(frozen=True)
class Route:
    """Leads an event to a handler."""

    event: str
    # Takes a `Context`.
    run: Callable[[Any], Awaitable[None]]
    # `PLUGIN:FUNCTION`, as stored jobs have it. This and the rest are filled in when the plugin is loaded.
    name: str = ""
    # Whether all the plugin's handlers share one queue for each issue.
    in_order: bool = False
    # If set, only events that pass it get a job.
    condition: Callable[[Delivery], bool] | None = None

    @property
    def plugin(self) -> str:
        return self.name.partition(":")[0]

    def wants(self, delivery: Delivery) -> bool:
        if delivery.source != ADDRESSED:
            return self.condition is None or self.condition(delivery)
        return delivery.payload["plugin"] == self.plugin and delivery.payload.get("handler") in (None, self.name)

    def queue_for(self, delivery: Delivery) -> str:
        """The job's key. Jobs with one key run one at a time, so a handler sees one issue's events that way."""
        if delivery.name == SCHEDULE_EVENT:
            return self.name
        repository, number = delivery.repository, delivery.number
        if self.in_order:
            return f"{self.plugin}:{repository.link('number', number) if repository and number else delivery.id}"
        spread = repository.id + number if repository and number else zlib.crc32(delivery.id.encode())
        return f"{self.name}:{spread % MOST_AT_ONCE}"


@dataclass(frozen=True)
class Source:
    """A function that verifies another service's webhooks."""

    name: str
    secret: str
    # Takes a `Context` and a `Request`, and returns a `Response`.
    run: Callable[[Any, Any], Awaitable[Any]]
    handler: str = ""


class Registry:
    """All that the plugins have supplied. Whoever defines a type of supply asks for it by that type."""

    def __init__(self, supplies: Sequence[object], first_states: Mapping[str, State]) -> None:
        # The state in which each kind of task begins.
        self.first_states = first_states
        self._supplies = supplies
        self._by_type: dict[type, list[Any]] = {}
        self._named: dict[type, Mapping[str, Any]] = {}
        self._routes: dict[str, list[Route]] = {}
        self.wanting = functools.lru_cache(maxsize=1024)(self._wanting)
        for route in self.supplied(Route):
            self._routes.setdefault(route.event, []).append(route)

    def supplied(self, kind: type[T]) -> list[T]:
        """Everything of this type, in the order in which it was registered."""
        if kind not in self._by_type:
            self._by_type[kind] = [supply for supply in self._supplies if isinstance(supply, kind)]
        return list(self._by_type[kind])

    def named(self, kind: type[N]) -> Mapping[str, N]:
        """Everything of this type, by its `name`."""
        if kind not in self._named:
            self._named[kind] = {supply.name: supply for supply in self.supplied(kind)}
        return self._named[kind]

    def _wanting(self, event: str) -> list[Route]:
        """The routes for an event. `a.b.c` is also wanted as `a.b` and `a`, and a source's event as `SOURCE:*`."""
        names = [event, f"{event.partition(':')[0]}:*"] if ":" in event else [event]
        while event := event.rpartition(".")[0]:
            names.append(event)
        return [route for name in names for route in self._routes.get(name, ())]

    def jobs_for(self, delivery: Delivery) -> dict[str, str]:
        """The name of each handler that wants the delivery, with its job's key."""
        return {each.name: each.queue_for(delivery) for each in self.wanting(delivery.name) if each.wants(delivery)}
