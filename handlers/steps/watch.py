"""WAITING_TESTS, WAITING_HUMAN_REVIEW and PAUSED: read the inbox, look, and decide."""

from pydantic import TypeAdapter

from autodev.agents.coder import Feedback
from autodev.agents.roles import Remark
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Json, Outcome
from autodev.handlers import decisions
from autodev.handlers.decisions import Move, Sight
from autodev.handlers.steps.run import Run, step
from autodev.handlers.verdict import Check, Ci, Result, Verdict
from autodev.handlers.views import reasons

WAITING = (State.WAITING_TESTS, State.WAITING_HUMAN_REVIEW, State.PAUSED)
WRITING = (State.TESTS_FAILED, State.CHANGES_REQUESTED)


@step
async def watch(run: Run) -> Outcome:
    work, state, settings = run.work, run.task.state, run.shop.settings
    settles_in = work.ci_since + settings.ci_settle_seconds - run.now
    if state == State.WAITING_TESTS and settles_in > 0 and work.pull and not run.has_mail:
        return run.go(state, wait=settles_in)  # Checks are still appearing, so none of them can decide yet.
    sight = await run.look()
    for message in run.read_inbox():
        await _take(run, message)
    if work.question:
        return run.go(State.PAUSED, wait=decisions.DAY)
    if work.plan is None:
        return run.go(State.NEW)
    ci = await _verdict(run, sight)
    move = decisions.next_move(state, work, sight, ci, settings, run.now)
    work.ci = ci
    if move.state in WRITING and (why := await run.destination.hold()):
        if why != reasons.IN_MERGE_QUEUE or work.invited:
            work.notify(f"held:{work.head}:{why}", reasons.held(why, ci, conflict=bool(sight.conflict)))
        move = Move(State.WAITING_HUMAN_REVIEW)
    elif move.state == State.WAITING_HUMAN_REVIEW and state != move.state:
        hand_over(run)
    elif move.state == State.PAUSED and work.pause is None:
        raise run.pause("ci", move.reason)
    if move.state not in WAITING:
        return run.go(*move)
    if move.state != State.WAITING_TESTS and run.now - work.active_at >= decisions.REMIND_AFTER:
        work.notify("reminder", reasons.reminder(run.task.authorised_by))
    if move.state != State.WAITING_TESTS:  # Days may pass, and a checkout is quickly made again.
        await run.shop.workspaces.remove(run.task.id)
    return run.go(*move, wait=decisions.seconds_to_next_look(move.state, work, ci, settings, run.now))


def hand_over(run: Run) -> None:
    work = run.work
    if work.invited or not work.handed_over:
        work.active_at = run.now
    work.handed_over, work.invited = True, False


async def _verdict(run: Run, sight: Sight) -> Verdict:
    work = run.work
    verdict = work.ejected or await run.destination.ci(sight)
    last = work.commits[-1]
    if verdict.status == Ci.NONE and last.id == work.head and last.tests.broken:
        return Verdict(status=Ci.FAILED, checks=[Check(name=last.tests.command or "", result=Result.FAILED)])
    return verdict


async def _take(run: Run, message: Json) -> None:
    work = run.work
    if message["kind"] == "ejected":
        work.ejected = await run.destination.ejection()
        return
    if message["kind"] == "enqueued":
        work.ejected = None
    work.active_at = run.now
    if message["kind"] not in ("answer", "request"):
        return
    feedback = TypeAdapter(list[Feedback]).validate_python(message["feedback"])
    if work.question:
        work.asked.comments += [Remark("AutoDev", work.question), *(Remark(f.author, f.text) for f in feedback)]
        work.question = None
    elif message["kind"] == "request":
        work.feedback += feedback
        work.invited, work.pause, work.fixes, work.sent_back = True, None, 0, 0
        if run.task.state == State.PAUSED:
            work.ci_since = run.now
