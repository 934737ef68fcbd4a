"""Real package managers and test runners: each must load the task's code, never the cached base's."""

import io
import json
import subprocess
import sys

import pytest

from autodev.agents.environment import Network
from autodev.agents.projects import Overrides, setup_inputs
from autodev.agents.sandbox.selection import open_sandbox
from support.environments import Site, serve
from support.evidence import WITHOUT_OUR_PLUGIN, node_runners, sandbox_with
from support.programs import need

pytestmark = pytest.mark.usefixtures("sandbox")

# A build backend of the repository's own, so that nothing has to come from a registry.
BACKEND = """
import pathlib, zipfile
def write(file, name, files, requires=""):
    info = {"METADATA": f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 1\\n{requires}", "RECORD": ""}
    info["WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    with zipfile.ZipFile(file, "w") as wheel:
        for path, text in {**files, **{f"{name}-1.dist-info/{key}": text for key, text in info.items()}}.items():
            wheel.writestr(path, text)
def build(folder, files):
    pathlib.Path("src/calc/_version.py").write_text("")
    write(f"{folder}/calc-1-py3-none-any.whl", "calc", files, "Requires-Dist: pytest\\n")
    return "calc-1-py3-none-any.whl"
def build_wheel(folder, *_, **__):
    return build(folder, {"calc/__init__.py": pathlib.Path("src/calc/__init__.py").read_text()})
def build_editable(folder, *_, **__):
    return build(folder, {"calc.pth": str(pathlib.Path("src").resolve())})
"""
SRC_LAYOUT = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
    "backend.py": BACKEND,
    "src/calc/__init__.py": "ANSWER = 1",
    "test_calc.py": "import calc, calc._version\nassert calc.ANSWER == 2, 'wrong answer'",
}
WORKSPACES = {
    "package.json": json.dumps({"workspaces": ["packages/*"]}),
    "packages/a/package.json": json.dumps({"name": "a", "version": "1.0.0"}),
    "packages/a/index.js": "module.exports = 1",
    "packages/b/package.json": json.dumps({"name": "b", "dependencies": {"a": "*"}, "scripts": {"test": "node t.js"}}),
    "packages/b/t.js": "require('assert').equal(require('a'), 2, 'wrong ' + 'answer')",
}


def runner_wheel():
    """Stands in for pytest on the index: it runs the one test file."""
    wheel = io.BytesIO()
    files = {
        "pytest.py": "def main(): import test_calc\nif __name__ == '__main__': main()",
        "pytest-1.dist-info/entry_points.txt": "[console_scripts]\npytest = pytest:main",
    }
    backend = {}
    exec(BACKEND, backend)
    backend["write"](wheel, "pytest", files)
    return wheel.getvalue()


async def with_and_without_overlays(site, fix, **options):
    for overlays in (True, False):
        site.sandbox = await open_sandbox("bubblewrap", overlays=overlays)
        assert await site.prepare(**options) is None
        await site.assert_tests_tell_apart(fix)


def serve_index():
    name = "/pytest-1-py3-none-any.whl"
    return serve({"/pytest/": f'<a href="{name}">{name[1:]}</a>'.encode(), name: runner_wheel()})


@pytest.mark.needs_tools
async def test_the_runner_is_installed_only_if_the_sandbox_lacks_it(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    async with serve_index() as index:
        options = {"network": Network(["127.0.0.1"]), "settings": {"PIP_INDEX_URL": f"http://127.0.0.1:{index.port}/"}}
        for name, python in (("has", sys.prefix), ("lacks", tmp_path / "bare")):
            sandbox = await open_sandbox("bubblewrap", mounts=[python], env=WITHOUT_OUR_PLUGIN)
            site = Site(tmp_path / name, sandbox, {"test_calc.py": "def test_nothing(): pass"})
            assert await site.prepare(**options) is None
            assert not (await site.run(site.project.packages[0].test_command)).exit_code
            assert bool(index.requests) == (name == "lacks")


@pytest.mark.needs_tools
@pytest.mark.parametrize("setup", [None, ["pip install ."]])
async def test_a_src_layout(tmp_path, setup):
    async with serve_index() as index:
        await with_and_without_overlays(
            Site(tmp_path, None, SRC_LAYOUT, setup),
            {"src/calc/__init__.py": "ANSWER = 1 + 1"},
            network=Network([f"127.0.0.1:{index.port}"]),
            credentials={"PIP_INDEX_URL": f"http://me:dummy-password@127.0.0.1:{index.port}/"},
        )
    assert all("Authorization: Basic" in request for request in index.requests)


@pytest.mark.needs_tools
async def test_npm_workspaces(tmp_path):
    need("npm")
    site = Site(tmp_path, None, WORKSPACES)
    site.configured = {"packages/b": Overrides(test_command="node t.js")}
    fix = {"packages/a/index.js": "module.exports = 2"}
    await with_and_without_overlays(site, fix, network=Network(["none.test"]))


@pytest.mark.needs_tools
@pytest.mark.parametrize("install", ["npm install --install-links", "pnpm install", "yarn install"])
async def test_a_copied_dependency_is_the_tasks_own_with_no_new_set_up(tmp_path, install):
    def package(name, **needs):
        return json.dumps({"name": name, "version": "1.0.0", "dependencies": needs, "scripts": {"test": "node t.js"}})

    files = {
        ".gitignore": "node_modules",
        "package.json": package("app", money="file:libs/money"),
        "t.js": "require('assert').equal(require('money'), 2, 'wrong ' + 'answer')",
        "libs/money/package.json": package("money", unit="file:../unit"),
        "libs/money/index.js": "module.exports = require('unit')",
        "libs/unit/package.json": package("unit"),
        "libs/unit/index.js": "module.exports = 0",
    }
    tools = node_runners()
    setup = [install if install.startswith("npm") else f"{tools}/bin/{install}"]
    site = Site(tmp_path, await sandbox_with(tools), files, setup)
    assert await site.prepare(network=Network(["none.test"])) is None
    fix = {"libs/money/index.js": "module.exports = require('unit') + 1", "libs/unit/index.js": "module.exports = 1"}
    assert not setup_inputs(site.project, fix)
    await site.assert_tests_tell_apart(fix)


@pytest.mark.needs_tools
async def test_a_go_module(tmp_path, sandbox):
    need("go", "golang-go")
    test = 'package a\nimport "testing"\nfunc TestA(t *testing.T) { if A != 2 { t.Fatal("wrong answer") } }'
    site = Site(tmp_path, sandbox, {"go.mod": "module a\ngo 1.18", "a.go": "package a\nconst A = 1", "a_test.go": test})
    assert await site.prepare() is None
    await site.assert_tests_tell_apart({"a.go": "package a\nconst A = 2"})
    [root] = site.project.packages
    assert [(await site.run(root.check_command(check, ["a.go"]))).exit_code for check in root.checks] == [0, 0]
    assert (site.checkout.path / "a.go").read_text() == "package a\n\nconst A = 2\n"


@pytest.mark.needs_tools
async def test_a_cargo_workspace(tmp_path, sandbox):
    need("cargo")
    crate = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["a", "b"]',
        "a/Cargo.toml": crate.format("a"),
        "a/src/lib.rs": "pub const A: u8 = 1;",
        "b/Cargo.toml": crate.format("b") + '[dependencies]\na = { path = "../a" }',
        "b/src/lib.rs": '#[test] fn t() { assert_eq!(a::A, 2, "wrong answer"); }',
    }
    site = Site(tmp_path, sandbox, files)
    site.configured = {"a": Overrides(test_command="")}
    assert await site.prepare(network=Network(["none.test"])) is None
    await site.assert_tests_tell_apart({"a/src/lib.rs": "pub const A: u8 = 2;"})
