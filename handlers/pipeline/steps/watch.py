"""WAITING_TESTS, WAITING_HUMAN_REVIEW and PAUSED: read the inbox, look at the pull request, and decide."""

from autodev.agents.loop.role import RequestComment
from autodev.agents.models import Conversation, ModelError, ModelUnavailable, UserTurn
from autodev.agents.models.metered import OverBudget, ask
from autodev.agents.roles.coder import Feedback
from autodev.app.core.task import Outcome, Reason, State
from autodev.handlers.pipeline import request
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.hooks import AfterCommit
from autodev.handlers.pipeline.per_repository import free_slot, take_slot
from autodev.handlers.pipeline.spending import ACCOUNT_RETRY_SECONDS, PROBE, LedgerMeter, has_risen
from autodev.handlers.pipeline.steps.ci import read_ejection, read_verdict
from autodev.handlers.pipeline.steps.gates import is_released
from autodev.handlers.pipeline.steps.verify import prove_push
from autodev.handlers.pipeline.waiting import glance_at
from autodev.handlers.task import decisions, timing
from autodev.handlers.task.change import Purpose
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.decisions import DAY, REMIND_AFTER, WATCH_SECONDS, Hold, Move
from autodev.handlers.task.glancing import TaskGlance
from autodev.handlers.task.governance import BETWEEN_STEPS, InboxMessage, Pause, Ruling
from autodev.handlers.task.history import as_hint
from autodev.handlers.task.verdict import CiState
from autodev.handlers.views import foreign as foreign_view
from autodev.handlers.views import objections, omissions, reasons, replies

WAITING = (State.WAITING_TESTS, State.WAITING_HUMAN_REVIEW, State.PAUSED)
WRITING = (State.TESTS_FAILED, State.CHANGES_REQUESTED)

GREETING = Conversation("", (UserTurn("Hi"),))
PROBE_TOKENS = 16  # The least that OpenAI takes.
# An account may have enough left for a greeting and not for the work. That must not make a tight loop.
REST_SECONDS = 60


async def watch(ctx: StepContext) -> Outcome:
    data, state, settings = ctx.data, ctx.task.state, ctx.runtime.settings
    settles_in = data.ci.since + settings.ci_settle_seconds - ctx.now
    if state == State.WAITING_TESTS and settles_in > 0 and data.pull_number and not ctx.has_messages:
        return ctx.go(state, wait=settles_in)  # Checks are still appearing, so none of them can decide yet.
    glance = await _glance(ctx)
    if glance and (outcome := await _wait_on(ctx, glance)):
        return outcome
    snapshot, data.run.refusal = await ctx.sync(), None
    await take_messages(ctx)
    if data.pause and data.pause.kind not in BETWEEN_STEPS:
        return await wait_or_resume(ctx, data.pause)
    if data.proof is None or data.proof.evidence.head != data.branch.head:  # A person has pushed.
        data.proof = await prove_push(ctx)
    for hook in ctx.service.supplied(AfterCommit):
        await hook.run(ctx, data.branch.base, data.branch.head)
    ci = await read_verdict(ctx, snapshot, glance)
    move = decisions.next_move(state, data, snapshot, ci, settings, ctx.now)
    data.ci.verdict, data.ci.read_at = ci, ctx.now
    if move.state in WRITING and (why := await ctx.hold()):
        if why == Hold.IN_MERGE_QUEUE and data.ci.ejected:  # It was put back, so that failure is history.
            data.ci.ejected = None
            data.ci.verdict = ci = await read_verdict(ctx, snapshot)
        if why != Hold.IN_MERGE_QUEUE or data.run.work_requested:
            data.notify(f"held:{data.branch.head}:{why}", reasons.held(why, ci, conflict=bool(snapshot.conflict)))
        return await wait(ctx, decisions.hand_over(data), held=True)
    return await wait(ctx, move) if move.state in WAITING else ctx.go(move.state)


async def _glance(ctx: StepContext) -> TaskGlance | None:
    data = ctx.data
    if not (ctx.github and data.pull_number) or (data.pause and data.pause.kind not in BETWEEN_STEPS):
        return None
    # Only `_wait_on` needs to know of a conflict now, and for a task that polls, the next time is soon enough.
    waits = (0, 0) if timing.rests(ctx.task.state, data) else (0,)
    return (await glance_at(ctx.service, ctx.github.repo, [(ctx.task, data)], waits)).get(ctx.task.id)


async def _wait_on(ctx: StepContext, glance: TaskGlance) -> Outcome | None:
    """Go on waiting, if the glance shows that a full look would come to the same."""
    data, state, settings = ctx.data, ctx.task.state, ctx.runtime.settings
    asked = any(InboxMessage.model_validate(message).kind != "activity" for message in ctx.peek_inbox())
    if asked or state == State.PAUSED or not (glance.matches(data) and decisions.is_only_waiting(data)):
        return None
    if timing.polls_ci(state, data, settings, ctx.now) and (pending := glance.while_running(data)):
        data.ci.verdict = pending if state == State.WAITING_TESTS else data.ci.verdict  # For the dashboard.
        await take_messages(ctx)
        return ctx.go(state, wait=settings.ci_poll_seconds)
    is_recent = ctx.now - min(data.work.active_at, data.ci.read_at) < REMIND_AFTER  # Full looks find what glances miss.
    if is_recent and timing.rests(state, data) and glance.is_unchanged(data) and glance.pull.conflicts is False:
        await take_messages(ctx)
        return await wait(ctx, decisions.hand_over(data))
    return None


async def wait(ctx: StepContext, move: Move, *, held: bool = False) -> Outcome:
    """Enter a waiting state, and set the time of the next look."""
    data, settings = ctx.data, ctx.runtime.settings
    assert data.ci.verdict
    if move.state == State.WAITING_HUMAN_REVIEW and data.on_foreign_branch:  # The pull request is its author's again.
        return ctx.go(State.COMPLETED, foreign_view.pushed(data))
    if move.pause:
        weakened = decisions.unaccepted(data, data.proof) if data.proof and move.pause == "weakened" else []
        ctx.pause(move.pause, reasons.of_pause(move.pause, data), weakened)
        data.review.handed_over &= not weakened
    if move.state == State.WAITING_HUMAN_REVIEW and not held:
        if data.run.work_requested or not data.review.handed_over:
            data.work.active_at = ctx.now
        data.review.handed_over, data.run.work_requested = True, False
    if move.state != State.WAITING_TESTS:
        if ctx.now - data.work.active_at >= decisions.REMIND_AFTER:
            data.notify("reminder", reasons.reminder(ctx.task.authorised_by))
        # Days may pass, and a checkout is quickly made again.
        await ctx.runtime.workspaces.release(ctx.task.id, data.branch.base)
    if held or (data.ci.verdict.status == CiState.PENDING and timing.polls_ci(move.state, data, settings, ctx.now)):
        data.ci.seen = ""  # More than the checks decides what comes next.
    seconds = timing.seconds_to_next_look(move.state, data, data.ci.verdict, settings, ctx.now, held=held)
    reason = Reason(data.pause.kind, data.pause.text) if data.pause and move.state == State.PAUSED else ""
    return ctx.go(move.state, reason, wait=0 if ctx.has_messages else seconds)


async def wait_or_resume(ctx: StepContext, pause: Pause) -> Outcome:
    """For a pause in the middle of a step: go back to that step, or go on waiting."""
    if await _is_over(ctx, pause):
        return ctx.go(pause.resume)
    if pause.kind != "queue" and not (ctx.data.pushed or ctx.data.pull):
        await free_slot(ctx.service, ctx.task)  # It takes one again when it goes on.
    if pause.kind != "queue" and ctx.now - max(ctx.task.changed_at, ctx.data.work.active_at) >= REMIND_AFTER:
        pause.reminded = True
    renews_at = pause.cap.renews_at if pause.cap else None
    # No event tells of a free slot, a refilled account or a changed configuration.
    usual = WATCH_SECONDS if ctx.data.governance.held_for_ci else DAY
    longest = {"queue": WATCH_SECONDS, "account": ACCOUNT_RETRY_SECONDS}.get(pause.kind, usual)
    await ctx.runtime.workspaces.remove(ctx.task.id)  # Days may pass, and what it holds is stored.
    return ctx.go(State.PAUSED, wait=min(renews_at - ctx.now, longest) if renews_at else longest)


async def _is_over(ctx: StepContext, pause: Pause) -> bool:
    data = ctx.data
    if pause.kind == "question":
        return not data.work.question
    if pause.kind == "queue":
        return await take_slot(ctx.service, ctx.task)
    if pause.kind == "account":
        return not await is_still_spent(ctx, pause.model)
    if pause.cap:
        return pause.answered or await has_risen(ctx.service, ctx.task, pause.cap)
    # After a person's push, the change that was being asked about is dropped or has to be moved.
    outdated = data.cursor is None or data.cursor.start != data.branch.head
    if pause.answered or (pause.kind in ("diff", "dependencies") and outdated):
        return True
    return pause.kind == "diff" and await is_released(ctx)


async def is_still_spent(ctx: StepContext, model_id: str) -> bool:
    """Ask the model a few tokens' worth. Running the step to find out would show on GitHub."""
    if model_id not in ctx.runtime.settings.models_in_use():  # The operator has moved to another.
        return False
    if ctx.now - ctx.task.changed_at < REST_SECONDS:
        return True
    caps = [ctx.data.terms.backtest] if ctx.data.terms.backtest else []
    meter = LedgerMeter(ctx.service, ctx.storage, PROBE, ctx.task.subject.repository, caps)
    try:
        await ask(ctx.runtime.model, meter, model_id, GREETING, max_tokens=PROBE_TOKENS, retry_waits=())
    except (ModelUnavailable, ModelError, OverBudget) as fault:
        return isinstance(fault, ModelUnavailable)  # The step itself deals with the others.
    return False


async def take_messages(ctx: StepContext) -> None:
    """Apply people's answers, approvals and requests for changes. They are read only between steps."""
    data = ctx.data
    for message in map(InboxMessage.model_validate, ctx.read_inbox()):
        if message.kind == "ejected":
            if message.head == data.branch.head:
                await read_ejection(ctx)
            continue
        if message.kind == "budget" or not _drop_known(data, message):  # A grant is stored beside the task.
            continue
        data.heard_in(message.feedback)
        if message.kind == "bot_review":
            _bot_review(data, message)
            continue
        data.work.active_at = ctx.now
        data.review.dictated_by += filter(None, [message.dictated_by])
        request.note(data, omissions.of_texts(piece.text for piece in message.feedback))
        if message.ruling:
            _apply_ruling(ctx, message, message.ruling)
        elif message.kind == "answer" or (data.work.question and message.kind != "activity"):
            _answer(data, message)
        elif message.kind != "activity":
            _request(ctx, message)
        else:
            request.hear(data, [RequestComment(piece.author, piece.text) for piece in message.feedback])


def _drop_known(data: TaskData, message: InboxMessage) -> bool:
    """Leave out the threads that an earlier message brought, and say whether anything is left to do."""
    known = {each.id for each in data.review.feedback} | {each.id for each in data.review.replies}
    had_any, message.feedback = bool(message.feedback), [piece for piece in message.feedback if piece.id not in known]
    return bool(message.feedback or not had_any or message.forces_fix or message.ruling)


def _bot_review(data: TaskData, message: InboxMessage) -> None:
    """Revise, up to a limit. Unlike a person's request, this lifts no hold, ends no pause and renews no attempts."""
    if data.review.bot_rounds < data.config.max_bot_rounds:
        data.review.bot_rounds += 1
        data.review.feedback += message.feedback
    else:
        data.notify("bot-rounds", replies.bot_rounds_spent(data.config.max_bot_rounds))


def _apply_ruling(ctx: StepContext, message: InboxMessage, ruling: Ruling) -> None:
    """Apply an approval or a rejection to the version that was shown. A rejection outweighs an approval."""
    data, pause = ctx.data, ctx.data.pause
    if pause is None or pause.version != ruling.version or pause.rejected:
        if not ruling.approved:  # It is too late to stop that version, but not to be heard.
            _request(ctx, message)
        return
    data.governance.rulings.append(ruling)
    if not ruling.approved:
        _request(ctx, message)
    elif pause.kind == "dependencies":
        data.setup.approved = pause.approvable[0]
    elif pause.kind == "weakened":
        data.governance.accepted_weakenings += pause.approvable
    else:
        data.governance.approved += pause.approvable
    pause.answered = True


def _answer(data: TaskData, message: InboxMessage) -> None:
    """Give the planner an answer. Words that were not written for the present question only join the comments."""
    question = (
        [RequestComment("AutoDev", data.work.question)] if data.work.question and message.is_for(data.pause) else []
    )
    answers = [RequestComment(piece.author, piece.text, piece.untrusted) for piece in message.feedback]
    if any(answer.untrusted for answer in answers):
        if not question:  # Somebody else was quicker, and the reporter has no other say.
            return
        data.terms.reporter_answered = True
        data.heard_outsider()
    data.request.comments += [*question, *answers]
    if question:
        data.work.question = None


def _request(ctx: StepContext, message: InboxMessage) -> None:
    data, pause = ctx.data, ctx.data.pause
    data.run.work_requested, data.run.fixes, data.run.sent_back = True, 0, 0
    data.ci.fix_forced |= message.forces_fix or (message.kind == "request" and not message.feedback)
    data.review.helped |= bool(message.feedback)
    data.governance.requests += [as_hint(piece.text) for piece in message.feedback]
    if pause and pause.approvable and message.feedback:
        _withdraw_approval(data, pause)
        if pause.kind != "weakened":
            return _send_back(data, pause, message.feedback)
    data.review.feedback += message.feedback
    if pause and pause.kind == "budget":
        pause.answered |= message.kind == "retry"
    elif pause and pause.kind in ("ci", "failure"):
        data.pause, data.ci.since = None, ctx.now
    return None


def _withdraw_approval(data: TaskData, pause: Pause) -> None:
    pause.answered = pause.rejected = True
    data.governance.approved = [shown for shown in data.governance.approved if shown not in pause.approvable]
    data.governance.accepted_weakenings = [
        key for key in data.governance.accepted_weakenings if key not in pause.approvable
    ]
    if data.setup.approved in pause.approvable:
        data.setup.approved = ""


def _send_back(data: TaskData, pause: Pause, feedback: list[Feedback]) -> None:
    """Have a rejected plan or change made again. The result is shown, whatever the policy would say of it."""
    if pause.kind == "plan" and data.plan:
        request.turn_down(data, data.plan.summary, feedback)
        data.plan, data.terms.show_plan = None, True
    elif cursor := data.cursor:
        threads = [piece for piece in feedback if piece.path]
        if cursor.purpose in (Purpose.CODE, Purpose.REVISE) and (threads or cursor.orphaned):
            # Only a new conversation is shown threads whole, and made to answer them.
            cursor.feedback, cursor.orphaned = [*cursor.feedback, *feedback], True
        else:
            cursor.objections.append(objections.refused(pause.kind, feedback))
        data.review.feedback += threads
        cursor.stage = "produce"
        data.terms.show_diff |= pause.kind == "diff"
    else:
        data.review.feedback += feedback
