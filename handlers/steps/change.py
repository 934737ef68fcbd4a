"""Coding, fixing, revising and merging are one routine with a stored cursor: produce, verify, gate, deliver."""

from autodev.agents.guards import counted_lines
from autodev.agents.workspace import Checkout, GitError
from autodev.app.github import text
from autodev.app.tasks.states import State
from autodev.handlers import decisions
from autodev.handlers.destinations.base import Halt, HeadMoved
from autodev.handlers.steps.produce import produce
from autodev.handlers.steps.run import Run
from autodev.handlers.steps.verify import run_tests, violations
from autodev.handlers.views import reasons
from autodev.handlers.work import Commit, Cursor, Own, Purpose

MAX_OBJECTIONS = 3


async def make_change(run: Run, purpose: Purpose, *, merge: str | None = None) -> None:
    """Returns once the change is on the branch, or has turned out to be no change."""
    work = run.work
    if work.cursor is None or work.cursor.purpose != purpose:
        work.conversations += 1
        feedback = list(work.feedback) if purpose == Purpose.REVISE else []
        name = run.name(f"{work.conversations}-{purpose}")
        work.cursor = Cursor(purpose=purpose, name=name, start=work.head, merge=merge, feedback=feedback)
        await run.save()
    checkout = await _open(run, work.cursor)
    stages = {"produce": _produce, "verify": _verify, "gate": _gate, "deliver": _deliver}
    while cursor := work.cursor:
        try:
            await stages[cursor.stage](run, cursor, checkout)
        except HeadMoved as moved:
            checkout = await _rebase(run, cursor, moved.head)
        if work.cursor:
            await run.save()


async def _open(run: Run, cursor: Cursor) -> Checkout:
    undo = run.work.undo if cursor.purpose == Purpose.REVERT else None
    return await run.checkout(
        cursor.start, merge=cursor.merge, undo=undo, patch=await run.storage.blob(cursor.name) or b""
    )


async def _produce(run: Run, cursor: Cursor, checkout: Checkout) -> None:
    cursor.change = change = await produce(run, cursor, checkout)
    known = {amendment.path for amendment in run.work.amendments}
    run.work.amendments += [amendment for amendment in change.amendments if amendment.path not in known]
    cursor.stage = "verify"
    if cursor.merge or await checkout.snapshot() != await checkout.mirror.tree(cursor.start):
        return
    if cursor.purpose == Purpose.REVISE:  # An answer can be all that was asked for.
        _conclude(run, cursor)
        return
    run.work.cursor = None
    if run.work.commits:
        run.work.fixes += 1
        raise run.pause("failure", reasons.no_fix_found(change.notes))
    raise Halt(State.FAILED, reasons.nothing_changed(change.notes))


async def _verify(run: Run, cursor: Cursor, checkout: Checkout) -> None:
    """What is wrong goes back to the agent, in the same conversation."""
    objection = None
    if broken := await violations(run, cursor, checkout):
        objection = reasons.objection(broken)
    else:
        cursor.tests = await run_tests(run, checkout)
        checkout = await _open(run, cursor)  # Whatever the tests wrote is no part of the change.
        if cursor.tests.broken:
            objection = reasons.tests_objection(cursor.tests)
    by_agent = cursor.purpose not in (Purpose.MERGE, Purpose.REVERT) or bool(checkout.conflicts)
    if objection and by_agent and len(cursor.objections) < MAX_OBJECTIONS:
        cursor.objections.append(objection)
        cursor.stage = "produce"
    else:
        cursor.stage = "gate"


async def _gate(run: Run, cursor: Cursor, checkout: Checkout) -> None:
    if broken := await violations(run, cursor, checkout):
        raise Halt(State.FAILED, reasons.diff_refused(broken))
    cursor.stage = "deliver"


async def _deliver(run: Run, cursor: Cursor, checkout: Checkout) -> None:
    work = run.work
    assert cursor.change
    number = run.task.subject.number
    message = decisions.format_message(text.commit_message(cursor.change.message), work.config.commit_format, number)
    if work.config.dry_run:
        work.dry_run_diff = (await checkout.diff(cursor.start)).text
        raise Halt(State.COMPLETED, reasons.DRY_RUN)
    head = await run.destination.push(checkout, message)
    if cursor.merge and work.own.since == work.base:
        work.own = Own(since=cursor.merge, earlier=work.own.earlier)
    elif cursor.merge:
        lines = counted_lines(await checkout.mirror.diff(work.own.since, cursor.start), run.rules)
        work.own = work.own.closed(lines, since=head)
    work.base = cursor.merge or work.base
    work.commits.append(
        Commit(
            purpose=cursor.purpose,
            id=head,
            patch=cursor.name,
            message=message,
            notes=cursor.change.notes,
            tests=cursor.tests,
        )
    )
    work.template_answers = work.template_answers or cursor.change.template
    work.fixes += run.task.state == State.TESTS_FAILED
    work.unreviewed |= cursor.purpose != Purpose.REVERT and (
        cursor.purpose != Purpose.MERGE or bool(checkout.conflicts)
    )
    run.moved_to(head)
    _conclude(run, cursor)


def _conclude(run: Run, cursor: Cursor) -> None:
    work = run.work
    assert cursor.change
    work.rounds.append(reasons.round_summary(cursor, work.findings))
    if cursor.purpose == Purpose.REVISE:
        work.replies += cursor.change.replies
        work.feedback = [piece for piece in work.feedback if piece not in cursor.feedback]
        work.findings = []
    work.cursor = None


async def _rebase(run: Run, cursor: Cursor, head: str) -> Checkout:
    """Build on a person's push. If the patch no longer fits, it is dropped and the task looks afresh."""
    run.work.cursor = None
    await run.adopt(head)
    if cursor.merge is None:
        rebased = cursor.model_copy(update={"start": head, "stage": "verify", "commit": None})
        try:
            checkout = await _open(run, rebased)
        except GitError:
            pass
        else:
            run.work.cursor = rebased
            return checkout
    raise Halt(State.WAITING_TESTS)
