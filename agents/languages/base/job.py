"""What a repository says of how it is tested, in a workflow or the like. `agents/declared` reads it."""

from collections.abc import Mapping
from typing import NamedTuple

from autodev.agents.languages.base.package import Service


class Command(NamedTuple):
    """One simple shell command, with the workflow's expressions filled in."""

    text: str
    source: str  # The file that it stands in.
    folder: str = ""  # Where it runs, from the repository's root.


class Job(NamedTuple):
    """The Linux job that runs the tests. It is empty if there is none, and a language then goes by convention."""

    source: str = ""
    # All that it is run on, by the toolchain's program. The first is the one that `commands` are for.
    versions: Mapping[str, tuple[str, ...]] = {}
    variables: Mapping[str, str] = {}
    services: tuple[Service, ...] = ()
    commands: tuple[Command, ...] = ()  # In order. A call of make or just is replaced by the target's own commands.
    other_commands: tuple[Command, ...] = ()  # Of the other jobs, where linters are found.
