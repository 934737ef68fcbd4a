"""READY_FOR_REVIEW: the reviewer reads the change, which then goes back to the coder or on to people."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from autodev.agents.roles.reviewer import REVIEWER, Finding, Review, Verdict, reviewer_input
from autodev.agents.tools import READING
from autodev.agents.workspace import Diff
from autodev.app.core.task import Outcome, State
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.hooks import BeforeReview
from autodev.handlers.pipeline.single_step import begin_on_pull
from autodev.handlers.pipeline.steps.findings import failure_of, may_run, try_tests
from autodev.handlers.pipeline.steps.watch import wait
from autodev.handlers.task import decisions
from autodev.handlers.task.budget import Cap
from autodev.handlers.task.change import Commit
from autodev.handlers.task.data import PlacedFinding, PostedReview, TaskData
from autodev.handlers.task.history import as_hint
from autodev.handlers.task.suggestions import Suggestion
from autodev.handlers.views import evidence, objections, reasons, story
from autodev.handlers.views.markdown import joined
from autodev.handlers.views.review import where

MAX_FINDINGS = 200


async def review(ctx: StepContext) -> Outcome:
    data = ctx.data
    await ctx.sync()
    if data.ci.verdict is None:  # A person has pushed since CI was read.
        return ctx.go(State.WAITING_TESTS)
    for hook in ctx.service.supplied(BeforeReview):
        if findings := await hook.run(ctx):
            data.review.findings = findings
            return ctx.go(State.CHANGES_REQUESTED)
    result = await review_head(ctx, data.pull_number)
    data.review.due = False
    data.review.history[-1].quiet = adds_nothing(data.review.history)
    if decisions.sends_back(result, data) and not await ctx.hold():
        data.run.sent_back += 1
        data.governance.requests += [as_hint(finding.text) for finding in result.findings[:10]]
        data.review.findings = result.findings or [Finding(path=".", line=None, severity="major", text=result.summary)]
        return ctx.go(State.CHANGES_REQUESTED)
    if (
        data.on_foreign_branch
    ):  # Handing over ends the task, so first see what its author has pushed or asked meanwhile.
        return ctx.go(State.WAITING_TESTS)
    return await wait(ctx, decisions.hand_over(data))


def adds_nothing(history: Sequence[PostedReview]) -> bool:
    """Whether the last review only repeats its green check. One that lifts an earlier objection is news."""
    approving = all(posted.review.verdict == Verdict.APPROVE for posted in history[-2:])
    return approving and all(placed.repeated for placed in history[-1].findings)


async def review_head(
    ctx: StepContext, number: int | None, *, runs: bool = False, added: str | None = None, caps: Sequence[Cap] = ()
) -> Review:
    """Have the reviewer read the branch, or only the diff `added`, and store its review for pull request `number`.

    If the code `runs`, the reviewer must show bugs with tests.
    """
    data = ctx.data
    checkout = await ctx.checkout(data.branch.head)
    diff = await checkout.mirror.diff(data.branch.base, data.branch.head)
    earlier = await _posted_findings(ctx, number)
    agent_input = reviewer_input(
        await describe_task(ctx),
        added or diff.text,
        plan=data.plan,
        notes="\n\n".join(map(_claims, data.branch.commits)),
        tests=evidence.for_reviewer(data) + (objections.first_test(data.bug, diff.text) if data.bug else ""),
        earlier=[placed.finding for placed in earlier],
        only_added=bool(added),
        wants_tests=runs,
    )
    name = ctx.name(f"{data.work.conversations}-review-{data.branch.head[:12]}")
    # Where the code may not be run, as a fork's, there is no set-up and no shell.
    role = REVIEWER if runs or data.plan else replace(REVIEWER, tools=READING)
    result = await run_role(ctx, name, role, agent_input, checkout, caps=caps)
    tried = await try_tests(ctx, result.findings) if runs else {}
    if refuted := {where(result.findings[position]): ran for position, ran in tried.items() if not ran.reproduces}:
        checkout, objection = await ctx.checkout(data.branch.head), objections.not_shown(refuted)
        result = await run_role(ctx, name, role, agent_input, checkout, [objection], caps=caps)
        tried = await try_tests(ctx, result.findings)
    data.work.conversations += 1
    placed: list[PlacedFinding] = []
    for position, finding in enumerate(result.findings[:MAX_FINDINGS]):
        place = await _place(ctx, finding)
        repeated = decisions.was_posted(finding, place, earlier)
        placed.append(PlacedFinding(finding=finding, in_diff=_in_diff(finding, diff), place=place, repeated=repeated))
        placed[-1].suggestion, placed[-1].failure = _suggestion(finding, diff), failure_of(tried.get(position))
    # Not the conversation's name, which may differ when the review is made again after a restore.
    head, history = data.branch.head, data.review.history
    key = ctx.name(f"review-{head[:12]}-{sum(done.commit == head for done in history)}")
    history.append(
        PostedReview(key=f"{ctx.task.id}/{key}", commit=head, review=result, findings=placed, risks=story.risks(data))
    )
    history[-1].tested, history[-1].partial = runs, bool(added)
    return result


def _claims(commit: Commit) -> str:
    notes = joined(commit.cause, commit.notes, *(f"Risk: {risk}" for risk in commit.risks))
    return f"Commit: {commit.message}\n\nNotes: {notes}"


async def _posted_findings(ctx: StepContext, number: int | None) -> list[PlacedFinding]:
    """The findings that any task has put on this pull request."""
    all_data, repository = [ctx.data], ctx.task.subject.repository
    if repository and number:
        tasks = await ctx.service.tasks.about(repository.link("number", number))
        all_data += [TaskData.of(task) for task in tasks if task.id != ctx.task.id]
    return [
        placed for data in all_data for done in data.review.history for placed in done.findings if not placed.repeated
    ]


async def _place(ctx: StepContext, finding: Finding) -> str:
    """A hash of the line that a finding is about, which outlasts a change of line numbers."""
    content = await ctx.mirror.read(ctx.data.branch.head, finding.path.replace("\0", ""), 2**22) or b""
    line = content.split(b"\n")[finding.line - 1 : finding.line] if finding.line else []
    return hashlib.sha256(b"".join(line).strip()).hexdigest()[:16]


def _in_diff(finding: Finding, diff: Diff) -> bool:
    return any(file.path == finding.path and finding.line in file.commentable_lines for file in diff.files)


def _suggestion(finding: Finding, diff: Diff) -> Suggestion | None:
    if not ((new := finding.replacement) and finding.line):
        return None
    lines = new.text.removesuffix("\n") + "\n" if new.text else ""
    made = Suggestion(path=finding.path, first=new.first_line or finding.line, last=finding.line, text=lines)
    return made if any(file.path == made.path and made.fits(file.commentable_lines) for file in diff.files) else None


async def review_on_request(ctx: StepContext) -> Outcome:
    """The one step of `/autodev review`."""
    await begin_on_pull(ctx)
    await review_head(ctx, ctx.task.subject.number, runs=await may_run(ctx))
    return ctx.go(State.COMPLETED, reasons.REVIEWED)
