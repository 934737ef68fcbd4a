"""What `autodev verify` compares."""

import json

import pytest
from typer.testing import CliRunner

from autodev.app.core.errors import SetupError
from autodev.handlers.cli import commands
from autodev.handlers.cli.comparison import Comparison, find_comparison
from support.git import commit, git, make_repository, write_files
from support.programs import need


@pytest.fixture
def repo(tmp_path):
    """On a branch of one commit, after which `main` moved on. The tag `fork` is where they part."""
    folder = make_repository(tmp_path / "repo", {"check.sh": "grep -q good state\n", "state": "bad", "old": ""})
    git(folder, "tag", "fork")
    commit(folder, {"later": ""})
    git(folder, "checkout", "-qb", "work", "fork")
    commit(folder, {".gitignore": "*.log\n"})
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_the_base_is_where_the_change_forked_from_the_default_branch(repo, tmp_path):
    fork, head = (git(repo, "rev-parse", ref) for ref in ("fork", "HEAD"))
    assert (
        await find_comparison(repo, "main", "HEAD") == await find_comparison(repo, None, None) == Comparison(fork, head)
    )

    git(repo, "branch", "master")
    with pytest.raises(SetupError, match="not clear which branch is the default"):
        await find_comparison(repo, None, None)

    git(repo, "update-ref", "refs/remotes/origin/trunk", fork)
    git(repo, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
    assert (await find_comparison(repo, None, None)).base == fork
    git(repo, "update-ref", "refs/remotes/upstream/trunk", head)
    assert (await find_comparison(repo, None, None)).base == head

    git(repo, "merge", "--no-commit", "main")
    with pytest.raises(SetupError, match="A merge is under way"):
        await find_comparison(repo, "main", None)


async def test_a_shallow_clone_is_judged_only_if_it_shows_the_fork(repo, tmp_path):
    git(tmp_path, "clone", "-q", "--depth=1", "--no-single-branch", repo.as_uri(), "shallow")
    with pytest.raises(SetupError, match="too shallow"):
        await find_comparison(tmp_path / "shallow", "origin/main", None)
    git(tmp_path / "shallow", "fetch", "-q", "--depth=1", "origin", "tag", "fork")
    assert (await find_comparison(tmp_path / "shallow", "fork", None)).base == git(repo, "rev-parse", "fork")


async def test_uncommitted_work_is_what_git_would_add(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    write_files(tmp_path, {"git/ignore": "private\n"})
    write_files(repo, {"staged.log": "", "state": "good", "sub/untracked": "", "ignored.log": "", "private": ""})
    git(repo, "add", "-f", "staged.log")
    (repo / "old").unlink()
    before = contents(repo)
    patch = (await find_comparison(repo / "sub", "main", None)).uncommitted.decode()
    changed = [line.rpartition(" b/")[2] for line in patch.splitlines() if line.startswith("diff ")]
    assert (changed, contents(repo)) == (["old", "staged.log", "state", "sub/untracked"], before)
    assert not (await find_comparison(repo, "main", "HEAD")).uncommitted


def test_the_command_judges_uncommitted_work(repo):
    need("bwrap", "bubblewrap")
    write_files(repo, {"state": "good"})
    done = CliRunner().invoke(commands, ["verify", "--repo", str(repo), "--test-command", "sh check.sh", "--json"])
    printed = json.loads(done.stdout)
    assert (done.exit_code, printed["head_passed"], printed["uncommitted"]) == (0, True, True)
    assert printed["base"] == git(repo, "rev-parse", "fork")


@pytest.mark.needs_tools
def test_a_new_dependency_is_installed_only_on_request(tmp_path, monkeypatch):
    need("bwrap", "bubblewrap"), need("npm")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    test = "require('node:test')('two', () => require('assert').equal(require('./two'), {}));".format
    manifest = {"scripts": {"test": "node --test"}}
    files = {"package.json": json.dumps(manifest), "two.js": "module.exports = 3;", "two.test.js": test("2")}
    folder = make_repository(tmp_path / "repo", files | {"vendor/pair/package.json": '{"name": "pair"}'})
    manifest["devDependencies"] = {"pair": "file:vendor/pair"}
    new_test = "require('node:test')('pair', () => require('pair/package.json'));"
    commit(folder, {"package.json": json.dumps(manifest), "two.js": "module.exports = 2;", "pair.test.js": new_test})
    command = ["verify", "--repo", str(folder), "--base", "HEAD^", "--json"]
    refused = CliRunner().invoke(commands, command)
    assert (refused.exit_code, "--setup-head" in refused.stderr) == (1, True)
    assert json.loads(CliRunner().invoke(commands, [*command, "--setup-head"]).stdout)["verdict"] == "proven"
