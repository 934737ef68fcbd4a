"""A checkout that is used again is exactly its commit, whatever was done in it."""

import os
import random
import subprocess
from pathlib import Path

import pytest

from autodev.agents.workspace import GitError, Workspaces
from autodev.agents.workspace.stamps import Stamps
from support.git import Executable, Symlink, check_out, commit, git, make_checkout, make_repository, write_files

FILES = {
    ".gitignore": "*.log\n",
    "same": "same\n",
    "run": Executable("run\n"),
    "link": Symlink("same"),
    "a/x": "in a\n",
    "a/deep/y": "deep\n",
    "b/x": "in b\n",
}
LATER = {"a/deep": "a file now\n", "link": None, "link/z": "z\n", "b/x": Executable("in b\n")}
MISCHIEF = [
    "cp -p a/x $OUT/was; echo 'in z' >a/x; touch -r $OUT/was a/x",
    "cp -a a/deep $OUT/folder; touch a/deep/hidden.log; touch -r $OUT/folder a/deep",
    "chmod 444 same; chmod -x run; chmod 777 a .",
    "chmod 0 a/deep b",
    "mv a c; mv b a; mv c b",
    "mv a moved; ln -s moved a",
    "rm -rf b; ln -s $OUT/outside b",
    "ln -sfn a link",
    "ln a/x $OUT/other-name",
    "rm same; mkfifo same; rm run; mkdir -p run/inside",
    "git init -q a/deep; rm .git; git init -q .",
    "echo '* eol=crlf' >.gitattributes; rm a/x",
    "rm -rf ./*",
]


def everything(folder: Path) -> dict[str, object]:
    def describe(path: Path) -> object:
        status = path.lstat()
        if path.is_symlink():
            return path.readlink()
        return status.st_mode, (path.read_bytes(), status.st_nlink) if path.is_file() else None

    return {str(path.relative_to(folder)): describe(path) for path in (folder, *folder.rglob("*"))}


@pytest.fixture
async def site(tmp_path, workspaces):
    """Does mischief in a checkout, and compares the same folder's next use with a new checkout."""
    repository = make_repository(tmp_path / "origin", FILES)
    git(repository, "rm", "-r", "a/deep")
    commits = [git(repository, "rev-parse", "HEAD"), commit(repository, LATER)]
    mirror = (await check_out(workspaces, repository)).mirror
    fresh = [everything((await workspaces.checkout(each, mirror, each)).path) for each in commits]
    write_files(tmp_path, {"outside/x": "not ours\n", "outside/more": "not ours\n"})
    outside = everything(tmp_path / "outside")

    async def reuse(script: str, *, to: int = 0, by: Workspaces = workspaces) -> None:
        folder, env = workspaces.existing("run").path, {"PATH": os.environ["PATH"], "OUT": str(tmp_path)}
        subprocess.run(["sh", "-c", script], cwd=folder, env=env, capture_output=True, check=False)
        checkout = await by.checkout("run", mirror, commits[to])
        assert everything(checkout.path) == fresh[to], script
        assert await checkout.patch() == b""
        assert everything(tmp_path / "outside") == outside

    await reuse("true")
    return reuse


async def test_nothing_that_a_command_did_is_left(site):
    for script in MISCHIEF:
        await site(script)


async def test_nor_after_several_with_another_commit_or_process(site, workspaces):
    chance, other = random.Random(18), Workspaces(workspaces.root)
    for _ in range(12):
        script = "\n".join(chance.sample([each for each in MISCHIEF if "outside" not in each], 3))
        await site(script, to=chance.randrange(2), by=chance.choice([workspaces, other]))


async def test_nor_after_a_crash_between_writing_the_files_and_stamping_them(site, workspaces, monkeypatch):
    with monkeypatch.context() as crashing, pytest.raises(ZeroDivisionError):
        crashing.setattr(Stamps, "renew", lambda _: 1 / 0)
        await site("true", to=1)
    folder = workspaces.checkouts()["run"]
    (folder / "start.json").write_text("{}")  # Or it would be thrown away as half-made.
    mirror = workspaces.mirror("origin")
    first = await mirror.git.text("rev-list", "--max-parents=0", "--all")
    checkout = await Workspaces(workspaces.root).checkout("run", mirror, first)
    assert everything(checkout.path) == everything(workspaces.existing(first).path)


@pytest.mark.parametrize("damage", ["echo garbage >../git/stamps", "rm ../git/stamps", ": >../git/stamps"])
async def test_nor_with_damaged_stamps(site, workspaces, damage):
    await site(f"{damage}; {MISCHIEF[0]}", by=Workspaces(workspaces.root))


async def test_a_file_that_changes_within_one_tick_of_a_coarse_clock_is_written_anew(site, monkeypatch):
    monkeypatch.setattr("autodev.agents.workspace.stamps.file_time", lambda _: 0)
    monkeypatch.setattr("autodev.agents.workspace.stamps._stamp", lambda path, root=None: (0, 0, 0))
    for _ in range(2):
        await site(MISCHIEF[0])


async def test_files_that_no_process_has_touched_are_not_looked_at_again(tmp_path, workspaces, monkeypatch):
    repository = make_repository(tmp_path / "origin", FILES)
    first, other = await check_out(workspaces, repository, "run"), Workspaces(workspaces.root)
    with monkeypatch.context() as blind:
        blind.delattr(Stamps, "sweep")
        second = await other.checkout("run", first.mirror, first.commit)
    second.resolve("same").write_text("edited\n")
    third = await workspaces.checkout("run", first.mirror, first.commit)
    assert third.resolve("same", to_read=True).read_text() == "same\n"


async def test_unless_they_have_lain_for_long(tmp_path, monkeypatch):
    checkout = await make_checkout(tmp_path, FILES)
    (file := checkout.resolve("same", to_read=True)).unlink()
    monkeypatch.setattr("autodev.agents.workspace.worktree._TRUSTED_SECONDS", 0)
    await checkout.restore(b"")
    assert file.exists()


async def test_a_spare_is_left_at_the_base_for_the_next_task(tmp_path, workspaces, monkeypatch):
    monkeypatch.setattr("autodev.agents.workspace.workspaces._LARGE_INDEX", 0)
    repository = make_repository(tmp_path / "origin", FILES)
    base = git(repository, "rev-parse", "HEAD")
    commit(repository, {"same": "changed\n"})
    mirror = (await check_out(workspaces, repository, "first")).mirror
    await workspaces.release("first", base)
    monkeypatch.delattr(Stamps, "sweep")
    assert ((await workspaces.checkout("next", mirror, base)).path / "same").read_text() == "same\n"


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs extended attributes")
async def test_a_folder_carries_no_attribute_to_its_next_use(tmp_path):
    checkout = await make_checkout(tmp_path, FILES)
    for name in ("", "a", "same"):
        os.setxattr(checkout.path / name, "user.note", b"from the last task")
    await checkout.restore(b"")
    assert not any("user.note" in os.listxattr(checkout.path / name) for name in ("", "a", "same"))


@pytest.mark.parametrize("name", ["..", ".git"])
async def test_a_commit_with_a_path_that_git_refuses_deletes_nothing_outside(tmp_path, name):
    checkout = await make_checkout(tmp_path, FILES)
    objects = checkout.mirror.git
    tree = await objects.text("mktree", stdin=f"040000 tree {await objects.text('mktree')}\t{name}\n".encode())
    with pytest.raises(GitError, match="invalid path"):
        await checkout._worktree.lay_out(tree)
    assert (checkout.mounts["/git"] / "index").exists()


async def test_new_reports_are_found_wherever_they_are_and_never_through_a_symlink(tmp_path):
    checkout = await make_checkout(tmp_path, {**FILES, "a/kept.xml": "", "a/old.xml": "", "b/x.xml": ""})
    write_files(checkout.path, {"out/earlier.xml": "", "out/again.xml": ""})
    since = await checkout.now()
    new = ["a/deep/new.xml", "a/kept.xml", "new/er/still.xml", "out/again.xml", "top.xml"]
    write_files(checkout.path, dict.fromkeys([*new, "node_modules/p/r.xml", "a/other.txt"], "x"))
    write_files(tmp_path, {"outside/x.xml": "secret"})
    (checkout.path / "b").rename(tmp_path / "gone")
    write_files(checkout.path, {"b": Symlink(str(tmp_path / "outside")), "l.xml": Symlink("b/x.xml")})
    os.mkfifo(checkout.path / "pipe.xml")
    assert list(map(checkout.name_of, await checkout.written_since(since, ".xml"))) == new
