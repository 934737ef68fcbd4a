"""Grade a patch by the real tests. The mirrors and checkouts here hold the answers, so no agent's sandbox gets them."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from autodev.agents.environment import Environments
from autodev.agents.evidence import Suite
from autodev.agents.evidence.change import read_change
from autodev.agents.evidence.running import run_suite
from autodev.agents.evidence.versions import lay_tests_over
from autodev.agents.languages.base.results import Outcome
from autodev.agents.recipes import Trials
from autodev.agents.sandbox import Sandbox
from autodev.agents.workspace import Mirror, Workspaces
from autodev.handlers.task.config.model import Config
from autodev.handlers.views.recipe import outcome

Outcomes = Mapping[str, Outcome]

_UNITTEST_NAME = re.compile(r"(\w+) \(([\w.]+?)(?:\.\1)?\)")


class CaseStatus(StrEnum):
    SOLVED = "solved"
    UNSOLVED = "unsolved"
    NOT_GRADED = "not graded here"
    TO_GRADE = "to be graded"
    NOT_ATTEMPTED = "not attempted"


class Ungradable(Exception):
    """The tests cannot tell a right answer from a wrong one here. The message says why."""


@dataclass(frozen=True)
class Required:
    to_pass: frozenset[str]
    to_keep: frozenset[str]  # As in SWE-bench, one of these may be skipped.

    def unmet(self, outcomes: Outcomes) -> set[str]:
        kept = _passed(outcomes) | {test for test, outcome in outcomes.items() if outcome == "skipped"}
        return {*(self.to_pass - _passed(outcomes)), *(self.to_keep - kept)}


def observed(before: Outcomes, after: Outcomes) -> Required:
    """The required tests, by runs of the real tests without the real fix and with it."""
    if not (fixed := _passed(after) - _passed(before)):
        raise Ungradable("no test fails on the parent and passes on the commit")
    return Required(frozenset(fixed), frozenset(_passed(after) - fixed))


def listed(to_pass: Sequence[str], to_keep: Sequence[str], before: Outcomes, after: Outcomes | None) -> Required:
    """The required tests, by an instance's lists, if they behave here as those say. `after` needs its gold patch."""
    reference = before if after is None else after
    required = Required(_find(to_pass, reference), _find(to_keep, reference))
    if early := required.to_pass & _passed(before):
        raise Ungradable(f"passing here without a fix: {some(early)}")
    if after is None:
        # A test that does not load may lack the fix, or a dependency. Only the gold patch could tell which.
        odd = {test for test in required.to_pass if before[test] != "failed"}
        odd |= required.unmet(before) - required.to_pass
    else:
        odd = required.unmet(after)
    if odd:
        raise Ungradable(f"not working here: {some(odd)}")
    return required


def some(tests: Collection[str]) -> str:
    return min(tests) + (f" and {len(tests) - 1} more" if len(tests) > 1 else "")


def _passed(outcomes: Outcomes) -> set[str]:
    return {test for test, outcome in outcomes.items() if outcome == "passed"}


def _find(names: Iterable[str], outcomes: Outcomes) -> frozenset[str]:
    """The ids of tests that SWE-bench spells as runners print them: `a.py::test_b`, `test_b (a.Case)` or `test_b`."""
    by_function = defaultdict(list)
    for test in outcomes:
        by_function[test.rpartition("::")[2]].append(test)

    def ids(name: str) -> list[str]:
        if name in outcomes:
            return [name]
        if name.count("[") > name.count("]"):  # The data set cuts parameters off at the first space.
            return [test for test in outcomes if test.startswith(name)]
        if spelled := _UNITTEST_NAME.fullmatch(name):
            ending = f".{spelled[2]}.{spelled[1]}"
            dotted = {test: re.sub(r"\.py::|::|/", ".", f"/{test}") for test in by_function[spelled[1]]}
            return [test for test, path in dotted.items() if path.endswith(ending)]
        return by_function[name]

    found = {name: ids(name) for name in names}
    if absent := [name for name, tests in found.items() if not tests]:
        raise Ungradable(f"not run here: {some(absent)}")
    return frozenset(test for tests in found.values() for test in tests)


@dataclass(frozen=True)
class HiddenTests:
    """A case's real tests, and how to run them."""

    mirror: Mirror
    base: str
    tests: str  # A tree that holds them.
    sandbox: Sandbox
    suites: Sequence[Suite]
    paths: Collection[str] = ()  # Taken from `tests` even if they are not named like tests.


GradingCriteria = tuple[HiddenTests, Required]


@dataclass(frozen=True)
class Grader:
    workspaces: Workspaces
    environments: Environments
    config: Config
    checkout: str
    timeout: float
    progress: Callable[[str], None]

    async def prepare(self, mirror: Mirror, base: str, tests: str, changed: Collection[str]) -> HiddenTests:
        projects = await self.config.projects(await mirror.files(base), mirror.reader(base))
        if not self.config.local_tests:
            raise Ungradable("`local_tests` is off")
        trials = Trials(
            self.workspaces, self.environments, mirror, base, self.timeout, self.config.image, self.progress
        )
        recipe = await trials.choose(projects)
        if not (suites := recipe.suites(changed)):
            raise Ungradable("no test command was found; set `test_command`, or give --test-command at a terminal")
        if not recipe.environment.sandbox.executes:
            raise Ungradable("there is no sandbox")
        if recipe.cannot_test(changed):
            raise Ungradable(outcome(recipe.trial).removesuffix("."))
        return HiddenTests(mirror, base, tests, recipe.environment.sandbox, suites)

    async def run_tests(self, hidden: HiddenTests, code: str) -> Outcomes:
        """Run the real tests on the tree `code`. Whatever that does to test files, `conftest.py` too, is undone."""
        change = await read_change(hidden.mirror, code, hidden.tests, hidden.suites)
        laid = await lay_tests_over(hidden.mirror, code, replace(change, tests={*change.tests, *hidden.paths}))
        patch = await hidden.mirror.patch(hidden.base, laid)
        outcomes: dict[str, Outcome] = {}
        for suite in hidden.suites:
            checkout = await self.workspaces.checkout(self.checkout, hidden.mirror, hidden.base, patch=patch)
            run = await run_suite(hidden.sandbox, checkout, suite, self.timeout)
            outcomes |= run.tests or {suite.id: "passed" if run.passed else "failed"}
        return outcomes

    async def unmet(self, hidden: HiddenTests, required: Required, patch: bytes) -> set[str]:
        """The required tests that the patch fails. One that used to pass gets a second run, in case it is flaky."""
        code = await hidden.mirror.git.patched(hidden.base, patch)
        unmet = required.unmet(await self.run_tests(hidden, code))
        if unmet and unmet <= required.to_keep:
            unmet &= required.unmet(await self.run_tests(hidden, code))
        return unmet

    async def grade(self, hidden: HiddenTests, required: Required, patch: bytes) -> tuple[CaseStatus, str]:
        """Whether the patch solves the case, and which tests it fails. An empty one solves nothing."""
        if patch and (unmet := await self.unmet(hidden, required, patch)):
            return CaseStatus.UNSOLVED, f"Failing: {some(unmet)}."
        return CaseStatus.SOLVED if patch else CaseStatus.UNSOLVED, ""
