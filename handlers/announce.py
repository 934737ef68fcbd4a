"""The events `autodev.task_*`, which tell plugins that a task needs a person, has a pull request, or has ended."""

from autodev.app.service import Service
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Task
from autodev.handlers.views.status import plain_reason
from autodev.handlers.work import Work


def news(task: Task, work: Work) -> dict[str, str]:
    """Each piece of news that holds now, with what tells it from an earlier one of its kind."""
    found = {}
    if work.pull and work.pull.open and task.state.live:
        found["opened"] = str(work.pull.number)
    if task.state == State.WAITING_HUMAN_REVIEW and work.handed_over and not work.unreviewed:
        found["ready"] = work.commits[-1].id if work.commits else work.head
    if task.state == State.PAUSED and (pause := work.pause):
        kind = "approval" if pause.approvable else "budget" if pause.cap else "attention"
        found[kind] = f"{task.run}:{pause.number}"
    if not task.state.live:
        found[task.state.lower()] = str(task.run)
    return found


async def announce(service: Service, task: Task, work: Work) -> None:
    repository, number, pull = task.subject.repository, task.subject.number, work.pull and work.pull.number
    home = f"{service.github.hosts.web}/{repository.name}" if repository else None
    pause = work.pause if task.state == State.PAUSED else None
    payload = {
        "task_id": task.id,
        "kind": task.kind,
        "subject": task.subject.key,
        "state": task.state,
        "title": work.asked.title,
        "reason": plain_reason(task, work),
        "requester": task.authorised_by,
        **({"issue": {"number": number}} if number else {}),
        "issue_url": f"{home}/issues/{number}" if home and number else None,
        "pull_url": f"{home}/pull/{pull}" if home and pull else None,
        "awaits": pause.kind if pause else None,
        "version": pause.version if pause and pause.approvable else None,
    }
    for kind, which in news(task, work).items():
        await service.announce(f"task_{kind}", f"{task.id}:{which}", payload, repository)
