"""Put a Python package's recipe together, from what it declares or else by convention."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from autodev.agents.languages.base.folder import Folder, Table, strings, table
from autodev.agents.languages.base.package import Package, Requirement
from autodev.agents.languages.python import checks, declared, installing, runners, versions
from autodev.agents.languages.python.installing import MANAGERS, PIP
from autodev.agents.languages.python.steps import is_known

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile")

_MAKE_VENV = '"$BASE_PYTHON" -m venv "$VIRTUAL_ENV"'
_HAS_PYTEST = '[ "$(command -v python3)" = "$BASE_PYTHON" ] && python3 -m pytest --version'
# A task runner may replace PYTHONPATH, by which Python otherwise finds the hook that records results.
_FIND_HOOK = 'import os, sys; at = os.getenv("AUTODEV_HOOKS"); at and sys.path.insert(0, at + "/python")'
_SITE_PACKAGES = "import site; print(site.getsitepackages()[0])"
_INPUTS = (
    *(*MANIFESTS, *installing.REQUIREMENTS, ".python-version"),
    *("uv.lock", "uv.toml", "poetry.lock", "poetry.toml", "pdm.lock", "Pipfile.lock"),
)
_BUILDS_EXTENSIONS = r"ext_modules|ext-modules|maturin|mesonpy|scikit.build"
# An editable install follows Python files, but compiles these once.
_COMPILED = ("**/*.c", "**/*.cc", "**/*.cpp", "**/*.h", "**/*.pyx", "**/*.pxd", "**/*.rs")
# They steer tools that are not run here, or turn warnings into errors, in pip as much as in the tests.
_NOT_FOR_TESTS = re.compile(
    r"_?(?:COVERAGE|COV|TOX|NOX|HATCH|PIP|UV|POETRY|PDM|PIPENV|VIRTUALENV|AUTODEV|LD)(?:_.*|ENV|SESSION)"
    r"|PYTHON(?:WARN.*|DEVMODE|HOME|_GIL)|PYTEST_ADDOPTS|.*COLORS?|PATH|HOME|TMPDIR|VIRTUAL_ENV|BASE_PYTHON|(?:BASH_)?ENV"
)


async def find(folder: Folder) -> list[Package]:
    pyproject = await folder.data("pyproject.toml")
    said = declared.Declared() if folder.by_convention else await declared.read(folder, pyproject)
    installer = installing.Installer(folder, pyproject)
    installs = installer.commands(said.installs or await installing.by_convention(folder, pyproject))
    files = await installing.with_included(folder, installer.files)
    named = "\n".join([*installs, *[await folder.text(name) for name in files]])
    settings = await runners.pytest_settings(folder)
    stated = runners.command(said.test, folder) if said.test else None
    command = stated or await runners.by_convention(folder, settings, f"{named}{pyproject}")
    command = runners.softened(command, settings, is_last_try=folder.by_convention)
    needs = runners.needs(command, settings)
    checked = await checks.find(folder, pyproject)
    missing = [_ensure(name) for name in needs if name == "pytest" or not re.search(rf"{name}(?![\w-])", named)]
    bootstrap, setup = _in_environment([*installs, *missing, *checked.installs])
    variables = _for_tests(said.test.variables.items() - folder.job.variables.items()) if said.test else {}
    sources = {
        "setup": said.source,
        "test_command": said.test.source if said.test and stated else "",
        "variables": said.test.source if said.test and variables else "",
        "checks": checked.source,
    }
    inputs = [*_INPUTS, *files, *await _more_inputs(folder, pyproject)]
    package = Package(
        folder.name,
        setup,
        command,
        checked.found,
        toolchains=(await _python(folder, pyproject, said),),
        bootstrap=bootstrap,
        inputs=tuple(map(folder.path, inputs)),
        variables=variables,
        sources={name: file for name, file in sources.items() if file},
    )
    return [package]


def _in_environment(commands: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The bootstrap and the set-up. With no dependencies, the sandbox's own pytest will do."""
    if list(commands) == [_ensure("pytest")]:
        return (), (f"{_HAS_PYTEST} || {{ {_MAKE_VENV} && hash -r && {PIP} pytest; }}",)
    return ((_MAKE_VENV,), tuple(commands)) if commands else ((), (_MAKE_VENV,))


def _ensure(name: str) -> str:
    """A command that installs a package unless it is there, in whichever version."""
    module = "xdist" if name == "pytest-xdist" else name.replace("-", "_")
    return f"python3 -c 'import {module}' 2>/dev/null || {PIP} {name}"


def _for_tests(variables: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {
        name: value
        for name, value in sorted(variables)
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not _NOT_FOR_TESTS.fullmatch(name) and is_known(value)
    }


async def _python(folder: Folder, pyproject: Table, said: declared.Declared) -> Requirement:
    of_job = folder.job.versions.get("python3", ())
    if any(step.source == folder.job.source and versions.are_tied(step.words) for step in said.installs):
        of_job = of_job[:1]
    elif said.pythons and len(of_job) == 1:  # A quick job beside the whole matrix.
        of_job = ()
    return await versions.requirement(folder, pyproject, [(said.source, said.pythons), (folder.job.source, of_job)])


async def _more_inputs(folder: Folder, pyproject: Table) -> list[str]:
    members = strings(table(pyproject, "tool", "uv", "workspace").get("members"))
    compiles = re.search(_BUILDS_EXTENSIONS, f"{pyproject}{await folder.text('setup.py')}")
    return [*(f"{member}/pyproject.toml" for member in members), *(_COMPILED if compiles else ())]


def with_environment(package: Package, words: Collection[str]) -> Package:
    """Give a repository's own set-up commands a virtual environment, if they are for Python."""
    if all(toolchain.program != "python3" for toolchain in package.toolchains):
        if not any(program in words for program in ("pip", "pip3", *MANAGERS)):
            return package
        package = replace(package, toolchains=(*package.toolchains, Requirement("python3")))
    return package if _MAKE_VENV in package.bootstrap else replace(package, bootstrap=(_MAKE_VENV, *package.bootstrap))


def fetch(manager: str) -> str:
    """The command that installs a package manager in an environment of its own, apart from the project's."""
    home = f'"$VIRTUAL_ENV/{manager}"'
    link = f'ln -s {home}/bin/{manager} "$VIRTUAL_ENV/bin"'
    wanted = "pdm 'hishel<2'" if manager == "pdm" else manager  # PDM does not bound it, and breaks with 2.
    return f"python3 -m venv {home} && {home}/bin/pip install {wanted} && {link}"


def fetch_task_runner(*packages: str) -> str:
    """The command that installs tox or nox. They go beside the project, since the tests are to run there."""
    install = f'test -d "$VIRTUAL_ENV/bin" || {_MAKE_VENV}; hash -r; {PIP} {" ".join(packages)}'
    return f"{install} && echo '{_FIND_HOOK}' >\"$(python3 -c '{_SITE_PACKAGES}')/autodev.pth\""
