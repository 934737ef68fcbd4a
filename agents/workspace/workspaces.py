"""The folder that holds every mirror and checkout. All of it is a cache, rebuilt from a commit and a patch."""

import asyncio
import contextlib
import errno
import json
import os
import zlib
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from urllib.parse import quote, unquote
from weakref import WeakValueDictionary

from cachetools import LRUCache

from autodev.agents.workspace.checkout import Checkout
from autodev.agents.workspace.folders import delete
from autodev.agents.workspace.git import LARGEST_ANSWER, GitError, write_atomically
from autodev.agents.workspace.locks import locked, run_uninterrupted, try_lock
from autodev.agents.workspace.mirror import Mirror
from autodev.agents.workspace.worktree import START, Worktree

_SPARE = "spare.run"  # In a mirror's folder, so that it is counted and deleted with that.
_LARGE_INDEX = 100_000  # In bytes, for some thousand files. A smaller checkout is quickly written anew.
_LEASES = 1024  # Names share this many lock files, which are never deleted. A clash only puts off a clean-up.


class Workspaces:
    def __init__(self, root: Path) -> None:
        self.root = Path(root).resolve()
        self._mirrors: dict[str, Mirror] = {}
        # Most answers are short and of use to one task. Counted as 8 KB each, they do not pile up for weeks.
        self._answers = LRUCache[tuple[object, ...], bytes](8 * LARGEST_ANSWER, lambda answer: len(answer) + 8192)
        self._worktrees: WeakValueDictionary[str, Worktree] = WeakValueDictionary()

    def mirror(self, key: str) -> Mirror:
        path = self.root / "mirrors" / f"{quote(key, safe='')}.git"
        return self._mirrors.setdefault(key, Mirror(path, self._answers))

    async def checkout(
        self,
        name: str,
        mirror: Mirror,
        commit: str,
        *,
        merge: str | None = None,
        revert: str | None = None,
        patch: bytes = b"",
    ) -> Checkout:
        """The checkout called `name`, holding `commit`, with another commit merged in or reverted, and then `patch`."""
        if merge and revert:
            raise ValueError("A checkout starts from a merge or from a revert, not from both.")
        folder, worktree = self._folder(name), self._worktree(name)

        async def build() -> Checkout:
            await run_uninterrupted(lambda: worktree.prepare(mirror.path, commit))
            origin, conflicts = tree, list[str]()
            if other := merge or revert:
                await worktree.lay_out(tree)
                command = ("merge", "--no-ff") if merge else ("revert", "-m1")
                origin, conflicts = await worktree.combine(*command, "--no-commit", "--end-of-options", other)
            await worktree.restore(origin, patch)
            start = {"mirror": mirror.path.name, "commit": commit, "origin": origin, "conflicts": conflicts}
            write_atomically(folder / START, json.dumps(start).encode())
            return Checkout(worktree, mirror, commit, origin, conflicts)

        async with worktree.lock:
            worktree.forget()
            worktree.share_answers(mirror.answers)
            tree = await mirror.tree(commit)
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if (folder / START).exists() or _move(mirror.path / _SPARE, folder):
                delete(folder / START)
                try:
                    return await build()
                except (GitError, OSError):
                    pass  # If the folder was not the cause, the same error comes again below.
            await asyncio.to_thread(delete, folder)
            return await build()

    def existing(self, name: str) -> Checkout | None:
        """The checkout as it was left, or None if there is no whole one."""
        folder = self._folder(name)
        try:
            start = json.loads((folder / START).read_bytes())
        except (OSError, ValueError):
            return None
        if not (folder / "git/index").exists():
            return None
        mirror = self.mirror(unquote(start.pop("mirror").removesuffix(".git")))
        worktree = self._worktree(name)
        worktree.touch()  # Another process may have worked here.
        worktree.share_answers(mirror.answers)
        return Checkout(worktree, mirror, **start)

    async def unsaved(self, name: str) -> bytes | None:
        """The work in a checkout as a patch against its origin; None if the checkout is absent or unreadable."""
        checkout = self.existing(name)
        try:
            return await checkout.patch() if checkout else None
        except (GitError, OSError) as error:
            if os.strerror(errno.ENOSPC) in str(error):  # The work is there, and can be read once there is room.
                raise
            return None

    async def remove(self, name: str) -> None:
        folder, worktree = self._folder(name), self._worktree(name)
        async with worktree.lock:
            worktree.touch()
            # In this order, so that an interrupted removal is never taken for work.
            for path in (folder / START, folder):
                await asyncio.to_thread(delete, path)

    async def release(self, name: str, base: str | None = None) -> None:
        """Remove a checkout. A large one is cleaned and kept, so that its mirror's next need not write every file.

        It is left at `base`, where the next is likely to start, or else at its own commit.
        """
        folder, left = self._folder(name), self.existing(name)
        with contextlib.suppress(GitError, OSError):
            is_large = (folder / "git/index").stat().st_size > _LARGE_INDEX
            if left and is_large and not (spare := left.mirror.path / _SPARE).exists():
                async with (await self.checkout(name, left.mirror, base or left.commit)).lock:
                    for path in (folder / START, folder / "git/objects"):
                        await asyncio.to_thread(delete, path)
                    _move(folder, spare)
        await self.remove(name)

    def checkouts(self) -> dict[str, Path]:
        """Each checkout's folder, by its name."""
        return {unquote(folder.stem): folder for folder in self.root.glob("checkouts/*.run")}

    def mirrors(self) -> list[Mirror]:
        return [self.mirror(unquote(folder.stem)) for folder in self.root.glob("mirrors/*.git")]

    @contextlib.asynccontextmanager
    async def using(self, checkout: str, mirror: Mirror) -> AsyncIterator[None]:
        """Keep every process's clean-up away from a checkout, and from a mirror with all that is built from it."""
        async with locked(self._lease(checkout), shared=True), locked(self._lease(mirror.path.stem), shared=True):
            with contextlib.suppress(FileNotFoundError):
                os.utime(mirror.path)
            yield

    @contextlib.contextmanager
    def unused(self, name: str) -> Iterator[bool]:
        """Whether nobody is using the checkout, or the mirror with this stem. If so, nobody starts to meanwhile."""
        with self._lease(name).open("w") as lease:
            yield try_lock(lease.fileno())

    def _lease(self, name: str) -> Path:
        (folder := self.root / "leases").mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder / str(zlib.crc32(name.encode()) % _LEASES)

    def _folder(self, name: str) -> Path:
        return self.root / "checkouts" / f"{quote(name, safe='')}.run"

    def _worktree(self, name: str) -> Worktree:
        """A checkout's worktree, shared by all who hold it so that each knows of the others' writes."""
        return self._worktrees.setdefault(name, Worktree(self._folder(name)))


def _move(folder: Path, to: Path) -> bool:
    """Rename a folder, unless it is gone, the place is taken, or that lies on another disk."""
    try:
        folder.rename(to)
    except OSError:
        return False
    return True
