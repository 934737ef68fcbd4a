import json

import pytest

from autodev.agents.environment.toolchains import InstalledToolchain, choose
from autodev.agents.evidence import Suite
from autodev.agents.languages.base.package import Check, Requirement
from autodev.agents.projects import Overrides, affected, describe, setup_inputs

PIP = "python3 -m pip install"
TESTED = {"scripts": {"test": "vitest run"}}
CI = ".github/workflows/ci.yml"
GO_WORKFLOW = """\
on: push
jobs:
  test:
    strategy: {matrix: {go: [1.22.x, 1.21.x, stable]}}
    steps:
      - {uses: actions/setup-go@v5, with: {go-version: "${{ matrix.go }}"}}
      - run: go test -race -tags=unit -coverprofile=c.out .
"""


async def project_of(files, configured=None):
    async def read(path):
        return (files[path] if isinstance(files[path], str) else json.dumps(files[path])).encode()

    return await describe(list(files), read, configured or {})


async def root_of(files, **overrides):
    return (await project_of(files, {"": Overrides(**overrides)})).packages[0]


def folders(project, *changed):
    return [package.folder for package in affected(project, changed)]


@pytest.mark.parametrize(
    ("files", "install", "test"),
    [
        (
            {"requirements.txt": "", "requirements/test.txt": ""},
            f"{PIP} -r requirements.txt -r requirements/test.txt",
            "pytest",
        ),
        ({"setup.py": "setup(extras_require={'test': []})"}, f"{PIP} -e '.[test]'", "pytest"),
        (
            {"pyproject.toml": "[build-system]\n[project.optional-dependencies]\ndev=[]\ngpu=[]"},
            f"{PIP} -e '.[dev]'",
            "pytest",
        ),
        ({"pyproject.toml": "[project]\ndependencies=['a>1; b']"}, f"{PIP} 'a>1; b'", "pytest"),
        (
            {"pyproject.toml": "[dependency-groups]\ndev=['a', {include-group='x'}]\nx=['b', {include-group='dev'}]"},
            f"{PIP} a b",
            "pytest",
        ),
        (
            {"pyproject.toml": "[dependency-groups]\ntest=[]", "uv.lock": ""},
            "uv sync --frozen --inexact --all-packages --group test",
            "pytest",
        ),
        ({"pyproject.toml": "[tool.poetry.group.test]"}, "poetry install --no-interaction --with test", "pytest"),
        ({"package.json": {**TESTED, "dependencies": {"a": "1"}}}, "npm install --no-package-lock", "npm test"),
        ({"package.json": {**TESTED, "dependencies": {"a": "1"}}, "package-lock.json": ""}, "npm ci", "npm test"),
        ({"package.json": TESTED, "pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile", "pnpm test"),
        ({"package.json": TESTED, "yarn.lock": ""}, "yarn install --frozen-lockfile", "yarn test"),
        ({"package.json": TESTED, "yarn.lock": "", ".yarnrc.yml": ""}, "yarn install --immutable", "yarn test"),
        ({"go.mod": "module a\nrequire b v1"}, "go mod download", "go test"),
        ({"Cargo.toml": "[package]", "Cargo.lock": ""}, "cargo fetch --locked", "cargo test"),
    ],
)
async def test_set_up_and_tests_come_from_project_files(files, install, test):
    root = await root_of(files)
    assert root.setup[0] == install
    assert test in root.test_command
    assert ("install pytest" in root.setup[-1]) == (test == "pytest")


@pytest.mark.parametrize(
    ("files", "test"),
    [
        ({"README.md": ""}, None),
        ({"Makefile": "test:\n\ttrue"}, "make test"),
        ({"package.json": {"scripts": {"test": 'echo "Error: no test specified" && exit 1'}}}, None),
        ({"package.json": TESTED}, "npm test"),
        ({"go.mod": "module a", CI: GO_WORKFLOW}, "go test -tags=unit ./..."),
        ({"go.mod": "module a", "requirements.txt": "mkdocs"}, "go test ./..."),
    ],
)
async def test_some_repositories_need_no_set_up(files, test):
    root = await root_of(files)
    assert (root.setup, root.test_command) == ((), test)


@pytest.mark.parametrize("text", ["", "{", "[1]", "project = 3", '{"workspaces": 1, "scripts": []}', "\0"])
@pytest.mark.parametrize("name", ["package.json", "pyproject.toml", "Cargo.toml", "go.mod", "pnpm-workspace.yaml"])
async def test_a_malformed_file_counts_as_empty(name, text):
    assert await project_of({"package.json": "", name: text}) == await project_of({"package.json": "", name: ""})


@pytest.mark.parametrize(
    ("files", "tool"),
    [
        (
            {"a.py": "", ".python-version": "# ours\n3.12.1\n"},
            Requirement("python3", "3.12.1", False, ".python-version"),
        ),
        (
            {"pyproject.toml": "[project]\nrequires-python='>=3.9'"},
            Requirement("python3", "3.9", True, "pyproject.toml"),
        ),
        ({"package.json": {}, ".nvmrc": "v20.1\n"}, Requirement("node", "20.1", False, ".nvmrc")),
        ({"package.json": {}, ".nvmrc": "lts/Iron"}, Requirement("node", "20", False, ".nvmrc")),
        (
            {"go.mod": "go 1.7", CI: GO_WORKFLOW},
            Requirement("go", "1.21", True, CI),
        ),
        (
            {"Cargo.toml": "[package]\nrust-version.workspace = true\n[workspace.package]\nrust-version = '1.74'"},
            Requirement("rustc", "1.74", True, "Cargo.toml"),
        ),
        ({"go.mod": "go 1.21\ntoolchain go1.22.3"}, Requirement("go", "1.22.3", True, "go.mod")),
        ({"Cargo.toml": "", "rust-toolchain": "1.80\n"}, Requirement("rustc", "1.80", False, "rust-toolchain")),
    ],
)
async def test_pinned_toolchains_are_read(files, tool):
    assert (await root_of(files)).toolchains == (tool,)


@pytest.mark.parametrize(
    ("pin", "fetched"),
    [("pnpm@9.1.0+sha512.ab", "pnpm@9.1.0"), ("yarn@4.1.0", "@yarnpkg/cli-dist@~4.1.0"), ("yarn@1.2; ls", "yarn@1.2")],
)
async def test_the_pinned_package_manager_is_fetched(pin, fetched):
    [command] = (await root_of({"package.json": {"packageManager": pin}})).bootstrap
    assert command.split()[-1] == fetched


@pytest.mark.parametrize(
    ("files", "checks"),
    [
        ({"pyproject.toml": ""}, {}),
        ({"pyproject.toml": "[tool.ruff]\n[tool.black]"}, {"black": (True, True), "ruff check": (False, True)}),
        (
            {"a.py": "", ".pre-commit-config.yaml": "repos: [{hooks: [{id: ruff-format}]}]"},
            {"ruff format": (True, True)},
        ),
        ({"pyproject.toml": "[tool.mypy]\nfiles=['a']"}, {"mypy": (False, False)}),
        ({"package.json": {}, "tsconfig.json": "", ".eslintrc": ""}, {}),
        (
            {
                "package.json": {"devDependencies": dict.fromkeys(["typescript", "eslint", "prettier"])},
                "tsconfig.json": "",
                ".eslintrc": "",
            },
            {"prettier": (True, True), "eslint": (False, True), "tsc": (False, False)},
        ),
        ({"go.mod": ""}, {"gofmt": (True, True), "go vet": (False, False)}),
        (
            {"Cargo.toml": "", "rustfmt.toml": "", ".github/workflows/ci.yml": "cargo clippy"},
            {"cargo fmt": (True, False), "clippy": (False, False)},
        ),
    ],
)
async def test_only_checks_that_the_repository_uses_are_found(files, checks):
    assert {check.name: (check.rewrites, check.takes_files) for check in (await root_of(files)).checks} == checks


async def test_a_check_gets_the_changed_files_that_it_reads():
    package = (await project_of({"api/pyproject.toml": "[tool.black]"})).packages[1]
    command = package.check_command(package.checks[0], ["api/-a b.py", "api/a.md", "api2/c.py"])
    assert command == "cd ./api || exit; black --quiet './-a b.py'"
    assert package.check_command(package.checks[0], ["api/a.md"]) is None


async def test_overrides_win_and_still_get_their_package_manager():
    files = {"pyproject.toml": "[tool.ruff]", "get.sh": ""}
    project = await project_of(files, {".": Overrides(["uv sync", "sh ./get.sh"], "./t", ["flake8"], "Be brief.")})
    [root] = project.packages
    assert (root.setup, root.test_command, root.instructions) == (("uv sync", "sh ./get.sh"), "./t", "Be brief.")
    assert root.checks == (Check("flake8", "flake8"),)
    assert "install uv" in root.bootstrap[-1]
    assert setup_inputs(project, ["get.sh"])
    off = await root_of(files, setup=[], test_command="", checks=[])
    assert (off.setup, off.bootstrap, off.test_command, off.checks) == ((), (), None, ())


@pytest.mark.parametrize(
    "root",
    [
        {"package.json": {"workspaces": ["p/*", "!p/old"], "scripts": {"test": "npm test --workspaces"}}},
        {"package.json": {"workspaces": {"packages": ["./p/*/", "!p/old"]}}},
        {"package.json": {}, "pnpm-workspace.yaml": "packages: ['p/**', '!**/old']"},
    ],
)
async def test_a_change_affects_its_package_and_their_dependents(root):
    needs = {"a": {}, "b": {"a": "*"}, "c": {"b": "*"}, "d": {}, "old": {"a": "*"}}
    members = {f"p/{name}/package.json": {"name": name, "dependencies": needs[name], **TESTED} for name in needs}
    project = await project_of(root | members)
    assert folders(project, "p/a/x.js") == ["p/a", "p/b", "p/c"]
    assert folders(project, "p/d/x.js", "p/c/y/z.js") == ["p/c", "p/d"]
    assert folders(project, "tsconfig.json") == ["", "p/a", "p/b", "p/c", "p/d"]
    assert folders(project) == []
    assert setup_inputs(project, ["p/new/package.json"])
    assert not setup_inputs(project, ["p/a/x.js", "fixtures/package.json"])


async def test_a_package_that_is_imported_from_its_build_is_built_before_the_tests():
    library = {"name": "a", "main": "dist/index.js", "scripts": {"build": "tsc"}}
    user = {"dependencies": {"a": "*"}, **TESTED}
    files = {"package.json": {"workspaces": ["*"]}, "a/package.json": library, "b/package.json": user}
    assert (await project_of(files)).packages[2].test_command == "(cd ../a && npm run build) && npm test"


async def test_cargo_workspaces_and_configured_folders_are_packages():
    files = {
        "Cargo.toml": "[workspace]\nmembers=['crates/*']",
        "crates/a/Cargo.toml": "[package]\nname='a'",
        "crates/b/Cargo.toml": "[package]\nname='b'\n[dev-dependencies]\nx={package='a', path='../a'}",
        "py/requirements.txt": "",
    }
    project = await project_of(files, {"py/": Overrides(depends_on=["crates/b"])})
    assert folders(project, "crates/a/src/lib.rs") == ["crates/a", "crates/b", "py"]
    assert folders(project, "py/a.py") == ["py"]
    assert project.packages[0].test_command is None
    assert project.packages[-1].setup[0] == f"{PIP} -r requirements.txt"


@pytest.mark.parametrize(
    ("path", "changes"),
    [("requirements.txt", True), ("pins/more.txt", True), ("uv.lock", True), ("src/fast.c", True), ("a.py", False)],
)
async def test_what_set_up_depends_on(path, changes):
    files = {"requirements.txt": "-r pins/a.txt", "pins/a.txt": "-c more.txt\n-r a.txt", "setup.py": "ext_modules="}
    assert setup_inputs(await project_of(files), [path]) == ([path] if changes else [])


@pytest.mark.parametrize(
    ("wanted", "chosen"),
    [
        *((wanted, "3.11.9") for wanted in (">=3.9,<3.12", "<=3.11", "==3.11.*", "~=3.11.2", "~3.11")),
        *((wanted, "3.13.1") for wanted in (">=3.9", ">=3.9,<4", "~=3.11", "^3.11")),
    ],
)
async def test_a_python_that_is_too_new_is_passed_over(wanted, chosen):
    [tool] = (await root_of({"pyproject.toml": f"[project]\nrequires-python='{wanted}'"})).toolchains
    assert (
        choose(
            tool, [InstalledToolchain("python3", "3.13.1", "")], [InstalledToolchain("python3", "3.11.9", "")]
        ).version
        == chosen
    )


def test_go_s_tests_are_narrowed_to_their_packages():
    suite = Suite("", "go test -short ./...").cut_to(["a_test.go", "b/c_test.go", "b/d_test.go"])
    assert suite.narrowed_command == "go test -short ./ ./b"
    assert Suite("", "go test ./... && make lint").cut_to(["a_test.go"]).only == ()
