"""Match the toolchains that a project asks for with those that the sandbox or this machine has."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.projects import Tool
from autodev.agents.sandbox.isolated import Isolated, Job

_SURVEY = """
IFS=:
for folder in $PATH; do
  for program in "$folder"/python3 "$folder"/python3.? "$folder"/python3.?? "$folder"/node "$folder"/rustc; do
    [ -x "$program" ] && echo "$program: $("$program" --version)"
  done
  [ -x "$folder/go" ] && echo "$folder/go: $("$folder/go" version)"
done 2>/dev/null
"""
_NAMES = {"python3": "Python", "node": "Node.js", "go": "Go", "rustc": "Rust"}
# Where version managers install: the program, the variable that moves the folder, its default, and the pattern in it.
_MANAGED = (
    ("python3", "PYENV_ROOT", "~/.pyenv", "versions/[0-9]*"),
    ("python3", "UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python", "cpython-*"),
    ("node", "NVM_DIR", "~/.nvm", "versions/node/v*"),
    ("go", "", "~/sdk", "go1*"),
    ("go", "", "/usr/lib", "go-1*"),
    ("rustc", "RUSTUP_HOME", "~/.rustup", "toolchains/*"),
)


class MissingToolchain(Exception):
    pass


@dataclass(frozen=True)
class Installed:
    program: str
    version: str
    path: str
    is_default: bool = False  # The one that PATH finds.
    mount: Path | None = None  # What to mount, if the sandbox does not see it yet.


async def survey(sandbox: Isolated) -> list[Installed]:
    """What the sandbox's PATH holds, in its order."""
    output = (await sandbox.execute(Job(_SURVEY, timeout=120))).output
    found: list[Installed] = []
    for path, program, version in re.findall(r"(?m)^(/.*/(python3|node|go|rustc)[.\d]*): \D*(\d\S*)", output):
        found.append(Installed(program, version, path, all(other.program != program for other in found)))
    return found


def managed(sandbox: Isolated) -> Iterator[Installed]:
    """What pyenv, uv, nvm, Go and rustup have installed, known by their folders' names."""
    for program, variable, default, pattern in _MANAGED:
        for folder in Path(os.environ.get(variable) or default).expanduser().glob(pattern):
            version = re.sub(r"^(cpython-|v|go-?)", "", folder.name)
            if (path := folder / "bin" / program).exists() and sandbox.may_mount(folder):
                yield Installed(program, version, str(path), mount=folder)


def choose(tool: Tool, visible: Sequence[Installed], others: Sequence[Installed]) -> Installed:
    """The first that fits of those on PATH. Else the latest release of a pinned series, or the oldest that will do."""
    rest = sorted(others, key=lambda installed: _numbers(installed.version), reverse=not tool.or_later)
    candidates = [installed for installed in (*visible, *rest) if installed.program == tool.program]
    if fitting := [installed for installed in candidates if _fits(tool, installed.version)]:
        return fitting[0]
    wanted = f"{_NAMES[tool.program]} {tool.version}{' or later' if tool.version and tool.or_later else ''}".strip()
    wanted += f" (below {tool.below})" if tool.below else ""
    versions = sorted({installed.version for installed in candidates}, key=_numbers)
    raise MissingToolchain(
        f"{tool.source or 'The project'} needs {wanted}, and the sandbox has {', '.join(versions) or 'none'}. "
        "AutoDev's operator can install it."
    )


def _fits(tool: Tool, version: str) -> bool:
    if tool.below and _numbers(version) >= _numbers(tool.below):
        return False
    if tool.or_later:
        return _numbers(version) >= _numbers(tool.version)
    return not tool.version or bool(re.search(rf"(^|-(?=[a-z])){re.escape(tool.version)}(?!\w)", version))


def _numbers(version: str) -> tuple[int, ...]:
    numbers = [int(number) for number in re.findall(r"\d{1,9}", re.split(r"[^\d.]", version)[0])]
    return (*numbers, 0, 0, 0)[:3]
