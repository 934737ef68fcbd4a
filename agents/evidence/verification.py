"""Run what is needed on the base and the head, and draw up the evidence."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from autodev.agents.evidence.change import ChangedFiles, Version, lay_tests_over, read_change
from autodev.agents.evidence.comparison import Sorted, compare, set_flaky_aside
from autodev.agents.evidence.inline import is_about, rewritten, with_tests_named
from autodev.agents.evidence.results import MOST_LISTED, Baseline, Evidence, Finding, Suite, SuiteRun
from autodev.agents.evidence.running import run_suite
from autodev.agents.evidence.weakening.review import review_cases, review_change, review_runs, since_ci_failed
from autodev.agents.sandbox import Sandbox
from autodev.agents.workspace import Mirror, Workspaces

_EXCERPT_CHARS = 8000


@dataclass
class _Comparison:
    """The runs of one suite, and what they show."""

    suite: Suite
    head: SuiteRun
    base: SuiteRun | None = None
    lists: Sorted = field(default_factory=lambda: defaultdict(list))
    gap: str | None = None  # Why the runs could not be compared.
    laid: SuiteRun | None = None
    unfinished: bool = False


@dataclass
class _Runner:
    workspaces: Workspaces
    name: str
    mirror: Mirror
    sandbox: Sandbox
    timeout: float
    progress: Callable[[str], None]
    known: dict[str, SuiteRun]

    async def run(self, suite: Suite, version: Version, where: str) -> SuiteRun:
        self.progress(f"Running `{suite.id}` on {where}")
        checkout = await self.workspaces.checkout(self.name, self.mirror, version.commit, patch=version.patch)
        return await run_suite(self.sandbox, checkout, suite, self.timeout)

    async def run_once(self, suite: Suite, version: Version, where: str) -> SuiteRun:
        key = _key(suite, version)
        if key not in self.known:
            self.known[key] = await self.run(suite, version, where)
        return self.known[key]

    async def run_both(self, suite: Suite, base: Version, head: Version) -> _Comparison:
        after = self.known[_key(suite, head)] = await self.run(suite, head, "the head")
        if not after.finished:
            return _Comparison(suite, after, gap=f"`{suite.id}` {after.problem} on the head.", unfinished=True)
        before = await self.run_once(suite, base, "the base")
        if before.problem == "timed out":
            return _Comparison(suite, after, gap=f"`{suite.id}` timed out on the base.")
        if before.tests and not after.tests and after.passed:
            gap = f"`{suite.id}` reported tests on the base, but none on the head."
            return _Comparison(suite, after, gap=gap, unfinished=True)
        if {*before.tests.values()} == {*after.tests.values()} == {"unloadable"}:
            advice = "Install the project and its dependencies first, as `autodev verify --setup` does."
            gap = f"`{suite.id}` could load no test on the base or the head. {advice}"
            return _Comparison(suite, after, gap=gap, unfinished=True)
        return _Comparison(suite, after, before)

    async def conclude(
        self, compared: _Comparison, overlaid: Version, head: Version, moves: Mapping[str, str]
    ) -> _Comparison:
        suite, before, after = compared.suite, compared.base, compared.head
        if not before:
            return compared
        where = "the base with the change's tests"
        laid = before if after.problem else await self.run_once(suite, overlaid, where)
        if not laid.finished:
            lists = compare(suite, before, before, after, moves)
            blamed = defaultdict(list, {name: lists[name] for name in ("broken", "new_failing", "already_failing")})
            return _Comparison(suite, after, before, blamed, f"`{suite.id}` {laid.problem} on {where}.")
        lists = compare(suite, before, laid, after, moves)
        if lists["fixed"]:
            set_flaky_aside(lists, "fixed", suite, await self.run(suite, overlaid, f"{where}, again"))
        if lists["broken"] or lists["new_failing"]:
            again = await self.run(suite, head, "the head, again")
            set_flaky_aside(lists, "broken", suite, again)
            set_flaky_aside(lists, "new_failing", suite, again)
        return _Comparison(suite, after, before, lists, laid=laid)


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
    comparisons: list[_Comparison] = []
    not_run, ran = [], set[str]()
    if not sandbox.executes:
        not_run.append("Nothing was run: the sandbox mode is `none`.")
    elif not suites:
        not_run.append("Nothing was run: there is no test command.")
    else:
        start, end = Version(await mirror.tree(base), base), Version(await mirror.tree(head), head)
        runner = _Runner(workspaces, name, mirror, sandbox, timeout, progress, dict(baseline.runs) if baseline else {})
        comparisons = [await runner.run_both(suite, start, end) for suite in suites]
        ran = {test for compared in comparisons for run in (compared.base, compared.head) if run for test in run.tests}
        change = await asyncio.to_thread(with_tests_named, change, ran)
        overlaid = await lay_tests_over(mirror, base, change)
        comparisons = [await runner.conclude(compared, overlaid, end, change.moves) for compared in comparisons]
        if baseline is not None:
            keys = {_key(suite, version) for suite in suites for version in (start, overlaid)}
            baseline.runs = {key: run for key, run in runner.known.items() if key in keys and run.finished}
    review = await asyncio.to_thread(review_change, change)
    for compared in comparisons:
        if compared.base:
            await review_runs(review, mirror, head, compared.base, compared.head)
        if compared.base and compared.laid:
            review_cases(review, change, compared.base, compared.laid, compared.head)
    review.findings += await asyncio.to_thread(_withhold_rewritten, change, comparisons)
    changed, weakened = review.changed, review.weakened
    if failing_sha:
        later = await asyncio.to_thread(with_tests_named, await read_change(mirror, failing_sha, head, suites), ran)
        fix = await asyncio.to_thread(review_change, later)
        weakened += since_ci_failed(review, fix, await _changed_upstream(mirror, base, failing_sha))
    return _summarise(base, head, comparisons, changed, weakened, not_run)


def _withhold_rewritten(change: ChangedFiles, comparisons: list[_Comparison]) -> list[Finding]:
    """Take out of `fixed` what may pass only because its own text changed, and say why."""
    findings = []
    for finding in rewritten(change):
        for compared in comparisons:
            fixed = compared.lists["fixed"]
            if edited := [test for test in fixed if test == compared.suite.id or is_about(finding, test)]:
                compared.lists["fixed"] = [test for test in fixed if test not in edited]
                findings.append(finding.model_copy(update={"test": edited[0]}))
    return findings


async def _changed_upstream(mirror: Mirror, base: str, failing_sha: str) -> set[str]:
    """The files that the base has changed since `failing_sha` forked from it."""
    then, now = await mirror.blobs(await mirror.merge_base(base, failing_sha) or base), await mirror.blobs(base)
    return {path for path, _ in then.items() ^ now.items()}


def _key(suite: Suite, version: Version) -> str:
    return f"{version.tree} {suite.id}"


def _summarise(
    base: str,
    head: str,
    comparisons: list[_Comparison],
    changed: list[Finding],
    weakened: list[Finding],
    not_run: list[str],
) -> Evidence:
    names = ("fixed", "broken", "new", "already_failing", "new_failing", "new_passing", "flaky", "still_passing")
    tests = {name: sorted({test for compared in comparisons for test in compared.lists[name]}) for name in names}
    still_passing = len(tests.pop("still_passing"))
    lists: dict[str, Sequence[object]] = {**tests, "changed": changed, "weakened": weakened}
    gaps = [compared.gap for compared in comparisons if compared.gap]
    empty = [
        f"`{compared.suite.id}` ran no tests on the head."
        for compared in comparisons
        if compared.head.problem == "ran no tests"
    ]
    heads = [compared.head for compared in comparisons if compared.head.problem != "ran no tests"]
    excerpts = [compared.head.excerpt for compared in comparisons if compared.head.excerpt]
    evidence = Evidence(
        base=base,
        head=head,
        ran=bool(heads) and not gaps,
        unfinished=any(compared.unfinished for compared in comparisons),
        head_passed=bool(heads) and all(run.passed for run in heads),
        per_test=bool(heads) and all(run.tests for run in heads),
        still_passing=still_passing,
        totals={name: len(items) for name, items in lists.items()},
        not_run=[*not_run, *gaps, *empty],
        excerpt="\n".join(text[-(_EXCERPT_CHARS // len(excerpts) - 1) :] for text in excerpts),
    ).model_copy(update={name: items[:MOST_LISTED] for name, items in lists.items()})
    evidence.proven = evidence.ok and bool(evidence.fixed)
    return evidence
