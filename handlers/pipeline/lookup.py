"""Looks up the tasks that an event or a command is about, and where people can read of them."""

from autodev.app import Context
from autodev.app.core.errors import Refused
from autodev.app.core.settings import DashboardSettings
from autodev.app.core.task import RepositoryRef, Subject, Task
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Kind, handle_of, is_single_step
from autodev.app.github.api import NoAccess
from autodev.app.github.models import Pull
from autodev.handlers.destinations.github import present_ending
from autodev.handlers.task.data import TaskData
from autodev.handlers.views import reasons, status


async def own_tasks(service: Service, subject: Subject) -> list[Task]:
    """The subject's tasks, newest first, without those of a kind that no loaded plugin has."""
    return [task for task in await service.tasks.about(subject.key) if task.kind in service.named(Kind)]


async def task_at(service: Service, subject: Subject) -> Task | None:
    """The main task of an issue or a pull request: a live one if there is one, or else the latest."""
    tasks = [task for task in await own_tasks(service, subject) if not is_single_step(service, task)]
    return min(tasks, key=lambda task: (not task.state.live, -task.started_at), default=None)


def branch_link(ctx: Context, pull: Pull) -> str:
    """The link to the task that made the pull request's branch. A fork's branch of the same name has none."""
    return ctx.repo.ref.link("branch", pull.head.ref if pull.head.repository_id == ctx.repo.ref.id else "")


async def task_of_pull(ctx: Context) -> Task | None:
    """The task that opened the event's pull request."""
    tasks = await ctx.service.tasks.about(branch_link(ctx, Pull.model_validate(ctx.payload["pull_request"])))
    return tasks[0] if tasks else None


async def end_if_over(ctx: Context, link: str) -> bool:
    """End the linked tasks if GitHub's present state says so, and say whether any is over. The event may be stale."""
    over = False
    for task in await ctx.service.tasks.about(link):
        if not task.state.live:
            await ctx.service.tasks.wake([task])
        elif ending := (await present_ending(ctx.repo, task, TaskData.of(task)))[0]:
            await ctx.service.tasks.end(task, ending.state, reasons.of_ending(ending, TaskData.of(task)))
        else:
            continue
        over = True
    return over


async def is_public(service: Service, repository: RepositoryRef | None) -> bool:
    """Whether the repository is public now. It may have been made private since a task began."""
    try:
        return repository is not None and not (await service.github.repository(repository).info()).private
    except (NoAccess, Refused):
        return False


async def comment_id(service: Service, task: Task, key: str) -> int | None:
    """The id of the notice with this key, once it is posted."""
    found: int | None = await handle_of(service, task, f"{task.id}:{key}")
    return found


async def notice_url(service: Service, task: Task, data: TaskData) -> str | None:
    """Where a writer can read all of a task's pause or ending: in its comment on GitHub, or else on the dashboard."""
    notice, repository = status.notice(task, data), task.subject.repository
    number = task.subject.number or (data.pull and data.pull.number)
    whole = not (data.pause and data.pause.kind == "public")
    if notice and whole and repository and (comment := await comment_id(service, task, notice.key)):
        return f"{service.github.hosts.web}/{repository.name}/issues/{number}#issuecomment-{comment}"
    return task_url(service, task)


def task_url(service: Service, task: Task) -> str | None:
    """The task's page on the dashboard, which shows it only to those who may see it."""
    dashboard = service.settings_of(DashboardSettings).dashboard_url
    return f"{dashboard.rstrip('/')}/tasks/{task.id}" if dashboard else None
