"""A repository as packages, and what a set of changed files means for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from autodev.agents.languages.base.folder import matcher
from autodev.agents.languages.base.package import Check, Package


@dataclass(frozen=True)
class Project:
    packages: tuple[Package, ...] = ()  # Sorted by folder. `describe` always gives the root.


@dataclass(frozen=True)
class Overrides:
    """What a repository configures for a package. None keeps what was found, and an empty value switches it off."""

    setup: Sequence[str] | None = None
    test_command: str | None = None
    checks: Sequence[Check | str] | None = None
    instructions: str | None = None
    depends_on: Sequence[str] | None = None


def affected(project: Project, changed_paths: Iterable[str]) -> list[Package]:
    """The changed packages and their dependents. A package's own files are shared by the packages inside it."""
    folders: set[str] = set()
    for path in changed_paths:
        holders = [package for package in project.packages if package.holds(path)]
        owner = max(holders, key=lambda package: len(package.folder), default=Package())
        folders |= {package.folder for package in project.packages if owner.holds(package.folder)}
    while more := {p.folder for p in project.packages if folders.intersection(p.depends_on)} - folders:
        folders |= more
    return [package for package in project.packages if package.folder in folders]


def setup_inputs(project: Project, paths: Iterable[str]) -> list[str]:
    """Those of `paths` that set-up depends on."""
    return sorted(filter(matcher(glob for package in project.packages for glob in package.inputs), paths))
