"""The wording of an `Evidence`, whoever made the change: as Markdown, as plain text and as notes on lines."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from autodev.agents.evidence import Evidence, Finding, Verdict
from autodev.app.github import text
from autodev.app.github.checks import Annotation
from autodev.handlers.views.markdown import bullets, counted, folded, joined

CHECK = "AutoDev evidence"
CHECK_OF_PART = "AutoDev evidence for its own commits"
INTACT = "No test was removed, skipped or loosened."
PASSES, ALL_PASS, FAILS, NOW_FAILS = "passes", "pass", "fails", "**fails**"
MOST_SHOWN = 10  # Of each list, where there is little room.
_LINE_CHARS = 200
_NEEDS_SERVICE = re.compile(r"connection refused|ECONNREFUSED|could not connect|name resolution|\bENOTFOUND", re.I)

SetAsCode = Callable[[str], str]


class Conclusion(NamedTuple):
    """What the evidence comes to, in plain text."""

    headline: str
    sentence: str
    outcome: Literal["success", "neutral", "failure"] = "neutral"


CONCLUSIONS = {
    Verdict.NOT_RUN: Conclusion("Not run", "The tests gave no result."),
    Verdict.TESTS_FAIL: Conclusion("Tests fail", "Tests fail with this change that do not fail without it.", "failure"),
    Verdict.BEHAVIOUR_CHANGED: Conclusion(
        "Behaviour changed", "A test that passes on the base had to be edited to pass on the head."
    ),
    Verdict.WEAKENED: Conclusion("Tests weakened", "The tests check less than they do on the base."),
    Verdict.PROVEN: Conclusion(
        "Proven", "At least one test fails without the change and passes with it, and none that ran breaks.", "success"
    ),
    Verdict.TESTED: Conclusion(
        "Tested", "New tests execute the change and pass. They cannot run without it, so they prove no fix.", "success"
    ),
    Verdict.UNPROVEN: Conclusion("Unproven", "No test fails on the base and passes on the head."),
}


class _TestList(NamedTuple):
    heading: str
    base: str
    head: str


_TEST_LISTS = {
    "broken": _TestList("Broken (pass on the base, fail on the head)", PASSES, NOW_FAILS),
    "new_failing": _TestList("New, and failing on the head", "absent", NOW_FAILS),
    "fixed": _TestList("Fixed (fail on the base, pass on the head)", FAILS, PASSES),
    "tested": _TestList("New, and executing the change", "cannot run", "passes, and executes the change"),
    "new": _TestList("New, and not seen to execute the change", "cannot run", PASSES),
    "unreached": _TestList("Fail on the base, but do not exercise the change", FAILS, "passes, but proves nothing"),
    "new_passing": _TestList("Passing without the change too", PASSES, PASSES),
    "already_failing": _TestList("Already failing", FAILS, FAILS),
    "flaky": _TestList("Flaky", "flaky", "flaky"),
}


class FindingList(NamedTuple):
    """How one of the lists of findings is shown."""

    heading: str
    title: str = ""  # Of each note on a line. Without one, the findings get no note.
    level: str = "notice"
    held: bool = False  # A writer must accept them.
    folded: bool = False


_FINDING_LISTS = {
    "behaviour": FindingList("Changed behaviour", "Changed behaviour", "warning", held=True),
    "weakened": FindingList("Weakened tests", "Weakened", "warning", held=True),
    "test_aware": FindingList("Code that asks whether it is under test", "Asks whether it is under test", "warning"),
    "changed": FindingList("Changed expectations", "Changed expectation"),
    "unneeded": FindingList("Hunks that no proving test needs", "No proving test needs this", folded=True),
    "unexecuted": FindingList("Changed lines that no test executes", "No test executes this", folded=True),
    "edited": FindingList("Edits to existing tests", folded=True),
}


class Row(NamedTuple):
    test: str
    base: str
    head: str
    failure: str = ""  # How it failed on the base.

    @property
    def base_in_full(self) -> str:
        return f"{self.base}: {self.failure}" if self.failure else self.base


def conclusion(evidence: Evidence) -> Conclusion:
    found = CONCLUSIONS[evidence.verdict]
    if evidence.verdict == Verdict.NOT_RUN:
        return found._replace(sentence=" ".join(evidence.not_run) or found.sentence)
    if evidence.verdict == Verdict.UNPROVEN:
        return found._replace(sentence=_why_unproven(evidence) or found.sentence)
    return found


def lacks_a_service(evidence: Evidence) -> bool:
    return not evidence.head_passed and bool(_NEEDS_SERVICE.search(evidence.excerpt))


def _why_unproven(evidence: Evidence) -> str:
    if evidence.test_aware:
        return "The changed code asks whether it is under test, so passing tests say nothing of it."
    if lacks_a_service(evidence):
        return "Some tests need the network, or a server that `services` does not name. Only CI runs those."
    if evidence.unreached:
        return "The tests that fail without the change execute none of it, or only look at its text or names."
    return "The new tests cannot run on the base, and none was seen to execute the change." if evidence.new else ""


def _total(evidence: Evidence, name: str) -> int:
    return evidence.totals.get(name, len(getattr(evidence, name)))


def _tests(evidence: Evidence, name: str, most: int | None) -> tuple[list[str], int]:
    """The first tests of a list, and how many more it has. A test in `tested` is not shown again in `new`."""
    tests, total = getattr(evidence, name), _total(evidence, name)
    if name == "new":
        tests, total = [test for test in tests if test not in evidence.tested], total - _total(evidence, "tested")
    shown = tests[:most][:total]
    return shown, total - len(shown)


def _short(said: str) -> str:
    line = " ".join(said.split())
    return line if len(line) <= _LINE_CHARS else f"{line[: _LINE_CHARS - 1]}…"


def result_rows(evidence: Evidence, code: SetAsCode = text.code, most: int | None = MOST_SHOWN) -> list[Row]:
    """Each test with its result on the base and on the head."""
    rows = []
    for name, (_, base, head) in _TEST_LISTS.items():
        tests, more = _tests(evidence, name, most)
        for test in tests:
            failure = _short(evidence.failures.get(test, ""))
            rows.append(Row(code(test), base, head, failure and code(failure)))
        if more > 0:
            rows.append(Row(f"{more} more", base, head))
    if count := evidence.still_passing:
        result = ALL_PASS if count != 1 else PASSES
        rows.append(Row(counted(count, "existing test"), result, result))
    elif evidence.ran and evidence.head_passed and not rows:  # Only its exit status is known.
        rows.append(Row("the test command", PASSES, PASSES))
    return rows


def extent(evidence: Evidence) -> str:
    """How much of the change the tests cover, or "" if they did not run or no product code changed."""
    if not (evidence.ran and evidence.hunks):
        return ""
    sentences = []
    if tried := evidence.hunks_tried:
        noticed = tried - _total(evidence, "unneeded")
        sentences.append(f"With each edit to the code undone in turn, the tests noticed {noticed} of {tried}.")
        if untried := evidence.hunks - tried:
            sentences.append(f"Time ran out before the other {untried}.")
    if not evidence.traced:
        sentences.append("It is not known which changed lines the tests execute.")
    elif places := _total(evidence, "unexecuted"):
        sentences.append(f"No test executes the changed lines in {counted(places, 'place')}.")
    else:
        sentences.append("The tests execute every changed line that could be followed.")
    return " ".join(sentences)


def part_run(evidence: Evidence, code: SetAsCode = text.code) -> str:
    """Which part of a long suite ran, or "" if all of it did."""
    why = "they already fail" if evidence.failing else "the whole suite does not fit the time limit on the base"
    files = ", ".join(map(code, evidence.only[:30]))
    return f"Only the tests nearest to the change ran, since {why}: {files}." if evidence.only else ""


def _described(found: Finding, code: SetAsCode, prose: SetAsCode) -> str:
    expectations = {"Before": _short(found.before), "Now": _short(found.after)}
    shown = [f"{when}: {code(expected)}" for when, expected in expectations.items() if expected]
    return " ".join([prose(found.description), *shown])


def _findings(evidence: Evidence, name: str) -> list[Finding]:
    """One list of findings. An expectation that is shown as changed behaviour is not shown again."""
    shown = {(found.file, found.line) for found in evidence.behaviour} if name == "changed" else set()
    return [found for found in getattr(evidence, name) if (found.file, found.line) not in shown]


def finding_lists(
    evidence: Evidence, code: SetAsCode, prose: SetAsCode = str, most: int | None = None
) -> Iterator[tuple[FindingList, list[str]]]:
    """Each list that has findings, with one line for each. `prose` makes a description safe to show."""
    for name, kind in _FINDING_LISTS.items():
        findings, lines = _findings(evidence, name), []
        for found in findings[:most]:
            last = f"-{found.last_line}" if found.last_line and found.last_line > found.line else ""
            lines.append(f"{code(f'{found.file}:{found.line}{last}')}: {_described(found, code, prose)}")
        if more := len(findings) - len(lines) + _total(evidence, name) - len(getattr(evidence, name)):
            lines.append(f"and {more} more")
        if findings:
            yield kind, lines


def annotations(evidence: Evidence) -> list[Annotation]:
    """Notes on the lines, gravest first."""
    return [
        Annotation(
            found.file,
            max(found.line, 1),
            kind.level,
            kind.title,
            _described(found, "`{}`".format, str),
            found.last_line,
        )
        for name, kind in _FINDING_LISTS.items()
        if kind.title
        for found in _findings(evidence, name)
    ]


def output(evidence: Evidence) -> str:
    """The digest of the head's output, folded, if that explains the verdict."""
    explains = evidence.excerpt and (evidence.failing or not evidence.ran)
    return folded("Output on the head", text.fenced(evidence.excerpt)) if explains else ""


def markdown(evidence: Evidence, said: Conclusion | None = None, *, notes: str = "", held: str = "") -> str:
    """The whole evidence. `notes` is Markdown for under the table; `held` says where a writer's acceptance stands."""
    headline, sentence, _ = said or conclusion(evidence)
    rows = [(row.test, row.base_in_full, row.head) for row in result_rows(evidence)]
    head = f"head {evidence.head[:7]}" if evidence.head else "with the change"
    table = [("evidence", f"base {evidence.base[:7]}", head), ("---",) * 3, *rows]
    parts = [
        f"**{headline}.** {text.line(sentence)}",
        "\n".join(f"| {' | '.join(row)} |" for row in table) if rows else "",
        extent(evidence),
        notes,
        part_run(evidence),
        INTACT if evidence.tests_intact else "",
    ]
    for kind, lines in finding_lists(evidence, text.code, text.line, 3 * MOST_SHOWN):
        state = f" ({held})" if held and kind.held else ""
        listed = bullets(lines)
        parts.append(folded(kind.heading, listed) if kind.folded else f"**{kind.heading}**{state}\n{listed}")
    return joined(*parts)


def in_words(evidence: Evidence, said: Conclusion | None = None, most: int | None = None) -> str:
    """The whole evidence as plain text, for a terminal or a model."""
    headline, sentence, _ = said or conclusion(evidence)
    lines = [f"{headline}. {sentence}"]
    for name, kind in _TEST_LISTS.items():
        tests, more = _tests(evidence, name, most)
        lines += [f"{kind.heading}:"] if tests else []
        for test in tests:
            failure = _short(evidence.failures.get(test, ""))
            lines += [f"  {test}", *([f"    on the base: {failure}"] if failure else [])]
        lines += [f"  and {more} more"] if tests and more > 0 else []
    if evidence.ran and evidence.per_test:
        lines.append(f"Existing tests that pass on both: {evidence.still_passing}")
    elif evidence.ran:
        lines.append("The command gave no results for single tests, so its exit status was used.")
    lines += [extent(evidence), part_run(evidence, str), INTACT if evidence.tests_intact else ""]
    for listed, entries in finding_lists(evidence, str, most=most):
        lines += [f"{listed.heading}:", *(f"  {entry}" for entry in entries)]
    return "\n".join(filter(None, lines))
