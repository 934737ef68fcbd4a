"""The conditions that an operator must hear of."""

from dataclasses import dataclass

from autodev.app.core.metrics import Metric
from autodev.app.core.scope import Scope
from autodev.app.core.settings import DashboardSettings
from autodev.app.core.task import Json
from autodev.app.framework.service import Service
from autodev.app.ops.housekeeping.disk import DiskUser
from autodev.app.runtime.node import Node
from autodev.app.runtime.telemetry import catalogue
from autodev.app.store import activity

HOUR = 3600
# A value that hovers at its limit is one alert, until it has stayed below for this long.
QUIET_SECONDS = 900


@dataclass(frozen=True)
class Condition:
    name: str
    title: str
    # It fires above this.
    limit: float
    # Formats the value.
    message: str
    gauge: Metric | None = None


TIME_OUTS = Condition(
    "time_outs", "Time-outs", 0.10, "{:.0%} of the last hour's agent runs timed out.", catalogue.TIME_OUTS
)
FAILURES = Condition("failures", "Failures", 0.15, "{:.0%} of the last hour's agent runs failed.", catalogue.FAILURES)
QUEUE = Condition("queue", "Long queue", 50, "{:.0f} items are queued.")
CHECKOUTS = Condition(
    "checkouts", "Many checkouts", 100, "{:.0f} checkouts are on this machine's disk.", catalogue.CHECKOUTS
)
SILENCE = Condition("silence", "Silent agent", 300, "An agent has been silent for {:.0f} seconds.", catalogue.SILENCE)


@dataclass(frozen=True)
class Reading:
    condition: Condition
    value: float

    @property
    def firing(self) -> bool:
        return self.value > self.condition.limit

    @property
    def message(self) -> str:
        return self.condition.message.format(self.value)


async def readings(node: Node, scope: Scope | None = None) -> list[Reading]:
    """Measure each condition, for the whole service or a part. Checkouts are counted only for the whole."""
    now, read, scope = node.clock.now(), node.database.read, scope or Scope()
    endings = await read(activity.agent_endings, scope, now - HOUR)
    runs = max(endings.total(), 1)
    agents = await read(activity.agents_at_work, scope)
    found = [
        Reading(TIME_OUTS, endings["TIMED_OUT"] / runs),
        Reading(FAILURES, endings["FAILED"] / runs),
        Reading(QUEUE, (await read(activity.queue, scope, now))["due"]),
        Reading(SILENCE, max((now - agent.called_at for agent in agents), default=0)),
    ]
    if scope.repositories is None:
        checkouts = (user.count_checkouts(Service(node)) for user in node.plugins.supplied(DiskUser))
        found.append(Reading(CHECKOUTS, sum(checkouts)))
    return found


def seconds_between_checks(node: Node) -> float:
    return node.settings_of(DashboardSettings).figures_seconds


async def announce_alerts(node: Node) -> None:
    """Announce each firing condition once. Its start is stored first and keys the event, so a crash repeats none."""
    now, gap = node.clock.now(), QUIET_SECONDS + seconds_between_checks(node)

    def seen_now(last: Json | None) -> Json:
        return {"since": last["since"] if last and now - last["seen"] <= gap else now, "seen": now}

    for reading in await readings(node):
        if reading.firing:
            name = reading.condition.name
            firing = await node.storage("alerts").update(name, seen_now)
            await node.announce("alert", f"{name}:{firing['since']:.0f}", {"name": name, "text": reading.message})
