"""COMPLETED, FAILED and CANCELLED: leave no litter, and lose no work."""

from autodev.app.service import Service
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Outcome, Task
from autodev.handlers.steps.run import Run, step
from autodev.handlers.workshop import workshop


@step
async def tidy(run: Run) -> Outcome:
    task = run.task
    keep_for = task.changed_at + run.shop.settings.keep_failed_seconds - run.now if task.state == State.FAILED else 0
    if keep_for <= 0:
        await discard(run.service, task)
    await run.destination.clear_up()
    return run.go(task.state, wait=keep_for if keep_for > 0 else None)


async def discard(service: Service, task: Task) -> None:
    workspaces = service.resource(workshop).workspaces
    if patch := await workspaces.unsaved(task.id):
        await service.storage(task.id).put_blob(f"{task.run}/left-in-checkout", patch)
    await workspaces.remove(task.id)
