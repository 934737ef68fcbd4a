"""The versions of Python that a project can be tested on."""

import re
from collections.abc import Sequence

from autodev.agents.languages.base.folder import Folder, Table, first_match, table
from autodev.agents.languages.base.package import Requirement

_OLDEST_FETCHED = 7  # A list that ends before 3.7 says only that nobody has updated it.


async def requirement(folder: Folder, pyproject: Table, tested: Sequence[tuple[str, Sequence[str]]]) -> Requirement:
    """A pin, or else the supported range, narrowed by each list of `tested` versions. Those come with their file."""
    pin = folder.nearest(".python-version")
    if pin and (version := first_match(r"^(?:c?python[-@]?)?(\d+(?:\.\d+)*)", await folder.text(pin))):
        return Requirement("python3", version, source=folder.path(pin))
    source, wanted = await _supported(folder, pyproject)
    least, below = first_match(r"(?:>=|~=|==|\^|~) *(3\.\d{1,3})", wanted), _too_new(wanted)
    for file, versions in tested:
        minors = [int(minor) for version in versions if (minor := first_match(r"^3\.(\d{1,3})(?:\.|$)", version))]
        minors = [minor for minor in minors if _minor(least or "3.0") <= minor < _minor(below or "3.999")]
        if max(minors, default=0) >= _OLDEST_FETCHED:
            source, least, below = file, f"3.{min(minors)}", f"3.{max(minors) + 1}"
    return Requirement("python3", least, True, source, below) if least or below else Requirement("python3")


async def _supported(folder: Folder, pyproject: Table) -> tuple[str, str]:
    poetry = table(pyproject, "tool", "poetry", "dependencies").get("python")
    if isinstance(wanted := table(pyproject, "project").get("requires-python", poetry), str):
        return folder.path("pyproject.toml"), wanted
    for name in ("setup.cfg", "setup.py"):
        if wanted := first_match(r"python_requires *+= *+(.{1,200})", await folder.text(name)):
            return folder.path(name), wanted
    version = first_match(r"""^python_version *+= *+["'](3\.\d+)""", await folder.text("Pipfile"))
    return folder.path("Pipfile"), version and f"=={version}"


def _minor(version: str) -> int:
    return int(version.split(".")[1])


def _too_new(wanted: str) -> str:
    """The first Python 3 that a range such as `<3.13`, `==3.12.*` or `~=3.12.1` leaves out."""
    if "|" in wanted:  # Poetry's alternatives have no single bound.
        return ""
    if below := first_match(r"< *(3\.\d{1,3}(?:\.\d+)?)", wanted):
        return below
    last = first_match(r"(?:<=|==|~=(?= *3\.\d+\.\d)|~) *3\.(\d{1,3})", wanted)
    return f"3.{int(last) + 1}" if last else ""


def are_tied(words: Sequence[str]) -> bool:
    """Whether an install names a version. In a workflow that may come from the matrix, and suit only one Python."""
    return any(re.search(r"[=~]= *\d|3\.?\d|(?:django|dj)-?\d", word, re.IGNORECASE) for word in words)
