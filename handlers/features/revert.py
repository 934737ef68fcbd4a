"""`/autodev revert`: open a pull request that undoes a merged one. git makes the change, unless it conflicts."""

from autodev.agents.workspace import Mirror
from autodev.app import Context, Router
from autodev.app.core.errors import Declined
from autodev.app.core.task import Outcome, State
from autodev.handlers.pipeline import kinds
from autodev.handlers.pipeline.command_support import authorise_command, issue_of, start_here
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.steps.plan import begin, fixed_plan
from autodev.handlers.task.change import Purpose
from autodev.handlers.task.data import REVERT

router = Router()


@router.command("revert", role="write")
async def revert(ctx: Context, arguments: str) -> None:
    """Open a pull request that undoes this merged one."""
    allowed = await authorise_command(ctx)
    if not (issue_of(ctx).pull_request and (await ctx.repo.pulls.get(ctx.number)).merged):
        raise Declined("`/autodev revert` undoes a merged pull request. Give the command there.")
    await start_here(ctx, allowed, REVERT)


async def plan_revert(ctx: StepContext) -> Outcome:
    assert ctx.repo and ctx.task.subject.number
    pull = await ctx.repo.pulls.get(ctx.task.subject.number)
    await begin(ctx, base_branch=pull.base.ref)
    data, merged = ctx.data, pull.merge_commit_sha
    assert merged
    _, head = await ctx.destination.fetch(merged, f"refs/pull/{pull.number}/head")
    before = await _before(ctx.mirror, merged, head)
    data.branch.undo, data.work.first_purpose = (before, merged), Purpose.REVERT
    undone = await ctx.mirror.diff(before, merged)
    done = f"What #{pull.number} changed is as it was before, and later changes are kept"
    data.plan = fixed_plan(f"Undo #{pull.number}.", done, "", [path for file in undone.files for path in file.paths])
    return ctx.go(State.PLANNING_DONE)


async def _before(mirror: Mirror, merged: str, head: str) -> str:
    """The base branch as it was. A merge or a squash added one commit to it; a rebase, a copy of each."""
    parents = await mirror.parents(merged)
    fork = await mirror.merge_base(parents[0], head)
    count = await mirror.count(fork, head) if fork and len(parents) == 1 else 1
    if count > 1 and await mirror.subjects(merged, count) == await mirror.subjects(head, count):
        return (await mirror.parents(f"{merged}~{count - 1}"))[0]
    return parents[0]


router.supply(kinds.patch_kind(REVERT, plan_revert))
