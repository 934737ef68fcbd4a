"""Run what is needed on the base and the head, and draw up the evidence."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from autodev.agents.evidence.behaviour import find_changed_behaviour
from autodev.agents.evidence.change import ChangedFiles, read_change, with_tests_named
from autodev.agents.evidence.comparison import Comparison, passing, sort_failures, why_no_verdict
from autodev.agents.evidence.edits import asks_if_under_test, edited_tests, successors
from autodev.agents.evidence.hunks import read_hunks, unexecuted, unneeded, watched_lines
from autodev.agents.evidence.layout import container, identity
from autodev.agents.evidence.proof import Prover, failing_by_chance, try_hunks
from autodev.agents.evidence.results import MOST_LISTED, Baseline, Evidence, Finding, Suite
from autodev.agents.evidence.runner import Runner, patience
from autodev.agents.evidence.selection import likely_proofs
from autodev.agents.evidence.versions import Version, Versions
from autodev.agents.evidence.weakening.review import (
    WeakeningReview,
    flipped_doctests,
    is_about,
    review_change,
    rewritten,
)
from autodev.agents.sandbox import Sandbox
from autodev.agents.workspace import Mirror, Workspaces

_EXCERPT_CHARS = 8000
# Hunks are undone until the runs after the whole suite's have taken this share of its time, or else these seconds.
EXTRA_SHARE, EXTRA_SECONDS = 0.35, 20
_LISTS = ("fixed", "broken", "new", "tested", "unreached", "already_failing", "new_failing", "new_passing", "flaky")
_FINDINGS = ("changed", "weakened", "behaviour", "edited", "test_aware", "unneeded", "unexecuted")


async def verify(
    workspaces: Workspaces,
    name: str,
    mirror: Mirror,
    sandbox: Sandbox,
    *,
    base: str,
    head: str,
    suites: Sequence[Suite],
    timeout: float,
    failing_sha: str | None = None,
    baseline: Baseline | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Evidence:
    """Compare two commits of the mirror. `timeout` is for each run, and the checkout `name` is overwritten.

    `failing_sha` is a commit between the two whose CI failed. `baseline` is updated in place: start with an empty one.
    """
    change = await read_change(mirror, base, head, suites)
    evidence, comparisons = Evidence(base=base, head=head), list[Comparison]()
    if not sandbox.executes or not suites:
        why = "there is no test command" if sandbox.executes else "the sandbox mode is `none`"
        evidence.not_run.append(f"Nothing was run: {why}.")
        evidence.edited = await asyncio.to_thread(edited_tests, change)
        review = await asyncio.to_thread(review_change, change, await mirror.files(head))
    else:
        start = Version("the base", await mirror.tree(base), base)
        end = Version("the head", await mirror.tree(head), head)
        files = {*await mirror.files(head), *change.before}
        watched = watched_lines(change, await read_hunks(mirror, base, head, change))
        known = dict(baseline.runs) if baseline else {}
        runner = Runner(workspaces, name, mirror, sandbox, timeout, progress, known, files, watched)
        comparisons = [await _compare(runner, suite, start, end, change) for suite in suites]
        change = await asyncio.to_thread(with_tests_named, change, _all_tests(comparisons))
        runner.test_files |= files.intersection(map(container, _all_tests(comparisons)))
        review = await asyncio.to_thread(review_change, change, await mirror.files(head))
        await _conclude(runner, Versions(mirror, start, end, change), comparisons, evidence, review)
        if baseline is not None:
            baseline.runs = {key: known[key] for key in sorted(runner.used) if known[key].finished}
    await _review(mirror, change, review, comparisons, evidence, suites, failing_sha)
    return _summarise(evidence, comparisons)


async def softened_test(mirror: Mirror, start: str, head: str, file: str, name: str) -> list[Finding]:
    """How the head demands less, or something else, of a test that was seen to fail on the tree `start`."""
    review = await asyncio.to_thread(review_change, await read_change(mirror, start, head, []))
    test = identity(f"{file}::{name}")
    return [
        finding.model_copy(update={"description": f"{finding.description} This test had reproduced the bug."})
        for finding in (*review.changed, *review.weakened)
        if (identity(finding.test) == test if finding.test else finding.file == file)
    ]


async def _compare(runner: Runner, suite: Suite, base: Version, head: Version, change: ChangedFiles) -> Comparison:
    """Run a suite on both sides. A long one goes on from its nearest tests unless those fail, or it cannot fit."""
    near = await _run_both(runner, suite, base, head, change)
    # The command alone may fail just because it is cut down, as at a threshold for coverage.
    if not suite.only or set(near.failing) - {suite.id} or suite.too_long:
        return near
    whole = await _run_both(runner, replace(suite, only=()), base, head, change)
    return near if whole.gap and (await runner.run_once(whole.suite, base)).problem == "timed out" else whole


async def _run_both(runner: Runner, suite: Suite, base: Version, head: Version, change: ChangedFiles) -> Comparison:
    after = await runner.run(suite, head, watch=True)
    if not after.finished:
        return Comparison(suite, after, gap=f"`{suite.id}` {after.problem} on the head.", unfinished=True)
    before = after if base.tree == head.tree else await runner.run_once(suite, base, limit=patience(after, 120))
    if before.problem == "timed out" and patience(after, 0) > runner.timeout:  # Too slow here, and not a hang.
        return Comparison(suite, after, gap=f"`{suite.id}` timed out on the base.")
    compared = Comparison(suite, after, before, lists=sort_failures(suite, before, after, change.moves))
    if gap := why_no_verdict(suite, before, after):
        compared.move(after.tests, None, *compared.lists)  # Only the command's own failure says anything.
        return replace(compared, base=None, gap=gap, unfinished=True)
    # Alone first, which is quick. A test that passes there may still fail in its usual company.
    failing = compared.failing
    for part in dict.fromkeys([suite if suite.id in failing else runner.alone(suite, failing), suite]):
        failing = passing(failing, await runner.run(part, head, limit=patience(after, 60)), suite) if failing else []
    compared.move(failing, "flaky", "broken", "new_failing")
    compared.move(await failing_by_chance(runner, suite, compared.lists["broken"], [head, base]), "flaky", "broken")
    return compared


async def _conclude(
    runner: Runner, versions: Versions, comparisons: list[Comparison], evidence: Evidence, review: WeakeningReview
) -> None:
    """Find what the change fixes, what behaviour it changes, and how much of it the tests need."""
    change, seconds = versions.change, sum(compared.head.seconds for compared in comparisons)
    deadline = time.monotonic() + max(EXTRA_SECONDS, EXTRA_SHARE * seconds)
    hunks = await read_hunks(versions.mirror, evidence.base, evidence.head, change)
    evidence.edited, now_named = await asyncio.to_thread(lambda: (edited_tests(change), successors(change)))
    for compared in comparisons:
        if compared.base and not compared.head.problem:
            compared.behaviour = await find_changed_behaviour(
                runner, versions, compared, evidence.edited, whole=review.excuses_a_test
            )
            part = await likely_proofs(runner, change, evidence.head, compared)
            await Prover(runner, versions, hunks, compared, part).sort(evidence.edited, now_named)
    executed: dict[str, dict[int, bool]] = {}
    for path, lines in (item for compared in comparisons for item in compared.head.executed.items()):
        executed[path] = lines | executed.get(path, {}) | {line: True for line in lines if lines[line]}
    evidence.hunks, evidence.traced = len(hunks), bool(executed)
    if all(compared.base and not compared.suite.only and not compared.head.partial for compared in comparisons):
        evidence.unexecuted = list(unexecuted(hunks, executed))
    if any(compared.proving for compared in comparisons) and not any(compared.failing for compared in comparisons):
        needed = await try_hunks(runner, versions, hunks, comparisons, deadline)
        evidence.hunks_tried, evidence.unneeded = len(needed), [unneeded(hunk) for hunk in needed if not needed[hunk]]


async def _review(
    mirror: Mirror,
    change: ChangedFiles,
    review: WeakeningReview,
    comparisons: list[Comparison],
    evidence: Evidence,
    suites: Sequence[Suite],
    failing_sha: str | None,
) -> None:
    """Add what the change's text shows."""
    for compared in comparisons:
        if compared.base:
            await review.add_runs(mirror, evidence.head, compared.base, compared.head)
            review.hold_unchecked(compared.base, compared.unloaded)
        if compared.base and compared.laid:
            review.add_cases(change, compared.base, compared.laid, compared.head)
    await asyncio.to_thread(review.hold_doubtful, [compared.old for compared in comparisons if compared.old])
    await asyncio.to_thread(_hold_flipped_doctests, change, comparisons)
    review.findings += await asyncio.to_thread(_withhold_rewritten, change, comparisons)
    evidence.changed, evidence.weakened = review.changed, review.weakened
    evidence.test_aware = await asyncio.to_thread(asks_if_under_test, change)
    if failing_sha:
        later = await read_change(mirror, failing_sha, evidence.head, suites)
        fix = await asyncio.to_thread(lambda: review_change(with_tests_named(later, _all_tests(comparisons))))
        evidence.weakened += review.since_ci_failed(fix, await _changed_upstream(mirror, evidence.base, failing_sha))


def _all_tests(comparisons: list[Comparison]) -> set[str]:
    return {test for compared in comparisons for run in (compared.base, compared.head) if run for test in run.tests}


def _hold_flipped_doctests(change: ChangedFiles, comparisons: list[Comparison]) -> None:
    """A doctest goes back with its product, so only its text shows that it had to be edited to stay green."""
    for finding in flipped_doctests(change) if change.product else ():
        for compared in comparisons:
            if edited := [test for test in compared.lists["still_passing"] if is_about(finding, test)]:
                compared.move(edited, None, "still_passing")
                compared.behaviour.append(finding.model_copy(update={"test": edited[0]}))


def _withhold_rewritten(change: ChangedFiles, comparisons: list[Comparison]) -> list[Finding]:
    """Take out of `fixed` what may pass only because its own text changed, and say why."""
    findings = []
    for finding in rewritten(change):
        for compared in comparisons:
            fixed = [*compared.lists["fixed"], *compared.lists["unreached"]]
            if edited := [test for test in fixed if test == compared.suite.id or is_about(finding, test)]:
                compared.move(edited, None, "fixed", "unreached")
                findings.append(finding.model_copy(update={"test": edited[0]}))
    return findings


async def _changed_upstream(mirror: Mirror, base: str, failing_sha: str) -> set[str]:
    """The files that the base has changed since `failing_sha` forked from it."""
    then, now = await mirror.blobs(await mirror.merge_base(base, failing_sha) or base), await mirror.blobs(base)
    return {path for path, _ in then.items() ^ now.items()}


def _summarise(evidence: Evidence, comparisons: list[Comparison]) -> Evidence:
    evidence.behaviour = [finding for compared in comparisons for finding in compared.behaviour]
    lists: dict[str, Sequence[object]] = {
        **{name: sorted({test for compared in comparisons for test in compared.lists[name]}) for name in _LISTS},
        **{name: getattr(evidence, name) for name in _FINDINGS},
    }
    evidence = evidence.model_copy(update={name: items[:MOST_LISTED] for name, items in lists.items()})
    evidence.totals = {name: len(items) for name, items in lists.items()}
    evidence.still_passing = len({test for compared in comparisons for test in compared.lists["still_passing"]})
    failures = {test: line for compared in comparisons for test, line in compared.failures.items()}
    evidence.failures = {test: failures[test] for test in evidence.fixed if failures[test]}
    gaps = [compared.gap for compared in comparisons if compared.gap]
    empty = [compared.suite for compared in comparisons if compared.head.problem == "ran no tests"]
    evidence.not_run += [*gaps, *(f"`{suite.id}` ran no tests on the head." for suite in empty)]
    heads = [compared.head for compared in comparisons if compared.head.problem != "ran no tests"]
    evidence.only = [file for compared in comparisons for file in compared.suite.only]
    evidence.ran = bool(heads) and not gaps
    evidence.unfinished = any(compared.unfinished for compared in comparisons)
    evidence.head_passed = bool(heads) and all(run.passed for run in heads)
    evidence.per_test = bool(heads) and all(run.tests for run in heads)
    excerpts = [compared.head.excerpt for compared in comparisons if compared.head.excerpt]
    evidence.excerpt = "\n".join(text[-(_EXCERPT_CHARS // len(excerpts) - 1) :] for text in excerpts)
    return evidence
