"""The schedules: announcing alerts, and adding old model calls to the counters before they expire."""

import functools

from autodev.app.core.task import Json
from autodev.app.framework.router import Router
from autodev.app.framework.schedules import PeriodicJob
from autodev.app.ops import alerts
from autodev.app.runtime.node import Node
from autodev.app.store import totals
from autodev.app.web.settings import DashboardSettings

# A value that hovers at its limit is one alert, until it has stayed below for this long.
QUIET_SECONDS = 900


def _seconds(service: Node) -> float:
    return service.settings_of(DashboardSettings).figures_seconds


def _spell(now: float, gap: float, last: Json | None) -> Json:
    return {"since": last["since"] if last and now - last["seen"] <= gap else now, "seen": now}


async def announce_alerts(service: Node) -> None:
    """The spell is stored first and names the announcement, so a crash neither loses nor repeats one."""
    spell_now = functools.partial(_spell, service.clock.now(), QUIET_SECONDS + _seconds(service))
    for reading in await alerts.readings(service):
        if reading.firing:
            name = reading.condition.name
            spell = await service.storage("alerts").update(name, spell_now)
            await service.announce("alert", f"{name}:{spell['since']:.0f}", {"name": name, "text": reading.message})


async def close_spending(service: Node) -> None:
    if await service.database.read(totals.closable, now := service.clock.now()):
        await service.database.write(totals.close_spending, now)


router = Router()
router.supply(PeriodicJob(announce_alerts, _seconds), PeriodicJob(close_spending, _seconds))
