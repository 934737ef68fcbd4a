"""`autodev run`: the same steps, with no GitHub."""

import json

import pytest

from autodev.app.testing.model import ScriptedModel, finish
from support.git import git, make_repository
from support.process import autodev
from support.programs import need
from support.world import CODER, FILES, FIXER, PLANNER, done, script_defaults, write


@pytest.fixture
async def local(tmp_path):
    need("bwrap", "bubblewrap")
    async with ScriptedModel() as model:
        script_defaults(model)
        repo = make_repository(tmp_path / "repo", FILES)

        async def run(*arguments, **environ):
            environ = {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": model.url} | environ
            return await autodev("run", "Fix the greeting", "--repo", repo, *arguments, cwd=tmp_path, environ=environ)

        yield model, repo, run


async def test_the_patch_goes_to_standard_output_and_the_working_tree_is_untouched(local):
    _, repo, run = local
    (repo / "other.txt").write_text("unsaved\n")
    before = git(repo, "status", "--porcelain"), git(repo, "for-each-ref")
    ran = await run("--test-command", "sh tests/check.sh")

    assert ran.code == 0, ran.err
    assert all(
        text in ran.err for text in ("uncommitted", "write_file greeting.txt", "Review: no objections", "Cost: $")
    )
    assert (git(repo, "status", "--porcelain"), git(repo, "for-each-ref")) == before
    (repo.parent / "out.patch").write_text(ran.out)
    git(repo, "apply", "../out.patch")
    assert (repo / "greeting.txt").read_text() == "hello\n"


@pytest.mark.sweep
async def test_a_branch_instead_and_a_warning_where_no_sandbox_starts(local, tmp_path):
    _, repo, run = local
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(need("git"))
    ran = await run("--branch", "fix/greeting", PATH=str(tmp_path / "bin"))
    assert (ran.code, ran.out, "no sandbox" in ran.err) == (0, "", True)
    assert git(repo, "show", "fix/greeting:greeting.txt").strip() == "hello"
    again = await run("--branch", "fix/greeting/again")
    assert (again.code, "already exists" in again.err) == (2, True)


@pytest.mark.sweep
async def test_tests_that_stay_red_fail_the_run_and_the_work_is_kept(local):
    model, _, run = local
    model.script(CODER, write("broken\n"), *[done()] * 4)
    model.script(FIXER, write("still broken\n"), *[done()] * 4)
    ran = await run("--test-command", "sh tests/check.sh", "--json", AUTODEV_MAX_ATTEMPTS="1")
    result = json.loads(ran.out)
    assert (ran.code, result["state"], "+still broken" in result["patch"]) == (1, "FAILED", True)
    assert "The work so far is in" in ran.err


@pytest.mark.sweep
async def test_a_question_and_a_cap_each_stop_the_run(local):
    model, _, run = local
    capped = await run("--max-cost", "0.01")
    assert (capped.code, model.requests, "budget of $0.01" in capped.err) == (1, [], True)
    model.script(PLANNER, finish(question="Which one?"))
    asked = await run()
    assert (asked.code, asked.out, "Which one?" in asked.err) == (1, "", True)
