"""Tasks on somebody else's pull request: repairing its CI, and reviewing it."""

from autodev.app.core.task import Outcome, State
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.single_step import begin_on_pull
from autodev.handlers.pipeline.steps.ci import ci_of
from autodev.handlers.pipeline.steps.plan import begin, fixed_plan
from autodev.handlers.pipeline.steps.review import review_head
from autodev.handlers.task.change import Purpose
from autodev.handlers.task.verdict import CiState, CiVerdict
from autodev.handlers.views import reasons


async def plan_repair(ctx: StepContext) -> Outcome:
    """The fix goes into a pull request against the person's branch, which AutoDev never writes to."""
    assert ctx.repo and ctx.task.subject.number
    pull = await ctx.repo.pulls.get(ctx.task.subject.number)
    await begin(ctx, base_branch=pull.head.ref)
    data = ctx.data
    verdict = CiVerdict(status=CiState.FAILED, checks=await ci_of(ctx).failed_on(data.branch.base))
    wanted = data.request.instruction
    if not (verdict.failures or wanted):
        return ctx.go(State.FAILED, reasons.NOTHING_TO_REPAIR)
    [target] = await ctx.destination.fetch(f"refs/heads/{pull.base.ref}")
    theirs = await ctx.mirror.diff(await ctx.mirror.merge_base(target, data.branch.base) or target, data.branch.base)
    data.ci.verdict = verdict
    data.work.first_purpose = Purpose.FIX if verdict.failures else Purpose.CODE
    summary, done = reasons.repair_plan(pull.number, verdict)
    data.plan = fixed_plan(summary, done, wanted, [file.path for file in theirs.files])
    return ctx.go(State.PLANNING_DONE)


async def review_on_request(ctx: StepContext) -> Outcome:
    await begin_on_pull(ctx)
    await review_head(ctx, ctx.task.subject.number)
    return ctx.go(State.COMPLETED, reasons.REVIEWED)
