"""Periodic work. A `PeriodicJob` runs once in the cluster and queues its own next run.

The service's upkeep is such jobs. So is each plugin's schedule: its job stores an event when the schedule is due, which
is then deduplicated, paused and retried like any other.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import sqlalchemy as sa

from autodev.app.core.errors import SetupError
from autodev.app.framework.context import Context, background
from autodev.app.framework.router import Handler, Schedule
from autodev.app.runtime.events import addressed
from autodev.app.runtime.node import Node
from autodev.app.store import jobs
from autodev.app.store.jobs import JobKind

OWNER = "schedules"
LOOK_AGAIN_SECONDS = 86400
AFTER_FAULT_SECONDS = 30


@dataclass(frozen=True)
class PeriodicJob:
    """A supply for the service's own upkeep. It runs at start-up and during a pause too, and has no time limit."""

    run: Callable[[Node], Awaitable[None]]
    # Until the next run.
    seconds: Callable[[Node], float]

    @property
    def name(self) -> str:
        return self.run.__name__


async def queue(node: Node, *, afresh: bool) -> None:
    """Make the periodic jobs due now: all of them, or only those that the other nodes do not know."""

    def add(db: sa.Connection) -> None:
        for name in node.plugins.named(PeriodicJob):
            if afresh or not jobs.is_pending(db, JobKind.SCHEDULE, name):
                jobs.add(db, JobKind.SCHEDULE, name, node.clock.now())

    await node.database.write(add)


async def check(node: Node) -> None:
    """Refuse a schedule whose settings are wrong, and have each one's time worked out again, as it may have changed."""
    for schedule in node.plugins.supplied(Schedule):
        try:
            schedule.rule(background(node, schedule.handler))
        except ValueError as error:
            raise SetupError(f"The schedule {schedule.handler} cannot run: {error}") from error
        await node.database.write(jobs.add, JobKind.SCHEDULE, schedule.handler, node.clock.now())


def job_of(handler: str, schedule: Schedule) -> PeriodicJob:
    """The job that stores an event for the handler each time that its schedule is due."""
    plugin, wake_at = handler.partition(":")[0], 0.0

    async def tick(node: Node) -> None:
        nonlocal wake_at
        now, storage = node.clock.now(), node.storage(OWNER)
        wake_at = now + AFTER_FAULT_SECONDS
        if (rule := schedule.rule(background(node, handler))) is None:
            wake_at = now + LOOK_AGAIN_SECONDS
            return
        last = await storage.update(handler, lambda last: rule.first(now) if last is None else last)
        # Adding the period back may round up.
        if (due := rule.after(last)) <= now + 0.001:
            # A late run keeps the beat. After an outage, one run stands for all the missed.
            last = due if rule.after(due) > now else now
            payload = {"handler": handler, "due": due, "until": rule.after(last)}
            await node.receive(addressed(plugin, "schedule", f"{handler}:{due:.3f}", payload))
            await storage.put(handler, last)
        wake_at = rule.after(last)

    tick.__name__ = handler
    return PeriodicJob(tick, lambda node: max(wake_at - node.clock.now(), 0))


def latest_only(schedule: Schedule) -> Handler:
    """The schedule's handler. A run that was paused, or is being retried, gives way to a later one."""

    async def run(ctx: Context) -> None:
        if await ctx._node.storage(OWNER).get(ctx._handler) < ctx.payload["until"]:
            await schedule.run(ctx)

    return run
