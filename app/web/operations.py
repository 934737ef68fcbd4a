"""The API's endpoints for tasks, deliveries, dead letters and health. Their docstrings are published."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from autodev.app.core.settings import AnyCase
from autodev.app.core.task import CANCELLED_BY_PERSON, ERROR, Json, Reason, State, Task
from autodev.app.framework.context import as_reply, give
from autodev.app.framework.endpoints import UNKNOWN, ApiRequest, Endpoint, Fields, Refusal, call, visible_task
from autodev.app.framework.fields import Dollars
from autodev.app.framework.invocation import OPERATOR
from autodev.app.framework.service import Service, node_of
from autodev.app.framework.steps import Kind, is_single_step, question_of
from autodev.app.runtime.node import Node
from autodev.app.store import deliveries, jobs, reports
from autodev.app.store.database import Database
from autodev.app.web import responses

MAX_PAGE = 500
# As long as a comment on GitHub.
MAX_TEXT = 65_536
CLEARED = "Cleared. Nothing runs again, since that task cannot be retried: ask for a new one where it was started."


def _limit(limit: int) -> int:
    if not 1 <= limit <= MAX_PAGE:
        raise ValueError(f"must be a number from 1 to {MAX_PAGE}")
    return limit


def _state(name: str) -> str:
    if name.upper() not in State.__members__:
        raise ValueError(f"must be one of {', '.join(State)}")
    return name.upper()


class Paging(Fields):
    limit: Annotated[int, AfterValidator(_limit)] = Field(100, description=f"From 1 to {MAX_PAGE}.")
    before: str | None = Field(None, description="The last id of the page before.")


class TaskFilter(Paging):
    state: Annotated[str, AfterValidator(_state)] | None = None
    repository: str | None = Field(None, description="OWNER/NAME.")
    kind: str | None = None


class DeliveryFilter(Paging):
    status: Annotated[responses.DeliveryStatus | None, AnyCase] = None
    event: str | None = Field(None, description="Such as `issues.labeled`, or `issues` for every action.")
    internal: bool = Field(False, description="Also list the service's own events, as `status` and `event` do.")


class Approval(Fields):
    version: str = Field(max_length=100, description="The pause's version, so that only what was seen is approved.")


class Rejection(Approval):
    text: str = Field(
        min_length=1, max_length=MAX_TEXT, title="Reason", description="Why. The task tries again as this says."
    )


class Reply(Fields):
    version: str = Field("", max_length=100, description="The `id` of the task's `question`, to reply to no other.")


class Answer(Reply):
    text: str = Field(min_length=1, max_length=MAX_TEXT, title="Answer")


class Budget(Reply):
    usd: Dollars = Field(title="Budget", description="The task's new cap, as a number or as text such as `$10`.")


def _database(request: ApiRequest[Any]) -> Database:
    return node_of(request.service).database


def _found(value: Any) -> Any:
    if value is None:
        raise Refusal(404, UNKNOWN)
    return value


async def list_tasks(request: ApiRequest[TaskFilter]) -> object:
    """Tasks, newest first."""
    return await _database(request).read(reports.list_tasks, request.viewer, **request.fields.model_dump())


async def get_task(request: ApiRequest[Fields]) -> object:
    """A task with its runs, events and queued work."""
    task = await visible_task(request)
    question = await question_of(request.service, task)
    described = await _database(request).read(reports.describe_task, task)
    return described | {"question": question and asdict(question)}


async def once(request: ApiRequest[Any], owner: str, act: Callable[[], Awaitable[Json]]) -> Json:
    """Act once for each Idempotency-Key. A repeated request gets the first one's answer."""
    if not request.keyed:
        return await act()
    storage, name = node_of(request.service).storage(owner), f"request:{request.cause}"
    fields = request.fields.model_dump()
    if earlier := await storage.get(name):
        if earlier["fields"] != fields:
            raise Refusal(422, "That Idempotency-Key was used for a different request.")
        return dict(earlier["answer"])
    answer = await act()
    await storage.put(name, {"fields": fields, "answer": answer})
    return answer


async def _check_reaches(node: Node, task: Task, name: str) -> None:
    """Refuse a command that would reach another task than the one named, since commands go to a subject."""
    if name != "retry" and not task.state.live:
        raise Refusal(409, f"The task has ended: it is {task.state}.")
    if is_single_step(Service(node), task) or not node.plugins.named(Kind)[task.kind].steerable:
        if name in ("retry", "fix"):
            raise Refusal(409, f"That does not apply to a {task.kind} task. Ask for a new one where it was started.")
        return
    for other in await node.tasks.about(task.subject.key) if not task.state.live else []:
        if not is_single_step(Service(node), other) and (other.state.live or other.started_at > task.started_at):
            raise Refusal(409, f"The task {other.id} has taken this one's place.")


async def _command(request: ApiRequest[Any], name: str, arguments: str, done: str, version: str = "") -> object:
    node, task, login = node_of(request.service), await visible_task(request), request.viewer.login

    async def run() -> Json:
        await _check_reaches(node, task, name)
        if name == "cancel" and login is None:  # The operator must be able to stop a task while GitHub is down.
            reason = Reason(CANCELLED_BY_PERSON, f"Cancelled by {OPERATOR}.")
            if not await node.tasks.end(task, State.CANCELLED, reason):
                raise Refusal(409, "The task has ended already.")
        else:
            cause = f"api:{request.cause}"
            giving = give(
                request.service, login, task.subject, name, arguments, cause=cause, task=task, version=version
            )
            if refusal := await as_reply(request.service, giving):
                raise Refusal(409, refusal)
        return {"message": done}

    answer = await once(request, task.id, run)
    return answer | {"task": await node.database.read(reports.summary, await node.tasks.get(task.id))}


async def retry_task(request: ApiRequest[Reply]) -> object:
    """Try again after a failure, a cancellation or a pause."""
    return await _command(request, "retry", "", "The task will be tried again.", request.fields.version)


async def cancel_task(request: ApiRequest[Fields]) -> object:
    """Stop at once, even in the middle of a step."""
    return await _command(request, "cancel", "", "The task is cancelled.")


async def approve_task(request: ApiRequest[Approval]) -> object:
    """Accept what a paused task has asked about."""
    return await _command(request, "approve", request.fields.version, "Approved.")


async def reject_task(request: ApiRequest[Rejection]) -> object:
    """Refuse what a paused task has asked about."""
    return await _command(request, "reject", f"{request.fields.version} {request.fields.text}", "Rejected.")


async def answer_task(request: ApiRequest[Answer]) -> object:
    """Answer the planner's question. Without `version`, a live task that has asked none takes it for a revision."""
    return await _command(request, "fix", request.fields.text, "The task has been told.", request.fields.version)


async def budget_task(request: ApiRequest[Budget]) -> object:
    """Raise what the task may spend."""
    return await _command(request, "budget", f"{request.fields.usd:.2f}", "The budget is set.", request.fields.version)


async def list_deliveries(request: ApiRequest[DeliveryFilter]) -> object:
    """Deliveries, newest first."""
    return await _database(request).read(reports.list_deliveries, request.viewer, **request.fields.model_dump())


async def get_delivery(request: ApiRequest[Fields]) -> object:
    """A delivery's payload, and each handler's status, attempts, and last error or reason for ignoring it."""
    found = _found(await _database(request).read(reports.describe_delivery, request.viewer.scope, request.id))
    return found | {"payload": request.service.redact.within(found["payload"])}


def _replayed(names: list[str]) -> Json:
    return {"message": f"Queued again: {', '.join(names)}.", "replayed": names}


async def _run_again(request: ApiRequest[Fields], queue: Callable[..., list[str]], *more: object, none: str) -> Json:
    node = node_of(request.service)
    found = _found(await node.database.read(reports.describe_delivery, request.viewer.scope, request.id))

    async def run() -> Json:
        if found["expired"]:
            raise Refusal(410, f"{deliveries.EXPIRED} It cannot be replayed.")
        if names := await node.database.write(queue, request.id, *more, node.clock.now()):
            return _replayed(names)
        raise Refusal(409, none)

    return await once(request, "replays", run)


async def retry_delivery(request: ApiRequest[Fields]) -> object:
    """Run a delivery's handlers now if they are dead or wait for another attempt. None that is done runs again."""
    none = "There is nothing to retry: the delivery is queued already, or has been handled meanwhile."
    return await _run_again(request, deliveries.retry, none=none)


async def replay_delivery(request: ApiRequest[Fields]) -> object:
    """Retry a delivery or, if none of its handlers has failed, run all of them again."""
    none = "There is nothing to replay: the delivery is still queued, or no handler wants it."
    return await _run_again(request, deliveries.replay, node_of(request.service).plugins.jobs_for, none=none)


async def list_dead_letters(request: ApiRequest[Paging]) -> object:
    """Work that failed too often and was given up, newest first."""
    before = _number(request.fields.before) if request.fields.before else None
    return await _database(request).read(reports.dead_letters, request.viewer, before, request.fields.limit)


async def replay_of(node: Node, letter: Json) -> Literal["queue", "retry", "clear"]:
    """What replaying a dead letter comes to. A step's has failed its task, so the step alone would do nothing."""
    if letter["kind"] != jobs.JobKind.ADVANCE or (task := await node.tasks.get(letter["name"])).reason_code != ERROR:
        return "queue"
    try:
        await _check_reaches(node, task, "retry")
    except Refusal:
        return "clear"
    return "retry"


async def replay_dead_letter(request: ApiRequest[Fields]) -> object:
    """Queue a dead letter again, with its attempts renewed.

    A step's dead letter has failed its task, so the task is retried. If it cannot be, the letter is only cleared.
    """
    node, number = node_of(request.service), _number(request.id)

    async def replay() -> Json:
        letter = _found(await node.database.read(reports.dead_letter, request.viewer, number))
        if (replaying := await replay_of(node, letter)) == "retry":  # The new run takes the letter away.
            retried = await call(request.service, request.viewer, "retry_task", id=letter["name"])
            return {"message": retried["message"], "replayed": [letter["name"]]}
        names = _found(await node.database.write(reports.revive, request.viewer, number, node.clock.now()) or None)
        return {"message": CLEARED, "replayed": []} if replaying == "clear" else _replayed(names)

    return await once(request, "replays", replay)


def _number(text: str) -> int:
    return int(_found(text if text.isdecimal() and len(text) < 19 else None))


async def health(request: ApiRequest[Fields]) -> object:
    """The number of queued jobs that are due, running and dead."""
    node = node_of(request.service)
    counts = await node.database.read(jobs.count_by_status, node.clock.now())
    return {"status": "ok", "jobs": counts | {"running": node.dispatcher.running}}


async def live(_request: ApiRequest[Fields]) -> object:
    """Whether the process answers. It touches nothing else, so a failure calls for a restart."""
    return {"status": "ok"}


async def ready(request: ApiRequest[Fields]) -> object:
    """Whether this node can take deliveries. If not, a 503 gives the causes."""
    if causes := await node_of(request.service).unready():
        raise Refusal(503, " ".join(causes))
    return {"status": "ok"}


ENDPOINTS = [
    Endpoint("GET", "/api/health", health, responses.Health, open=True),
    Endpoint("GET", "/api/health/live", live, responses.Ok, open=True),
    Endpoint("GET", "/api/health/ready", ready, responses.Ok, open=True),
    Endpoint("GET", "/api/tasks", list_tasks, list[responses.TaskSummary], TaskFilter),
    Endpoint("GET", "/api/tasks/{id}", get_task, responses.TaskDetail),
    Endpoint("POST", "/api/tasks/{id}/retry", retry_task, responses.Commanded, Reply),
    Endpoint("POST", "/api/tasks/{id}/cancel", cancel_task, responses.Commanded),
    Endpoint("POST", "/api/tasks/{id}/approve", approve_task, responses.Commanded, Approval),
    Endpoint("POST", "/api/tasks/{id}/reject", reject_task, responses.Commanded, Rejection),
    Endpoint("POST", "/api/tasks/{id}/answer", answer_task, responses.Commanded, Answer),
    Endpoint("POST", "/api/tasks/{id}/budget", budget_task, responses.Commanded, Budget),
    Endpoint("GET", "/api/deliveries", list_deliveries, list[responses.DeliverySummary], DeliveryFilter),
    Endpoint("GET", "/api/deliveries/{id}", get_delivery, responses.Delivery),
    Endpoint("POST", "/api/deliveries/{id}/retry", retry_delivery, responses.Replayed),
    Endpoint("POST", "/api/deliveries/{id}/replay", replay_delivery, responses.Replayed),
    Endpoint("GET", "/api/dead-letters", list_dead_letters, list[responses.DeadLetter], Paging),
    Endpoint("POST", "/api/dead-letters/{id}/replay", replay_dead_letter, responses.Replayed),
]
