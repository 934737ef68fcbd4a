import asyncio
import base64

import pytest
from aiohttp import web

from autodev.agents.workspace import GitError, MissingRef
from support.git import Symlink, commit, git, make_repository, write_files

MAIN = "refs/heads/main"


@pytest.fixture
def repository(tmp_path):
    return make_repository(
        tmp_path / "origin", {"docs/AGENTS.md": "Be kind.\n", "CLAUDE.md": Symlink("docs/AGENTS.md")}
    )


@pytest.fixture
def mirror(workspaces):
    return workspaces.mirror("octo/repo")


@pytest.fixture
async def remote(aiohttp_server, monkeypatch):
    """A server that records each request and redirects it."""
    for name in ("http_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    requests = []

    async def redirect(request):
        requests.append(request)
        raise web.HTTPFound("/elsewhere")

    app = web.Application()
    app.router.add_get("/{path:.*}", redirect)
    return str((await aiohttp_server(app)).make_url("")), requests


async def test_history_and_files_are_read_without_a_checkout(repository, mirror):
    first, second = git(repository, "rev-parse", "HEAD"), commit(repository, {"out": Symlink("../a")}, "Second")
    assert not await mirror.has(first)
    assert await mirror.fetch(str(repository), [MAIN, first], None) == [second, first]
    assert await mirror.has(first)
    assert await mirror.files(first) == ["CLAUDE.md", "docs/AGENTS.md"]
    assert await mirror.read(second, "CLAUDE.md", 7) == b"Be kind"
    for path in ("absent", "docs", "docs/", "out", "*.md", "/CLAUDE.md"):
        assert await mirror.read(second, path, 100) is None
    assert await mirror.merge_base(first, second) == first
    assert (await mirror.is_ancestor(first, second), await mirror.is_ancestor(second, first)) == (True, False)
    assert (await mirror.parents(second), await mirror.parents(first)) == ([first], [])
    assert await mirror.subjects(second, 5) == ["Second", "Start"]
    assert [file.path for file in (await mirror.diff(first, second)).files] == ["out"]


@pytest.mark.parametrize("listed", [False, True])
async def test_a_file_is_found_by_its_whole_name_whether_or_not_the_tree_was_listed(repository, mirror, listed):
    head = commit(repository, {"a\tb": "tab", "c.d": "dot", "é/f": "deep"})
    await mirror.fetch(str(repository), [MAIN], None)
    if listed:
        await mirror.files(head)
    expected = {"a\tb": b"tab", "c.d": b"dot", "é/f": b"deep", "CLAUDE.md": b"Be kind.\n"}
    expected |= dict.fromkeys(["a", "b", "c..", "é", "f"])
    assert {path: await mirror.read(head, path, 100) for path in expected} == expected


@pytest.mark.parametrize("ref", ["refs/heads/absent", "1" * 40, "refs/heads/*", "a:b"])
async def test_a_missing_ref_is_told_apart(repository, mirror, ref):
    with pytest.raises(MissingRef):
        await mirror.fetch(str(repository), [MAIN, ref], None)


async def test_concurrent_fetches_follow_rewritten_and_deleted_branches(repository, mirror):
    [old] = await mirror.fetch(str(repository), [MAIN], None)
    git(repository, "commit", "--amend", "-m", "Rewritten")
    git(repository, "branch", "-m", "main/next")
    results = await asyncio.gather(*(mirror.fetch(str(repository), [f"{MAIN}/next"], None) for _ in range(4)))
    assert results == [[git(repository, "rev-parse", "HEAD")]] * 4
    assert await mirror.has(old)
    with pytest.raises(MissingRef):
        await mirror.fetch(str(repository), [MAIN], None)


async def test_a_killed_fetch_is_recovered_from(repository, mirror):
    await mirror.fetch(str(repository), [MAIN], None)
    head = commit(repository, {"a": "a"})
    write_files(mirror.path, {f"{ref}.lock": "" for ref in mirror.path.glob("refs/*/*")} | {"shallow.lock": ""})
    loose = f"objects/{head[:2]}/{head[2:]}"
    write_files(mirror.path, {loose: (repository / ".git" / loose).read_bytes()})
    assert not await mirror.has(head)
    assert await mirror.fetch(str(repository), [head, MAIN], None) == [head, head]
    assert await mirror.read(head, "a", 10) == b"a"


async def test_a_linked_worktree_of_a_shallow_clone_is_a_source(tmp_path, repository, workspaces, mirror):
    commit(repository, {"a": "a"})
    git(tmp_path, "clone", "--depth=1", repository.as_uri(), "shallow")
    git(tmp_path / "shallow", "worktree", "add", "../linked")
    head = commit(tmp_path / "linked", {"b": "b"})
    assert await mirror.fetch(str(tmp_path / "linked"), ["HEAD"], None) == [head]
    checkout = await workspaces.checkout("run", mirror, head)
    write_files(checkout.path, {"c": "c"})
    made = await checkout.commit_to("Add c", [head])
    await mirror.create_branch(tmp_path / "linked", "done", made)
    assert git(tmp_path / "shallow", "show", "done:c") == "c"


async def test_the_token_goes_to_its_url_as_a_header_and_nowhere_else(mirror, remote):
    url, requests = remote
    with pytest.raises(GitError) as raised:
        await mirror.fetch(f"{url}/octo/repo.git", [MAIN], "t0ken")
    basic = base64.b64encode(b"x-access-token:t0ken").decode()
    assert [request.headers["Authorization"] for request in requests] == [f"Basic {basic}"]
    assert not isinstance(raised.value, MissingRef)
    traces = str(raised.value) + "".join(path.read_text() for path in mirror.path.rglob("*") if path.is_file())
    assert "t0ken" not in traces
    assert basic not in traces


async def test_the_operators_proxy_is_used(mirror, remote, monkeypatch, unused_tcp_port):
    url, requests = remote
    monkeypatch.setenv("http_proxy", url)
    with pytest.raises(GitError):
        await mirror.fetch(f"http://127.0.0.1:{unused_tcp_port}/repo.git", [MAIN], "t0ken")
    assert [request.url.port for request in requests] == [unused_tcp_port]
