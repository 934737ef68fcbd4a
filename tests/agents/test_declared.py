import asyncio
import json
import time

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from autodev.agents.declared.job import read_job
from autodev.agents.languages.base.commands import is_lint_or_report, split
from autodev.agents.languages.base.folder import Folder
from autodev.agents.languages.base.job import Command, Job
from autodev.agents.languages.base.package import Service
from autodev.agents.languages.base.pre_commit import Hook, hooks
from autodev.agents.projects import Overrides, describe

CI = ".github/workflows/ci.yml"


def folder_of(files):
    async def read(path):
        return (files[path] if isinstance(files[path], str) else json.dumps(files[path])).encode()

    return Folder(frozenset(files), read)


def job(*steps, **keys):
    return {"runs-on": "ubuntu-latest", "steps": [{"run": s} if isinstance(s, str) else s for s in steps], **keys}


def workflow(**jobs):
    return {"on": "push", "jobs": jobs}


async def job_of(*steps, files=None, **keys):
    return await read_job(folder_of({CI: workflow(test=job(*steps, **keys)), **(files or {})}))


def texts(found):
    return [command.text for command in found.commands]


@pytest.mark.parametrize(
    ("script", "commands"),
    [
        ("a && b; c\r\n\r\nd \\\r\n  e # f; g", ["a", "b", "c", "d e"]),
        ("a 'b; c' \"d && e\" $(f; g) h#i", ["a 'b; c' \"d && e\" $(f; g) h#i"]),
        ("a |\n b || c\nd", ["a | b || c", "d"]),
        ("if a; then b; fi; echo if; c", ["if a; then b; fi", "echo if", "c"]),
        ("case a in b) c;; esac\nd", ["case a in b) c;; esac", "d"]),
        ("a\ncat <<END\npytest\nEND", ["a"]),
    ],
)
def test_a_script_is_split_into_commands(script, commands):
    assert list(split(script)) == commands


def test_linters_and_reports_are_told_from_tests():
    others = ["A=1 uv run --locked ruff check", "python -m flake8", "npm run test:lint", "coverage xml", "go vet ./..."]
    tests = ["coverage run -m pytest", "npm run test:coverage", "nyc mocha", "tox -e py,lint", "pytest black", "typer"]
    assert list(filter(is_lint_or_report, others + tests)) == others


async def test_pre_commit_s_hooks_are_listed():
    listed = [{"id": "a", "args": ["-x"], "additional_dependencies": ["b"]}, {"id": "c", "stages": ["manual"]}, 3]
    folder = folder_of({".pre-commit-config.yaml": {"repos": [{"rev": "v1", "hooks": listed}, None]}})
    assert await hooks(folder.at("inner")) == [Hook("a", "v1", ("-x",), ("b",))]


@pytest.mark.parametrize(
    "other",
    [
        {"a": job("pytest other", **{"runs-on": "windows-latest"})},
        {"docs": job("pytest other")},
        {"integration-tests": job("pytest other")},
        {"tests": job("pip install pytest", "tox -e lint")},
        {"tests": job("pytest other", **{"if": "github.event_name == 'schedule'"})},
        {"tests": job({"uses": "actions/checkout@v4", "with": {"repository": "a/b"}}, "pytest other")},
        {"tests": job("pytest other", services={"db": {"image": "postgres"}})},
        {"tests": job({"uses": "actions/setup-node@v4", "with": {"node-version": 22}}, "npm test")},
    ],
)
async def test_the_plain_linux_job_that_runs_tests_is_chosen(other):
    files = {CI: workflow(**other, python=job("pytest")), ".github/workflows/a-release.yml": workflow(a=job("tox"))}
    found = await read_job(folder_of({**files, "a.py": ""}))
    assert found.commands == (Command("pytest", CI),)
    assert "tox" in [command.text for command in found.other_commands]


async def test_one_ordinary_entry_of_the_matrix_is_filled_in():
    matrix = {
        "os": ["macos-latest", "ubuntu-latest"],
        "python": ["pypy3.10", "3.9", "3.10", "3.11", "3.14-dev"],
        "django": ["main", "5.2"],
        "exclude": [{"python": "3.11", "django": "5.2"}],
        "include": [{"python": "3.13", "django": "5.2", "os": "ubuntu-latest", "experimental": True}],
    }
    found = await job_of(
        {"uses": "actions/setup-python@v5", "with": {"python-version": "${{ matrix.python }}"}},
        {"run": "old", "if": "matrix.python == 3.9 || runner.os == 'Windows'"},
        {"run": "odd", "if": "${{ matrix.experimental }}"},
        {"run": "after", "if": "failure()"},
        "login ${{ secrets.KEY }}",
        "tox -e ${{ matrix.tox || format('Py{0}', matrix.python) }}-$DJANGO",
        strategy={"matrix": matrix},
        env={"DJANGO": "dj${{ matrix.django }}"},
        **{"runs-on": "${{ matrix.os }}", "continue-on-error": "${{ matrix.experimental }}"},
    )
    assert (texts(found), found.versions) == (["tox -e Py3.10-dj5.2"], {"python3": ("3.10", "3.9", "3.11")})


async def test_only_plain_variables_of_the_tests_are_kept():
    runners = {"KEY": "${{ secrets.A }}", "PATH": "/a", "LD_PRELOAD": "a", "FORCE_COLOR": "1", "B": "$HOME", "a b": ""}
    found = await job_of(
        {"run": 'echo "C=3" >> $GITHUB_ENV', "env": {"ELSEWHERE": "1"}},
        {"run": "export E=5\npytest", "env": {"D": "${{ env.A }}${{ env.C }}"}},
        env={"A": "1", **runners},
    )
    assert found.variables == {"A": "1", "C": "3", "D": "13", "E": "5"}


async def test_services_come_from_containers_and_actions():
    found = await job_of(
        {"uses": "someone/redis-action@v1", "with": {"redis-version": 7, "redis-port": 6380}},
        "pytest",
        services={
            "db": {"image": "postgres:16-alpine", "ports": ["5433:5432"], "env": {"POSTGRES_DB": "db"}},
            "maria": {"image": "mariadb:11", "ports": ["3306"], "env": {"MARIADB_USER": "u"}},
            "queue": {"image": "rabbitmq"},
        },
        env={
            "URL": "postgres://db:db@db/db",
            "DB_HOST": "db",
            "NAME": "db",
            "P": "${{ job.services.maria.ports[3306] }}",
        },
    )
    assert sorted(found.services) == [
        Service("mysql", "", 0, {"MYSQL_USER": "u"}),
        Service("postgres", "16", 5433, {"POSTGRES_DB": "db"}),
        Service("redis", "7", 6380),
    ]
    assert found.variables == {
        "URL": "postgres://db:db@localhost/db",
        "DB_HOST": "localhost",
        "NAME": "db",
        "P": "3306",
    }


async def test_commands_know_their_folder():
    found = await job_of(
        {"uses": "actions/checkout@v4", "with": {"path": "code"}},
        "a; cd ../b && c",
        {"run": "pytest", "working-directory": "${{ github.workspace }}/code"},
        defaults={"run": {"working-directory": "code/web"}},
    )
    assert [(command.text, command.folder) for command in found.commands] == [("a", "web"), ("c", "b"), ("pytest", "")]


async def test_the_repository_s_own_actions_and_workflows_are_followed():
    called, action = ".github/workflows/shared.yml", ".github/actions/prepare/action.yml"
    steps = [
        {"uses": "actions/setup-node@v4", "with": {"node-version": "${{ inputs.v }}"}},
        {"run": "${{ inputs.do }}"},
    ]
    prepare = {"uses": "./.github/actions/prepare", "with": {"v": "${{ inputs.node }}"}}
    call = {"uses": f"./{called}", "with": {"node": "${{ matrix.n }}"}, "strategy": {"matrix": {"n": ["20.x", "22.x"]}}}
    files = {
        CI: workflow(test=call),
        called: {"on": "workflow_call", "jobs": {"run": job(prepare, "npm test")}},
        action: {"inputs": {"do": {"default": "npm ci"}}, "runs": {"steps": steps}},
    }
    commands = (Command("npm ci", action), Command("npm test", called))
    assert await read_job(folder_of(files)) == Job(called, {"node": ("22", "20")}, commands=commands)


@pytest.mark.parametrize(
    ("name", "text", "commands"),
    [
        ("Makefile", "P ?= py # a\nb:\n\t@a\ntest: b\r\n\t$(P) $$X ${more} \\\r\n\t-q\r\n", ["a", "py $X -q"]),
        ("Makefile", "test:\n\t$(MAKE) unit A=1\nunit:\n\tpytest $(A)", ["pytest 1"]),
        ("Makefile", "test: a.o\n\t./a\na.o:\n\tcc", ["make test"]),
        ("Makefile", "P = $(shell which py)\ntest:\n\t$(P)", ["make test"]),
        ("Makefile", "ifdef A\nP = a\nendif\ntest:\n\t$(P)", ["make test"]),
        ("Makefile", "test:\nifdef A\n\ta\nendif", ["make test"]),
        ("Makefile", "include a.mk\ntest:\n\t$(P) a", ["make test"]),
        ("Makefile", "A = $(A)$(A)\ntest:\n\t$(A)", ["make test"]),
        ("justfile", 'p := "py"\nb:\n  a\ntest *args: b\n  @{{ p }} {{args}}', ["a", "py"]),
        ("justfile", "test:\n  #!/usr/bin/env python\n  print()", ["just test"]),
    ],
)
async def test_without_a_workflow_the_test_target_is_read_where_it_is_plain(name, text, commands):
    found = await read_job(folder_of({name: text}))
    assert (found.source, texts(found)) == (name, commands)


async def test_the_dev_container_and_copilot_s_steps_add_to_the_test_target():
    container = """\ufeff{ // Ours.
        "image": "example.test/devcontainers/python:1-3.12-bookworm", /* "a": */
        "features": {"example.test/features/node:1": {"version": "22"},},
        "containerEnv": {"URL": "http://a"}, "postCreateCommand": ["pip", "install", "a b"],
    }"""
    copilot = {"on": "workflow_dispatch", "jobs": {"copilot-setup-steps": job("npm ci")}}
    files = {".devcontainer.json": container, ".github/workflows/copilot-setup-steps.yml": copilot}
    found = await read_job(folder_of({**files, "Makefile": "test:\n\tpytest"}))
    assert texts(found) == ["npm ci", "pip install 'a b'", "pytest"]
    assert (found.versions, found.variables) == ({"python3": ("3.12",), "node": ("22",)}, {"URL": "http://a"})


async def test_a_configured_command_keeps_the_job_s_variables_and_services_and_convention_has_none():
    folder = folder_of({CI: workflow(test=job("pytest", env={"A": "1"}, services={"r": {"image": "redis"}}))})
    configured = {"": Overrides(test_command="./check")}
    [declared] = (await describe(folder.paths, folder.read, configured)).packages
    [plain] = (await describe(folder.paths, folder.read, configured, by_convention=True)).packages
    assert (declared.variables, declared.services) == ({"A": "1"}, (Service("redis"),))
    assert declared.sources["variables"] == declared.sources["services"] == CI
    assert (plain.variables, plain.services) == ({}, ())


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
WIDE = {f"k{n}": list(range(20)) for n in range(10)}
ENDLESS = {
    "aliases": {CI: ALIASES + "on: push\njobs: {test: {steps: *a40}}"},
    "own alias": {CI: "on: push\njobs: &a {test: *a}"},
    "workflows": {CI: workflow(**{f"j{n}": {"uses": f"./{CI}"} for n in range(50)})},
    "actions": {CI: workflow(a=job({"uses": "./"})), "action.yml": {"runs": {"steps": [{"uses": "./"}] * 50}}},
    "targets": {"Makefile": "test:\n" + "\tmake test\n" * 100},
    "matrices": {CI: workflow(**{f"j{n}": job("a", strategy={"matrix": WIDE}) for n in range(20)})},
    "variables": {CI: workflow(a=job(*['echo "A=${{ env.A }}${{ env.A }}" >> $GITHUB_ENV'] * 60, env={"A": "a"}))},
    "brackets": {CI: workflow(a=job("${{" + "(" * 9000 + "}}", "${{ " * 4000)), ".devcontainer.json": "[" * 50_000},
}


@pytest.mark.parametrize("name", ENDLESS)
async def test_files_that_expand_without_end_are_read_quickly(name):
    started = time.process_time()
    await read_job(folder_of(ENDLESS[name]))
    assert time.process_time() - started < 2


PIECES = [
    "${{",
    "}}",
    "matrix.a",
    "format('{1}')",
    "'",
    '"',
    "$(",
    ")",
    "\n",
    "\t",
    " ",
    ":",
    "=",
    "cd ",
    "export ",
    "./",
]
TEXT = st.lists(st.sampled_from([*PIECES, "make ", "test", "redis", "setup-go", "\0", "\ud800"]), max_size=6).map(
    "".join
)
KEYS = "run uses with env if strategy matrix include exclude services image ports container defaults runs-on a"
KEY = st.sampled_from(KEYS.split())
VALUE = st.recursive(
    TEXT, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEY, inner, max_size=3), max_leaves=4
)
TABLE = st.dictionaries(KEY, VALUE, max_size=3)


@settings(max_examples=40, deadline=None)
@given(TABLE, TABLE, TEXT)
@example({}, {}, "test\ud800")
def test_no_file_makes_reading_fail(keys, step, text):
    makefile = "test:" + text.replace("\ud800", "")
    files = {CI: workflow(test=job(step, text, **keys)), "Makefile": makefile, ".devcontainer.json": keys}
    found = asyncio.run(read_job(folder_of(files)))
    assert all(command.text.encode() and "\0" not in command.text for command in found.commands)
