"""Sort one suite's tests by how they fare on the base and on the head."""

from collections import defaultdict
from collections.abc import Mapping

from autodev.agents.evidence.results import FAILING, Suite, SuiteRun
from autodev.agents.languages.base.results import Outcome

Sorted = defaultdict[str, list[str]]  # Test ids, by the name of a field of `Evidence`.


def compare(suite: Suite, base: SuiteRun, overlaid: SuiteRun, head: SuiteRun, moves: Mapping[str, str]) -> Sorted:
    """Sort tests into the lists of `Evidence`. `overlaid` is the base with the head's tests; `moves` has renames."""
    lists: Sorted = defaultdict(list)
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


def set_flaky_aside(lists: Sorted, name: str, suite: Suite, again: SuiteRun) -> None:
    """Move to `flaky` the tests listed under `name` that pass in `again`, a repeat of the run in which they failed."""
    passing = {test for test, outcome in again.tests.items() if outcome == "passed"}
    if again.status == "passed" and not again.problem:
        passing.add(suite.id)
    lists["flaky"] += [test for test in lists[name] if test in passing]
    lists[name] = [test for test in lists[name] if test not in passing]


def container(test: str) -> str:
    """The file, package or class that a test belongs to."""
    return test.partition("::")[0]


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
