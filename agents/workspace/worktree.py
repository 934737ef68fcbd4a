"""Move content between git trees and a folder of untrusted files.

    files/    the work tree; its `.git` is a pointer that git on the host never reads
    git/      the git dir, out of the sandbox's reach
    mirror    a symlink to the mirror's objects

Both links are relative, so the same layout works in the sandbox at other paths. Between calls the index holds the
origin, so a snapshot depends on the files alone and not on earlier snapshots.

Looking at every file of a large repository is slow, so a worktree remembers where its files can differ from the origin.
That holds as long as it hears of each write first, through `touch`. Once a sandbox has had the folder, any file can,
until the files are laid out anew. That writes only those whose stamps do not show them to be right, and looks at none
if the same tree was just laid out and no process has touched it.
"""

import asyncio
import contextlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from autodev.agents.languages import every
from autodev.agents.sandbox_paths import BUILD_CACHE
from autodev.agents.workspace.diff import parse_raw, raw_changes
from autodev.agents.workspace.folders import delete, delete_unsafe_files, make_like
from autodev.agents.workspace.git import (
    ATTRIBUTES,
    GITLINK,
    Answers,
    Git,
    GitError,
    create_git_dir,
    join_records,
    split_records,
    write_atomically,
)
from autodev.agents.workspace.locks import run_uninterrupted
from autodev.agents.workspace.stamps import Stamps

START = "start.json"  # Written last and removed first: a folder without it is half-made.
TOOL_CACHES = (*every(lambda language: language.tool_caches), ".DS_Store", f"/{BUILD_CACHE}/")
_NORMALISED = (":(attr:text)", ":(attr:!text eol=lf)", ":(attr:!text eol=crlf)")
_STATUS = (
    *("status", "--porcelain", "-z", "--no-renames"),
    *("--untracked-files=all", "--ignored=matching", "--ignore-submodules=all"),
)
_MOST_SUSPECTS = 100
_MOST_UNNOTED = 20
_TRUSTED_SECONDS = 600  # In a folder that lies for longer, the host may have cleaned up.


def is_tool_cache(path: str) -> bool:
    return any(fnmatchcase(part, cache.strip("/")) for part in path.split("/") for cache in TOOL_CACHES)


@dataclass(frozen=True)
class SetupFiles:
    """What set-up's cache has put into a checkout. None of that is part of the change."""

    file: Path

    def read(self) -> tuple[str, list[str]]:
        """Which cache they came from, and the files and folders."""
        source, *paths = json.loads(self.file.read_bytes()) if self.file.exists() else [""]
        return source, paths

    def write(self, source: str, paths: list[str]) -> None:
        write_atomically(self.file, json.dumps([source, *paths]).encode())

    def predates(self, file: Path) -> bool:
        """Whether `file` has been written since. A copy from the cache keeps the time at which set-up made it."""
        return file.lstat().st_mtime_ns >= self.file.stat().st_mtime_ns

    def forget(self) -> None:
        self.file.unlink(missing_ok=True)


class Worktree:
    def __init__(self, folder: Path) -> None:
        self.files = folder / "files"
        self.git_dir = folder / "git"
        self.borrowed = folder / "mirror"
        self.start = folder / START
        self.generated = SetupFiles(self.git_dir / "generated")
        self.stamps = Stamps(self.files, self.git_dir / "stamps")
        self._kept_list = self.git_dir / "kept"  # On disk, since another process may save the change.
        self._untouched = self.git_dir / "untouched"  # The tree that was laid out, until any process touches it.
        self.submodules: list[str] = []
        self.ignored: list[str] = []  # The files and folders that the last look for changes left out.
        self.git = Git(cwd=self.files, git_dir=self.git_dir, work_tree=self.files)
        # Trees are compared with no work tree, so nothing in the files has a say.
        self.objects = replace(self.git, cwd=self.git_dir, work_tree=self.git_dir)
        self.lock = asyncio.Lock()
        self._suspects: set[str] | None = None  # With None, any file may differ, and the folder may hold unsafe files.
        self._snapshot: str | None = None
        self.touches = 0
        self.last_patch = "", b"", ""  # An origin, a patch, and the snapshot that it was made from.

    def touch(self, path: str | None = None) -> None:
        """Say that this file or folder, or else anything at all, is about to be written."""
        suspects = self._suspects
        self.forget()
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            self._untouched.unlink()
        if path is not None and suspects is not None:
            suspects.add(path)
            self._suspects = suspects

    def forget(self) -> None:
        """Drop what this process remembers of the files, since another may have worked here."""
        self._suspects = self._snapshot = None
        self.touches += 1

    def share_answers(self, answers: Answers) -> None:
        """Ask git nothing about a tree that it has told the mirror, or another of its checkouts."""
        self.objects = replace(self.objects, answers=answers)

    def keep(self, paths: Iterable[str]) -> None:
        """Count these files as part of the change even if git ignores them."""
        known = self._kept()
        if new := {path for path in paths if "\0" not in path} - known:
            write_atomically(self._kept_list, join_records(known | new))
            self._snapshot = None

    def prepare(self, mirror: Path, commit: str) -> None:
        """Write everything but the index, the stamps, the objects and the files anew, which also clears stale locks."""
        self.forget()
        self.git_dir.mkdir(parents=True, exist_ok=True)
        for entry in self.git_dir.iterdir():
            if entry.name not in ("index", "stamps", "objects", self._untouched.name):
                delete(entry)
        create_git_dir(self.git_dir, bare=False, head=commit)
        (self.git_dir / "info/exclude").write_text("\n".join(TOOL_CACHES) + "\n")
        (self.git_dir / "objects/info/alternates").write_text("../../mirror\n")
        if (mirror / "shallow").exists():
            shutil.copy(mirror / "shallow", self.git_dir)
        delete(self.borrowed)
        self.borrowed.symlink_to(mirror / "objects")
        self._create_files_folder()

    async def lay_out(self, tree: str) -> None:
        """Make the files, and the index, exactly `tree`."""
        is_there = self._has_untouched(tree)
        self.touch()
        (self.git_dir / "info/attributes").write_bytes(ATTRIBUTES)
        (self.git_dir / "index.lock").unlink(missing_ok=True)
        listing = await self.objects.listing(tree)
        gitlinks = re.findall(rb"\x00%b [^\t]*\t([^\0]*)" % GITLINK.encode(), b"\0" + listing)
        self.submodules, self.ignored = list(map(os.fsdecode, gitlinks)), []
        if not (self.git_dir / "index").exists():
            self.stamps.forget()  # Or the new index would know no file, and git would read them all.
        indexing = asyncio.create_task(self._set_index(tree))
        try:
            missing = [] if is_there else await run_uninterrupted(lambda: self.stamps.sweep(listing))
        finally:
            await indexing
        if missing:
            # To read a few files again costs git less than to note their times in the index.
            options = ["--index"] if len(missing) > _MOST_UNNOTED else []
            await self.git.run(
                "checkout-index", "--force", *options, "-z", "--stdin", stdin=b"\0".join([*missing, b""])
            )
        self.generated.forget()
        if b".gitattributes\0" in listing:
            await self._keep_stored_line_ends()
        if not is_there:
            await run_uninterrupted(self.stamps.renew)

    async def restore(self, origin: str, patch: bytes) -> None:
        # Without an index the folder is new, and has lost that snapshot's objects.
        is_last = self.last_patch[:2] == (origin, patch) and (self.git_dir / "index").exists()
        tree = origin if not patch else self.last_patch[2] if is_last else await self.objects.patched(origin, patch)
        changes = await raw_changes(self.objects, origin, tree) if patch else []
        start = self.start.read_bytes() if self.start.exists() else None
        self.start.unlink(missing_ok=True)
        await self.lay_out(tree)
        if patch:
            names = join_records(f"./{change.path}" for change in changes if change.new_mode)
            ignored = await self.git.run("check-ignore", "--no-index", "-z", "--stdin", stdin=names, ok=(0, 1))
            self.keep(name.removeprefix("./") for name in split_records(ignored))
            await self._set_index(origin)
        self._suspects, self._snapshot = {change.path for change in changes}, tree if is_last else None
        self._untouched.write_text(tree)
        if start:
            write_atomically(self.start, start)

    async def combine(self, *command: str) -> tuple[str, list[str]]:
        """Run a merge or a revert, and return the resulting tree, markers and all, with the paths in conflict."""
        try:
            await self.git.run(*command)
            unmerged = []
        except GitError:
            if not (unmerged := await self.git.records("ls-files", "-z", "--unmerged")):
                raise
        stages = [(*header.split(), path) for header, path in (entry.split("\t", 1) for entry in unmerged)]
        conflicts = sorted({path for *_, path in stages})
        # A submodule has no file to take the result from, so it stays as our side has it.
        ours = {path: f"{mode} {blob}\t{path}" for mode, blob, stage, path in stages if (mode, stage) == (GITLINK, "2")}
        await _update_index(self.git, ["--index-info"], list(ours.values()))
        await _update_index(self.git, ["--add", "--remove", "--stdin"], [p for p in conflicts if p not in ours])
        await self.git.run(command[0], "--quit")
        return await self.git.text("write-tree"), conflicts

    async def changes(self) -> tuple[list[str], list[str]]:
        """The paths that were written, and those that were deleted, since the origin."""
        if self._suspects == set():
            return [], []
        if not (only := _pathspecs(self._suspects)):
            await run_uninterrupted(lambda: delete_unsafe_files(self.files))
        status = await self.git.records(*_STATUS, *only)
        generated = tuple(f"{path}/" for path in self.generated.read()[1])
        left_out = {line[3:] for line in status if line[1] == "!" or (line[1] == "?" and _is_in(line[3:], generated))}
        kept = [
            path
            for path in self._kept_within(left_out)
            if not _is_in(path, generated) or self.generated.predates(self.files / path)
        ]
        self.ignored = sorted(path for path in left_out.difference(kept) if not _is_in(path, generated))
        written = [line[3:] for line in status if line[1] not in " D" and line[3:] not in left_out]
        return [*written, *kept], [line[3:] for line in status if line[1] == "D"]

    async def snapshot(self, origin: str) -> str:
        if self._snapshot:
            return self._snapshot
        touches = self.touches
        written, deleted = await self.changes()
        if not written and not deleted:
            return origin
        with self.git.scratch_index() as (scratch, index):
            shutil.copy2(self.git_dir / "index", index)  # With its time, by which git knows which entries to distrust.
            await _update_index(scratch, ["--force-remove", "--stdin"], deleted)
            await _update_index(scratch, ["--add", "--replace", "--stdin"], written)
            tree = await scratch.text("write-tree")
        if touches == self.touches:
            self._snapshot = tree
        return tree

    async def is_verbatim(self, tree: str) -> bool:
        """Whether the files are known to hold the very bytes of the tree's blobs."""
        if not self._has_untouched(tree):
            return False
        has_rules = b".gitattributes\0" in await self.objects.listing(tree)
        return not (has_rules and await self.git.run("ls-files", ":(attr:eol=crlf)"))

    def _has_untouched(self, tree: str) -> bool:
        try:
            age = time.time() - self._untouched.stat().st_mtime
            return age < _TRUSTED_SECONDS and self._untouched.read_text() == tree and (self.git_dir / "index").exists()
        except OSError:
            return False

    def _kept(self) -> set[str]:
        return set(split_records(self._kept_list.read_bytes())) if self._kept_list.exists() else set()

    def _kept_within(self, places: Iterable[str]) -> list[str]:
        """The kept files that exist at or under one of `places`, with no symlink on the way."""
        starts = tuple(f"{place.removesuffix('/')}/" for place in places)
        named = [path for path in self._kept() if _is_in(path, starts)] if starts else []
        return sorted(path for path in named if _is_file(self.files / path) and ".." not in path.split("/"))

    async def _set_index(self, tree: str) -> None:
        """Make the index hold `tree`. Changing a few entries takes half as long as reading the tree."""
        if not (self.git_dir / "index").exists():
            await self.objects.run("read-tree", tree)
            return
        compare = ("diff-index", "--cached", "-z", "--raw", "--ignore-submodules=none", tree, "--")
        # Deletions first, since a file may take a folder's place.
        changes = sorted(parse_raw(await self.objects.records(*compare)), key=lambda change: bool(change.old_mode))
        await _update_index(
            self.objects, ["--index-info"], [f"{c.old_mode or 0} {c.old_blob}\t{c.path}" for c in changes]
        )

    async def _keep_stored_line_ends(self) -> None:
        """Restore files stored with CRLF against their attributes, which would otherwise count as rewritten."""
        found = await self.git.run("grep", "--cached", "-lz", "-e", "\r$", "--", *_NORMALISED, ok=(0, 1))
        if paths := found.split(b"\0")[:-1]:
            rules = b"".join(b"/%b -text\n" % re.sub(rb"[^\w/.-]", b"?", path) for path in paths)
            (self.git_dir / "info/attributes").write_bytes(ATTRIBUTES + rules)
            for path in paths:
                (self.files / os.fsdecode(path)).unlink()
            await self.git.run("checkout-index", "--index", "-z", "--stdin", stdin=found)

    def _create_files_folder(self) -> None:
        self.files.mkdir(exist_ok=True)
        make_like(self.files, self.git_dir)
        delete(self.files / ".git")
        (self.files / ".git").write_text("gitdir: ../git\n")


def _is_file(file: Path) -> bool:
    # Unlike Path's methods, these do not raise on a name that is too long.
    exists = os.path.islink(file) or os.path.isfile(file)  # noqa: PTH113, PTH114
    return exists and file.parent.resolve() == file.parent


def _is_in(path: str, places: tuple[str, ...]) -> bool:
    return f"{path}/".startswith(places)


def _pathspecs(suspects: set[str] | None) -> list[str]:
    """Where git must look for changes. Empty for everywhere."""
    if suspects is None or len(suspects) > _MOST_SUSPECTS:
        return []
    # A file system may take another spelling of a name for the same, and these rules bear on other files.
    if any(not path.isascii() or path.lower().endswith((".gitignore", ".gitattributes")) for path in suspects):
        return []
    return [f":(literal,icase){path}" for path in suspects]


async def _update_index(git: Git, options: list[str], records: list[str]) -> None:
    if records:
        await git.run("update-index", "-z", *options, stdin=join_records(records))
