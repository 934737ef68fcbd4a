"""Run a test command as it is in the sandbox, and read what became of each test. Malformed reports give no results."""

import asyncio
import contextlib
import io
import json
import os
import posixpath
import re
import secrets
import shlex
import textwrap
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import get_args

from junitparser import Error, Failure, JUnitXml, JUnitXmlError, Skipped, TestCase

from autodev.agents.digest import digest
from autodev.agents.evidence.layout import on_test_side
from autodev.agents.evidence.results import FAILING, Suite, SuiteRun
from autodev.agents.languages import LANGUAGES, any_pattern, every
from autodev.agents.languages.base.results import DottedNames, Outcome, Results, TestResult, json_lines
from autodev.agents.languages.base.tap import read_tap
from autodev.agents.sandbox import CommandResult, Sandbox
from autodev.agents.workspace import Checkout

_MOST_BYTES = 64 * 2**20  # For the output, and for all reports together.
# Stands in for a program on PATH, to add what an environment variable cannot.
_SHIM = """#!/bin/sh
hooks=${0%/bin/*}
program=$(PATH=${PATH#*"$hooks/bin:"} command -v "${0##*/}")
{code}
exec "$program" "$@"
"""

_MISSING = any_pattern(lambda language: language.messages.missing)
_MAYBE_MISSING = any_pattern(lambda language: language.messages.maybe_missing)
_NO_SUCH_PARAMETER = any_pattern(lambda language: language.messages.no_such_parameter)
_BUILD_FAILED = any_pattern(lambda language: language.messages.build_failed)

_HOOK_REPORT = re.compile(r"/.*/results/([a-z]+)[\d-]*")
_REPORT_FILES = every(lambda language: language.runner.report_files.items())
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_NOT_STARTED = any_pattern(lambda each: each.messages.not_started, "^make.*(No rule to make target|Error 127$)")
_NO_TESTS = any_pattern(lambda each: each.messages.no_tests)
_STOPPED_EARLY = any_pattern(lambda each: each.messages.stopped_early, "^ *Bail out!")


@dataclass(kw_only=True)
class _Watched:
    """What a hook saw of a watched file in one process: one line of JSON in `$hooks/results/lines-NUMBER`."""

    file: str
    code: list[int] = field(default_factory=list)  # Those of the watched lines that hold code.
    executed: list[int] = field(default_factory=list)
    read: bool = False  # By a test, as text.
    unknown: bool = False  # More of it may have run out of sight, whatever other processes say.


async def run_suite(
    sandbox: Sandbox,
    checkout: Checkout,
    suite: Suite,
    timeout: float,
    watched: Mapping[str, Sequence[int]] = {},
    *,
    paths: Sequence[str] = (),
    search: bool = True,
) -> SuiteRun:
    """Run a suite. The hooks say which of the `watched` lines, by file, are executed.

    Two walks through the checkout can be saved: by giving its `paths`, and by no `search` for the command's reports.
    """
    paths = paths or await checkout.files()
    if suite.only and not (suite := suite.cut_to(file for file in suite.only if file in paths)).only:
        return SuiteRun(problem="ran no tests")  # They are all new, and this is the base.
    bundle = f".autodev-{secrets.token_hex(8)}"  # A name that no commit can have prepared.
    script, since, began = _script(suite, bundle, watched, search), await checkout.now(), time.monotonic()
    result = await sandbox.run(checkout, script, timeout=timeout, max_output=_MOST_BYTES)
    seconds = time.monotonic() - began
    written = await checkout.written_since(since, ".xml") if search else []
    content = await asyncio.to_thread(_take, checkout, bundle, written)
    reports = {}
    for record in sandbox.as_seen_inside(content).split(b"\0")[1:]:
        name, _, report = record.partition(b"\n")
        path = os.fsdecode(name).removeprefix("./")
        # A committed report that was only touched says nothing about this run.
        if path not in paths or report != await checkout.mirror.read(checkout.commit, path, _MOST_BYTES):
            reports[path] = report
    run = await asyncio.to_thread(read_run, result, reports, DottedNames(paths, suite.folder))
    run.seconds = seconds
    run.left_reports = bool(run.problem) or not all(map(_HOOK_REPORT.fullmatch, reports))
    _add_lines(run, reports, watched)
    run.partial |= len(content) == _MOST_BYTES or len(result.output) >= _MOST_BYTES
    if not run.passed:
        run.excerpt = await asyncio.to_thread(digest, io.BytesIO(result.output.encode()), 7900)
    return run


def _add_lines(run: SuiteRun, reports: Mapping[str, bytes], watched: Mapping[str, Sequence[int]]) -> None:
    ours = (report for path, report in reports.items() if re.fullmatch(r"/.*/results/lines[\d-]*", path))
    unknown = set()
    for seen in json_lines(b"\n".join(ours), _Watched) if watched else ():
        if seen.file in watched:
            run.read_source |= seen.read
            if seen.code or seen.executed or not seen.read:
                lines = run.executed.setdefault(seen.file, {})
                lines |= dict.fromkeys(set(seen.code) - lines.keys(), False) | dict.fromkeys(seen.executed, True)
            if seen.unknown:
                unknown.add(seen.file)
    for file in unknown:
        if executed := {line: True for line, ran in run.executed.pop(file, {}).items() if ran}:
            run.executed[file] = executed


def _script(suite: Suite, bundle: str, watched: Mapping[str, Sequence[int]], search: bool) -> str:
    """Put every language's hooks in place, and hand over to `run.sh`."""
    variables = every(lambda language: language.runner.variables.items())
    exports = "; ".join(f'export {name}="{value}"' for name, value in variables)
    command = (suite.only and suite.narrowed_command) or suite.command
    values = {"folder": suite.folder, "before": suite.before, "command": command, "reports": bundle, "exports": exports}
    # A fixed name, because the path shows in messages and can end up in a test's id.
    lines = [f"hooks=/tmp/autodev-hooks; limit={_MOST_BYTES}; search={'true' if search else 'false'}"]
    lines += [f"{name}={shlex.quote(value)}" for name, value in values.items()]
    files = dict(every(lambda language: language.runner.hook_files.items()))
    folders = " ".join(f'"$hooks/{name}"' for name in sorted({"bin", "results", *map(posixpath.dirname, files)}))
    lines += [f"mkdir -p {folders} || exit 127", *(_write(name, files[name].read_text("utf-8")) for name in files)]
    for name, wanted in (("selected.json", suite.tests if suite.only else ()), ("watched.json", watched)):
        lines += [_write(name, json.dumps(wanted))] if wanted else []
    for name, code in every(lambda language: language.runner.shims.items()):
        shim = _write(f"bin/{name}", _SHIM.replace("{code}", code))
        lines.append(f"if command -v {name} >/dev/null; then {shim}; fi")
    return "\n".join([*lines, Path(__file__).with_name("run.sh").read_text("utf-8")])


def _write(name: str, text: str) -> str:
    return f'printf %s {shlex.quote(text)} >"$hooks/{name}"'


def _take(checkout: Checkout, name: str, written: Sequence[Path]) -> bytes:
    """The reports that `run.sh` gathered in the file `name`, and in the same form those among the `written` files."""
    path, content = checkout.path / name, bytearray()
    with contextlib.suppress(OSError):
        if not path.is_symlink() and path.is_file():
            content += _start_of(path)
            path.unlink()
    for file in written:
        with contextlib.suppress(OSError):
            if len(content) < _MOST_BYTES and b"<testsuite" in (report := _start_of(file)):
                content += b"\0%b\n%b" % (os.fsencode(checkout.name_of(file)), report)
    return bytes(content[:_MOST_BYTES])


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MOST_BYTES)


def failure(trace: str, test: str = "") -> Outcome:
    """Classify a failed test: `unloadable` if the test itself asked for what is missing, and otherwise `failed`."""
    trace = trace[:4000] if "\n    at " in trace[:4000] else trace[-4000:]
    is_missing = bool(_MISSING.search(trace))
    if not is_missing and not _MAYBE_MISSING.search(trace) and not _NO_SUCH_PARAMETER.search(trace):
        return "failed"
    own = every(lambda language: language.messages.frames(trace))
    if not own:
        return "unloadable" if is_missing else "failed"
    is_home = f"/{own[0]}".endswith(f"/{test.partition('::')[0]}") and "<doctest " not in trace
    return "unloadable" if is_home or on_test_side(own[:1], ()) else "failed"


def failure_line(trace: str) -> str:
    """How a test failed, in one line."""
    marked = re.findall(r"(?m)(?:^E .*\n?)+", trace[-20_000:])  # pytest's, of the last exception.
    _, is_python, last_frame = trace.rpartition('\n  File "')
    if marked:
        line = marked[-1][1:].lstrip().partition("\n")[0]
    elif is_python:
        line = next((line for line in last_frame.splitlines()[1:] if line[:1].strip()), "")
    else:
        line = re.split(r"\n\s+at ", _COLOUR.sub("", trace[:4000]))[0]
    return textwrap.shorten(line, 200, placeholder="…") if " " in line[:150] else line.strip()[:200]


def command_failure(output: str) -> Outcome:
    """Classify a failed command that gives no results for single tests."""
    tail = "\n".join(line[:300] for line in output[-200_000:].splitlines())
    return "unloadable" if _BUILD_FAILED.search(tail) or _MISSING.search(tail) else "failed"


def read_junit(report: bytes, modules: DottedNames) -> Results:
    """The results in one JUnit document, or in several in a row."""
    for document in re.split(rb"(?<=</testsuites>)\s*(?=<\?xml)", report):
        if b"<!ENTITY" in document.partition(b"<testsuite")[0]:
            continue
        try:
            root = JUnitXml.fromstring(document)
            cases = [(suite.name or "", case) for suite in root for case in suite]
        except (SyntaxError, ValueError, LookupError, JUnitXmlError, RecursionError):
            continue
        yield from (_junit_case(suite, case, modules) for suite, case in cases if case.name)


def _junit_case(suite: str, case: TestCase, modules: DottedNames) -> TestResult:
    name, results = case.name or "", case.result
    is_module = not case.classname and any((result.message or "").startswith("collection ") for result in results)
    test = modules.id(name) if is_module else modules.id(case.classname or suite, name)
    for result in results:
        if isinstance(result, Failure | Error):
            return TestResult(test, "unloadable" if is_module else "failed", result.text or result.message or "")
    return TestResult(test, "skipped" if any(isinstance(result, Skipped) for result in results) else "passed")


def read_run(result: CommandResult, files: Mapping[str, bytes], modules: DottedNames) -> SuiteRun:
    if result.timed_out:
        return SuiteRun(problem="timed out")
    lines = [_COLOUR.sub("", line[:2000]) for line in result.output.splitlines()]
    results = [*_from_hooks(files, modules), *every(lambda language: language.runner.read_output(lines))]
    if not results:  # Otherwise these repeat the same tests under other names, or are the tests' own data.
        results = [*chain(*(read_junit(report, modules) for path, report in files.items() if path.endswith(".xml")))]
    results = results or list(read_tap(lines, folder=modules.folder))
    tests, text = _worst(results), "\n".join(lines)
    failures = {test: failure_line(trace) for test, outcome, trace in reversed(results) if trace and outcome in FAILING}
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
        failures=failures | ({"": failure_line(text[-4000:])} if unexplained else {}),
        status=command_failure(text) if unexplained else "passed",
        partial=unexplained or bool(result.exit_code and _STOPPED_EARLY.search(text)),
    )


def _from_hooks(files: Mapping[str, bytes], modules: DottedNames) -> Results:
    for path, report in files.items():
        named = (kind for kind, pattern in _REPORT_FILES if re.search(f"(^|/){pattern}$", path))
        if kind := hooked[1] if (hooked := _HOOK_REPORT.fullmatch(path)) else next(named, None):
            yield from read_junit(report, modules) if kind == "junit" else ()
            for language in LANGUAGES:
                yield from language.runner.read_report(kind, report, modules)


def _worst(results: Results) -> dict[str, Outcome]:
    """One outcome for each id. A test may be reported twice, as when it passes and its tear-down fails."""
    tests: dict[str, Outcome] = {}
    for test, reported, trace in results:
        outcome = failure(trace, test) if reported == "failed" else reported
        tests[test] = max(outcome, tests.get(test, outcome), key=get_args(Outcome).index)
    return tests
