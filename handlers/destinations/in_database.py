"""Keeps commits that exist on no remote, as git packs. From those any node gets back the same commits, id for id."""

import asyncio
import contextlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from autodev.agents.workspace import Checkout, Mirror
from autodev.agents.workspace.git import Git, create_git_dir
from autodev.app import Storage
from autodev.app.core.clock import Clock
from autodev.handlers.destinations.base import DestinationError
from autodev.handlers.task.data import Branch

PACK = ("pack-objects", "--quiet", "--revs", "--stdout")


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
async def scratch(borrowing: Mirror | None = None) -> AsyncIterator[Git]:
    async with temporary_folder("autodev-pack-") as folder:
        create_git_dir(folder, bare=True, head="ref: refs/heads/unused")
        if borrowing and (borrowing.path / "objects").is_dir():
            (folder / "objects/info/alternates").write_text(f"{borrowing.path / 'objects'}\n")
        yield Git(cwd=folder, git_dir=folder, config={"core.looseCompression": "0"})


class InDatabase(ABC):
    """A destination that stores each new commit as a blob. A subclass says where the base comes from."""

    def __init__(self, mirror: Mirror, branch: Branch, storage: Storage, clock: Clock) -> None:
        self.mirror, self._storage, self._clock = mirror, storage, clock
        # What earlier steps put into a mirror, which may have been on another node.
        self._bases = list(filter(None, [branch.base, branch.default_branch_sha]))
        self._commits = [each.id for each in branch.commits]

    @abstractmethod
    async def fetch_base(self, commit: str) -> None:
        """Bring in a commit that the task did not make, unless the mirror has it."""

    async def fetch(self, *refs: str) -> list[str]:
        """Steps ask only for the base and the task's own commits."""
        for base in self._bases:
            await self.fetch_base(base)
        for commit in self._commits:
            await self.restore(self._storage, commit)
        return list(refs)

    async def commit(self, checkout: Checkout, message: str, parents: Sequence[str], *, signoff: bool) -> str:
        head = await checkout.commit_to(message, parents, at=self._clock.now(), signoff=signoff)
        async with scratch(self.mirror) as git:
            packed = await git.run(*PACK, stdin=f"{head}\n^{checkout.commit}\n".encode())
        await self._storage.put_blob(blob_name(head), packed)
        return head

    async def restore(self, storage: Storage, commit: str) -> None:
        """Bring a stored commit into the mirror, which must have its parent."""
        if await self.mirror.has(commit):
            return
        if (packed := await storage.blob(blob_name(commit))) is None:
            raise DestinationError("The job's files are no longer stored. Start a new job.")
        async with scratch(self.mirror) as git:
            await git.run("index-pack", "--stdin", stdin=packed)
            await self.mirror.fetch(str(git.cwd), [commit])
