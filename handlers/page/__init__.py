"""What the dashboard shows of AutoDev's own tasks."""

from autodev.app.service import Service
from autodev.app.tasks.page import TaskPage
from autodev.app.tasks.task import Task
from autodev.handlers.work import Work


async def describe(service: Service, task: Task) -> TaskPage:
    return TaskPage(Work.of(task).asked.title)
