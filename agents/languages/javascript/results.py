"""Read the reports that the hooks get from test runners. What is malformed gives no results."""

from xml.etree import ElementTree as ET

from pydantic import BaseModel, ValidationError

from autodev.agents.languages.base.results import DottedNames, Results, TestResult, join, report_lines
from autodev.agents.languages.base.tap import read_tap


class _JestTest(BaseModel):
    ancestorTitles: list[object] = []
    title: object  # Older releases pass on whatever a test was named with.
    status: str
    failureMessages: list[str] | None = None


class _JestFile(BaseModel):
    name: str
    status: str = ""
    assertionResults: list[_JestTest] = []


class _JestReport(BaseModel):
    testResults: list[_JestFile]


def read_report(kind: str, report: bytes, modules: DottedNames) -> Results:
    if kind == "tap":
        *lines, folder = report.decode(errors="replace").split("\n")
        return read_tap(lines, folder=folder if folder.endswith("/") else modules.folder)
    if kind == "bun":
        return _read_bun(report, modules.folder)
    return read_jest(report) if kind == "jest" else read_node(report) if kind == "node" else ()


def read_node(report: bytes) -> Results:
    for line in report_lines(report):
        if line.name:
            yield TestResult(join(line.file, line.name), line.outcome, line.trace)
        elif line.outcome == "failed":
            yield TestResult(join(line.file), "unloadable")


def read_jest(report: bytes) -> Results:
    """The results in Jest's JSON report, which Vitest writes too."""
    try:
        files = _JestReport.model_validate_json(report).testResults
    except ValidationError:
        return
    for file in files:
        if file.status == "failed" and all(test.status != "failed" for test in file.assertionResults):
            yield TestResult(join(file.name), "unloadable")
        for test in file.assertionResults:
            name = join(file.name, " > ".join(str(title) for title in (*test.ancestorTitles, test.title) if title))
            if test.status == "failed":
                yield TestResult(name, "failed", "".join((test.failureMessages or [])[:1]))
            else:
                yield TestResult(name, "passed" if test.status == "passed" else "skipped")


def _read_bun(report: bytes, folder: str) -> Results:
    """The results in Bun's JUnit XML, where a suite is a file, or a group inside one."""

    def read(suite: ET.Element, file: str, groups: list[str]) -> Results:
        for child in suite:
            names = [*groups, child.get("name", "")]
            test = join(file, " > ".join(names))
            if child.tag == "testsuite":
                yield from read(child, file, names)
            elif names == ["(unhandled error)"]:
                yield TestResult(join(file), "unloadable")
            elif (failure := child.find("failure")) is not None:
                yield TestResult(test, "failed", failure.text or "")
            elif child.tag == "testcase":
                yield TestResult(test, "passed" if child.find("skipped") is None else "skipped")

    try:
        files = () if b"<!ENTITY" in report else ET.fromstring(report.decode(errors="replace"))
        return [result for file in files for result in read(file, folder + file.get("name", ""), [])]
    except (ET.ParseError, RecursionError):
        return ()
