"""Who is to blame for a failed check. Each row changes a few facts of a failure with no evidence and a green base."""

import pytest

from autodev.agents.evidence import Evidence
from autodev.handlers.task.blame import Blame, blame, says_more

FAILED, OUTAGE = "FAILED t.py::test_a - assert 1 == 2", "fatal: Could not resolve host"
GREEN = Evidence(head_passed=True, per_test=True)
ROWS = {
    "a failed test": ({}, Blame.OURS),
    "no log": ({"log": None, "base_log": FAILED, "evidence": GREEN}, Blame.OURS),
    "an outage": ({"log": OUTAGE}, Blame.INFRASTRUCTURE),
    "an outage long before the end": ({"log": OUTAGE + "\nstep" * 40}, Blame.OURS),
    "a test that speaks of an outage": ({"log": f"{FAILED}\n{OUTAGE}"}, Blame.OURS),
    "an outage, but the sandbox saw a test break": ({"log": OUTAGE, "evidence": Evidence(broken=["a"])}, Blame.OURS),
    "as on the base": ({"base_log": FAILED}, Blame.BASE),
    "as on the base, but a new test fails": ({"base_log": FAILED, "evidence": Evidence(new_failing=["a"])}, Blame.OURS),
    "more than on the base": ({"log": f"{FAILED}\nFAILED t.py::test_b", "base_log": FAILED}, Blame.OURS),
    "known to be flaky": ({"evidence": Evidence(flaky=["t.py::test_a"])}, Blame.FLAKY),
    "another test is flaky": ({"evidence": Evidence(flaky=["t.py::test_b"])}, Blame.OURS),
    "it passed in the sandbox": ({"evidence": GREEN}, Blame.SUSPECT),
    "only the command is known to have passed": ({"evidence": Evidence(head_passed=True)}, Blame.OURS),
    "a linter, while the tests passed": ({"log": "a.py:3: error: bad", "evidence": GREEN}, Blame.OURS),
}


@pytest.mark.parametrize(("facts", "expected"), ROWS.values(), ids=list(ROWS))
def test_blame(facts, expected):
    assert blame(**{"log": FAILED, "base_log": None, "evidence": None} | facts) == expected


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("a.py:9: error: bad", False),
        ("a.py:3: error: bad\n[... lines 4-90 ...]\nChecked 7 files", False),
        ("a.py:3: error: worse", True),
        ("b.py:3: error: bad", True),
    ],
)
def test_only_a_new_complaint_says_more_than_the_base(output, expected):
    assert says_more(output, "a.py:3: error: bad") == expected
