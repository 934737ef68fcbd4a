"""How a task that has ended goes into its repository's record."""

from autodev.app.tasks.states import State
from autodev.app.tasks.task import Task
from autodev.handlers.governance.record import HINTS, Entry, Grade, brief
from autodev.handlers.views import reasons
from autodev.handlers.work import RESOLVE, Work


def grade(task: Task, work: Work) -> Grade | None:
    """None where the ending says nothing of the work: it was called off, refused before it began, or broke down."""
    if task.state == State.COMPLETED and task.reason == reasons.MERGED:
        helped = work.helped or any(not ruling.approved for ruling in work.governance.rulings)
        return "partial" if helped or not work.handed_over else "success"
    if task.state == State.CANCELLED:
        return "failure" if task.reason == reasons.PULL_CLOSED else None
    refused = work.plan is not None and work.governance.cleared is None
    began = bool(work.base) and not refused
    return "failure" if task.state == State.FAILED and began and task.reason == work.explained else None


def entry_for(task: Task, work: Work, spent: float) -> Entry | None:
    graded = grade(task, work)
    if graded is None or task.kind != RESOLVE:
        return None
    return Entry(
        key=f"{task.id}/{task.run}",
        grade=graded,
        size=work.plan.complexity if work.plan else None,
        usd=spent,
        failure=brief(task.reason) if graded == "failure" else "",
        fixes=work.governance.fixes[-1:],
        requests=work.governance.requests[-2 * HINTS :],
    )
