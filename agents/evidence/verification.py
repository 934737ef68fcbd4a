"""Run what is needed on the base and the head, and draw up the evidence."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from autodev.agents.evidence.change import Change, read_change
from autodev.agents.evidence.comparison import Sorted, compare, set_flaky_aside
from autodev.agents.evidence.inline import is_about, rewritten, with_tests_named
from autodev.agents.evidence.overlay import Version, lay_tests_over
from autodev.agents.evidence.results import MOST_LISTED, Baseline, Evidence, Finding, Run, Suite
from autodev.agents.evidence.runners import run_suite
from autodev.agents.evidence.weakening import review_cases, review_change, review_runs, since_red
from autodev.agents.sandbox import Sandbox
from autodev.agents.workspace import Mirror, Workspaces

_EXCERPT_CHARS = 8000


@dataclass
class _Trial:
    """The runs of one suite, and what they show."""

    suite: Suite
    head: Run
    base: Run | None = None
    lists: Sorted = field(default_factory=lambda: defaultdict(list))
    gap: str | None = None  # Why the runs could not be compared.
    laid: Run | None = None
    unfinished: bool = False


@dataclass
class _Bench:
    workspaces: Workspaces
    name: str
    mirror: Mirror
    sandbox: Sandbox
    timeout: float
    progress: Callable[[str], None]
    known: dict[str, Run]

    async def run(self, suite: Suite, version: Version, where: str) -> Run:
        self.progress(f"Running `{suite.id}` on {where}")
        checkout = await self.workspaces.checkout(self.name, self.mirror, version.commit, patch=version.patch)
        return await run_suite(self.sandbox, checkout, suite, self.timeout)

    async def recall(self, suite: Suite, version: Version, where: str) -> Run:
        key = _key(suite, version)
        if key not in self.known:
            self.known[key] = await self.run(suite, version, where)
        return self.known[key]

    async def run_both(self, suite: Suite, base: Version, head: Version) -> _Trial:
        after = self.known[_key(suite, head)] = await self.run(suite, head, "the head")
        if not after.finished:
            return _Trial(suite, after, gap=f"`{suite.id}` {after.problem} on the head.", unfinished=True)
        before = await self.recall(suite, base, "the base")
        if before.problem == "timed out":
            return _Trial(suite, after, gap=f"`{suite.id}` timed out on the base.")
        if before.tests and not after.tests and after.passed:
            gap = f"`{suite.id}` reported tests on the base, but none on the head."
            return _Trial(suite, after, gap=gap, unfinished=True)
        if {*before.tests.values()} == {*after.tests.values()} == {"unloadable"}:
            advice = "Install the project and its dependencies first, as `autodev verify --setup` does."
            gap = f"`{suite.id}` could load no test on the base or the head. {advice}"
            return _Trial(suite, after, gap=gap, unfinished=True)
        return _Trial(suite, after, before)

    async def conclude(self, trial: _Trial, overlaid: Version, head: Version, moves: Mapping[str, str]) -> _Trial:
        suite, before, after = trial.suite, trial.base, trial.head
        if not before:
            return trial
        where = "the base with the change's tests"
        laid = before if after.problem else await self.recall(suite, overlaid, where)
        if not laid.finished:
            lists = compare(suite, before, before, after, moves)
            blamed = defaultdict(list, {name: lists[name] for name in ("broken", "new_failing", "already_failing")})
            return _Trial(suite, after, before, blamed, f"`{suite.id}` {laid.problem} on {where}.")
        lists = compare(suite, before, laid, after, moves)
        if lists["fixed"]:
            set_flaky_aside(lists, "fixed", suite, await self.run(suite, overlaid, f"{where}, again"))
        if lists["broken"] or lists["new_failing"]:
            again = await self.run(suite, head, "the head, again")
            set_flaky_aside(lists, "broken", suite, again)
            set_flaky_aside(lists, "new_failing", suite, again)
        return _Trial(suite, after, before, lists, laid=laid)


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
    red: str | None = None,
    baseline: Baseline | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Evidence:
    """Compare two commits of the mirror. `timeout` is for each run, and the checkout `name` is overwritten.

    `red` is a commit between the two whose CI failed. `baseline` is updated in place: start with an empty one.
    """
    change = await read_change(mirror, base, head, suites)
    trials: list[_Trial] = []
    not_run, ran = [], set[str]()
    if not sandbox.executes:
        not_run.append("Nothing was run: the sandbox mode is `none`.")
    elif not suites:
        not_run.append("Nothing was run: there is no test command.")
    else:
        start, end = Version(await mirror.tree(base), base), Version(await mirror.tree(head), head)
        bench = _Bench(workspaces, name, mirror, sandbox, timeout, progress, dict(baseline.runs) if baseline else {})
        trials = [await bench.run_both(suite, start, end) for suite in suites]
        ran = {test for trial in trials for run in (trial.base, trial.head) if run for test in run.tests}
        change = await asyncio.to_thread(with_tests_named, change, ran)
        overlaid = await lay_tests_over(mirror, base, change)
        trials = [await bench.conclude(trial, overlaid, end, change.moves) for trial in trials]
        if baseline is not None:
            keys = {_key(suite, version) for suite in suites for version in (start, overlaid)}
            baseline.runs = {key: run for key, run in bench.known.items() if key in keys and run.finished}
    review = await asyncio.to_thread(review_change, change)
    for trial in trials:
        if trial.base:
            await review_runs(review, mirror, head, trial.base, trial.head)
        if trial.base and trial.laid:
            review_cases(review, change, trial.base, trial.laid, trial.head)
    review.findings += await asyncio.to_thread(_withhold_rewritten, change, trials)
    changed, weakened = review.changed, review.weakened
    if red:
        later = await asyncio.to_thread(with_tests_named, await read_change(mirror, red, head, suites), ran)
        fix = await asyncio.to_thread(review_change, later)
        weakened += since_red(review, fix, await _changed_upstream(mirror, base, red))
    return _draw_up(base, head, trials, changed, weakened, not_run)


def _withhold_rewritten(change: Change, trials: list[_Trial]) -> list[Finding]:
    """Take out of `fixed` what may pass only because its own text changed, and say why."""
    findings = []
    for finding in rewritten(change):
        for trial in trials:
            fixed = trial.lists["fixed"]
            if edited := [test for test in fixed if test == trial.suite.id or is_about(finding, test)]:
                trial.lists["fixed"] = [test for test in fixed if test not in edited]
                findings.append(finding.model_copy(update={"test": edited[0]}))
    return findings


async def _changed_upstream(mirror: Mirror, base: str, red: str) -> set[str]:
    """The files that the base has changed since `red` forked from it."""
    then, now = await mirror.blobs(await mirror.merge_base(base, red) or base), await mirror.blobs(base)
    return {path for path, _ in then.items() ^ now.items()}


def _key(suite: Suite, version: Version) -> str:
    return f"{version.tree} {suite.id}"


def _draw_up(
    base: str, head: str, trials: list[_Trial], changed: list[Finding], weakened: list[Finding], not_run: list[str]
) -> Evidence:
    names = ("fixed", "broken", "new", "already_failing", "new_failing", "new_passing", "flaky", "still_passing")
    tests = {name: sorted({test for trial in trials for test in trial.lists[name]}) for name in names}
    still_passing = len(tests.pop("still_passing"))
    lists: dict[str, Sequence[object]] = {**tests, "changed": changed, "weakened": weakened}
    gaps = [trial.gap for trial in trials if trial.gap]
    empty = [
        f"`{trial.suite.id}` ran no tests on the head." for trial in trials if trial.head.problem == "ran no tests"
    ]
    heads = [trial.head for trial in trials if trial.head.problem != "ran no tests"]
    excerpts = [trial.head.excerpt for trial in trials if trial.head.excerpt]
    evidence = Evidence(
        base=base,
        head=head,
        ran=bool(heads) and not gaps,
        unfinished=any(trial.unfinished for trial in trials),
        head_passed=bool(heads) and all(run.passed for run in heads),
        per_test=bool(heads) and all(run.tests for run in heads),
        still_passing=still_passing,
        totals={name: len(items) for name, items in lists.items()},
        not_run=[*not_run, *gaps, *empty],
        excerpt="\n".join(text[-(_EXCERPT_CHARS // len(excerpts) - 1) :] for text in excerpts),
    ).model_copy(update={name: items[:MOST_LISTED] for name, items in lists.items()})
    evidence.proven = evidence.ok and bool(evidence.fixed)
    return evidence
