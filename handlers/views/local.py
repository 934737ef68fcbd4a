"""How a local run ended, for a terminal."""

from pathlib import Path

from autodev.app.tasks.states import State
from autodev.app.tasks.task import Task
from autodev.handlers.views import evidence, review
from autodev.handlers.work import Work


def finished(task: Task, work: Work) -> bool:
    """Weakened tests need no approval here: they are reported to the one person who would give it."""
    return task.state == State.WAITING_HUMAN_REVIEW or (work.pause is not None and work.pause.kind == "weakened")


def reason(task: Task, work: Work) -> str:
    if work.question:
        return f"The planner has a question. Add the answer to the task, and run it again:\n{work.question}"
    return task.reason


def report(task: Task, work: Work, spent: float, branch: str | None, kept: Path | None) -> list[str]:
    lines = ["", *(commit.message.partition("\n")[0] for commit in work.commits)]
    if finished(task, work) and work.proof:
        last = work.reviews[-1].review
        lines += [evidence.in_words(work, work.proof), f"Review: {review.VERDICTS[last.verdict]}. {last.summary}"]
        lines += [f"  {found.severity} {review.where(found)}: {found.text}" for found in last.findings]
    else:
        lines.append(f"Stopped. {reason(task, work)}")
    if kept:
        lines.append(f"The work so far is in {kept}")
    return [*lines, f"Cost: ${spent:.2f}" + (f". The commits are on the branch {branch}." if branch else "")]
