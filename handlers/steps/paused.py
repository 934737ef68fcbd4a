"""A task that paused in the middle of a step either goes on waiting or goes back to that step."""

from autodev.app.tasks.states import State
from autodev.app.tasks.task import Outcome
from autodev.handlers.decisions import DAY, REMIND_AFTER, WATCH_SECONDS
from autodev.handlers.governance.account import RETRY_SECONDS
from autodev.handlers.governance.budget import has_risen
from autodev.handlers.governance.slots import free_slot, take_slot
from autodev.handlers.steps.account import is_still_spent
from autodev.handlers.steps.gates import is_released
from autodev.handlers.steps.run import Run
from autodev.handlers.work import Pause


async def wait_or_resume(run: Run, pause: Pause) -> Outcome:
    if await _is_over(run, pause):
        return run.go(pause.resume)
    if pause.kind != "queue" and not (run.work.pushed or run.work.pull):
        await free_slot(run.service, run.task)  # It takes one again when it goes on.
    if pause.kind != "queue" and run.now - max(run.task.changed_at, run.work.active_at) >= REMIND_AFTER:
        pause.reminded = True
    renews_at = pause.cap.renews_at if pause.cap else None
    # No event tells of a free slot, a refilled account or a changed configuration.
    usual = WATCH_SECONDS if run.work.governance.held_for_ci else DAY
    longest = {"queue": WATCH_SECONDS, "account": RETRY_SECONDS}.get(pause.kind, usual)
    await run.shop.workspaces.remove(run.task.id)  # Days may pass, and what it holds is stored.
    return run.go(State.PAUSED, wait=min(renews_at - run.now, longest) if renews_at else longest)


async def _is_over(run: Run, pause: Pause) -> bool:
    work = run.work
    if pause.kind == "question":
        return not work.question
    if pause.kind == "queue":
        return await take_slot(run.service, run.task)
    if pause.kind == "account":
        return not await is_still_spent(run, pause.model)
    if pause.cap:
        return pause.answered or await has_risen(run.service, run.task, pause.cap)
    # After a person's push, the change that was being asked about is dropped or has to be moved.
    outdated = work.cursor is None or work.cursor.start != work.head
    if pause.answered or (pause.kind in ("diff", "dependencies") and outdated):
        return True
    return pause.kind == "diff" and await is_released(run)
