"""Sends a task what a person has told it. Judging it, queueing it and noting it on the timeline are one transaction."""

from collections.abc import Sequence

from autodev.app.core.errors import Declined
from autodev.app.core.task import REPLIED, AuditEvent, Json, Task
from autodev.app.framework.approvals import too_late
from autodev.app.framework.service import Service
from autodev.app.framework.steps import is_forgotten
from autodev.handlers.pipeline.lookup import comment_id
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.governance import InboxMessage, Pause
from autodev.handlers.task.replying import Fit, ends, judge, open_pause, queued_reply
from autodev.handlers.views import replies

MOST_QUOTED = 2000


class _Outdated(Exception):
    """Leaves the transaction, so that who was first can be looked up."""


async def send_reply(service: Service, task: Task, message: InboxMessage, *, cause: str, firm: bool = True) -> None:
    """Queue the message. If it is `firm`, raise `Declined` instead where it comes too late, or second."""

    def admit(present: Task, unread: Sequence[Json]) -> AuditEvent | None:
        pause = open_pause(present)
        fit = judge(pause, unread, message)
        if firm and fit == Fit.OUTDATED:
            raise _Outdated
        if firm and fit != Fit.FITS:
            first = queued_reply(pause, unread) if fit == Fit.SECOND else None
            raise Declined(replies.second(replies.deed(first, pause)) if first else replies.ALREADY_QUEUED)
        # A reporter has no say but the first answer.
        is_heard = fit == Fit.FITS or not any(piece.untrusted for piece in message.feedback)
        answers_nothing = message.kind == "answer" and (fit == Fit.OUTDATED or not is_heard)
        return None if answers_nothing else _event(service, present, pause, message)

    try:
        await service.tasks.send_message(task, message.model_dump(), cause=cause, admit=admit)
    except _Outdated:
        raise await outdated(service, task, message.version or "") from None


async def outdated(service: Service, task: Task, version: str) -> Declined:
    """The refusal of a reply to something that the task no longer waits for."""
    return Declined(await too_late(service, [task], version) or replies.WAITS_NO_LONGER)


def _event(service: Service, task: Task, pause: Pause | None, message: InboxMessage) -> AuditEvent:
    said = (piece.text for piece in message.feedback if piece.author == message.by and not piece.path)
    answers = pause and pause.kind == "question" and message.is_for(pause)
    quoted = {"asked": answers and TaskData.of(task).work.question, "said": next(said, "")}
    details: Json = {name: service.redact(words)[:MOST_QUOTED] for name, words in quoted.items() if words}
    details |= {"by": message.by, "version": pause.version if pause and ends(pause, message) else ""}
    if message.ruling:
        details["ruling"] = service.redact.within(message.ruling.model_dump())
    return AuditEvent(replies.deed(message, pause), details=details, code=REPLIED)


async def was_asked_before(
    service: Service, task: Task, pause: Pause, *, comment: int = 0, at: float | None = None
) -> bool:
    """Whether the pause was there to be seen when a comment was written, or at a time. Either may be handled late."""
    if comment:
        key = pause.key(task.run)
        was_restored = await is_forgotten(service, task, f"{task.id}:{key}")  # Then the backup held the question.
        posted = await comment_id(service, task, key)
        return was_restored if posted is None else posted < comment
    return at is None or int(task.changed_at) <= at
