"""PLANNING_DONE, TESTS_FAILED and CHANGES_REQUESTED: the states in which code is written."""

from autodev.app.tasks.states import State
from autodev.app.tasks.task import Outcome
from autodev.handlers.destinations.base import Halt
from autodev.handlers.destinations.github import present_pull
from autodev.handlers.exposure import unaccepted
from autodev.handlers.rejoin import rejoin
from autodev.handlers.starting import repo_of
from autodev.handlers.steps.change import make_change
from autodev.handlers.steps.exposed import exposed
from autodev.handlers.steps.gates import gate_slot
from autodev.handlers.steps.run import Run, step
from autodev.handlers.views import exposure, reasons
from autodev.handlers.work import Cursor, Purpose


@step
async def code(run: Run) -> Outcome:
    await rejoin(run)
    work = run.work
    await gate_slot(run)
    if work.commits and work.steps_done == work.steps:
        await _gate_late_pull(run)
    while work.steps_done < work.steps:
        await make_change(run, work.first_purpose, step=work.steps_done + 1 if work.steps > 1 else None)
    if not work.commits:
        return run.go(State.FAILED, reasons.nothing_changed(""))
    await run.destination.propose()
    work.ci_since = run.now
    return run.go(State.WAITING_TESTS)


async def _gate_late_pull(run: Run) -> None:
    """Opening a pull request starts CI, which may have gained a secret since the branch was pushed."""
    work = run.work
    pushed = Cursor(purpose=work.first_purpose, name="", start=work.head)
    reached = await exposed(run, pushed, await run.checkout(work.head))
    gained = unaccepted(reached, work.governance.read_under)
    if gained and not await present_pull(repo_of(run.service, run.task.subject), work):
        raise Halt(State.FAILED, exposure.gained(gained, work.config.ci_secrets))


@step
async def fix(run: Run) -> Outcome:
    await rejoin(run)
    work = run.work
    if work.cursor is None:
        await run.look()
        # A person has pushed since, perhaps the fix; or the fix is pushed, and the step was cut short after it.
        if work.ci is None:
            return run.go(State.WAITING_TESTS)
        if work.fixes >= work.config.max_attempts:
            return run.go(State.FAILED, reasons.still_red(work.fixes, work.ci))
    # The merge queue tested the branch together with the base, so that is where its failure shows.
    tip = await run.destination.base_tip() if work.ejected else work.base
    await make_change(run, Purpose.FIX, merge=tip if tip != work.base else None)
    return run.go(State.WAITING_TESTS)


@step
async def revise(run: Run) -> Outcome:
    await rejoin(run)
    work = run.work
    if work.cursor and work.cursor.purpose in (Purpose.REVISE, Purpose.MERGE):
        await make_change(run, work.cursor.purpose)
        return run.go(State.WAITING_TESTS)
    sight = await run.look()
    if work.feedback or work.findings:
        await make_change(run, Purpose.REVISE)
    elif sight.conflict:
        await make_change(run, Purpose.MERGE, merge=sight.conflict)
    return run.go(State.WAITING_TESTS)
