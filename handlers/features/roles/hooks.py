"""Where these roles join a task that leads to a pull request."""

from autodev.agents.roles.reviewer import Finding, Severity
from autodev.app.core.states import State
from autodev.app.core.task import Task
from autodev.app.framework.service import Service
from autodev.handlers.features.roles.config import RolesConfig
from autodev.handlers.features.roles.examiners import conduct, obstacle, recheck
from autodev.handlers.features.roles.filing import settle
from autodev.handlers.features.roles.memory import CHALLENGE, QA, Examination, Examiner, RolesMemory
from autodev.handlers.features.roles.research import make_report, recent_report
from autodev.handlers.features.roles.views import reports, words
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.hooks import TaskResult
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.history import as_hint

MAX_ROUNDS = 2


async def research_report(ctx: StepContext, commission: bool) -> str:
    """A report on the task's subject from the last seven days. With `commission`, one is made if there is none."""
    report = await recent_report(ctx)
    if report is None and commission:
        try:
            report = await make_report(ctx)
        except StopStep as stop:
            if stop.state != State.FAILED:
                raise
            if words.NO_RESEARCH not in ctx.data.notes:
                ctx.data.notes.append(words.NO_RESEARCH)
    return report.research.as_text() if report else ""


async def examine(ctx: StepContext) -> list[Finding]:
    """After green CI: the reproduced faults of this pull request, which go back to the coder.

    Each examiner is asked once for a pull request. On later commits only its failing tests are run again.
    """
    data, memory, config = ctx.data, ctx.data.feature(RolesMemory), ctx.data.config.feature(RolesConfig)
    challenge = data.governance.challenge and not data.terms.unattended
    wanted: dict[Examiner, bool] = {
        "challenge": config.challenge == "always" or (challenge and config.challenge == "auto"),
        "qa": config.app is not None,
    }
    await _adopt_commanded(ctx)
    for examiner, is_wanted in wanted.items():
        last = memory.examinations.get(examiner)
        if is_wanted and (last is None or (last.not_run and last.commit != data.branch.head)):
            last = await conduct(ctx, examiner)
        if last:
            await settle(ctx, last, data.pull.number if data.pull else None)
        if last and last.standing and last.checked != data.branch.head and not await obstacle(ctx):
            await recheck(ctx, last)
            await ctx.save()
    due = [each for each in memory.examinations.values() if _is_due(each, data.branch.head)]
    if not due or memory.rounds >= MAX_ROUNDS or await ctx.hold():
        return []
    memory.rounds += 1
    for examination in due:
        examination.sent = data.branch.head
    return [
        Finding(
            path=fault.claim.path,
            line=fault.claim.line,
            severity=Severity(fault.claim.severity),
            text=words.for_coder(fault),
        )
        for examination in due
        for fault in examination.standing
    ]


def _is_due(examination: Examination, head: str) -> bool:
    """A coder that was shown the faults and changed nothing has given its answer."""
    return bool(examination.standing) and examination.checked == head != examination.sent


async def _adopt_commanded(ctx: StepContext) -> None:
    """Follow up what a command found on this pull request, unless faults of the task's own are still standing."""
    own, pull, repository = ctx.data.feature(RolesMemory).examinations, ctx.data.pull, ctx.task.subject.repository
    if not (pull and repository):
        return
    for task in await ctx.service.tasks.about(repository.link("number", pull.number)):
        is_done = task.kind in (CHALLENGE, QA) and task.state == State.COMPLETED
        for examiner, theirs in TaskData.of(task).feature(RolesMemory).examinations.items() if is_done else ():
            ours = own.get(examiner)
            if theirs.standing and (ours is None or (ours.at < theirs.at and not ours.standing)):
                own[examiner] = theirs


def can_browse(ctx: StepContext) -> bool:
    config = ctx.data.config
    return bool(config.feature(RolesConfig).app and config.local_tests and ctx.runtime.sandbox.executes)


async def read_result(service: Service, task: Task) -> TaskResult | None:
    memory = TaskData.of(task).redacted(service.redact).feature(RolesMemory)
    if report := memory.report:
        summary = f"Recommended: {report.research.recommended}. {as_hint(report.research.reason)}"
        return TaskResult(reports.research(report), summary=summary)
    return TaskResult(opened_issue=memory.opened) if memory.opened else None
