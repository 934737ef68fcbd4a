"""Coding, fixing, revising and merging are one routine with a stored cursor: produce, verify, gate, deliver."""

from autodev.agents.workspace import Checkout
from autodev.app.core.states import State
from autodev.app.github import text
from autodev.handlers.destinations.base import BaseMoved, Halt, HeadMoved
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.steps.gates import gate_diff
from autodev.handlers.pipeline.steps.guard import own_share
from autodev.handlers.pipeline.steps.produce import produce
from autodev.handlers.pipeline.steps.rebase import checkout_of, onto_base, onto_head
from autodev.handlers.pipeline.steps.verify import sent_back
from autodev.handlers.task import decisions
from autodev.handlers.task.data import Commit, Cursor, Purpose
from autodev.handlers.task.history import as_hint
from autodev.handlers.views import objections, reasons


async def make_change(ctx: StepContext, purpose: Purpose, *, merge: str | None = None, step: int | None = None) -> None:
    """Returns once the change is on the branch, or has turned out to be no change."""
    data = ctx.data
    failures = data.ci.verdict.fingerprint if data.ci.verdict and purpose == Purpose.FIX else []
    # A change that was held back at the last moment is taken up again, unless it answered something else.
    if data.cursor is None or data.cursor.purpose != purpose or (failures and failures != data.cursor.fingerprint):
        data.work.conversations += 1
        feedback = list(data.review.feedback) if purpose == Purpose.REVISE else []
        name = ctx.name(f"{data.work.conversations}-{purpose}")
        data.cursor = Cursor(
            purpose=purpose, name=name, start=data.branch.head, merge=merge, step=step, feedback=feedback
        )
        # A fix follows an attempt that failed.
        data.cursor.tier = data.governance.tier(data.failures + (ctx.task.state == State.TESTS_FAILED))
        if purpose == Purpose.FIX:
            data.cursor.fingerprint = failures
            data.ci.first_failing_sha = data.ci.first_failing_sha or data.branch.head
        await ctx.save()
    elif data.cursor.stage == "deliver":  # Since it was let through, the base and its CI may have changed.
        data.cursor.stage = "gate"
    stages = {"produce": _produce, "verify": _verify, "gate": _gate, "deliver": _deliver}
    checkout = None
    while cursor := data.cursor:
        try:
            if cursor.start != data.branch.head:
                raise HeadMoved(data.branch.head)
            checkout = checkout or await checkout_of(ctx, cursor)
            await stages[cursor.stage](ctx, cursor, checkout)
        except BaseMoved as moved:
            checkout = None
            await onto_base(ctx, cursor, moved.tip)
        except HeadMoved as moved:
            checkout = None
            await onto_head(ctx, cursor, moved.head)
            if data.cursor is None:
                raise Halt(State.WAITING_TESTS if data.pull else ctx.task.state) from None
        await ctx.save()


async def _produce(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> None:
    data = ctx.data
    cursor.change = change = await produce(ctx, cursor, checkout)
    known = {amendment.path for amendment in data.work.amendments}
    data.work.amendments += [amendment for amendment in change.amendments if amendment.path not in known]
    cursor.stage, cursor.commit = "verify", None
    if await _is_empty(cursor, checkout):
        _end_empty(ctx, cursor, change.notes)


async def _is_empty(cursor: Cursor, checkout: Checkout) -> bool:
    return not cursor.merge and await checkout.snapshot() == await checkout.mirror.tree(cursor.start)


def _end_empty(ctx: StepContext, cursor: Cursor, why: str) -> None:
    data = ctx.data
    # An answer can be all that was asked for, and one step of a plan can prove needless.
    if cursor.purpose == Purpose.REVISE or cursor.step is not None:
        return _conclude(ctx, cursor)
    data.cursor = None
    if data.branch.commits:
        data.run.fixes += 1
        raise ctx.pause("failure", reasons.no_fix_found(why))
    raise Halt(State.FAILED, reasons.nothing_changed(why))


async def _verify(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> None:
    if await _is_empty(cursor, checkout):
        return _end_empty(ctx, cursor, reasons.ALREADY_THERE)
    cursor.stage = "produce" if await sent_back(ctx, cursor, checkout) else "gate"
    await checkout_of(ctx, cursor)  # Whatever the tests wrote is no part of the change.
    return None


async def _gate(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> None:
    if ctx.opens_pull and not (ctx.data.branch.commits or cursor.commit):
        tip = await ctx.destination.base_tip()
        # A branch on the old history would bring back what a force-push took out.
        if not await checkout.mirror.is_ancestor(cursor.start, tip):
            raise BaseMoved(tip)
    try:
        await gate_diff(ctx, cursor, checkout)
    except Halt as halt:
        cursor.refused = halt.state == State.FAILED
        raise
    cursor.stage = "deliver"


async def _deliver(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> None:
    data, purpose = ctx.data, cursor.purpose
    assert cursor.change and cursor.proof
    number, by_git = ctx.task.subject.number, cursor.needs_no_agent(checkout.conflicts)
    message = decisions.format_message(text.commit_message(cursor.change.message), data.config.commit_format, number)
    if data.config.dry_run:
        data.work.dry_run_diff, data.proof = (await checkout.diff(cursor.start)).text, cursor.proof
        raise Halt(State.COMPLETED, reasons.DRY_RUN)
    head = await ctx.destination.push(checkout, message)
    data.branch.bot_diff = await own_share(ctx, cursor, merged=head)
    data.branch.base = cursor.merge or data.branch.base
    data.branch.commits.append(
        Commit(purpose=purpose, id=head, patch=cursor.name, message=message, notes=cursor.change.notes)
    )
    data.work.template_answers = cursor.change.template or data.work.template_answers
    data.run.fixes += ctx.task.state == State.TESTS_FAILED
    if purpose == Purpose.FIX and data.ci.verdict:
        failed = ", ".join(check.name for check in data.ci.verdict.failures)
        data.governance.fixes.append(as_hint(f"{failed} failed; {cursor.change.message}"))
    data.review.due |= not by_git
    data.setup.commit = data.setup.commit and head
    ctx.moved_to(head)
    data.proof = cursor.proof
    data.proof.evidence.head = head  # It was made on a local commit of the same tree.
    if purpose == Purpose.REVERT and by_git:  # Removing the tests that came with the change is what was asked for.
        data.governance.accepted_weakenings += decisions.unaccepted(data, data.proof)
    _conclude(ctx, cursor)


def _conclude(ctx: StepContext, cursor: Cursor) -> None:
    data = ctx.data
    assert cursor.change
    data.work.rounds.append(objections.round_summary(cursor, data.review.findings))
    data.work.steps_done += ctx.task.state == State.PLANNING_DONE
    if cursor.purpose == Purpose.REVISE:
        data.review.replies += cursor.change.replies
        data.review.feedback = [piece for piece in data.review.feedback if piece not in cursor.feedback]
        data.review.findings = []
    data.cursor = None
