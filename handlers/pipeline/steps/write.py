"""PLANNING_DONE, TESTS_FAILED and CHANGES_REQUESTED: the states in which code is written."""

from autodev.app.core.states import State
from autodev.app.core.task import Outcome
from autodev.handlers.destinations.base import Halt
from autodev.handlers.destinations.github import present_pull
from autodev.handlers.pipeline.context import StepContext, step
from autodev.handlers.pipeline.starting import repo_of
from autodev.handlers.pipeline.steps.change import make_change
from autodev.handlers.pipeline.steps.exposed import exposed
from autodev.handlers.pipeline.steps.gates import gate_slot
from autodev.handlers.pipeline.steps.restore import rejoin
from autodev.handlers.task.data import Cursor, Purpose
from autodev.handlers.task.exposure import unaccepted
from autodev.handlers.views import exposure, reasons


@step
async def code(ctx: StepContext) -> Outcome:
    await rejoin(ctx)
    data = ctx.data
    await gate_slot(ctx)
    if data.branch.commits and data.work.steps_done == data.steps:
        await _gate_late_pull(ctx)
    while data.work.steps_done < data.steps:
        await make_change(ctx, data.work.first_purpose, step=data.work.steps_done + 1 if data.steps > 1 else None)
    if not data.branch.commits:
        return ctx.go(State.FAILED, reasons.nothing_changed(""))
    await ctx.destination.propose()
    data.ci.since = ctx.now
    return ctx.go(State.WAITING_TESTS)


async def _gate_late_pull(ctx: StepContext) -> None:
    """Opening a pull request starts CI, which may have gained a secret since the branch was pushed."""
    data = ctx.data
    pushed = Cursor(purpose=data.work.first_purpose, name="", start=data.branch.head)
    reached = await exposed(ctx, pushed, await ctx.checkout(data.branch.head))
    gained = unaccepted(reached, data.governance.read_under)
    if gained and not await present_pull(repo_of(ctx.service, ctx.task.subject), data):
        raise Halt(State.FAILED, exposure.gained(gained, data.config.ci_secrets))


@step
async def fix(ctx: StepContext) -> Outcome:
    await rejoin(ctx)
    data = ctx.data
    if data.cursor is None:
        await ctx.look()
        # A person has pushed since, perhaps the fix; or the fix is pushed, and the step was cut short after it.
        if data.ci.verdict is None:
            return ctx.go(State.WAITING_TESTS)
        if data.run.fixes >= data.config.max_attempts:
            return ctx.go(State.FAILED, reasons.still_red(data.run.fixes, data.ci.verdict))
    # The merge queue tested the branch together with the base, so that is where its failure shows.
    tip = await ctx.destination.base_tip() if data.ci.ejected else data.branch.base
    await make_change(ctx, Purpose.FIX, merge=tip if tip != data.branch.base else None)
    return ctx.go(State.WAITING_TESTS)


@step
async def revise(ctx: StepContext) -> Outcome:
    await rejoin(ctx)
    data = ctx.data
    if data.cursor and data.cursor.purpose in (Purpose.REVISE, Purpose.MERGE):
        await make_change(ctx, data.cursor.purpose)
        return ctx.go(State.WAITING_TESTS)
    snapshot = await ctx.look()
    if data.review.feedback or data.review.findings:
        await make_change(ctx, Purpose.REVISE)
    elif snapshot.conflict:
        await make_change(ctx, Purpose.MERGE, merge=snapshot.conflict)
    return ctx.go(State.WAITING_TESTS)
