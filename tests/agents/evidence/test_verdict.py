"""What a proof takes: a product change, tests that reach it, the same result every time, and the old tests."""

import itertools
import random
from types import SimpleNamespace

import pytest

from autodev.agents.evidence import Verdict, proof
from autodev.agents.evidence.change import ChangedFiles, read_change
from autodev.agents.evidence.hunks import Hunk, is_used, lines_of, read_hunks, unneeded, watched_lines
from autodev.agents.evidence.results import Suite, SuiteRun
from autodev.agents.evidence.running import failure_line
from autodev.agents.evidence.verification import softened_test
from autodev.agents.sandbox import NoSandbox
from support.evidence import Project, lists
from support.git import commit

pytestmark = pytest.mark.needs_tools

UNITTEST = "python3 -m unittest discover -s tests"
BUGGY, FIXED = "def double(n):\n    return n + 2\n", "def double(n):\n    return n * 2\n"


def cases(imports="double", **bodies):
    methods = "".join(f"    def test_{name}(self):\n        {body}\n" for name, body in bodies.items())
    return {
        "tests/test_calc.py": f"import unittest\nfrom calc import {imports}\nclass T(unittest.TestCase):\n{methods}"
    }


def ids(*names):
    return [f"tests/test_calc.py::T::test_{name}" for name in names]


TWO, THREE = "self.assertEqual(double(2), 4)", "self.assertEqual(double(3), 6)"
START = {"calc.py": BUGGY, **cases(two=TWO)}


async def change_of(tmp_path, before, after):
    repo = Project(tmp_path, NoSandbox(), before)
    head, mirror = (await repo.verify(after, [])).head, repo.workspaces.mirror("origin")
    change = await read_change(mirror, repo.base, head, [])
    return change, await read_hunks(mirror, repo.base, head, change)


async def test_fixtures_helpers_and_settings_are_not_the_product_wherever_they_lie(tmp_path):
    users = {
        "shop/cart.py": "from shop import helpers\nrender('page.html')\nopen('rates.csv')\n",
        "tests/test_cart.py": "import shop.ab_test, support, checks\nread('want.json', 'shop/sample.xml', 'cases')",
    }
    product = [
        "shop/helpers.py",
        "shop/ab_test.py",
        "shop/locale/de.po",
        "templates/page.html",
        "rates.csv",
        "bin/shop",
    ]
    tests = [
        "support.py",
        "want.json",
        "shop/sample.xml",
        "cases/1.txt",
        "fixtures/a.json",
        "stubs/a.py",
        "test_base.py",
    ]
    neither = ["README.md", "pyproject.toml", "setup.py", "docs/conf.py", ".github/a.yml", "logo.png", "vite.config.js"]
    edits = dict.fromkeys([*product, *tests, *neither], "x = 1\n") | {"checks.py": "import pytest\n"}
    change, _ = await change_of(tmp_path, users, edits)
    assert (change.product, change.tests) == ({*product}, {*tests, "checks.py"})


async def test_a_name_alone_does_not_put_a_file_on_a_side(tmp_path):
    users = {
        "src/cart.js": "",
        "tests/test_cart.py": "import test_plan, test_data, utils\nread(f'{n}.txt' for n in ['first'])\nglob('rows')",
        "tests/snapshot.test.js": "require('../src/snapshot')",
    }
    product = {"history.py", "common.py", "test_plan.py", "src/snapshot.js", "src/app.config.js"}
    tests = {"test_data.py", "utils.py", "first.txt", "src/rows/1.csv", "src/cart.test.js.snapshot", "fixtures/page.md"}
    edits = dict.fromkeys([*product, *tests, "HISTORY.txt", "docs/fixtures.md"], "x = 1\n")
    change, _ = await change_of(tmp_path, users, edits)
    assert (change.product, change.tests) == (product, tests)


async def test_undoing_hunks_leads_back_to_the_base(tmp_path):
    chance, words = random.Random(1), ["a = 1\n", "b = 2\r\n", "@@ -1 +1 @@\n", "index 1..2\n", "c\rd\n", "\n", "e"]
    before, after = ({f"{n}.txt": "".join(chance.choices(words, k=12)) for n in range(40)} for _ in range(2))
    change, hunks = await change_of(tmp_path, before, after)
    for path in change.after:
        for hunk in reversed([hunk for hunk in hunks if hunk.path == path]):
            change.after[path] = hunk.undone(change)
    assert len(hunks) > 80
    assert change.after == change.before


async def test_comments_are_no_hunks_and_a_deletion_is_watched_by_its_neighbours(tmp_path):
    old = "a = 1\n\nb = 2\n# Why.\nc = 3\nd = 4\ne = 5\n"
    new = "a = 1\n\n# Why.\nc = 3\n# More.\nd = 4\ne = 6\n"
    change, hunks = await change_of(tmp_path, {"m.py": old}, {"m.py": new})
    assert (len(hunks), watched_lines(change, hunks)) == (2, {"m.py": [1, 4, 7]})
    assert len(lines_of(b"a\rb\nc")) == 2


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        ("module.exports = { slug, half };", False),
        ("export { half };", False),
        ("exports.half = function (n) {", False),
        ("const half = (n) => {", False),
        ("  half,", False),
        ("__all__ = ['half']", False),
        ("  return n / 2;", True),
    ],
)
def test_to_load_and_export_a_function_is_not_to_use_it(line, counts):
    change = ChangedFiles([], {}, {"m.js": f"{line}\nnever();\n".encode()}, ())
    assert is_used(change, {"m.js": {1: True, 2: False}}) == counts


@pytest.mark.parametrize(
    ("trace", "line"),
    [
        (
            "E   KeyError: 1\n\nDuring handling\n\n>   f()\nE   assert 5 == 6\nE    + where\n\nt.py:2: X",
            "assert 5 == 6",
        ),
        ('Traceback:\n  File "t.py", line 2, in t\n    f()\nAssertionError: 5 != 6\n- 5\n', "AssertionError: 5 != 6"),
        ("Error: toBe\n\nExpected: \x1b[32m6\nReceived: 5\n    at f (t.js:1:1)", "Error: toBe Expected: 6 Received: 5"),
        ("x" * 900, "x" * 200),
    ],
)
def test_a_failure_is_told_in_one_line(trace, line):
    assert failure_line(trace) == line


def test_a_file_whose_name_is_not_utf8_can_be_reported():
    assert '"caf?.py"' in unneeded(Hunk("caf\udce9.py")).model_dump_json()


async def test_each_test_is_judged_by_itself_and_each_hunk_too(tmp_path, sandbox):
    cart = "class Cart:\n{}    def add(self):\n        self.items = [1]\n".format
    unused = "def unused():\n    return {}\n".format
    repo = Project(tmp_path, sandbox, START | {"calc.py": BUGGY + cart("") + unused(1)})
    tests = cases(
        "double, half, Cart",
        two=TWO,
        three=THREE,
        half="self.assertEqual(half(2), 1)",
        empty="self.assertEqual(Cart().items, [])",
        keyword="Cart().add(n=1)",
        position="Cart().add(1)",
        text="self.assertNotIn('n + 2', open('calc.py').read())",
    )
    mended = cart("    items = []  # It has no items yet.\n").replace("(self)", "(self, n=1)").replace("[1]", "[n]")
    code = f"def half(n):\n    return n // 2\n{FIXED}{mended}{unused(2)}"
    evidence = await repo.verify({"calc.py": code, **tests}, UNITTEST)
    assert lists(evidence) == {
        "fixed": ids("empty", "three"),
        "new": ids("half", "keyword", "position"),
        "tested": ids("half", "keyword", "position"),
        "unreached": ids("text"),
        "unneeded": [("calc.py", 10, "unneeded")],
        "unexecuted": [("calc.py", 10, "unexecuted")],
    }
    assert (evidence.verdict, evidence.hunks, evidence.hunks_tried) == (Verdict.PROVEN, 4, 4)


async def test_a_row_with_another_input_hides_no_regression(tmp_path, sandbox):
    rows = "for n, want in [(2, 4), {}]: self.assertEqual(double(n), want)".format
    repo = Project(tmp_path, sandbox, {"calc.py": FIXED, **cases(rows=rows((-3, -6)))})
    change = {"calc.py": FIXED.replace("n *", "abs(n) *"), **cases(rows=rows((3, 6)))}
    assert (await repo.verify(change, UNITTEST)).verdict == Verdict.BEHAVIOUR_CHANGED


async def test_a_green_test_that_must_be_edited_is_a_change_of_behaviour(tmp_path, sandbox):
    repo = Project(tmp_path, sandbox, {"calc.py": FIXED, **cases(three=THREE)})
    evidence = await repo.verify({"calc.py": BUGGY, **cases(three=THREE.replace("6", "5"))}, UNITTEST)
    [found] = evidence.behaviour
    assert (evidence.verdict, evidence.ok, evidence.fixed) == (Verdict.BEHAVIOUR_CHANGED, False, [])
    assert (evidence.still_passing, found.before, found.after) == (0, THREE, THREE.replace("6", "5"))
    assert found.description.endswith("AssertionError: 5 != 6")


@pytest.mark.parametrize(("expected", "verdict"), [(6, Verdict.UNPROVEN), (5, Verdict.BEHAVIOUR_CHANGED)])
async def test_a_rename_is_listed_and_hides_no_other_edit(tmp_path, sandbox, expected, verdict):
    repo = Project(tmp_path, sandbox, {"calc.py": FIXED, **cases(two=TWO, three=THREE)})
    change = {"calc.py": FIXED if expected == 6 else BUGGY, **cases(two=TWO, three=THREE.replace("6", str(expected)))}
    evidence = await repo.verify({path: text.replace("double", "twice") for path, text in change.items()}, UNITTEST)
    assert (evidence.verdict, len(evidence.edited)) == (verdict, 2)
    assert [found.test for found in evidence.behaviour] == (ids("three") if expected == 5 else [])


async def test_a_renamed_constant_is_no_change_of_behaviour_in_javascript(tmp_path, sandbox):
    test = "const m = require('./m');\nconst { test } = require('node:test');\n"
    test += "test('a', () => { require('assert').equal(m.MAX, 3); });\n"
    before = {"m.js": "exports.MAX = 3;\n", "m.test.js": test}
    after = {path: text.replace("MAX", "TOP") for path, text in before.items()}
    evidence = await Project(tmp_path, sandbox, before).verify(after, "node --test")
    assert lists(evidence) == {"edited": [("m.test.js", 3, "renamed")]}


async def test_a_stub_on_the_path_and_an_id_that_changes_prove_nothing(tmp_path, sandbox):
    dated = "import time\nsetattr(T, f'test_{time.time_ns()}', lambda self: None)\n"
    test = "import sys; sys.path.insert(0, 'other')\n" + cases(three=THREE)["tests/test_calc.py"] + dated
    repo = Project(tmp_path, sandbox, {"calc.py": BUGGY, "tests/test_calc.py": test})
    evidence = await repo.verify({"other/calc.py": FIXED, "calc.py": f"{BUGGY}x = 1\n"}, UNITTEST)
    assert (evidence.proven, evidence.new, evidence.new_passing, evidence.ok) == (False, ids("three"), [], True)


async def test_a_fix_for_a_hang_is_proven_without_waiting_out_the_limit(tmp_path, sandbox, monkeypatch):
    monkeypatch.setattr(proof, "HANG_SECONDS", 0.5)
    repo = Project(
        tmp_path,
        sandbox,
        START | {"calc.py": "import time\ndef double(n):\n    return time.sleep(900) if n == 3 else 4\n"},
    )
    evidence = await repo.verify({"calc.py": FIXED, **cases(two=TWO, three=THREE)}, UNITTEST, timeout=900)
    assert (evidence.proven, evidence.fixed) == (True, ids("three"))
    assert evidence.failures[ids("three")[0]].startswith("It did not end within")


@pytest.mark.parametrize(
    ("head", "base", "by_chance"), [("FFP", "PPF", True), ("F", "PF", False), ("FP", "P", False), ("FP", "F", False)]
)
async def test_a_failure_is_put_down_to_chance_only_if_both_sides_waver(
    every_repeat, monkeypatch, head, base, by_chance
):
    runs = []
    monkeypatch.setattr(proof, "time", SimpleNamespace(monotonic=lambda: 6 * len(runs)))  # As on a busy machine.

    async def run(_suite, version, **_):
        runs.append(version)
        return SuiteRun(tests={"a::b": "passed" if next(version) == "P" else "failed"})

    suite = Suite("", "test", only=("a",), tests=("a::b",))
    runner, sides = SimpleNamespace(run=run, alone=lambda *_: suite), [itertools.cycle(head), itertools.cycle(base)]
    assert bool(await proof.failing_by_chance(runner, suite, ["a::b"], sides)) == by_chance


@pytest.mark.parametrize(
    ("now", "kinds"),
    [
        ({"three": THREE, "more": TWO}, []),
        ({"two": TWO, "three": THREE.replace("6", "5")}, ["expectation"]),
        ({"two": TWO, "three": "double(3)"}, ["dropped"]),
        ({"two": TWO}, ["removed"]),
    ],
)
async def test_a_test_that_reproduced_a_bug_must_stay_as_it_was(tmp_path, now, kinds):
    repo = Project(tmp_path, NoSandbox(), cases(two=TWO, three=THREE))
    head, mirror = commit(repo.folder, cases(**now)), repo.workspaces.mirror("origin")
    await mirror.fetch(str(repo.folder), [head])
    found = await softened_test(mirror, repo.base, head, "tests/test_calc.py", "test_three")
    assert [finding.kind for finding in found] == kinds


@pytest.mark.parametrize(("odd_call", "verdict"), [(0, "fixed"), (8, "flaky"), (12, "flaky")])
async def test_a_proof_holds_six_times_on_each_side(tmp_path, sandbox, every_repeat, odd_call, verdict):
    class Moody:
        executes, calls, as_seen_inside = True, 0, sandbox.as_seen_inside

        async def run(self, checkout, command, **options):
            self.calls += 1
            return await sandbox.run(checkout, f"export CALL={self.calls}\n{command}", **options)

    repo = Project(tmp_path, Moody(), {"state": "bad"})
    command = f'grep -q good state; test "$?" = "$(test $CALL != {odd_call}; echo $?)"'
    assert lists(await repo.verify({"state": "good"}, command)) == {verdict: [command]}
    assert odd_call or [sum(side in run for run in repo.runs) for side in ("on the base", "on the head")] == [6, 6]


async def test_a_test_that_trips_over_the_files_that_it_left_still_proves_a_fix(tmp_path, sandbox, every_repeat):
    command = "mkdir out && grep -q good state"
    evidence = await Project(tmp_path, sandbox, {"state": "bad"}).verify({"state": "good"}, command)
    assert lists(evidence) == {"fixed": [command]}


async def test_only_a_cache_that_goes_by_content_outlasts_a_version(tmp_path, sandbox):
    mark = "mkdir -p .autodev-cache/go; echo >> .autodev-cache/go/runs; echo >> .autodev-cache/runs"
    command = f"{mark}; echo $(wc -l < .autodev-cache/go/runs) $(wc -l < .autodev-cache/runs); grep -q good state"
    evidence = await Project(tmp_path, sandbox, {"state": "bad"}).verify({"state": "good"}, command)
    assert evidence.failures == {command: "4 1"}
