"""Tests that ran on the base and, for all that their text shows, should still run on the head, but do not."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from autodev.agents.evidence.comparison import container
from autodev.agents.evidence.layout import has_outline
from autodev.agents.evidence.results import FAILING, Kind, SuiteRun
from autodev.agents.languages import language_of
from autodev.agents.languages.base.outline import Unit


def leaf(test: str) -> str:
    """The name or title that a test has in its source."""
    file, _, name = test.partition("::")
    if language_of(file).runner.has_titles:
        return name.rpartition(" > ")[2]
    name = name.partition("[")[0].rpartition("::")[2] if name else file
    return name.partition("/")[0] if name.startswith(("Test", "Fuzz")) else name


def vanished(
    base: SuiteRun, head: SuiteRun, successors: dict[Unit, Unit | None], edited: set[str]
) -> Iterator[tuple[str, Kind]]:
    """The tests that no longer run. `successors` says what became of the tests in the `edited` files."""
    if not head.finished or (not head.tests and not head.problem):
        return
    fresh = [test for test in head.tests if test not in base.tests]
    arrivals = Counter(leaf(test) for test in fresh if head.tests[test] != "skipped")
    newcomers = Counter(container(test) for test in fresh if head.tests[test] != "skipped")
    remaining = {(container(test), leaf(test)) for test, outcome in head.tests.items() if outcome != "skipped"}
    present = set(map(container, head.tests))
    titled = defaultdict(list)
    for old, new in successors.items():
        titled[old.leaf].append((old, new))
    for test, outcome in base.tests.items():
        file, name = container(test), leaf(test)
        if outcome not in ("passed", "failed") or "::" not in test or head.tests.get(file) in FAILING:
            continue
        if "skipped" in (head.tests.get(test), head.tests.get(file)):
            yield test, "skipped"
            continue
        # With `remaining`, only its parameters differ, and those may come from the product.
        if head.partial or arrivals[name] or (file, name) in remaining or name.startswith(("setUp", "tearDown")):
            continue
        known = [new for old, new in titled[name] if old.file == file or not _is_path(file)]
        if known and not language_of(file).runner.has_titles:
            # A test that is gone from the text has been judged there.
            is_lost = all(new and new.is_test and not arrivals[new.leaf] for new in known)
        else:  # A title may be computed, so any new test beside it is taken for its new name.
            is_whole_file = file not in present and any(new and new.file == file for new in known)
            is_lost = is_whole_file or (file not in edited and newcomers[file] <= 0)
            newcomers[file] -= 1
        if is_lost:
            yield test, "deselected"


def lost_cases(base: SuiteRun, laid: SuiteRun, head: SuiteRun) -> Iterator[tuple[str, Kind]]:
    """Cases of a remaining test that the change's tests leave out even on the base, so not for the product's sake."""
    if head.partial or laid.partial:
        return
    remaining = [{(container(test), leaf(test)) for test in run.tests} for run in (laid, head)]
    inputs = {test.rpartition("-")[0] for test in head.tests if test not in base.tests and "-" in _case(test)}
    for test, outcome in base.tests.items():
        is_gone = outcome in ("passed", "failed") and test not in laid.tests and test not in head.tests
        if is_gone and all((container(test), leaf(test)) in tests for tests in remaining):
            yield test, "expectation" if "-" in _case(test) and test.rpartition("-")[0] in inputs else "dropped"


def _case(test: str) -> str:
    return test.partition("[")[2]


def _is_path(name: str) -> bool:
    return has_outline(name) and language_of(name).runner.ids_start_with_file
