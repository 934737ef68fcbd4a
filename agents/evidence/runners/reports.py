"""Read the reports that runners write. They are untrusted: what is malformed gives no results."""

import re
from collections.abc import Iterator
from typing import Literal

from junitparser import Error, Failure, JUnitXml, JUnitXmlError, Skipped, TestCase
from pydantic import BaseModel, ValidationError

from autodev.agents.evidence.results import Outcome
from autodev.agents.evidence.runners.failures import failure
from autodev.agents.evidence.runners.names import Modules, join

Results = Iterator[tuple[str, Outcome]]

_NOT_IMPORTED = re.compile(r"unittest\.loader\.(?:_FailedTest|ModuleSkipped)\.(.+)")
_FIXTURE = re.compile(r"(\w+) \((.+)\)")


class _Line(BaseModel):
    file: str = ""
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    trace: str = ""

    def result(self, test: str) -> Outcome:
        return failure(self.trace, test) if self.outcome == "failed" else self.outcome


class _JestTest(BaseModel):
    ancestorTitles: list[str] = []
    title: str
    status: str
    failureMessages: list[str] | None = None


class _JestFile(BaseModel):
    name: str
    status: str = ""
    assertionResults: list[_JestTest] = []


class _JestReport(BaseModel):
    testResults: list[_JestFile]


def junit(report: bytes, modules: Modules) -> Results:
    """One document, or several in a row."""
    for document in re.split(rb"(?<=</testsuites>)\s*(?=<\?xml)", report):
        if b"<!ENTITY" in document.partition(b"<testsuite")[0]:
            continue
        try:
            root = JUnitXml.fromstring(document)
            cases = [(suite.name or "", case) for suite in root for case in suite]
        except (SyntaxError, ValueError, LookupError, JUnitXmlError, RecursionError):
            continue
        yield from (_junit_case(suite, case, modules) for suite, case in cases if case.name)


def _junit_case(suite: str, case: TestCase, modules: Modules) -> tuple[str, Outcome]:
    name, results = case.name or "", case.result
    is_module = not case.classname and any((result.message or "").startswith("collection ") for result in results)
    test = modules.id(name) if is_module else modules.id(case.classname or suite, name)
    for result in results:
        if isinstance(result, Failure | Error):
            return test, "unloadable" if is_module else failure(result.text or result.message or "", test)
    return test, "skipped" if any(isinstance(result, Skipped) for result in results) else "passed"


def unittest(report: bytes, modules: Modules) -> Results:
    for line in _lines(report):
        if module := _NOT_IMPORTED.fullmatch(line.name):
            yield modules.id(module[1]), "unloadable" if line.outcome == "failed" else line.outcome
        elif fixture := _FIXTURE.fullmatch(line.name):
            yield (test := modules.id(fixture[2], fixture[1])), line.result(test)
        else:
            yield (test := modules.id(line.name)), line.result(test)


def node(report: bytes, modules: Modules) -> Results:
    for line in _lines(report):
        if line.name:
            yield (test := join(line.file, line.name)), line.result(test)
        elif line.outcome == "failed":
            yield join(line.file), "unloadable"


def jest(report: bytes, modules: Modules) -> Results:
    """Vitest writes the same format."""
    try:
        files = _JestReport.model_validate_json(report).testResults
    except ValidationError:
        return
    for file in files:
        if file.status == "failed" and all(test.status != "failed" for test in file.assertionResults):
            yield join(file.name), "unloadable"
        for test in file.assertionResults:
            name = join(file.name, " > ".join(filter(None, [*test.ancestorTitles, test.title])))
            if test.status == "failed":
                yield name, failure("".join((test.failureMessages or [])[:1]), name)
            else:
                yield name, "passed" if test.status == "passed" else "skipped"


def _lines(report: bytes) -> Iterator[_Line]:
    for line in report.splitlines():
        try:
            yield _Line.model_validate_json(line)
        except ValidationError:
            continue
