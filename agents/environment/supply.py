"""Get each toolchain that a project needs: from the sandbox, from this machine, or else from conda-forge."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from autodev.agents.environment import toolchains
from autodev.agents.environment.builder import FAILURE_KEPT
from autodev.agents.environment.conda import Channel, NotFetched, kind_of
from autodev.agents.environment.prefixes import Lease, Prefixes
from autodev.agents.environment.servers import SERVERS
from autodev.agents.environment.toolchains import KNOWN, InstalledToolchain, MissingToolchain
from autodev.agents.languages.base.package import Requirement
from autodev.agents.sandbox import Isolated
from autodev.agents.sandbox_paths import WORKDIR

MOST_FETCHED = 8  # For one project, so that it cannot fill the disk with versions.
# Another version of a server is better than none, since few suites can tell them apart.
_ANY_VERSION = {server.toolchain.program for server in SERVERS.values()}

Say = Callable[[str], None]


class Supply:
    def __init__(self, prefixes: Prefixes, channel: Channel | None) -> None:
        self._prefixes, self._channel = prefixes, channel
        self._surveys: dict[tuple[str | None, ...], list[InstalledToolchain]] = {}
        self._failures: dict[Requirement, tuple[float, str]] = {}

    async def get(
        self, sandbox: Isolated, requirements: Iterable[Requirement], say: Say
    ) -> dict[Requirement, InstalledToolchain]:
        """A toolchain for each requirement. Raises `MissingToolchain`."""
        if not (needs := list(dict.fromkeys(requirements))):
            return {}
        programs = sorted({needed.program for needed in needs})
        key, memory = (sandbox.image, *programs), self._prefixes.folder / "versions.json"
        visible = self._surveys.pop(key, None) or await toolchains.survey(sandbox, programs, memory)
        others = [installed for program in programs for installed in toolchains.managed(sandbox, program)]
        found: dict[Requirement, InstalledToolchain] = {}
        lacking: dict[Requirement, str] = {}
        for needed in needs:
            try:
                found[needed] = toolchains.choose(needed, visible, others)
            except MissingToolchain as error:
                lacking[needed] = str(error)
        if len({needed._replace(source="") for needed in lacking}) > MOST_FETCHED:
            raise MissingToolchain(f"The project needs more than {MOST_FETCHED} toolchains that the sandbox lacks.")
        for needed, problem in lacking.items():
            try:
                installed = await self._fetch(needed, say)
            except NotFetched as error:
                spare = [each for each in (*visible, *others) if each.program == needed.program]
                if needed.program not in _ANY_VERSION or not spare:
                    raise MissingToolchain(f"{problem} {error}") from error
                installed = spare[0]
            note = f"{toolchains.wish(needed)}, which is not to be had. {installed.version} is used."
            found[needed] = installed if toolchains.fits(needed, installed.version) else replace(installed, note=note)
        self._surveys[key] = visible  # Kept only if nothing is missing, so that a toolchain installed later is seen.
        return found

    async def _fetch(self, needed: Requirement, say: Say) -> InstalledToolchain:
        toolchain, needed = KNOWN[needed.program], needed._replace(source="")
        lease = self._prefixes.find(kind_of(toolchain), repr(needed)) or await self._download(needed, say)
        version, path = lease.path.name.partition("-")[2], lease.path / toolchain.conda_bin / needed.program
        return InstalledToolchain(needed.program, version, str(path), mount=lease.path, lease=lease)

    async def _download(self, needed: Requirement, say: Say) -> Lease:
        toolchain, now = KNOWN[needed.program], self._prefixes.now()
        if not toolchain.conda:
            raise NotFetched("AutoDev's operator can install it.")
        if not self._channel:
            raise NotFetched("AutoDev's operator can install it, or have it fetched with AUTODEV_TOOLCHAIN_CHANNEL.")
        if self._prefixes.folder.is_relative_to(WORKDIR):
            raise NotFetched(f"None is fetched, since AutoDev's data folder is in {WORKDIR}, where checkouts appear.")
        self._failures = {key: kept for key, kept in self._failures.items() if now - kept[0] < FAILURE_KEPT}
        if needed not in self._failures:
            say(f"Fetching {toolchain.name} from conda-forge")
            try:
                return await self._channel.fetch(toolchain, repr(needed), partial(_rank, needed))
            except NotFetched as error:
                self._failures[needed] = (self._prefixes.now(), f"Fetching it from conda-forge failed. {error}")
        raise NotFetched(self._failures[needed][1])


def _rank(needed: Requirement, releases: Sequence[str]) -> list[str]:
    ranked = toolchains.rank(needed, KNOWN[needed.program], releases)
    if not ranked and needed.program in _ANY_VERSION:
        return toolchains.rank(Requirement(needed.program), KNOWN[needed.program], releases)
    return ranked
