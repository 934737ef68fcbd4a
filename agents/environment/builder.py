"""Run set-up on one commit, with the proxy and the credentials, and leave the result in a folder."""

import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autodev.agents.environment import bridge, generated, scripts
from autodev.agents.environment.credentials import Credentials
from autodev.agents.environment.network import Network
from autodev.agents.environment.proxy import Proxy
from autodev.agents.sandbox import CommandResult
from autodev.agents.sandbox.base import Isolated, Mount, ProcessSpec, checkout_mounts
from autodev.agents.sandbox_paths import DEPS
from autodev.agents.workspace import Checkout, Mirror, Workspaces
from autodev.agents.workspace.folders import delete
from autodev.agents.workspace.locks import run_uninterrupted

_LINES_SHOWN, _CHARS_SHOWN = 15, 1500


@dataclass(frozen=True)
class Recipe:
    sandbox: Isolated
    mirror: Mirror
    commit: str
    script: str
    toolchains: Sequence[Mount]


@dataclass(frozen=True)
class Builder:
    workspaces: Workspaces
    network: Network
    credentials: Credentials
    settings: Mapping[str, str] = field(repr=False)
    timeout: float

    async def build(self, name: str, recipe: Recipe, draft: Path) -> str | None:
        """Run set-up into `draft`. Returns the problem, or None if the draft is fit to publish."""
        await self.workspaces.remove(name)
        try:
            checkout = await self.workspaces.checkout(name, recipe.mirror, recipe.commit)
            proxy = Proxy(self.network)
            result = await self._run(recipe, checkout, draft, proxy)
            if result.exit_code:
                return self._explain(result, sorted(proxy.refused))
            tracked = await recipe.mirror.files(recipe.commit)
            return await run_uninterrupted(lambda: self._finish(checkout.path, tracked, draft))
        except OSError as error:
            return self.credentials.redact(f"Set-up's files could not be stored: {error}")
        finally:
            await self.workspaces.remove(name)

    async def _run(self, recipe: Recipe, checkout: Checkout, draft: Path, proxy: Proxy) -> CommandResult:
        for name in ("deps", "scratch"):
            (draft / name).mkdir(parents=True)
        # Not in the draft, because the path of a socket must be short.
        with tempfile.TemporaryDirectory(prefix="autodev-proxy-") as temporary:
            folder = Path(temporary)
            if self.network.ca_bundle:
                shutil.copyfile(self.network.ca_bundle, folder / bridge.CA_BUNDLE)
            own = [Mount(draft / "deps", DEPS, "write"), Mount(draft / "scratch", scripts.SCRATCH, "write")]
            mounts = [*recipe.toolchains, *checkout_mounts(checkout), *own, Mount(folder, bridge.FOLDER)]
            env = {**scripts.IN_SETUP, **bridge.variables(bool(self.network.ca_bundle))}
            env |= {**self.settings, **self.credentials.env}
            spec = ProcessSpec(f"{bridge.start()}\n{recipe.script}", self.timeout, mounts=mounts, env=env)
            async with checkout.lock, proxy.serving(folder / bridge.SOCKET):
                return await recipe.sandbox.execute(spec)

    def _finish(self, checkout: Path, tracked: Sequence[str], draft: Path) -> str | None:
        delete(draft / "scratch")
        generated.collect(checkout, tracked, draft)
        if leak := self.credentials.find_in(draft):
            file = leak.partition("/")[2] or leak
            return f"Set-up wrote a registry credential to {file}, so nothing was kept. Write logins under $HOME only."
        return None

    def _explain(self, result: CommandResult, refused: Sequence[str]) -> str:
        uncoloured = re.sub(r"\x1b\[[\d;]*\w", "", result.output)  # First, since a colour can split a credential.
        output, _, command = self.credentials.redact(uncoloured).partition(scripts.FAILED)
        if result.timed_out:
            cause = f"Set-up took longer than {self.timeout:g} seconds."
        else:
            cause = (
                f"Set-up failed{f' at `{command.strip()[:200]}`' if command else ''} with status {result.exit_code}."
            )
        if refused:
            hosts = self.credentials.redact(", ".join(refused))
            cause += (
                f" It was refused a connection to {hosts}, which AutoDev's operator can allow in AUTODEV_SETUP_HOSTS."
            )
            if self.network.registries is not None:
                cause += " Since set-up has registry credentials, no public host is open by default."
        lines = output.strip().splitlines()[-_LINES_SHOWN:]
        return "\n".join([cause, "\n".join(lines)[-_CHARS_SHOWN:]]).strip()
