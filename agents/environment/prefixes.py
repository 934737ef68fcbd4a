"""Folders that all repositories and processes share: fetched toolchains, and the servers' empty databases."""

import contextlib
import hashlib
import os
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.workspace.folders import delete
from autodev.agents.workspace.locks import locked, run_uninterrupted, try_lock

FOLDER = "toolchains"  # In the data folder.
# In a prefix, a file for each request that it answers. It is made last, so a prefix without it is not whole.
_REQUESTS = ".autodev"


class Lease:
    """Keeps every process from deleting a folder, for as long as this object lives."""

    def __init__(self, path: Path, *, shared: bool = True) -> None:
        self.path = path
        descriptor = os.open(path, os.O_RDONLY)
        self.release = weakref.finalize(self, os.close, descriptor)
        self.is_held = try_lock(descriptor, shared=shared)


@contextlib.contextmanager
def unused(prefix: Path) -> Iterator[bool]:
    """Whether nobody has a lease on a prefix. If so, nobody gets one meanwhile."""
    lease = Lease(prefix, shared=False)
    try:
        yield lease.is_held
    finally:
        lease.release()


@dataclass(frozen=True)
class Prefixes:
    """Each is named `KIND-VERSION`. It holds its own path, so it is made, and mounted, where it stays."""

    folder: Path
    now: Callable[[], float]

    def find(self, kind: str, request: str) -> Lease | None:
        """The prefix that answered this request before. So an answer does not change with what others have fetched."""
        for mark in sorted(self.folder.glob(f"{kind}-*/{_REQUESTS}/{digest(request)}")):
            with contextlib.suppress(FileNotFoundError):
                if (lease := Lease(mark.parent.parent)).is_held and mark.exists():
                    os.utime(lease.path, (self.now(), self.now()))
                    return lease
        return None

    def lock(self, kind: str) -> contextlib.AbstractAsyncContextManager[int]:
        """Be the only one, among processes too, who makes prefixes of this kind."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return locked(self.folder / f"{kind}.lock")

    @contextlib.asynccontextmanager
    async def making(self, kind: str, version: str, request: str) -> AsyncIterator[tuple[Lease, bool]]:
        """Under the lock, yield a prefix and whether it is empty. Unless that raises, it then answers the request."""
        path = self.folder / f"{kind}-{version}"
        if is_new := not (path / _REQUESTS).is_dir():
            await run_uninterrupted(lambda: delete(path))  # What a killed process has left.
            path.mkdir()
        if not (lease := Lease(path)).is_held:
            raise BlockingIOError(f"{path.name} is being deleted to make room")
        try:
            yield lease, is_new
        except BaseException:
            if is_new:
                await run_uninterrupted(lambda: delete(path))
            raise
        (path / _REQUESTS).mkdir(exist_ok=True)
        (path / _REQUESTS / digest(request)).touch()
        os.utime(path, (self.now(), self.now()))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
