"""How a task that has ended goes into its repository's record."""

from autodev.app.core.states import State
from autodev.app.core.task import Task
from autodev.handlers.task.data import RESOLVE, TaskData
from autodev.handlers.task.endings import ReasonCode, gave_up
from autodev.handlers.task.history import HINTS, Grade, HistoryEntry, as_hint


def grade(task: Task, data: TaskData) -> Grade | None:
    """None where the ending says nothing of the work: it was called off, refused before it began, or broke down."""
    if task.reason_code == ReasonCode.MERGED:
        helped = data.review.helped or any(not ruling.approved for ruling in data.governance.rulings)
        return "partial" if helped or not data.review.handed_over else "success"
    if task.state == State.CANCELLED:
        return "failure" if task.reason_code == ReasonCode.PULL_CLOSED else None
    refused = data.plan is not None and data.governance.cleared is None
    began = bool(data.branch.base) and not refused
    return "failure" if began and gave_up(task) else None


def entry_for(task: Task, data: TaskData, spent: float) -> HistoryEntry | None:
    graded = grade(task, data)
    if graded is None or task.kind != RESOLVE:
        return None
    return HistoryEntry(
        key=f"{task.id}/{task.run}",
        grade=graded,
        size=data.plan.complexity if data.plan else None,
        usd=spent,
        failure=as_hint(task.reason) if graded == "failure" else "",
        fixes=data.governance.fixes[-1:],
        requests=data.governance.requests[-2 * HINTS :],
    )
