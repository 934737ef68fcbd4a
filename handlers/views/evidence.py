"""The evidence for a change: which tests were run, which were not, and what they showed."""

import re
from collections.abc import Callable, Sequence
from enum import StrEnum

from autodev.agents.evidence import Evidence, Finding
from autodev.app.github import text
from autodev.app.github.checks import Annotation, Report
from autodev.handlers.task import decisions
from autodev.handlers.task.change import Proof
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.verdict import CheckResult
from autodev.handlers.views.markdown import counted, folded, joined

CHECK = "AutoDev evidence"
ROWS_EACH = 10
PASSES, ALL_PASS, FAILS, NOW_FAILS = "passes", "pass", "fails", "**fails**"
# Each list of tests, with its result on the base and on the head.
ROWS = {
    "broken": (PASSES, NOW_FAILS),
    "new_failing": ("absent", NOW_FAILS),
    "fixed": (FAILS, PASSES),
    "new": ("cannot be loaded", PASSES),
    "new_passing": (PASSES, PASSES),
    "already_failing": (FAILS, FAILS),
    "flaky": ("flaky", "flaky"),
}
NO_PROOF_NEEDED = {"docs": "A change to the docs", "refactor": "A refactoring", "chore": "A change of this kind"}
_NEEDS_SERVICE = re.compile(r"connection refused|ECONNREFUSED|could not connect|name resolution|\bENOTFOUND", re.I)


class Conclusion(StrEnum):
    """What the evidence comes to. The values are only shown: compare the members."""

    NOT_RUN = "Not run"
    TESTS_FAIL = "Tests fail"
    PROVEN = "Proven"
    UNPROVEN = "Unproven"
    NOT_NEEDED = "No proof needed"
    NEW_TESTS_PASS = "New tests pass"


def conclusion(data: TaskData, proof: Proof) -> tuple[Conclusion, str]:
    """A headline, and a sentence of plain text."""
    evidence, kind = proof.evidence, data.plan.kind if data.plan else "chore"
    if proof.not_run or not evidence.ran:
        return (
            Conclusion.NOT_RUN,
            f"{proof.not_run or ' '.join(evidence.not_run)} Only the repository's CI tests this change.",
        )
    if evidence.failing:
        return Conclusion.TESTS_FAIL, "Tests fail with this change that do not fail without it."
    if evidence.proven and evidence.only:
        return (
            Conclusion.PROVEN,
            "At least one test fails on the base and passes on the head, and none that ran breaks.",
        )
    if evidence.proven:
        return Conclusion.PROVEN, "At least one test fails on the base and passes on the head, and none breaks."
    if not evidence.head_passed and _NEEDS_SERVICE.search(evidence.excerpt):
        return (
            Conclusion.UNPROVEN,
            "Some tests need the network, or a server that `services` does not name. Only CI runs those.",
        )
    if evidence.fixed:
        return Conclusion.UNPROVEN, "Tests go from failing to passing, but others were weakened."
    if kind in NO_PROOF_NEEDED:
        return Conclusion.NOT_NEEDED, f"{NO_PROOF_NEEDED[kind]} needs no test that fails on the base."
    if kind == "feature" and evidence.new:
        return Conclusion.NEW_TESTS_PASS, "They cannot run on the base, as is usual for a feature."
    return Conclusion.UNPROVEN, "No test fails on the base and passes on the head."


def result_rows(
    evidence: Evidence, code: Callable[[str], str] = text.code, most: int | None = ROWS_EACH
) -> list[tuple[str, ...]]:
    """Each test with its result on the base and on the head. `code` sets a name as code."""
    rows: list[tuple[str, ...]] = []
    for name, results in ROWS.items():
        tests = getattr(evidence, name)[:most]
        rows += [(code(test), *results) for test in tests]
        if (more := evidence.totals.get(name, 0) - len(tests)) > 0:
            rows.append((f"{more} more", *results))
    if count := evidence.still_passing:
        rows.append((counted(count, "existing test"), *[ALL_PASS if count != 1 else PASSES] * 2))
    elif evidence.ran and evidence.head_passed and not rows:  # Only its exit status is known.
        rows.append(("the test command", PASSES, PASSES))
    return rows


def part_run(evidence: Evidence, code: Callable[[str], str] = text.code) -> str:
    """Which part of a long suite ran, or "" if all of it did."""
    why = "they already fail" if evidence.failing else "the whole suite does not fit the time limit on the base"
    files = ", ".join(map(code, evidence.only[:30]))
    return f"Only the tests nearest to the change ran, since {why}: {files}." if evidence.only else ""


def _findings(heading: str, findings: Sequence[Finding]) -> str:
    items = (f"- {text.code(f'{found.file}:{found.line}')}: {text.line(found.description)}" for found in findings[:30])
    more = [f"- and {len(findings) - 30} more, in the check run"] if len(findings) > 30 else []
    return "\n".join([heading, *items, *more]) if findings else ""


def setup_problem(data: TaskData, *, said: str = "") -> str:
    """Why the tests do not work on the base, unless that was just `said`, and the output."""
    if not (setup := data.setup).problem or (data.proof and data.proof.evidence.proven):
        return ""
    output = folded("Output on the base", text.fenced(setup.log)) if setup.log else ""
    return joined("" if setup.problem in said else text.line(setup.problem), output)


def markdown(data: TaskData, proof: Proof) -> str:
    evidence, (headline, sentence) = proof.evidence, conclusion(data, proof)
    table = [
        ("evidence", f"base {evidence.base[:7]}", f"head {evidence.head[:7]}"),
        ("---",) * 3,
        *result_rows(evidence),
    ]
    waiting = "a writer must accept this with `/autodev approve`" if decisions.unaccepted(data, proof) else "accepted"
    return joined(
        f"**{headline}.** {text.line(sentence)}",
        "\n".join(f"| {' | '.join(row)} |" for row in table) if len(table) > 2 else "",
        f"Run in the sandbox: {', '.join(map(text.code, proof.suites[:20]))}." if evidence.ran else "",
        part_run(evidence),
        setup_problem(data, said=sentence),
        f"Still failing: {', '.join(map(text.code, proof.failed_checks))}." if proof.failed_checks else "",
        _findings(f"**Weakened tests** ({waiting})", evidence.weakened),
        "No test was removed, skipped or loosened." if evidence.tests_intact else "",
        _findings("**Changed expectations**, for you to judge", evidence.changed),
    )


def report(data: TaskData, proof: Proof) -> Report:
    evidence, (headline, _) = proof.evidence, conclusion(data, proof)
    good = (Conclusion.PROVEN, Conclusion.NOT_NEEDED, Conclusion.NEW_TESTS_PASS)
    sound = headline in good and not decisions.unaccepted(data, proof)
    notes = [("warning", "Weakened", found) for found in evidence.weakened]
    notes += [("notice", "Changed expectation", found) for found in evidence.changed]
    return Report(
        "failure" if headline == Conclusion.TESTS_FAIL else "success" if sound else "neutral",
        headline,
        markdown(data, proof),
        [Annotation(found.file, max(found.line, 1), level, title, found.description) for level, title, found in notes],
    )


def in_words(data: TaskData, proof: Proof) -> str:
    """The evidence as plain text, for a terminal or a model."""
    evidence = proof.evidence
    lines = [". ".join(conclusion(data, proof))]
    lines += [f"  {name.replace('_', ' ')}: {test}" for name in ROWS for test in getattr(evidence, name)[:ROWS_EACH]]
    if evidence.per_test:
        lines.append(f"  {evidence.still_passing} existing tests pass on both. Run: {', '.join(proof.suites)}")
    trouble = [] if evidence.proven else [data.setup.problem.removeprefix(proof.not_run), *data.setup.log.splitlines()]
    lines += [f"  {said}" for said in (part_run(evidence, str), *trouble) if said]
    for title, findings in (("WEAKENED", evidence.weakened), ("changed expectation", evidence.changed)):
        lines += [f"  {title}: {found.file}:{found.line}: {found.description}" for found in findings]
    return "\n".join([*lines, *(f"  still failing: {command}" for command in proof.failed_checks)])


def for_reviewer(data: TaskData) -> str:
    if data.proof is None:
        return ""
    found = data.ci.verdict.checks[:50] if data.ci.verdict else []
    checks = [f"{check.name}: {check_result(check.result)}" for check in found]
    return f"{in_words(data, data.proof)}\nCI: {'; '.join(checks) or 'none is set up for this commit'}."


def check_result(result: CheckResult) -> str:
    longer = {
        CheckResult.UNAPPROVED: "waiting for approval",
        CheckResult.MISSING: "required, but has not run",
        CheckResult.AS_ON_BASE: "already failing on the base",
    }
    return longer.get(result, result)
