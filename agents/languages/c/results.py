"""One result for each test of CTest, Meson and Automake, or for each case that the test's program reports."""

import contextlib
import html
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from autodev.agents.languages.base.folder import table
from autodev.agents.languages.base.results import DottedNames, Outcome, Results, TestResult, join
from autodev.agents.languages.base.tap import read_tap

BUILD_FAILED = (
    r"undefined reference to|undeclared|implicit declaration|^\S+\.[ch]\w{0,2}:\d+:\d+: (fatal )?error: "
    r"|ld returned \d+ exit status"
)

# Show what every test prints. Catch2 and doctest name a passing case only if they are given an argument.
CTEST_SHIM = r"""
find . -name CTestTestfile.cmake | while read -r list; do
    sed -n 's/^add_test([^"]* "\([^"|]*\)")$/\1/p' "$list" | while read -r test; do
        (cd "${list%/*}" && grep -qsF OverallResults "$test") &&
            sed -i "s|^\(add_test([^\"]* \"$test\"\))|\1 -r=xml)|" "$list"
    done
done
set -- "$@" --verbose
"""
MESON_SHIM = """
if [ "${1:-}" = test ]; then
    "$program" "$@"
    status=$?
    find . -name testlog.json -newer "$hooks/started" -exec cat {} + >"$hooks/results/meson-$$"
    exit $status
fi
"""

_CTEST_OUTPUT = re.compile(r"(\d+): (.*)")
_CTEST_RESULT = re.compile(r" *+\d+/\d+ Test ++#(\d+): (.+?) \.++[ *]*+([A-Za-z][^\d]*+).* sec$")
_AUTOMAKE_RESULT = re.compile(r"(X?PASS|X?FAIL|SKIP|ERROR): (\S++)(?: \d++(?: -)? ?([^#]*+))?")
_AUTOMAKE_TOTAL = re.compile(r"# TOTAL: \d+$|(All )?\d+ (of \d+ )?tests? (passed|failed)$")
_GOOGLE = re.compile(r"\[ ++(RUN|OK|FAILED|SKIPPED) ++\] (?:(\w++)/)?(\w++)(?:/(\w++))?\.(\w++)(?:/(\w++))?")
_UNITY = re.compile(r"(\S+\.c(?:pp)?):\d+:(\w++|TEST\(\w++, \w++\)):(PASS|FAIL|IGNORE)\b")
_XML_CASE = re.compile(r' *+<TestCase name="([^"]*+)"')
_XML_RESULT = re.compile(r' *+<OverallResult(?: |sAsserts .*test_case_)success="(\w+)"(?: skips="([1-9]))?')
_NOT_BUILT = re.compile(r"not found|No such file")
_PASSED, _SKIPPED = ("OK", "PASS", "Passed", "true"), ("SKIP", "SKIPPED", "Skipped", "IGNORE", "XFAIL", "EXPECTEDFAIL")


def _outcome(word: str) -> Outcome:
    return "passed" if word in _PASSED else "skipped" if word in _SKIPPED else "failed"


def read_output(lines: Sequence[str]) -> Results:
    return list(_ctest(lines)) or list(_automake(lines)) or list(_without_harness(lines))


def read_report(kind: str, report: bytes, _modules: DottedNames) -> Results:
    """Meson's log: a line of JSON for each test."""
    for line in report.splitlines() if kind == "meson" else ():
        with contextlib.suppress(ValueError, KeyError, RecursionError):
            test = table(json.loads(line))
            printed = [text[:2000] for text in str(test.get("stdout", "")).splitlines()]
            yield from _of_program(str(test["name"]), _outcome(str(test["result"])), printed)


def _ctest(lines: Sequence[str]) -> Results:
    printed: dict[str, list[str]] = defaultdict(list)
    is_broken = None
    for line in lines:
        if output := _CTEST_OUTPUT.match(line):
            printed[output[1]].append(output[2])
        elif test := _CTEST_RESULT.match(line):
            own, status = printed.pop(test[1], []), test[3].strip()
            if is_broken is None:
                is_broken = bool(re.search(BUILD_FAILED, "\n".join(lines), re.MULTILINE))
            outcome = "skipped" if "Disabled" in status else _outcome(status)
            # A script may be what misses the program that did not compile.
            is_missing = outcome == "failed" and is_broken and any(map(_NOT_BUILT.search, own))
            yield from _of_program(test[2], "unloadable" if status == "Not Run" or is_missing else outcome, own)


def _automake(lines: Sequence[str]) -> Results:
    if not any(map(_AUTOMAKE_TOTAL.match, lines)):
        return
    in_log = False
    for line in lines:
        # After a failure, the tests' own output is shown up to the summary.
        in_log = line.startswith(".. contents::") or (in_log and not line.startswith("Testsuite summary"))
        if not in_log and (test := _AUTOMAKE_RESULT.match(line)):
            yield TestResult(join(test[2], (test[3] or "").strip()), _outcome(test[1]))


def _without_harness(lines: Sequence[str]) -> Results:
    """For programs that a Makefile or a script runs. Meson shows a failed test's output, and has its own report."""
    if not any(line.startswith("Full log written to ") for line in lines):
        yield from (TestResult(join(*names), outcome or "failed") for names, outcome in _cases(lines).items())


def _of_program(name: str, outcome: Outcome, printed: Sequence[str]) -> Results:
    """A test's cases, and the test itself unless they account for how it ended."""
    name, cases = name.replace("::", ":"), _cases(printed)
    # Where each of GoogleTest's cases is registered as a test, the test's name only repeats it.
    is_one = len(cases) == 1 and any(line.startswith("Note: Google Test filter") for line in printed)
    results = [TestResult(join("" if is_one else name, *names), ended or "failed") for names, ended in cases.items()]
    results = results or list(read_tap(printed, name))
    is_explained = any(result.outcome == "failed" for result in results) and (is_one or None not in cases.values())
    if outcome == "passed":  # It may be meant to fail, or have cases that are.
        results = [result._replace(outcome="skipped") if result.outcome == "failed" else result for result in results]
    elif outcome != "skipped" and not is_explained:
        results.append(TestResult(join(name), outcome))
    return results or [TestResult(join(name), outcome)]


def _cases(lines: Sequence[str]) -> dict[tuple[str, ...], Outcome | None]:
    """What GoogleTest, Unity, Catch2 and doctest print. A case that began and never ended has None."""
    cases: dict[tuple[str, ...], Outcome | None] = {}
    for names, outcome in _events(lines):
        cases[names] = "failed" if cases.get(names) == "failed" else outcome
    return cases


def _events(lines: Sequence[str]) -> Iterator[tuple[tuple[str, ...], Outcome | None]]:
    title = ""
    for line in lines:
        if google := _GOOGLE.search(line):
            parameters = "-".join(filter(None, google.group(2, 4, 6)))
            name = f"{google[5]}[{parameters}]" if parameters else google[5]
            yield (google[3], name), None if google[1] == "RUN" else _outcome(google[1])
        elif unity := _UNITY.match(line):
            yield (unity[1].rpartition("/")[2], *re.findall(r"\w+", unity[2].removeprefix("TEST("))), _outcome(unity[3])
        elif case := _XML_CASE.match(line):
            yield (title := html.unescape(case[1]),), "skipped" if 'skipped="true"' in line else None
        elif title and (ended := _XML_RESULT.match(line)):
            yield (title,), "skipped" if ended[2] else _outcome(ended[1])
