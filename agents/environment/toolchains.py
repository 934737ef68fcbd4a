"""Match the toolchains that a project asks for with those that the sandbox or this machine has."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.languages import TOOLCHAINS
from autodev.agents.languages.base.package import Requirement
from autodev.agents.sandbox import Isolated, ProcessSpec

_ASK_VERSION = (
    'for program in "$folder"/{name}; do [ -x "$program" ] && echo "$program: $("$program" {argument})"; done'
)


class MissingToolchain(Exception):
    pass


@dataclass(frozen=True)
class InstalledToolchain:
    program: str
    version: str
    path: str
    is_default: bool = False  # The one that PATH finds.
    mount: Path | None = None  # What to mount, if the sandbox does not see it yet.


async def survey(sandbox: Isolated) -> list[InstalledToolchain]:
    """What the sandbox's PATH holds, in its order."""
    questions = "\n".join(
        _ASK_VERSION.format(name=name, argument=each.version_argument)
        for each in TOOLCHAINS.values()
        for name in (each.program, *each.versioned_names)
    )
    ran = await sandbox.execute(ProcessSpec(f"IFS=:; for folder in $PATH; do {questions}; done 2>/dev/null", 120))
    found: list[InstalledToolchain] = []
    programs = "|".join(map(re.escape, TOOLCHAINS))
    for path, program, version in re.findall(rf"(?m)^(/.*/({programs})[.\d]*): \D*(\d\S*)", ran.output):
        found.append(InstalledToolchain(program, version, path, all(other.program != program for other in found)))
    return found


def managed(sandbox: Isolated) -> Iterator[InstalledToolchain]:
    """What version managers have installed on this machine, known by the folders' names."""
    installs = [(program, *install) for program, each in TOOLCHAINS.items() for install in each.installs]
    for program, variable, default, pattern in installs:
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
    if fitting := [installed for installed in candidates if _fits(needed, installed.version)]:
        return fitting[0]
    wanted = f"{TOOLCHAINS[needed.program].name} {needed.version}".strip()
    wanted += " or later" if needed.version and needed.or_later else ""
    wanted += f" (below {needed.below})" if needed.below else ""
    versions = sorted({installed.version for installed in candidates}, key=_numbers)
    raise MissingToolchain(
        f"{needed.source or 'The project'} needs {wanted}, and the sandbox has {', '.join(versions) or 'none'}. "
        "AutoDev's operator can install it."
    )


def _fits(needed: Requirement, version: str) -> bool:
    if needed.below and _numbers(version) >= _numbers(needed.below):
        return False
    if needed.or_later:
        return _numbers(version) >= _numbers(needed.version)
    return not needed.version or bool(re.search(rf"(^|-(?=[a-z])){re.escape(needed.version)}(?!\w)", version))


def _numbers(version: str) -> tuple[int, ...]:
    numbers = [int(number) for number in re.findall(r"\d{1,9}", re.split(r"[^\d.]", version)[0])]
    return (*numbers, 0, 0, 0)[:3]
