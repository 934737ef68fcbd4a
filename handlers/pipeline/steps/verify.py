"""Finding what is wrong with a change before it is pushed. Each kind of fault goes back a limited number of times."""

from datetime import UTC, datetime

from autodev.agents.guards import side_effects
from autodev.agents.guards.paths import normalise
from autodev.agents.roles.reviewer import REVIEWER, reviewer_brief
from autodev.agents.roles.reviewer import Verdict as ReviewVerdict
from autodev.agents.workspace import Author, Checkout
from autodev.handlers.pipeline.agent import assignment, consult
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.environment import changed_dependencies
from autodev.handlers.pipeline.steps.guard import violations
from autodev.handlers.pipeline.steps.prove import failed_checks, format_change, prove
from autodev.handlers.task import decisions
from autodev.handlers.task.data import Cursor, Purpose
from autodev.handlers.views import asking, files, objections, reasons
from autodev.handlers.views import evidence as evidence_view

# A step's review makes three rounds with the first.
MOST_OBJECTIONS = {"guards": 3, "size": 1, "files": 1, "checks": 4, "tests": 3, "weakened": 1, "proof": 1, "review": 2}


def _object(cursor: Cursor, checkout: Checkout, kind: str, text: str) -> bool:
    if cursor.needs_no_agent(checkout.conflicts) or cursor.objected.get(kind, 0) >= MOST_OBJECTIONS[kind]:
        return False
    cursor.objected[kind] = cursor.objected.get(kind, 0) + 1
    cursor.objections.append(text)
    return True


async def sent_back(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> bool:
    """Whether an objection was added for the agent. The checkout is left in any state."""
    unmeant = await _unmeant(cursor, checkout)  # Before the formatter, whose line ends are the repository's wish.
    if patch := await format_change(ctx, checkout):
        await ctx.storage.put_blob(cursor.name, patch)
    if broken := await violations(ctx, cursor, checkout, ctx.rules):
        if await violations(ctx, cursor, checkout, ctx.widest_rules):
            return _object(cursor, checkout, "guards", objections.violations(broken))
        if _object(cursor, checkout, "size", objections.oversize(broken)):
            return True
    if unmeant and _object(cursor, checkout, "files", files.unmeant(unmeant)):
        return True
    author = Author("AutoDev", "autodev@localhost", datetime.fromtimestamp(ctx.task.started_at, UTC))
    trial = await checkout.commit_to("trial", [cursor.start, *filter(None, [cursor.merge])], author)
    base = cursor.merge or ctx.data.branch.base
    not_run = await _settle_dependencies(ctx, base, trial)
    failed = {} if not_run else await failed_checks(ctx, checkout, base)
    if failed and _object(cursor, checkout, "checks", objections.checks(failed)):
        return True
    cursor.proof = await prove(ctx, base, trial, fixing=cursor.purpose == Purpose.FIX, not_run=not_run)
    cursor.proof.failed_checks = list(failed)
    if any(
        _object(cursor, checkout, kind, objections.about(kind, cursor.proof))
        for kind in decisions.faults(ctx.data, cursor)
    ):
        return True
    return cursor.step is not None and await _step_review_objects(ctx, cursor, checkout, trial)


async def _unmeant(cursor: Cursor, checkout: Checkout) -> list[str]:
    """An ignored file is stored only once it is named, so one that was written before an interruption is gone."""
    assert cursor.change
    diff = await checkout.diff()
    named = {normalise(amendment.path) for amendment in cursor.change.amendments}
    unchanged = sorted(named.difference(*(file.paths for file in diff.files)))
    return [*side_effects(diff), *[files.absent(path) for path in unchanged if await checkout.ignores(path)]]


async def _settle_dependencies(ctx: StepContext, base: str, trial: str) -> str:
    """Returns why the tests cannot be run, if so."""
    setup = ctx.data.setup
    changed, content = await changed_dependencies(ctx, base, trial)
    setup.commit = None
    if not changed:
        return ""
    if setup.policy == "never":
        return reasons.SETUP_NOT_ALLOWED
    if setup.policy == "ask" and content != setup.approved:
        diff = await ctx.destination.mirror.diff(base, trial)
        raise ctx.pause(
            "dependencies",
            reasons.approve_dependencies(changed),
            [content],
            shown=asking.in_full(diff, ctx.rules, changed),
        )
    setup.commit, setup.approved = trial, content
    return ""


async def _step_review_objects(ctx: StepContext, cursor: Cursor, checkout: Checkout, trial: str) -> bool:
    data = ctx.data
    assert cursor.proof
    brief = reviewer_brief(
        await assignment(ctx),
        (await checkout.mirror.diff(cursor.start, trial)).text,
        plan=data.plan,
        step=cursor.step,
        tests=evidence_view.in_words(data, cursor.proof),
    )
    name = f"{cursor.name}-review-{trial[:12]}"
    review = await consult(ctx, name, REVIEWER, brief, await ctx.checkout(trial))
    wanted = review.verdict == ReviewVerdict.REQUEST_CHANGES
    return wanted and _object(cursor, checkout, "review", objections.review(review))
