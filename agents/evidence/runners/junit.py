"""Read JUnit XML, which runners in any language write. It is untrusted: what is malformed gives no results."""

import re

from junitparser import Error, Failure, JUnitXml, JUnitXmlError, Skipped, TestCase

from autodev.agents.languages.base.results import DottedNames, Results, TestResult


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
