"""A task and what surrounds it, as plain values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from autodev.app.core.states import State

Json = dict[str, Any]

# The service's own codes for events and reasons. A plugin adds others.
STARTED, MOVED, ERROR, NO_ACCESS, CANCELLED_BY_PERSON = "started", "moved", "error", "no_access", "cancelled_by_person"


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
