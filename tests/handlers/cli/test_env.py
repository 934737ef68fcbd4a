"""`autodev env`, and `autodev verify` with the recipe that it finds."""

import json

import pytest
from typer.testing import CliRunner

from autodev.app.core.errors import SetupError
from autodev.handlers.cli import commands
from support.git import commit, make_repository, write_files
from support.programs import need

TEST = "echo 1..1; grep -q good state && echo 'ok 1 - is good' || echo 'not ok 1 - is good'\n"
FILES = {"Makefile": "test:\n\tsh tests/test_state.sh\n", "tests/test_state.sh": TEST, "state": "bad"}


@pytest.fixture
def repo(tmp_path, own_cache):
    need("bwrap", "bubblewrap")
    return make_repository(tmp_path / "repo", FILES)


def call(command, repo, *arguments):
    return CliRunner().invoke(commands, [command, "--repo", str(repo), *arguments], catch_exceptions=False)


def test_env_prints_each_part_with_its_source_and_what_came_of_trying_it(repo):
    printed = json.loads(call("env", repo, "--json").stdout)
    assert printed["recipe"] == [{"folder": "", "kind": "test_command", "value": "make test", "source": "convention"}]
    assert [printed["trial"][key] for key in ("result", "passed", "failed")] == ["works", 0, 1]

    write_files(repo, {".github/autodev.yml": "\ufeffsetup: echo no such package; false\r\n"})  # Not yet committed.
    assert "no such package; false  [autodev.yml]" in call("env", repo, "--no-run").stdout
    done = call("env", repo)
    assert done.exit_code == 1 and "`setup` in `.github/autodev.yml`" in done.stdout
    assert done.stdout.endswith("\nno such package\n")


def test_verify_finds_the_command_and_the_head_has_no_say_in_it(repo):
    commit(repo, {"state": "good", ".github/autodev.yml": "test_command: 'true'\n"})
    done = call("verify", repo, "--base", "HEAD~1", "--json")
    assert (done.exit_code, json.loads(done.stdout)["fixed"]) == (0, ["TAP::is good"])


def test_verify_says_why_it_cannot_run_the_tests(repo):
    commit(repo, {".github/autodev.yml": "setup: echo no such package; false\n"})
    commit(repo, {"state": "good"})
    with pytest.raises(SetupError, match=r"(?s)could not be installed.*\nno such package"):
        call("verify", repo, "--base", "HEAD~1")
