"""Commits that exist on no remote, as git packs. From those any node gets back the same commits, id for id."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from autodev.agents.workspace import Mirror
from autodev.agents.workspace.git import FILE, GITLINK, Git, create_git_dir, join_records
from autodev.handlers.features.jobs.archive import BadArchive, Member, shown

_FIRST_AUTHOR = {
    "GIT_AUTHOR_NAME": "AutoDev",
    "GIT_AUTHOR_EMAIL": "autodev@localhost",
    "GIT_AUTHOR_DATE": "@1000000000 +0000",
    "GIT_COMMITTER_DATE": "@1000000000 +0000",
}
_UNKNOWN_COMMIT = "1" * 40
_PACK = ("pack-objects", "--quiet", "--revs", "--stdout")


def blob_name(commit: str) -> str:
    return f"commit/{commit}"


@contextlib.asynccontextmanager
async def temporary_folder(prefix: str) -> AsyncIterator[Path]:
    """Deleted off the event loop, since it may hold every file of an upload."""
    folder = tempfile.TemporaryDirectory(prefix=prefix)
    try:
        yield Path(folder.name)
    finally:
        await asyncio.to_thread(folder.cleanup)


@contextlib.asynccontextmanager
async def _scratch(borrowing: Mirror | None = None) -> AsyncIterator[Git]:
    async with temporary_folder("autodev-pack-") as folder:
        create_git_dir(folder, bare=True, head="ref: refs/heads/unused")
        if borrowing and (borrowing.path / "objects").is_dir():
            (folder / "objects/info/alternates").write_text(f"{borrowing.path / 'objects'}\n")
        yield Git(cwd=folder, git_dir=folder, env=_FIRST_AUTHOR, config={"core.looseCompression": "0"})


async def ignored(paths: Sequence[str], rules: Mapping[str, bytes]) -> set[str]:
    """Those that git would ignore on Windows or macOS. `rules` has each .gitignore's content by its path."""
    async with _scratch() as bare:
        (empty := bare.cwd / "empty").mkdir()
        git = replace(bare, cwd=empty, work_tree=empty, config={"core.ignoreCase": "true"})
        for number, content in enumerate([b"", *rules.values()]):
            (bare.cwd / str(number)).write_bytes(content)
        numbers = "\n".join(map(str, range(len(rules) + 1))).encode()
        blank, *blobs = (await bare.text("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=numbers)).split()
        entries = dict.fromkeys(paths, blank) | dict(zip(rules, blobs, strict=True))
        index = join_records(f"{FILE} {blob}\t{path}" for path, blob in entries.items())
        await bare.run("update-index", "-z", "--index-info", stdin=index)
        # git reads the rules of such entries from the index, so no name of the archive reaches the file system.
        await git.run("update-index", "-z", "--skip-worktree", "--stdin", stdin=await bare.run("ls-files", "-z"))
        return set(await git.records("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")) & set(paths)


async def first_commit(files: Sequence[Member], submodules: Sequence[str] = ()) -> tuple[str, bytes]:
    """A commit of these files, and its pack. With no work tree, no attribute or ignore rule has a say."""
    async with _scratch() as git:
        contents = "\n".join(str(each.content) for each in files).encode()
        blobs = (await git.text("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=contents)).split()
        index = join_records(f"{each.mode} {blob}\t{each.path}" for each, blob in zip(files, blobs, strict=True))
        index += join_records(f"{GITLINK} {_UNKNOWN_COMMIT}\t{path}" for path in submodules)
        await git.run("update-index", "-z", "--index-info", stdin=index)
        if skipped := {each.path for each in files} - set(await git.records("ls-files", "-z")):
            raise BadArchive(f"git does not allow the path {shown(min(skipped))}.")
        commit = await git.text("commit-tree", "-m", "Upload", await git.text("write-tree"))
        return commit, await git.run(*_PACK, "--window=0", stdin=f"{commit}\n".encode())


async def pack(mirror: Mirror, commit: str, parent: str) -> bytes:
    async with _scratch(mirror) as git:
        return await git.run(*_PACK, stdin=f"{commit}\n^{parent}\n".encode())


async def restore(mirror: Mirror, commit: str, packed: bytes) -> None:
    """The commit's parent must be in the mirror."""
    async with _scratch(mirror) as git:
        await git.run("index-pack", "--stdin", stdin=packed)
        await mirror.fetch(str(git.cwd), [commit])
