"""Python: pip, uv, Poetry, PDM and Pipenv; pytest, unittest and Django. `detection.py` makes the recipe."""

import ast
import re
import shlex
from pathlib import Path

from autodev.agents.languages.base import language, patterns
from autodev.agents.languages.base.outline import Unit
from autodev.agents.languages.base.results import DottedNames, Results, TestResult, report_lines
from autodev.agents.languages.python import detection, grafting, installing, runners, source
from autodev.agents.sandbox_paths import WORKDIR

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
# Under tox `python` is a link that leads out of the virtual environment, whose packages it then finds as the user's.
_TOX_SHIM = 'export PYTHONUSERBASE="${VIRTUAL_ENV:-}"'
_PYTHON_SHIM = f'{_SHIM}; [ "$1 $2" != "-m tox" ] || {_TOX_SHIM}'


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
    manifests=detection.MANIFESTS,
    find_packages=detection.find,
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
            registry_probe="pip download --no-deps pip",
            versioned_names=("python3.?", "python3.??"),
            prefix_arguments=("-I", "-c", "import sys; print(sys.prefix)"),
            installs=(
                ("PYENV_ROOT", "~/.pyenv", "versions/[0-9]*"),
                ("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python", "cpython-*"),
            ),
            variables={"BASE_PYTHON": "{program}", "VIRTUAL_ENV": "{home}", "UV_PROJECT_ENVIRONMENT": "{home}"},
            conda=("python",),
            usual_series="3.12",
        ),
    ),
    setup=language.SetupRules(
        variables={"PIP_DISABLE_PIP_VERSION_CHECK": "1", "UV_PYTHON_DOWNLOADS": "never"},
        online_variables={
            "UV_LINK_MODE": "copy",
            "POETRY_KEYRING_ENABLED": "false",
            "PDM_CHECK_UPDATE": "false",
            "PDM_NO_CACHE": "1",
        },
        offline_variables={"UV_NO_SYNC": "1", "UV_OFFLINE": "1", "PIP_RETRIES": "0", "TOX_CURRENT_ENV": "1"},
        ca_variables=("REQUESTS_CA_BUNDLE", "PIP_CERT"),
        package_managers={name: detection.fetch(name) for name in installing.MANAGERS},
        task_runners={
            "tox": detection.fetch_task_runner("tox", "tox-current-env"),
            "nox": detection.fetch_task_runner("nox"),
        },
        complete=detection.with_environment,
        last_steps={"pip install -e": _MAKE_EDITABLE},
        dependency_folders=(".venv", "venv"),
        build_output=(".tox/", ".nox/", "__pycache__/", ".pytest_cache/"),
    ),
    runner=language.Runner(
        variables={
            "AUTODEV_PYTEST": "--junitxml=$hooks/junit --continue-on-collection-errors --maxfail=0",
            "PYTEST_ADDOPTS": "${PYTEST_ADDOPTS:-} $AUTODEV_PYTEST",
            "PYTHONPATH": _HOOK_PATH,
            "AUTODEV_ROOT": "$root",
        },
        hook_files={
            f"python/{name}": Path(__file__).with_name(name) for name in ("sitecustomize.py", "autodev_lines.py")
        },
        shims={
            "python": _PYTHON_SHIM,
            "python3": _PYTHON_SHIM,
            "pytest": _SHIM,
            "tox": _TOX_SHIM,
            "nox": 'set -- --no-venv --no-install "$@"',
        },
        read_report=_read_report,
        narrow=runners.narrow,
    ),
    messages=language.MessagePatterns(
        not_started=r"^\S*python[\d.]*: (No module named|can't open file)",
        no_tests=r"no tests ran|^Ran 0 tests|^=* ?\d+ deselected",
        stopped_early=r"stopping after \d+ failures|Interrupted: ",
        build_failed="^(E +)?(ImportError|ModuleNotFoundError|SyntaxError)",
        missing="^(E +)?(ImportError|ModuleNotFoundError"
        "|AttributeError: (module|<module) .* (has no|does not have the) attribute)",
        maybe_missing="^(E +)?(AttributeError: (?!'NoneType').*(object|type object .*) has no attribute"
        "|FileNotFoundError)",
        no_such_parameter=r"^(E +)?TypeError: .*(unexpected keyword argument|takes .* positional arguments? but)",
        frames=_frames,
    ),
    tests=language.TestRules(
        files=r"test[^/]*\.py|[^/]*_tests?\.py",
        lookalikes=r"test(?!s?[_.A-Z0-9])[^/]*\.py",  # testing.py, testimonials.py
        support_files=r"conftest\.py|\.?pytest\.(ini|toml)",
        outline=_outline,
        # A mixin is collected where it is inherited.
        needs_test_name=lambda unit: unit.is_test and "Mixin" not in unit.name and "Base" not in unit.name,
        with_new_names=grafting.with_new_names,
        is_product=source.is_product,
        doctests=source.doctests,
        runners=("pytest",),
        linters=("ruff", "flake8", "mypy", "pylint", "pyright", "coverage"),
        shared_settings=("pyproject.toml", "setup.cfg", "tox.ini"),
        deselections=source.deselections,
        under_test=(
            r"PYTEST_(CURRENT_TEST|VERSION|XDIST_WORKER)|_called_from_test"
            r"|^(?=.*\b(modules|argv|_getframe|f_back|f_code|f_globals|\w*stack\(\))).*[\"'](_?py\.?test|unittest)"
            r"|^(?=.*\b(_getframe|f_back|f_code|f_globals|\w*stack\(\))).*[\"'/]tests?(\b|_)"
        ),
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
