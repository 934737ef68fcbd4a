"""What a workflow's expressions stand for at one of its steps, and which of its variables are worth keeping."""

import re
from collections.abc import Mapping
from typing import Any

from autodev.agents.declared.expressions import ANYTHING, Values, evaluate, may_hold
from autodev.agents.languages.base.folder import table
from autodev.agents.sandbox_paths import WORKDIR

UNKNOWN = "\0"  # Stands in a text for what is only known on GitHub, such as a secret.

_RUNNER = {
    "runner.os": "Linux",
    "runner.arch": "X64",
    "runner.temp": "/tmp",
    "runner.workspace": "/tmp",
    "github.workspace": WORKDIR,
    "github.repository": "owner/name",
    "github.event_name": "push",
    "github.ref": "refs/heads/main",
}
_LONGEST = 20_000
# These are about GitHub's runner, what is installed on it, and where it downloads from or uploads to.
_NOT_FOR_TESTS = re.compile(
    r"(GITHUB|GH|RUNNER|ACTIONS|COVERALLS|CODECOV|CODACY|PIP|UV|POETRY|PDM|NPM_CONFIG|YARN|COREPACK|CARGO|RUSTUP|LD"
    r"|CMAKE|DOCKER|AUTODEV|BUNDLE)_.*|.*(TOKEN|COLORS?|PROXY|CACHE(_DIR)?|HOME)|PATH|CI|CC|CXX|ENV|BASH_ENV|SHELL|TMPDIR"
    r"|GO(PATH|ROOT|BIN|OS|ARCH|TOOLCHAIN)|VIRTUAL_ENV|COVERAGE_FILE|RUSTC_WRAPPER"
    r"|PYTHON(WARNINGS|DEVMODE|_GIL)|PYTEST_ADDOPTS",
    re.IGNORECASE,
)


class Context(dict[str, str]):
    """Texts by dotted name in lower case, such as `matrix.os`."""

    def having(self, prefix: str, values: Mapping[str, str]) -> "Context":
        return Context({**self, **{f"{prefix}.{name.lower()}": value for name, value in values.items()}})

    def fill(self, text: object) -> str:
        """A scalar with its expressions filled in."""
        if not isinstance(text, str):
            return ""
        filled = re.sub(r"\$\{\{[^{}]*+(?:\{\d\}[^{}]*+)*+\}\}", lambda found: self._value(found[0]), text[:_LONGEST])
        # An escape can give half a character, which no process could be handed.
        return re.sub(r"[\ud800-\udfff]", UNKNOWN, filled) if len(filled) < _LONGEST else UNKNOWN

    def fill_all(self, mapping: object) -> dict[str, str]:
        return {name: self.fill(value) for name, value in list(table(mapping).items())[:100]}

    def allows(self, step: Mapping[str, Any]) -> bool:
        """Whether a step or a job may run while all goes well."""
        condition = step.get("if") or "true"
        if not isinstance(condition, str) or re.search(r"(?<!!)(failure|cancelled)\(\) *(?!\|| )", condition):
            return False
        return may_hold(condition := condition[:2000].strip(), self._known(condition))

    def _value(self, expression: str) -> str:
        expression = re.sub(r"\['?([\w-]+)'?\]", r".\1", expression)
        [value, *others] = evaluate(expression[3:-2], self._known(expression)) or ANYTHING
        if others or value is None:
            return UNKNOWN
        return value if isinstance(value, str) else str(value).lower()

    def _known(self, expression: str) -> dict[str, Values]:
        return {name: self._values(name) for name in re.findall(r"[\w.-]+", expression.lower())}

    def _values(self, name: str) -> Values:
        if name.startswith(("matrix.", "inputs.")):
            text = self.get(name, self.get(name.partition(".")[0], ""))
        else:
            text = name if name[0].isdigit() else self.get(name, _RUNNER.get(name, UNKNOWN))
        if UNKNOWN in text or "${{" in text:
            return ANYTHING
        return frozenset([text == "true" if text in ("true", "false") and not name.startswith("env.") else text])


def plain_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Those that mean the same away from GitHub. A compiler's warnings are not made fatal."""
    return {
        name: value
        for name, value in variables.items()
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        and not _NOT_FOR_TESTS.fullmatch(name)
        and not re.search(r"[\0\n`]|\$[\w({]|/home/runner|-Werror|-D ?warnings", value)
    }
