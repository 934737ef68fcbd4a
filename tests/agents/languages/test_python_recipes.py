"""A Python project's recipe, from its workflow, its task runners, or convention."""

import json

import pytest

from autodev.agents.languages.python.installing import AS_OF_THE_COMMIT
from autodev.agents.languages.python.runners import narrow
from autodev.agents.projects import Overrides, describe

PIP, PYTEST = "python3 -m pip install", "python3 -m pytest -q"
WORKFLOW = ".github/workflows/test.yml"
PROJECT = """
[build-system]
[project]
name = "My_Lib"
requires-python = ">=3.9"
optional-dependencies = {fast = [], test = []}
[dependency-groups]
tests = ["pytest", "my-lib[fast]", "tox-uv"]
"""


def job(*steps, pythons=()):
    setup = {"uses": "actions/setup-python@v5", "with": {"python-version": "${{ matrix.python }}"}}
    test = {"runs-on": "ubuntu-latest", "steps": [*([setup] if pythons else []), *({"run": step} for step in steps)]}
    test |= {"strategy": {"matrix": {"python": pythons}}} if pythons else {}
    return {WORKFLOW: json.dumps({"on": "push", "jobs": {"test": test}})}


async def recipe(files, by_convention=False, **overrides):
    files = {"pyproject.toml": PROJECT, "tests/test_a.py": ""} | files
    files = {path: text for path, text in files.items() if text is not None}

    async def read(path):
        return files[path].encode()

    return (await describe(files, read, {"": Overrides(**overrides)}, by_convention=by_convention)).packages[0]


def installs(package):
    others = ("test", "python3 -c", AS_OF_THE_COMMIT)
    return [command.removeprefix(f"{PIP} ") for command in package.setup if not command.startswith(others)]


@pytest.mark.parametrize(
    ("step", "command"),
    [
        ("pytest -vv --cov lib --cov-fail-under=99 -n auto -x tests/unit", f"{PYTEST} tests/unit"),
        ("uv run --with x coverage run --source lib -m pytest -m 'not slow' | tee log", f"{PYTEST} -m 'not slow'"),
        ("pytest --version; pytest --flake8 --junitxml=out.xml --db $URL --ds=a.b", f"{PYTEST} --ds=a.b"),
        ("flake8 && python3.12 -W error -bb -m unittest discover -s tests", "python3 -m unittest discover -s tests"),
        ("python -m lib.test --quick", "python3 -m lib.test --quick"),
        ("cd tests && ./runtests.py --parallel 4 -v 2", "cd tests && python3 ./runtests.py"),
        ("poetry run python manage.py migrate && poetry run python manage.py test", "python3 manage.py test"),
        ("django-admin test --settings=t.s", "python3 -m django test --settings=t.s"),
        ("nosetests --with-coverage", PYTEST),
    ],
)
async def test_the_runner_itself_is_run(step, command):
    assert (await recipe(job(step))).test_command == command


@pytest.mark.parametrize(
    ("steps", "files", "expected"),
    [
        (["pip install -U pip coveralls 'a>1' .[test]"], {}, ["'a>1'", "-e '.[test]'"]),
        (["pip install --group tests dist/*.whl"], {}, ["pytest", "-e '.[fast]'"]),
        (["if [ -f r.txt ]; then pip install -r r.txt -r made.txt; fi"], {"r.txt": ""}, ["-r r.txt", "-e . || true"]),
        (["uv pip install --system ./plug git+https://a.test/b"], {"plug/setup.py": ""},
         ["-e ./plug", "git+https://a.test/b || true", "-e . || true"]),
        (["uv sync --locked --no-dev --python 3.9 --extra=fast", "uv run true"], {"uv.lock": ""},
         ["uv sync --frozen --inexact --all-packages --no-dev --extra fast"]),
        (["poetry install -v -E fast"], {}, ["poetry install --no-interaction -E fast"]),
        (["pdm install -G:all"], {"pdm.lock": ""}, ["pdm sync -G :all"]),
        (["pipenv install --deploy"], {"Pipfile.lock": ""}, ["pipenv sync --dev", "-e . || true"]),
        ([], {}, ["pytest", "-e '.[test,fast]'"]),
    ],
)  # fmt: skip
async def test_the_jobs_installs_are_kept_and_the_project_is_editable(steps, files, expected):
    assert installs(await recipe(job(*steps, "pytest") | files)) == expected


TOX = """
[tox]
envlist = lint, py{39,310}-dj4-{mysql,sqlite}, py3{10-12}-dj{5,main}-{mysql,sqlite}
[base]
deps = six  # A comment.
[testenv]
deps =
    {[base]deps}
    -r{toxinidir}/r.txt
    dj4: django<5
    dj{5,6}: django >= 5
    !sqlite: mysqlclient
extras = test, lint
setenv =
    PYTHONWARNINGS = error
    DB = {env:DB:memory}
    OUT = {envtmpdir}/out
changedir = tests
commands =
    - coverage erase
    {envpython} -m coverage run \\
        -m pytest --basetemp {envtmpdir} {posargs: "{toxinidir}/tests/unit"}
    coverage report --fail-under=100
[testenv:lint]
commands = flake8
"""
TOX_TOML = """
env_list = ["3.10", "3.11", "type"]
[env_run_base]
runner = "uv-venv-lock-runner"
dependency_groups = ["tests"]
set_env.DB = {replace = "env", name = "DB", default = "memory"}
changedir = "{env_tmp_dir}"
commands = [["pytest", "-k", "not slow", {replace = "posargs", default = ["tests"], extend = true}]]
"""
NOX = """
import nox
DEPS = ["six", f"a=={1 + 1}"]
def run(session, *more, folder="tests"):
    session.install(*DEPS, *nox.project.dependency_groups(PROJECT, "tests"))
    session.run("pytest", *(session.posargs or [folder]), env={"DB": "memory"})
@nox.session
def docs(session):
    session.run("sphinx-build")
@nox.session(python=["3.10", "3.11"])
def tests(session):
    run(session, folder="tests/unit")
"""
HATCH = """
[envs.default]
dependencies = ["six"]
env-vars.DB = "memory"
[envs.test]
features = ["fast"]
scripts = {test = ["check", "cov {args:tests}"], check = "mypy", cov = "pytest --cov=lib {args}"}
"""


@pytest.mark.parametrize("in_a_job", [True, False])
@pytest.mark.parametrize(
    ("call", "file", "text", "setup", "command", "pythons"),
    [
        ("tox -e lint; tox", "tox.ini", TOX, ["six -r r.txt 'django >= 5'", "-e '.[test]'"],
         f"cd tests && {PYTEST} unit", ("3.10", "3.13")),
        ("uvx --with tox-uv tox run", "tox.toml", TOX_TOML,
         ["uv sync --inexact --all-packages --no-default-groups --group tests"],
         f"{PYTEST} -k 'not slow' tests", ("3.10", "3.12")),
        ("pipx run nox -s tests-3.11", "noxfile.py", NOX, ["six pytest", "-e '.[fast]'"],
         f"{PYTEST} tests/unit", ("3.10", "3.12")),
        ("hatch run +py=3.11 test:test", "hatch.toml", HATCH, ["six", "-e '.[fast]'"], f"{PYTEST} tests", ("3.9", "")),
    ],
    ids=["tox.ini", "tox.toml", "nox", "hatch"],
)  # fmt: skip
async def test_task_runners_are_read_and_not_run(in_a_job, call, file, text, setup, command, pythons):
    files = {file: "\ufeff" + text.replace("\n", "\r\n"), "r.txt": ""}
    package = await recipe(files | (job("pip install virtualenv", call) if in_a_job else {}))
    assert (installs(package), package.test_command, package.variables) == (setup, command, {"DB": "memory"})
    assert (package.toolchains[0].version, package.toolchains[0].below) == pythons
    assert package.sources["setup"] == package.sources["test_command"] == file
    assert (await recipe(files, by_convention=True)).test_command == PYTEST


async def test_the_environment_that_the_job_names_is_taken():
    package = await recipe({"tox.ini": TOX} | job("tox -e py39-dj4-mysql"))
    assert installs(package)[0] == "six 'django<5' mysqlclient"
    assert package.toolchains[0].below == "3.11"


@pytest.mark.parametrize(
    "files",
    [
        job("bash -e ci/test.sh")
        | {"ci/test.sh": 'P="venv/bin/"\nci/lint\n${P}coverage run $(a b) -m pytest "$@" unit'},
        job("poe test") | {"pyproject.toml": "[tool.poe.tasks]\ntest = ['u']\nu.cmd = 'pytest unit'"},
        job("pdm run test") | {"pyproject.toml": "[tool.pdm.scripts]\ntest = 'pytest {args:unit}'"},
        {"tox.ini": "[testenv]\ncommands = make unit", "Makefile": "unit:\n\tflake8\n\tpytest unit\n"},
    ],
)
async def test_scripts_are_followed(files):
    assert (await recipe(files)).test_command == f"{PYTEST} unit"


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"manage.py": ""}, "python3 manage.py test"),
        ({"manage.py": "", "requirements.txt": "pytest-django"}, PYTEST),
        ({"runtests.py": ""}, "python3 runtests.py"),
        ({"runtests.py": "", "tests/conftest.py": ""}, PYTEST),
        ({"tests/settings.py": "INSTALLED_APPS = []"}, "python3 -m django test --settings=tests.settings"),
        ({"tests/test_a.py": None, "tests.py": ""}, f"{PYTEST} -o 'python_files=test*.py'"),
        ({"setup.cfg": "[tool:pytest]\naddopts = --cov --cov-fail-under=99"}, f"{PYTEST} --no-cov"),
        ({"pytest.ini": "[pytest]\nfilterwarnings =\n error"}, PYTEST),
        ({"setup.cfg": "[tool:pytest]\n# addopts = --cov\n[other]\na = --cov"}, PYTEST),
    ],
)
async def test_convention_goes_by_the_layout(files, command):
    assert (await recipe(files)).test_command == command


@pytest.mark.parametrize(
    ("install", "by_convention", "is_dated"),
    [("pip install .", False, True), ("pip install .", True, False), ("uv sync", False, False)],
)
async def test_only_declared_installs_with_pip_go_by_the_commits_date(install, by_convention, is_dated):
    assert (AS_OF_THE_COMMIT in (await recipe(job(install, "pytest"), by_convention)).setup) == is_dated


async def test_the_last_try_lets_deprecations_pass():
    package = await recipe({"pytest.ini": "[pytest]\naddopts = -W error"}, by_convention=True)
    assert package.test_command == f"{PYTEST} -W default::DeprecationWarning"


async def test_plugins_that_the_settings_need_are_installed():
    package = await recipe({"pytest.ini": "[pytest]\nasyncio_mode = auto\naddopts = -n auto"})
    assert [command.split()[-1] for command in package.setup[-2:]] == ["pytest-xdist", "pytest-asyncio"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (job("pytest", pythons=["3.8", "3.10", "3.12", "pypy3.11", "3.15-dev"]), ("3.10", "3.13")),
        (job("pip install django==6.0", "pytest", pythons=["3.10", "3.12"]), ("3.12", "3.13")),
        (job("pytest", pythons=["2.7", "3.5"]) | {"pyproject.toml": ""}, ("", "")),
        ({"pyproject.toml": "", "setup.py": "setup(python_requires='>=3.8, <3.11')"}, ("3.8", "3.11")),
        ({"pyproject.toml": None, "Pipfile": "[requires]\npython_version = '3.10'"}, ("3.10", "3.11")),
    ],
)
async def test_python_is_one_that_the_project_is_tested_on(files, expected):
    [python] = (await recipe(files)).toolchains
    assert (python.version, python.below) == expected


HOOKS = """
repos:
- repo: a
  rev: 0123abc  # frozen: v7.1.0
  hooks: [{id: flake8, args: [--max-line-length=99], additional_dependencies: [flake8-bugbear]}]
"""


@pytest.mark.parametrize(
    ("files", "command", "wanted"),
    [
        ({".pre-commit-config.yaml": HOOKS}, "flake8 --max-line-length=99", "flake8==7.1.0 flake8-bugbear"),
        ({"pyproject.toml": "[tool.flake8]"}, "flake8", "flake8 flake8-pyproject"),
        ({".flake8": "", "uv.lock": 'name = "flake8"\nversion = "6.0.0"'}, "flake8", "flake8==6.0.0"),
        ({"tox.ini": "[testenv:a]\ndeps = pylint==3.1\n# black\ncommands = pylint a"}, "pylint", "pylint==3.1"),
        ({"setup.cfg": "[isort]\nprofile = black"}, "isort --quiet --filter-files", "isort"),
        ({".flake8": "", "ruff.toml": ""}, "ruff check --no-fix --force-exclude", "ruff"),
        (job("pip install black==24.1.0", "python -m black --check ."), "black --quiet", "black==24.1.0"),
    ],
)
async def test_checks_are_installed_at_their_versions_or_done_without(files, command, wanted):
    package = await recipe(files)
    assert [check.command for check in package.checks] == [command]
    assert package.setup[-1].endswith(f"{PIP} {wanted} || true")


async def test_a_configured_tox_is_installed():
    assert f"{PIP} tox tox-current-env" in (await recipe({}, test_command="tox -e py")).setup[-1]


@pytest.mark.parametrize(
    "files",
    [
        {"tox.ini": "[testenv]\ndeps = " + "{[testenv]deps}" * 50 + "\n  " + "{a,b}" * 50 + ": x"},
        {"tox.ini": "no heading\n[testenv]\nno value\n", "tox.toml": "env_run_base = {commands = [1, {a = 2}]}"},
        {"tox.ini": "[testenv]\ncommands = tox"},
        {"noxfile.py": "def tests(s):\n a = ['a']\n" + " a = [*a, *a]\n" * 50 + " tests(s); tests(s); s.run()"},
        {"noxfile.py": "def tests(:\0"},
        {"hatch.toml": "[envs.test]\ntemplate = 'a'\nscripts.test = 'test'\n[envs.a]\ntemplate = 'test'"},
        job("./test.sh") | {"test.sh": "./test.sh\n" * 20 + "python\nenv\n'"},
    ],
)
async def test_files_that_are_malformed_or_endless_leave_convention(files):
    assert (await recipe(files)).test_command == PYTEST


@pytest.mark.parametrize(
    ("command", "narrowed"),
    [
        (PYTEST, f"{PYTEST} ./tests/test_a.py ./app/tests.py"),
        ("A='b c' uv run pytest -q tests/ -k 'not x'", "A='b c' uv run pytest -q -k 'not x' ./tests/test_a.py"),
        ("cd tests && pytest --ds t.s", "cd tests && pytest --ds t.s ./test_a.py"),
        (
            "python -m unittest discover -s tests",
            "python -m unittest discover -s tests -k '*test_a.*' -k '*app.tests.*'",
        ),
        ("./manage.py test", "./manage.py test -k '*test_a.*' -k '*app.tests.*'"),
        *((command, None) for command in ("pytest docs", "pytest && npm test", "tox", "python runtests.py", "")),
    ],
)
def test_a_command_is_cut_down_to_files(command, narrowed):
    assert narrow(command, ["tests/test_a.py", "app/tests.py", "a.test.js"]) == narrowed
