"""`autodev run`: the same steps, with no GitHub."""

import json
import shlex
import subprocess

import pytest

from autodev.app.testing.model import ScriptedModel, call, finish
from autodev.handlers.cli.local import LocalTask, run_locally
from support.git import commit, git, make_repository, write_files
from support.process import autodev
from support.programs import only_programs
from support.world import CODER, FILES, FIXER, PLANNER, done, plan, script_defaults, write

pytestmark = pytest.mark.needs_tools


@pytest.fixture
async def local(tmp_path):
    async with ScriptedModel() as model:
        script_defaults(model)
        repo, path = make_repository(tmp_path / "repo", FILES), only_programs(tmp_path / "bin", "git", "bwrap")

        async def run(*arguments, task="Fix the greeting", stdin=b"", **environ):
            environ = {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": model.url, "PATH": path} | environ
            return await autodev("run", task, "--repo", repo, *arguments, stdin=stdin, cwd=tmp_path, environ=environ)

        yield model, repo, run


@pytest.fixture
def attempt(local, tmp_path, monkeypatch):
    """A run in this process, which is quicker. It gives whether it succeeded, and the report for the terminal."""
    model, repo, _ = local
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    async def attempt(test_command, task="Fix the greeting", **options):
        environ = {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": model.url}
        result = await run_locally(LocalTask(task, repo, test_command=test_command, **options), environ)
        return result.succeeded, "\n".join(result.report)

    return attempt


async def test_the_patch_goes_to_standard_output_and_the_working_tree_is_untouched(local):
    model, repo, run = local
    write_files(repo, {"other.txt": "unsaved\n", ".env": "PASSWORD=hunter2\n"})
    model.script(PLANNER, call("search", pattern="PASSWORD"), plan())
    before = git(repo, "status", "--porcelain"), git(repo, "for-each-ref")
    ran = await run("--test-command", "sh tests/check.sh", task="Use <h1> and not <div>.")

    assert ran.code == 0, ran.err
    assert all(
        text in ran.err for text in ("uncommitted", "write_file greeting.txt", "Review: no objections", "Cost: $")
    )
    assert (git(repo, "status", "--porcelain"), git(repo, "for-each-ref")) == before
    assert "Use <h1> and not <div>." in model.requests[0].opening
    assert "No matches." in model.requests[1].latest
    command = shlex.split(ran.err.rpartition("pipe it to: ")[2])
    subprocess.run(command, input=ran.out.encode(), cwd=repo / "tests", check=True)
    assert (repo / "greeting.txt").read_text() == "hello\n"


async def test_a_branch_instead_and_a_warning_where_no_sandbox_starts(local, tmp_path):
    _, repo, run = local
    ran = await run("--branch", "fix/greeting", PATH=only_programs(tmp_path / "no-sandbox", "git"))
    assert (ran.code, ran.out, "no sandbox" in ran.err) == (0, "", True)
    assert git(repo, "show", "fix/greeting:greeting.txt").strip() == "hello"
    again = await run("--branch", "fix/greeting/again")
    assert (again.code, "already exists" in again.err) == (2, True)


async def test_tests_that_stay_red_fail_the_run_and_the_work_is_kept(local):
    model, _, run = local
    model.script(CODER, write("broken\n"), *[done()] * 4)
    model.script(FIXER, write("still broken\n"), *[done()] * 4)
    ran = await run("--test-command", "sh tests/check.sh", "--json", AUTODEV_MAX_ATTEMPTS="1")
    result = json.loads(ran.out)
    assert (ran.code, result["state"], "+still broken" in result["patch"]) == (1, "FAILED", True)
    assert "The work so far is in" in ran.err


async def test_a_question_and_a_cap_each_stop_the_run(local):
    model, _, run = local
    capped = await run("--max-cost", "0.01")
    assert (capped.code, model.requests, "budget of $0.01" in capped.err) == (1, [], True)
    model.script(PLANNER, finish(question="Which one?"))
    asked = await run()
    assert (asked.code, asked.out, "Which one?" in asked.err) == (1, "", True)


async def test_deleting_the_test_is_no_success_unless_that_is_allowed(local, attempt):
    model, repo, run = local
    upper = "def test_upper():\n    assert 'a'.upper() == 'A'\n"
    both = f"{upper}\n\ndef test_lower():\n    assert 'A'.lower() == 'b'\n"
    commit(repo, {"test_it.py": both, ".github/autodev.yml": "setup: []\n"})
    for _ in range(2):
        model.script(PLANNER, plan(files=["test_it.py"]))
        model.script(CODER, write(upper, "test_it.py"), done(), done())
    succeeded, report = await attempt("true", "Make test_lower pass", branch="fix")
    assert (succeeded, "Weakened tests:" in report, git(repo, "branch", "--list", "fix")) == (False, True, "")

    ran = await run("--test-command", "true", "--branch", "fix", "--allow-weakened-tests", task="Make test_lower pass")
    assert (ran.code, "Weakened tests:" in ran.err, git(repo, "branch", "--list", "fix")) == (0, True, "fix")
    subprocess.run(shlex.split(report.rpartition("To apply it: ")[2]), check=True)
    assert (repo / "test_it.py").read_text() == upper


@pytest.mark.parametrize("tests_wanted", [True, False])
async def test_a_failed_set_up_is_no_success_unless_no_tests_are_wanted(local, attempt, tests_wanted):
    _, repo, _ = local
    commit(repo, {".github/autodev.yml": f"setup: exit 3\nlocal_tests: {tests_wanted}"})
    succeeded, report = await attempt("sh tests/check.sh")
    assert (succeeded, "The tests were not run. The dependencies" in report) == (not tests_wanted, tests_wanted)


async def test_tests_that_give_no_result_fail_the_run_and_no_patch_is_printed(local):
    *_, run = local
    ran = await run("--test-command", "no-such-runner")
    assert (ran.code, ran.out, "no result" in ran.err) == (1, "", True), ran.err


async def test_changed_dependencies_that_were_not_installed_are_no_success(local, attempt):
    model, repo, _ = local
    commit(repo, {".github/autodev.yml": "setup: cat Gemfile", "Gemfile": "# none\n"})
    model.script(PLANNER, plan(files=["Gemfile"]))
    model.script(CODER, write("# still none\n", "Gemfile"), done(), done())
    succeeded, report = await attempt("true")
    assert (succeeded, "--allow-setup" in report, "To apply it" in report) == (False, True, True), report


async def test_neither_the_task_nor_the_patch_is_garbled(local):
    model, repo, run = local
    refused = await run(task="-", stdin=b"caf\xe9")
    assert (refused.code, "not UTF-8" in refused.err) == (2, True)
    commit(repo, {"greeting.txt": b"caf\xe9\nhelo\n"})
    model.script(CODER, call("edit_file", path="greeting.txt", old="helo", new="hello"), done())
    result = json.loads((await run("--json", task="-", stdin="Say café".encode("utf-16"))).out)
    assert (result["succeeded"], result["patch"], "Say café" in model.requests[0].opening) == (True, None, True)
    git(repo, "apply", result["patch_file"])
    assert (repo / "greeting.txt").read_bytes() == b"caf\xe9\nhello\n"
