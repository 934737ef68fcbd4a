"""Why a task ended, as codes. They are stored, so a value never changes. `views/reasons.py` has the words."""

from enum import StrEnum

from autodev.app.core.states import State
from autodev.app.core.task import MOVED, Reason, Task


class ReasonCode(StrEnum):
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
