"""How a local run ended, for a terminal."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from autodev.app.tasks.states import State
from autodev.app.tasks.task import Task
from autodev.handlers.views import evidence, review
from autodev.handlers.work import Work

WEAKENED = "The change weakens the tests. If that is what you want, apply the patch, or pass --allow-weakened-tests."


def finished(task: Task, work: Work) -> bool:
    """Whether the change has been through every step. That alone is no success."""
    return task.state == State.WAITING_HUMAN_REVIEW or (work.pause is not None and work.pause.kind == "weakened")


def reason(task: Task, work: Work, faults: Sequence[str]) -> str:
    if finished(task, work):
        return " ".join(faults)
    if work.question:
        return f"The planner has a question. Add the answer to the task, and run it again:\n{work.question}"
    return task.reason


def how_to_apply(repository: Path, kept: Path | None) -> str:
    """In a subfolder, plain `git apply` would skip the files outside it in silence."""
    command = shlex.join(["git", "-C", str(repository), "apply", *([str(kept)] if kept else [])])
    return f"To apply it: {command}" if kept else f"To apply the patch, pipe it to: {command}"


def report(
    task: Task, work: Work, faults: Sequence[str], spent: float, branch: str | None, kept: Path | None
) -> list[str]:
    lines = ["", *(commit.message.partition("\n")[0] for commit in work.commits)]
    if finished(task, work) and work.proof:
        last = work.reviews[-1].review
        lines += [evidence.in_words(work, work.proof), f"Review: {review.VERDICTS[last.verdict]}. {last.summary}"]
        lines += [f"  {found.severity} {review.where(found)}: {found.text}" for found in last.findings]
    if faults or not finished(task, work):
        lines.append(f"Stopped. {reason(task, work, faults)}")
    if kept:
        lines.append(f"The work so far is in {kept}")
    return [*lines, f"Cost: ${spent:.2f}" + (f". The commits are on the branch {branch}." if branch else "")]
