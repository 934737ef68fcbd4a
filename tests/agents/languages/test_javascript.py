"""What is found in JavaScript projects, and read from the runners that no other test starts."""

import json

import pytest

from autodev.agents.languages.base.results import DottedNames
from autodev.agents.languages.javascript.results import read_report
from autodev.agents.projects import describe

BOTH = "(failed=0; {} || failed=1; {} || failed=1; exit $failed)"
BUILT = {"name": "calc", "main": "dist/index.js"}


async def packages_of(manifest, files=None, **options):
    files = {"package.json": manifest, **(files or {})}

    async def read(path):
        return (files[path] if isinstance(files[path], str) else json.dumps(files[path])).encode()

    return (await describe(list(files), read, **options)).packages


def workflow(*commands, node=()):
    steps = [{"uses": "actions/setup-node@v4", "with": {"node-version": "${{ matrix.node }}"}}] if node else []
    job = {"runs-on": "ubuntu-latest", "steps": [*steps, *({"run": command} for command in commands)]}
    job |= {"strategy": {"matrix": {"node": node}}} if node else {}
    return {".github/workflows/ci.yml": {"on": ["push", "pull_request"], "jobs": {"test": job}}}


@pytest.mark.parametrize(
    ("scripts", "command"),
    [
        ({"test": "cross-env A=1 mocha", "pretest": "tsc"}, "npm test"),
        ({"test": "xo && ava && tsd"}, "ava"),
        ({"test": "npm run unit", "unit": "jest", "posttest": "size-limit"}, "npm run unit"),
        ({"test": "c8 --100 mocha", "pretest": "npm run build && eslint .", "build": "tsc"}, "npm run build && mocha"),
        ({"test": "nyc --require esm mocha"}, "nyc --check-coverage=false --require esm mocha"),
        ({"test": "istanbul cover _mocha -- -R dot"}, "_mocha -R dot"),
        ({"test": "tape 'test/*.js' | tap-spec"}, "tape 'test/*.js'"),
        ({"test": "tap"}, "tap --disable-coverage --allow-empty-coverage"),
        ({"test": """jest --watch --coverageThreshold='{"lines": 9}' -i"""}, "jest -i"),
        ({"test": "cross-env TZ=UTC npm run a -- -u && karma start", "a": "c8 ava"}, "TZ=UTC ava -u"),
        ({"test": "jest && mocha"}, BOTH.format("jest", "mocha")),
        (
            {"test": "run-s test:*", "test:a": "jest", "test:b": "node t.js", "test:types": "tsc", "test:e2e": "jest"},
            BOTH.format("npm run test:a", "npm run test:b"),
        ),
        ({"test": "concurrently npm:lint 'vitest run'", "lint": "biome ci"}, "vitest run"),
        ({"test": "pnpm run /^test:/", "test:lint": "x", "test:unit": "uvu"}, "npm run test:unit"),
        ({"test": "cd test && mocha", "pretest": "standard"}, "(cd test && mocha)"),
        ({"test": "eslint . && mocha $npm_package_config_files"}, "npm test"),
        ({"test": "npm i && ava && npm run test:pack", "test:pack": "npm i ./a.tgz && node test/pack.js"}, "ava"),
        ({"test": "npm test"}, "npm test"),
        ({"test": "karma start"}, "npm run test"),
        ({"test:unit": "vitest"}, "npm run test:unit"),
    ],
)
async def test_scripts_are_cut_down_to_builds_and_tests(scripts, command):
    assert (await packages_of({"scripts": scripts}))[0].test_command == command


@pytest.mark.parametrize(
    ("scripts", "files", "command"),
    [
        ({}, {"test/a.js": "require('../src/a')"}, "npm test"),
        ({}, {"test/a.js": "require('..')"}, "npm run build && npm test"),
        ({}, {"test/a.js": "import 'calc/more'"}, "npm run build && npm test"),
        ({}, {"src/a.test.ts": "import a from '../dist/a.js'"}, "npm run build && npm test"),
        ({"prepare": "tsc"}, {}, "npm run prepare && npm test"),
        ({"ci": "jest --coverage"}, workflow("npm ci", "npm run build", "npm run ci"), "jest"),
        ({}, workflow("npm test", "npm run build") | {"test/a.js": "import 'calc'"}, "npm test"),
        ({}, {"jest.config.js": "export default { collectCoverage: true }"}, "jest --coverage=false"),
    ],
)
async def test_a_build_is_run_only_for_tests_that_load_it(scripts, files, command):
    [root] = await packages_of({**BUILT, "scripts": {"test": "jest", "build": "tsc", **scripts}}, files)
    assert root.test_command == command


@pytest.mark.parametrize("text", ["run-s " + "* " * 900, "nyc npx " * 400, "npm " * 10**4, '"' * 10**4 + "'"], ids=len)
async def test_reading_scripts_comes_to_an_end(text):
    [root] = await packages_of({"scripts": dict.fromkeys(["test", "pretest", *map(str, range(20))], text)})
    assert root.test_command


def lock(**engines):
    packages = {f"node_modules/{name}": {"engines": {"node": wish}} for name, wish in engines.items()}
    return {"package-lock.json": {"packages": packages}}


PNPM_LOCK = "packages:\n  vitest@4.0.0:\n    resolution: {integrity: a}\n    engines: {node: '>=22.1'}\n"


@pytest.mark.parametrize(
    ("manifest", "files", "first", "below"),
    [
        ({"engines": {"node": ">= 18 <21"}}, {}, "18", "21"),
        ({"engines": {"node": "^20.19.0 || >=22.12"}}, {}, "20.19", ""),
        ({"engines": {"node": "^18.18 || 22.x"}}, {}, "22", "23"),
        ({"engines": {"node": "16 - 18.2"}}, {}, "16", "18.3"),
        ({"devEngines": {"runtime": {"name": "node", "version": "~24.1"}}}, {}, "24.1", "24.2"),
        ({"volta": {"node": "22.1.0"}, "engines": {"node": ">=8"}}, {}, "22.1.0", ""),
        ({"packageManager": "pnpm@11.0.0", "engines": {"node": ">=8"}}, {}, "22.13", ""),
        ({"engines": {"node": ">=8"}}, workflow("npm test", node=[24, "22.x"]), "22", "25"),
        ({}, lock(vitest=">=20.5", release=">=24"), "20.5", ""),
        ({"engines": {"node": "18"}}, lock(vitest=">=20"), "18", "19"),
        ({}, {"pnpm-lock.yaml": PNPM_LOCK}, "22.1", ""),
        ({"engines": {"node": "0.10.x"}}, {}, "", ""),
        ({"engines": {"node": ["any"]}}, {".nvmrc": "lts/*"}, "", ""),
    ],
)
async def test_node_fits_all_that_is_asked_of_it(manifest, files, first, below):
    [node] = (await packages_of({"scripts": {"test": "vitest"}, **manifest}, files))[0].toolchains
    assert (node.version, node.below) == (first, below)


@pytest.mark.parametrize(
    ("files", "declared", "lenient"),
    [
        (lock(), "CYPRESS_INSTALL_BINARY=0 npm ci", "npm install --force --ignore-scripts"),
        (lock() | workflow("npm i --legacy-peer-deps", "npm test"), "npm install --legacy-peer-deps", "npm install"),
        (lock() | workflow("npm ci", "npm test") | {"yarn.lock": ""}, "npm ci", "yarn install --ignore-engines"),
        ({"bun.lock": ""}, "bun install --frozen-lockfile", "bun install --ignore-scripts"),
    ],
)
async def test_the_second_recipe_installs_leniently(files, declared, lenient):
    manifest = {"scripts": {"test": "jest"}, "devDependencies": {"cypress": "1"}}
    assert (await packages_of(manifest, files))[0].setup[0].endswith(declared)
    assert (await packages_of(manifest, files, by_convention=True))[0].setup[0].startswith(lenient)


async def test_the_second_recipe_outlasts_a_failing_build_and_a_node_that_is_not_to_be_had():
    manifest = {**BUILT, "scripts": {"test": "jest", "build": "tsc"}, "engines": {"node": "12"}}
    [root] = await packages_of(manifest, by_convention=True)
    assert (root.test_command, root.toolchains[0].below) == (BOTH.format("npm run build", "npm test"), "")


async def test_the_linters_that_scripts_call_become_checks():
    tools = dict.fromkeys(["xo", "standard", "@biomejs/biome", "oxlint"], "1")
    [root] = await packages_of({"scripts": {"test": "xo && ava", "lint": "biome lint; oxlint"}, "dependencies": tools})
    assert [check.command.split()[:2] for check in root.checks] == [
        ["biome", "lint"],
        ["oxlint", "--quiet"],
        ["xo", "--quiet"],
    ]


async def test_members_that_the_roots_runner_covers_are_not_run_twice():
    files = {f"p/{name}/package.json": {"scripts": {"test": name}} for name in ("vitest", "mocha")}
    files["vitest.config.ts"] = "export default { test: { projects: ['p/*'] } }"
    packages = await packages_of({"workspaces": ["p/*"], "scripts": {"test": "vitest"}}, files)
    assert [package.test_command for package in packages] == ["npm test", "npm test", None]


ODDLY_NAMED = {"name": "a.js", "assertionResults": [{"title": [1, 2], "status": "passed"}]}
BUN = """<testsuites><testsuite name="a.test.ts"><testsuite name="calc">
<testcase name="adds"/><testcase name="divides"><failure/></testcase><testcase name="later"><skipped/></testcase>
</testsuite></testsuite><testsuite name="b.test.ts"><testcase name="(unhandled error)"><failure/></testcase></testsuite>
</testsuites>"""


@pytest.mark.parametrize(
    ("kind", "report", "tests"),
    [
        (
            "bun",
            BUN,
            {
                "web/a.test.ts::calc > adds": "passed",
                "web/a.test.ts::calc > divides": "failed",
                "web/a.test.ts::calc > later": "skipped",
                "web/b.test.ts": "unloadable",
            },
        ),
        ("bun", BUN[:90], {}),
        ("jest", json.dumps({"testResults": [ODDLY_NAMED]}), {"a.js::[1, 2]": "passed"}),
        ("tap", "# Subtest: t.js\n    ok 1 - adds\nok 1 - t.js\n1..1\n/workspace/api/", {"api/t.js::adds": "passed"}),
    ],
)
def test_reports_name_each_tests_file(kind, report, tests):
    assert {test.id: test.outcome for test in read_report(kind, report.encode(), DottedNames([], "web"))} == tests
