import asyncio
import base64

import pytest

from autodev.app.testing.github import File
from autodev.app.testing.github.git import environment

WORKFLOW = ".github/workflows/ci.yml"
AWKWARD = {
    "a/b.txt": "Nested\n",
    "a.txt": "Sorts before the folder\n",
    'naïve "name".bin': b"\0\xff",
    "run.sh": File.executable("true\n"),
    "link": File.symlink("a.txt"),
    "vendor/lib": File.gitlink("1" * 40),
}


@pytest.fixture
def git(tmp_path, api):
    async def run(*arguments, token=None, fails=False):
        login = base64.b64encode(f"x-access-token:{token or api.token}".encode()).decode()
        process = await asyncio.create_subprocess_exec(
            *("git", "-c", f"http.extraHeader=Authorization: Basic {login}", *arguments),
            cwd=tmp_path,
            env=environment() | {"GIT_TERMINAL_PROMPT": "0"},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output = (await process.communicate())[0].decode().strip()
        assert bool(process.returncode) == fails, output
        return output

    return run


@pytest.mark.parametrize("protocol", [0, 2])
async def test_real_git_clones_what_was_written_and_finds_it_sound(api, github, git, protocol):
    api.repo = repo = github.create_repository("odd", AWKWARD, default_branch="release/1")
    signed = repo.signed_commit(repo.resolve("HEAD").tree, [repo.resolve("HEAD").sha], "Signed", github.bot)
    repo.move_branch("release/1", signed.sha)
    await git("-c", f"protocol.version={protocol}", "clone", repo.clone_url, "clone")
    await git("-C", "clone", "fsck", "--strict")
    await git("-C", "clone", "add", "--all")
    assert await git("-C", "clone", "write-tree") == signed.tree
    assert await git("-C", "clone", "branch", "--show-current") == "release/1"


async def test_git_fetches_pull_refs_and_commit_ids_under_a_former_name(repo, git):
    fork, url = repo.fork(), repo.clone_url
    older = fork.push("idea", {"idea.txt": "One"})
    newer = repo.open_pull("idea", fork=fork).push({"idea.txt": "Two"})
    repo.rename("renamed")
    await git("init", "clone")
    for wanted, commit in ((older.sha, older), ("refs/pull/1/head", newer)):
        await git("-C", "clone", "fetch", url, wanted)
        assert await git("-C", "clone", "rev-parse", "FETCH_HEAD") == commit.sha


async def test_git_needs_a_token_for_the_repository(github, repo, git):
    assert "Username" in await git("ls-remote", repo.clone_url, token="wrong", fails=True)
    assert "not found" in await git("ls-remote", github.create_repository(owner="other").clone_url, fails=True)


async def test_a_folder_becomes_a_repository(github, tmp_path):
    (folder := tmp_path / "source").mkdir()
    (folder / "run.sh").touch(0o755)
    (folder / "link").symlink_to("run.sh")
    (folder / ".git").mkdir()
    (folder / ".git/HEAD").touch()
    assert github.create_repository("copy", folder).modes("main") == {"link": "120000", "run.sh": "100755"}


async def test_only_commits_without_an_identity_are_verified(api, repo):
    plain = repo.resolve(await api.commit({"new.txt": "New"}))
    named = repo.resolve(await api.commit({"new.txt": "New"}, author={"name": "Author", "email": "a@example.com"}))
    bot = await api.get("/users/autodev[bot]")
    assert (plain.verified, named.verified) == (True, False)
    assert plain.author.email == f"{bot['id']}+autodev[bot]@users.noreply.127.0.0.1"


async def test_a_tree_swaps_files_and_folders(api, repo):
    changes = [
        {"path": "README.md", "mode": "100644", "sha": None},
        {"path": "README.md/inner", "mode": "100755", "content": ""},
        {"path": "src", "mode": "120000", "content": "README.md"},
        {"path": "src/lines.txt", "mode": "100644", "sha": None},
    ]
    tree = (await api("POST", "git/trees", {"base_tree": repo.resolve("main").tree, "tree": changes})).json["sha"]
    rows = (await api.get(f"git/trees/{tree}?recursive=1"))["tree"]
    assert {row["path"]: row["mode"] for row in rows} == {
        "README.md": "040000",
        "README.md/inner": "100755",
        "src": "120000",
    }


@pytest.mark.parametrize(
    ("entry", "status"),
    [
        ({"path": "absent", "sha": None}, 422),
        ({"path": "new", "sha": "1" * 40}, 422),
        ({"path": "new"}, 422),
        ({"path": "a/../b", "content": ""}, 422),
        ({"path": WORKFLOW, "content": ""}, 403),
    ],
)
async def test_a_wrong_tree_entry_is_refused(api, repo, entry, status):
    body = {"base_tree": repo.resolve("main").tree, "tree": [entry | {"mode": "100644"}]}
    assert (await api("POST", "git/trees", body)).status == status


async def test_refs_are_made_once_and_move_forward(api, repo):
    one, rival = await api.commit({"one.txt": ""}), await api.commit({"rival.txt": ""})
    names = ("bot/a", "bot/a", "bot", "bot/a..b")
    made = [(await api("POST", "git/refs", {"ref": f"refs/heads/{name}", "sha": one})).status for name in names]
    assert made == [201, 422, 422, 422]
    assert "not a fast forward" in (await api("PATCH", "git/refs/heads/bot/a", {"sha": rival})).text
    assert repo.branches["bot/a"] == one
    assert [(await api("DELETE", "git/refs/heads/bot/a")).status for _ in range(2)] == [204, 422]
    assert (await api("POST", "git/refs", {"ref": "refs/heads/bot", "sha": one})).status == 201


async def test_a_new_workflow_needs_its_permission(api, repo):
    body = {"ref": "refs/heads/bot", "sha": repo.fork().push("main", {WORKFLOW: "on: push"}).sha}
    assert "without `workflows` permission" in (await api("POST", "git/refs", body)).text
    await api.grant(workflows="write")
    assert (await api("POST", "git/refs", body)).status == 201


async def test_rulesets_block_the_branches_that_they_match(api, repo):
    repo.add_ruleset("*", "creation")
    repo.add_ruleset("bot/**/*", "update")
    sha = repo.branches["main"]
    assert (await api("POST", "git/refs", {"ref": "refs/heads/flat", "sha": sha})).status == 422
    assert (await api("POST", "git/refs", {"ref": "refs/heads/bot/a", "sha": sha})).status == 201
    assert "rule violations" in (await api("PATCH", "git/refs/heads/bot/a", {"sha": await api.commit({"a": ""})})).text
    assert [rule["type"] for rule in await api.get("rules/branches/bot/a")] == ["update"]


async def test_contents_and_comparisons_cope_with_awkward_files(api, repo):
    repo.push(
        "topic", AWKWARD | {"README.md": File.symlink("a.txt"), "src/lines.txt": None, "moved.txt": "line\n" * 30}
    )
    repo.push("main", {"other.txt": ""})
    assert base64.b64decode((await api.get("contents/link?ref=topic"))["content"]).startswith(b"Sorts")
    assert [entry["path"] for entry in await api.get("contents/a?ref=topic")] == ["a/b.txt"]
    assert (await api.get("contents/vendor/lib?ref=topic"))["type"] == "submodule"
    comparison = await api.get("compare/main...topic")
    files = {file["filename"]: file for file in comparison["files"]}
    assert (comparison["status"], files["moved.txt"]["previous_filename"]) == ("diverged", "src/lines.txt")
    assert (files["a/b.txt"]["patch"], "patch" in files['naïve "name".bin']) == ("@@ -0,0 +1 @@\n+Nested", False)
