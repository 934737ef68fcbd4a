"""`autodev run`: the same steps, with no GitHub."""

import json
import shlex
import subprocess

import pytest

from autodev.app.testing.model import ScriptedModel, call, finish
from support.git import commit, git, make_repository, write_files
from support.process import autodev
from support.programs import need
from support.world import CODER, FILES, FIXER, PLANNER, done, plan, script_defaults, write


@pytest.fixture
async def local(tmp_path):
    need("bwrap", "bubblewrap")
    async with ScriptedModel() as model:
        script_defaults(model)
        repo = make_repository(tmp_path / "repo", FILES)

        async def run(*arguments, task="Fix the greeting", stdin=b"", **environ):
            environ = {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": model.url} | environ
            return await autodev("run", task, "--repo", repo, *arguments, stdin=stdin, cwd=tmp_path, environ=environ)

        yield model, repo, run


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
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(need("git"))
    ran = await run("--branch", "fix/greeting", PATH=str(tmp_path / "bin"))
    assert (ran.code, ran.out, "no sandbox" in ran.err) == (0, "", True)
    assert git(repo, "show", "fix/greeting:greeting.txt").strip() == "hello"
    again = await run("--branch", "fix/greeting/again")
    assert (again.code, "already exists" in again.err) == (2, True)


@pytest.mark.long
async def test_tests_that_stay_red_fail_the_run_and_the_work_is_kept(local):
    model, _, run = local
    model.script(CODER, write("broken\n"), *[done()] * 4)
    model.script(FIXER, write("still broken\n"), *[done()] * 4)
    ran = await run("--test-command", "sh tests/check.sh", "--json", AUTODEV_MAX_ATTEMPTS="1")
    result = json.loads(ran.out)
    assert (ran.code, result["state"], "+still broken" in result["patch"]) == (1, "FAILED", True)
    assert "The work so far is in" in ran.err


@pytest.mark.long
async def test_a_question_and_a_cap_each_stop_the_run(local):
    model, _, run = local
    capped = await run("--max-cost", "0.01")
    assert (capped.code, model.requests, "budget of $0.01" in capped.err) == (1, [], True)
    model.script(PLANNER, finish(question="Which one?"))
    asked = await run()
    assert (asked.code, asked.out, "Which one?" in asked.err) == (1, "", True)


@pytest.mark.long
@pytest.mark.parametrize("flags", [(), ("--allow-weakened-tests",)])
async def test_deleting_the_test_is_no_success_unless_that_is_allowed(local, flags):
    model, repo, run = local
    upper = "def test_upper():\n    assert 'a'.upper() == 'A'\n"
    commit(repo, {"test_it.py": f"{upper}\n\ndef test_lower():\n    assert 'A'.lower() == 'b'\n"})
    model.script(PLANNER, plan(files=["test_it.py"]))
    model.script(CODER, write(upper, "test_it.py"), done(), done())
    ran = await run("--test-command", "true", "--branch", "fix", *flags, task="Make test_lower pass")
    assert (ran.code, "WEAKENED" in ran.err) == (0 if flags else 1, True)
    assert bool(git(repo, "branch", "--list", "fix")) == bool(flags)
    if not flags:
        subprocess.run(shlex.split(ran.err.rpartition("To apply it: ")[2]), check=True)
        assert (repo / "test_it.py").read_text() == upper


@pytest.mark.long
@pytest.mark.parametrize(("command", "said"), [("false", "Tests still fail"), ("no-such-runner", "no result")])
async def test_tests_that_never_pass_fail_the_run(local, command, said):
    *_, run = local
    ran = await run("--test-command", command)
    assert (ran.code, ran.out, said in ran.err) == (1, "", True), ran.err


@pytest.mark.long
@pytest.mark.parametrize(("config", "code"), [("setup: exit 3", 1), ("setup: exit 3\nlocal_tests: false", 0)])
async def test_a_failed_set_up_is_no_success_unless_no_tests_are_wanted(local, config, code):
    _, repo, run = local
    commit(repo, {".github/autodev.yml": config})
    ran = await run("--test-command", "sh tests/check.sh")
    assert (ran.code, "The tests were not run. The dependencies" in ran.err) == (code, bool(code)), ran.err


@pytest.mark.long
async def test_changed_dependencies_that_were_not_installed_are_no_success(local):
    model, repo, run = local
    commit(repo, {".github/autodev.yml": "setup: cat requirements.txt", "requirements.txt": "# none\n"})
    model.script(PLANNER, plan(files=["requirements.txt"]))
    model.script(CODER, write("# still none\n", "requirements.txt"), done(), done())
    ran = await run("--test-command", "true")
    assert (ran.code, "--allow-setup" in ran.err, "To apply it" in ran.err) == (1, True, True), ran.err


@pytest.mark.long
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
