"""WAITING_TESTS, WAITING_HUMAN_REVIEW and PAUSED: read the inbox, look, and decide."""

from autodev.app.tasks.states import State
from autodev.app.tasks.task import Outcome
from autodev.handlers import decisions
from autodev.handlers.blame import Blame
from autodev.handlers.decisions import Move, Sight
from autodev.handlers.steps.inbox import take_messages
from autodev.handlers.steps.paused import wait_or_resume
from autodev.handlers.steps.prove import prove_push
from autodev.handlers.steps.run import Run, step
from autodev.handlers.steps.triage import triage
from autodev.handlers.verdict import Check, Ci, Result, Verdict
from autodev.handlers.views import reasons
from autodev.handlers.work import BETWEEN_STEPS

WAITING = (State.WAITING_TESTS, State.WAITING_HUMAN_REVIEW, State.PAUSED)
WRITING = (State.TESTS_FAILED, State.CHANGES_REQUESTED)


@step
async def watch(run: Run) -> Outcome:
    work, state, settings = run.work, run.task.state, run.shop.settings
    settles_in = work.ci_since + settings.ci_settle_seconds - run.now
    if state == State.WAITING_TESTS and settles_in > 0 and work.pull and not run.has_mail:
        return run.go(state, wait=settles_in)  # Checks are still appearing, so none of them can decide yet.
    sight, work.refusal = await run.look(), None
    await take_messages(run)
    if work.pause and work.pause.kind not in BETWEEN_STEPS:
        return await wait_or_resume(run, work.pause)
    if work.proof is None or work.proof.evidence.head != work.head:  # A person has pushed.
        work.proof = await prove_push(run)
    ci = await _verdict(run, sight)
    move = decisions.next_move(state, work, sight, ci, settings, run.now)
    work.ci = ci
    if move.state in WRITING and (why := await run.destination.hold()):
        if why == reasons.IN_MERGE_QUEUE and work.ejected:  # It was put back, so that failure is history.
            work.ejected = None
            work.ci = ci = await _verdict(run, sight)
        if why != reasons.IN_MERGE_QUEUE or work.invited:
            work.notify(f"held:{work.head}:{why}", reasons.held(why, ci, conflict=bool(sight.conflict)))
        return await wait(run, decisions.hand_over(work), held=True)
    return await wait(run, move) if move.state in WAITING else run.go(move.state)


async def wait(run: Run, move: Move, *, held: bool = False) -> Outcome:
    work = run.work
    assert work.ci
    if move.pause and (work.pause is None or work.pause.text != move.reason or work.pause.answered):
        weakened = decisions.unaccepted(work, work.proof) if work.proof and move.pause == "weakened" else []
        run.pause(move.pause, move.reason, weakened)
        work.handed_over &= not weakened
    if move.state == State.WAITING_HUMAN_REVIEW and not held:
        if work.invited or not work.handed_over:
            work.active_at = run.now
        work.handed_over, work.invited = True, False
    if move.state != State.WAITING_TESTS:
        if run.now - work.active_at >= decisions.REMIND_AFTER:
            work.notify("reminder", reasons.reminder(run.task.authorised_by))
        await run.shop.workspaces.remove(run.task.id)  # Days may pass, and a checkout is quickly made again.
    seconds = decisions.seconds_to_next_look(move.state, work, work.ci, run.shop.settings, run.now)
    return run.go(move.state, move.reason, wait=0 if run.has_mail else seconds)


async def _verdict(run: Run, sight: Sight) -> Verdict:
    work = run.work
    assert work.proof
    if work.ejected:
        return work.ejected
    verdict, evidence = await run.destination.ci(sight), work.proof.evidence
    if verdict.status == Ci.FAILED:
        if work.insisted:
            work.blame = dict.fromkeys((check.key for check in verdict.failures), Blame.OURS)
        verdict = await triage(run, verdict)
    elif verdict.status == Ci.NONE and (evidence.broken or evidence.new_failing):
        verdict = Verdict(
            status=Ci.FAILED, checks=[Check(name=name, result=Result.FAILED) for name in work.proof.suites]
        )
    work.insisted &= verdict.status == Ci.PENDING
    return verdict
