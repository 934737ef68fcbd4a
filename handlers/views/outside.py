"""What a channel, a ticket or an e-mail is told of a task. Its readers may have no access to the repository."""

from autodev.app.core.task import State, Task
from autodev.app.github import text
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.endings import ReasonCode
from autodev.handlers.views import status
from autodev.handlers.views.governance import cap_reached
from autodev.handlers.views.reasons import WAITS


def outline(task: Task, data: TaskData) -> str:
    """Where a task stands, in words that quote no code, log or model."""
    if task.state == State.PAUSED and (pause := data.pause):
        return cap_reached(pause.cap, private=False) if pause.cap else WAITS.get(pause.kind, "It needs a person.")
    return task.reason if task.state == State.CANCELLED or task.reason_code == ReasonCode.MERGED else ""


def in_full(task: Task, data: TaskData) -> str:
    """The Markdown of a pause's notice, for somebody who may read it."""
    assert data.pause
    said = status.pause_text(task, data, data.pause)
    if data.pause.kind == "public" and not data.pause.shown:  # The notice may itself be public, so it lacks the text.
        said += "\n\n" + text.fenced(f"{data.request.title}\n\n{data.request.body}")
    return said


def without_link(task: Task) -> str:
    return f"Read it on AutoDev's dashboard, or with `autodev tasks show {task.id}`."
