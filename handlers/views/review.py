"""A review, as a pull request review and as a check run."""

from autodev.agents.roles.reviewer import Finding, Severity, Verdict
from autodev.app.core.task import State, Task
from autodev.app.github import text
from autodev.app.github.checks import Annotation, Button, Report
from autodev.app.github.comments import InlineComment
from autodev.handlers.task.data import PostedReview, TaskData
from autodev.handlers.views import status, story
from autodev.handlers.views.markdown import joined, titled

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
    headline = f"**AutoDev's review: {VERDICTS[reviewed.review.verdict]}**"
    return [headline, text.block(reviewed.review.summary), story.risk_list(reviewed.risks)]


def review(reviewed: PostedReview) -> tuple[str, list[InlineComment]]:
    """The review's body and inline comments. A finding outside the diff is in the body; a repeated one is counted."""
    new = [placed for placed in reviewed.findings if not placed.repeated]
    inline = [placed.finding for placed in new if placed.in_diff][:MAX_INLINE]
    parts = [*_opening(reviewed), _items([placed.finding for placed in new if placed.finding not in inline])]
    if repeated := len(reviewed.findings) - len(new):
        parts.append(f"Still open from an earlier review: {repeated}.")
    comments = [
        InlineComment(
            found.path, found.line or 1, f"**{found.severity}** {text.code(where(found))}\n\n{text.block(found.text)}"
        )
        for found in inline
    ]
    return joined(*parts), comments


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
