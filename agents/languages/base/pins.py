"""Choose a toolchain's version from a pin file, the versions that CI runs on, and the oldest that a manifest allows."""

import re

from autodev.agents.languages.base.folder import Folder, first_match
from autodev.agents.languages.base.package import Requirement

VERSION = r"(\d{1,4}(?:\.\d{1,4}){0,2})"


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,4}", version)))


async def required(folder: Folder, tool: str, oldest: Requirement, digits: int) -> Requirement:
    """What a package needs of `tool`, as version managers call it. `digits` is how many numbers name a release series.

    Only the series counts, since not every patch release can be fetched.
    """

    def series(text: str) -> tuple[int, ...]:
        version = first_match(rf"^(?:[a-z-]*-)?{VERSION}", text)
        return numbers(version.removeprefix("1.") if tool == "java" else version)[:digits]

    def spelled(version: tuple[int, ...]) -> str:
        return ".".join(map(str, version))

    lines = {f".{tool}-version": r"^(\S+)", ".tool-versions": rf"^{tool} +(\S+)", ".sdkmanrc": rf"^{tool}=(\S+)"}
    for name, pattern in (lines | {"mise.toml": rf'^{tool} *= *"([^"]+)'}).items():
        if (file := folder.nearest(name)) and (pin := series(first_match(pattern, await folder.text(file)))):
            return Requirement(oldest.program, spelled(pin), source=folder.path(file))
    floor = series(oldest.version)
    if tried := sorted(each for each in map(series, folder.job.versions.get(tool, ())) if each and each >= floor):
        beyond = (*tried[-1][:-1], tried[-1][-1] + 1)
        return Requirement(oldest.program, spelled(tried[0]), True, folder.job.source, spelled(beyond))
    return oldest._replace(version=spelled(floor), or_later=True)
