"""When the challenger and browser QA run, and what follows: faults go to the coder, older ones become issues."""

from collections.abc import Iterator
from typing import Any

from autodev.agents.roles.coder import Feedback
from autodev.agents.roles.reviewer import Finding, Severity
from autodev.app.core.errors import Refused, RetryLater
from autodev.app.core.metrics import Counts, Metric
from autodev.app.core.task import Outcome, State, Task
from autodev.handlers.features.roles import wording
from autodev.handlers.features.roles.challenge_and_qa import recheck, run_examination, why_not_runnable
from autodev.handlers.features.roles.data import CHALLENGE, QA, Examination, Examiner, Fault, RolesData
from autodev.handlers.features.roles.settings import RolesConfig, RolesSettings
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.lookup import task_at
from autodev.handlers.pipeline.single_step import announce, begin_on_pull, open_issue
from autodev.handlers.pipeline.starting import repo_of
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.governance import InboxMessage

MAX_ROUNDS = 2
LABEL = "autodev:finding"
DAY = 86400
# How long another task is given to open an issue that it has claimed.
CLAIM_SECONDS = 300

Claims = dict[str, dict[str, Any]]
FINDINGS = Metric(
    "autodev_findings_total",
    "counter",
    "Faults that the challenger or browser QA claimed.",
    {"examiner": ("challenge", "qa"), "outcome": ("reproduced", "dismissed")},
)


async def examine(ctx: StepContext) -> list[Finding]:
    """After green CI: the reproduced faults of this pull request, which go back to the coder.

    Each examiner is asked once for a pull request. On later commits only its failing tests are run again.
    """
    data, roles, config = ctx.data, ctx.data.feature(RolesData), ctx.data.config.feature(RolesConfig)
    challenge = data.governance.challenge and not data.terms.unattended
    wanted: dict[Examiner, bool] = {
        "challenge": config.challenge == "always" or (challenge and config.challenge == "auto"),
        "qa": config.app is not None,
    }
    await _adopt_commanded(ctx)
    for examiner, is_wanted in wanted.items():
        last = roles.examinations.get(examiner)
        if is_wanted and (last is None or (last.not_run and last.commit != data.branch.head)):
            last = await run_examination(ctx, examiner)
        if last:
            await report_findings(ctx, last, data.pull.number if data.pull else None)
        if last and last.open_faults and last.checked != data.branch.head and not await why_not_runnable(ctx):
            await recheck(ctx, last)
            await ctx.save()
    due = [each for each in roles.examinations.values() if _is_due(each, data.branch.head)]
    if not due or roles.rounds >= MAX_ROUNDS or await ctx.hold():
        return []
    roles.rounds += 1
    for examination in due:
        examination.sent = data.branch.head
    return [
        Finding(
            path=fault.claim.path,
            line=fault.claim.line,
            severity=Severity(fault.claim.severity),
            text=wording.for_coder(fault),
        )
        for examination in due
        for fault in examination.open_faults
    ]


def _is_due(examination: Examination, head: str) -> bool:
    """Whether its faults should go to the coder. One that saw them and changed nothing has given its answer."""
    return bool(examination.open_faults) and examination.checked == head != examination.sent


async def _adopt_commanded(ctx: StepContext) -> None:
    """Follow up what a command found on this pull request, unless faults of the task's own are still open."""
    own, pull, repository = ctx.data.feature(RolesData).examinations, ctx.data.pull, ctx.task.subject.repository
    if not (pull and repository):
        return
    for task in await ctx.service.tasks.about(repository.link("number", pull.number)):
        is_done = task.kind in (CHALLENGE, QA) and task.state == State.COMPLETED
        for examiner, theirs in TaskData.of(task).feature(RolesData).examinations.items() if is_done else ():
            ours = own.get(examiner)
            if theirs.open_faults and (ours is None or (ours.at < theirs.at and not ours.open_faults)):
                own[examiner] = theirs


def can_browse(ctx: StepContext) -> bool:
    config = ctx.data.config
    return bool(config.feature(RolesConfig).app and config.local_tests and ctx.runtime.sandbox.executes)


async def examine_on_request(ctx: StepContext) -> Outcome:
    data = ctx.data
    examiner: Examiner = "challenge" if ctx.task.kind == CHALLENGE else "qa"
    await begin_on_pull(ctx)
    if (examination := data.feature(RolesData).examinations.get(examiner)) is None:
        if author := await _authoring_task(ctx):  # The dependencies that a writer approved there hold here too.
            data.setup = TaskData.of(author).setup
        examination = await run_examination(ctx, examiner, commanded=True)
    await report_findings(ctx, examination, ctx.task.subject.number)
    author = await _authoring_task(ctx)
    # A paused task would take the message for a person's answer to its question.
    if examination.open_faults and author and author.state.live and author.state != State.PAUSED:
        await ctx.service.tasks.send_message(author, _message(examination).model_dump(), cause=examination.key)
        examination.sent = examination.commit
    return ctx.go(State.COMPLETED, wording.headline(examination))


async def _authoring_task(ctx: StepContext) -> Task | None:
    """The task that opened this pull request, if AutoDev did."""
    task = await task_at(ctx.service, ctx.task.subject)
    pull = TaskData.of(task).pull if task else None
    return task if pull and pull.number == ctx.task.subject.number else None


def _message(examination: Examination) -> InboxMessage:
    stem, name = examination.key.replace("/", "-"), wording.NAMES[examination.examiner]
    feedback = [
        Feedback(f"{stem}-{number}", wording.for_coder(fault), fault.claim.path, fault.claim.line, author=name)
        for number, fault in enumerate(examination.open_faults, 1)
    ]
    return InboxMessage(kind="request", feedback=feedback)


def with_claim(claims: Claims | None, key: str, task: str, now: float, most: int) -> Claims:
    """Add a claim to open an issue to the last day's, if the limit allows and no other task has claimed it."""
    recent = {name: claim for name, claim in (claims or {}).items() if now - claim["at"] < DAY}
    free = now - recent[key]["at"] >= CLAIM_SECONDS if key in recent else len(recent) < most
    return recent | {key: {"task": task, "at": now}} if free else recent


async def report_findings(ctx: StepContext, examination: Examination, number: int | None) -> None:
    """Open the issues and announce the faults. Safe to repeat. With no pull request's `number`, none is opened."""
    if examination.settled:
        return
    for position, fault in enumerate(examination.faults):
        if number and fault.predates_change and not fault.is_withheld(private=ctx.data.terms.private):
            fault.issue = fault.issue or fault.claim.known_as or await _file(ctx, examination, fault, number)
        await announce(
            ctx,
            "finding",
            f"{examination.key}/{position}",
            kind=examination.examiner,
            title=fault.claim.title,
            summary=f"{fault.claim.severity.capitalize()}. Expected: {fault.claim.expected}",
            number=fault.issue or number,
        )
    examination.settled = True
    await ctx.save()


async def _file(ctx: StepContext, examination: Examination, fault: Fault, pull: int) -> int | None:
    """Open an issue for a fault, within the day's limit, or find the one that any task has opened for it."""
    repo, key, task, now = repo_of(ctx.service, ctx.task.subject), f"finding/{fault.key}", ctx.task.id, ctx.now
    if known := await repo.issues.opened(key):
        return known
    most = ctx.service.settings_of(RolesSettings).max_daily_finding_issues
    storage = ctx.service.storage(repo.ref.link("findings", "filed"))
    claims = await storage.update("claims", lambda old: with_claim(old, key, task, now, most))
    if key not in claims:
        fault.unfiled = "limit"
        return None
    if claims[key]["task"] != task:
        raise RetryLater(30, "Another task is opening an issue for the same fault.")
    await ctx.save()  # A task that has been cancelled meanwhile stops here.
    body, summary = wording.finding_issue(examination, fault, pull), f"Expected: {fault.claim.expected}"
    try:
        return await open_issue(ctx, key, fault.claim.title, body, [LABEL], kind=examination.examiner, summary=summary)
    except Refused:
        fault.unfiled = "refused"
        return None


def count_findings(event: Any, entered: Any) -> Iterator[Counts]:
    details = event.details
    if examiner := details.get("examiner"):
        yield from (FINDINGS.of(details[outcome], examiner, outcome) for outcome in FINDINGS.labels["outcome"])
