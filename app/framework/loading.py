"""Finding the plugins: those that are installed, and those that a setting or a flag names."""

import difflib
import importlib
import importlib.util
import re
import sys
from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from gidgethub import routing

from autodev.app.core.errors import SetupError
from autodev.app.core.settings import read_environment
from autodev.app.framework.gidgethub_bots import adapt
from autodev.app.framework.router import Announces, Router
from autodev.app.framework.settings import PluginSettings
from autodev.app.runtime.registry import Route

# The service's own routers go by these names.
RESERVED = ("commands", "housekeeping")
# What follows `autodev.` in the events that the service itself sends to plugins.
_SERVICE_EVENTS = ("approval", "approval.approved", "approval.rejected", "alert", "dead_letter")
_FILE_PREFIX = "autodev_plugin_"


def bundled() -> set[str]:
    """The names of the plugins that are installed as a part of AutoDev."""
    return {point.name for point in entry_points(group="autodev.plugins") if point.module.startswith("autodev.")}


def load_routers(named: Iterable[str] = (), environ: Mapping[str, str] | None = None) -> dict[str, Router]:
    """The installed and the named plugins by name, less those that the settings leave out."""
    environ = read_environment() if environ is None else environ
    settings, installed = PluginSettings.load(environ), entry_points(group="autodev.plugins").names
    disabled = {name.lower() for name in settings.disabled_plugins}
    found = find([*sorted(name for name in installed if name.lower() not in disabled), *settings.plugins, *named])
    if unknown := disabled - {name.lower() for name in (*installed, *found)}:
        known = ", ".join(sorted({*installed, *found}))
        raise SetupError(f"AUTODEV_DISABLED_PLUGINS: there is no plugin {min(unknown)}. There are: {known}.")
    return usable({name: router for name, router in found.items() if name.lower() not in disabled}, environ)


def find(names: Iterable[str]) -> dict[str, object]:
    """Import plugins, each given as an installed plugin's name, a file or a module, and return their routers."""
    found: dict[str, object] = {}
    installed = entry_points(group="autodev.plugins")
    for name in dict.fromkeys(names):
        try:
            if name in installed.names:
                key, router = name, installed[name].load()
            else:
                key, router = Path(name).stem if name.endswith(".py") else name, getattr(_import(name), "router", None)
        except Exception as error:
            raise SetupError(f"The plugin {name} cannot be loaded: {type(error).__name__}: {error}") from error
        if router not in found.values() and found.setdefault(key, router) is not router:
            raise SetupError(f"Two plugins are called {key}. Rename one.")
    return found


def usable(found: Mapping[str, object], environ: Mapping[str, str]) -> dict[str, Router]:
    """The routers whose `needs` are met. Raises a `SetupError` for what cannot be a plugin."""
    routers = {}
    for name, router in found.items():
        if name in RESERVED or ":" in name:
            raise SetupError(f"A plugin cannot be called {name}. Rename it.")
        if isinstance(router, routing.Router):
            router = adapt(router)
        if not isinstance(router, Router):
            raise SetupError(f"The plugin {name} needs `router = Router()`, with Router from autodev.app.")
        if router._needs is None or environ.get(router._needs, "").strip():
            routers[name] = router
    _check_events(routers)
    return routers


def _check_events(routers: Mapping[str, Router]) -> None:
    """Refuse an `autodev.` event that nobody sends: a slip in its name would leave the handler silent for ever."""
    for plugin, router in routers.items():
        known = _announced(routers.values(), router)
        for event in (each.event for each in router.supplied(Route)):
            if event in known or not re.match(r"autodev[.:]", event, re.IGNORECASE):
                continue
            # What a bundled plugin sends may be asked for while it is left out. Only then is it imported.
            known += _announced((each for each in find(bundled()).values() if isinstance(each, Router)), router)
            if event not in known:
                [near] = difflib.get_close_matches(event.lower(), known, n=1, cutoff=0)
                raise SetupError(
                    f"The plugin {plugin} cannot be loaded: nothing sends it {event}. The nearest event is {near}."
                )


def _announced(senders: Iterable[Router], listener: Router) -> list[str]:
    """The `autodev.` events that the listener may ask for."""
    heard = (
        each for sender in senders for each in sender.supplied(Announces) if sender is listener or not each.private
    )
    return [f"autodev.{name}" for name in (*_SERVICE_EVENTS, *(name for each in heard for name in each.names))]


def _import(name: str) -> ModuleType:
    path = Path(name).expanduser()
    if path.suffix != ".py":
        sys.path.append(str(Path.cwd()))
        return importlib.import_module(name)
    path = path.resolve()
    for module in list(sys.modules.values()):  # It may be installed as well.
        if getattr(module, "__file__", None) == str(path):
            return module
    spec = importlib.util.spec_from_file_location(f"{_FILE_PREFIX}{Path(name).stem}", path)
    assert spec and spec.loader
    sys.path.append(str(path.parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[spec.name]
        raise
    return module
