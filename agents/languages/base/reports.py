"""Read the XML reports of runners that name a test by its class, and find the class's file."""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from autodev.agents.languages.base.results import Results, TestResult, join


def elements(report: bytes, tag: str) -> Iterator[Element]:
    """A report's elements of one name, in any namespace. What is malformed, or declares entities, has none."""
    from xml.etree.ElementTree import ParseError, fromstring

    try:
        text = report.decode("utf-8-sig", errors="replace")
        root = Element("") if "<!ENTITY" in re.split(r"<(?:testsuite|TestRun)", text)[0] else fromstring(text)
    except ParseError:
        return iter(())
    return root.iterfind(f".//{{*}}{tag}")


def junit_result(test: str, case: Element) -> TestResult:
    if problems := [child for child in case if child.tag in ("failure", "error")]:
        return TestResult(test, "failed", problems[0].text or "")
    return TestResult(test, "passed" if case.find("skipped") is None else "skipped")


def compile_errors(pattern: str, lines: Iterable[str]) -> Results:
    """The files that a compiler refused. The first group of `pattern` is the path."""
    return (TestResult(join(found[1]), "unloadable") for line in lines if (found := re.match(pattern, line)))
