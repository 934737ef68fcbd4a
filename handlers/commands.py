"""The bot's `/autodev` commands. Each is one function, whose docstring is its line in the help.

`approve`, `reject` and `help` are the framework's, and features add their own.
"""

import functools

from autodev.agents.roles.coder import Feedback
from autodev.app import Context, Router
from autodev.app.core.errors import Declined
from autodev.app.core.spending import read_dollars
from autodev.app.core.task import State, Task
from autodev.app.framework.approvals import Approval, ApprovalSource
from autodev.app.framework.invocation import OPERATOR
from autodev.app.github.models import Place
from autodev.handlers.pipeline.command_support import (
    CANCELLED_AT,
    authorise_command,
    instruction_of,
    require_open_issue,
    require_open_pull,
    resume,
    start_here,
)
from autodev.handlers.pipeline.lookup import comment_id, own_tasks, task_at
from autodev.handlers.pipeline.replying import outdated, send_reply, was_asked_before
from autodev.handlers.pipeline.spending import caps_now, charged, give_grant, spending_of
from autodev.handlers.pipeline.threads import thread_of_command, threads_meant
from autodev.handlers.task.budget import Grant
from autodev.handlers.task.data import REPAIR, RESOLVE, REVIEW, TaskData
from autodev.handlers.task.endings import ReasonCode
from autodev.handlers.task.governance import InboxMessage, Pause, Ruling
from autodev.handlers.task.replying import open_pause
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views import foreign, reasons, replies
from autodev.handlers.views import status as status_view
from autodev.handlers.views.governance import decisions_table, spending

# The cause of the command that cancelled a task, in its storage.
CANCELLED_FOR = "cancelled-for"

router = Router()


@router.command("run [TEXT]", role="write")
async def run(ctx: Context, arguments: str) -> None:
    """Start work on this issue, as the label does. TEXT is added to the request."""
    allowed, given = await authorise_command(ctx), ctx.invocation
    require_open_issue(ctx)
    await start_here(ctx, allowed, RESOLVE, instruction=_added(ctx))
    task = await task_at(ctx.service, given.subject)
    if task and _added(ctx) and (pull := TaskData.of(task).pull) and pull.open:  # That is kept, so nobody plans again.
        message = InboxMessage(kind="request", feedback=_as_feedback(ctx, _added(ctx)), dictated_by=given.person)
        await ctx.service.tasks.send_message(task, message.model_dump(), cause=given.cause)


@router.command("plan [TEXT]", role="write")
async def plan(ctx: Context, arguments: str) -> None:
    """Only plan this issue. The plan waits for `/autodev approve`."""
    allowed = await authorise_command(ctx)
    require_open_issue(ctx)
    await start_here(ctx, allowed, RESOLVE, instruction=_added(ctx), show_plan=True)


@router.command("retry", role="write")
async def retry(ctx: Context, arguments: str) -> str | None:
    """Try again after a failure, a cancellation or a pause. Finished work and an open pull request are kept."""
    allowed, given = await authorise_command(ctx), ctx.invocation
    task = await task_at(ctx.service, given.subject)
    if task is None or task.state == State.COMPLETED:
        return replies.ALREADY_MERGED if task and task.reason_code == ReasonCode.MERGED else replies.NO_TASK
    if task.state == State.PAUSED:
        await _pass_on(ctx, task, given.remark)
        message = InboxMessage(kind="retry", by=given.person, version=given.version or _version_of(task))
        await send_reply(ctx.service, task, message, cause=given.cause)
    elif given.version:
        raise await outdated(ctx.service, task, given.version)
    else:
        await resume(ctx, allowed, task)
        await _pass_on(ctx, task, given.remark)
    return None


@router.command("fix [TEXT]", role="write")
async def fix(ctx: Context, arguments: str) -> str | None:
    """Revise AutoDev's pull request as TEXT says. On any other, do what TEXT says, or repair its red CI."""
    allowed, given, words = await authorise_command(ctx), ctx.invocation, instruction_of(ctx)
    task = await task_at(ctx.service, given.subject)
    if task and given.version and not task.state.live:
        raise await outdated(ctx.service, task, given.version)
    pull = TaskData.of(task).pull if task else None
    if task and (task.state.live or (pull and pull.open and task.state != State.COMPLETED)):
        if (theirs := TaskData.of(task).foreign) and not theirs.takes_requests_from(given.person):
            return foreign.BUSY
        number = ctx.number if given.issue and given.issue.pull_request else pull and pull.open and pull.number
        asked = await thread_of_command(ctx)
        threads = await threads_meant(ctx.repo, number, allowed.effective.config, asked) if number else []
        in_thread = asked and threads
        feedback = threads if in_thread else [*_as_feedback(ctx, words), *threads]
        message = InboxMessage(kind="request", feedback=feedback, dictated_by=given.person if words else "")
        message.forces_fix = not (words or in_thread)
        message.by, message.version = given.person, await _question_seen(ctx, task)
        if not task.state.live:  # After all reading from GitHub, so that an outage leaves the task as it was.
            await resume(ctx, allowed, task)
        await send_reply(ctx.service, task, message, cause=given.cause, firm=task.state.live)
        await _pass_on(ctx, task, "" if words else given.remark)
    else:
        await require_open_pull(ctx)
        await start_here(ctx, allowed, REPAIR, instruction=words)
    return None


@router.command("review", role="write")
async def review(ctx: Context, arguments: str) -> None:
    """Review this pull request, whoever wrote it."""
    allowed, pull = await authorise_command(ctx), await require_open_pull(ctx)
    await start_here(ctx, allowed, REVIEW, base_branch=pull.base.ref)


@router.command("budget DOLLARS", role="write")
async def budget(ctx: Context, arguments: str) -> str | None:
    """Set what the task here may cost in all, up to the operator's ceiling."""
    await authorise_command(ctx)
    service, given = ctx.service, ctx.invocation
    if not (usd := read_dollars(given.words.partition("\n")[0])):
        return replies.BUDGET_USAGE
    ceiling = service.settings_of(BotSettings).cost_ceiling
    if usd > ceiling:
        return replies.over_ceiling(ceiling if given.private else None)
    live = [task for task in await own_tasks(service, given.subject) if task.state.live]
    short = [task for task in live if (pause := TaskData.of(task).pause) and pause.cap]
    main = await task_at(service, given.subject)
    tasks = short or ([main] if main and main.state != State.COMPLETED else live)
    shared = [pause for task in short if (pause := TaskData.of(task).pause) and pause.cap and pause.cap.renews_at]
    if given.task:  # Who names a task is told that it was done or that it was not, and nothing between.
        if shared and given.task.id in (task.id for task in short):
            return replies.budget_cannot_help(shared[0])
        tasks, shared = [task for task in live if task.id == given.task.id] or tasks, []
    grant = Grant(usd=usd, by=given.person, at=service.clock.now(), sequence=given.comment_id)
    for task in tasks:
        await send_reply(service, task, _granting(ctx, task, usd), cause=given.cause, firm=bool(given.version))
        await give_grant(service, task, grant)
    await service.tasks.wake(tasks)
    if shared:
        return replies.still_capped(shared[0])
    return None if tasks else replies.NO_TASK


@router.command("cancel", role="write")
async def cancel(ctx: Context, arguments: str) -> str | None:
    """Stop at once, even in the middle of a step."""
    service, given = ctx.service, ctx.invocation
    tasks, reason = await service.tasks.about(given.subject.key), reasons.cancelled_by(given.person)
    tasks = [task for task in tasks if given.task is None or task.id == given.task.id]
    # Comments can arrive out of order. This one stops what an earlier one starts, and spares what a later one has.
    await service.storage(given.subject.key).update(CANCELLED_AT, lambda last: max(last or 0, given.comment_id))
    found = []
    for task in tasks:
        if task.state.live and not 0 < given.comment_id < TaskData.of(task).terms.sequence:
            await service.storage(task.id).put(CANCELLED_FOR, given.cause)
            found.append(await service.tasks.end(task, State.CANCELLED, reason))
        else:  # A command that is handled again finds the tasks that it has cancelled.
            found.append(task.state.live or await service.storage(task.id).get(CANCELLED_FOR) == given.cause)
    return None if any(found) else replies.NOTHING_TO_CANCEL


@router.command("status", role="read")
async def status(ctx: Context, arguments: str) -> str | None:
    """Say where the task stands, how it was scored, and what is left of the budgets."""
    service, given = ctx.service, ctx.invocation
    if (task := await task_at(service, given.subject)) is None:
        return replies.NO_TASK
    data, task_spending = TaskData.of(task), await spending_of(service, task)
    data.terms.private &= given.private  # It may have been made public since.
    parts, repository = [status_view.comment(task, data, task_spending), decisions_table(data)], task.subject.repository
    if data.terms.private and repository and (given.person == OPERATOR or await ctx.repo.can_write(given.person)):
        parts.append(spending(await charged(service, caps_now(service, repository)), task_spending))
    return "\n\n".join(filter(None, parts))


async def paused_for_approval(ctx: Context) -> list[Approval]:
    """What `/autodev approve` and `/autodev reject` can answer here."""
    found = []
    for task in await own_tasks(ctx.service, ctx.invocation.subject):
        if task.state == State.PAUSED and (pause := TaskData.of(task).pause) and pause.approvable:
            asked_in = await comment_id(ctx.service, task, pause.key(task.run))
            decide = functools.partial(_tell_task, ctx, task, pause)
            found.append(Approval(pause.kind, [pause.version], asked_in, decide, of_task=True))
    return found


router.supply(ApprovalSource(paused_for_approval))


async def _tell_task(ctx: Context, task: Task, pause: Pause, approved: bool, reason: str) -> None:
    given, now = ctx.invocation, ctx.service.clock.now()
    await authorise_command(ctx)
    if not (approved or reason):
        raise Declined(replies.REJECT_NEEDS_REASON)
    ruling = Ruling(about=pause.kind, version=pause.version, approved=approved, by=given.person, at=now, reason=reason)
    message = InboxMessage(kind="ruling", ruling=ruling, by=given.person, version=pause.version)
    said = f"{given.remark}\n\n{reason}".strip()
    if approved:
        await _pass_on(ctx, task, said)
    else:
        message.feedback, message.dictated_by = _as_feedback(ctx, said), given.person
    await send_reply(ctx.service, task, message, cause=given.cause)


def _version_of(task: Task) -> str:
    return pause.version if (pause := TaskData.of(task).pause) else ""


async def _question_seen(ctx: Context, task: Task) -> str:
    """The version of the question that the command answers, if the task has asked one."""
    given, pause = ctx.invocation, open_pause(task)
    if not (pause and pause.kind == "question") or given.version not in ("", pause.version):
        return given.version
    if not await was_asked_before(ctx.service, task, pause, comment=given.comment_id, at=given.at):
        raise Declined(replies.ASKED_SINCE)
    return pause.version


def _granting(ctx: Context, task: Task, usd: float) -> InboxMessage:
    """The message that tells of a grant. It names the task's pause if it ends that."""
    given, pause = ctx.invocation, open_pause(task)
    own_cap = pause.cap.usd if pause and pause.cap and not pause.cap.renews_at else None
    if own_cap and usd <= own_cap and given.version == _version_of(task):
        raise Declined(replies.not_raised(own_cap))
    version = given.version or (_version_of(task) if own_cap and usd > own_cap else "")
    return InboxMessage(kind="budget", by=given.person, version=version, usd=usd)


def _added(ctx: Context) -> str:
    """The words after the command, unless they are in the issue's description already."""
    given = ctx.invocation
    return "" if given.post and given.post.place == Place.DESCRIPTION else given.words


def _as_feedback(ctx: Context, words: str) -> list[Feedback]:
    given = ctx.invocation
    return [Feedback(given.cause.replace(":", "-"), words, author=given.person)] if words else []


async def _pass_on(ctx: Context, task: Task, remark: str) -> None:
    """Add words that stood beside a command to the comments that the task's agents are shown."""
    if remark:
        message = InboxMessage(kind="activity", feedback=[Feedback("remark", remark, author=ctx.invocation.person)])
        await ctx.service.tasks.send_message(task, message.model_dump(), cause=f"remark:{ctx.invocation.cause}")
