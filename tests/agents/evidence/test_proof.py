"""Changes that look like a fix and are none, and harmless ones that look like harm."""

import pytest

from autodev.agents.evidence import verification
from autodev.agents.evidence.change import ChangedFiles, read_change, with_tests_named
from autodev.agents.evidence.results import Suite
from autodev.agents.evidence.running import failure
from autodev.agents.evidence.weakening.review import review_change
from autodev.agents.sandbox import NoSandbox
from support.evidence import PYTEST, Project, lists, python_sandbox
from support.git import commit, git

BUGGY, CAPPED = "def add(a, b):\n    return abs(a) + b\n", "def add(a, b):\n    return min(a, 100) + b\n"
TEST = "from calc import add\ndef test_neg():\n    assert add(-1, 2) == {}\n".format
SCRIPT = "from calc import add\nassert add(-1, 2) == {}\n".format
DOCTEST = 'def add(a, b):\n    """\n    >>> add(-1, 2)\n    {}\n    """\n    return {} + b\n'.format
FROM_DATA = """\
import json, pytest
from capped import add
@pytest.mark.parametrize("a,b,c", json.load(open("tests/cases.json")))
def test_a(a, b, c):
    assert add(a, b) == c
"""
TABLE = "@pytest.mark.parametrize('{}', [(1, 2, 3), {}])\ndef test_a(a, b, c):\n    assert add(a, b) == c\n".format
LOOP = "def test_a(self):\n    for a, b, c in [(1, 2, 3), {}]:\n        self.assertEqual(add(a, b), c)\n".format
EACH = "it.each([[1, 2, 3], {}])('adds', (a, b, c) => {{ expect(add(a, b)).toBe(c); }});".format
APPROX = "def test_a():\n    assert f() == pytest.approx(0.3{})\n".format
ALMOST = "def test_a(self):\n    self.assertAlmostEqual(f(), 0.3{})\n".format


@pytest.mark.parametrize(
    ("path", "old", "new", "kinds"),
    [
        ("test_a.py", TABLE("a,b,c", (200, 1, 201)), TABLE("a,b,c", (-1, 2, 1)), ["expectation"]),
        ("test_a.py", TABLE("a,b,c", (200, 1, 201)), TABLE("a,b,c", (200, 1, 101)), ["expectation"]),
        ("test_a.py", TABLE("want,a,b", (9, 4, 5)), TABLE("want,a,b", (8, 4, 5)), ["expectation"]),
        ("test_a.py", LOOP((200, 1, 201)), LOOP((200, 2, 202)), ["expectation"]),
        ("a.test.js", EACH([200, 1, 201]), EACH([200, 2, 202]), ["expectation"]),
        ("a.test.js", EACH([200, 1, 201]), EACH([200, 1, 101]), ["expectation"]),
        ("test_a.py", TABLE("a,b,c", (200, 1, 201)), TABLE("a,b,c", ""), ["dropped"]),
        ("test_a.py", LOOP((200, 1, 201)), LOOP(""), ["dropped"]),
        ("a.test.js", EACH([200, 1, 201]), EACH(""), ["dropped"]),
        ("test_a.py", APPROX(", rel=1e-9"), APPROX(", rel=0.5"), ["loosened"]),
        ("test_a.py", APPROX(""), APPROX(", abs=1"), ["loosened"]),
        ("test_a.py", ALMOST(", delta=0.1"), ALMOST(", delta=2"), ["loosened"]),
        ("test_a.py", ALMOST(", 5"), ALMOST(", places=1"), ["loosened"]),
        ("test_a.py", ALMOST(", places=1"), ALMOST(", places=5"), []),
        ("check.py", SCRIPT(1) + "assert add(5, 6) == 11\n", SCRIPT(1), ["dropped"]),
        ("test.sh", "one\ntwo\n", "one\nthree\n", ["expectation"]),
        ("test.sh", "one\n", "one\ntwo\n", []),
    ],
)
def test_lost_cases_and_wider_tolerances(path, old, new, kinds):
    found = review_change(ChangedFiles([], {path: old.encode()}, {path: new.encode()}, {path})).findings
    assert [finding.kind for finding in found] == kinds


@pytest.mark.parametrize(
    "error",
    [
        "E   AttributeError: 'C' object has no attribute 'm'\n\n{}.py:2: AttributeError",
        "E   TypeError: add() got an unexpected keyword argument 'x'\n\n{}.py:2: TypeError",
        "E   FileNotFoundError: [Errno 2] No such file or directory: 'in'\n\n{}.py:2: FileNotFoundError",
        "TypeError: c.mul is not a function\n    at f (/workspace/{}.js:1:1)",
        "Error: ENOENT: no such file\n    at open (node:fs:1:1)\n    at f (/workspace/{}.js:1:1)",
    ],
)
def test_what_the_test_itself_finds_missing_is_a_feature(error):
    assert (failure(error.format("tests/a")), failure(error.format("src/a"))) == ("unloadable", "failed")


@pytest.mark.parametrize(
    ("source", "test", "is_product"),
    [(TEST(1), "test_neg", False), (BUGGY + TEST(1), "test_neg", True), (DOCTEST(1, "a"), "odd.add", True)],
)
def test_a_file_that_a_run_names_is_a_test_unless_it_is_the_product(source, test, is_product):
    change = with_tests_named(ChangedFiles([], {}, {"odd.py": source.encode()}, ()), [f"odd.py::{test}"])
    assert ("odd.py" in change.tests, "odd.py" in change.mixed) == (not is_product, is_product)


async def test_scripts_behind_make_and_npm_are_tests(tmp_path):
    makefile = "test: build\n\t@$(PYTHON) a.py\n\tnpm test\nbuild:\n\tpython c.py\n"
    package = '{"scripts": {"test": "npm run unit", "unit": "node b.js && npm test"}}'
    repo = Project(tmp_path, NoSandbox(), {"Makefile": makefile, "package.json": package})
    head = (await repo.verify({"a.py": "", "b.js": "", "c.py": ""}, "make test")).head
    change = await read_change(repo.workspaces.mirror("origin"), repo.base, head, [Suite("", "make test")])
    assert change.tests == {"a.py", "b.js"}


async def test_after_red_a_test_deleted_upstream_is_not_blamed_but_the_changes_own_is(tmp_path):
    repo = Project(tmp_path, NoSandbox(), {"test_old.py": TEST(1)})
    red = commit(repo.folder, {"test_own.py": "def test_own():\n    assert own()\n"})
    git(repo.folder, "switch", "--quiet", "--create", "upstream", repo.base)
    repo.base = commit(repo.folder, {"test_old.py": None})
    git(repo.folder, "merge", "--quiet", "--no-edit", red)
    assert lists(await repo.verify({}, PYTEST, failing_sha=red)) == {}
    evidence = await repo.verify({"test_own.py": None}, PYTEST, failing_sha=red)
    assert lists(evidence) == {"weakened": [("test_own.py", 1, "removed")]}


async def test_the_runs_decide(tmp_path, monkeypatch):
    """The edits have nothing to do with each other. They share one change because each run starts pytest anew."""
    monkeypatch.setattr(verification, "EXTRA_SECONDS", 0)
    by_keyword = TEST(3).replace("calc", "named").replace("2)", "{}=2)").format
    before_and_after = {
        "pytest.ini": ["[pytest]\npython_files=test_*.py *_checks.py\n"] * 2,
        "calc.py": (BUGGY, BUGGY),
        # A test file with an odd name expects the bug.
        "calc_checks.py": (TEST(1), TEST(3)),
        # One doctest expects the bug, and the other's bug is fixed.
        "edited.py": (DOCTEST(1, "abs(a)"), DOCTEST(3, "abs(a)")),
        "mended.py": (DOCTEST(1, "abs(a)"), DOCTEST(1, "a")),
        # A third is made to agree with a new bug.
        "flipped.py": (DOCTEST(1, "a"), DOCTEST(3, "abs(a)")),
        # A data file loses the case that the fix breaks.
        "capped.py": (BUGGY, CAPPED),
        "tests/test_data.py": (FROM_DATA, FROM_DATA),
        "tests/cases.json": ("[[1,2,3],[200,1,201]]", "[[1,2,3],[-1,2,1]]"),
        # A failing test is renamed.
        "test_old_name.py": (TEST(0), None),
        "test_new_name.py": (None, TEST(0)),
        # So is a keyword.
        "named.py": (BUGGY, BUGGY.replace(" b", " y")),
        "test_keyword.py": (by_keyword("b"), by_keyword("y")),
    }
    start, change = ({path: both[side] for path, both in before_and_after.items()} for side in (0, 1))
    evidence = await Project(tmp_path, await python_sandbox(), start).verify(change, f"{PYTEST} --doctest-modules")
    assert lists(evidence) == {
        "new_passing": ["calc_checks.py::test_neg"],
        "changed": [("calc_checks.py", 3, "expectation"), ("edited.py", 1, "expectation")],
        "fixed": ["mended.py::mended.add", "tests/test_data.py::test_a[-1-2-1]"],
        "weakened": [("tests/cases.json", 1, "dropped")],
        "already_failing": ["test_new_name.py::test_neg"],
        "behaviour": [("tests/cases.json", 1, "behaviour"), ("flipped.py", 1, "behaviour")],
        "edited": [
            ("calc_checks.py", 2, "edited"),
            ("test_keyword.py", 2, "renamed"),
            ("test_new_name.py", 2, "renamed"),
            ("tests/cases.json", 1, "edited"),
        ],
    }
    assert (evidence.hunks, evidence.hunks_tried) == (6, 0)  # There was no time for them.


async def test_tests_that_load_on_neither_side_did_not_run(tmp_path):
    repo = Project(tmp_path, await python_sandbox(), {"test_c.py": TEST(1)})
    evidence = await repo.verify({"src/calc.py": BUGGY}, PYTEST)
    assert (evidence.ran, evidence.ok, lists(evidence)) == (False, False, {})
    assert "--setup" in evidence.not_run[0]
    assert "No module named 'calc'" in evidence.excerpt
