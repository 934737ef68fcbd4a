"""READY_FOR_REVIEW, and the one step of a review of somebody else's pull request."""

import hashlib

from autodev.agents.reviewer import REVIEWER, Finding, Review, reviewer_brief
from autodev.agents.workspace import Diff
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Outcome
from autodev.handlers import decisions
from autodev.handlers.governance.record import brief
from autodev.handlers.roles.common import begin_on_pull
from autodev.handlers.roles.hooks import examine
from autodev.handlers.steps.agent import assignment, consult
from autodev.handlers.steps.run import Run, step
from autodev.handlers.steps.watch import wait
from autodev.handlers.views import evidence, reasons
from autodev.handlers.work import Placed, Reviewed, Work

MAX_FINDINGS = 200


@step
async def review(run: Run) -> Outcome:
    work = run.work
    await run.look()
    if work.ci is None:  # A person has pushed since CI was read.
        return run.go(State.WAITING_TESTS)
    if faults := await examine(run, challenge=work.governance.challenge and not work.governance.unattended):
        work.findings = faults
        return run.go(State.CHANGES_REQUESTED)
    result = await _review(run, work.pull.number if work.pull else None)
    work.unreviewed = False
    if decisions.sends_back(result, work) and not await run.destination.hold():
        work.sent_back += 1
        work.governance.requests += [brief(finding.text) for finding in result.findings[:10]]
        work.findings = result.findings or [Finding(path=".", line=None, severity="major", text=result.summary)]
        return run.go(State.CHANGES_REQUESTED)
    return await wait(run, decisions.hand_over(work))


@step
async def review_on_request(run: Run) -> Outcome:
    await begin_on_pull(run)
    await _review(run, run.task.subject.number)
    return run.go(State.COMPLETED, reasons.REVIEWED)


async def _review(run: Run, number: int | None) -> Review:
    work = run.work
    checkout = await run.checkout(work.head)
    diff = await checkout.mirror.diff(work.base, work.head)
    earlier = await _posted(run, number)
    brief = reviewer_brief(
        await assignment(run),
        diff.text,
        plan=work.plan,
        notes="\n\n".join(f"Commit: {commit.message}\n\nNotes: {commit.notes}" for commit in work.commits),
        tests=evidence.for_reviewer(work),
        earlier=[placed.finding for placed in earlier],
    )
    name = run.name(f"{work.conversations}-review-{work.head[:12]}")
    result = await consult(run, name, REVIEWER, brief, checkout)
    work.conversations += 1
    placed: list[Placed] = []
    for finding in result.findings[:MAX_FINDINGS]:
        place = await _place(run, finding)
        repeated = decisions.was_posted(finding, place, earlier)
        placed.append(Placed(finding=finding, in_diff=_in_diff(finding, diff), place=place, repeated=repeated))
    # Not the conversation's name, which may differ when the review is made again after a restore.
    key = run.name(f"review-{work.head[:12]}-{sum(done.commit == work.head for done in work.reviews)}")
    work.reviews.append(Reviewed(key=f"{run.task.id}/{key}", commit=work.head, review=result, findings=placed))
    return result


async def _posted(run: Run, number: int | None) -> list[Placed]:
    """The findings that any task has put on this pull request."""
    works, repository = [run.work], run.task.subject.repository
    if repository and number:
        tasks = await run.service.tasks.about(repository.link("number", number))
        works += [Work.of(task) for task in tasks if task.id != run.task.id]
    return [placed for work in works for done in work.reviews for placed in done.findings if not placed.repeated]


async def _place(run: Run, finding: Finding) -> str:
    content = await run.destination.mirror.read(run.work.head, finding.path.replace("\0", ""), 2**22) or b""
    line = content.split(b"\n")[finding.line - 1 : finding.line] if finding.line else []
    return hashlib.sha256(b"".join(line).strip()).hexdigest()[:16]


def _in_diff(finding: Finding, diff: Diff) -> bool:
    return any(file.path == finding.path and finding.line in file.commentable_lines for file in diff.files)
