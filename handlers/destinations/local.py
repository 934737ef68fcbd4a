"""A repository on this machine. Commits stay in the mirror."""

import hashlib
import os
from collections.abc import Sequence

from autodev.agents.workspace import Checkout, Mirror, Workspaces
from autodev.app.core.clock import Clock
from autodev.handlers.destinations.base import Base

LOCAL = "local:"


def mirror_of(workspaces: Workspaces, path: str) -> Mirror:
    return workspaces.mirror(f"local-{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}")


class Local:
    def __init__(self, workspaces: Workspaces, path: str, start: str, clock: Clock) -> None:
        self.mirror = mirror_of(workspaces, path)
        self._path = path
        self._start = start
        self._clock = clock

    async def find_base(self, branch: str | None) -> Base:
        [commit] = await self.fetch(self._start)
        return Base(commit, commit)

    async def fetch(self, *refs: str) -> list[str]:
        return await self.mirror.fetch(self._path, refs)

    async def commit(self, checkout: Checkout, message: str, parents: Sequence[str], *, signoff: bool) -> str:
        return await checkout.commit_to(message, parents, at=self._clock.now(), signoff=signoff)
