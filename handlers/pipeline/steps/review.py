"""READY_FOR_REVIEW, and the one step of a review of somebody else's pull request."""

import hashlib

from autodev.agents.roles.reviewer import REVIEWER, Finding, Review, reviewer_input
from autodev.agents.workspace import Diff
from autodev.app.core.states import State
from autodev.app.core.task import Outcome
from autodev.handlers.pipeline.agent import consult, describe_task
from autodev.handlers.pipeline.context import StepContext, step
from autodev.handlers.pipeline.hooks import BeforeReview
from autodev.handlers.pipeline.single_step import begin_on_pull
from autodev.handlers.pipeline.steps.watch import wait
from autodev.handlers.task import decisions
from autodev.handlers.task.data import Placed, Reviewed, TaskData
from autodev.handlers.task.history import as_hint
from autodev.handlers.views import evidence, reasons

MAX_FINDINGS = 200


@step
async def review(ctx: StepContext) -> Outcome:
    data = ctx.data
    await ctx.sync()
    if data.ci.verdict is None:  # A person has pushed since CI was read.
        return ctx.go(State.WAITING_TESTS)
    for hook in ctx.service.supplied(BeforeReview):
        if findings := await hook.run(ctx):
            data.review.findings = findings
            return ctx.go(State.CHANGES_REQUESTED)
    result = await _review(ctx, data.pull.number if data.pull else None)
    data.review.due = False
    if decisions.sends_back(result, data) and not await ctx.hold():
        data.run.sent_back += 1
        data.governance.requests += [as_hint(finding.text) for finding in result.findings[:10]]
        data.review.findings = result.findings or [Finding(path=".", line=None, severity="major", text=result.summary)]
        return ctx.go(State.CHANGES_REQUESTED)
    return await wait(ctx, decisions.hand_over(data))


@step
async def review_on_request(ctx: StepContext) -> Outcome:
    await begin_on_pull(ctx)
    await _review(ctx, ctx.task.subject.number)
    return ctx.go(State.COMPLETED, reasons.REVIEWED)


async def _review(ctx: StepContext, number: int | None) -> Review:
    data = ctx.data
    checkout = await ctx.checkout(data.branch.head)
    diff = await checkout.mirror.diff(data.branch.base, data.branch.head)
    earlier = await _posted(ctx, number)
    as_hint = reviewer_input(
        await describe_task(ctx),
        diff.text,
        plan=data.plan,
        notes="\n\n".join(f"Commit: {commit.message}\n\nNotes: {commit.notes}" for commit in data.branch.commits),
        tests=evidence.for_reviewer(data),
        earlier=[placed.finding for placed in earlier],
    )
    name = ctx.name(f"{data.work.conversations}-review-{data.branch.head[:12]}")
    result = await consult(ctx, name, REVIEWER, as_hint, checkout)
    data.work.conversations += 1
    placed: list[Placed] = []
    for finding in result.findings[:MAX_FINDINGS]:
        place = await _place(ctx, finding)
        repeated = decisions.was_posted(finding, place, earlier)
        placed.append(Placed(finding=finding, in_diff=_in_diff(finding, diff), place=place, repeated=repeated))
    # Not the conversation's name, which may differ when the review is made again after a restore.
    key = ctx.name(
        f"review-{data.branch.head[:12]}-{sum(done.commit == data.branch.head for done in data.review.history)}"
    )
    data.review.history.append(
        Reviewed(key=f"{ctx.task.id}/{key}", commit=data.branch.head, review=result, findings=placed)
    )
    return result


async def _posted(ctx: StepContext, number: int | None) -> list[Placed]:
    """The findings that any task has put on this pull request."""
    works, repository = [ctx.data], ctx.task.subject.repository
    if repository and number:
        tasks = await ctx.service.tasks.about(repository.link("number", number))
        works += [TaskData.of(task) for task in tasks if task.id != ctx.task.id]
    return [placed for data in works for done in data.review.history for placed in done.findings if not placed.repeated]


async def _place(ctx: StepContext, finding: Finding) -> str:
    content = await ctx.mirror.read(ctx.data.branch.head, finding.path.replace("\0", ""), 2**22) or b""
    line = content.split(b"\n")[finding.line - 1 : finding.line] if finding.line else []
    return hashlib.sha256(b"".join(line).strip()).hexdigest()[:16]


def _in_diff(finding: Finding, diff: Diff) -> bool:
    return any(file.path == finding.path and finding.line in file.commentable_lines for file in diff.files)
