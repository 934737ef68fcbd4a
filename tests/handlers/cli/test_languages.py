"""From a task to a proven patch in other languages, with the commands that AutoDev finds for itself."""

import json
import os

import pytest

from autodev.app.testing.model import ScriptedModel, call
from support.git import make_repository
from support.process import autodev
from support.programs import need
from support.world import CODER, PLANNER, done, plan, script_defaults, write

GO_TEST = 'package calc\n\nimport "testing"\n\nfunc TestAdd(t *testing.T) {\nif Add(1,1)!=2 {\nt.Fatal("wrong")\n}\n}\n'
PROJECTS = {
    "go": (
        {"go.mod": "module calc\n\ngo 1.19\n", "calc.go": "package calc\n\nfunc Add(a, b int) int { return a - b }\n"},
        ("calc.go", "calc_test.go", GO_TEST),
        "+\tif Add(1, 1) != 2 {",
    ),
    "cargo": (
        {
            "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
            "Cargo.lock": 'version = 3\n\n[[package]]\nname = "calc"\nversion = "0.1.0"\n',
            "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n",
        },
        ("src/lib.rs", "tests/add.rs", "#[test]\nfn adds() {\n    assert_eq!(calc::add(1, 1), 2);\n}\n"),
        "+    a + b",
    ),
}


@pytest.mark.needs_tools
@pytest.mark.timeout(600)
@pytest.mark.parametrize("program", PROJECTS)
async def test_a_bug_fix_is_formatted_and_proven(tmp_path, program):
    need(program, "golang-go" if program == "go" else program)
    files, (source, test, content), formatted = PROJECTS[program]
    async with ScriptedModel() as model:
        script_defaults(model)
        model.script(PLANNER, plan(kind="bug", files=[source, test]))
        model.script(CODER, call("edit_file", path=source, old="a - b", new="a + b") + write(content, test), done())
        environ = os.environ | {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": model.url}
        environ["XDG_CACHE_HOME"] = str(tmp_path / "cache")
        repo = make_repository(tmp_path / "repo", files)
        ran = await autodev("run", "Adding subtracts", "--repo", repo, "--json", cwd=tmp_path, environ=environ)
    result = json.loads(ran.out)
    assert (result["evidence"]["proven"], result["evidence"]["per_test"]) == (True, True), ran.err
    assert formatted in result["patch"]
