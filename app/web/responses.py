"""What the API answers, for its OpenAPI description. Times are seconds since 1970. A test holds answers to these."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from autodev.app.core.task import State
from autodev.app.framework.page import Question

Status = Literal["waiting", "held", "dead", "done"]
DeliveryStatus = Literal[Status, "ignored"]


class Error(BaseModel):
    error: str


class Ok(BaseModel):
    status: Literal["ok"]


class Health(Ok):
    jobs: dict[str, int]


class Received(BaseModel):
    delivery_id: str
    status: str = Field(description="`stored`, `duplicate` or `ignored`.")


class Queued(BaseModel):
    """A piece of due work: a handler's call, a task's step, or its publication."""

    kind: str
    name: str
    status: Status
    attempts: int
    due_at: float
    error: str | None
    ignored: str | None = Field(description="Set if the handler would not act: its reason, which may be empty.")


class DeadLetter(BaseModel):
    id: int
    kind: str
    name: str = Field(description="The handler's name, or the task's id.")
    attempts: int
    error: str | None
    delivery_id: str | None


class TaskSummary(BaseModel):
    id: str
    kind: str
    repository: str | None
    number: int | None
    state: State
    held: bool = Field(description="Its repository or all work is paused, so it takes no step.")
    reason: str
    run: int
    authorised_by: str
    delivery_id: str | None
    cost_usd: float
    started_at: float
    changed_at: float


class TaskRun(BaseModel):
    number: int
    authorised_by: str
    started_at: float
    ending: dict[str, Any] | None


class TaskEvent(BaseModel):
    run: int
    at: float
    state: State
    summary: str
    agent: str | None
    details: dict[str, Any]


class TaskDetail(TaskSummary):
    data: dict[str, Any] = Field(description="What the kind of task remembers. It may change between releases.")
    question: Question | None = Field(description="What a paused task waits for, with the `version` to approve.")
    runs: list[TaskRun]
    events: list[TaskEvent]
    jobs: list[Queued]


class Commanded(BaseModel):
    message: str
    task: TaskSummary


class DeliverySummary(BaseModel):
    id: str
    source: str
    event: str
    repository: str | None
    number: int | None
    received_at: float
    status: DeliveryStatus
    reason: str | None = Field(description="Why it was ignored, or the error for which it is waiting or dead.")
    retry_at: float | None = Field(description="When a handler that has failed is tried again.")
    expired: bool = Field(description="Retention has removed the body, so it cannot be replayed.")


class Delivery(DeliverySummary):
    jobs: list[Queued]
    payload: dict[str, Any] | None
    note: str | None


class Replayed(BaseModel):
    message: str
    replayed: list[str] = Field(description="The handlers or tasks that will run again.")
