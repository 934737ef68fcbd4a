"""One repository's finished set-ups. An entry appears by a rename, so it is whole or absent."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.workspace.folders import delete
from autodev.agents.workspace.git import write_atomically
from autodev.agents.workspace.locks import locked, run_uninterrupted

FAILURE_KEPT = 10 * 60
UNUSED_KEPT = 14 * 24 * 3600


@dataclass(frozen=True)
class Cache:
    folder: Path
    now: Callable[[], float]

    @property
    def draft(self) -> Path:
        return self.folder / "draft"

    def entry(self, key: str) -> Path | None:
        try:
            os.utime(path := self.folder / f"{key}.ready", (self.now(), self.now()))
        except FileNotFoundError:
            return None
        return path

    def failure(self, key: str) -> str | None:
        path = self.folder / f"{key}.failed"
        with contextlib.suppress(FileNotFoundError):
            if self.now() - path.stat().st_mtime < FAILURE_KEPT:
                return path.read_bytes().decode()
        return None

    def publish(self, key: str) -> None:
        self.draft.rename(self.folder / f"{key}.ready")

    def remember(self, key: str, problem: str) -> None:
        write_atomically(path := self.folder / f"{key}.failed", problem.encode(errors="replace"))
        os.utime(path, (self.now(), self.now()))

    @contextlib.asynccontextmanager
    async def building(self) -> AsyncIterator[None]:
        """Be the only builder, among processes too, with no draft before or after."""
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        async with locked(self.folder / "builder"):
            await run_uninterrupted(self._tidy)
            try:
                yield
            finally:
                await run_uninterrupted(lambda: delete(self.draft))

    def _tidy(self) -> None:
        delete(self.draft)
        for path in (*self.folder.glob("*.ready"), *self.folder.glob("*.failed")):
            if self.now() - path.stat().st_mtime > UNUSED_KEPT:
                delete(path.rename(self.draft))
