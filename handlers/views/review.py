"""A review, as a pull request review and as a check run."""

from autodev.agents.evidence.reproduction import RUNS
from autodev.agents.roles.reviewer import Finding, Severity, Verdict
from autodev.app.core.task import State, Task
from autodev.app.github import text
from autodev.app.github.checks import Annotation, Button, Report
from autodev.app.github.comments import InlineComment
from autodev.handlers.task.data import PlacedFinding, PostedReview, TaskData
from autodev.handlers.views import status, story
from autodev.handlers.views.foreign import as_comment
from autodev.handlers.views.markdown import folded, joined, titled

CHECK, TASK_CHECK = "AutoDev review", "AutoDev"
RETRY = Button("retry", "Retry", "Have AutoDev try again")
FIX = Button("fix", "Fix findings", "Have AutoDev address these findings")
MAX_INLINE = 30

VERDICTS = {
    Verdict.APPROVE: "no objections",
    Verdict.REQUEST_CHANGES: "changes needed",
    Verdict.NEEDS_DISCUSSION: "needs a person's decision",
}
LEVELS = {Severity.CRITICAL: "failure", Severity.MAJOR: "failure", Severity.MINOR: "warning"}


def where(finding: Finding) -> str:
    return f"{finding.path}:{finding.line}" if finding.line else finding.path


def _items(findings: list[Finding]) -> str:
    items = (f"**{found.severity}** {text.code(where(found))}: {text.line(found.text)}" for found in findings)
    return titled("Findings", items)


def _opening(reviewed: PostedReview) -> list[str]:
    of = " of the new commits" * reviewed.partial
    headline = f"**AutoDev's review{of}: {VERDICTS[reviewed.review.verdict]}**"
    return [headline, text.block(reviewed.review.summary), story.risk_list(reviewed.risks)]


def _test(placed: PlacedFinding, reviewed: PostedReview) -> str:
    """The test that shows a finding, or a warning that a serious one has none."""
    if (test := placed.finding.test) and placed.failure is not None:
        shown = joined(text.code(test.path), text.fenced(test.content), text.code(test.command))
        return folded(
            f"A test that shows it failed {RUNS} times out of {RUNS}", joined(shown, text.fenced(placed.failure))
        )
    serious = placed.finding.severity in (Severity.CRITICAL, Severity.MAJOR)
    return "No test shows this." if reviewed.tested and (serious or test) else ""


def _inline(placed: PlacedFinding, reviewed: PostedReview) -> InlineComment:
    found = placed.finding
    said = joined(f"**{found.severity}** {text.code(where(found))}", text.block(found.text), _test(placed, reviewed))
    return (
        as_comment(placed.suggestion, said) if placed.suggestion else InlineComment(found.path, found.line or 1, said)
    )


def review(reviewed: PostedReview) -> tuple[str, list[InlineComment]]:
    """The review's body and inline comments. A finding outside the diff is in the body; a repeated one is counted."""
    new = [placed for placed in reviewed.findings if not placed.repeated]
    inline = [placed for placed in new if placed.in_diff][:MAX_INLINE]
    rest = [placed for placed in new if placed not in inline]
    tests = (joined(text.code(where(each.finding)), said) for each in rest if (said := _test(each, reviewed)))
    parts = [*_opening(reviewed), _items([placed.finding for placed in rest]), *tests]
    if repeated := len(reviewed.findings) - len(new):
        parts.append(f"Still open from an earlier review: {repeated}.")
    return joined(*parts), [_inline(placed, reviewed) for placed in inline]


def report(reviewed: PostedReview) -> Report:
    """The review's check run. It never fails: a model's opinion must not block a merge."""
    findings = [placed.finding for placed in reviewed.findings]
    return Report(
        conclusion="success" if reviewed.review.verdict == Verdict.APPROVE else "neutral",
        title=VERDICTS[reviewed.review.verdict].capitalize(),
        summary=joined(*_opening(reviewed), _items(findings)),
        annotations=[
            Annotation(found.path, found.line or 1, LEVELS.get(found.severity, "notice"), found.severity, found.text)
            for found in findings
        ],
        buttons=[FIX] if findings else [],
    )


def failure_report(task: Task, data: TaskData) -> Report:
    if task.state == State.FAILED:
        return Report("failure", "AutoDev stopped", status.reason(task, data), buttons=[RETRY])
    return Report("neutral", "Tried again", "AutoDev stopped at this commit, and was then asked to go on.")


def as_request(reviewed: PostedReview) -> str:
    """The findings as a person would have typed them after `/autodev fix`."""
    findings = "\n".join(f"{where(placed.finding)}: {placed.finding.text}" for placed in reviewed.findings)
    return f"Address these findings:\n\n{text.fenced(findings)}"
