"""Run what is needed on the base and the head, and draw up the evidence."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from autodev.agents.evidence.change import ChangedFiles, Version, lay_tests_over, read_change, with_tests_named
from autodev.agents.evidence.layout import container
from autodev.agents.evidence.results import FAILING, MOST_LISTED, Baseline, Evidence, Finding, Suite, SuiteRun, run_key
from autodev.agents.evidence.running import run_suite
from autodev.agents.evidence.weakening.review import is_about, review_change, rewritten
from autodev.agents.languages.base.results import Outcome
from autodev.agents.sandbox import Sandbox
from autodev.agents.workspace import Mirror, Workspaces

_EXCERPT_CHARS = 8000

_Lists = defaultdict[str, list[str]]  # Test ids, by the name of a field of `Evidence`.


@dataclass
class _Comparison:
    """The runs of one suite, and what they show."""

    suite: Suite
    head: SuiteRun
    base: SuiteRun | None = None
    lists: _Lists = field(default_factory=lambda: defaultdict(list))
    gap: str | None = None  # Why the runs could not be compared.
    laid: SuiteRun | None = None
    unfinished: bool = False

    @property
    def failing(self) -> set[str]:
        return {*self.lists["broken"], *self.lists["new_failing"]}

    def set_flaky_aside(self, again: SuiteRun, *names: str) -> None:
        """Move to `flaky` the tests in these lists that pass in `again`, a repeat of the run in which they failed."""
        passing = {test for test, outcome in again.tests.items() if outcome == "passed"}
        if again.status == "passed" and not again.problem:
            passing.add(self.suite.id)
        for name in names:
            self.lists["flaky"] += [test for test in self.lists[name] if test in passing]
            self.lists[name] = [test for test in self.lists[name] if test not in passing]


@dataclass
class _Runner:
    """Runs suites in one checkout. `known` has the runs so far, by tree and suite."""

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

    async def conclude(self, compared: _Comparison, overlaid: Version, head: Version, moves: Mapping[str, str]) -> None:
        """Run the base with the change's tests, sort the tests, and repeat the failures that count."""
        suite, before, after = compared.suite, compared.base, compared.head
        if not before:
            return
        where = "the base with the change's tests"
        laid = before if after.problem else await self.run_once(suite, overlaid, where)
        if not laid.finished:
            lists = _sort(suite, before, before, after, moves)
            compared.lists |= {name: lists[name] for name in ("broken", "new_failing", "already_failing")}
            compared.gap = f"`{suite.id}` {laid.problem} on {where}."
            return
        compared.laid, compared.lists = laid, _sort(suite, before, laid, after, moves)
        if compared.lists["fixed"]:
            compared.set_flaky_aside(await self.run(suite, overlaid, f"{where}, again"), "fixed")
        await self._repeat_failures(compared, head)

    async def _repeat_failures(self, compared: _Comparison, head: Version) -> None:
        if compared.failing:
            compared.set_flaky_aside(await self.run(compared.suite, head, "the head, again"), "broken", "new_failing")

    async def widen(
        self, near: _Comparison, base: Version, overlaid: Version, head: Version, moves: Mapping[str, str]
    ) -> _Comparison:
        """Go on from the tests nearest to a change to the whole suite, unless those already fail or it cannot fit."""
        # The command alone may fail just because it is cut down, as at a threshold for coverage.
        if not near.suite.only or near.failing - {near.suite.id} or near.suite.too_long:
            return near
        whole = await self.run_both(replace(near.suite, only=()), base, head)
        if whole.gap and (await self.run_once(whole.suite, base, "the base")).problem == "timed out":
            return near
        if whole.base and near.laid and (near.lists["fixed"] or near.lists["new"]):
            # The proof stands, so the whole suite need not run with the change's tests on the base too.
            whole.laid = whole.base.model_copy(update={"tests": whole.base.tests | near.laid.tests})
            whole.lists = _sort(whole.suite, whole.base, whole.laid, whole.head, moves)
            whole.lists["fixed"] = [test for test in whole.lists["fixed"] if test in near.lists["fixed"]]
            whole.lists["flaky"] = near.lists["flaky"]
            await self._repeat_failures(whole, head)
        else:
            await self.conclude(whole, overlaid, head, moves)
        return whole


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
    evidence, ran = Evidence(base=base, head=head), set[str]()
    if not sandbox.executes:
        evidence.not_run.append("Nothing was run: the sandbox mode is `none`.")
    elif not suites:
        evidence.not_run.append("Nothing was run: there is no test command.")
    else:
        start, end = Version(await mirror.tree(base), base), Version(await mirror.tree(head), head)
        runner = _Runner(workspaces, name, mirror, sandbox, timeout, progress, dict(baseline.runs) if baseline else {})
        comparisons = [await runner.run_both(suite, start, end) for suite in suites]
        ran = {test for compared in comparisons for run in (compared.base, compared.head) if run for test in run.tests}
        change = await asyncio.to_thread(with_tests_named, change, ran)
        overlaid = await lay_tests_over(mirror, base, change)
        for compared in comparisons:
            await runner.conclude(compared, overlaid, end, change.moves)
        comparisons = [await runner.widen(near, start, overlaid, end, change.moves) for near in comparisons]
        if baseline is not None:
            asked = [*suites, *(replace(suite, only=()) for suite in suites)]
            keys = {_key(suite, version) for suite in asked for version in (start, overlaid)}
            baseline.runs = {key: run for key, run in runner.known.items() if key in keys and run.finished}
    review = await asyncio.to_thread(review_change, change)
    for compared in comparisons:
        if compared.base:
            await review.add_runs(mirror, head, compared.base, compared.head)
        if compared.base and compared.laid:
            review.add_cases(change, compared.base, compared.laid, compared.head)
    review.findings += await asyncio.to_thread(_withhold_rewritten, change, comparisons)
    findings = {"changed": review.changed, "weakened": review.weakened}
    if failing_sha:
        later = await asyncio.to_thread(with_tests_named, await read_change(mirror, failing_sha, head, suites), ran)
        fix = await asyncio.to_thread(review_change, later)
        findings["weakened"] += review.since_ci_failed(fix, await _changed_upstream(mirror, base, failing_sha))
    return _summarise(evidence, comparisons, findings)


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
    return run_key(version.tree, suite.id)


def _summarise(evidence: Evidence, comparisons: list[_Comparison], findings: dict[str, list[Finding]]) -> Evidence:
    names = ("fixed", "broken", "new", "already_failing", "new_failing", "new_passing", "flaky", "still_passing")
    tests = {name: sorted({test for compared in comparisons for test in compared.lists[name]}) for name in names}
    evidence.still_passing = len(tests.pop("still_passing"))
    lists: dict[str, Sequence[object]] = {**tests, **findings}
    evidence = evidence.model_copy(update={name: items[:MOST_LISTED] for name, items in lists.items()})
    evidence.totals = {name: len(items) for name, items in lists.items()}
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


def _sort(suite: Suite, base: SuiteRun, overlaid: SuiteRun, head: SuiteRun, moves: Mapping[str, str]) -> _Lists:
    """Sort tests into the lists of `Evidence`. `overlaid` is the base with the head's tests; `moves` has renames."""
    lists: _Lists = defaultdict(list)
    for test, outcome in _head_outcomes(base, head).items():
        before, laid = base.tests.get(test), overlaid.tests.get(test)
        if outcome in FAILING:
            file = container(test)
            earlier = base.tests.get(moves.get(file, file) + test.removeprefix(file))
            lists[_blame(before or earlier, laid)].append(test)
        elif outcome == "passed" and (name := _credit(before, laid)):
            lists[name].append(test)
    if name := _by_status(base, overlaid, head):
        lists[name].append(suite.id)
    return lists


def _head_outcomes(base: SuiteRun, head: SuiteRun) -> dict[str, Outcome]:
    """The head's outcomes, with the tests of a file that no longer loads named in that file's place."""
    lost = {test: head.tests[container(test)] for test in base.tests if head.tests.get(container(test)) in FAILING}
    lost = {test: outcome for test, outcome in lost.items() if test not in head.tests and base.tests[test] == "passed"}
    replaced = set(map(container, lost))
    return {test: outcome for test, outcome in head.tests.items() if test not in replaced} | lost


def _by_status(base: SuiteRun, overlaid: SuiteRun, head: SuiteRun) -> str | None:
    """Where the command as a whole belongs. Beside results for single tests, it can only count against a change."""
    if head.status in FAILING:
        if base.problem:
            return "new_failing"
        is_worse = base.status == "passed" or overlaid.passed or (bool(base.tests) and not head.tests)
        return "broken" if is_worse else "already_failing"
    if head.tests or head.problem or overlaid.tests or overlaid.problem:
        return None
    return {"failed": "fixed", "unloadable": "new"}.get(overlaid.status)


def _blame(before: Outcome | None, laid: Outcome | None) -> str:
    if "passed" in (before, laid):
        return "broken"
    return "already_failing" if before in FAILING else "new_failing"


def _credit(before: Outcome | None, laid: Outcome | None) -> str | None:
    if laid == "failed":
        return "fixed"
    if laid == "unloadable":
        return "new"
    if before == "passed":
        return "still_passing"
    if laid == "passed":
        return "new_passing"
    return None if before == "skipped" else "new"
