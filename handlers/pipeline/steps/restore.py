"""Recovers what a task pushed after the backup from which the database was restored, so that it is not done again."""

from autodev.app.core.task import State
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.steps.verify import prove_push
from autodev.handlers.task import decisions
from autodev.handlers.task.change import BotDiffStats, Commit, Purpose
from autodev.handlers.task.data import PullRef
from autodev.handlers.views import reasons


async def recover_pushed_work(ctx: StepContext) -> None:
    """Take over the branch and pull request that GitHub has. Raises `StopStep` if nothing is left to write."""
    task, data = ctx.task, ctx.data
    if (repo := ctx.repo) is None or not await ctx.service.may_be_behind(task):
        return
    branch = data.branch.name or decisions.branch_name(task.subject.number, data.request.title, task.id, task.run)
    head = await repo.git.head(branch)
    moved = head not in (None, data.branch.head, data.cursor and data.cursor.commit)
    if data.pull_number:
        if moved and data.cursor:  # The change under way is probably the one that was pushed.
            await ctx.sync()
        return
    pull = await repo.pulls.from_branch(branch)
    if ending := decisions.pull_ending(pull):
        raise StopStep(ending.state, reasons.of_ending(ending, data))
    if task.state != State.PLANNING_DONE or head is None or not (moved or pull):
        return
    if head != data.branch.head:
        await _adopt_commits(ctx, head)
    if pull:
        data.pull, data.work.steps_done = PullRef(number=pull.number), data.steps
        raise StopStep(State.WAITING_TESTS)
    await ctx.save()


async def _adopt_commits(ctx: StepContext, head: str) -> None:
    """Count the branch's commits as AutoDev's own. Their evidence was lost, so it is made again."""
    data, mirror = ctx.data, ctx.mirror
    tip, *_ = await ctx.destination.fetch(f"refs/heads/{data.branch.base_name}", head, data.branch.head)
    base = await mirror.merge_base(tip, head) or data.branch.base
    known, commits = {commit.id: commit for commit in data.branch.commits}, []
    for number, (commit, message) in enumerate(await mirror.log(base, head)):
        name = ctx.name(f"rejoined-{commit[:12]}")
        if commit not in known:
            await ctx.storage.put_blob(name, await mirror.patch(f"{commit}^", commit))
        purpose = data.work.first_purpose if number < data.steps else Purpose.FIX
        commits.append(known.get(commit) or Commit(purpose=purpose, id=commit, patch=name, message=message))
    # A copy, so that a step that stops while the tests run stores no commit without its evidence.
    ctx.data = data.model_copy(deep=True)
    ctx.data.branch.base, ctx.data.branch.head, ctx.data.cursor = base, head, None
    try:
        proof = await prove_push(ctx)
    finally:
        ctx.data = data
    data.branch.base, data.branch.bot_diff = base, BotDiffStats(since=base)
    data.branch.commits, data.proof = commits, proof
    data.cursor, data.review.due, data.work.steps_done = None, True, min(len(commits), data.steps)
    data.run.fixes = len(commits) - data.work.steps_done
    ctx.moved_to(head)
