"""A repository on this machine. Commits stay in the mirror, and the sandbox's test run is all the CI there is."""

import hashlib
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from autodev.agents.roles.fixer import Failure
from autodev.agents.workspace import Author, Checkout, Mirror, Workspaces
from autodev.handlers.task.decisions import PullSnapshot
from autodev.handlers.task.verdict import Check, Ci, Verdict

if TYPE_CHECKING:
    from autodev.handlers.pipeline.context import StepContext

LOCAL = "local:"


def mirror_of(workspaces: Workspaces, path: str) -> Mirror:
    return workspaces.mirror(f"local-{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}")


class Offline:
    """What destinations share that have no pull request and no CI."""

    def __init__(self, ctx: "StepContext", mirror: Mirror) -> None:
        self._ctx = ctx
        self.mirror = mirror

    async def base_tip(self) -> str:
        return self._ctx.data.branch.base

    async def look(self) -> PullSnapshot:
        return PullSnapshot(self._ctx.data.branch.head)

    async def hold(self) -> str | None:
        return None

    async def push(self, checkout: Checkout, message: str) -> str:
        author = Author("AutoDev", "autodev@localhost", datetime.fromtimestamp(self._ctx.now, UTC))
        if self._ctx.data.config.signoff:
            message += f"\n\nSigned-off-by: {author.name} <{author.email}>"
        return await checkout.commit_to(message, [checkout.commit], author)

    async def propose(self) -> None:
        pass

    async def pull_template(self) -> str:
        return ""

    async def ci(self, snapshot: PullSnapshot) -> Verdict:
        return Verdict(status=Ci.NONE)

    async def ejection(self) -> Verdict | None:
        return None

    async def failed_on(self, commit: str) -> list[Check]:
        return []

    async def rerun(self, checks: Sequence[Check]) -> bool:
        return False

    async def failures(self, verdict: Verdict, folder: Path) -> list[Failure]:
        return []

    async def clear_up(self) -> None:
        pass


class Local(Offline):
    def __init__(self, ctx: "StepContext") -> None:
        self._path = ctx.task.subject.key.removeprefix(LOCAL)
        super().__init__(ctx, mirror_of(ctx.runtime.workspaces, self._path))

    async def prepare(self) -> None:
        data = self._ctx.data
        [data.branch.base] = await self.fetch(data.branch.default_branch_sha or "HEAD")
        data.branch.default_branch_sha = data.branch.base

    async def fetch(self, *refs: str) -> list[str]:
        return await self.mirror.fetch(self._path, refs)
