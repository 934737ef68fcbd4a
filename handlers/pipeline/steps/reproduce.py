"""Checks the failing test that an agent wrote for a bug, finds the commit that broke it, and hands it to the coder."""

import asyncio
import contextlib

from autodev.agents.evidence.reproduction import RUNS, bisect
from autodev.agents.evidence.results import Evidence
from autodev.agents.evidence.verification import softened_test
from autodev.agents.guards import check_diff
from autodev.agents.roles.reproducer import BugTrial, FailingTest, tests_written
from autodev.agents.workspace import Checkout, GitError, Mirror
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.environment import recipe
from autodev.handlers.task.change import Cursor, Regression, ReproducedBug
from autodev.handlers.views import objections

# How often a test that does not count goes back to its author.
MOST_OBJECTIONS = 2
MOST_COMMITS = 4096
TEXT_CHARS = 6000


class NotReproduced(Exception):
    """The test does not show the bug. The message's first line says why, and the rest is output."""


async def leads(ctx: StepContext) -> str:
    """The files of the base that the request is most likely about."""
    asked, base = ctx.data.request, ctx.data.branch.base
    words = "\n".join([asked.title, asked.body, *(remark.text for remark in asked.comments)])
    await ctx.destination.fetch(base)
    cache = ctx.runtime.workspaces.root / "indexes" / ctx.mirror.path.stem
    return await ctx.runtime.locator.hints(ctx.mirror, base, words, cache)


async def can_reproduce(ctx: StepContext) -> bool:
    """Whether the base's tests run here well enough for a new one to say anything."""
    if not ctx.runs_tests:
        return False
    used = await recipe(ctx)
    if not used.suites([]) or used.cannot_test([""]):
        return False
    return not used.trial.has_problem or used.trial.passed > 0


async def confirm(ctx: StepContext, name: str, test: FailingTest, checkout: Checkout) -> ReproducedBug:
    """Run the test that the conversation `name` left in the checkout, which is then in any state."""
    base, patch = checkout.commit, await tests_written(checkout, test)
    diff = await (await ctx.checkout(base, patch=patch)).diff()
    if broken := check_diff(diff, ctx.widest_rules, planned=test.files):
        raise NotReproduced(broken[0].message)
    trial = await _trial(ctx, test, patch)
    for number in range(RUNS):
        ctx.runtime.progress(f"Running `{test.name}` on the base")
        if (ran := await trial.attempt(base)).outcome != "failed":
            raise NotReproduced(objections.FAILS_ONLY_SOMETIMES if number else ran.output)
    await ctx.storage.put_blob(f"{name}-test", patch)
    shown, failure = ctx.service.redact(diff.text)[:TEXT_CHARS], ctx.service.redact(ran.output)[-TEXT_CHARS:]
    return ReproducedBug(test=test, commit=base, patch=f"{name}-test", diff=shown, failure=failure)


async def _trial(ctx: StepContext, test: FailingTest, patch: bytes) -> BugTrial:
    used, path = await recipe(ctx), test.files[0]
    around = [suite for suite in used.suites([path]) if not suite.folder or path.startswith(f"{suite.folder}/")]
    if not around:
        raise NotReproduced(objections.OUTSIDE_SUITES)
    suite = max(around, key=lambda each: len(each.folder)).cut_to([path])
    sandbox, seconds = used.environment.sandbox, ctx.runtime.settings.test_seconds
    return BugTrial(test, ctx.mirror, ctx.data.branch.base, patch, suite, sandbox, seconds, ctx.checkout)


async def find_regression(ctx: StepContext, bug: ReproducedBug) -> None:
    """Note in `bug` the commit since which its test fails, as closely as there is time for."""
    if not (seconds := ctx.runtime.settings.bisect_seconds):
        return
    trial = await _trial(ctx, bug.test, await ctx.storage.blob(bug.patch) or b"")
    ctx.runtime.progress("Looking for the commit that broke it")
    bug.search = "timed_out"
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            bug.regression = await _first_bad(ctx.mirror, trial, bug.commit)
            while bug.regression and (inner := await _within_merge(ctx.mirror, trial, bug.regression)):
                bug.regression = inner
            bug.search = "finished"


async def _first_bad(mirror: Mirror, trial: BugTrial, tip: str) -> Regression | None:
    """Bisect the branch's own line below `tip`, on which the test fails."""
    subjects = await mirror.ancestry(tip, MOST_COMMITS)
    if not (found := await bisect(trial.attempt, commits := list(subjects))):
        return None
    good, bad = found
    untested = commits.index(good) - commits.index(bad) - 1
    return Regression(commit=bad, subject=subjects[bad][:200], last_good=good, untested=untested)


async def _within_merge(mirror: Mirror, trial: BugTrial, found: Regression) -> Regression | None:
    """The commit that broke it among those that a merge brought. None if it is no merge, or merging did the harm."""
    merged = (await mirror.parents(found.commit))[1:]
    if found.untested or not merged or (await trial.attempt(merged[0])).outcome != "failed":
        return None
    inner = await _first_bad(mirror, trial, merged[0])
    if inner is None or await mirror.is_ancestor(inner.commit, found.last_good):
        return None
    return inner.model_copy(update={"merge": found.merge or found.commit})


async def starting_tree(ctx: StepContext, cursor: Cursor) -> str:
    """What the coder finds at first: the change's start, with the bug's test if it was put there and still fits."""
    bug = ctx.data.bug
    if cursor.has_bug_test and bug and (patch := await ctx.storage.blob(bug.patch)):
        with contextlib.suppress(GitError):
            return await ctx.mirror.git.patched(cursor.start, patch)
    return await ctx.mirror.tree(cursor.start)


async def place_test(ctx: StepContext, cursor: Cursor) -> None:
    """Begin the change with the bug's test."""
    await ctx.destination.fetch(cursor.start)
    cursor.has_bug_test = True
    patch = await ctx.mirror.patch(cursor.start, await starting_tree(ctx, cursor))
    await ctx.storage.put_blob(cursor.name, patch)
    assert ctx.data.bug
    cursor.has_bug_test = ctx.data.bug.is_placed = bool(patch)


async def with_softened_test(ctx: StepContext, evidence: Evidence) -> Evidence:
    """Count as weakened what was done to the bug's test. The base lacks it, so the comparison with that is blind."""
    if not ((bug := ctx.data.bug) and bug.is_placed and (patch := await ctx.storage.blob(bug.patch))):
        return evidence
    await ctx.destination.fetch(bug.commit)
    start = await ctx.mirror.git.patched(bug.commit, patch)
    known = {(found.test, found.kind) for found in evidence.weakened}
    softened = await softened_test(ctx.mirror, start, evidence.head, bug.test.files[0], bug.test.name)
    softened = [found for found in softened if (found.test, found.kind) not in known]
    totals = evidence.totals | {"weakened": evidence.totals["weakened"] + len(softened)}
    return evidence.model_copy(update={"weakened": [*softened, *evidence.weakened], "totals": totals})
