"""What counts as a bug's failing test, and the search for the commit that broke it."""

import pytest

from autodev.agents.evidence.reproduction import ReproductionRun, bisect
from autodev.agents.evidence.results import SuiteRun
from autodev.agents.roles.reproducer import FailingTest, judge

OUTCOMES = {"F": "failed", "p": "passed", "?": "void"}


@pytest.mark.parametrize(
    ("history", "found"),
    [
        ("F", None),
        ("Fp", (1, 0)),
        ("FFFF", None),
        ("FFF????", None),
        ("FFp?????", (2, 1)),
        ("FFF?pppppp", (4, 2)),
        ("F" * 700 + "p" * 3000, (700, 699)),
        ("F" * 30 + "p" * 10 + "?" * 200, (30, 29)),
    ],
    ids=lambda value: str(value)[:12],
)
async def test_bisect_finds_the_last_good_and_the_first_bad_commit_in_few_runs(history, found):
    tried = []

    async def attempt(commit):
        tried.append(commit)
        return ReproductionRun(OUTCOMES[history[commit]])

    assert await bisect(attempt, range(len(history))) == found
    assert len(set(tried)) == len(tried) <= 17


@pytest.mark.parametrize(
    ("run", "outcome"),
    [
        (SuiteRun(tests={"t.py::test_sum": "failed"}, excerpt="AssertionError: 0  !=\n2"), "failed"),
        (SuiteRun(status="failed", excerpt="0 != 2"), "failed"),
        (SuiteRun(tests={"t.py::test_sum": "failed"}, excerpt="No such file"), "void"),
        (SuiteRun(tests={"t.py::test_sum": "passed", "t.py::test_other": "failed"}, excerpt="0 != 2"), "passed"),
        (SuiteRun(tests={"t.py::test_other": "failed"}, excerpt="0 != 2"), "void"),
        (SuiteRun(tests={"t.py::test_sum": "unloadable"}, excerpt="0 != 2"), "void"),
        (SuiteRun(tests={"t.py::test_sum": "skipped"}), "void"),
        (SuiteRun(problem="timed out"), "void"),
    ],
)
def test_only_the_named_test_failing_with_its_symptom_counts(run, outcome):
    assert judge(FailingTest(files=["t.py"], name="test_sum", symptom="0 != 2"), run).outcome == outcome


def test_a_reproduction_ends_with_its_own_failure_and_leaves_out_what_passed():
    output = "=== RUN   TestA\n--- PASS: TestA (0.00s)\nFAIL"
    run = SuiteRun(tests={"m::TestSum": "failed"}, failures={"m::TestSum": "got 0"}, excerpt=output)
    told = judge(FailingTest(files=["m_test.go"], name="TestSum", symptom="got 0"), run).output
    assert told == "FAIL\nm::TestSum: got 0"
