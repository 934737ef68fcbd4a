"""The `/autodev` commands. Each is one function, whose docstring is its line in the help."""

import functools
from collections.abc import Awaitable, Callable

from autodev.agents.roles.coder import Feedback
from autodev.app import Router
from autodev.app.core.errors import Declined
from autodev.app.core.states import State
from autodev.app.core.task import Task
from autodev.app.framework.calls import OPERATOR, Call, Command, CommandFunction, command
from autodev.handlers.pipeline.budgets.grants import spending_of
from autodev.handlers.pipeline.budgets.meter import standing
from autodev.handlers.pipeline.lookup import task_at
from autodev.handlers.pipeline.starting import CANCELLED_AT, Order, authorise, repo_of
from autodev.handlers.task.budget import shared_caps
from autodev.handlers.task.config.model import Effective
from autodev.handlers.task.data import REPAIR, RESOLVE, REVERT, REVIEW, Message, TaskData
from autodev.handlers.task.endings import ReasonCode
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views import reasons, replies
from autodev.handlers.views import status as status_view
from autodev.handlers.views.governance import spending

CANCELLED_FOR = "cancelled-for"

router = Router()


def directs(function: Callable[[Order], Awaitable[str | None]]) -> CommandFunction:
    """For what costs money: the configuration must be sound, and must allow the person."""

    @functools.wraps(function)
    async def checked(call: Call) -> str | None:
        if call.subject.repository is None:  # An upload keeps the configuration that it began with.
            task = await task_at(call.service, call.subject)
            return await function(Order(call, Effective(TaskData.of(task).config, {}, []))) if task else replies.NO_TASK
        allowed = await authorise(call.service, repo_of(call.service, call.subject), call.person)
        return await function(Order(call, allowed.effective))

    return checked


def open_issue(call: Call) -> None:
    """Declines a command that was given anywhere else."""
    if call.issue.pull_request:
        raise Declined(replies.ONLY_ON_ISSUES)
    if call.issue.state == "closed":
        raise Declined(replies.ISSUE_IS_CLOSED)


async def pass_on(call: Call, task: Task, remark: str) -> None:
    """Words beside a command join the comments that the task's agents are shown."""
    if remark:
        message = Message(kind="activity", feedback=[Feedback("remark", remark, author=call.person)])
        await call.service.tasks.send_message(task, message.model_dump(), cause=f"remark:{call.cause}")


def with_remark(call: Call, words: str) -> str:
    """What stands above a command is often what its text points at, as in a quotation and `/autodev fix this`."""
    return f"{call.remark}\n\n{words}".strip() if words else ""


@command(router, "run")
@directs
async def run(order: Order) -> str | None:
    """Start work on this issue, as the label does."""
    open_issue(order.call)
    return await order.start(RESOLVE)


@command(router, "retry")
@directs
async def retry(order: Order) -> str | None:
    """Try again after a failure, a cancellation or a pause. Finished work and an open pull request are kept."""
    task = await task_at(order.call.service, order.call.subject)
    if task is None or task.state == State.COMPLETED:
        return replies.ALREADY_MERGED if task and task.reason_code == ReasonCode.MERGED else replies.NO_TASK
    if task.state == State.PAUSED:
        await pass_on(order.call, task, order.call.remark)
        return await order.ask_for(task, Message(kind="retry"))
    if refusal := await order.start(task.kind, task.subject, resume=True):
        return refusal
    await pass_on(order.call, task, order.call.remark)
    return None


@command(router, "fix [TEXT]")
@directs
async def fix(order: Order) -> str | None:
    """Revise AutoDev's pull request as TEXT says. On a person's, repair its red CI in a pull request against it."""
    call = order.call
    words = with_remark(call, call.arguments)
    feedback = [Feedback(call.cause.replace(":", "-"), words, author=call.person)] if words else []
    task = await task_at(call.service, call.subject)
    pull = TaskData.of(task).pull if task else None
    if task and (task.state.live or (pull and pull.open and task.state != State.COMPLETED)):
        message = Message(kind="request", feedback=feedback, director=call.person if words else "")
        if not (refusal := await order.ask_for(task, message)):
            await pass_on(call, task, "" if words else call.remark)
        return refusal
    if not call.issue.pull_request or call.issue.state == "closed":
        return replies.ONLY_ON_PULLS
    theirs = await order.repo.pulls.get(call.issue.number)
    if theirs.head.repository_id != order.repo.ref.id:
        return replies.FORK
    return await order.start(REPAIR, instruction=words)


@command(router, "review")
@directs
async def review(order: Order) -> str | None:
    """Review this pull request, whoever wrote it."""
    issue = order.call.issue
    if not issue.pull_request or issue.state == "closed":
        return replies.ONLY_ON_PULLS
    return await order.start(REVIEW, base=(await order.repo.pulls.get(issue.number)).base.ref)


@command(router, "revert")
@directs
async def revert(order: Order) -> str | None:
    """Open a pull request that undoes this merged one."""
    issue = order.call.issue
    if not (issue.pull_request and (await order.repo.pulls.get(issue.number)).merged):
        return replies.NOT_MERGED
    return await order.start(REVERT)


@command(router, "cancel")
async def cancel(call: Call) -> str | None:
    """Stop at once, even in the middle of a step."""
    tasks, reason = await call.service.tasks.about(call.subject.key), reasons.cancelled_by(call.person)
    tasks = [task for task in tasks if call.task is None or task.id == call.task.id]
    await call.service.storage(call.subject.key).update(CANCELLED_AT, lambda last: max(last or 0, call.sequence))
    for task in tasks:
        if task.state.live and not 0 < call.sequence < TaskData.of(task).terms.sequence:
            await call.service.storage(task.id).put(CANCELLED_FOR, call.cause)
            await call.service.tasks.end(task, State.CANCELLED, reason)
    # A command that is handled again finds the tasks that it has cancelled.
    found = [task.state.live or await call.service.storage(task.id).get(CANCELLED_FOR) == call.cause for task in tasks]
    return None if any(found) else replies.NOTHING_TO_CANCEL


@command(router, "status", writers_only=False)
async def status(call: Call) -> str | None:
    """Say where the task stands, how it was scored, and what is left of the budgets."""
    task = await task_at(call.service, call.subject)
    if task is None:
        return replies.NO_TASK
    data, task_spending = TaskData.of(task), await spending_of(call.service, task)
    data.terms.private &= call.private  # It may have been made public since.
    parts, repository = [status_view.comment(task, data, task_spending)], task.subject.repository
    writer = call.person == OPERATOR or (
        repository and await repo_of(call.service, task.subject).can_write(call.person)
    )
    if data.terms.private and repository and writer:
        caps = shared_caps(call.service.settings_of(BotSettings), repository.id, call.service.clock.now())
        parts.append(spending(await standing(call.service, caps), task_spending))
    return "\n\n".join(parts)


@command(router, "help", writers_only=False)
async def show_help(call: Call) -> str | None:
    """List the commands."""
    return replies.help_table(call.service.named(Command).values())
