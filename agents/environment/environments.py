"""From a project at a commit to a sandbox in which its tests can run."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from autodev.agents.environment import generated, scripts, toolchains
from autodev.agents.environment.builder import Builder, Cache, Recipe
from autodev.agents.environment.credentials import Credentials, credentials_among, registry_hosts
from autodev.agents.environment.network import Network
from autodev.agents.environment.toolchains import InstalledToolchain, MissingToolchain
from autodev.agents.projects import Project, setup_inputs
from autodev.agents.sandbox import (
    CommandResult,
    Isolated,
    Mount,
    ProcessSpec,
    Sandbox,
    SandboxUnavailable,
    checkout_mounts,
)
from autodev.agents.sandbox_paths import DEPS
from autodev.agents.workspace import Checkout, Mirror, Workspaces
from autodev.agents.workspace.locks import run_uninterrupted


@dataclass(frozen=True)
class PreparedSandbox(Sandbox):
    """A sandbox that has a project's toolchains and cached dependencies in place."""

    sandbox: Isolated
    prelude: str
    toolchains: Sequence[Mount]
    entry: Path | None

    async def _run(self, checkout: Checkout, spec: ProcessSpec) -> CommandResult:
        async with checkout.lock:
            mounts = [*self.toolchains, *checkout_mounts(checkout), *spec.mounts]
            if entry := self.entry:
                mounts.append(Mount(entry / "deps", DEPS))
                mounts += await run_uninterrupted(lambda: generated.lend(entry, checkout, self.sandbox.overlays))
            spec = replace(spec, command=self.prelude + spec.command, mounts=mounts, env=scripts.AFTERWARDS)
            return await self.sandbox.execute(spec)


@dataclass(frozen=True)
class Environment:
    """A sandbox for a project's commands, or with a `problem` a bare one. That is a line of cause, then output."""

    sandbox: Sandbox
    problem: str | None = None
    key: str = ""  # Differs if the toolchains or the installed dependencies do.
    generated: Sequence[str] = ()  # What set-up made in the checkout, apart from dependencies.


class Environments:
    def __init__(
        self,
        root: Path,
        sandbox: Sandbox,
        workspaces: Workspaces,
        network: Network | None = None,
        credentials: Mapping[str, str] | None = None,
        timeout: float = 900,
        *,
        settings: Mapping[str, str] | None = None,
        now: Callable[[], float] = time.time,
    ) -> None:
        """`credentials` and `settings` are variables that only set-up gets. A setting with a secret counts as both."""
        if bad := [name for name in (*(credentials or ()), *(settings or ())) if not name.isidentifier()]:
            raise ValueError(f"{bad[0]!r} is not the name of an environment variable.")
        self._root = Path(root).resolve()
        self._sandbox = sandbox
        network, settings = network or Network(), settings or {}
        secret = {**credentials_among(settings), **(credentials or {})}
        if any(secret.values()):
            network = replace(network, registries=registry_hosts(secret, settings))
        self._builder = Builder(workspaces, network, Credentials(secret), settings, timeout)
        self._now = now
        self._surveys: dict[str | None, list[InstalledToolchain]] = {}

    async def prepare(
        self,
        repository_key: str,
        mirror: Mirror,
        commit: str,
        project: Project,
        *,
        image: str | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> Environment:
        if not isinstance(sandbox := self._sandbox, Isolated):
            return Environment(sandbox)
        try:
            sandbox = await sandbox.with_image(image)
            if not any(package.setup or package.toolchains for package in project.packages):
                return Environment(sandbox)
            chosen = await self._choose(sandbox, project)
        except (SandboxUnavailable, MissingToolchain) as error:
            return Environment(sandbox, str(error))
        folders = sorted({installed.mount for tools in chosen.values() for installed in tools if installed.mount})
        mounts, entry = [Mount(folder, str(folder)) for folder in folders], None
        if script := scripts.setup(project, chosen):
            recipe = Recipe(sandbox, mirror, commit, script, mounts)
            name = f"setup-{repository_key}"
            cache = Cache(self._root / quote(name, safe=""), self._now)
            key = await self._key(recipe, project, chosen)
            if not cache.entry(key) and not cache.failure(key):
                await self._builder.fill(cache, key, name, recipe, progress)
            if not (entry := cache.entry(key)):
                return Environment(sandbox, cache.failure(key) or "Set-up failed.")
        prepared = PreparedSandbox(sandbox, scripts.prelude(project, chosen), mounts, entry)
        return Environment(prepared, None, f"{entry} {chosen}", generated.copied(entry) if entry else ())

    async def _choose(self, sandbox: Isolated, project: Project) -> scripts.Chosen:
        visible = self._surveys.get(sandbox.image) or await toolchains.survey(sandbox)
        others = list(toolchains.managed(sandbox))
        self._surveys.pop(sandbox.image, None)  # Kept only if it sufficed, so that a toolchain installed later is seen.
        chosen = {
            p.folder: [toolchains.choose(tool, visible, others) for tool in p.toolchains] for p in project.packages
        }
        self._surveys[sandbox.image] = visible
        return chosen

    async def _key(self, recipe: Recipe, project: Project, chosen: scripts.Chosen) -> str:
        blobs = await recipe.mirror.blobs(recipe.commit)
        files = {path: blobs[path] for path in setup_inputs(project, blobs)}
        versions = [(installed.path, installed.version) for tools in chosen.values() for installed in tools]
        settings = {name: self._builder.credentials.redact(value) for name, value in self._builder.settings.items()}
        facts = [files, recipe.script, versions, recipe.sandbox.image, settings, scripts.IN_SETUP]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]
