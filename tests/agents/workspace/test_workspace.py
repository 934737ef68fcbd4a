import asyncio
import contextlib
import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from autodev.agents.workspace import GitError, OutsideCheckout, Workspaces
from autodev.agents.workspace.git import Git
from autodev.agents.workspace.mirror import BranchExists
from support.git import Executable, Symlink, check_out, commit, git, make_checkout, make_repository, write_files

NAMES = ["a", "a/b", "a/b/c", "-rf", "x b/y z", 'q"\\', "é", "new\nline\t", ":(glob)*", "[a]"]
if os.uname().sysname == "Linux":
    NAMES.append(os.fsdecode(b"caf\xe9"))
CONTENTS = [
    b"",
    b"one\n",
    b"one\r\ntwo\r\n",
    b"a\rb\x0c\nno end ",
    b"\0\xff",
    b"\xe9\n",
    b"diff --git a b\n@@ -1 +1 @@\n",
]
trees = st.dictionaries(
    st.sampled_from(NAMES), st.sampled_from([*CONTENTS, Executable("one\n"), Symlink("a")]), max_size=7
).map(lambda files: {name: value for name, value in files.items() if not any(name.startswith(f"{f}/") for f in files)})


def read_files(folder):
    def read(path):
        if path.is_symlink():
            return Symlink(str(path.readlink()))
        return Executable(path.read_text()) if path.stat().st_mode & stat.S_IXUSR else path.read_bytes()

    paths = [path for path in folder.rglob("*") if path.name != ".git" and (path.is_symlink() or path.is_file())]
    return {str(path.relative_to(folder)): read(path) for path in paths}


async def changed(checkout):
    return [file.path for file in (await checkout.diff()).files]


def replace_files(folder, files):
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.name != ".git":
            path.unlink()
    write_files(folder, files)


@settings(derandomize=True, database=None, deadline=None, max_examples=8)
@given(trees, trees)
@example({"a": b"x"}, {"a/b": b"x"})
@example({"a/b": b"x"}, {"a": Symlink("c"), "c/b": b"y"})
@example({"a": Symlink("c")}, {"a/b": b"x"})
@example({"a": b"\0", "b": Symlink("a")}, {"a": Symlink("b"), "b": b"\0"})
@example({}, {name: CONTENTS[at % len(CONTENTS)] for at, name in enumerate(NAMES[2:])})
def test_any_change_survives_patch_restore_diff_and_entries(before, after):
    async def round_trip(folder):
        checkout = await make_checkout(folder, before)
        replace_files(checkout.path, after)
        changed = {name for name in before | after if before.get(name) != after.get(name)}
        assert {path for file in (await checkout.diff()).files for path in file.paths} == changed
        assert {entry.path: entry.deleted for entry in await checkout.entries(checkout.commit)} == {
            name: name not in after for name in changed
        }
        patch = await checkout.patch()
        await checkout.restore(b"")
        assert read_files(checkout.path) == before
        await checkout.restore(patch)
        assert read_files(checkout.path) == after
        assert await checkout.patch() == patch

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(round_trip(Path(folder)))


WRITES = [*NAMES, "a.log", "lib/stray", "__pycache__/a", ".gitignore", "x b/.gitignore"]


async def compare_looks(folder, before, patched, writes):
    repository = make_repository(folder / "origin", {"kept": "k", **before})
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    git(repository, "commit", "-m", "Add a submodule")
    workspaces = Workspaces(folder / "data")
    checkout = await check_out(workspaces, repository)
    replace_files(checkout.path, patched)
    await checkout.restore(await checkout.patch())
    assert list(checkout.resolve("lib", to_read=True).iterdir()) == []
    for name, content in [("kept", None), *writes]:
        with contextlib.suppress(OSError, OutsideCheckout):
            file = checkout.resolve(name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink() if content is None else file.write_bytes(content)
        stranger = Workspaces(workspaces.root).existing("run")
        assert (await checkout.patch(), await checkout.files()) == (await stranger.patch(), await stranger.files())


@pytest.mark.parametrize(
    ("before", "patched", "writes"),
    [
        ({}, {}, [(".gitignore", b"*.log"), ("a.log", b""), (".gitignore", None), ("lib/stray", b"")]),
        ({"a/b": b"x"}, {"a": Symlink("c"), "c/b": b"y"}, [("a/b", b"")]),
    ],
)
async def test_looking_only_where_was_written_finds_what_looking_everywhere_does(tmp_path, before, patched, writes):
    await compare_looks(tmp_path, before, patched, writes)


@pytest.mark.slow
@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(trees, trees, st.lists(st.tuples(st.sampled_from(WRITES), st.sampled_from([None, b"*.log", b"*", b""]))))
def test_no_random_writes_make_the_two_looks_differ(before, patched, writes):
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(compare_looks(Path(folder), before, patched, writes))


async def test_a_write_is_seen_whoever_makes_it(tmp_path, workspaces):
    repository = make_repository(tmp_path / "origin", {"a": "a", "b": "b", "c": "c"})
    checkout = await check_out(workspaces, repository)
    checkout.resolve("a").write_text("by name")
    assert await changed(checkout) == ["a"]
    (workspaces.existing("run").path / "b").write_text("by another holder")
    assert await changed(checkout) == ["a", "b"]
    await checkout.restore(b"")
    assert await changed(checkout) == []
    (Workspaces(workspaces.root).existing("run").path / "c").write_text("by another process")
    assert await changed(workspaces.existing("run")) == ["c"]


async def test_files_that_a_cancelled_restore_left_half_written_are_not_taken_for_work(tmp_path, monkeypatch):
    workspaces, run = Workspaces(tmp_path / "data"), Git.run
    checkout = await check_out(workspaces, make_repository(tmp_path / "origin", {"a": "a", "b": "b"}))
    checkout.resolve("a").write_text("work")
    await checkout.restore(patch := await checkout.patch())
    assert await workspaces.unsaved("run") == patch

    async def cancelled_before_writing(self, command, *arguments, **options):
        if command == "checkout-index":
            raise asyncio.CancelledError
        return await run(self, command, *arguments, **options)

    checkout.resolve("b").write_text("stray")
    monkeypatch.setattr(Git, "run", cancelled_before_writing)
    with pytest.raises(asyncio.CancelledError):
        await checkout.restore(patch)
    assert await workspaces.unsaved("run") is None


async def test_a_write_to_a_hard_link_is_seen_under_each_name(tmp_path):
    checkout = await make_checkout(tmp_path, {"a": "same", "b": "same"})
    # Behind the checkout's back, as a link that outlasted a restore would be.
    checkout.resolve("b", to_read=True).unlink()
    checkout.resolve("b", to_read=True).hardlink_to(checkout.resolve("a", to_read=True))
    checkout.resolve("a").write_text("changed")
    assert await changed(checkout) == ["a", "b"]


async def test_deleting_a_symlink_by_way_of_its_folder_is_seen(tmp_path):
    checkout = await make_checkout(tmp_path, {"a": "a", "link": Symlink("a"), "in/link": Symlink("../a")})
    (checkout.resolve("in") / "link").unlink()
    assert await changed(checkout) == ["in/link"]
    (checkout.resolve("") / "link").unlink()
    assert await changed(checkout) == ["in/link", "link"]


async def test_a_folder_swapped_for_a_symlink_to_its_own_files_is_put_back(tmp_path):
    checkout = await make_checkout(tmp_path, {"a/x": "x", "b/x": "x"})
    shutil.rmtree(checkout.path / "b")
    (checkout.path / "a").rename(checkout.path / "b")
    (checkout.path / "a").symlink_to("b")
    await checkout.restore(b"")
    assert read_files(checkout.path) == {"a/x": b"x", "b/x": b"x"}


async def test_a_diff_describes_each_file(tmp_path):
    text = "".join(f"line {number}\n" for number in range(1, 21))
    checkout = await make_checkout(tmp_path, {"edit": text, "old name": "moved\n", "run": "x", "gone": "g\n"})
    write_files(checkout.path, {"edit": text.replace("line 10\n", "ten\r\n"), "old name": None, "né w": "moved\n"})
    write_files(checkout.path, {"run": Executable("x"), "gone": None, "image": b"\0\1", "link": Symlink("edit")})
    diff = await checkout.diff()
    files = {file.path: file for file in diff.files}
    assert (files["edit"].added, files["edit"].removed, files["edit"].added_lines) == (1, 1, ((10, "ten"),))
    assert files["edit"].commentable_lines == set(range(7, 14))
    assert (files["né w"].status, files["né w"].old_path) == ("renamed", "old name")
    assert (files["run"].old_mode, files["run"].new_mode) == ("100644", "100755")
    assert (files["gone"].status, files["gone"].new_mode) == ("deleted", None)
    assert (files["image"].binary, files["image"].added_bytes) == (True, 2)
    assert files["link"].symlink_target == "edit"
    assert "rename to né w" in diff.text


async def test_ignored_files_and_caches_stay_out_but_tracked_files_never_do(tmp_path):
    checkout = await make_checkout(tmp_path, {".gitignore": "*.log\n", "kept.log": "a", "node_modules/kept": "a"})
    write_files(checkout.path, {"kept.log": None})
    assert await checkout.files() == [".gitignore", "node_modules/kept"]
    await checkout.snapshot()
    write_files(checkout.path, dict.fromkeys(["kept.log", "new.log", "new", "__pycache__/a", "node_modules/b"], "b"))
    assert {entry.path: entry.content for entry in await checkout.entries(checkout.commit)} == {
        "kept.log": b"b",
        "new": b"b",
    }


async def test_line_ends_follow_the_attributes_and_untouched_files_stay_untouched(tmp_path, workspaces):
    repository = make_repository(
        tmp_path / "origin", {"a.bat": "a\n", "old crlf.txt": "a\r\n", "mixed.bat": "a\r\nb\n"}
    )
    write_files(repository, {".gitattributes": "*.txt text\n*.bat eol=crlf\n"})
    git(repository, "add", ".gitattributes")
    git(repository, "commit", "-m", "Set line ends")
    checkout = await check_out(workspaces, repository)
    assert (checkout.path / "a.bat").read_bytes() == b"a\r\n"
    for path in checkout.path.iterdir():
        os.utime(path, (1, 1))
    assert await checkout.patch() == b""
    write_files(checkout.path, {"a.bat": "a\r\nb\r\n", "old crlf.txt": "a\r\nb\r\n"})
    await checkout.restore(await checkout.patch())
    assert [entry.content for entry in await checkout.entries(checkout.commit)] == [b"a\nb\n", b"a\r\nb\r\n"]
    earlier = await workspaces.checkout("run", checkout.mirror, git(repository, "rev-parse", "HEAD^"))
    assert (earlier.path / "a.bat").read_bytes() == b"a\n"


async def test_submodules_and_lfs_pointers_are_left_alone(tmp_path, workspaces):
    repository = make_repository(tmp_path / "origin", {".gitattributes": "*.psd filter=lfs\n", "a.psd": "size 1\n"})
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    git(repository, "commit", "-m", "Add a submodule")
    checkout = await check_out(workspaces, repository)
    assert (checkout.path / "a.psd").read_text() == "size 1\n"
    [entry] = await checkout.entries(git(repository, "rev-parse", "HEAD^"))
    assert (entry.path, entry.mode, entry.blob, entry.content) == ("lib", "160000", "1" * 40, None)
    (checkout.path / "lib").rmdir()
    assert await checkout.patch() == b""
    write_files(checkout.path, {"lib/stray": "x"})
    assert await checkout.patch() == b""
    await checkout.restore(b"")
    assert list((checkout.path / "lib").iterdir()) == []


async def test_nothing_in_the_files_or_the_users_configuration_makes_git_run_a_command(tmp_path, monkeypatch):
    run = f"touch {tmp_path}/ran"
    config = f'[core]\nfsmonitor = {run}\n[filter "x"]\nclean = {run}\n[diff "x"]\ncommand = {run}\ntextconv = {run}\n'
    checkout = await make_checkout(tmp_path, {".gitattributes": "* filter=x diff=x\n", "a": "a\n"})
    write_files(tmp_path, {".gitconfig": config})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_EXTERNAL_DIFF", run)
    (checkout.path / ".git").unlink()
    for repository in (checkout.path / "nested", checkout.path):
        repository.mkdir(exist_ok=True)
        git(repository, "init")
        write_files(repository, {".git/config": config, "a": "changed\n"})
    os.mkfifo(checkout.path / ".gitignore")
    assert [(file.path, file.new_mode) for file in (await checkout.diff()).files] == [
        ("a", "100644"),
        ("nested/a", "100644"),
    ]
    await checkout.restore(await checkout.patch())
    assert not (tmp_path / "ran").exists()


async def test_paths_are_confined_to_the_checkout(tmp_path):
    links = {"out": Symlink(str(tmp_path)), "git": Symlink(".git"), "loop": Symlink("loop"), "in": Symlink("src")}
    checkout = await make_checkout(tmp_path, {"src/a": "a", **links})
    for path in ("src/a", "./src/../src/a", "/workspace/src/a", "in/a"):
        assert checkout.resolve(path) == checkout.path / "src/a"
    assert checkout.resolve("/workspace") == checkout.resolve("") == checkout.path
    outside = [
        "..",
        "/workspace/../a",
        "/workspaces/a",
        str(checkout.path / "src"),
        "out/new",
        "loop/../out/new",
        "a\0",
    ]
    for path in [*outside, ".git", "src/.GIT/config", "git"]:
        with pytest.raises(OutsideCheckout):
            checkout.resolve(path)


async def test_a_patch_that_does_not_fit_changes_nothing(tmp_path):
    checkout = await make_checkout(tmp_path, {"a": "a\n"})
    write_files(checkout.path, {"a": "b\n"})
    with pytest.raises(GitError):
        await checkout.restore((await checkout.patch()).replace(b"\n-a\n", b"\n-z\n"))
    assert read_files(checkout.path) == {"a": b"b\n"}


async def test_a_conflicted_merge_starts_from_the_same_tree_everywhere(tmp_path, workspaces):
    repository = make_repository(tmp_path / "origin", {"both": "start\n", "dropped": "start\n"})
    git(repository, "checkout", "-b", "base")
    base = commit(repository, {"both": "theirs\n", "dropped": None, "theirs": "t\n", "kind/file": "f\n"})
    git(repository, "checkout", "main")
    commit(repository, {"both": "ours\n", "dropped": "edited\n", "kind": "k\n"})
    checkout = await check_out(workspaces, repository, merge=base)
    assert checkout.conflicts == ["both", "dropped", "kind~HEAD"]
    assert (checkout.path / "both").read_text().startswith("<" * 7 + " HEAD\nours\n")
    assert await checkout.patch() == b""
    write_files(checkout.path, {"both": "resolved\n"})
    patch, tree = await checkout.patch(), await checkout.snapshot()
    for place in (workspaces, Workspaces(tmp_path / "elsewhere")):
        again = await check_out(place, repository, merge=base, patch=patch)
        assert (again.origin, await again.snapshot()) == (checkout.origin, tree)


async def test_a_revert_undoes_a_plain_commit_or_a_merge(tmp_path, workspaces):
    repository = make_repository(tmp_path / "origin", {"a": "a\n"})
    git(repository, "checkout", "-b", "feature")
    plain = commit(repository, {"feature": "f\n"})
    git(repository, "checkout", "main")
    git(repository, "merge", "--no-ff", "feature")
    for unwanted in (plain, git(repository, "rev-parse", "HEAD")):
        checkout = await check_out(workspaces, repository, revert=unwanted)
        assert (read_files(checkout.path), checkout.conflicts) == ({"a": b"a\n"}, [])


@pytest.mark.parametrize("damage", [None, "git/index.lock", "git/index", "git/HEAD", "start.json"])
async def test_a_folder_is_reused_and_mended(tmp_path, workspaces, damage):
    repository = make_repository(tmp_path / "origin", {"same": "s", "a": "a", ".gitignore": "*.log"})
    checkout = await check_out(workspaces, repository)
    written = (checkout.path / "same").stat().st_mtime_ns
    write_files(checkout.path, {"a": "dirty", "stray": "x", "locked/a.log": "x"})
    (checkout.path / "locked").chmod(0)
    if damage:
        write_files(checkout.path.parent, {damage: "garbage"})
    commit(repository, {"b": "b"})
    checkout = await check_out(workspaces, repository)
    assert read_files(checkout.path) == {"same": b"s", "a": b"a", "b": b"b", ".gitignore": b"*.log"}
    assert damage or (checkout.path / "same").stat().st_mtime_ns == written


async def test_work_is_readable_after_a_restart_until_it_is_removed(tmp_path, workspaces):
    repository = make_repository(tmp_path / "origin", {"a": "a\n"})
    checkout = await check_out(workspaces, repository, "../run 1")
    await check_out(workspaces, repository, "live")
    write_files(checkout.path, {"locked/b": "b\n"})
    restarted = Workspaces(workspaces.root)
    assert await restarted.unsaved("../run 1") == await checkout.patch() != b""
    (checkout.path / "locked").chmod(0o500)
    await restarted.remove("../run 1")
    assert not checkout.path.parent.exists()
    assert await restarted.unsaved("../run 1") is None
    assert await restarted.unsaved("live") == b""


async def test_a_local_branch_is_added_without_disturbing_the_user(tmp_path):
    checkout, repository = await make_checkout(tmp_path, {"a": "a\n"}), tmp_path / "origin"
    write_files(repository, {"a": "the user's draft\n"})
    write_files(checkout.path, {"a": "b\n"})
    made = await checkout.commit_to("fix: é", [checkout.commit], at=1767225600)
    assert await checkout.mirror.tree(made) == await checkout.snapshot()
    for _ in range(2):
        await checkout.mirror.create_branch(repository, "autodev/fix", made)
    with pytest.raises(BranchExists):
        await checkout.mirror.create_branch(repository, "main", made)
    assert git(repository, "log", "-1", "--format=%an %at %s", "autodev/fix") == "AutoDev 1767225600 fix: é"
    assert git(repository, "status", "--short", "--branch") == "## main\n M a"


async def test_a_large_checkout_is_handed_on_with_nothing_of_its_last_task(tmp_path, monkeypatch):
    monkeypatch.setattr("autodev.agents.workspace.workspaces._LARGE_INDEX", 0)
    files = {".gitignore": b"build/\n", "kept": b"same\n", "edited": b"old\n"}
    workspaces, repository = Workspaces(tmp_path / "workspaces"), make_repository(tmp_path / "origin", files)
    first = await check_out(workspaces, repository, "first")
    kept, edited = (first.path / "kept").stat(), (first.path / "edited").stat()
    write_files(first.path, {"edited": b"new\n", "build/left": b"x", "added": b"x"})
    os.utime(first.path / "edited", ns=(edited.st_atime_ns, edited.st_mtime_ns))
    work = await first.snapshot()

    await workspaces.release("first")
    assert not workspaces.checkouts()
    assert not list(workspaces.root.rglob("left"))

    second, third = [await check_out(workspaces, repository, name) for name in ("second", "third")]
    assert read_files(second.path) == read_files(third.path) == files
    assert (second.path / "kept").stat().st_ctime_ns == kept.st_ctime_ns
    with pytest.raises(GitError):
        await second.objects.run("cat-file", "-e", work)
