"""The same change under each real runner: one test fixed, one broken, one new, one failing all along."""

import json
import subprocess
from pathlib import Path

import pytest

from autodev.agents.evidence import Suite
from autodev.agents.evidence.running import run_suite
from autodev.agents.languages import language_of
from autodev.agents.workspace import Workspaces
from support.evidence import PYTEST, Project, lists, node_runners, python_sandbox, sandbox_with
from support.git import check_out, make_repository
from support.programs import need

pytestmark = pytest.mark.needs_tools

OLD = {"two": (2, 4), "zero": (0, 2), "never": (1, 9)}


def expected(test, *new):
    names = {"fixed": "three", "broken": "zero", "already_failing": "never"}
    return {key: [test.format(name)] for key, name in names.items()} | {"new": [*new], "tested": [*new]}


def suite(template, **more):
    return "".join(template.format(name=name, n=n, want=want) for name, (n, want) in (OLD | more).items())


def python_files(template, header):
    start = {"calc.py": "def double(n): return n + 2\n", "tests/test_calc.py": header + suite(template)}
    half = header.replace("double", "double, half") + template.format(name="half", n=2, want=4)
    change = {"calc.py": "def double(n): return n * 2\nhalf = 1\n", "tests/test_half.py": half}
    return start, change | {"tests/test_calc.py": header + suite(template, three=(3, 6))}


@pytest.mark.parametrize(
    "command", [f"{PYTEST} --junitxml=out.xml", "PYTHONPATH=. pytest -n2 -p no:cacheprovider", "make test"]
)
async def test_pytest(tmp_path, command):
    need("make")
    start, change = python_files("def test_{name}(): assert double({n}) == {want}\n", "from calc import double\n")
    start["Makefile"] = f"test:\n\t{PYTEST} -k half; {PYTEST} -q -k 'not half'\n"
    evidence = await Project(tmp_path, await python_sandbox(), start).verify(change, command)
    assert lists(evidence) == expected("tests/test_calc.py::test_{}", "tests/test_half.py::test_half")


async def test_tests_that_a_test_runs_are_not_counted(tmp_path):
    inner = "import subprocess\ndef test_outer(): assert subprocess.call(['pytest', 'tests/inner.py']) == 1\n"
    files = {"tests/test_outer.py": inner, "tests/inner.py": "def test_inner(): assert 0\n"}
    evidence = await Project(tmp_path, await python_sandbox(), files).verify({}, PYTEST)
    assert (lists(evidence), evidence.still_passing) == ({}, 1)


@pytest.mark.parametrize("command", ["python -m django test", "python -m django test --parallel 2 --buffer"])
async def test_django(tmp_path, command):
    header = "from django.test import SimpleTestCase\nfrom calc import double\nclass T(SimpleTestCase):\n"
    start, change = python_files("    def test_{name}(self): self.assertEqual(double({n}), {want})\n", header)
    start |= {"tests/__init__.py": "", "settings.py": "SECRET_KEY = 'x'\n"}
    repo = Project(tmp_path, await python_sandbox(), start)
    evidence = await repo.verify(change, f"DJANGO_SETTINGS_MODULE=settings {command}")
    assert lists(evidence) == expected("tests/test_calc.py::T::test_{}", "tests/test_half.py::T::test_half")


@pytest.mark.parametrize(
    ("script", "command"),
    [
        ("node --test", "npm test"),
        ("node --test --test-reporter=dot", "pnpm -r test"),
        ("jest", "npm test"),
        ("mocha --bail '*.test.js'", "npm test"),
        ("jest --bail --silent", "pnpm -r test"),
        ("vitest run --globals", "npm test"),
        ("vitest --globals --reporter=dot", "pnpm -r test"),
    ],
)
async def test_javascript(tmp_path, script, command):
    header = "const assert = require('assert');\nconst { double } = require('./calc.js');\n"
    header += "const { describe, it } = require('node:test');\n" if script.startswith("node") else ""
    template = "describe('calc', () => {{ it('{name}', () => {{ assert.equal(double({n}), {want}); }}); }});\n"
    folder = "packages/a/" if "pnpm" in command else ""
    start = {
        "package.json": "{}",
        "pnpm-workspace.yaml": "packages: ['packages/*']\n",
        f"{folder}package.json": json.dumps({"name": "a", "scripts": {"test": script}}),
        f"{folder}calc.js": "exports.double = (n) => n + 2;\n",
        f"{folder}calc.test.js": header + suite(template),
    }
    late = "it('late', () => { const { third } = require('./calc.js'); third(); });\n"
    change = {
        f"{folder}calc.js": "exports.double = (n) => n * 2;\nexports.third = () => 1;\n",
        f"{folder}half.js": "",
        f"{folder}calc.test.js": header + suite(template, three=(3, 6)) + late,
        f"{folder}half.test.js": f"{header}require('./half.js');\nit('half', () => {{}});\n",
    }
    evidence = await Project(tmp_path, await sandbox_with(node_runners()), start).verify(change, command)
    new = [f"{folder}calc.test.js::late", f"{folder}half.test.js::half"]
    assert lists(evidence) == expected(f"{folder}calc.test.js::calc > {{}}", *new)


RED, GREEN = "throw new Error('no');", "t.pass();"


@pytest.mark.parametrize(
    ("command", "header", "end"),
    [
        ("mocha --bail test", "const test = (name, body) => it(name, () => body({ pass() {} }));", ""),
        ("ava --fail-fast", "const test = require('ava').serial;", ""),
        ("tape 'test/*.js'", "const test = require('tape');", "t.end();"),
    ],
    ids=["mocha", "ava", "tape"],
)
async def test_a_red_test_or_a_broken_file_hides_nothing_and_a_run_can_be_narrowed(tmp_path, command, header, end):
    def file(**tests):
        return header + "".join(f"test('{name}', (t) => {{ {body} {end} }});" for name, body in tests.items())

    files = {"test/a.js": "require('../gone');", "test/b.js": file(red=RED, green=GREEN), "test/c.js": file(c=GREEN)}
    origin, tools = make_repository(tmp_path / "origin", {"package.json": "{}", **files}), node_runners()
    sandbox = await sandbox_with(tools, env={"NODE_PATH": f"{tools}/node_modules"})
    checkout = await check_out(Workspaces(tmp_path / "workspaces"), origin, "run")
    last = {"test/c.js::c": "passed"}
    others = {"test/a.js": "unloadable", "test/b.js::red": "failed", "test/b.js::green": "passed"}
    assert (await run_suite(sandbox, checkout, Suite("", command), 60)).tests == others | last
    narrowed = language_of("a.js").runner.narrow(command, ["test/c.js"])
    assert (await run_suite(sandbox, checkout, Suite("", narrowed), 60)).tests == last


async def test_a_failed_mocha_test_that_leaves_a_server_open_is_a_failure_and_no_hang(tmp_path):
    files = {"test/a.js": f"it('red', () => {{ require('net').createServer().listen(0); {RED} }});"}
    origin = make_repository(tmp_path / "origin", {"package.json": "{}", **files})
    checkout = await check_out(Workspaces(tmp_path / "workspaces"), origin, "run")
    run = await run_suite(await sandbox_with(node_runners()), checkout, Suite("", "mocha"), 30)
    assert (run.tests, run.problem) == ({"test/a.js::red": "failed"}, None)


@pytest.mark.parametrize("file", ["$AUTODEV_HOOKS/results/junit-1", "$AUTODEV_HOOKS/results/in/r.xml", "/tmp/r.xml"])
async def test_a_report_outside_the_checkout_is_gathered_however_soon_it_is_written(tmp_path, file):
    checkout = await check_out(Workspaces(tmp_path / "work"), make_repository(tmp_path / "origin", {"a": ""}))
    report = '<testsuite name="s"><testcase name="t"/></testsuite>'
    command = f"file={file}; mkdir -p ${{file%/*}}; echo '{report}' >$file"
    run = await run_suite(await sandbox_with(), checkout, Suite("", command), 30)
    assert list(run.tests.values()) == ["passed"]


def toolchain(program, *question):
    return Path(subprocess.run([need(program), *question], capture_output=True, text=True, check=True).stdout.strip())


async def test_go(tmp_path):
    header = 'package calc\nimport "testing"\n'
    template = "func Test_{name}(t *testing.T) {{ if Double({n}) != {want} {{ t.Error() }} }}\n"
    start = {
        "go.mod": "module example.com/calc\ngo 1.19\n",
        "calc.go": "package calc\nfunc Double(n int) int { return n + 2 }\n",
        "calc_test.go": header + suite(template),
        "half/half.go": "package calc\n",
        "half/half_test.go": f"{header}func TestOld(t *testing.T) {{}}\n",
    }
    change = {
        "calc.go": "package calc\nfunc Double(n int) int { return n * 2 }\n",
        "calc_test.go": header + suite(template, three=(3, 6)),
        "half/half.go": "package calc\nfunc Half() {}\n",
        "half/half_test.go": f"{header}func TestRenamed(t *testing.T) {{}}\nfunc TestHalf(t *testing.T) {{ Half() }}\n",
    }
    sandbox = await sandbox_with(toolchain("go", "env", "GOROOT"), env={"CGO_ENABLED": "0"})
    evidence = await Project(tmp_path, sandbox, start).verify(change, "go test ./...")
    renamed = {"edited": [("half/half_test.go", 3, "renamed")]}
    assert lists(evidence) == expected("example.com/calc::Test_{}", "example.com/calc/half::TestHalf") | renamed


async def test_cargo(tmp_path):
    def library(operator, **more):
        tests = suite("#[test] fn {name}() {{ assert_eq!(super::double({n}), {want}); }}\n", **more)
        return f"pub fn double(n: u8) -> u8 {{ n {operator} 2 }}\n#[cfg(test)]\nmod tests {{\n{tests}}}\n"

    start = {
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": library("+"),
        "tests/api.rs": "#[test] fn four() { assert_eq!(calc::double(4), 8); }\n",
    }
    repo = Project(tmp_path, await sandbox_with(toolchain("rustc", "--print", "sysroot")), start)
    evidence = await repo.verify({"src/lib.rs": library("*", three=(3, 6))}, "cargo test -q --offline")
    assert lists(evidence) == {
        "fixed": ["calc::tests::three", "tests/api.rs::four"],
        "broken": ["calc::tests::zero"],
        "already_failing": ["calc::tests::never"],
    }

    half = "pub fn half() {}\n#[test] fn halves() { half() }\n"
    evidence = await repo.verify({"src/lib.rs": library("+") + half}, "cargo test --offline")
    assert (evidence.new, evidence.fixed, evidence.ok) == (["calc::halves"], [], True)


async def test_pnpm_goes_on_after_a_failing_package_and_still_fails(tmp_path):
    def package(name, script):
        return {f"{name}/package.json": json.dumps({"name": name, "scripts": {"test": script}})}

    start = {"package.json": "{}", "pnpm-workspace.yaml": "packages: [a, b]\n", "a/ok": ""}
    start |= package("a", "test -e ok") | package("b", "echo reached $((6 * 7))")
    command = "pnpm -r --workspace-concurrency=1 test"
    evidence = await Project(tmp_path, await sandbox_with(node_runners()), start).verify({"a/ok": None}, command)
    assert evidence.broken == [command]
    assert "reached 42" in evidence.excerpt
