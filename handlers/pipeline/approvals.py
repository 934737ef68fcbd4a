"""Lets `/autodev approve` and `/autodev reject` answer a task that has paused for approval."""

import functools

from autodev.app import Context
from autodev.app.core.errors import Declined
from autodev.app.core.states import State
from autodev.app.core.task import Task
from autodev.app.framework.approvals import Approval
from autodev.handlers.pipeline.command_support import as_feedback, authorise_command, pass_on
from autodev.handlers.pipeline.lookup import comment_id, own_tasks
from autodev.handlers.task.data import Message, Pause, TaskData
from autodev.handlers.task.governance import Ruling
from autodev.handlers.views import replies
from autodev.handlers.views.status import pause_key


async def paused_for_approval(ctx: Context) -> list[Approval]:
    found = []
    for task in await own_tasks(ctx.service, ctx.invocation.subject):
        if task.state == State.PAUSED and (pause := TaskData.of(task).pause) and pause.approvable:
            asked_in = await comment_id(ctx.service, task, pause_key(task, pause))
            decide = functools.partial(_tell_task, ctx, task, pause)
            found.append(Approval(pause.kind, [pause.version], asked_in, decide, of_task=True))
    return found


async def _tell_task(ctx: Context, task: Task, pause: Pause, approved: bool, reason: str) -> None:
    given, now = ctx.invocation, ctx.service.clock.now()
    await authorise_command(ctx)
    if not (approved or reason):
        raise Declined(replies.REJECT_NEEDS_REASON)
    ruling = Ruling(about=pause.kind, version=pause.version, approved=approved, by=given.person, at=now, reason=reason)
    message, said = Message(kind="ruling", ruling=ruling), f"{given.remark}\n\n{reason}".strip()
    if approved:
        await pass_on(ctx, task, said)
    else:
        message.feedback, message.director = as_feedback(ctx, said), given.person
    await ctx.service.tasks.send_message(task, message.model_dump(), cause=given.cause)
