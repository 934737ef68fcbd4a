"""From a project at a commit to a sandbox in which its tests can run."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from urllib.parse import quote

from autodev.agents.environment import generated, prefixes, scripts, services
from autodev.agents.environment.builder import Builder, Cache, SetupRun, hosts_reached
from autodev.agents.environment.conda import Channel
from autodev.agents.environment.credentials import Credentials, credentials_among, registry_hosts
from autodev.agents.environment.network import Network
from autodev.agents.environment.services import ServiceFailed, Services
from autodev.agents.environment.supply import Supply
from autodev.agents.environment.toolchains import InstalledToolchain, MissingToolchain
from autodev.agents.languages import TOOLCHAINS
from autodev.agents.projects import Project, only_setup, setup_inputs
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
    """A sandbox that has a project's toolchains, cached dependencies and servers in place."""

    sandbox: Isolated
    prelude: str
    toolchains: Sequence[Mount]
    entry: Path | None
    services: Services = field(default_factory=Services)
    installed: Sequence[InstalledToolchain] = ()  # Their leases last as long as this does.
    hidden: Sequence[str] = ()  # Files in DEPS that cannot be read.

    def without_services(self) -> Sandbox:
        return replace(self, services=Services())

    def as_seen_inside(self, content: bytes) -> bytes:
        return self.sandbox.as_seen_inside(content)

    async def _run(self, checkout: Checkout, spec: ProcessSpec) -> CommandResult:
        async with checkout.lock:
            mounts = [*self.toolchains, *self.services.mounts, *checkout_mounts(checkout), *spec.mounts]
            if entry := self.entry:
                mounts += [Mount(entry / "deps", DEPS), *(Mount(Path(os.devnull), f"{DEPS}/{n}") for n in self.hidden)]
                mounts += await run_uninterrupted(lambda: generated.lend(entry, checkout, self.sandbox.overlays))
            command = self.services.script + self.prelude + spec.command
            spec = replace(spec, command=command, mounts=mounts, env=scripts.AFTERWARDS)
            return await self.sandbox.execute(spec)


@dataclass(frozen=True)
class Environment:
    """A sandbox for a project's commands, or with a `problem` a bare one. That is a line of cause, then output."""

    sandbox: Sandbox
    problem: str | None = None
    key: str = ""  # Changes with the image, toolchains, set-up, its files, variables or services. Empty with a problem.
    generated: Sequence[str] = ()  # What set-up made in the checkout, apart from dependencies.
    toolchains: Sequence[InstalledToolchain] = ()  # And servers, each once.

    def without_copies(self, files: Iterable[Path]) -> "Environment":
        """The same, but the copies that set-up installed of these files cannot be read."""
        if not (isinstance(self.sandbox, PreparedSandbox) and self.sandbox.entry):
            return self
        return replace(
            self, sandbox=replace(self.sandbox, hidden=generated.installed_copies(self.sandbox.entry, files))
        )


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
        channel: str | None = None,
        now: Callable[[], float] = time.time,
    ) -> None:
        """`credentials` and `settings` are variables that only set-up gets. A setting with a secret counts as both.

        Toolchains that are missing are fetched from `channel`: `conda-forge`, or the URL of a mirror.
        """
        if bad := [name for name in (*(credentials or ()), *(settings or ())) if not name.isidentifier()]:
            raise ValueError(f"{bad[0]!r} is not the name of an environment variable.")
        self._root = Path(root).resolve()
        self._sandbox = sandbox
        network, settings = network or Network(), settings or {}
        secret = {**credentials_among(settings), **(credentials or {})}
        if any(secret.values()):
            network = replace(network, registries=registry_hosts(secret, settings))
        self._builder = Builder(workspaces, network, Credentials(secret), settings, timeout)
        plain = {name: value for name, value in settings.items() if name not in secret}
        self._without_credentials = Builder(workspaces, network, Credentials({}), plain, timeout)
        self._now = now
        self._prefixes = prefixes.Prefixes(workspaces.root.resolve() / prefixes.FOLDER, now)
        self._supply = Supply(self._prefixes, Channel(channel, network, self._prefixes, timeout) if channel else None)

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
        prepare = partial(self._prepare, repository_key, mirror, commit, image, progress)
        if not project.by_model:
            return await prepare(self._builder, project)
        # The registries are the hosts that the package managers go to, when the repository has no say.
        builder, registries = self._without_credentials, set[tuple[str, int]]()
        for probe in _probes(project):
            if isinstance(sandbox := (await prepare(builder, probe)).sandbox, PreparedSandbox) and sandbox.entry:
                registries |= hosts_reached(sandbox.entry)
        network = replace(builder.network, allow=(), registries=frozenset(registries))
        return await prepare(replace(builder, network=network, for_model=True), project)

    async def _prepare(
        self,
        repository_key: str,
        mirror: Mirror,
        commit: str,
        image: str | None,
        progress: Callable[[str], None] | None,
        builder: Builder,
        project: Project,
    ) -> Environment:
        if not isinstance(sandbox := self._sandbox, Isolated):
            return Environment(sandbox)
        project = scripts.with_safe_variables(project, [*self._builder.settings, *self._builder.credentials.env])
        try:
            sandbox = await sandbox.with_image(image)
            if not any(p.setup or p.toolchains or p.variables or p.services for p in project.packages):
                return Environment(sandbox, key=_hash(sandbox.image))
            servers = services.wanted(project)
            needs = [needed for package in project.packages for needed in package.toolchains]
            needs += [each.requirement for each in servers]
            found = await self._supply.get(sandbox, needs, progress or (lambda _: None))
            running = await services.prepare(sandbox, self._prefixes, servers, found)
        except (SandboxUnavailable, MissingToolchain, ServiceFailed) as error:
            return Environment(sandbox, str(error))
        chosen = {package.folder: [found[needed] for needed in package.toolchains] for package in project.packages}
        used = list(dict.fromkeys(found[needed] for needed in needs))
        mounts = [Mount(folder, str(folder)) for folder in sorted({each.mount for each in used if each.mount})]
        clients, entry = scripts.clients(found[each.requirement] for each in servers), None
        if script := scripts.setup(project, chosen):
            setup = SetupRun(sandbox, mirror, commit, clients + script, mounts)
            name = f"setup-{repository_key}"
            cache = Cache(self._root / quote(name, safe=""), self._now)
            key = await _key(builder, setup, project, chosen)
            if not cache.entry(key) and not cache.failure(key):
                await builder.fill(cache, key, name, setup, progress)
            if not (entry := cache.entry(key)):
                return Environment(sandbox, cache.failure(key) or "Set-up failed.", toolchains=used)
        prelude = clients + scripts.prelude(project, chosen)
        versions = [(installed.path, installed.version) for installed in used]
        key = _hash(sandbox.image, versions, entry and entry.name, prelude, running.script, scripts.AFTERWARDS)
        prepared = PreparedSandbox(sandbox, prelude, mounts, entry, running, used)
        return Environment(prepared, None, key, generated.copied(entry) if entry else (), used)


async def _key(builder: Builder, setup: SetupRun, project: Project, chosen: scripts.Chosen) -> str:
    blobs = await setup.mirror.blobs(setup.commit)
    files = {path: blobs[path] for path in setup_inputs(project, blobs)}
    versions = [(installed.path, installed.version) for tools in chosen.values() for installed in tools]
    settings = {name: builder.credentials.redact(value) for name, value in builder.settings.items()}
    return _hash(files, setup.script, versions, setup.sandbox.image, settings, scripts.IN_SETUP, builder.for_model)


def _probes(project: Project) -> Iterator[Project]:
    """For each toolchain of a package that is set up, a set-up that only asks its registry for something."""
    for package in project.packages:
        for needed in package.toolchains if package.setup else ():
            if probe := TOOLCHAINS[needed.program].registry_probe:
                yield only_setup(f'cd "$HOME" && {probe}', package.toolchains)


def _hash(*facts: object) -> str:
    return prefixes.digest(json.dumps(facts, sort_keys=True))
