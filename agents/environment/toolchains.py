"""Match the toolchains that a project asks for with those that the sandbox, this machine or a channel has."""

import contextlib
import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autodev.agents.environment.prefixes import Lease
from autodev.agents.environment.servers import SERVERS
from autodev.agents.languages import TOOLCHAINS
from autodev.agents.languages.base.language import Toolchain
from autodev.agents.languages.base.package import Requirement
from autodev.agents.sandbox import Isolated, ProcessSpec
from autodev.agents.workspace.git import write_atomically

KNOWN = TOOLCHAINS | {server.toolchain.program: server.toolchain for server in SERVERS.values()}

_LIST = """IFS=:; for folder in $PATH; do for program in {globs}; do
[ -x "$program" ] && stat -L -c '%i.%s.%Y %n' "$program"; done; done 2>/dev/null"""
_MOST_REMEMBERED = 500


class MissingToolchain(Exception):
    pass


@dataclass(frozen=True)
class InstalledToolchain:
    program: str
    version: str
    path: str
    is_default: bool = False  # The one that PATH finds.
    mount: Path | None = None  # What to mount, if the sandbox does not see it yet.
    lease: Lease | None = field(default=None, compare=False, repr=False)  # On `mount`, if that was fetched.
    note: str = ""  # A sentence, if it is not the version that was asked for.

    @property
    def name(self) -> str:
        return KNOWN[self.program].name

    @property
    def is_fetched(self) -> bool:
        return self.lease is not None


async def survey(sandbox: Isolated, programs: Sequence[str], memory: Path) -> list[InstalledToolchain]:
    """What the sandbox's PATH holds of these programs, in its order.

    Some take a second to tell their version, so `memory` keeps the answer until the program's file changes.
    """
    globs = [f'"$folder"/{name}' for program in programs for name in (program, *KNOWN[program].versioned_names)]
    listed = await sandbox.execute(ProcessSpec(_LIST.format(globs=" ".join(globs)), 120))
    files: dict[str, tuple[str, str]] = {}
    names = "|".join(map(re.escape, programs))
    for stamp, path, program in re.findall(rf"(?m)^([\d.]+) (/.*/({names})[-.\d]*)$", listed.output):
        files.setdefault(f"{sandbox.image} {program} {stamp}", (program, path))
    versions: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError):
        versions = json.loads(memory.read_bytes())
    if unknown := [key for key in files if key not in versions]:
        answers = await _ask_versions(sandbox, [files[key] for key in unknown])
        versions |= {key: version for key, version in zip(unknown, answers, strict=False) if version}
        with contextlib.suppress(OSError):
            memory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(memory, json.dumps(dict(list(versions.items())[-_MOST_REMEMBERED:])).encode())
    found: list[InstalledToolchain] = []
    for key, (program, path) in files.items():
        if key in versions:
            found.append(InstalledToolchain(program, versions[key], path, all(f.program != program for f in found)))
    return found


async def _ask_versions(sandbox: Isolated, files: Sequence[tuple[str, str]]) -> list[str]:
    questions = [f"{shlex.quote(path)} {KNOWN[program].version_argument}; printf '\\000'" for program, path in files]
    ran = await sandbox.execute(ProcessSpec(f"{{ {'; '.join(questions)}; }} 2>/dev/null", 120))
    # A number that stands alone is a version only if none has a dot, since the program's name may hold one.
    found = [re.search(r"\d+\.\d[\w.+-]*", text) or re.search(r"\d+", text) for text in ran.output.split("\0")]
    return [version[0] if version else "" for version in found]


def managed(sandbox: Isolated, program: str) -> Iterator[InstalledToolchain]:
    """What version managers have installed on this machine, known by the folders' names."""
    for variable, default, pattern in KNOWN[program].installs:
        prefix = re.split("[^a-z-]", pattern.rpartition("/")[2])[0]  # As in `cpython-3.12` or `v20`.
        for folder in Path(os.environ.get(variable) or default).expanduser().glob(pattern):
            version = folder.name.removeprefix(prefix)
            if (path := folder / "bin" / program).exists() and sandbox.may_mount(folder):
                yield InstalledToolchain(program, version, str(path), mount=folder)


def choose(
    needed: Requirement, visible: Sequence[InstalledToolchain], others: Sequence[InstalledToolchain]
) -> InstalledToolchain:
    """Choose the first on PATH that fits, else the latest release of a pinned series or the oldest that will do."""
    rest = sorted(others, key=lambda installed: _numbers(installed.version), reverse=not needed.or_later)
    candidates = [installed for installed in (*visible, *rest) if installed.program == needed.program]
    if fitting := [installed for installed in candidates if fits(needed, installed.version)]:
        return fitting[0]
    versions = sorted({installed.version for installed in candidates}, key=_numbers)
    raise MissingToolchain(f"{wish(needed)}, and the sandbox has {', '.join(versions) or 'none'}.")


def wish(needed: Requirement) -> str:
    wanted = f"{KNOWN[needed.program].name} {needed.version}".strip()
    wanted += " or later" if needed.version and needed.or_later else ""
    wanted += f" (below {needed.below})" if needed.below else ""
    return f"{needed.source or 'The project'} needs {wanted}"


def rank(needed: Requirement, toolchain: Toolchain, releases: Sequence[str]) -> list[str]:
    """The releases to fetch, best first: of the series nearest to the usual one, newer before older, the latest.

    A pin that no release fits is shortened, as far as its series.
    """
    depth = len((toolchain.usual_series or "0.0").split("."))
    newest_first = sorted(releases, key=_numbers, reverse=True)
    fitting = [version for version in newest_first if fits(needed, version)]
    if not fitting and not needed.or_later and needed.version.count(".") >= depth:
        return rank(needed._replace(version=needed.version.rpartition(".")[0]), toolchain, releases)
    usual = _numbers(toolchain.usual_series)
    recent = [version for version in fitting if toolchain.usual_series and _numbers(version) >= usual]
    return list(dict.fromkeys([*sorted(recent, key=lambda version: _numbers(version)[:depth]), *fitting]))


def fits(needed: Requirement, version: str) -> bool:
    if needed.below and _numbers(version) >= _numbers(needed.below):
        return False
    if needed.or_later:
        return _numbers(version) >= _numbers(needed.version)
    return not needed.version or bool(re.search(rf"(^|-(?=[a-z])){re.escape(needed.version)}(?!\w)", version))


def _numbers(version: str) -> tuple[int, ...]:
    numbers = [int(number) for number in re.findall(r"\d{1,9}", re.split(r"[^\d.]", version)[0])]
    return (*numbers, 0, 0, 0)[:3]
