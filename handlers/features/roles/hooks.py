"""These roles' hooks into the pipeline, and into other features."""

from autodev.agents.roles.reviewer import Finding, Severity
from autodev.app.core.states import State
from autodev.app.core.task import Task
from autodev.app.framework.service import Service
from autodev.handlers.features.roles.challenge_and_qa import recheck, run_examination, why_not_runnable
from autodev.handlers.features.roles.config import RolesConfig
from autodev.handlers.features.roles.data import CHALLENGE, QA, Examination, Examiner, RolesData
from autodev.handlers.features.roles.findings import report_findings
from autodev.handlers.features.roles.research import make_report, recent_report
from autodev.handlers.features.roles.views import reports, wording
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.hooks import TaskResult
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.history import as_hint

MAX_ROUNDS = 2


async def research_report(ctx: StepContext, required: bool) -> str:
    """Return a report on the task's subject from the last seven days. If `required`, make one if there is none."""
    report = await recent_report(ctx)
    if report is None and required:
        try:
            report = await make_report(ctx)
        except StopStep as stop:
            if stop.state != State.FAILED:
                raise
            if wording.NO_RESEARCH not in ctx.data.notes:
                ctx.data.notes.append(wording.NO_RESEARCH)
    return report.research.as_text() if report else ""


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
    """Follow up what a command found on this pull request, unless faults of the task's own are still standing."""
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


async def read_result(service: Service, task: Task) -> TaskResult | None:
    roles = TaskData.of(task).redacted(service.redact).feature(RolesData)
    if report := roles.report:
        summary = f"Recommended: {report.research.recommended}. {as_hint(report.research.reason)}"
        return TaskResult(reports.research(report), summary=summary)
    return TaskResult(opened_issue=roles.opened) if roles.opened else None
