"""PLANNING_DONE, TESTS_FAILED and CHANGES_REQUESTED: the states in which code is written.

All three call `make_change`, which takes one change through its stages: produce, verify, compare if there are several
tries, gate and deliver. The stage is stored in `data.cursor`, so a step that is cut short goes on where it stopped.
"""

import tempfile
from functools import partial
from pathlib import Path

from autodev.agents.evidence.running import run_suite
from autodev.agents.guards import normalise
from autodev.agents.recipes import suites_of
from autodev.agents.roles.coder import CODER, Change, coder_input, planned_sources, with_edits_checked
from autodev.agents.roles.fixer import FIXER, Failure, fixer_input
from autodev.agents.roles.workflow_edits import as_patch
from autodev.agents.workspace import Checkout
from autodev.app.core.task import Outcome, State
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.environment import environment, recipe
from autodev.handlers.pipeline.spending import CapReached
from autodev.handlers.pipeline.steps.ci import read_logs
from autodev.handlers.pipeline.steps.deliver import deliver, offer_workflow_patch, open_pull, pull_template
from autodev.handlers.pipeline.steps.gates import gate_diff, gate_late_pull, gate_slot, present_tips
from autodev.handlers.pipeline.steps.rebase import BaseMoved, HeadMoved, checkout_of, onto_base, onto_head
from autodev.handlers.pipeline.steps.repair import repair_recipe
from autodev.handlers.pipeline.steps.reproduce import place_test, starting_tree
from autodev.handlers.pipeline.steps.restore import recover_pushed_work
from autodev.handlers.pipeline.steps.tries import choose, compare, is_compared
from autodev.handlers.pipeline.steps.verify import find_objection
from autodev.handlers.task.budget import Cap
from autodev.handlers.task.change import Cursor, Purpose
from autodev.handlers.task.verdict import CiState, CiVerdict
from autodev.handlers.views import foreign as foreign_view
from autodev.handlers.views import objections, reasons
from autodev.handlers.views.markdown import joined


async def code(ctx: StepContext) -> Outcome:
    await recover_pushed_work(ctx)
    data = ctx.data
    if data.on_foreign_branch and not (data.cursor or data.branch.commits or data.ci.verdict):
        return ctx.go(State.NEW)  # Its author has pushed, perhaps the fix.
    await gate_slot(ctx)
    if data.branch.commits and data.work.steps_done == data.steps and not data.on_foreign_branch:
        await gate_late_pull(ctx)
    while data.work.steps_done < data.steps:
        await make_change(ctx, data.work.first_purpose, step=data.work.steps_done + 1 if data.steps > 1 else None)
    if not data.branch.commits:
        raise _without_change(ctx, "")
    if ctx.github and not data.on_foreign_branch:
        await open_pull(ctx, ctx.github)
    data.ci.since = ctx.now
    return ctx.go(State.WAITING_TESTS)


async def fix(ctx: StepContext) -> Outcome:
    await recover_pushed_work(ctx)
    data = ctx.data
    if data.cursor is None:
        await ctx.sync()
        # A person has pushed since, perhaps the fix; or the fix is pushed, and the step was cut short after it.
        if data.ci.verdict is None:
            return ctx.go(State.WAITING_TESTS)
        if data.run.fixes >= data.config.max_attempts:
            return ctx.go(State.FAILED, reasons.still_red(data.run.fixes, data.ci.verdict))
    # The merge queue tested the branch together with the base, so that is where its failure shows.
    tip = await ctx.base_tip() if data.ci.ejected else data.branch.base
    await make_change(ctx, Purpose.FIX, merge=tip if tip != data.branch.base else None)
    return ctx.go(State.WAITING_TESTS)


async def revise(ctx: StepContext) -> Outcome:
    await recover_pushed_work(ctx)
    data = ctx.data
    if data.cursor and data.cursor.purpose in (Purpose.REVISE, Purpose.MERGE):
        await make_change(ctx, data.cursor.purpose)
        return ctx.go(State.WAITING_TESTS)
    snapshot = await ctx.sync()
    if data.review.feedback or data.review.findings:
        await make_change(ctx, Purpose.REVISE)
    elif snapshot.conflict:
        await make_change(ctx, Purpose.MERGE, merge=snapshot.conflict)
    return ctx.go(State.WAITING_TESTS)


async def make_change(ctx: StepContext, purpose: Purpose, *, merge: str | None = None, step: int | None = None) -> None:
    """Take one change through its stages, until it is on the branch or has turned out to be empty."""
    data = ctx.data
    failures = data.ci.verdict.fingerprint if data.ci.verdict and purpose == Purpose.FIX else []
    # A change that was held back at the last moment is taken up again, unless it answered something else.
    if data.cursor is None or data.cursor.purpose != purpose or (failures and failures != data.cursor.fingerprint):
        data.work.conversations += 1
        answers = purpose == Purpose.REVISE or (purpose == Purpose.CODE and data.foreign)
        feedback = list(data.review.feedback) if answers else []
        name = ctx.name(f"{data.work.conversations}-{purpose}")
        data.cursor = Cursor(
            purpose=purpose, name=name, start=data.branch.head, merge=merge, step=step, feedback=feedback
        )
        # A fix follows an attempt that failed.
        data.cursor.tier = data.governance.tier(data.failures + (ctx.task.state == State.TESTS_FAILED))
        if purpose == Purpose.FIX:
            data.cursor.fingerprint = failures
            data.ci.first_failing_sha = data.ci.first_failing_sha or data.branch.head
        # Each step must leave the tests passing, so the failing one comes with the last.
        if purpose == Purpose.CODE and data.bug and step in (None, data.steps):
            await place_test(ctx, data.cursor)
        await ctx.save()
    elif data.cursor.orphaned:
        await _take_over(ctx, data.cursor)
    elif data.cursor.stage == "deliver":  # Since it was let through, the base and its CI may have changed.
        data.cursor.stage = "gate"
    await _run_stages(ctx)


async def _run_stages(ctx: StepContext) -> None:
    data = ctx.data
    stages = {"produce": _produce, "verify": _verify, "compare": compare, "gate": _gate, "deliver": _deliver}
    checkout = None
    if data.cursor and data.cursor.stage == "produce":
        await repair_recipe(ctx)
    while cursor := data.cursor:
        try:
            if cursor.start != data.branch.head:
                raise HeadMoved(data.branch.head)
            checkout = checkout or await checkout_of(ctx, cursor)
            stage = cursor.stage
            await stages[stage](ctx, cursor, checkout)
            checkout = None if stage == "compare" else checkout
        except (StopStep, CapReached) as stop:
            if not cursor.rivals or (isinstance(stop, StopStep) and stop.state == State.PAUSED):
                raise
            checkout = None
            await choose(ctx, cursor.rivals)  # A further try that comes to nothing does not cost the earlier ones.
        except BaseMoved as moved:
            checkout = None
            await onto_base(ctx, cursor, moved.tip)
        except HeadMoved as moved:
            checkout = None
            await onto_head(ctx, cursor, moved.head)
            if data.cursor is None:
                raise StopStep(State.WAITING_TESTS if data.pull else ctx.task.state) from None
        await ctx.save()


async def _take_over(ctx: StepContext, cursor: Cursor) -> None:
    """Give the stored patch to a new conversation. The old one may have used up its turns or its time."""
    work = ctx.data.work
    work.conversations += 1
    work.rounds.append(objections.left_over(cursor))
    cursor.rebased_patch = cursor.rebased_patch or cursor.name
    cursor.name = ctx.name(f"{work.conversations}-{cursor.purpose}")
    cursor.orphaned, cursor.objections, cursor.objected = False, [], {}
    await ctx.save()


async def _produce(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> None:
    """Have git or an agent make the change. A file that the plan names is part of it, even if git ignores it."""
    data = ctx.data
    assert data.plan
    if cursor.needs_no_agent(checkout.conflicts):
        change = _by_git(ctx, cursor)
    else:
        checkout.keep(map(normalise, [*data.plan.files, *(amendment.path for amendment in data.work.amendments)]))
        change = await _by_agent(ctx, cursor, checkout)
        stored = await checkout.snapshot()
        checkout.keep(normalise(amendment.path) for amendment in change.amendments)
        if await checkout.snapshot() != stored:
            await ctx.storage.put_blob(cursor.name, await checkout.patch())
    known = {amendment.path for amendment in data.work.amendments}
    data.work.amendments += [amendment for amendment in change.amendments if amendment.path not in known]
    cursor.change, cursor.stage, cursor.commit = change, "verify", None
    cursor.workflow_patch = as_patch(change.workflow_edits, checkout)
    if await _is_empty(ctx, cursor, checkout):
        _end_empty(ctx, cursor, change.notes)


async def _is_empty(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> bool:
    untouched = await checkout.mirror.tree(cursor.start), await starting_tree(ctx, cursor)
    return not cursor.merge and await checkout.snapshot() in untouched


def _end_empty(ctx: StepContext, cursor: Cursor, why: str) -> None:
    data = ctx.data
    offer_workflow_patch(ctx, cursor)
    # An answer can be all that was asked for, and one step of a plan can prove needless.
    if cursor.purpose == Purpose.REVISE or cursor.feedback or cursor.step is not None:
        for reply in cursor.change.replies if cursor.change else []:
            reply.mended = False  # Nothing has changed, so its thread is the person's to resolve.
        return _conclude(ctx, cursor)
    data.cursor = None
    if data.branch.commits:
        data.run.fixes += 1
        raise ctx.pause("failure", reasons.no_fix_found(why))
    raise _without_change(ctx, why)


def _without_change(ctx: StepContext, why: str) -> StopStep:
    if ctx.github and ctx.data.work.workflow_patches:
        return StopStep(State.COMPLETED, joined(foreign_view.ONLY_WORKFLOWS, why))
    if ctx.data.review.replies:
        return StopStep(State.COMPLETED, foreign_view.ONLY_ANSWERED)
    return StopStep(State.FAILED, reasons.nothing_changed(why))


async def _verify(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> None:
    if await _is_empty(ctx, cursor, checkout):
        return _end_empty(ctx, cursor, reasons.ALREADY_THERE)
    touches = checkout.touches
    if await find_objection(ctx, cursor, checkout):
        cursor.stage = "produce"
    else:
        cursor.stage = "compare" if is_compared(ctx, cursor) else "gate"
    if cursor.stage == "produce" or checkout.touches != touches:
        await checkout_of(ctx, cursor)  # Whatever the tests wrote is no part of the change.
    return None


async def _gate(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> None:
    tips = None
    if ctx.opens_pull and not (ctx.data.branch.commits or cursor.commit or ctx.data.on_foreign_branch):
        tips = await present_tips(ctx)
        # A branch on the old history would bring back what a force-push took out.
        if not await checkout.mirror.is_ancestor(cursor.start, tips.base):
            raise BaseMoved(tips.base)
    try:
        await gate_diff(ctx, cursor, checkout, tips)
    except StopStep as stop:
        cursor.refused = stop.state == State.FAILED
        raise
    cursor.stage = "deliver"


async def _deliver(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> None:
    await deliver(ctx, cursor, checkout)
    _conclude(ctx, cursor)


def _conclude(ctx: StepContext, cursor: Cursor) -> None:
    """Close the cursor, and mark the feedback that the change answered."""
    data = ctx.data
    assert cursor.change
    data.work.rounds.append(objections.round_summary(cursor, data.review.findings))
    data.work.steps_done += ctx.task.state == State.PLANNING_DONE
    if cursor.purpose == Purpose.REVISE or cursor.feedback:
        data.review.replies += cursor.change.replies
        data.review.feedback = [piece for piece in data.review.feedback if piece not in cursor.feedback]
        data.review.findings = []
    data.cursor = None


async def _by_agent(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> Change:
    data = ctx.data
    assert data.plan
    told = await describe_task(ctx, trial=(await recipe(ctx)).trial)
    diff = (
        await checkout.mirror.diff(data.foreign.fork_point if data.foreign else data.branch.base, cursor.start)
    ).text
    if cursor.purpose in (Purpose.CODE, Purpose.REVISE):
        opens_pull = cursor.purpose == Purpose.CODE and cursor.step in (None, data.steps)
        agent_input = coder_input(
            told,
            data.plan,
            findings=data.review.findings,
            feedback=cursor.feedback,
            earlier=[*data.work.rounds, *map(objections.other_try, cursor.rivals)],
            diff=diff,
            sources=await planned_sources(data.plan, partial(checkout.mirror.read, await starting_tree(ctx, cursor))),
            step=cursor.step,
            template=await pull_template(ctx) if opens_pull else "",
            bug=objections.bug(data.bug, in_place=cursor.has_bug_test) if data.bug and opens_pull else "",
        )
        caps = [Cap("agent", f"try:{ctx.task.id}:{cursor.name}", cursor.max_usd)] if cursor.max_usd else []
        agent_input = with_edits_checked(agent_input, checkout)
        return await run_role(ctx, cursor.name, CODER, agent_input, checkout, cursor.objections, caps=caps)
    with tempfile.TemporaryDirectory(dir=ctx.runtime.workspaces.root) as folder:
        failures = await _failures(ctx, cursor, checkout, Path(folder)) if cursor.purpose == Purpose.FIX else []
        agent_input = fixer_input(
            told, data.plan, failures=failures, conflicts=checkout.conflicts, earlier=data.work.rounds, diff=diff
        )
        change = await run_role(
            ctx, cursor.name, FIXER, with_edits_checked(agent_input, checkout), checkout, cursor.objections
        )
    if cursor.purpose == Purpose.FIX:
        return change
    return change.model_copy(update={"message": _by_git(ctx, cursor).message})


def _by_git(ctx: StepContext, cursor: Cursor) -> Change:
    if cursor.purpose == Purpose.MERGE:
        return Change(message=f"chore: merge {ctx.data.branch.base_name}"[:100])
    return Change(message=f"revert: {ctx.data.request.title}"[:100] + f"\n\nThis undoes #{ctx.task.subject.number}.")


async def _failures(ctx: StepContext, cursor: Cursor, checkout: Checkout, folder: Path) -> list[Failure]:
    """CI's logs, or else the same failure in the sandbox. With neither, a fix would be a guess."""
    verdict = ctx.data.ci.verdict or CiVerdict(status=CiState.FAILED)  # A push since the fix began has voided it.
    failures = await read_logs(ctx, verdict.failures, folder)
    if failures or await ctx.storage.transcript(cursor.name) or (failures := await _reproduce(ctx, checkout)):
        return failures
    ctx.data.cursor = None
    if not ctx.data.branch.commits:
        raise StopStep(State.FAILED, reasons.unreadable(verdict))
    raise ctx.pause("failure", reasons.unreadable(verdict))


async def _reproduce(ctx: StepContext, checkout: Checkout) -> list[Failure]:
    proof, prepared = ctx.data.proof, await environment(ctx)
    if proof:
        failure = Failure(objections.reproduced(", ".join(proof.suites)), proof.evidence.excerpt)
        return [failure] if proof.evidence.failing else []
    failures = []  # A person's branch has no evidence yet.
    if ctx.runs_tests and not prepared.problem:
        for suite in suites_of((await recipe(ctx)).project):
            ran = await run_suite(prepared.sandbox, checkout, suite, ctx.runtime.settings.test_seconds)
            if not ran.problem and not ran.passed:
                failures.append(Failure(objections.reproduced(suite.id), ran.excerpt))
        await checkout.restore(b"")
    return failures
