"""A plugin's schedule stores an event when it is due, so its run is deduplicated and retried like any handler's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autodev.app.framework.addressed import addressed
from autodev.app.framework.bot_router import Schedule
from autodev.app.framework.context import Context, background
from autodev.app.framework.router import Handler, Timer
from autodev.app.framework.timing import counted_as

if TYPE_CHECKING:
    from autodev.app.service import Service

EVENT = "autodev.schedule"
OWNER = "schedules"
LOOK_AGAIN_SECONDS = 86400
AFTER_FAULT_SECONDS = 30


def ticking(handler: str, timer: Timer) -> Schedule:
    plugin, wake_at = handler.partition(":")[0], 0.0

    async def tick(service: Service) -> None:
        nonlocal wake_at
        now, storage = service.clock.now(), service.storage(OWNER)
        wake_at = now + AFTER_FAULT_SECONDS
        if (rule := timer.rule(background(service, handler))) is None:
            wake_at = now + LOOK_AGAIN_SECONDS
            return
        last = await storage.update(handler, lambda last: rule.first(now) if last is None else last)
        # Adding the period back may round up.
        if (due := rule.after(last)) <= now + 0.001:
            last = counted_as(rule, due, now)
            payload = {"handler": handler, "due": due, "until": rule.after(last)}
            await service.receive(addressed(plugin, "schedule", f"{handler}:{due:.3f}", payload))
            await storage.put(handler, last)
        wake_at = rule.after(last)

    tick.__name__ = handler
    return Schedule(tick, lambda service: max(wake_at - service.clock.now(), 0))


def latest_only(timer: Timer) -> Handler:
    """A run that was held, or is being retried, gives way to a later one."""

    async def run(ctx: Context) -> None:
        if await ctx._service.storage(OWNER).get(ctx._handler) < ctx.payload["until"]:
            await timer.run(ctx)

    return run
