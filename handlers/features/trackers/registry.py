"""Every tracker. Its webhook's route, its events and the check of its settings follow from its line here."""

import contextlib
from collections.abc import AsyncIterator
from pkgutil import resolve_name

from autodev.app.framework.service import Service
from autodev.handlers.features.trackers.interface import Tracker, TrackerSettings

_CLASSES = (
    "linear:Linear",
    "jira:Jira",
)

TRACKERS: list[type[Tracker]] = [resolve_name(f"{__package__}.{each}") for each in _CLASSES]


@contextlib.asynccontextmanager
async def trackers(service: Service) -> AsyncIterator[dict[str, Tracker]]:
    """The trackers that are turned on, by name. One that is half set up stops the start."""
    label = service.settings_of(TrackerSettings).tracker_label
    on = [each for each in TRACKERS if getattr(service.settings_of(each.settings), f"{each.name}_webhook_secret")]
    yield {each.name: each(service.settings_of(each.settings), label, service.http) for each in on}
