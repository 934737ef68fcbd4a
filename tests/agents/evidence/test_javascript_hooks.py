"""Choosing single tests and watching lines, under each real JavaScript runner, and choosing tests in Go."""

import json
from pathlib import Path

import pytest

from autodev.agents.evidence import Suite
from autodev.agents.evidence.running import run_suite
from autodev.agents.workspace import Workspaces
from support.evidence import node_runners, sandbox_with
from support.git import check_out, make_repository
from support.programs import need

pytestmark = pytest.mark.needs_tools

PRODUCT = """// Sizes.
const LIMIT = 10;
function size(n) {
  if (n > LIMIT) {
    return `very
      large`;
  }
  return 'small';
}
function unused() {
  return 1;
}
"""
WATCHED = {"size.js": [1, 2, 5, 6, 7, 8, 11], "idle.js": [1], "README.md": [1]}
LARGE = {"size.js": {2: True, 5: True, 6: True, 8: False, 11: False}, "idle.js": {1: False}}
COMMON = "const { size } = require('../size.js'); const fs = require('fs');"
MODULE = "import { size } from '../size.js'; import fs from 'fs';"
BODIES = {"is large (a+b)": "size(11);", "is large": "size(1);", "reads": "fs.readFileSync('size.js', 'utf8');"}
GROUPED = "describe('size', () => {{ it('{}', () => {{ {} }}); }});"
RUNNERS = {
    "node --test": (f"{COMMON} const {{ describe, it }} = require('node:test');", GROUPED),
    "node --test test/a.test.js": (f"{MODULE} import {{ describe, it }} from 'node:test';", GROUPED),
    "mocha": (COMMON, GROUPED),
    "jest": (f"{COMMON} require('net').createServer().listen(0, '127.0.0.1');", GROUPED),  # It is never closed.
    "vitest run --globals": (MODULE, GROUPED),
    "vitest run --globals --pool=threads": (MODULE, GROUPED),
    "ava": (f"{COMMON} const test = require('ava');", "test('size > {}', (t) => {{ {} t.pass(); }});"),
    "tape test/*.js": (f"{COMMON} const test = require('tape');", "test('size > {}', (t) => {{ {} t.end(); }});"),
}


async def runner(tmp_path, header, tests, more={}):  # noqa: B006
    is_module, tools = "import " in header, node_runners()
    files = {
        "package.json": json.dumps({"type": "module" if is_module else "commonjs"}),
        "size.js": PRODUCT + ("export { size, unused };" if is_module else "module.exports = { size, unused };"),
        "idle.js": "console.log(1);\n",
        "test/a.test.js": f"{header}\n{tests}",
    }
    origin = make_repository(tmp_path / "origin", files | more)
    sandbox = await sandbox_with(tools, env={"NODE_PATH": f"{tools}/node_modules"})
    checkout = await check_out(Workspaces(tmp_path / "workspaces"), origin, "run")
    return lambda suite: run_suite(sandbox, checkout, suite, 60, WATCHED)


@pytest.mark.parametrize("command", RUNNERS)
async def test_one_test_runs_alone_and_its_lines_are_known(tmp_path, command):
    header, template = RUNNERS[command]
    run = await runner(tmp_path, header, "\n".join(template.format(*test) for test in BODIES.items()))
    test = "test/a.test.js::size > is large (a+b)"

    alone = await run(Suite("", command, only=("test/a.test.js",), tests=(test,)))
    assert {name: outcome for name, outcome in alone.tests.items() if outcome != "skipped"} == {test: "passed"}
    assert (alone.executed, alone.read_source) == (LARGE, False)

    whole = await run(Suite("", command))
    assert (whole.passed, whole.executed["size.js"][8], whole.read_source) == (True, True, True)


CHILD = "require('child_process').execFileSync(process.execPath, ['-e', 'require(`./size.js`).size(11)'], %s);"
BUILD = "mkdir dist && tr -d '\\n' <size.js | cut -c10- >dist/size.js"
SERVER = "require('./size.js').size(11); process.kill(process.pid, 'SIGKILL');"


@pytest.mark.parametrize(
    ("before", "body", "executed", "is_read"),
    [
        ("", CHILD % "{}", LARGE, False),
        ("", "require('../size.js').size(11); `${require('../size.js').unused}`;", LARGE, True),
        ("", "new Function('module', require('fs').readFileSync('size.js', 'utf8') + ';size(11)')({});", LARGE, False),
        ("", "require('../size.js').size(11); require('child_process').execSync('grep size size.js');", LARGE, True),
        ("", CHILD % "{ env: {} }", {}, False),
        ("", "require('child_process').spawnSync('node', ['server.js']);", {}, False),
        (BUILD, "require('../dist/size.js').size(11);", {}, False),
        ("", "require('inspector').Session.prototype.post.call(session(), 'Profiler.takePreciseCoverage');", {}, False),
    ],
    ids=["child", "printed", "evaluated", "grep", "child without hooks", "killed", "unmapped build", "own coverage"],
)
async def test_what_may_run_out_of_sight_is_not_called_unexecuted(tmp_path, before, body, executed, is_read):
    header = "const session = () => { const s = new (require('inspector').Session)(); s.connect(); return s; };"
    run = await runner(tmp_path, header, f"it('a', () => {{ {body} }});", {"server.js": SERVER})
    result = await run(Suite("", "mocha", before))
    assert (result.passed, result.executed, result.read_source) == (True, executed, is_read)


async def test_go_runs_the_selected_tests_and_does_not_stop_early(tmp_path):
    tests = "".join(f"func Test{name}(t *testing.T) {{ t.Error({len(name)}) }}\n" for name in ("A", "AB", "C"))
    files = {"go.mod": "module a.b/c\ngo 1.19\n", "a_test.go": f'package c\nimport "testing"\n{tests}'}
    checkout = await check_out(Workspaces(tmp_path / "workspaces"), make_repository(tmp_path / "origin", files), "run")
    sandbox = await sandbox_with(Path(need("go")).resolve().parent.parent, env={"CGO_ENABLED": "0"})
    selected = ("a.b/c::TestA", "a.b/c::TestC")
    suite = Suite("", "go test -failfast ./...", only=("a_test.go",), tests=selected)
    run = await run_suite(sandbox, checkout, suite, 100)
    assert (run.tests, run.failures) == (dict.fromkeys(selected, "failed"), dict.fromkeys(selected, "1"))
