"""A small project as data, which can be written out in Python or JavaScript for any of several test runners."""

import json
import posixpath
import re
from dataclasses import dataclass, field
from textwrap import indent

from support.evidence import PYTEST


@dataclass(frozen=True)
class Dialect:
    """A language and a runner. `test` and `equal` are templates, and `skip` replaces a part of `test`."""

    command: str
    suffix: str
    header: str
    test: str
    equal: str
    skip: tuple[str, str]
    bail: str = ""
    is_module: bool = False  # An ES module.


_ASSERT = "import assert from 'node:assert';"
_IT, _SKIP = "it('{name}', () => {{\n{body}\n}});", ("it(", "it.skip(")
_STRICT, _EXPECT = "assert.strictEqual({}, {});", "expect({}).toBe({});"
_NODE = f"{_ASSERT}\nimport {{ it }} from 'node:test';"
# For each way to assert equality, the way to assert only that there is a value.
_ANYTHING = {
    "assert {} == {}": "assert {} is not None",
    "self.assertEqual({}, {})": "self.assertIsNotNone({})",
    _STRICT: "assert.notStrictEqual({}, undefined);",
    _EXPECT: "expect({}).toBeDefined();",
    "t.is({}, {});": "t.not({}, undefined);",
    "t.equal({}, {});": "t.notEqual({}, undefined);",
}
PYTHON = [
    Dialect(
        f"{PYTEST} -q",
        "py",
        "import pytest",
        "def test_{name}():\n{body}\n",
        "assert {} == {}",
        ("def ", "@pytest.mark.skip\ndef "),
        " -x",
    ),
    Dialect(
        "python -m unittest discover -s tests -t .",
        "py",
        "import unittest\n\nclass Tests(unittest.TestCase):",
        "def test_{name}(self):\n{body}\n",
        "self.assertEqual({}, {})",
        ("def ", "@unittest.skip('later')\ndef "),
        " -f",
    ),
]
JAVASCRIPT = [
    Dialect("node --test", "js", _NODE, _IT, _STRICT, _SKIP),
    Dialect("node --test", "js", _NODE, _IT, _STRICT, _SKIP, is_module=True),
    Dialect("mocha --recursive tests", "js", _ASSERT, _IT, _STRICT, _SKIP, " --bail"),
    Dialect("mocha --recursive tests", "js", _ASSERT, _IT, _STRICT, _SKIP, " --bail", is_module=True),
    Dialect("jest", "js", "", _IT, _EXPECT, _SKIP, " --bail"),
    Dialect("vitest run --globals", "ts", "", _IT, _EXPECT, _SKIP, " --bail=1", is_module=True),
    *(
        Dialect(command, "js", f"import it from '{name}';", test, equal, _SKIP)
        for name, command, test, equal in (
            ("ava", "ava", "it('{name}', (t) => {{\n{body}\n}});", "t.is({}, {});"),
            ("tape", "tape 'tests/**/*.js'", "it('{name}', (t) => {{\n{body}\n  t.end();\n}});", "t.equal({}, {});"),
        )
    ),
]


@dataclass
class Sketch:
    """A function of `n` is a list of steps: a condition with what it returns, a last result, or a line of its own."""

    dialect: Dialect
    module: str  # Its path, without the suffix.
    test_file: str  # Likewise, and without what marks it as a test.
    command: str
    functions: dict[str, list] = field(default_factory=dict)
    constants: dict[str, int] = field(default_factory=dict)
    tests: dict[str, list[tuple]] = field(default_factory=dict)  # Values, each with what it must be.
    skipped: set[str] = field(default_factory=set)
    classes: dict[str, str] = field(default_factory=dict)  # As source.
    preamble: str = ""  # Of the module.
    test_preamble: str = ""
    test_ending: str = ""
    others: dict[str, str] = field(default_factory=dict)

    @property
    def is_python(self):
        return self.dialect.suffix == "py"

    @property
    def path(self):
        return f"{self.module}.{self.dialect.suffix}"

    def either(self, python, javascript):
        return python if self.is_python else javascript

    def files(self):
        folder, name = posixpath.split(self.test_file)
        if self.is_python:
            folders = {"tests", folder, posixpath.dirname(self.module)} - {""}
            own = {f"{each}/__init__.py": "" for each in folders} | {f"{folder}/test_{name}.py": self._tests()}
        else:
            manifest = json.dumps({"type": "module" if self.dialect.is_module else "commonjs"})
            own = {"package.json": manifest, f"{self.test_file}.test.{self.dialect.suffix}": self._tests()}
        return own | {self.path: self.product()} | self.others

    def product(self):
        export = "export " if self.dialect.is_module else ""
        constant = self.either("{} = {}", export + "const {} = {};")
        parts = [self.preamble, *(constant.format(*each) for each in self.constants.items())]
        for name, steps in self.functions.items():
            body = self._indented(map(self._step, steps))
            parts.append(self.either(f"def {name}(n):\n{body}", f"{export}function {name}(n) {{\n{body}\n}}"))
        parts += [export + source for source in self.classes.values()]
        if not (self.is_python or export):
            parts.append(f"module.exports = {{ {', '.join(self._names())} }};")
        return "\n\n".join(filter(None, parts)) + "\n"

    def importing(self, names, file):
        """The line by which the test file imports from a file, which is given without its suffix."""
        relative = posixpath.relpath(file, posixpath.dirname(self.test_file))
        listed = ", ".join(names)
        return self.either(
            f"from {file.replace('/', '.')} import {listed}", f"import {{ {listed} }} from '{relative}.js';"
        )

    def _names(self):
        return [*self.constants, *self.functions, *self.classes]

    def _indented(self, lines):
        return indent("\n".join(lines), self.either("    ", "  "))

    def _step(self, step):
        if isinstance(step, str):
            return step
        condition, result = step
        if not condition:
            return self.either(f"return {result}", f"return {result};")
        return self.either(f"if {condition}:\n    return {result}", f"if ({condition}) {{\n  return {result};\n}}")

    def _tests(self):
        dialect, tests = self.dialect, []
        for name, checks in self.tests.items():
            lines = ((dialect.equal if each[1:] else _ANYTHING[dialect.equal]).format(*each) for each in checks)
            test = dialect.test.format(name=name, body=self._indented(lines))
            test = test.replace(*dialect.skip, 1) if name in self.skipped else test
            tests.append(self._indented([test]) if "class " in dialect.header else test)
        used = [name for name in self._names() if re.search(rf"(?<![\w'.]){name}\b", "".join(tests))]
        lines = [self.importing(used, self.module) if used else "", self.test_preamble, dialect.header, *tests]
        source = "\n".join(filter(None, [*lines, self.test_ending])) + "\n"
        if self.is_python or dialect.is_module:
            return source
        return re.sub(r"import (?:\* as )?(.*) from ('.*');", r"const \1 = require(\2);", source)
