"""The files that one run works on, and the ways to read the work back out of them."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autodev.agents.sandbox_paths import WORKDIR
from autodev.agents.workspace.diff import DIFF_TREE, Diff, raw_changes, read_diff
from autodev.agents.workspace.folders import confine, has_other_names
from autodev.agents.workspace.git import GITLINK, join_records
from autodev.agents.workspace.locks import run_uninterrupted
from autodev.agents.workspace.mirror import Mirror
from autodev.agents.workspace.stamps import file_time
from autodev.agents.workspace.worktree import Worktree


@dataclass(frozen=True)
class TreeChange:
    """One step from one tree to another. A deletion has no `blob` and keeps its old mode; a gitlink has no content."""

    path: str
    mode: str
    blob: str | None
    content: bytes | None = field(default=None, repr=False)

    @property
    def deleted(self) -> bool:
        return self.blob is None


class Checkout:
    """A commit's files to work on. Take `path` or call `resolve` anew for each write, so that it knows of them."""

    def __init__(self, worktree: Worktree, mirror: Mirror, commit: str, origin: str, conflicts: list[str]) -> None:
        self.mirror = mirror
        self.commit = commit
        self.origin = origin
        self.conflicts = conflicts
        # A sandbox holds this while it runs, so git never reads files that untrusted code can still change.
        self.lock = worktree.lock
        self.generated = worktree.generated
        self.objects = worktree.objects
        self._worktree = worktree
        self._last_diff = ("", ""), Diff()

    @property
    def path(self) -> Path:
        """The folder, to change anything in. A sandbox takes it while it holds the lock."""
        self._worktree.touch()
        return self._worktree.files

    @property
    def touches(self) -> int:
        """A count that grows whenever this process may have written to the files."""
        return self._worktree.touches

    @property
    def mounts(self) -> dict[str, Path]:
        """What a sandbox binds read-only for git to work inside, by the path at which it must appear."""
        return {
            f"{WORKDIR}/.git": self._worktree.files / ".git",
            "/git": self._worktree.git_dir,
            "/mirror": self.mirror.path / "objects",
        }

    def resolve(self, relative: str, *, to_read: bool = False) -> Path:
        """The host's path for a file of the checkout, or `OutsideCheckout`. It holds until the next command runs."""
        path = confine(self._worktree.files, relative)
        if not to_read:
            self._worktree.touch(None if has_other_names(path) else self.name_of(path))
        return path

    def name_of(self, path: Path) -> str:
        return path.relative_to(self._worktree.files).as_posix()

    def keep(self, paths: Iterable[str]) -> None:
        """Count these files as part of the change once they are written, even if git ignores them."""
        self._worktree.keep(paths)

    async def ignored(self) -> list[str]:
        """The new files, and folders with a closing slash, that git's ignore rules leave out of the change."""
        await self.snapshot()
        return self._worktree.ignored

    async def ignores(self, path: str) -> bool:
        """Whether a new file of this name would be left out."""
        async with self.lock:
            name = join_records([f"./{path}"])
            # 128 is for a name that no file of this repository can have.
            return bool(await self._worktree.git.run("check-ignore", "-z", "--stdin", stdin=name, ok=(0, 1, 128)))

    @property
    def submodules(self) -> list[str]:
        """The submodules' paths. Each is an empty folder here."""
        return self._worktree.submodules

    def filled_submodules(self) -> list[str]:
        folders = {name: self._worktree.files / name for name in self.submodules}
        return [name for name, folder in folders.items() if not folder.is_symlink() and any(folder.glob("*"))]

    async def files(self) -> list[str]:
        """Tracked files that still exist, and new ones that are kept or not ignored. Submodules are left out."""
        async with self.lock:
            written, deleted = await self._worktree.changes()
            staged = await self._worktree.git.records("ls-files", "-z", "--stage")
        tracked = {entry.split("\t", 1)[1] for entry in staged if not entry.startswith(GITLINK)}
        return sorted(tracked.difference(deleted).union(written))

    async def grep(self, options: Sequence[str], places: Sequence[str]) -> bytes:
        """What `git grep` finds in the snapshot, which holds no symlink to follow and no pipe to block on."""
        async with self.lock:
            tree = await self._worktree.snapshot(self.origin)
            if tree == self.origin and await self._worktree.is_verbatim(tree):  # Files are read in a third of the time.
                return await self._worktree.git.run("grep", *options, "--", *places, ok=(0, 1))
        found = await self.objects.run("grep", *options, tree, "--", *places, ok=(0, 1))
        return re.sub(rb"(?m)^%b:" % tree.encode(), b"", found)

    async def now(self) -> int:
        """A time that no file is newer than yet, and that any file written from now on will be newer than."""
        time = file_time(self._worktree.git_dir)
        while file_time(self._worktree.git_dir) == time:
            await asyncio.sleep(0.002)
        return time

    async def written_since(self, time: int, suffix: str) -> list[Path]:
        """The regular files with this ending that are newer than `time`, ignored or not, outside `node_modules`."""
        async with self.lock:
            return await run_uninterrupted(lambda: self._worktree.stamps.written_since(time, suffix, "node_modules"))

    async def snapshot(self) -> str:
        """The id of the tree that the files now make."""
        async with self.lock:
            return await self._worktree.snapshot(self.origin)

    async def patch(self) -> bytes:
        """The work since the origin, in the form that `restore` and `git apply` take."""
        tree = await self.snapshot()
        if tree == self.origin:
            return b""
        patch = await self.objects.run(*DIFF_TREE, "--binary", "--full-index", self.origin, tree, "--")
        self._worktree.last_patch = self.origin, patch, tree
        return patch

    async def restore(self, patch: bytes) -> None:
        """Make the files the origin plus `patch`; ignored files go too. A patch that does not fit changes nothing."""
        async with self.lock:
            await self._worktree.restore(self.origin, patch)

    async def diff(self, since: str | None = None) -> Diff:
        start = await self.mirror.tree(since) if since == self.commit else since or self.origin
        if (ends := (start, await self.snapshot())) != self._last_diff[0]:
            self._last_diff = ends, await read_diff(self.objects, *ends)
        return self._last_diff[1]

    async def entries(self, since: str) -> list[TreeChange]:
        """What turns the commit or tree `since` into the present tree, deletions first."""
        changes = await raw_changes(self.objects, since, await self.snapshot())
        contents = await self.objects.contents(c.blob for c in changes if c.new_mode not in (None, GITLINK))
        return [
            *(TreeChange(c.path, c.old_mode, None) for c in changes if c.old_mode and not c.new_mode),
            *(TreeChange(c.path, c.new_mode, c.blob, contents.get(c.blob)) for c in changes if c.new_mode),
        ]

    async def commit_to(self, message: str, parents: Sequence[str], *, at: float = 10**9, signoff: bool = False) -> str:
        """Commit the present tree into the mirror, as AutoDev. The same arguments give the same commit."""
        commit = await self.objects.commit(await self.snapshot(), message, parents, at=at, signoff=signoff)
        await self.mirror.fetch(str(self._worktree.git_dir), [commit])
        return commit
