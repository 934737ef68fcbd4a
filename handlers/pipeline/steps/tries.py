"""Makes further tries at a task's first change, runs each against the others' tests, and keeps the best."""

from autodev.agents.evidence import Evidence
from autodev.agents.evidence.change import read_change
from autodev.agents.evidence.layout import on_test_side
from autodev.agents.evidence.running import run_suite
from autodev.agents.evidence.versions import lay_tests_over
from autodev.agents.guards import counted_lines
from autodev.agents.workspace import Checkout
from autodev.app.core.task import AuditEvent
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.environment import recipe
from autodev.handlers.pipeline.spending import spending_of
from autodev.handlers.pipeline.steps.reproduce import place_test
from autodev.handlers.pipeline.steps.verify import violations
from autodev.handlers.task import tries
from autodev.handlers.task.change import Candidate, Cursor, Purpose, Tries
from autodev.handlers.task.data import RESOLVE


def is_compared(ctx: StepContext, cursor: Cursor) -> bool:
    """Whether a verified change must stand against others before it goes on."""
    data = ctx.data
    is_whole = ctx.task.kind == RESOLVE and cursor.purpose == Purpose.CODE and cursor.step is None
    return bool(cursor.rivals) or (is_whole and not data.work.tries and tries.wants_another(data, _evidence(cursor)))


def _evidence(cursor: Cursor) -> list[Evidence]:
    proofs = [*(rival.proof for rival in cursor.rivals), cursor.proof]
    return [proof.evidence for proof in proofs if proof]


async def compare(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> None:
    """Put the change aside, and begin another try or choose among those that there are."""
    data, candidates = ctx.data, list(cursor.rivals)
    if cursor.proof:  # Without one, the guards have turned it down.
        candidates.append(await _candidate(ctx, cursor, checkout))
    spending = await spending_of(ctx.service, ctx.task)
    usd = tries.allowance(spending.spent, spending.budget)
    if not (usd and cursor.proof and tries.wants_another(data, _evidence(cursor))):
        return await choose(ctx, candidates)
    data.work.conversations += 1
    data.work.amendments, data.setup.commit = [], None
    name = ctx.name(f"{data.work.conversations}-{cursor.purpose}")
    data.cursor = Cursor(
        purpose=cursor.purpose, name=name, start=cursor.start, tier="strong", rivals=candidates, max_usd=usd
    )
    if data.bug:
        await place_test(ctx, data.cursor)
    return None


async def _candidate(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> Candidate:
    lines = counted_lines(await checkout.diff(), ctx.rules)
    tests = on_test_side(lines, await checkout.files())
    return Candidate(
        cursor=cursor.model_copy(update={"rivals": [], "max_usd": None, "stage": "gate"}),
        lines=sum(count for path, count in lines.items() if path not in tests),
        breaks_rules=bool(await violations(ctx, cursor, checkout, ctx.widest_rules)),
        amendments=ctx.data.work.amendments,
        set_up_at=ctx.data.setup.commit,
    )


async def choose(ctx: StepContext, candidates: list[Candidate]) -> None:
    """Go on with the best of the tries. The task's checkout is left in any state."""
    data, last = ctx.data, tries.finalists(candidates)
    misses = [sum([await _misses(ctx, each, other) for other in last if other is not each]) for each in last]
    kept = tries.best(last, misses)
    data.cursor, data.work.amendments, data.setup.commit = kept.cursor, kept.amendments, kept.set_up_at
    data.work.tries = Tries(made=len(candidates), kept=candidates.index(kept) + 1, first=candidates[0].cursor.name)
    verdicts = [each.proof.evidence.verdict for each in candidates]
    summary = f"Kept try {data.work.tries.kept} of {len(candidates)}"
    ctx.events.append(AuditEvent(summary, details={"verdicts": verdicts, "misses": misses}))


async def _misses(ctx: StepContext, candidate: Candidate, other: Candidate) -> int:
    """How many of the tests that speak for the other try do not pass with this one's code."""
    mirror, start, evidence = ctx.mirror, candidate.cursor.start, other.proof.evidence
    if not (wanted := {*evidence.fixed, *evidence.tested}):
        return 0
    code, tests = await _tree(ctx, candidate), await _tree(ctx, other)
    laid = await lay_tests_over(mirror, code, await read_change(mirror, code, tests, []))
    if laid == code:  # They have the same tests, which have been run.
        return len(wanted.intersection(candidate.proof.evidence.failing))
    ctx.data.setup.commit = candidate.set_up_at
    used, theirs = await recipe(ctx), await read_change(mirror, start, tests, [])
    patch, seconds = await mirror.patch(start, laid), ctx.runtime.settings.test_seconds
    ctx.runtime.progress("Running one try against another's tests")
    for suite in used.suites([entry.path for entry in theirs.entries]):
        checkout = await ctx.checkout(start, patch=patch)
        run = await run_suite(used.environment.sandbox, checkout, suite.cut_to(sorted(theirs.tests)), seconds)
        wanted -= {test for test, outcome in run.tests.items() if outcome == "passed"}
        wanted -= {suite.id} if run.passed else set()
    return len(wanted)


async def _tree(ctx: StepContext, candidate: Candidate) -> str:
    await ctx.destination.fetch(candidate.cursor.start)
    return await ctx.mirror.git.patched(candidate.cursor.start, await ctx.storage.blob(candidate.cursor.name) or b"")
