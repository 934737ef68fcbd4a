"""Applies people's messages to a task: answers, approvals and requests for changes. They are read between steps."""

from autodev.agents.loop.role import RequestComment
from autodev.agents.roles.coder import Feedback
from autodev.app.core.task import AuditEvent
from autodev.handlers.pipeline import request
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.steps.ci import read_ejection
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.governance import InboxMessage, Pause, Ruling
from autodev.handlers.task.history import as_hint
from autodev.handlers.views import objections, omissions


async def take_messages(ctx: StepContext) -> None:
    data = ctx.data
    for message in map(InboxMessage.model_validate, ctx.read_inbox()):
        if message.kind == "ejected":
            if message.head == data.branch.head:
                await read_ejection(ctx)
            continue
        data.work.active_at = ctx.now
        data.review.dictated_by += filter(None, [message.dictated_by])
        request.note(data, omissions.of_texts(piece.text for piece in message.feedback))
        if message.ruling:
            _apply_ruling(ctx, message, message.ruling)
        elif message.kind == "answer" or (data.work.question and message.kind != "activity"):
            _answer(data, message)
        elif message.kind != "activity":
            _request(ctx, message)
        else:
            request.hear(data, [RequestComment(piece.author, piece.text) for piece in message.feedback])


def _apply_ruling(ctx: StepContext, message: InboxMessage, ruling: Ruling) -> None:
    """Apply an approval or a rejection to the version that was shown. A rejection outweighs an approval."""
    data, pause = ctx.data, ctx.data.pause
    if pause is None or pause.version != ruling.version or pause.rejected:
        if not ruling.approved:  # It is too late to stop that version, but not to be heard.
            _request(ctx, message)
        return
    data.governance.rulings.append(ruling)
    verb = "Approved" if ruling.approved else "Rejected"
    ctx.events.append(AuditEvent(f"{verb} by {ruling.by}: {pause.kind}", details={"ruling": ruling.model_dump()}))
    if not ruling.approved:
        _request(ctx, message)
    elif pause.kind == "dependencies":
        data.setup.approved = pause.approvable[0]
    elif pause.kind == "weakened":
        data.governance.accepted_weakenings += pause.approvable
    else:
        data.governance.approved += pause.approvable
    pause.answered = True


def _answer(data: TaskData, message: InboxMessage) -> None:
    question = [RequestComment("AutoDev", data.work.question)] if data.work.question else []
    data.request.comments += [*question, *(RequestComment(piece.author, piece.text) for piece in message.feedback)]
    data.work.question = None


def _request(ctx: StepContext, message: InboxMessage) -> None:
    data, pause = ctx.data, ctx.data.pause
    data.run.work_requested, data.run.fixes, data.run.sent_back = True, 0, 0
    data.ci.fix_forced |= message.kind == "request" and not message.feedback
    data.review.helped |= bool(message.feedback)
    data.governance.requests += [as_hint(piece.text) for piece in message.feedback]
    if pause and pause.approvable and message.feedback:
        _withdraw_approval(data, pause)
        if pause.kind != "weakened":
            return _send_back(data, pause, message.feedback)
    data.review.feedback += message.feedback
    if pause and pause.kind == "budget":
        pause.answered |= message.kind == "retry"
    elif pause and pause.kind in ("ci", "failure"):
        data.pause, data.ci.since = None, ctx.now
    return None


def _withdraw_approval(data: TaskData, pause: Pause) -> None:
    pause.answered = pause.rejected = True
    data.governance.approved = [shown for shown in data.governance.approved if shown not in pause.approvable]
    data.governance.accepted_weakenings = [
        key for key in data.governance.accepted_weakenings if key not in pause.approvable
    ]
    if data.setup.approved in pause.approvable:
        data.setup.approved = ""


def _send_back(data: TaskData, pause: Pause, feedback: list[Feedback]) -> None:
    """Have a rejected plan or change made again. The result is shown, whatever the policy would say of it."""
    if pause.kind == "plan" and data.plan:
        request.turn_down(data, data.plan.summary, feedback)
        data.plan, data.terms.show_plan = None, True
    elif data.cursor:
        data.cursor.objections.append(objections.refused(pause.kind, feedback))
        data.cursor.stage = "produce"
        data.terms.show_diff |= pause.kind == "diff"
    else:
        data.review.feedback += feedback
