"""A sandbox that has a project's toolchains and cached dependencies in place."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.environment import generated, scripts
from autodev.agents.sandbox import CommandResult
from autodev.agents.sandbox.isolated import Isolated, Mount, ProcessSpec, checkout_mounts
from autodev.agents.sandbox_paths import DEPS
from autodev.agents.workspace import Checkout
from autodev.agents.workspace.locks import run_uninterrupted


@dataclass(frozen=True)
class PreparedSandbox:
    sandbox: Isolated
    prelude: str
    toolchains: Sequence[Mount]
    entry: Path | None
    executes = True

    async def run(
        self,
        checkout: Checkout,
        command: str,
        *,
        timeout: float,
        max_output: int = 30_000,
        mounts: Sequence[Mount] = (),
    ) -> CommandResult:
        async with checkout.lock:
            mounts = [*self.toolchains, *checkout_mounts(checkout), *mounts]
            if entry := self.entry:
                mounts.append(Mount(entry / "deps", DEPS))
                mounts += await run_uninterrupted(lambda: generated.lend(entry, checkout, self.sandbox.overlays))
            spec = ProcessSpec(self.prelude + command, timeout, max_output, mounts, scripts.AFTERWARDS)
            return await self.sandbox.execute(spec)
