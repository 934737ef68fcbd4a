"""Run set-up on one commit, with the proxy and the credentials, and keep the result in a cache."""

import contextlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autodev.agents.environment import bridge, generated, scripts
from autodev.agents.environment.credentials import Credentials
from autodev.agents.environment.network import Network
from autodev.agents.environment.proxy import Proxy
from autodev.agents.sandbox import CommandResult, Isolated, Mount, ProcessSpec, checkout_mounts
from autodev.agents.sandbox_paths import DEPS
from autodev.agents.workspace import Checkout, Mirror, Workspaces
from autodev.agents.workspace.folders import delete
from autodev.agents.workspace.git import write_atomically
from autodev.agents.workspace.locks import locked, run_uninterrupted

FAILURE_KEPT = 10 * 60
UNUSED_KEPT = 14 * 24 * 3600
_HOSTS = "hosts.json"
_LINES_SHOWN, _CHARS_SHOWN = 15, 1500


@dataclass(frozen=True)
class Cache:
    """One repository's finished set-ups. An entry appears by a rename, so it is whole or absent."""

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


def hosts_reached(entry: Path) -> set[tuple[str, int]]:
    """The hosts and ports that the set-up of this entry connected to."""
    return {(host, port) for host, port in json.loads((entry / _HOSTS).read_bytes())}


@dataclass(frozen=True)
class SetupRun:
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
    for_model: bool = False  # Its network admits package registries and nothing else.

    async def fill(self, cache: Cache, key: str, name: str, setup: SetupRun, say: Callable[[str], None] | None) -> None:
        """Leave an entry or a failure in the cache under `key`, unless another process does so first."""
        async with cache.building():
            if cache.entry(key) or cache.failure(key):
                return
            if say:
                say("Installing the repository's dependencies")
            if problem := await self._build(name, setup, cache.draft):
                cache.remember(key, problem)
            else:
                cache.publish(key)

    async def _build(self, name: str, setup: SetupRun, draft: Path) -> str | None:
        """Run set-up into `draft`. Returns the problem, or None if the draft is fit to publish."""
        await self.workspaces.remove(name)
        try:
            checkout = await self.workspaces.checkout(name, setup.mirror, setup.commit)
            proxy = Proxy(self.network)
            result = await self._run(setup, checkout, draft, proxy)
            if result.exit_code:
                return self._explain(result, sorted(proxy.refused))
            (draft / _HOSTS).write_text(json.dumps(sorted(proxy.reached)))
            tracked = await setup.mirror.files(setup.commit)
            return await run_uninterrupted(lambda: self._finish(checkout.path, tracked, draft))
        except OSError as error:
            return self.credentials.redact(f"Set-up's files could not be stored: {error}")
        finally:
            await self.workspaces.remove(name)

    async def _run(self, setup: SetupRun, checkout: Checkout, draft: Path, proxy: Proxy) -> CommandResult:
        for name in ("deps", "scratch"):
            (draft / name).mkdir(parents=True)
        # Not in the draft, because the path of a socket must be short.
        with tempfile.TemporaryDirectory(prefix="autodev-proxy-") as temporary:
            folder = Path(temporary)
            if self.network.ca_bundle:
                shutil.copyfile(self.network.ca_bundle, folder / bridge.CA_BUNDLE)
            own = [Mount(draft / "deps", DEPS, "write"), Mount(draft / "scratch", scripts.SCRATCH, "write")]
            mounts = [*setup.toolchains, *checkout_mounts(checkout), *own, Mount(folder, bridge.FOLDER)]
            env = {**scripts.IN_SETUP, **bridge.variables(bool(self.network.ca_bundle))}
            env |= {**self.settings, **self.credentials.env}
            spec = ProcessSpec(f"{bridge.start()}\n{setup.script}", self.timeout, mounts=mounts, env=env)
            async with checkout.lock, proxy.serving(folder / bridge.SOCKET):
                return await setup.sandbox.execute(spec)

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
            where = f" at `{command.strip()[:200]}`" if command else ""
            cause = f"Set-up failed{where} with status {result.exit_code}."
        hosts = self.credentials.redact(", ".join(refused))
        if refused and self.for_model:
            cause += f" It was refused a connection to {hosts}, since a model's recipe reaches only package registries."
        elif refused:
            cause += f" It was refused a connection to {hosts}, "
            cause += "which AutoDev's operator can allow in AUTODEV_SETUP_HOSTS."
            if self.network.registries is not None:
                cause += " Since set-up has registry credentials, no public host is open by default."
        lines = output.strip().splitlines()[-_LINES_SHOWN:]
        return "\n".join([cause, "\n".join(lines)[-_CHARS_SHOWN:]]).strip()
