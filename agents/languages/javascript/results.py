"""Read the reports of node's test runner, Jest and Vitest. What is malformed gives no results."""

from pydantic import BaseModel, ValidationError

from autodev.agents.languages.base.results import Results, TestResult, join, report_lines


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
            name = join(file.name, " > ".join(filter(None, [*test.ancestorTitles, test.title])))
            if test.status == "failed":
                yield TestResult(name, "failed", "".join((test.failureMessages or [])[:1]))
            else:
                yield TestResult(name, "passed" if test.status == "passed" else "skipped")
