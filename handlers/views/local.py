"""How a local run ended, for a terminal."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from autodev.app.core.task import State, Task
from autodev.handlers.task.data import TaskData
from autodev.handlers.views import evidence, recipe, review
from autodev.handlers.views.markdown import first_line

WEAKENED = (
    "The change weakens the tests, or alters what they expect. "
    "If that is what you want, apply the patch, or pass --allow-weakened-tests."
)


def finished(task: Task, data: TaskData) -> bool:
    """Whether the change has been through every step. That alone is no success."""
    return task.state == State.WAITING_HUMAN_REVIEW or (data.pause is not None and data.pause.kind == "weakened")


def reason(task: Task, data: TaskData, faults: Sequence[str]) -> str:
    if finished(task, data):
        return " ".join(faults)
    if data.work.question:
        return f"The planner has a question. Add the answer to the task, and run it again:\n{data.work.question}"
    return task.reason


def how_to_apply(repository: Path, kept: Path | None) -> str:
    """The command that applies the patch. It has `-C`: in a subfolder, `git apply` silently skips other files."""
    command = shlex.join(["git", "-C", str(repository), "apply", *([str(kept)] if kept else [])])
    return f"To apply it: {command}" if kept else f"To apply the patch, pipe it to: {command}"


def report(
    task: Task, data: TaskData, faults: Sequence[str], spent: float, branch: str | None, kept: Path | None
) -> list[str]:
    lines = ["", *(first_line(commit.message) for commit in data.branch.commits)]
    if finished(task, data) and data.proof:
        last = data.review.history[-1].review
        lines += [evidence.in_words(data, data.proof), f"Review: {review.VERDICTS[last.verdict]}. {last.summary}"]
        lines += [f"  {found.severity} {review.where(found)}: {found.text}" for found in last.findings]
    lines += [f"This edit to a workflow is left to you:\n{patch}" for patch in data.work.workflow_patches]
    if repair := data.setup.repair:
        lines += [recipe.repair_summary(repair), *recipe.as_config(repair).splitlines()]
    if faults or not finished(task, data):
        lines.append(f"Stopped. {reason(task, data, faults)}")
    if kept:
        lines.append(f"The work so far is in {kept}")
    return [*lines, f"Cost: ${spent:.2f}" + (f". The commits are on the branch {branch}." if branch else "")]
