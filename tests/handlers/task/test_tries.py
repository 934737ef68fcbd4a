"""When another try is made, which one is kept, and what an agent is spared of a tool's output."""

import pytest

from autodev.agents.evidence import Evidence, Finding
from autodev.agents.roles.planner import Plan
from autodev.handlers.task import tries
from autodev.handlers.task.change import Candidate, Cursor, Proof, ReproducedBug
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.data import AuthorisedRequest, TaskData
from autodev.handlers.task.noise import new_complaints, new_failures, with_difference

EDIT = Finding(file="t.py", line=1, test="t", kind="behaviour", description="d")
PROVEN, UNPROVEN, RED = Evidence(ran=True, fixed=["t"]), Evidence(ran=True), Evidence(ran=True, broken=["t"])
BUG = ReproducedBug(test={"files": ["t.py"], "name": "t", "symptom": "s"}, commit="c", patch="p", diff="", failure="")


@pytest.mark.parametrize(
    ("kind", "bug", "keys", "made", "wanted"),
    [
        ("bug", BUG, {}, [PROVEN], False),
        ("bug", BUG, {}, [UNPROVEN], True),
        ("bug", BUG, {}, [Evidence(ran=True, fixed=["t"], behaviour=[EDIT])], False),
        ("bug", BUG, {}, [RED, RED], False),
        ("bug", BUG, {"max_tries": 1}, [RED], False),
        ("bug", BUG, {"max_tries": 3}, [RED, PROVEN], False),
        ("bug", None, {}, [UNPROVEN], False),
        ("feature", None, {}, [RED], True),
        ("docs", None, {}, [RED], False),
        ("docs", None, {"tries": 3}, [PROVEN, PROVEN], True),
        ("bug", BUG, {"tries": 3}, [Evidence()], False),
    ],
)
def test_another_try_is_made_while_none_is_proven_or_as_the_repository_asks(kind, bug, keys, made, wanted):
    plan = Plan(kind=kind, question="?")
    data = TaskData(request=AuthorisedRequest(title="t"), config=Config(**keys), plan=plan, bug=bug)
    assert tries.wants_another(data, made) == wanted


def test_a_try_leaves_money_for_the_review():
    assert [tries.allowance(spent, 10) for spent in (1, 5, 5.1)] == [7, 3, 0]


def candidate(evidence, lines, **fields):
    cursor = Cursor(purpose="code", name=str(lines), start="s", proof=Proof(evidence=evidence, suites=[]))
    return Candidate(cursor=cursor, lines=lines, **fields)


def test_the_verdict_decides_then_the_others_tests_and_then_the_size():
    large, small = candidate(PROVEN, 9), candidate(PROVEN, 5)
    others = [candidate(RED, 1), candidate(UNPROVEN, 2), candidate(PROVEN, 3, breaks_rules=True)]
    assert tries.finalists([*others, large, small]) == [large, small]
    assert tries.finalists(others) == [others[1]]
    assert [tries.best([large, small], misses) for misses in ([0, 0], [0, 1])] == [small, large]


OLD_BLOCK = "F401 `os` is unused\n --> a.py:{}:8\n  |\n{} | import os\n  |"
NEW_BLOCK = "F821 Undefined name `x`\n --> a.py:9:8\n  |\n9 | y = x\n  |"


@pytest.mark.parametrize(
    ("on_base", "output", "shown"),
    [
        ("a.py:3: error: old\n    f()\n", "a.py:4: error: old\n    f()\nb.py:1: error: new\n", "b.py:1: error: new\n"),
        ("a.ts(3,1): error TS1: x\n", "a.ts(3,1): error TS1: x\na.ts(8,1): error TS1: x\n", None),
        ("a.js\n  1:1  error  old\n", "a.js\n  2:1  error  old\n  5:3  error  new\n", "a.js\n  5:3  error  new\n"),
        (OLD_BLOCK.format(1, 1), f"{OLD_BLOCK.format(2, 2)}\n\n{NEW_BLOCK}", NEW_BLOCK),
        ("failed", "failed", None),
    ],
)
def test_a_checks_output_loses_what_the_base_has(on_base, output, shown):
    assert new_complaints(output, on_base) == (shown or output)


def test_a_test_runs_output_loses_its_dots_and_the_bases_failures():
    new = "____ test_old_too ____\nE  assert 1 == 2\n"
    output = (
        f"t.py ..F.F [ 50%]\n.....\n____ test_old ____\nE  boom\n{new}=== summary ===\nFAILED t.py::test_old - boom\n"
    )
    assert new_failures(output, ["t.py::test_old_too"], ["t.py::test_old"]) == f"{new}=== summary ===\n"


@pytest.mark.parametrize(
    ("line", "shown"),
    [("expected { a: 1, …(2) } to equal { …(3) }", 'expected "b": 2; got "b": 3'), ("expected 1 to be 2", None)],
)
def test_a_failure_whose_values_were_cut_short_shows_where_they_differ(line, shown):
    output = f'Error: {line}\n\n- Expected\n+ Received\n\n  {{\n    "a": 1,\n-   "b": 2,\n+   "b": 3,\n  }}\n\n+ other'
    assert (with_difference(line, output), with_difference(line, "")) == (shown or line, line)
