"""The states of a task, and the one table of moves between them."""

from enum import StrEnum


class State(StrEnum):
    NEW = "NEW"
    PLANNING_DONE = "PLANNING_DONE"
    WAITING_TESTS = "WAITING_TESTS"
    TESTS_FAILED = "TESTS_FAILED"
    READY_FOR_REVIEW = "READY_FOR_REVIEW"
    CHANGES_REQUESTED = "CHANGES_REQUESTED"
    WAITING_HUMAN_REVIEW = "WAITING_HUMAN_REVIEW"
    RUNNING = "RUNNING"
    PAUSED = "PAUSED"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"

    @property
    def live(self) -> bool:
        return self not in ENDED


ENDED = frozenset({State.COMPLETED, State.FAILED, State.CANCELLED})

_ONWARD = {
    # A retry whose pull request is still open goes straight back to it.
    State.NEW: {State.PLANNING_DONE, State.WAITING_TESTS},
    State.PLANNING_DONE: {State.WAITING_TESTS},
    State.WAITING_TESTS: {
        State.TESTS_FAILED,
        State.READY_FOR_REVIEW,
        State.CHANGES_REQUESTED,
        State.WAITING_HUMAN_REVIEW,
    },
    State.TESTS_FAILED: {State.WAITING_TESTS},
    State.READY_FOR_REVIEW: {State.CHANGES_REQUESTED, State.WAITING_HUMAN_REVIEW, State.WAITING_TESTS},
    State.CHANGES_REQUESTED: {State.WAITING_TESTS},
    State.WAITING_HUMAN_REVIEW: {State.CHANGES_REQUESTED, State.WAITING_TESTS, State.TESTS_FAILED},
    State.RUNNING: set(),
    State.PAUSED: set(State),
}


def may_move(old: State, new: State) -> bool:
    if old == new:
        return True
    if not old.live:
        # A merge also closes the issue, and either event may come first: merged wins.
        return new == State.COMPLETED
    return new in _ONWARD[old] or new == State.PAUSED or not new.live
