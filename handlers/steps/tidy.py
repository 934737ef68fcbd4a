"""COMPLETED, FAILED and CANCELLED: leave no litter, and lose no work."""

from autodev.app.service import Service
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Outcome, Task
from autodev.handlers import decisions
from autodev.handlers.governance.grading import entry_for
from autodev.handlers.governance.record import add_to_record
from autodev.handlers.governance.slots import free_slot
from autodev.handlers.steps.run import Run, step
from autodev.handlers.workshop import workshop


@step
async def tidy(run: Run) -> Outcome:
    task = run.task
    keep_for = task.changed_at + run.shop.settings.keep_failed_seconds - run.now if task.state == State.FAILED else 0
    if keep_for <= 0:
        await discard(run.service, task)
    await run.destination.clear_up()
    await _account(run)
    waits = [wait for wait in (keep_for, decisions.branch_kept_for(run.work, run.now)) if wait > 0]
    return run.go(task.state, wait=min(waits, default=None))


async def _account(run: Run) -> None:
    """Free the task's slot, grade it, and tell the split that it is a part of."""
    service, task, work = run.service, run.task, run.work
    if task.subject.repository is None:
        return
    if not (work.pull and work.pull.open):
        await free_slot(service, task)
    if work.graded != task.state and (entry := entry_for(task, work, await run.storage.spent())):
        await add_to_record(service, task.subject.repository, entry)
    work.graded = task.state
    if work.governance.parent:
        await service.tasks.cue([await service.tasks.get(work.governance.parent)])


async def abandon(service: Service, task: Task) -> None:
    """The repository is out of reach, but may be given back."""
    await discard(service, task)
    await free_slot(service, task)


async def discard(service: Service, task: Task) -> None:
    workspaces = service.resource(workshop).workspaces
    patch = await workspaces.unsaved(task.id)
    if patch is None and workspaces.existing(task.id):
        return  # git cannot read it, so it may hold work that is stored nowhere else.
    if patch:
        await service.storage(task.id).put_blob(f"{task.run}/left-in-checkout", patch)
    await workspaces.remove(task.id)
