"""Put a project together from what each language finds and what the repository configures."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from autodev.agents.projects import cargo, go, node, python
from autodev.agents.projects.folder import Folder, Reader, first_match, normalise
from autodev.agents.projects.project import Check, Overrides, Package, Project, Tool

_MANIFESTS = ("package.json", "go.mod", "Cargo.toml", *python.MANIFESTS)
_NOT_PACKAGES = {"doc", "docs", "example", "examples", "test", "tests", "scripts", "tools", "vendor", "benchmarks"}


async def describe(
    paths: Iterable[str], read: Reader, configured: Mapping[str, Overrides] = MappingProxyType({})
) -> Project:
    """`paths` is every file of the repository. `configured` is by folder, with "" for the root."""
    root = Folder(frozenset(paths), read)
    overrides = {normalise(folder): override for folder, override in configured.items()}
    packages = await _find(root)
    if not packages:
        inner = {path.partition("/")[0] for path in root.glob(*(f"*/{name}" for name in _MANIFESTS))}
        for name in sorted(inner - _NOT_PACKAGES):
            packages |= {} if name.startswith(".") else await _find(root.at(name))
    for name in sorted(overrides):
        if name not in packages:
            packages = await _find(root.at(name)) | packages
    if not packages:
        packages = {package.folder: package for package in await python.find(root)}
    if not any(package.test_command for package in packages.values()) and await _make_tests(root):
        packages[""] = replace(packages.get("", Package()), test_command="make test")
    folders = sorted({"", *packages, *overrides})
    found = [_configure(packages.get(name, Package(name)), overrides.get(name, Overrides()), root) for name in folders]
    return Project(tuple(map(_with_managers, found)))


async def _find(folder: Folder) -> dict[str, Package]:
    found = [await language.find(folder) for language in (node, go, cargo)]
    tested = [packages for packages in found if any(package.test_command for package in packages)]
    if folder.has(*python.MANIFESTS) and (not tested or folder.holds(*python.TESTS)):
        tested.insert(0, await python.find(folder))
    # Beside a language that has tests, one that has none is only tooling, such as a documentation site.
    merged: dict[str, Package] = {}
    for package in (package for packages in tested or found for package in packages):
        merged[package.folder] = _merge(merged[package.folder], package) if package.folder in merged else package
    return merged


def _merge(a: Package, b: Package) -> Package:
    return Package(
        a.folder,
        a.setup + b.setup,
        " && ".join(filter(None, (a.test_command, b.test_command))) or None,
        a.checks + b.checks,
        depends_on=a.depends_on + b.depends_on,
        tools=a.tools + b.tools,
        bootstrap=a.bootstrap + b.bootstrap,
        inputs=a.inputs + b.inputs,
    )


async def _make_tests(folder: Folder) -> bool:
    return bool(first_match(r"^(test)\s*:", await folder.text("Makefile")))


def _configure(package: Package, overrides: Overrides, root: Folder) -> Package:
    if overrides.setup is not None:
        package = _with_setup(package, overrides.setup, root.at(package.folder))
    if overrides.test_command is not None:
        package = replace(package, test_command=overrides.test_command or None)
    if overrides.checks is not None:
        checks = (Check(check, check) if isinstance(check, str) else check for check in overrides.checks)
        package = replace(package, checks=tuple(checks))
    if overrides.depends_on is not None:
        package = replace(package, depends_on=tuple(map(normalise, overrides.depends_on)))
    return replace(package, instructions=overrides.instructions or "")


def _with_setup(package: Package, setup: Sequence[str], folder: Folder) -> Package:
    if not setup:
        return replace(package, setup=(), bootstrap=(), inputs=())
    words = set(re.findall(r"[\w./-]+", " ".join(setup)))
    named = [
        folder.path(word) for word in sorted(words | {"Makefile"} if "make" in words else words) if folder.has(word)
    ]
    tools, bootstrap = package.tools, package.bootstrap
    if words & {"pip", "pip3", "uv", "poetry"} and all(tool.program != "python3" for tool in tools):
        tools += (Tool("python3"),)
    if python.MAKE_VENV not in bootstrap and any(tool.program == "python3" for tool in tools):
        bootstrap = (python.MAKE_VENV, *bootstrap)
    return replace(package, setup=tuple(setup), tools=tools, bootstrap=bootstrap, inputs=(*package.inputs, *named))


def _with_managers(package: Package) -> Package:
    """Fetch each package manager that set-up calls and that nothing has fetched yet."""
    words, fetched = set(re.findall(r"[\w./-]+", " ".join(package.setup))), " ".join(package.bootstrap)
    more = [python.fetch(name) for name in ("uv", "poetry") if name in words]
    more += [node.fetch(name) for name in ("pnpm", "yarn") if name in words and name not in fetched]
    return replace(package, bootstrap=(*package.bootstrap, *more))
