"""Coding, fixing, revising and merging are one routine with a stored cursor: produce, verify, gate, deliver."""

from autodev.agents.workspace import Checkout
from autodev.app.github import text
from autodev.app.tasks.states import State
from autodev.handlers import decisions
from autodev.handlers.destinations.base import BaseMoved, Halt, HeadMoved
from autodev.handlers.governance.record import brief
from autodev.handlers.steps.gates import gate_diff
from autodev.handlers.steps.guard import own_share
from autodev.handlers.steps.produce import produce
from autodev.handlers.steps.rebase import checkout_of, onto_base, onto_head
from autodev.handlers.steps.run import Run
from autodev.handlers.steps.verify import sent_back
from autodev.handlers.views import objections, reasons
from autodev.handlers.work import Commit, Cursor, Purpose


async def make_change(run: Run, purpose: Purpose, *, merge: str | None = None, step: int | None = None) -> None:
    """Returns once the change is on the branch, or has turned out to be no change."""
    work = run.work
    failures = work.ci.fingerprint if work.ci and purpose == Purpose.FIX else []
    # A change that was held back at the last moment is taken up again, unless it answered something else.
    if work.cursor is None or work.cursor.purpose != purpose or (failures and failures != work.cursor.fingerprint):
        work.conversations += 1
        feedback = list(work.feedback) if purpose == Purpose.REVISE else []
        name = run.name(f"{work.conversations}-{purpose}")
        work.cursor = Cursor(purpose=purpose, name=name, start=work.head, merge=merge, step=step, feedback=feedback)
        # A fix follows an attempt that failed.
        work.cursor.tier = work.governance.tier(work.fixes + (run.task.state == State.TESTS_FAILED))
        if purpose == Purpose.FIX:
            work.cursor.fingerprint = failures
            work.red = work.red or work.head
        await run.save()
    elif work.cursor.stage == "deliver":  # Since it was let through, the base and its CI may have changed.
        work.cursor.stage = "gate"
    stages = {"produce": _produce, "verify": _verify, "gate": _gate, "deliver": _deliver}
    checkout = None
    while cursor := work.cursor:
        try:
            if cursor.start != work.head:
                raise HeadMoved(work.head)
            checkout = checkout or await checkout_of(run, cursor)
            await stages[cursor.stage](run, cursor, checkout)
        except BaseMoved as moved:
            checkout = None
            await onto_base(run, cursor, moved.tip)
        except HeadMoved as moved:
            checkout = None
            await onto_head(run, cursor, moved.head)
            if work.cursor is None:
                raise Halt(State.WAITING_TESTS if work.pull else run.task.state) from None
        await run.save()


async def _produce(run: Run, cursor: Cursor, checkout: Checkout) -> None:
    work = run.work
    cursor.change = change = await produce(run, cursor, checkout)
    known = {amendment.path for amendment in work.amendments}
    work.amendments += [amendment for amendment in change.amendments if amendment.path not in known]
    cursor.stage, cursor.commit = "verify", None
    if await _is_empty(cursor, checkout):
        _end_empty(run, cursor, change.notes)


async def _is_empty(cursor: Cursor, checkout: Checkout) -> bool:
    return not cursor.merge and await checkout.snapshot() == await checkout.mirror.tree(cursor.start)


def _end_empty(run: Run, cursor: Cursor, why: str) -> None:
    work = run.work
    # An answer can be all that was asked for, and one step of a plan can prove needless.
    if cursor.purpose == Purpose.REVISE or cursor.step is not None:
        return _conclude(run, cursor)
    work.cursor = None
    if work.commits:
        work.fixes += 1
        raise run.pause("failure", reasons.no_fix_found(why))
    raise Halt(State.FAILED, reasons.nothing_changed(why))


async def _verify(run: Run, cursor: Cursor, checkout: Checkout) -> None:
    if await _is_empty(cursor, checkout):
        return _end_empty(run, cursor, reasons.ALREADY_THERE)
    cursor.stage = "produce" if await sent_back(run, cursor, checkout) else "gate"
    await checkout_of(run, cursor)  # Whatever the tests wrote is no part of the change.
    return None


async def _gate(run: Run, cursor: Cursor, checkout: Checkout) -> None:
    if run.opens_pull and not (run.work.commits or cursor.commit):
        tip = await run.destination.base_tip()
        # A branch on the old history would bring back what a force-push took out.
        if not await checkout.mirror.is_ancestor(cursor.start, tip):
            raise BaseMoved(tip)
    try:
        await gate_diff(run, cursor, checkout)
    except Halt as halt:
        cursor.refused = halt.state == State.FAILED
        raise
    cursor.stage = "deliver"


async def _deliver(run: Run, cursor: Cursor, checkout: Checkout) -> None:
    work, purpose = run.work, cursor.purpose
    assert cursor.change and cursor.proof
    number, by_git = run.task.subject.number, cursor.needs_no_agent(checkout.conflicts)
    message = decisions.format_message(text.commit_message(cursor.change.message), work.config.commit_format, number)
    if work.config.dry_run:
        work.dry_run_diff, work.proof = (await checkout.diff(cursor.start)).text, cursor.proof
        raise Halt(State.COMPLETED, reasons.DRY_RUN)
    head = await run.destination.push(checkout, message)
    work.own = await own_share(run, cursor, merged=head)
    work.base = cursor.merge or work.base
    work.commits.append(Commit(purpose=purpose, id=head, patch=cursor.name, message=message, notes=cursor.change.notes))
    work.template_answers = cursor.change.template or work.template_answers
    work.fixes += run.task.state == State.TESTS_FAILED
    if purpose == Purpose.FIX and work.ci:
        failed = ", ".join(check.name for check in work.ci.failures)
        work.governance.fixes.append(brief(f"{failed} failed; {cursor.change.message}"))
    work.unreviewed |= not by_git
    work.setup.commit = work.setup.commit and head
    run.moved_to(head)
    work.proof = cursor.proof
    work.proof.evidence.head = head  # It was made on a local commit of the same tree.
    if purpose == Purpose.REVERT and by_git:  # Removing the tests that came with the change is what was asked for.
        work.accepted += decisions.unaccepted(work, work.proof)
    _conclude(run, cursor)


def _conclude(run: Run, cursor: Cursor) -> None:
    work = run.work
    assert cursor.change
    work.rounds.append(objections.round_summary(cursor, work.findings))
    work.steps_done += run.task.state == State.PLANNING_DONE
    if cursor.purpose == Purpose.REVISE:
        work.replies += cursor.change.replies
        work.feedback = [piece for piece in work.feedback if piece not in cursor.feedback]
        work.findings = []
    work.cursor = None
