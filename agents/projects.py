"""Put a project together from what each language finds and what the repository configures."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from autodev.agents.declared.job import read_job
from autodev.agents.languages import LANGUAGES, every
from autodev.agents.languages.base.folder import Folder, Reader, matcher, normalise
from autodev.agents.languages.base.job import Job
from autodev.agents.languages.base.package import CONFIGURED, Check, Package, Requirement, Service

_MANIFESTS = every(lambda language: language.manifests)
_NOT_PACKAGES = {"doc", "docs", "example", "examples", "test", "tests", "scripts", "tools", "vendor", "benchmarks"}


@dataclass(frozen=True)
class Project:
    packages: tuple[Package, ...] = ()  # Sorted by folder. `describe` always gives the root.
    before_tests: str = ""  # A command, run from the root, that builds again what set-up built from the base.
    by_model: bool = False  # The set-up role wrote its commands, so they get no credential.


@dataclass(frozen=True)
class Overrides:
    """What a repository configures for a package. None keeps what was found, and an empty value switches it off."""

    setup: Sequence[str] | None = None
    test_command: str | None = None
    checks: Sequence[str] | None = None
    instructions: str | None = None
    depends_on: Sequence[str] | None = None
    services: Sequence[Service] | None = None
    variables: Mapping[str, str] | None = None  # Added to those found.
    toolchains: Sequence[Requirement] | None = None  # Likewise, or in the place of one for the same program.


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
    globs = [glob for package in project.packages for glob in (*package.inputs, package.sources.get("setup")) if glob]
    return sorted(filter(matcher(globs), paths))


def recipe_files(projects: Sequence[Project], paths: Collection[str]) -> list[str]:
    """Those of `paths` that any part of these recipes was read from, or that their set-up depends on."""
    sources = {path for project in projects for package in project.packages for path in package.sources.values()}
    return sorted(sources.intersection(paths).union(*(setup_inputs(project, paths) for project in projects)))


async def candidates(
    paths: Collection[str], read: Reader, configured: Mapping[str, Overrides] | None = None
) -> list[Project]:
    """The recipes to try: as the project declares it, and then by convention."""
    declared, usual = [await describe(paths, read, configured, by_convention=plain) for plain in (False, True)]
    return [declared] if _runs(declared) == _runs(usual) else [declared, usual]


def _runs(project: Project) -> list[object]:
    """All that decides how a project's tests run."""
    return [
        (each.setup, each.test_command, each.variables, each.services, [t._replace(source="") for t in each.toolchains])
        for each in project.packages
    ]


async def describe(
    paths: Iterable[str],
    read: Reader,
    configured: Mapping[str, Overrides] | None = None,
    *,
    by_convention: bool = False,
) -> Project:
    """Find the packages among a repository's `paths`. `configured` is by folder, with "" for the root."""
    root = Folder(frozenset(paths), read, by_convention=by_convention)
    if not by_convention:
        root = root._replace(job=await read_job(root))
    overrides = {normalise(folder): override for folder, override in (configured or {}).items()}
    packages = await _find(root)
    if not packages:
        inner = {path.partition("/")[0] for path in root.glob(*(f"*/{name}" for name in _MANIFESTS))}
        for name in sorted(inner - _NOT_PACKAGES):
            packages |= {} if name.startswith(".") else await _find(root.at(name))
    for name in sorted(overrides):
        if name not in packages:
            packages = await _find(root.at(name)) | packages
    if not packages:
        packages = await _find(root, loose=True)
    has_tests = any(package.test_command for package in packages.values())
    if not has_tests and re.search(r"(?m)^test\s*:", await root.text("Makefile")):
        packages[""] = replace(packages.get("", Package()), test_command="make test")
    folders = sorted({"", *packages, *overrides})
    found = [_configure(packages.get(name, Package(name)), overrides.get(name, Overrides()), root) for name in folders]
    if list(overrides) == [""] and overrides[""].test_command:  # With no packages configured, it is the only one.
        found = [replace(found[0], depends_on=tuple(folders[1:])), *(replace(p, test_command=None) for p in found[1:])]
    has_services = any(override.services is not None for override in overrides.values())  # All packages share them.
    job = root.job._replace(services=()) if has_services else root.job
    return Project(tuple(_with_job(_with_managers(package), job) for package in found))


def only_setup(command: str, toolchains: tuple[Requirement, ...]) -> Project:
    """A project that runs one set-up command, after all that its language needs for that."""
    package = Package(setup=(command,), toolchains=toolchains)
    for language in LANGUAGES:
        package = language.setup.complete(package, _words(package.setup))
    return Project((_with_managers(package),))


async def _find(folder: Folder, *, loose: bool = False) -> dict[str, Package]:
    found = [
        (await language.find_packages(folder), not language.test_globs or folder.holds(*language.test_globs))
        for language in LANGUAGES
        if language.find_packages and folder.holds(*(language.loose_files if loose else language.manifests))
    ]
    # Beside a language that has tests, one that has none is only tooling, such as a documentation site.
    tested = [(packages, is_sure) for packages, is_sure in found if any(each.test_command for each in packages)]
    chosen = [(packages, is_sure) for packages, is_sure in tested if is_sure] or tested or found
    merged: dict[str, Package] = {}
    for package in (package for packages, _ in chosen for package in packages):
        merged[package.folder] = _merge(merged[package.folder], package) if package.folder in merged else package
    return merged


def _merge(a: Package, b: Package) -> Package:
    """One package for two languages in one folder."""
    lists = ("setup", "checks", "depends_on", "toolchains", "bootstrap", "inputs", "services")
    command = " && ".join(filter(None, (a.test_command, b.test_command))) or None
    both = {name: getattr(a, name) + getattr(b, name) for name in lists}
    both |= {name: {**getattr(b, name), **getattr(a, name)} for name in ("variables", "sources")}
    return Package(a.folder, test_command=command, **both)


def _configure(package: Package, overrides: Overrides, root: Folder) -> Package:
    if overrides.setup is not None:
        package = _with_setup(package, overrides.setup, root.at(package.folder))
    if overrides.test_command is not None:
        package = replace(package, test_command=overrides.test_command or None)
    if overrides.checks is not None:
        package = replace(package, checks=tuple(Check(command, command) for command in overrides.checks))
    if overrides.depends_on is not None:
        package = replace(package, depends_on=tuple(map(normalise, overrides.depends_on)))
    if overrides.services is not None:
        package = replace(package, services=tuple(overrides.services))
    if overrides.variables is not None:
        package = replace(package, variables={**package.variables, **overrides.variables})
    if overrides.toolchains is not None:
        by_program = {needed.program: needed for needed in (*package.toolchains, *overrides.toolchains)}
        package = replace(package, toolchains=tuple(by_program.values()))
    given = {name: CONFIGURED for name, value in vars(overrides).items() if value is not None}
    return replace(package, instructions=overrides.instructions or "", sources={**package.sources, **given})


def _with_job(package: Package, job: Job) -> Package:
    """Add the job's variables and services, where there is something to run. What the package has of its own wins."""
    if not (package.setup or package.test_command):
        return package
    services = package.services or (job.services if package.test_command else ())
    taken = {"variables": job.variables, "services": services and not package.services}
    sources = {name: job.source for name, is_taken in taken.items() if is_taken} | dict(package.sources)
    return replace(package, variables={**job.variables, **package.variables}, services=services, sources=sources)


def _with_setup(package: Package, setup: Sequence[str], folder: Folder) -> Package:
    if not setup:
        return replace(package, setup=(), bootstrap=(), inputs=())
    words = _words(setup)
    files = sorted(words | {"Makefile"} if "make" in words else words)
    named = [folder.path(name) for name in files if folder.has(name)]
    for language in LANGUAGES:
        package = language.setup.complete(package, words)
    return replace(package, setup=tuple(setup), inputs=(*package.inputs, *named))


def _with_managers(package: Package) -> Package:
    """Fetch each package manager that set-up calls and that nothing has fetched yet, and the tests' task runner."""
    words, fetched = _words(package.setup), " ".join(package.bootstrap)
    managers = every(lambda language: language.setup.package_managers.items())
    more = [command for name, command in managers if name in words and name not in fetched]
    runners, called = every(lambda language: language.setup.task_runners.items()), _words([package.test_command or ""])
    last = [command for name, command in runners if name in called and package.setup]
    return replace(package, bootstrap=(*package.bootstrap, *more), setup=(*package.setup, *last))


def _words(commands: Sequence[str]) -> set[str]:
    return set(re.findall(r"[\w./-]+", " ".join(commands)))
