"""Decide what one run showed, from its exit status, its output and its reports."""

import re
from collections.abc import Mapping
from itertools import chain
from typing import get_args

from autodev.agents.evidence.results import FAILING, SuiteRun
from autodev.agents.evidence.runners.failures import command_failure, failure
from autodev.agents.evidence.runners.junit import read_junit
from autodev.agents.languages import LANGUAGES, any_pattern, every
from autodev.agents.languages.base.results import DottedNames, Outcome, Results
from autodev.agents.sandbox import CommandResult

_HOOK_REPORT = re.compile(r"/.*/results/([a-z]+)[\d-]*")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_NOT_STARTED = any_pattern(lambda each: each.messages.not_started, "^make.*(No rule to make target|Error 127$)")
_NO_TESTS = any_pattern(lambda each: each.messages.no_tests)
_STOPPED_EARLY = any_pattern(lambda each: each.messages.stopped_early)


def read_run(result: CommandResult, files: Mapping[str, bytes], modules: DottedNames) -> SuiteRun:
    if result.timed_out:
        return SuiteRun(problem="timed out")
    lines = [_COLOUR.sub("", line[:2000]) for line in result.output.splitlines()]
    tests = _worst(chain(_from_hooks(files, modules), every(lambda language: language.runner.read_output(lines))))
    if not tests:  # Otherwise these repeat the same tests under other names, or are the tests' own data.
        tests = _worst(chain(*(read_junit(report, modules) for path, report in files.items() if path.endswith(".xml"))))
    text = "\n".join(lines)
    if not tests:
        if result.exit_code in (126, 127) or (result.exit_code and _NOT_STARTED.search(text)):
            return SuiteRun(problem="could not start")
        if _NO_TESTS.search(text) and command_failure(text) == "failed":
            return SuiteRun(problem="ran no tests")
    unexplained = result.exit_code != 0 and not any(outcome in FAILING for outcome in tests.values())
    if not unexplained and set(tests.values()) == {"skipped"}:
        return SuiteRun(tests=tests, problem="ran no tests")
    return SuiteRun(
        tests=tests,
        status=command_failure(text) if unexplained else "passed",
        partial=unexplained or bool(result.exit_code and _STOPPED_EARLY.search(text)),
    )


def _from_hooks(files: Mapping[str, bytes], modules: DottedNames) -> Results:
    for path, report in files.items():
        if kind := _HOOK_REPORT.fullmatch(path):
            yield from read_junit(report, modules) if kind[1] == "junit" else ()
            for language in LANGUAGES:
                yield from language.runner.read_report(kind[1], report, modules)


def _worst(results: Results) -> dict[str, Outcome]:
    """One outcome for each id. A test may be reported twice, as when it passes and its tear-down fails."""
    tests: dict[str, Outcome] = {}
    for test, reported, trace in results:
        outcome = failure(trace, test) if reported == "failed" else reported
        tests[test] = max(outcome, tests.get(test, outcome), key=get_args(Outcome).index)
    return tests
