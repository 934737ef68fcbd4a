"""What AutoDev says about repairing somebody else's pull request, and about changes that people must apply."""

from autodev.agents.guards import some
from autodev.app.github import text
from autodev.app.github.comments import InlineComment
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.suggestions import SuggestedChange, Suggestion
from autodev.handlers.task.verdict import CiState
from autodev.handlers.views.markdown import counted, joined

SUGGESTED = "I cannot push to a fork, so the change is in my review, ready to commit. No CI has run it."
ONLY_ANSWERED = "The threads are answered, and needed no change."
BUSY = "AutoDev is still working on an earlier request here. Ask again when it is done, or after `/autodev cancel`."
RED_ON_BASE = "The same checks fail without this update, so I have left it. `/autodev fix` asks me to try."
WAITING_FOR_CI = "No check has failed so far. I am waiting for CI's result."
MAY_NOT_PUSH = (
    "I did not push, since the branch is now protected, or the pull request is approved, queued or set to merge "
    "by itself. `/autodev fix` starts again."
)
KEEP_UPDATE = "This is a dependency update. Adapt the project to the new version: do not undo it, or pin an older one."
WORKFLOW_LEFT = "A workflow must change too. AutoDev never pushes one, so that part is offered as a patch."
ONLY_WORKFLOWS = "Only a workflow needs to change, and AutoDev never pushes one. The patch is in a comment here."


def undoes_update(path: str) -> str:
    return f"{some([path])} has lost a line of the dependency update. Put it back, and adapt the code instead."


def pushed(data: TaskData) -> str:
    passed = data.ci.verdict and data.ci.verdict.status == CiState.PASSED
    said = f"I pushed {counted(len(data.branch.commits), 'commit')} to `{data.branch.name}`"
    opening = f"{said}, and CI is green." if passed else f"{said}. CI has not passed it."
    return joined(opening, *(joined(commit.cause, commit.notes, *commit.risks) for commit in data.branch.commits))


def as_comment(suggestion: Suggestion, said: str) -> InlineComment:
    body = joined(said, text.verbatim(suggestion.text, "suggestion"))
    return InlineComment(suggestion.path, suggestion.last, body, suggestion.first)


def suggested(change: SuggestedChange, evidence: str) -> tuple[str, list[InlineComment]]:
    """The body and the inline comments of the review that carries a change."""
    batch = "Commit the suggestions together: under **Files changed**, add each to one batch."
    patch = f"{'The rest' if change.suggestions else 'This'} cannot be a suggestion. Give it to `git apply`:"
    body = joined(
        "**AutoDev suggests this change**",
        text.block(text.cut(change.summary, 6000)),
        batch if len(change.suggestions) > 1 else "",
        joined(patch, text.verbatim(change.patch, "diff")) if change.patch else "",
        evidence,
    )
    return body, [as_comment(each, text.code(f"{each.path}:{each.first}")) for each in change.suggestions]


def workflow_patch(patch: str) -> str:
    return joined(
        "**This needs a change to a workflow, which AutoDev never pushes.** A model wrote it, nothing has run it, and "
        "workflows can reach secrets, so read it first. Then paste it into the file, or give it to `git apply`:",
        text.verbatim(patch, "diff"),
    )
