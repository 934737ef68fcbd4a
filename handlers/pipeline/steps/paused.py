"""A task that paused in the middle of a step either goes on waiting or goes back to that step."""

from autodev.app.core.states import State
from autodev.app.core.task import Outcome
from autodev.handlers.pipeline.budgets.account import RETRY_SECONDS
from autodev.handlers.pipeline.budgets.grants import has_risen
from autodev.handlers.pipeline.budgets.slots import free_slot, take_slot
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.steps.account import is_still_spent
from autodev.handlers.pipeline.steps.gates import is_released
from autodev.handlers.task.data import Pause
from autodev.handlers.task.decisions import DAY, REMIND_AFTER, WATCH_SECONDS


async def wait_or_resume(ctx: StepContext, pause: Pause) -> Outcome:
    if await _is_over(ctx, pause):
        return ctx.go(pause.resume)
    if pause.kind != "queue" and not (ctx.data.pushed or ctx.data.pull):
        await free_slot(ctx.service, ctx.task)  # It takes one again when it goes on.
    if pause.kind != "queue" and ctx.now - max(ctx.task.changed_at, ctx.data.work.active_at) >= REMIND_AFTER:
        pause.reminded = True
    renews_at = pause.cap.renews_at if pause.cap else None
    # No event tells of a free slot, a refilled account or a changed configuration.
    usual = WATCH_SECONDS if ctx.data.governance.held_for_ci else DAY
    longest = {"queue": WATCH_SECONDS, "account": RETRY_SECONDS}.get(pause.kind, usual)
    await ctx.runtime.workspaces.remove(ctx.task.id)  # Days may pass, and what it holds is stored.
    return ctx.go(State.PAUSED, wait=min(renews_at - ctx.now, longest) if renews_at else longest)


async def _is_over(ctx: StepContext, pause: Pause) -> bool:
    data = ctx.data
    if pause.kind == "question":
        return not data.work.question
    if pause.kind == "queue":
        return await take_slot(ctx.service, ctx.task)
    if pause.kind == "account":
        return not await is_still_spent(ctx, pause.model)
    if pause.cap:
        return pause.answered or await has_risen(ctx.service, ctx.task, pause.cap)
    # After a person's push, the change that was being asked about is dropped or has to be moved.
    outdated = data.cursor is None or data.cursor.start != data.branch.head
    if pause.answered or (pause.kind in ("diff", "dependencies") and outdated):
        return True
    return pause.kind == "diff" and await is_released(ctx)
