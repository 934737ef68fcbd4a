"""What a channel, a ticket or an e-mail is told of a task. Nobody has checked who reads there."""

from autodev.app.core.dashboard_settings import DashboardSettings
from autodev.app.core.errors import Refused
from autodev.app.core.states import State
from autodev.app.core.task import RepositoryRef, Task
from autodev.app.framework.service import Service
from autodev.app.github import text
from autodev.app.github.api import NoAccess
from autodev.handlers.pipeline.publish import comment_id
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.endings import ReasonCode
from autodev.handlers.views import status
from autodev.handlers.views.governance import cap_reached

WAITS = {
    "question": "The planner has a question.",
    "plan": "The plan needs a writer's approval.",
    "diff": "The change needs a writer's approval before it is pushed.",
    "split": "A split into smaller issues needs a writer's approval.",
    "dependencies": "Changed dependencies need a writer's approval.",
    "weakened": "Weakened tests need a writer's approval.",
    "public": "A writer must confirm what will be published.",
    "queue": "It waits for one of AutoDev's pull requests to be merged or closed.",
    "ci": "CI has not come to a result.",
    "failure": "CI is red, and needs a person.",
}


async def is_public(service: Service, repository: RepositoryRef | None) -> bool:
    """As it is now: it may have been made private since a task began."""
    try:
        return repository is not None and not (await service.github.repository(repository).info()).private
    except (NoAccess, Refused):
        return False


def outline(task: Task, data: TaskData) -> str:
    """Where a task stands, in words that quote no code, log or model."""
    if task.state == State.PAUSED and (pause := data.pause):
        return cap_reached(pause.cap, private=False) if pause.cap else WAITS.get(pause.kind, "It needs a person.")
    return task.reason if task.state == State.CANCELLED or task.reason_code == ReasonCode.MERGED else ""


def in_full(task: Task, data: TaskData) -> str:
    """The Markdown of a pause's notice, for somebody who may read it."""
    notice = status.notice(task, data)
    assert notice and data.pause
    said = notice.text.removeprefix(f"@{task.authorised_by} ")
    if data.pause.kind == "public" and not data.pause.shown:  # The notice may itself be public, so it lacks the text.
        said += "\n\n" + text.fenced(f"{data.request.title}\n\n{data.request.body}")
    return said


async def notice_url(service: Service, task: Task, data: TaskData) -> str | None:
    """Where a writer can read all of a task's pause or ending: in its comment on GitHub, or else on the dashboard."""
    notice, repository = status.notice(task, data), task.subject.repository
    number = task.subject.number or (data.pull and data.pull.number)
    whole = not (data.pause and data.pause.kind == "public")
    if notice and whole and repository and (comment := await comment_id(service, task, notice.key)):
        return f"{service.github.hosts.web}/{repository.name}/issues/{number}#issuecomment-{comment}"
    dashboard = service.settings_of(DashboardSettings).dashboard_url
    return f"{dashboard.rstrip('/')}/tasks/{task.id}" if dashboard else None


def without_link(task: Task) -> str:
    return f"Read it on AutoDev's dashboard, or with `autodev tasks show {task.id}`."
