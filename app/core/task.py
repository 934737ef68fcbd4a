"""A task, its states and the moves between them, as plain values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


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
    # A repair begins again if the branch's author has pushed over it.
    State.PLANNING_DONE: {State.WAITING_TESTS, State.NEW},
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


Json = dict[str, Any]

# The service's own codes for events and reasons. A plugin adds others.
STARTED, MOVED, ERROR, NO_ACCESS, CANCELLED_BY_PERSON = "started", "moved", "error", "no_access", "cancelled_by_person"
# Of an event for what a person told a task. Its details have `by`, and may have `version`, `asked` and `said`.
REPLIED = "replied"


@dataclass(frozen=True)
class Reason:
    """Why a task moved. Code compares `code`; `text` is only shown, so it can be reworded at any time."""

    code: str
    text: str


@dataclass(frozen=True)
class RepositoryRef:
    """A repository and its installation. The id says which it is; the name is only the last one known."""

    installation_id: int
    id: int
    name: str

    def link(self, kind: str, value: object) -> str:
        """The name under which tasks are found from an issue or pull request number, a branch or a commit."""
        return f"{kind}:{self.id}:{value}"


@dataclass(frozen=True)
class Subject:
    """What a task is about, and where replies go."""

    key: str
    repository: RepositoryRef | None = None
    number: int | None = None

    @classmethod
    def issue(cls, repository: RepositoryRef, number: int) -> "Subject":
        """An issue or a pull request: GitHub numbers both from one sequence."""
        return cls(repository.link("number", number), repository, number)


@dataclass(frozen=True)
class Task:
    id: str
    kind: str
    subject: Subject
    state: State
    reason: str
    run: int
    epoch: int
    authorised_by: str
    delivery_id: str | None
    data: Json
    started_at: float
    changed_at: float
    # What to compare, where `reason` is what to show.
    reason_code: str = ""


@dataclass(frozen=True)
class Endings:
    """How many tasks of one repository ended in one way."""

    repository: RepositoryRef | None
    state: str
    reason_code: str
    tasks: int


@dataclass(frozen=True)
class Message:
    """An entry in a task's inbox."""

    id: int
    body: Json


@dataclass(frozen=True)
class AuditEvent:
    summary: str
    agent: str | None = None
    details: Json = field(default_factory=dict)
    # Of a start or a move: `STARTED`, the code of the move's reason, or `MOVED` if it has none.
    code: str = ""


@dataclass(frozen=True)
class Progress:
    """What a step has done so far. It is stored in one transaction."""

    data: Json
    links: Sequence[str] = ()
    events: Sequence[AuditEvent] = ()
    # The ids of the messages that `data` now accounts for.
    used: Sequence[int] = ()


@dataclass(frozen=True)
class Outcome:
    """How a step ended."""

    state: State
    progress: Progress
    reason: Reason | None = None
    # Seconds until the task's next step; with None it waits until it is woken.
    wait: float | None = 0
