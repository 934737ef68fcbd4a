"""Confirm that tests which fail without a product change do so because of it, and every time."""

import asyncio
import re
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from autodev.agents.evidence.comparison import Comparison, Edited, outcome_of, outcomes, passing, sort_passes
from autodev.agents.evidence.edits import only_introspecting
from autodev.agents.evidence.hunks import Hunk, is_reached, is_used
from autodev.agents.evidence.results import FAILING, Finding, Suite, SuiteRun
from autodev.agents.evidence.runner import Runner, patience
from autodev.agents.evidence.versions import Version, Versions
from autodev.agents.languages import any_pattern

# On each side, after the first run. A test that fails half the time comes through about once in 4,000 times.
REPEATS = 5
HANG_SECONDS = 3  # Beyond four times what a test takes with the change.
CHANCE_SECONDS = 60  # On each side, to see whether a failure is an old test's whim.
_MOST_SINGLED_OUT = 5
_NO_SUCH_PARAMETER = any_pattern(lambda language: language.messages.no_such_parameter)


@dataclass
class _Group:
    """Tests that pass on the head when `suite` runs them."""

    tests: list[str]
    suite: Suite
    head: SuiteRun

    @property
    def limit(self) -> float:
        return patience(self.head, HANG_SECONDS)


@dataclass
class Prover:
    """Sorts the tests that pass on the head. `part` runs the files that the change bears on, if there are any."""

    runner: Runner
    versions: Versions
    hunks: Sequence[Hunk]
    compared: Comparison
    part: Suite | None

    async def sort(self, edits: Sequence[Finding], successors: Mapping[str, str]) -> None:
        compared, versions, base = self.compared, self.versions, self.compared.base
        assert base
        version = await versions.without_product() if self.part else versions.base
        if (laid := {versions.base.tree: base, versions.head.tree: compared.head}.get(version.tree)) is None:
            limit = patience(compared.head, 3 * HANG_SECONDS) + base.seconds
            laid = await self.runner.run_once(self.part or compared.suite, version, limit=limit)
        compared.laid, edited = laid, Edited.of(compared, edits, successors)
        asked = () if laid is base or not self.part else self.part.only
        sort_passes(compared, asked, versions.change, edited)
        if laid.finished:
            await self._confirm(version)
            return
        tests = passing(outcomes(compared.head, compared.suite), compared.head, compared.suite)
        tests = sorted(set(tests).difference(compared.lists["still_passing"]))
        if not (laid.problem == "timed out" and tests and await self._find_hang(tests)):
            compared.gap = f"`{compared.suite.id}` {laid.problem} on {version.name}."

    async def _confirm(self, without: Version) -> None:
        lists = self.compared.lists
        failed, unloadable = lists.pop("fixed", []), lists.pop("new", [])
        # New files stay, so that a stub put on the path makes no difference. New names let a test's file load.
        with_files = await self.versions.without_product(new_files=True)
        with_names = await self.versions.without_product(new_files=True, new_names=True)
        if failed and with_names.tree != with_files.tree:  # A test may fail just because it looks for a new name.
            suite, limit = self.runner.alone(self.part or self.compared.suite, failed), patience(self.compared.head, 60)
            unloadable += passing(failed, await self.runner.run(suite, with_names, limit=limit), self.compared.suite)
        if failed := [test for test in failed if test not in unloadable]:
            await self._examine(failed, with_files, without)
        if unloadable:
            await self._examine(unloadable, with_names)

    async def _find_hang(self, tests: list[str]) -> bool:
        """Look for a test that never ends without the change, by halves."""
        version = await self.versions.without_product(new_files=True, new_names=True)
        group = await self._on_head(tests)
        if not group or group.limit > self.runner.timeout + HANG_SECONDS:
            return False
        run = await self.runner.run(group.suite, version, limit=group.limit)
        if run.problem != "timed out":
            return False
        if len(group.tests) > 1 and group.suite.tests:
            half = len(group.tests) // 2
            return await self._find_hang(group.tests[:half]) or await self._find_hang(group.tests[half:])
        await self._prove(group, version, run)
        return True

    async def _examine(self, tests: list[str], version: Version, failed_on: Version | None = None) -> None:
        if not (group := await self._on_head(tests)):
            return
        run = await self.runner.run(group.suite, version, limit=group.limit + 60)
        if failed_on and all(self._outcome(test, run) == "unloadable" for test in group.tests):
            version = failed_on  # The new files do not build beside the old ones.
            run = await self.runner.run(group.suite, version, limit=group.limit + 60)
        names = await asyncio.to_thread(self.versions.new_names)
        fixed = [test for test in group.tests if self._shows_fault(test, run, names)]
        new = [test for test in group.tests if test not in fixed]
        await self._prove(replace(group, tests=fixed), version, run)
        is_by_chance = failed_on and failed_on.tree == version.tree
        self.compared.lists["flaky" if is_by_chance else "new"] += new
        if new and not is_by_chance and is_used(self.versions.change, group.head.executed):
            self._keep("tested", await self._reaching(replace(group, tests=new)), group.suite)

    async def _on_head(self, tests: list[str]) -> _Group | None:
        """Run tests on the head with as few others as they can pass with. Those that fail now are flaky."""
        alone = self.runner.alone(self.part or self.compared.suite, tests)
        for suite in dict.fromkeys([alone, replace(alone, tests=()), self.compared.suite]):
            run = await self.runner.run(suite, self.versions.head, limit=patience(self.compared.head, 60), watch=True)
            if steady := passing(tests, run, self.compared.suite):
                break
        self.compared.lists["flaky"] += set(tests).difference(steady)
        return _Group(steady, suite, run) if steady else None

    async def _prove(self, group: _Group, version: Version, first: SuiteRun) -> None:
        reaching = await self._reaching(group)
        self.compared.lists["unreached"] += set(group.tests).difference(reaching)
        tests = await self._steady(reaching, group.suite, version, first, group.limit + (0 if first.problem else 60))
        tests = await self._steady(tests, group.suite, self.versions.head, group.head)
        self.compared.lists["flaky"] += set(reaching).difference(tests)
        self._keep("fixed", tests, group.suite)
        hang = f"It did not end within {group.limit:.0f} s." if first.problem else ""
        self.compared.failures |= {test: hang or first.failure_of(test) for test in tests}

    async def _steady(
        self, tests: list[str], suite: Suite, version: Version, first: SuiteRun, limit: float | None = None
    ) -> list[str]:
        """Those of the tests that end as they did in the `first` run, each time that it is repeated."""

        async def repeat(tests: list[str], times: int, *, warm: bool) -> dict[str, list[bool]]:
            agreed = {test: list[bool]() for test in tests}
            for _ in range(times):
                if any(all(answers) or (warm and not any(answers[1:])) for answers in agreed.values()):
                    run = await self.runner.run(suite, version, limit=limit, warm=warm, search=first.left_reports)
                    for test in tests:
                        agreed[test].append(self._outcome(test, run) == self._outcome(test, first))
            return agreed

        agreed = await repeat(tests, REPEATS - 1, warm=True)
        # Only the first repeat can have clean files. A test that differs in all the rest may trip over what it left.
        tripped = [test for test in tests if set(agreed[test][1:]) == {False}]
        agreed |= await repeat(tripped, 2 * (REPEATS - 1), warm=False)  # More runs make up for the second chance.
        return [test for test in tests if all(agreed[test])]

    async def _reaching(self, group: _Group) -> list[str]:
        """Those of the tests that execute the change, and do not just look at its names or its text."""
        change = self.versions.change
        tests = sorted(set(group.tests) - await asyncio.to_thread(only_introspecting, change, group.tests))
        if not is_reached(change, self.hunks, group.head.executed):
            return []
        if not group.head.read_source:
            return tests
        innocent = []
        for test in tests[:_MOST_SINGLED_OUT] if len(group.suite.tests) > 1 else ():
            run = await self.runner.run(replace(group.suite, tests=(test,)), self.versions.head, watch=True)
            innocent += [test] if not run.read_source and is_reached(change, self.hunks, run.executed) else []
        return innocent

    def _shows_fault(self, test: str, run: SuiteRun, new_names: Collection[str]) -> bool:
        """Whether a test fails for more than the lack of a name that the change brings."""
        if (outcome := self._outcome(test, run)) != "unloadable":
            return outcome in FAILING and not run.problem
        line = run.failures.get(test, "")
        return (
            bool(line) and not _NO_SUCH_PARAMETER.search(line) and set(re.findall(r"\w+", line)).isdisjoint(new_names)
        )

    def _outcome(self, test: str, run: SuiteRun) -> str | None:
        return outcome_of(test, run, self.compared.suite)

    def _keep(self, name: str, tests: list[str], suite: Suite) -> None:
        self.compared.lists[name] += tests
        self.compared.proving += [suite] if tests and suite not in self.compared.proving else []


async def failing_by_chance(
    runner: Runner, suite: Suite, tests: Collection[str], versions: Sequence[Version]
) -> set[str]:
    """Those of a few failing tests that, run alone, both pass and fail on each of these versions."""
    unsteady = set(tests) if len(tests) <= _MOST_SINGLED_OUT else set()
    for version in versions:
        if not unsteady or not (alone := runner.alone(suite, unsteady)).tests:
            return set()
        passed, failed, deadline = set[str](), set[str](), time.monotonic() + CHANCE_SECONDS
        for _ in range(2 * (REPEATS - 1)):
            if unsteady - (passed & failed) and time.monotonic() < deadline:
                now = passing(unsteady, await runner.run(alone, version), suite)
                passed, failed = passed.union(now), failed | unsteady.difference(now)
        unsteady = passed & failed
    return unsteady


async def try_hunks(
    runner: Runner, versions: Versions, hunks: Sequence[Hunk], comparisons: Sequence[Comparison], deadline: float
) -> dict[Hunk, bool]:
    """Undo each hunk in turn until the deadline, and say whether a proving test needs it."""
    if len(hunks) == 1:
        return {hunks[0]: True}
    needed, seconds = {}, 0.0
    for hunk in hunks:
        if (began := time.monotonic()) + seconds > deadline:
            break
        version, needed[hunk] = await versions.without(hunk), False
        for compared in comparisons:
            tests, passed = {*compared.lists["fixed"], *compared.lists["tested"]}, set[str]()
            for suite in compared.proving:
                run = await runner.run(suite, version, limit=patience(compared.head, HANG_SECONDS))
                passed.update(passing(tests, run, compared.suite))
            needed[hunk] |= passed != tests
        seconds = time.monotonic() - began
    return needed
