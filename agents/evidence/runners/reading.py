"""Decide what one run showed, from its exit status, its output and its reports."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import get_args

from autodev.agents.evidence.results import FAILING, Outcome, Run
from autodev.agents.evidence.runners import output, reports
from autodev.agents.evidence.runners.failures import command_failure
from autodev.agents.evidence.runners.names import Modules
from autodev.agents.sandbox import Result

_READERS = {"pytest": reports.junit, "unittest": reports.unittest, "jest": reports.jest, "node": reports.node}
_HOOK_REPORT = re.compile(rf"/.*/results/({'|'.join(_READERS)})[\d-]*")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_NOT_STARTED = re.compile(
    r"^\S*python[\d.]*: (No module named|can't open file)|Missing script: |ERR_PNPM_NO_SCRIPT"
    r"|^make.*(No rule to make target|Error 127$)|^error: no such command",
    re.MULTILINE,
)
_NO_TESTS = re.compile(
    r"no tests ran|^Ran 0 tests|^No tests? (files )?found|\[no test files\]|\[no tests to run\]|^running 0 tests"
    r"|^\S tests 0$|^ *0 passing|^=* ?\d+ deselected|^Could not find '",
    re.MULTILINE,
)
_STOPPED_EARLY = re.compile(r"stopping after \d+ failures|Interrupted: |^panic: |\(signal: \d+", re.MULTILINE)


def read_run(result: Result, files: Mapping[str, bytes], modules: Modules) -> Run:
    if result.timed_out:
        return Run(problem="timed out")
    lines = [_COLOUR.sub("", line[:2000]) for line in result.output.splitlines()]
    hooked = (
        _READERS[kind[1]](report, modules) for path, report in files.items() if (kind := _HOOK_REPORT.fullmatch(path))
    )
    tests = _worst(chain(*hooked, output.go(lines), output.cargo(lines)))
    if not tests:  # Otherwise these repeat the same tests under other names, or are the tests' own data.
        tests = _worst(
            chain(*(reports.junit(report, modules) for path, report in files.items() if path.endswith(".xml")))
        )
    text = "\n".join(lines)
    if not tests:
        if result.exit_code in (126, 127) or (result.exit_code and _NOT_STARTED.search(text)):
            return Run(problem="could not start")
        if _NO_TESTS.search(text) and command_failure(text) == "failed":
            return Run(problem="ran no tests")
    unexplained = result.exit_code != 0 and not any(outcome in FAILING for outcome in tests.values())
    if not unexplained and set(tests.values()) == {"skipped"}:
        return Run(tests=tests, problem="ran no tests")
    return Run(
        tests=tests,
        status=command_failure(text) if unexplained else "passed",
        partial=unexplained or bool(result.exit_code and _STOPPED_EARLY.search(text)),
    )


def _worst(results: Iterable[tuple[str, Outcome]]) -> dict[str, Outcome]:
    """One outcome for each id. A test may be reported twice, as when it passes and its tear-down fails."""
    tests: dict[str, Outcome] = {}
    for test, outcome in results:
        tests[test] = max(outcome, tests.get(test, outcome), key=get_args(Outcome).index)
    return tests
