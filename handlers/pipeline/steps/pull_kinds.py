"""NEW, for the kinds that start from a pull request. There is nothing for a model to plan."""

from autodev.agents.roles.planner import Plan
from autodev.agents.roles.planner import Step as PlanStep
from autodev.app.core.states import State
from autodev.app.core.task import Outcome
from autodev.app.github.models import Pull
from autodev.handlers.destinations.github import OnGitHub
from autodev.handlers.pipeline.context import StepContext, step
from autodev.handlers.pipeline.steps.ci import ci_of
from autodev.handlers.pipeline.steps.plan import begin
from autodev.handlers.task.data import Purpose
from autodev.handlers.task.verdict import Ci, Verdict
from autodev.handlers.views import reasons


async def _subject(ctx: StepContext) -> tuple[OnGitHub, Pull]:
    assert ctx.github and ctx.task.subject.number
    return ctx.github, await ctx.github.repo.pulls.get(ctx.task.subject.number)


def _plan(summary: str, done: str, detail: str, files: list[str]) -> Plan:
    step = PlanStep(title=summary, detail=detail)
    return Plan(summary=summary, kind="chore", done=[done], steps=[step], files=files or ["-"], complexity="S")


@step
async def plan_repair(ctx: StepContext) -> Outcome:
    """The fix goes into a pull request against the person's branch, which AutoDev never writes to."""
    github, pull = await _subject(ctx)
    await begin(ctx, base_branch=pull.head.ref)
    data = ctx.data
    verdict = Verdict(status=Ci.FAILED, checks=await ci_of(ctx).failed_on(data.branch.base))
    wanted = data.request.instruction
    if not (verdict.failures or wanted):
        return ctx.go(State.FAILED, reasons.NOTHING_TO_REPAIR)
    [target] = await github.fetch(f"refs/heads/{pull.base.ref}")
    theirs = await github.mirror.diff(
        await github.mirror.merge_base(target, data.branch.base) or target, data.branch.base
    )
    data.ci.verdict = verdict
    data.work.first_purpose = Purpose.FIX if verdict.failures else Purpose.CODE
    summary, done = reasons.repair_plan(pull.number, verdict)
    data.plan = _plan(summary, done, wanted, [file.path for file in theirs.files])
    return ctx.go(State.PLANNING_DONE)


@step
async def plan_revert(ctx: StepContext) -> Outcome:
    github, pull = await _subject(ctx)
    await begin(ctx, base_branch=pull.base.ref)
    data, merged = ctx.data, pull.merge_commit_sha
    assert merged
    _, head = await github.fetch(merged, f"refs/pull/{pull.number}/head")
    before = await _before(github, merged, head)
    data.branch.undo, data.work.first_purpose = (before, merged), Purpose.REVERT
    undone = await github.mirror.diff(before, merged)
    data.plan = _plan(*reasons.revert_plan(pull.number), "", [path for file in undone.files for path in file.paths])
    return ctx.go(State.PLANNING_DONE)


async def _before(github: OnGitHub, merged: str, head: str) -> str:
    """The base branch as it was. A merge or a squash added one commit to it; a rebase, a copy of each."""
    mirror = github.mirror
    parents = await mirror.parents(merged)
    fork = await mirror.merge_base(parents[0], head)
    count = await mirror.count(fork, head) if fork and len(parents) == 1 else 1
    if count > 1 and await mirror.subjects(merged, count) == await mirror.subjects(head, count):
        return (await mirror.parents(f"{merged}~{count - 1}"))[0]
    return parents[0]
