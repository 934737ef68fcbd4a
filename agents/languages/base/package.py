"""A package of a repository: how to set it up, test it and check it. Its commands run in its own folder."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

CONFIGURED = "autodev.yml"  # Among a package's `sources`.


class Requirement(NamedTuple):
    """A toolchain that a package needs. `version` is its leading part, such as `3.12`, and empty for any."""

    program: str
    version: str = ""
    or_later: bool = False
    source: str = ""  # The file that asks for it.
    below: str = ""  # With `or_later`, the first version that is too new.


class Service(NamedTuple):
    """A server that the tests expect on localhost."""

    name: str  # `postgres`, `mysql` or `redis`.
    version: str = ""
    port: int = 0  # 0 is its usual one.
    variables: Mapping[str, str] = {}  # As its container image takes them, such as POSTGRES_PASSWORD.


class Check(NamedTuple):
    """A formatter, linter or type checker. It reads files that end in one of `suffixes`, or all if there are none."""

    name: str
    command: str
    rewrites: bool = False
    takes_files: bool = False
    suffixes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Package:
    folder: str = ""
    setup: tuple[str, ...] = ()
    test_command: str | None = None
    checks: tuple[Check, ...] = ()
    instructions: str = ""
    depends_on: tuple[str, ...] = ()  # Other packages, by folder.
    toolchains: tuple[Requirement, ...] = ()
    bootstrap: tuple[str, ...] = ()  # Before `setup`: make the virtual environment, fetch the package manager.
    inputs: tuple[str, ...] = ()  # Globs, from the repository's root, for the files that set-up depends on.
    variables: Mapping[str, str] = field(default_factory=dict)  # For set-up and every later command. Plain text.
    services: tuple[Service, ...] = ()
    # The file that each part was read from, by its field's name here. A part that is not listed follows convention.
    sources: Mapping[str, str] = field(default_factory=dict)

    def holds(self, path: str) -> bool:
        return not self.folder or f"{path}/".startswith(f"{self.folder}/")

    def from_root(self, command: str) -> str:
        """One of this package's commands, as it is run from the repository's root."""
        return f"cd {shlex.quote(f'./{self.folder}')} || exit; {command}" if self.folder else command

    def check_command(self, check: Check, files: Iterable[str]) -> str | None:
        """What to run from the root for these changed files, which must exist. None if the check reads none of them."""
        read = [path for path in files if self.holds(path) and path.endswith(check.suffixes or "")]
        if not read:
            return None
        names = [f"./{path.removeprefix(f'{self.folder}/')}" for path in read]
        return self.from_root(f"{check.command} {shlex.join(names)}" if check.takes_files else check.command)


def all_of(commands: Sequence[str]) -> str:
    """One command that runs each of these, even after one has failed, and then fails."""
    if len(commands) < 2:
        return "".join(commands)
    return f"(failed=0; {'; '.join(f'{command} || failed=1' for command in commands)}; exit $failed)"
