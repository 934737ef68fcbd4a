"""Verification from end to end in the real sandbox, with the runners that start quickly."""

import json

import pytest
import typer
from typer.testing import CliRunner

from autodev.agents.evidence import Baseline, Evidence, Suite
from autodev.agents.sandbox import NoSandbox
from autodev.app.core.errors import SetupError
from autodev.handlers.cli.verify import verify as verify_command
from support.evidence import PYTEST, Project, lists, python_sandbox
from support.git import commit, git, make_repository

UNITTEST = "python3 -m unittest discover -s tests"
BUGGY, FIXED = "def double(n):\n    return n + 2\n", "def double(n):\n    return n * 2\n"
CHECK = {"check.sh": "grep -q good state\n"}
EDITED = {"changed": [("check.sh", 1, "expectation")], "edited": [("check.sh", 1, "edited")]}


def cases(**bodies):
    methods = "".join(f"    def test_{name}(self):\n        {body}\n" for name, body in bodies.items())
    return f"import unittest\nfrom calc import double\nclass T(unittest.TestCase):\n{methods}"


TWO, THREE = "self.assertEqual(double(2), 4)", "self.assertEqual(double(3), 6)"
START = {"calc.py": BUGGY, "tests/test_calc.py": cases(two=TWO)}
FIX = {"calc.py": FIXED, "tests/test_calc.py": cases(two=TWO, three=THREE)}


@pytest.fixture
def project(tmp_path, sandbox):
    return lambda files: Project(tmp_path, sandbox, files)


async def test_a_fix_is_proven_and_later_pushes_do_not_run_the_base_again(project):
    repo, baseline = project(START), Baseline()
    evidence = await repo.verify(FIX, UNITTEST, baseline=baseline)
    assert lists(evidence) == {"fixed": ["tests/test_calc.py::T::test_three"]}
    assert (evidence.proven, evidence.per_test, evidence.still_passing, len(repo.runs)) == (True, True, 1, 6)
    assert evidence.failures == {"tests/test_calc.py::T::test_three": "AssertionError: 5 != 6"}
    assert Evidence.model_validate_json(evidence.model_dump_json()) == evidence

    stored = Baseline.model_validate_json(baseline.model_dump_json())
    again = await repo.verify({"calc.py": BUGGY + "x = 1\n"}, UNITTEST, baseline=stored)
    assert again.failing == ["tests/test_calc.py::T::test_three"]
    assert not [run for run in repo.runs if "on the base" in run]


async def test_each_test_lands_in_its_list(project):
    old = cases(two=TWO, zero="self.assertEqual(double(0), 2)", never="self.fail()")
    evidence = await project({**START, "tests/test_calc.py": old}).verify(
        {
            "calc.py": f"{FIXED}half = 1\n",
            "tests/test_more.py": cases(three=THREE, wrong="self.fail('oops')", late="from calc import half", any=TWO),
            "tests/test_half.py": "from calc import half\n" + cases(half="self.assertTrue(half)"),
        },
        f"PYTHONPATH=. {UNITTEST}",
    )
    assert lists(evidence) == {
        "fixed": ["tests/test_more.py::T::test_three"],
        "broken": ["tests/test_calc.py::T::test_zero"],
        "new": ["tests/test_half.py::T::test_half", "tests/test_more.py::T::test_late"],
        "tested": ["tests/test_half.py::T::test_half", "tests/test_more.py::T::test_late"],
        "already_failing": ["tests/test_calc.py::T::test_never"],
        "new_failing": ["tests/test_more.py::T::test_wrong"],
        "new_passing": ["tests/test_more.py::T::test_any"],
    }
    assert not evidence.proven
    assert "AssertionError: oops" in evidence.excerpt


async def test_pytest_goes_on_after_a_collection_error_and_shows_what_no_longer_runs(tmp_path):
    start = {**START, "tests/test_gone.py": "\ndef test_x(): pass\n", "tests/test_lost.py": "def test_y(): pass\n"}
    change = {
        **FIX,
        "tests/test_lost.py": "import nothing\ndef test_y(): pass\n",
        "conftest.py": "def pytest_pycollect_makeitem(name):\n    return [] if name == 'test_x' else None\n",
    }
    evidence = await Project(tmp_path, await python_sandbox(), start).verify(change, f"{PYTEST} -q")
    assert lists(evidence) == {
        "fixed": ["tests/test_calc.py::T::test_three"],
        "broken": ["tests/test_lost.py::test_y"],
        "weakened": [("tests/test_gone.py", 2, "deselected")],
    }


async def test_a_result_that_changes_on_the_second_run_proves_nothing(project, sandbox):
    class Moody:
        executes, calls, as_seen_inside = True, 0, sandbox.as_seen_inside

        async def run(self, checkout, command, **options):
            self.calls += 1
            return await sandbox.run(checkout, f"export CALL={self.calls}\n{command}", **options)

    unlucky = "import os; double(1); self.assertNotEqual(os.environ['CALL'], '{}')".format
    repo = project({**START, "tests/test_calc.py": cases(head=unlucky(1), base=unlucky(2))})
    repo.sandbox = Moody()
    evidence = await repo.verify({"calc.py": FIXED}, UNITTEST)
    assert lists(evidence) == {"flaky": ["tests/test_calc.py::T::test_base", "tests/test_calc.py::T::test_head"]}
    assert (evidence.proven, evidence.ok) == (False, True)


async def test_an_expected_value_is_weakened_only_when_changed_after_red(project):
    repo = project(START)
    repo.sandbox = NoSandbox()
    bent = {"tests/test_calc.py": cases(two=TWO.replace("4", "5"))}
    red, where = commit(repo.folder, {"calc.py": FIXED}), [("tests/test_calc.py", 5, "expectation")]
    evidence = await repo.verify(bent, UNITTEST)
    edited = {"edited": [("tests/test_calc.py", 4, "edited")]}
    assert (lists(evidence), evidence.ran) == ({"changed": where, **edited}, False)
    assert evidence.not_run == ["Nothing was run: the sandbox mode is `none`."]
    assert lists(await repo.verify({}, UNITTEST, failing_sha=red)) == {"changed": where, "weakened": where, **edited}
    assert lists(await repo.verify(FIX, UNITTEST, failing_sha=evidence.head)) == {}  # Putting it back is no weakening.

    red = git(repo.folder, "rev-parse", "HEAD")
    evidence = await repo.verify({"tests/test_calc.py": cases(two=TWO, three="pass")}, UNITTEST, failing_sha=red)
    assert lists(evidence) == {"weakened": [("tests/test_calc.py", 7, "dropped")]}


@pytest.mark.parametrize(
    ("before", "change", "expected", "runs"),
    [
        ("bad", {"state": "good"}, {"fixed": ["sh check.sh"]}, 4),
        ("good", {"state": "bad"}, {"broken": ["sh check.sh"]}, 3),
        ("bad", {"check.sh": "true"}, EDITED, 2),
        ("good", {}, {}, 1),
        ("good", {"calc.py": "", "check.sh": "python3 -c 'import calc'"}, {"new": ["sh check.sh"], **EDITED}, 6),
    ],
)
async def test_exit_status_serves_where_there_are_no_results(project, before, change, expected, runs):
    repo = project({**CHECK, "state": before})
    evidence = await repo.verify(change, "sh check.sh")
    assert (lists(evidence), len(repo.runs)) == (expected, runs)
    assert (evidence.ran, evidence.per_test, evidence.proven) == (True, False, "fixed" in expected)


@pytest.mark.parametrize(
    ("command", "timeout", "why"),
    [
        ("sleep 60", 0.1, "timed out on the head"),
        ("no-such-runner", 60, "could not start on the head"),
        ("grep -q good state || no-such-runner", 60, "could not start on the base"),
        ("python3 -m unittest", 60, "ran no tests on the head"),
    ],
)
async def test_a_run_without_a_verdict_proves_nothing(project, command, timeout, why):
    evidence = await project({"state": "bad"}).verify({"state": "good"}, command, timeout=timeout)
    assert (lists(evidence), evidence.ok, evidence.not_run) == ({}, False, [f"`{command}` {why}."])


async def test_a_command_that_fails_on_both_sides_and_names_no_test_is_no_success(project):
    evidence = await project({"state": "bad"}).verify({"state": "worse"}, "false")
    assert (lists(evidence), evidence.ok, evidence.ran) == ({"already_failing": ["false"]}, False, False)


async def test_a_base_that_is_too_slow_proves_nothing_and_is_not_stored(project, sandbox):
    class Slow:
        """The head takes most of the time that there is, and the base all of it."""

        executes, as_seen_inside = True, sandbox.as_seen_inside

        async def run(self, checkout, command, *, timeout, **options):
            is_base = checkout.commit == repo.base
            return await sandbox.run(checkout, command, timeout=0 if is_base else 60, **options)

    repo, baseline = project({"state": "bad"}), Baseline()
    repo.sandbox = Slow()
    evidence = await repo.verify({"state": "good"}, "grep -q good state || sleep 60", timeout=0.01, baseline=baseline)
    assert (lists(evidence), evidence.ok, baseline.runs) == ({}, False, {})
    assert evidence.not_run[0].endswith("timed out on the base.")


async def test_only_a_report_that_the_command_wrote_is_believed(project):
    report = '<testsuite name="s"><testcase classname="a.B" name="{}">{}</testcase></testsuite>'.format
    stale = {"stale.xml": report("stale", "<failure/>"), "touched.xml": report("touched", "")}
    repo = project({"pkg/result": report("c", "<failure/>"), **stale})
    suites = [Suite("pkg", "touch ../touched.xml; cp result out.xml"), Suite("", "test -e stale.xml")]
    evidence = await repo.verify({"pkg/result": report("c", ""), "stale.xml": None}, suites)
    assert lists(evidence) == {"fixed": ["pkg/a.B::c"], "broken": ["test -e stale.xml"]}


async def test_a_failure_that_no_test_explains_is_still_a_failure(project):
    command = f"{UNITTEST} && test ! -e lint"
    evidence = await project(START).verify({**FIX, "lint": ""}, command)
    assert (evidence.broken, evidence.proven) == ([command], False)


async def test_exiting_before_the_tests_run_is_not_a_pass(project):
    evidence = await project(START).verify({"calc.py": "import os\nos._exit(0)\n"}, UNITTEST)
    assert (evidence.ok, evidence.not_run) == (
        False,
        [f"`{UNITTEST}` reported tests on the base, but none on the head."],
    )


async def test_evidence_stays_small_for_a_large_suite(project):
    write = "seq 2000 | sed \"s|.*|<testcase name='t&'>$(cat state)</testcase>|\""
    command = f"(echo '<testsuite name=\"s\">'; {write}; echo '</testsuite>') > /tmp/r.xml"
    evidence = await project({"state": "<skipped/>"}).verify({"state": "<failure/>"}, command)
    assert (len(evidence.new_failing), evidence.totals["new_failing"]) == (100, 2000)
    assert len(evidence.model_dump_json()) < 20_000


def call(*arguments):
    cli = typer.Typer()
    cli.command()(verify_command)
    return CliRunner().invoke(cli, ["--test-command", "sh check.sh", *map(str, arguments)], catch_exceptions=False)


def test_the_command_reads_any_ref_and_leaves_the_repository_alone(tmp_path, sandbox):
    repo = make_repository(tmp_path / "repo", {**CHECK, "state": "bad"})
    git(repo, "tag", "-am", "One", "v1")
    head = commit(repo, {"state": "good"})
    commit(repo, {"state": "bad again"})
    before = {path: path.read_bytes() for path in repo.rglob("*") if path.is_file()}

    done = call("--repo", repo, "--base", "v1", "--head", head[:8], "--json")
    printed = json.loads(done.stdout)
    assert (done.exit_code, printed["proven"], printed["fixed"]) == (0, True, ["sh check.sh"])
    assert {"broken", "new", "already_failing", "changed", "weakened"} < printed.keys()
    assert "Running `sh check.sh` on the head" in done.stderr

    done = call("--repo", repo, "--base", "HEAD~1")
    assert done.exit_code == 1
    assert "Broken (pass on the base, fail on the head):\n  sh check.sh" in done.stdout
    assert before == {path: path.read_bytes() for path in repo.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("folder", "ref", "message"),
    [
        ("repo", "nope", "not a commit"),
        ("repo", "--all", "not a commit"),
        (".", "HEAD", "git repo"),
        ("x", "a", "folder"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(tmp_path, folder, ref, message):
    make_repository(tmp_path / "repo", CHECK)
    with pytest.raises(SetupError, match=message):
        call("--repo", tmp_path / folder, f"--base={ref}")


OTHER = {"tests/test_other.py": cases(zero="self.assertEqual(double(0), 2)")}


@pytest.mark.parametrize(
    ("change", "too_long", "found", "only", "whole_runs"),
    [
        (FIX, False, {"fixed": 1, "broken": 1}, [], 2),  # The head and the base. What broke is run again alone.
        (FIX, True, {"fixed": 1}, ["tests/test_calc.py"], 0),
        ({"calc.py": "double = abs\n"}, False, {"broken": 1}, ["tests/test_calc.py"], 0),
    ],
)
async def test_a_long_suite_runs_its_nearest_tests_first(project, change, too_long, found, only, whole_runs):
    repo = project(START | OTHER)
    evidence = await repo.verify(change, [Suite("", UNITTEST, only=("tests/test_calc.py",), too_long=too_long)])
    assert ({name: len(tests) for name, tests in lists(evidence).items()}, evidence.only) == (found, only)
    assert sum("(only" not in run for run in repo.runs) == whole_runs
