"""The events `autodev.task_*`, which tell plugins that a task needs a person, has a pull request, or has ended."""

from autodev.app.core.states import State
from autodev.app.core.task import Task
from autodev.app.framework.service import Service
from autodev.handlers.task.data import TaskData
from autodev.handlers.views.status import plain_reason


def news(task: Task, data: TaskData) -> dict[str, str]:
    """The events that hold for the task now, each with a key that tells it from an earlier one of its kind."""
    found = {}
    if data.pull and data.pull.open and task.state.live:
        found["opened"] = str(data.pull.number)
    if task.state == State.WAITING_HUMAN_REVIEW and data.review.handed_over and not data.review.due:
        found["ready"] = data.branch.commits[-1].id if data.branch.commits else data.branch.head
    if task.state == State.PAUSED and (pause := data.pause):
        kind = "approval" if pause.approvable else "budget" if pause.cap else "attention"
        found[kind] = f"{task.run}:{pause.number}"
    if not task.state.live:
        found[task.state.lower()] = str(task.run)
    return found


async def announce(service: Service, task: Task, data: TaskData) -> None:
    repository, number, pull = task.subject.repository, task.subject.number, data.pull and data.pull.number
    home = f"{service.github.hosts.web}/{repository.name}" if repository else None
    pause = data.pause if task.state == State.PAUSED else None
    payload = {
        "task_id": task.id,
        "kind": task.kind,
        "subject": task.subject.key,
        "state": task.state,
        "title": data.request.title,
        "reason": plain_reason(task, data),
        "requester": task.authorised_by,
        **({"issue": {"number": number}} if number else {}),
        "issue_url": f"{home}/issues/{number}" if home and number else None,
        "pull_url": f"{home}/pull/{pull}" if home and pull else None,
        "awaits": pause.kind if pause else None,
        "version": pause.version if pause and pause.approvable else None,
    }
    for kind, which in news(task, data).items():
        await service.announce(f"task_{kind}", f"{task.id}:{which}", payload, repository)
