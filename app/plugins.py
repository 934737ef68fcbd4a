"""Loading plugins, and finding what they registered."""

import importlib
import importlib.util
import sys
from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from autodev.app.errors import SetupError
from autodev.app.routing import Handler, Router
from autodev.app.sources.event import Event

T = TypeVar("T")


def load_routers(named: Iterable[str] = ()) -> dict[str, Router]:
    """Every installed plugin, AutoDev's own among them, and then the files and modules that are named."""
    routers = {point.name: point.load() for point in entry_points(group="autodev.plugins")}
    for name in named:
        try:
            module = _import(name)
        except Exception as error:
            raise SetupError(f"The plugin {name} cannot be loaded: {type(error).__name__}: {error}") from error
        router = getattr(module, "router", None)
        key = module.__name__.removeprefix("autodev_plugin_")
        if router not in routers.values() and routers.setdefault(key, router) is not router:
            raise SetupError(f"Two plugins are called {key}. Rename one.")
    for name, router in routers.items():
        if not isinstance(router, Router):
            raise SetupError(f"The plugin {name} needs `router = Router()`, with Router from autodev.app.")
    return routers


def _import(name: str) -> ModuleType:
    path = Path(name)
    if path.suffix != ".py":
        sys.path.append(str(Path.cwd()))
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(f"autodev_plugin_{path.stem}", path)
    assert spec and spec.loader
    sys.path.append(str(path.resolve().parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Plugins:
    def __init__(self, routers: Mapping[str, Router]) -> None:
        merged = Router()
        merged.include(*routers.values())
        self.commands = {command.name: command for command in merged.commands}
        self.kinds = {kind.name: kind for kind in merged.kinds}
        self.schedules = {schedule.run.__name__: schedule for schedule in merged.schedules}
        self.resources = merged.resources
        self.endpoints = merged.endpoints
        self._supplies = merged.supplies
        # Jobs refer to handlers by these names, across restarts.
        self.handlers: dict[str, Handler] = {}
        self._by_event: dict[str, list[str]] = {}
        for plugin, router in routers.items():
            for event, handler in router.routes:
                name = f"{plugin}:{handler.__name__}"
                while self.handlers.setdefault(name, handler) is not handler:
                    name += "+"
                self._by_event.setdefault(event, []).append(name)

    def supplied(self, kind: type[T]) -> list[T]:
        return [supply for supply in self._supplies if isinstance(supply, kind)]

    def wanting(self, event_name: str) -> list[str]:
        names = self._by_event.get(event_name, []) + self._by_event.get(event_name.partition(".")[0], [])
        return list(dict.fromkeys(names))

    def jobs_for(self, event: Event) -> dict[str, str]:
        """Each handler's name and key. A plugin sees one issue's events one at a time."""
        about = event.repository.link("number", event.number) if event.repository and event.number else event.id
        return {name: f"{name.partition(':')[0]}:{about}" for name in self.wanting(event.name)}
