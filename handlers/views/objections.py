"""What the pipeline tells an agent: why its result is sent back, and what happened before."""

import re
from collections.abc import Mapping, Sequence

from autodev.agents.evidence.reproduction import Reproduction
from autodev.agents.guards import Violation, shown
from autodev.agents.loop.role import RequestComment
from autodev.agents.prompts import fence
from autodev.agents.roles.coder import Feedback
from autodev.agents.roles.reviewer import Finding, Review
from autodev.handlers.task.change import Candidate, Cursor, Proof, ReproducedBug
from autodev.handlers.task.noise import new_failures
from autodev.handlers.views.markdown import broken_rules, bullets

AGAIN = "then call `finish` again."
FAILS_ONLY_SOMETIMES = "It does not fail every time."
OUTSIDE_SUITES = "No test command of this repository runs that file."


def not_reproduced(why: str) -> str:
    return (
        f"Your test does not count, as run on a clean checkout with only its `files`:\n{fence(why, 'log', 8000)}\n"
        f"Correct it, or hand in none if you cannot reproduce the bug. Either way, {AGAIN}"
    )


def bug(found: ReproducedBug, *, in_place: bool) -> str:
    where = "is in the checkout already: keep it, and make it pass" if in_place else "shows it"
    said = [
        f"The test `{found.test.name}` in {found.test.files[0]} {where}.",
        found.diff,
        "It fails so:",
        found.failure,
    ]
    if broke := found.regression:
        said.append(f"It passes on {broke.last_good[:12]}, and fails since {broke.commit[:12]}: {broke.subject}")
    return "\n".join(filter(None, said))


def first_test(found: ReproducedBug, diff: str) -> str:
    """What the reviewer is told of the bug's test. It is quoted only if `diff` no longer has it as it was."""
    was, now = ("\n".join(re.findall(r"(?m)^\+(?!\+\+ ).*", each)) for each in (found.diff, diff))
    said = f"\n\nBefore the fix, `{found.test.name}` showed the bug."
    if f"{was}\n" in f"{now}\n":
        return f"{said} The diff has it as it was."
    return f"{said} It must not have been softened:\n{found.diff[:3000]}"


def violations(found: Sequence[Violation]) -> str:
    return f"This cannot be accepted:\n{broken_rules(found)}\nCorrect it if you can, {AGAIN}"


def oversize(found: Sequence[Violation]) -> str:
    return (
        f"Your change is over the limits:\n{broken_rules(found)}\nDrop what the request does not need. "
        f"If it needs all of it, leave it, say why in `notes`, and a maintainer will be asked. Either way, {AGAIN}"
    )


def absent(path: str) -> str:
    return (
        f"{shown(path)} is in your `amendments` but not in the change. git ignores it: write it again if it is needed."
    )


def unmeant(found: Sequence[str]) -> str:
    listed = bullets(found[:20])
    return (
        f"Your change may not be what you meant:\n{listed}\nPut that right: `git show HEAD:PATH` gives a file's old "
        "bytes. If the request calls for it, keep it and say why in `notes`. Either way, then call `finish` again."
    )


def unresolved(path: str) -> str:
    return f"`{path}` still holds conflict markers."


def base_changed(branch: str, conflicts: Sequence[str]) -> str:
    listed = fence("\n".join(conflicts), "files")
    return (
        f"`{branch}` has changed, and your change was moved onto it. These files now hold conflict markers, with "
        f"your lines first:\n{listed}\nKeep what both sides meant, {AGAIN}"
    )


def checks(failed: Mapping[str, str]) -> str:
    outputs = "\n".join(fence(f"$ {command}\n{output}", "log", 6000) for command, output in failed.items())
    return f"The repository's checks fail with your change:\n{outputs}\nFix what you caused, {AGAIN}"


def formatted(diff: str) -> str:
    return f"The repository's formatter has rewritten your files:\n{fence(diff, 'diff', 4000)}"


def about(kind: str, proof: Proof) -> str:
    evidence = proof.evidence
    if kind == "tests":
        output = new_failures(evidence.excerpt, evidence.failing, evidence.already_failing)
        failing = "\n".join([*evidence.broken[:20], *evidence.new_failing[:20], output])
        return f"These fail with your change:\n{fence(failing, 'log')}\nFix it, {AGAIN}"
    if kind == "weakened":
        listed = "\n".join(f"{found.file}:{found.line}: {found.description}" for found in evidence.held[:30])
        what = "alters behaviour that the tests held" if evidence.behaviour else "weakens the tests"
        return (
            f"Your change {what}:\n{fence(listed, 'findings')}\n"
            f"Undo that. If the request really calls for it, keep it and say why in `notes`. Either way, {AGAIN}"
        )
    commands = ", ".join(f"`{suite}`" for suite in proof.suites)
    seen = "Your tests pass on the old code too." if evidence.new_passing else ""
    if evidence.new:
        seen = "Your tests lack only your new names or files on the old code, so they show nothing about the bug."
    if evidence.unreached:
        seen = "Your tests execute none of the changed lines, or only look at names or source text."
    if evidence.flaky:
        seen += f" These give another result when they are repeated: {', '.join(evidence.flaky[:5])}."
    if evidence.test_aware:
        return (
            f"The product must not ask whether it is under test, as {evidence.test_aware[0].file} does. Fix it, {AGAIN}"
        )
    return (
        f"This is a bug fix, but no test that {commands} runs fails on the old "
        f"code and passes on yours. {seen} Add one that shows the bug through names that already exist. "
        f"If that cannot be done, say why in `notes`. Either way, {AGAIN}"
    )


def review(result: Review) -> str:
    listed = [f"{found.path}:{found.line or 1} ({found.severity}) {found.text}" for found in result.findings]
    said = fence("\n".join([result.summary, *listed]), "findings")
    return f"A reviewer asks for changes:\n{said}\nRefine it, {AGAIN}"


def not_shown(results: Mapping[str, Reproduction]) -> str:
    listed = "\n".join(f"{test}: {ran.on_head[-1].outcome}. {ran.on_head[-1].output}" for test, ran in results.items())
    return (
        f"These tests do not fail every time, so they show nothing:\n{fence(listed, 'log')}\n"
        f"Correct each, or drop its finding if you were wrong, {AGAIN}"
    )


def refused(about: str, feedback: Sequence[Feedback]) -> str:
    placed = (f"On {piece.path}:{piece.line}: {piece.text}" if piece.path else piece.text for piece in feedback)
    said = fence("\n\n".join(placed), "feedback", None)
    what = "your change to the dependencies" if about == "dependencies" else "your change"
    return f"A maintainer was asked to approve {what}, and answered:\n{said}\nDo so, {AGAIN}"


def turned_down(summary: str) -> RequestComment:
    return RequestComment("AutoDev", f"I proposed this, and it was turned down for the reason that follows: {summary}")


def reproduced(command: str) -> str:
    return f"`{command}`, run here because CI left no log"


def left_over(cursor: Cursor) -> str:
    said = cursor.objections[-1] if cursor.objections else ""
    return f"An earlier run stopped, and its change is already in your working tree. Go on from it. {said}".strip()


def other_try(rival: Candidate) -> str:
    change, evidence = rival.cursor.change, rival.proof.evidence
    assert change
    failing = f" These failed: {', '.join(evidence.failing[:10])}." if evidence.failing else ""
    return (
        f"Another try at this is not in your checkout. Make your own, and the tests will choose. Its verdict was "
        f"`{evidence.verdict}`.{failing} Its author wrote: {change.message}\n{change.notes}"
    )


def round_summary(cursor: Cursor, findings: Sequence[Finding]) -> str:
    assert cursor.change
    asked = [f"{piece.author} asked: {piece.text}" for piece in cursor.feedback]
    found = [f"The reviewer found in {finding.path}: {finding.text[:500]}" for finding in findings]
    return "\n".join([*asked, *found, f"Done ({cursor.purpose}): {cursor.change.message}", cursor.change.notes]).strip()
