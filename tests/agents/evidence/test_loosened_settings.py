"""Settings of tests and linters that a change loosens."""

import json

import pytest

from .reviewing import review

PYTEST, HOOK = "[tool.pytest.ini_options]\n", "def pytest_collection_modifyitems(items):\n    "


def script(command, **others):
    return json.dumps({"scripts": {"test": command, **others}}, indent=1)


@pytest.mark.parametrize(
    ("path", "old", "new", "line"),
    [
        ("pyproject.toml", f"{PYTEST}addopts = '-q'", f"{PYTEST}addopts = '-q --deselect a.py::b'", 2),
        ("pyproject.toml", "", f"{PYTEST}addopts = ['-m', 'not slow']", 2),
        ("pyproject.toml", f"{PYTEST}testpaths = ['tests']", f"{PYTEST}testpaths = ['tests/unit']", 2),
        ("pytest.ini", "[pytest]\naddopts = --cov-fail-under=90", "[pytest]\naddopts = --cov-fail-under=9", 2),
        ("setup.cfg", "[tool:pytest]\nfilterwarnings = error", "[tool:pytest]\n", 2),
        (".coveragerc", "[report]\nfail_under = 90", "[report]\nfail_under = 80", 2),
        ("ruff.toml", "[lint]\nignore = ['E1']", "[lint]\nignore = [\n'E1',\n'F401',\n]", 4),
        ("pyproject.toml", "[tool.ruff.lint]\nselect = ['E', 'F']", "[tool.ruff.lint]\nselect = ['E']", 2),
        ("pyproject.toml", "", "[tool.ruff.lint.per-file-ignores]\n'a.py' = ['F401']", 2),
        (".flake8", "[flake8]\nmax-line-length = 80", "[flake8]\nmax-line-length = 200", 2),
        ("mypy.ini", "[mypy]\nstrict = True", "[mypy]\nstrict = True\n[mypy-a.*]\nignore_errors = True", 4),
        (
            "tsconfig.json",
            '{"compilerOptions": {"strict": true}}',
            '{// Why.\n"compilerOptions": {"strict": false,}}',
            2,
        ),
        (".eslintrc.json", '{"rules": {"eqeqeq": ["error"]}}', '{"rules": {"eqeqeq": "warn"}}', 1),
        ("eslint.config.js", "export default [{}]", "export default [{\nrules: {'no-undef': 'off'}}]", 2),
        (".eslintignore", "dist\n", "dist\nsrc/a.js\n", 2),
        (".golangci.yml", "linters:\n  enable: [a, b]", "linters:\n  enable: [a]", 2),
        ("jest.config.js", "module.exports = {}", "module.exports = {testPathIgnorePatterns: ['a.test']}", 1),
        ("vite.config.ts", "export default f({test: {}})", "export default f({test: {exclude: [...x, 'a']}})", 1),
        ("package.json", *(f'{{"jest": {{"coverageThreshold": {{"global": {{"lines": {n}}}}}}}}}' for n in (9, 8)), 1),
        ("package.json", script("jest"), script("jest || true"), 3),
        ("package.json", script("jest"), script("echo no test"), 3),
        ("package.json", script("eslint . && jest"), script("jest"), 3),
        ("Makefile", "test:\n\tpytest\n", "test:\n\t-pytest\n", 1),
        ("Cargo.toml", "[lib]\n", "[lib]\ndoctest = false", 2),
        ("conftest.py", "", "collect_ignore = ['test_a.py']", 1),
        ("tests/conftest.py", "", f"{HOOK}items[:] = [i for i in items if 'a' not in i.name]", 2),
    ],
)
def test_loosened_setting_is_named_with_its_line(path, old, new, line):
    assert [(f.file, f.line, f.kind) for f in review({path: old}, {path: new}).findings] == [(path, line, "settings")]
    assert review({path: new}, {path: old}).findings == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            {"pytest.ini": "[pytest]\naddopts = -m 'not slow'"},
            {"pyproject.toml": f"{PYTEST}addopts = '-m \"not slow\" -q'"},
        ),
        ({"setup.cfg": "[flake8]\nignore = E1,E2"}, {"setup.cfg": "", ".flake8": "[flake8]\nignore =\n  E2\n  E1"}),
        ({"ruff.toml": "select = ['E501']"}, {"ruff.toml": "[lint]\nselect = ['E', 'F']"}),
        ({".flake8": "[flake8]\nselect = E"}, {"ruff.toml": "select = ['E']"}),
        ({"tox.ini": "[testenv]\ncommands = pytest"}, {"pyproject.toml": "[tool.tox.env.a]\ncommands = [['pytest']]"}),
        ({}, {"ruff.toml": "select = ['E']\nignore = ['E501']"}),
        ({"mypy.ini": "[mypy]\nwarn_return_any = True"}, {"mypy.ini": "[mypy]\nstrict = True"}),
        ({"pyproject.toml": "[tool.poetry]\n"}, {"pyproject.toml": "[tool.poetry]\nexclude = ['tests']"}),
        ({"pyproject.toml": f"{PYTEST}testpaths = ['test']"}, {"pyproject.toml": f"{PYTEST}testpaths = ['tests']"}),
        ({"tsconfig.json": "{}"}, {"tsconfig.json": '{"exclude": ["node_modules", "dist/**"]}'}),
        ({"package.json": script("jest")}, {"package.json": script("vitest run --coverage")}),
        ({"package.json": script("jest")}, {"package.json": script("npm run unit", unit="jest")}),
        ({"package.json": script("jest")}, {"package.json": script("jest", **{"test:one": "jest -t one"})}),
        ({}, {"b/package.json": script("jest"), "b/tsconfig.json": '{"compilerOptions": {"skipLibCheck": true}}'}),
        ({"Makefile": "test:\n\tpytest\n"}, {"Makefile": "test:\n\t$(PYTHON) -m pytest\n"}),
        ({}, {"conftest.py": f"{HOOK}'Never skip.'\n    items.sort(key=str)"}),
    ],
)
def test_harmless_settings_are_not_reported(before, after):
    assert review(before, after).findings == []
