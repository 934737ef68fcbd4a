"""Why a task ended, as a code, and how that counts in its repository's history. `views/reasons.py` has the words."""

from enum import StrEnum

from autodev.app.core.task import MOVED, Reason, State, Task
from autodev.handlers.task.data import RESOLVE, TaskData
from autodev.handlers.task.history import HINTS, Grade, HistoryEntry, as_hint


class ReasonCode(StrEnum):
    """These are stored, so a value never changes."""

    MERGED = "merged"
    PULL_CLOSED = "pull_closed"
    ISSUE_CLOSED = "issue_closed"
    ISSUE_GONE = "issue_gone"
    LABEL_REMOVED = "label_removed"
    OVER_BUDGET = "over_budget"
    # For every other reason that a step gives for completing, failing or cancelling.
    DONE = "done"
    GAVE_UP = "gave_up"
    CALLED_OFF = "called_off"


_USUAL = {State.COMPLETED: ReasonCode.DONE, State.FAILED: ReasonCode.GAVE_UP, State.CANCELLED: ReasonCode.CALLED_OFF}


def coded(state: State, reason: Reason | str) -> Reason:
    """A step's reason for moving to `state`. Plain text, on which nothing is decided, gets the state's usual code."""
    return reason if isinstance(reason, Reason) else Reason(_USUAL.get(state, MOVED), reason)


def gave_up(task: Task) -> bool:
    """Whether a step chose to fail. The text of any other failure may name the operator's hosts or folders."""
    return task.reason_code in (ReasonCode.GAVE_UP, ReasonCode.OVER_BUDGET)


def grade(task: Task, data: TaskData) -> Grade | None:
    """How well the work went. None if it was called off, refused before it began, or stopped by an internal error."""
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
