"""Sort tests by their outcomes on the base, without the product change, and on the head. No I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.layout import container, identity
from autodev.agents.evidence.results import FAILING, Finding, Suite, SuiteRun
from autodev.agents.languages.base.results import Outcome

Lists = defaultdict[str, list[str]]  # Test ids, by the name of a field of `Evidence`.


@dataclass
class Comparison:
    """The runs of one suite, and what they show."""

    suite: Suite
    head: SuiteRun
    base: SuiteRun | None = None
    laid: SuiteRun | None = None  # The change's tests, without its product.
    old: SuiteRun | None = None  # The base's version of the edited tests, with the change's product.
    gap: str | None = None  # Why the runs could not be compared.
    unfinished: bool = False
    lists: Lists = field(default_factory=lambda: defaultdict(list))
    failures: dict[str, str] = field(default_factory=dict)  # How each fixed test failed.
    behaviour: list[Finding] = field(default_factory=list)
    unloaded: set[str] = field(default_factory=set)  # The base's tests that lack a name on the head, and are let off.
    proving: list[Suite] = field(default_factory=list)  # What runs the fixed and the tested.

    @property
    def failing(self) -> list[str]:
        return [*self.lists["broken"], *self.lists["new_failing"]]

    def move(self, tests: Collection[str], to: str | None, *names: str) -> None:
        """Take these tests out of the lists with these names, and add them to another."""
        tests = set(tests)
        for name in names:
            if to:
                self.lists[to] += [test for test in self.lists[name] if test in tests]
            self.lists[name] = [test for test in self.lists[name] if test not in tests]


@dataclass(frozen=True)
class Edited:
    """The head's tests that the change edited, each by its `identity`."""

    tests: set[tuple[str, str]]
    told: set[tuple[str, str]]  # These passed before, and were only told a new name or what to expect now.

    @classmethod
    def of(cls, compared: Comparison, edits: Iterable[Finding], successors: Mapping[str, str]) -> "Edited":
        before = compared.base.tests if compared.base and successors else {}
        passed = {identity(test) for test, outcome in before.items() if outcome == "passed"}
        told = passed & {identity(edit.test) for edit in edits if edit.kind == "renamed"}
        altered = told | {identity(found.test) for found in compared.behaviour}
        told |= {identity(new) for old, new in successors.items() if identity(old) in altered - {identity(new)}}
        return cls(set(map(identity, successors.values())), told)


def outcome_of(test: str, run: SuiteRun, suite: Suite) -> Outcome | None:
    """What became of a test that the run was to include, or of the command, for the suite's own id."""
    if run.problem == "timed out":
        return "failed"
    if test == suite.id:
        return None if run.problem else run.status
    is_lost = run.tests.get(container(test)) in FAILING or run.partial or (not run.tests and not run.passed)
    return run.tests.get(test) or ("unloadable" if is_lost else None)


def passing(tests: Iterable[str], run: SuiteRun, suite: Suite) -> list[str]:
    return [test for test in tests if outcome_of(test, run, suite) == "passed"]


def outcomes(run: SuiteRun, suite: Suite) -> dict[str, Outcome]:
    """Each test's outcome, or the command's where only its exit status is known."""
    return run.tests or ({} if run.problem else {suite.id: run.status})


def why_no_verdict(suite: Suite, base: SuiteRun, head: SuiteRun) -> str | None:
    """Why two runs that came to an end say nothing of a change."""
    if base.tests and not head.tests and head.passed:
        return f"`{suite.id}` reported tests on the base, but none on the head."
    if {*base.tests.values()} == {*head.tests.values()} == {"unloadable"}:
        advice = "Install the project and its dependencies first, as `autodev verify --setup` does."
        return f"`{suite.id}` could load no test on the base or the head. {advice}"
    if base.status in FAILING and head.status in FAILING and not (base.tests or head.tests):
        return f"`{suite.id}` fails on the base and the head and reports no single tests, so a break would not show."
    return None


def sort_failures(suite: Suite, base: SuiteRun, head: SuiteRun, moves: Mapping[str, str]) -> Lists:
    """Sort what fails on the head. `moves` has the earlier path of each renamed file."""
    lists: Lists = defaultdict(list)
    for test, outcome in with_lost_tests(base, head).items():
        if outcome in FAILING:
            file = container(test)
            before = base.tests.get(test) or base.tests.get(moves.get(file, file) + test.removeprefix(file))
            is_broken = before == "passed"
            lists["broken" if is_broken else "already_failing" if before in FAILING else "new_failing"].append(test)
    if head.status in FAILING:  # Beside results for single tests, the command can only count against a change.
        is_worse = base.status == "passed" or (bool(base.tests) and not head.tests)
        lists["new_failing" if base.problem else "broken" if is_worse else "already_failing"].append(suite.id)
    return lists


def with_lost_tests(base: SuiteRun, later: SuiteRun) -> dict[str, Outcome]:
    """A later run's outcomes, with the tests of a file that no longer loads named in that file's place."""
    lost = {test: later.tests[container(test)] for test in base.tests if later.tests.get(container(test)) in FAILING}
    lost = {test: outcome for test, outcome in lost.items() if test not in later.tests and base.tests[test] == "passed"}
    replaced = set(map(container, lost))
    return {test: outcome for test, outcome in later.tests.items() if test not in replaced} | lost


def sort_passes(compared: Comparison, asked: Collection[str], change: ChangedFiles, edited: Edited) -> None:
    """Sort what passes on the head. `fixed` and `new` have yet to be confirmed.

    `asked` has the files that ran without the product change, or none if all did. A test that only the head's run
    names has an id that depends on the product, the time or chance. It is in no list.
    """
    suite, base, laid = compared.suite, compared.base, compared.laid
    assert base and laid
    before, ran = outcomes(base, suite), {*asked, *map(container, laid.tests)}
    altered = {found.test for found in compared.behaviour}
    for test in sorted(set(passing(outcomes(compared.head, suite), compared.head, suite)) - altered):
        is_asked = laid.finished and (not asked or container(test) in ran or not laid.tests)
        outcome = outcome_of(test, laid, suite) if is_asked else None
        if outcome is None and test not in before and container(test) in change.product:
            outcome = "unloadable"  # A test inside the product went with it.
        held = before.get(test) == "passed"
        if identity(test) in edited.told or (test == suite.id and (laid.tests or outcome not in FAILING)):
            continue
        if outcome == "failed":
            compared.lists["fixed"].append(test)
        elif held and identity(test) not in edited.tests and test != suite.id:
            compared.lists["still_passing"].append(test)
        elif outcome == "unloadable":
            compared.lists["new"].append(test)
        elif outcome == "passed" and not held:
            compared.lists["new_passing"].append(test)
    compared.move(passing(compared.lists["new_failing"], laid, suite), "broken", "new_failing")
