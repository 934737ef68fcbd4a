"""Whether a person's reply still fits what a task waits for, as pure functions. The first reply to a pause stands."""

from collections.abc import Sequence
from enum import StrEnum

from autodev.app.core.task import Json, State, Task
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.governance import InboxMessage, Pause


class Fit(StrEnum):
    FITS = "fits"
    # The task no longer waits for what the person saw.
    OUTDATED = "outdated"
    # It still does, but another reply is queued.
    SECOND = "second"
    # The same words from the same person are queued.
    REPEATED = "repeated"


def open_pause(task: Task) -> Pause | None:
    """What the task waits for, unless a step has already taken the reply."""
    if task.state != State.PAUSED:
        return None
    data = TaskData.of(task)
    is_open = data.pause and not data.pause.answered and (data.pause.kind != "question" or data.work.question)
    return data.pause if is_open else None


def ends(pause: Pause, message: InboxMessage) -> bool:
    """Whether the message will end the pause, once a step reads it."""
    if message.ruling:
        return message.ruling.version == pause.version
    if pause.approvable:  # To ask for a change is to reject.
        return message.kind == "request" and bool(message.feedback)
    if pause.kind in ("ci", "failure"):
        return message.kind in ("request", "retry")
    kinds = {"question": ("answer", "request", "retry"), "budget": ("budget", "retry")}
    return message.kind in kinds.get(pause.kind, ()) and message.is_for(pause)


def queued_reply(pause: Pause | None, unread: Sequence[Json]) -> InboxMessage | None:
    """The reply that waits for a worker."""
    return next((each for each in map(InboxMessage.model_validate, unread) if pause and ends(pause, each)), None)


def judge(pause: Pause | None, unread: Sequence[Json], message: InboxMessage) -> Fit:
    """A message that names no version is a request, which may come at any time."""
    if not message.version:
        words = [_words(each) for each in map(InboxMessage.model_validate, unread) if each.kind == message.kind]
        return Fit.REPEATED if message.dictated_by and _words(message) in words else Fit.FITS
    if pause is None or pause.version != message.version:
        return Fit.OUTDATED
    return Fit.SECOND if queued_reply(pause, unread) else Fit.FITS


def _words(message: InboxMessage) -> list[tuple[str, str]]:
    return [(piece.author, piece.text) for piece in message.feedback]
