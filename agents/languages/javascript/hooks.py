"""How test runners are asked for one result for each test, and for some files only. See also the .cjs files."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from autodev.agents.languages.base.folder import Reader, parse_table
from autodev.agents.languages.base.language import Runner
from autodev.agents.languages.base.results import DottedNames, Results
from autodev.agents.languages.javascript.manifest import scripts_of

_RUNS_SCRIPT = r"\b(?:npm|pnpm|yarn|bun)(?: +-\S+)*(?: +run(?:-script)?)?(?: +-\S+)* +([\w:.-]+)"
_RUNS_TESTS = r"(?<![\w-])(npm|pnpm|yarn|bun|npx|node|tsx|jest|vitest|mocha|ava|tape?|borp)(?![\w.-])"
_HOOKS = ("preload.cjs", "reporter.cjs", "watchers.cjs", "selection.cjs", "lines.cjs")
_BUN = """if [ "$1" = test ] && [ -z "${AUTODEV_INSIDE_TEST:-}" ]; then
    export AUTODEV_INSIDE_TEST=1
    for word; do shift; case $word in --bail | --bail=*) ;; *) set -- "$@" "$word" ;; esac; done
    files=${AUTODEV_TEST_FILES:-}; IFS=:; set -f
    set -- "$@" ${files#*:} --reporter=junit --reporter-outfile="$hooks/results/bun-$$"
fi"""


def _narrow(command: str, files: Sequence[str]) -> str | None:
    """Name the files to the hooks, which reach the runner behind any script."""
    are_ours = files and all(re.fullmatch(r"[^:]+\.[cm]?[jt]sx?", file) for file in files)
    if not are_ours or not re.search(_RUNS_TESTS, command):
        return None
    return f'export AUTODEV_TEST_FILES="$PWD":{shlex.quote(":".join(files))}; {command}'


async def _called_scripts(command: str, read: Reader) -> list[str]:
    """The scripts of package.json that a command runs."""
    names = re.findall(_RUNS_SCRIPT, command)
    scripts = scripts_of(parse_table("package.json", await read("package.json") or b"")) if names else {}
    return [scripts[name] for name in names if name in scripts]


def _read_report(kind: str, report: bytes, modules: DottedNames) -> Results:
    from autodev.agents.languages.javascript.results import read_report

    return read_report(kind, report, modules)


RUNNER = Runner(
    variables={
        "NODE_OPTIONS": "${NODE_OPTIONS:-} --require=$hooks/preload.cjs",
        "AUTODEV_ROOT": "$root",
        "npm_config_bail": "false",
        "pnpm_config_bail": "false",
    },
    hook_files={name: Path(__file__).with_name(name) for name in _HOOKS},
    shims={"bun": _BUN},
    read_report=_read_report,
    called_commands=_called_scripts,
    narrow=_narrow,
    has_titles=True,
)
