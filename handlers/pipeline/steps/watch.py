"""WAITING_TESTS, WAITING_HUMAN_REVIEW and PAUSED: read the inbox, look, and decide."""

from autodev.app.core.states import State
from autodev.app.core.task import Outcome
from autodev.handlers.pipeline.context import StepContext, step
from autodev.handlers.pipeline.steps.inbox import take_messages
from autodev.handlers.pipeline.steps.paused import wait_or_resume
from autodev.handlers.pipeline.steps.prove import prove_push
from autodev.handlers.pipeline.steps.triage import triage
from autodev.handlers.task import decisions
from autodev.handlers.task.blame import Blame
from autodev.handlers.task.data import BETWEEN_STEPS
from autodev.handlers.task.decisions import Move, PullSnapshot
from autodev.handlers.task.verdict import Check, Ci, Result, Verdict
from autodev.handlers.views import reasons

WAITING = (State.WAITING_TESTS, State.WAITING_HUMAN_REVIEW, State.PAUSED)
WRITING = (State.TESTS_FAILED, State.CHANGES_REQUESTED)


@step
async def watch(ctx: StepContext) -> Outcome:
    data, state, settings = ctx.data, ctx.task.state, ctx.runtime.settings
    settles_in = data.ci.since + settings.ci_settle_seconds - ctx.now
    if state == State.WAITING_TESTS and settles_in > 0 and data.pull and not ctx.has_mail:
        return ctx.go(state, wait=settles_in)  # Checks are still appearing, so none of them can decide yet.
    snapshot, data.run.refusal = await ctx.look(), None
    await take_messages(ctx)
    if data.pause and data.pause.kind not in BETWEEN_STEPS:
        return await wait_or_resume(ctx, data.pause)
    if data.proof is None or data.proof.evidence.head != data.branch.head:  # A person has pushed.
        data.proof = await prove_push(ctx)
    ci = await _verdict(ctx, snapshot)
    move = decisions.next_move(state, data, snapshot, ci, settings, ctx.now)
    data.ci.verdict = ci
    if move.state in WRITING and (why := await ctx.destination.hold()):
        if why == reasons.IN_MERGE_QUEUE and data.ci.ejected:  # It was put back, so that failure is history.
            data.ci.ejected = None
            data.ci.verdict = ci = await _verdict(ctx, snapshot)
        if why != reasons.IN_MERGE_QUEUE or data.run.work_requested:
            data.notify(f"held:{data.branch.head}:{why}", reasons.held(why, ci, conflict=bool(snapshot.conflict)))
        return await wait(ctx, decisions.hand_over(data), held=True)
    return await wait(ctx, move) if move.state in WAITING else ctx.go(move.state)


async def wait(ctx: StepContext, move: Move, *, held: bool = False) -> Outcome:
    data = ctx.data
    assert data.ci.verdict
    if move.pause and (data.pause is None or data.pause.text != move.reason or data.pause.answered):
        weakened = decisions.unaccepted(data, data.proof) if data.proof and move.pause == "weakened" else []
        ctx.pause(move.pause, move.reason, weakened)
        data.review.handed_over &= not weakened
    if move.state == State.WAITING_HUMAN_REVIEW and not held:
        if data.run.work_requested or not data.review.handed_over:
            data.work.active_at = ctx.now
        data.review.handed_over, data.run.work_requested = True, False
    if move.state != State.WAITING_TESTS:
        if ctx.now - data.work.active_at >= decisions.REMIND_AFTER:
            data.notify("reminder", reasons.reminder(ctx.task.authorised_by))
        await ctx.runtime.workspaces.remove(ctx.task.id)  # Days may pass, and a checkout is quickly made again.
    seconds = decisions.seconds_to_next_look(move.state, data, data.ci.verdict, ctx.runtime.settings, ctx.now)
    return ctx.go(move.state, move.reason, wait=0 if ctx.has_mail else seconds)


async def _verdict(ctx: StepContext, snapshot: PullSnapshot) -> Verdict:
    data = ctx.data
    assert data.proof
    if data.ci.ejected:
        return data.ci.ejected
    verdict, evidence = await ctx.destination.ci(snapshot), data.proof.evidence
    if verdict.status == Ci.FAILED:
        if data.ci.fix_forced:
            data.run.blame = dict.fromkeys((check.key for check in verdict.failures), Blame.OURS)
        verdict = await triage(ctx, verdict)
    elif verdict.status == Ci.NONE and (evidence.broken or evidence.new_failing):
        verdict = Verdict(
            status=Ci.FAILED, checks=[Check(name=name, result=Result.FAILED) for name in data.proof.suites]
        )
    data.ci.fix_forced &= verdict.status == Ci.PENDING
    return verdict
