"""Python: pip, uv and Poetry; pytest and unittest."""

import ast
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from autodev.agents.languages.base import language, patterns
from autodev.agents.languages.base.folder import Folder, Table, first_match, strings, table
from autodev.agents.languages.base.outline import Unit
from autodev.agents.languages.base.package import Check, Package, Requirement
from autodev.agents.languages.base.results import DottedNames, Results, TestResult, report_lines
from autodev.agents.languages.python import source
from autodev.agents.sandbox_paths import WORKDIR

_MAKE_VENV = '"$BASE_PYTHON" -m venv "$VIRTUAL_ENV"'
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")

_INSTALL = "python3 -m pip install"
_HAS_PYTEST = '[ "$(command -v python3)" = "$BASE_PYTHON" ] && python3 -m pytest --version'
_FOR_TESTS = ("dev", "develop", "development", "test", "tests", "testing", "lint", "typing")
_REQUIREMENTS = (
    *("requirements.txt", "requirements/base.txt", "tests/requirements.txt"),
    *(form.format(name) for name in _FOR_TESTS for form in ("requirements-{}.txt", "requirements_{}.txt")),
    *(form.format(name) for name in _FOR_TESTS for form in ("{}-requirements.txt", "requirements/{}.txt")),
)
_INPUTS = (*_MANIFESTS, *_REQUIREMENTS, "uv.lock", "uv.toml", "poetry.lock", "poetry.toml", ".python-version")
_BUILDS_EXTENSIONS = r"ext_modules|ext-modules|maturin|mesonpy|scikit.build"
# An editable install follows Python files, but compiles these once.
_COMPILED = ("**/*.c", "**/*.cc", "**/*.cpp", "**/*.h", "**/*.pyx", "**/*.pxd", "**/*.rs")
_SOURCES = (".py", ".pyi")
# `pip install .` copies the base's code, and tests would load that copy without a sign.
_REINSTALL = f"""
import glob, json, subprocess, sys, urllib.parse
for record in glob.glob(sys.prefix + "/lib/*/site-packages/*.dist-info/direct_url.json"):
    origin = json.load(open(record))
    is_copy = "dir_info" in origin and not origin["dir_info"].get("editable")
    if is_copy and (origin["url"] + "/").startswith("file://{WORKDIR}/"):
        folder = urllib.parse.unquote(origin["url"][len("file://"):])
        subprocess.check_call([sys.executable, "-m", "pip", "install", "--no-deps", "--editable", folder])
"""
_MAKE_EDITABLE = (
    'for python in "$VIRTUAL_ENV/bin/python" {folder}/.venv/bin/python; do '
    f'[ ! -x "$python" ] || "$python" -I -c {shlex.quote(_REINSTALL)} || exit; done'
)

_TEST_GLOBS = ("**/test_*.py", "**/*_test.py", "**/tests.py", "conftest.py", "pytest.ini")
_HOOK_PATH = "$hooks/python${PYTHONPATH:+:$PYTHONPATH}"
# A command such as `PYTHONPATH=src python -m unittest` has dropped the hook.
_SHIM = f'case ":${{PYTHONPATH:-}}:" in *":$hooks/python:"*) ;; *) export PYTHONPATH="{_HOOK_PATH}" ;; esac'


async def _find(folder: Folder) -> list[Package]:
    pyproject, hooks = await folder.data("pyproject.toml"), await folder.text(".pre-commit-config.yaml")
    checks = tuple(_checks(folder, table(pyproject, "tool"), await folder.text("setup.cfg"), hooks))
    python = await _python(folder, pyproject)
    install = await _install(folder, pyproject)
    programs = dict.fromkeys(["pytest", *(check.name.split()[0] for check in checks)])
    if install or checks:
        bootstrap: tuple[str, ...] = (_MAKE_VENV,)
        setup = (*install, *(_ensure(program, hooks) for program in programs))
    else:  # With no dependencies, the sandbox's own pytest will do.
        bootstrap, setup = (), (f"{_HAS_PYTEST} || {{ {_MAKE_VENV} && hash -r && {_INSTALL} pytest; }}",)
    members = strings(table(pyproject, "tool", "uv", "workspace").get("members"))
    inputs = [*_INPUTS, *await _included(folder), *(f"{member}/pyproject.toml" for member in members)]
    if re.search(_BUILDS_EXTENSIONS, f"{pyproject}{await folder.text('setup.py')}"):
        inputs += _COMPILED
    package = Package(folder.name, setup, "python3 -m pytest -q", checks, toolchains=(python,), bootstrap=bootstrap)
    return [replace(package, inputs=tuple(map(folder.path, inputs)))]


def _with_environment(package: Package, words: Collection[str]) -> Package:
    """Give a repository's own set-up commands a virtual environment, if they are for Python."""
    if all(toolchain.program != "python3" for toolchain in package.toolchains):
        if not any(program in words for program in ("pip", "pip3", "uv", "poetry")):
            return package
        package = replace(package, toolchains=(*package.toolchains, Requirement("python3")))
    return package if _MAKE_VENV in package.bootstrap else replace(package, bootstrap=(_MAKE_VENV, *package.bootstrap))


def _fetch(manager: str) -> str:
    """The command that installs a package manager in an environment of its own, apart from the project's."""
    home = f'"$VIRTUAL_ENV/{manager}"'
    link = f'ln -s {home}/bin/{manager} "$VIRTUAL_ENV/bin"'
    return f"python3 -m venv {home} && {home}/bin/pip install {manager} && {link}"


async def _python(folder: Folder, pyproject: Table) -> Requirement:
    pin = folder.nearest(".python-version")
    if pin and (version := first_match(r"^(?:c?python[-@]?)?(\d+(?:\.\d+)*)", await folder.text(pin))):
        return Requirement("python3", version, source=folder.path(pin))
    poetry = table(pyproject, "tool", "poetry", "dependencies").get("python")
    wanted = table(pyproject, "project").get("requires-python", poetry)
    least, below = first_match(r"(?:>=|~=|==|\^|~) *(\d+\.\d+)", wanted), _too_new(wanted)
    if least or below:
        return Requirement("python3", least, True, folder.path("pyproject.toml"), below)
    return Requirement("python3")


def _too_new(wanted: object) -> str:
    """The first Python 3 that a range such as `<3.13`, `==3.12.*` or `~=3.12.1` leaves out."""
    if "|" in str(wanted):  # Poetry's alternatives have no single bound.
        return ""
    if below := first_match(r"< *(3\.\d+(?:\.\d+)?)", wanted):
        return below
    last = first_match(r"(?:<=|==|~=(?= *3\.\d+\.\d)|~) *3\.(\d{1,3})", wanted)
    return f"3.{int(last) + 1}" if last else ""


async def _install(folder: Folder, pyproject: Table) -> list[str]:
    project, groups = table(pyproject, "project"), table(pyproject, "dependency-groups")
    optional = table(project, "optional-dependencies") or table(pyproject, "tool", "poetry", "extras")
    extras = [name for name in _FOR_TESTS if name in optional]
    wanted = [name for name in _FOR_TESTS if name in groups]
    if folder.has("uv.lock"):
        options = [*(f"--extra {name}" for name in extras), *(f"--group {name}" for name in wanted)]
        return [" ".join(["uv sync --frozen --inexact --all-packages", *options])]
    if folder.has("poetry.lock") or table(pyproject, "tool", "poetry"):
        wanted = [name for name in _FOR_TESTS if name in {**groups, **table(pyproject, "tool", "poetry", "group")}]
        options = [*(f"--extras {name}" for name in extras), *(f"--with {name}" for name in wanted)]
        return [" ".join(["poetry install --no-interaction", *options])]
    arguments = [word for name in _REQUIREMENTS if folder.has(name) for word in ("-r", name)]
    listed = [requirement for name in wanted for requirement in _group(groups, name, set())]
    if folder.has("setup.py") or "build-system" in pyproject or (project and folder.holds("src/**/*.py")):
        legacy = await folder.text("setup.py") + await folder.text("setup.cfg")
        extras += [name for name in _FOR_TESTS if re.search(rf"""(?m)["']{name}["'] *:|^{name} *=""", legacy)]
        listed += ["-e", f".[{','.join(dict.fromkeys(extras))}]" if extras else "."]
    else:
        listed += strings(project.get("dependencies")) + [item for name in extras for item in strings(optional[name])]
    # Apart, because pip takes no editable project together with requirements that have hashes.
    return [f"{_INSTALL} {shlex.join(words)}" for words in (arguments, listed) if words]


def _group(groups: Table, name: str, seen: set[str]) -> Iterator[str]:
    """The requirements in a dependency group, since the pip that comes with most Pythons has no `--group`."""
    if name not in seen and isinstance(items := groups.get(name), list):
        seen.add(name)
        yield from strings(items)
        for included in strings([table(item).get("include-group") for item in items]):
            yield from _group(groups, included, seen)


async def _included(folder: Folder) -> list[str]:
    """The requirements files, with those that they name."""
    files = [name for name in _REQUIREMENTS if folder.has(name)]
    for file in files:
        for name in re.findall(r"(?m)^(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", await folder.text(file)):
            if (path := posixpath.normpath(posixpath.join(posixpath.dirname(file), name))) not in files:
                files.append(path)
    return files


def _checks(folder: Folder, tools: Table, setup_cfg: str, hooks: str) -> Iterator[Check]:
    hooked = set(re.findall(r"\bid: *([\w-]+)", hooks))
    if "black" in tools or "black" in hooked:
        yield Check("black", "black --quiet", True, True, _SOURCES)
    elif "format" in table(tools, "ruff") or "ruff-format" in hooked:
        yield Check("ruff format", "ruff format --force-exclude", True, True, _SOURCES)
    if "ruff" in tools or folder.has("ruff.toml", ".ruff.toml") or hooked & {"ruff", "ruff-check"}:
        yield Check("ruff check", "ruff check --no-fix --force-exclude", False, True, _SOURCES)
    ini = folder.has("mypy.ini", ".mypy.ini") or "[mypy]" in setup_cfg
    if "mypy" in tools or ini:
        knows_its_files = {"files", "packages", "modules"} & set(table(tools, "mypy"))
        yield Check("mypy", "mypy", False, not knows_its_files, _SOURCES)


def _ensure(program: str, hooks: str) -> str:
    """A command that installs a missing tool, at pre-commit's version: another might format differently."""
    version = first_match(rf"repo: \S*\b{program}\b\S*\s+rev: *[\"']?v?(\d+\.[\d.]+)", hooks)
    return f'test -x "$VIRTUAL_ENV/bin/{program}" || {_INSTALL} {program}{f"=={version}" if version else ""}'


def _outline(path: str, content: bytes) -> list[Unit]:
    from autodev.agents.languages.python.outline import outline

    return outline(path, content)


def _read_report(kind: str, report: bytes, modules: DottedNames) -> Results:
    """What `sitecustomize.py` has recorded of unittest's runner."""
    for line in report_lines(report) if kind == "unittest" else ():
        if module := re.fullmatch(r"unittest\.loader\.(?:_FailedTest|ModuleSkipped)\.(.+)", line.name):
            yield TestResult(modules.id(module[1]), "unloadable" if line.outcome == "failed" else line.outcome)
        elif fixture := re.fullmatch(r"(\w+) \((.+)\)", line.name):
            yield TestResult(modules.id(fixture[2], fixture[1]), line.outcome, line.trace)
        else:
            yield TestResult(modules.id(line.name), line.outcome, line.trace)


def _frames(trace: str) -> list[str]:
    found = [a or b for a, b in re.findall(r'(?m)^\s*File "([^"<]+)", line \d+|^(\S+\.py):\d+: ', trace)]
    return [file for file in reversed(found) if "/lib/python" not in file]


LANGUAGE = language.Language(
    "Python",
    suffixes=("py",),
    manifests=_MANIFESTS,
    find_packages=_find,
    loose_files=(*_TEST_GLOBS, "*.py"),
    test_globs=_TEST_GLOBS,
    dependency_files=("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "requirements/", "Pipfile"),
    lock_files=("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pixi.lock", "pylock.toml"),
    generated_files=("*_pb2.py", "*_pb2.pyi", "*_pb2_grpc.py"),
    tool_caches=(
        *("__pycache__/", "*.py[co]", "*.egg-info/", ".venv/", ".tox/", ".nox/", ".coverage", ".hypothesis/"),
        *(".pytest_cache/", ".mypy_cache/", ".ruff_cache/"),
    ),
    parsers={"py": ast.parse, "pyi": ast.parse},
    toolchains=(
        language.Toolchain(
            "Python",
            "python3",
            versioned_names=("python3.?", "python3.??"),
            prefix_arguments=("-I", "-c", "import sys; print(sys.prefix)"),
            installs=(
                ("PYENV_ROOT", "~/.pyenv", "versions/[0-9]*"),
                ("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python", "cpython-*"),
            ),
            variables={"BASE_PYTHON": "{program}", "VIRTUAL_ENV": "{home}", "UV_PROJECT_ENVIRONMENT": "{home}"},
            conda=("python",),
        ),
    ),
    setup=language.SetupRules(
        variables={"PIP_DISABLE_PIP_VERSION_CHECK": "1", "UV_PYTHON_DOWNLOADS": "never"},
        online_variables={"UV_LINK_MODE": "copy", "POETRY_KEYRING_ENABLED": "false"},
        offline_variables={"UV_NO_SYNC": "1", "UV_OFFLINE": "1", "PIP_RETRIES": "0"},
        ca_variables=("REQUESTS_CA_BUNDLE", "PIP_CERT"),
        package_managers={name: _fetch(name) for name in ("uv", "poetry")},
        complete=_with_environment,
        last_steps={"pip install -e": _MAKE_EDITABLE},
        dependency_folders=(".venv", "venv"),
        build_output=(".tox/", ".nox/", "__pycache__/", ".pytest_cache/"),
    ),
    runner=language.Runner(
        variables={
            "AUTODEV_PYTEST": "--junitxml=$hooks/junit --continue-on-collection-errors --maxfail=0",
            "PYTEST_ADDOPTS": "${PYTEST_ADDOPTS:-} $AUTODEV_PYTEST",
            "PYTHONPATH": _HOOK_PATH,
        },
        hook_files={"python/sitecustomize.py": Path(__file__).with_name("sitecustomize.py")},
        shims={"python": _SHIM, "python3": _SHIM},
        read_report=_read_report,
    ),
    messages=language.MessagePatterns(
        not_started=r"^\S*python[\d.]*: (No module named|can't open file)",
        no_tests=r"no tests ran|^Ran 0 tests|^=* ?\d+ deselected",
        stopped_early=r"stopping after \d+ failures|Interrupted: ",
        build_failed="^(E +)?(ImportError|ModuleNotFoundError|SyntaxError)",
        missing="^(E +)?(ImportError|ModuleNotFoundError"
        "|AttributeError: (module|<module) .* (has no|does not have the) attribute)",
        maybe_missing="^(E +)?(AttributeError: (?!'NoneType').*(object|type object .*) has no attribute"
        "|FileNotFoundError|TypeError: .*unexpected keyword argument)",
        frames=_frames,
    ),
    tests=language.TestRules(
        files=r"test[^/]*\.py|[^/]*_tests?\.py",
        lookalikes=r"test(?!s?[_.A-Z0-9])[^/]*\.py",  # testing.py, testimonials.py
        support_files=r"conftest\.py|\.?pytest\.(ini|toml)",
        outline=_outline,
        # A mixin is collected where it is inherited.
        needs_test_name=lambda unit: unit.is_test and "Mixin" not in unit.name and "Base" not in unit.name,
        is_product=source.is_product,
        doctests=source.doctests,
        runners=("pytest",),
        linters=("ruff", "flake8", "mypy", "pylint", "pyright", "coverage"),
        shared_settings=("pyproject.toml", "setup.cfg", "tox.ini"),
        deselections=source.deselections,
    ),
    search=language.SearchRules(
        definitions=(rf"{patterns.LINE}(?:async )?(?:c?p?def|class) {patterns.NAME}", rf"\n{patterns.NAME}(?: =|: )"),
        imports=(
            rf"{patterns.LINE}from ([\w.]{{1,200}}+) import (\([^()]{{0,2000}}+|[^\n]{{0,200}}+)",
            patterns.IMPORT,
        ),
        more_suffixes=("pyi", "pyx"),
        folder_modules=("__init__",),
    ),
)
