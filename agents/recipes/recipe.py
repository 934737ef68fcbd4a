"""A recipe, which is a project in its environment, and what came of trying it. No I/O."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from pydantic import BaseModel

from autodev.agents.environment import Environment
from autodev.agents.evidence import Baseline, Suite
from autodev.agents.evidence.layout import container, files_with_tests, is_named_as_test
from autodev.agents.evidence.results import FAILING, SuiteRun
from autodev.agents.projects import Project, affected

LONG_SECONDS = 60  # A suite that takes longer runs the tests nearest to a change first.
_MOST_NEAR = 20
_DOCS = (".md", ".rst", ".adoc")
_GOOD_SHARE = 0.98


class TrialResult(StrEnum):
    """Worst first."""

    NO_COMMAND = "no_command"
    SETUP_FAILED = "setup_failed"
    NO_RESULTS = "no_results"
    STALE = "stale"  # The tests load what set-up built, so they would test the base's code.
    TOO_LONG = "too_long"  # And no part of the suite can be run by itself.
    MANY_FAILING = "many_failing"
    STATUS_ONLY = "status_only"  # The command passes, and reports no single tests.
    UNTRIED = "untried"
    WORKS = "works"


class Trial(BaseModel):
    result: TrialResult
    log: str = ""  # Of what went wrong. Set-up's starts with a line of cause.
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    files: int = 0  # Or packages or classes, where the runner names those.
    failing: list[str] = []  # The first few.
    setup_seconds: float = 0
    test_seconds: float = 0
    too_long: list[str] = []  # The suites that do not fit the time limit. Of those, only a sample is counted.
    baseline: Baseline = Baseline()

    @property
    def has_problem(self) -> bool:
        return self.result not in (TrialResult.WORKS, TrialResult.UNTRIED, TrialResult.STATUS_ONLY)

    @property
    def needs_repair(self) -> bool:
        return self.has_problem and self.result != TrialResult.TOO_LONG

    @property
    def reports_tests(self) -> bool:
        return self.result in (TrialResult.WORKS, TrialResult.MANY_FAILING)

    @property
    def is_good(self) -> bool:
        """Whether no other recipe need be tried."""
        enough = self.passed >= _GOOD_SHARE * (self.passed + self.failed)
        return self.result == TrialResult.UNTRIED or (self.result == TrialResult.WORKS and enough)

    @property
    def rank(self) -> tuple[int, int]:
        return list(TrialResult).index(self.result), self.passed


def judge(runs: Mapping[str, SuiteRun]) -> Trial:
    """What the runs of a recipe's suites, by their ids, come to."""
    outcomes = [(test, outcome) for run in runs.values() for test, outcome in run.tests.items()]
    counts = Counter(outcome for _, outcome in outcomes)
    passed, failed = counts["passed"], counts["failed"] + counts["unloadable"]
    files = {container(test) for test, _ in outcomes}
    lost = [test for test, outcome in outcomes if outcome == "unloadable" and test in files]
    silent = [run for run in runs.values() if not run.tests and run.problem != "ran no tests"]
    too_long = [name for name, run in runs.items() if run.problem == "timed out"]
    if too_long and not passed + failed:
        result = TrialResult.TOO_LONG
    elif not passed + failed:
        result = TrialResult.STATUS_ONLY if silent and all(run.passed for run in silent) else TrialResult.NO_RESULTS
    # A few tests may be red because of the very bug that is to be fixed. A file that does not load hides many.
    elif (failed >= 10 and 10 * failed > passed) or 20 * len(lost) >= len(files):
        result = TrialResult.MANY_FAILING
    else:
        result = TrialResult.WORKS
    logs = [f"`{name}` {run.problem or 'failed'}.\n{run.excerpt}" for name, run in runs.items() if not run.passed]
    failing = [test for test, outcome in outcomes if outcome in FAILING][:20]
    log = "\n".join(logs)[:8000].strip()
    return Trial(
        result=result,
        log=log,
        too_long=too_long,
        files=len(files),
        passed=passed,
        failed=failed,
        skipped=counts["skipped"],
        failing=failing,
    )


@dataclass(frozen=True)
class Recipe:
    project: Project
    environment: Environment
    trial: Trial

    def suites(self, changed: Collection[str], files: Collection[str] = ()) -> list[Suite]:
        """The suites that a change bears on. Given the repository's `files`, a long one names its nearest tests."""
        suites = suites_of(self.project, changed)
        if self.trial.test_seconds < LONG_SECONDS and not self.trial.too_long:
            return suites
        near = nearest_tests(changed, files)
        return [replace(suite.cut_to(near), too_long=suite.id in self.trial.too_long) for suite in suites]

    def cannot_test(self, changed: Iterable[str]) -> bool:
        """Whether a run would say nothing of a change to these files."""
        if self.trial.result == TrialResult.STALE:
            return not all(is_named_as_test(path) or path.lower().endswith(_DOCS) for path in changed)
        return self.trial.result in (TrialResult.SETUP_FAILED, TrialResult.TOO_LONG)


def suites_of(project: Project, changed: Collection[str] = ()) -> list[Suite]:
    """The suites of the packages that these files bear on, or with none, of all."""
    packages = affected(project, changed or [""])
    suites = [Suite(package.folder, package.test_command) for package in packages if package.test_command]
    return [replace(suite, before=project.before_tests) for suite in suites]


def nearest_tests(changed: Collection[str], files: Collection[str]) -> list[str]:
    """The changed test files, and then those that are named after a changed file or its folder."""
    tests = files_with_tests(files)
    product = [path for path in changed if path not in tests]
    by_name, by_folder = {_subject(path) for path in product}, {_subject(posixpath.dirname(path)) for path in product}
    near = [test for test in tests if test in changed] + [test for test in tests if _subject(test) in by_name - {""}]
    near = near or [test for test in tests if by_folder & {_subject(test), _subject(posixpath.dirname(test))} - {""}]
    return list(dict.fromkeys(near))[: _MOST_NEAR + len(changed)]


def _subject(path: str) -> str:
    """What a file is about: `parser` for `src/parser.ts`, `test_parser.py` and `ParserTest.java`."""
    stem = posixpath.basename(path).partition(".")[0].lower()
    return re.sub(r"^tests?[_-]?|[_-]?(tests?|spec)$", "", stem)
