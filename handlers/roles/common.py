"""What these roles' steps have in common."""

import hashlib

from autodev.agents.tracker import Tracker
from autodev.agents.workspace import Checkout
from autodev.app.github.repository import Repository
from autodev.app.tasks.states import State
from autodev.handlers.destinations.base import Halt
from autodev.handlers.goals.board import LABEL as GOAL_LABEL
from autodev.handlers.steps.run import Run
from autodev.handlers.views import reasons

MOST_ISSUES = 100
MOST_PEOPLE = 100


def repository(run: Run) -> Repository | None:
    """None for a task that works on a folder."""
    ref = run.task.subject.repository
    return run.service.github.repository(ref) if ref else None


def fingerprint(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]


async def base_checkout(run: Run) -> Checkout:
    if not run.work.base:
        await run.destination.prepare()
        await run.save()
    return await run.checkout(run.work.base)


async def begin_on_pull(run: Run) -> None:
    """Find the head of the pull request that is the task's subject, and where it left its base."""
    work = run.work
    await run.destination.look()
    if work.head:
        return
    await run.destination.prepare()
    [work.head] = await run.destination.fetch(f"refs/pull/{run.task.subject.number}/head")
    base = await run.destination.mirror.merge_base(work.base, work.head)
    if base is None:
        raise Halt(State.FAILED, reasons.UNRELATED)
    work.base = base
    await run.save()


async def tracker(run: Run, *, labels: bool = False, people: bool = False, own_issues: bool = False) -> Tracker:
    """No label that starts a task or shows its state is on offer."""
    if (repo := repository(run)) is None:
        return Tracker()
    issues, login = await repo.issues.latest(MOST_ISSUES), (await repo.identity()).login
    issues = [issue for issue in issues if issue.user.login == login or not own_issues]
    return Tracker(
        {
            label.name: label.description
            for label in (await repo.issues.labels() if labels else [])
            if label.name.casefold() not in (run.work.config.label.casefold(), GOAL_LABEL)
            and not label.name.startswith("autodev:")
        },
        {issue.number: issue.title for issue in issues if issue.number != run.task.subject.number},
        (await repo.issues.assignable())[:MOST_PEOPLE] if people else [],
    )


async def announce(run: Run, name: str, key: str, *, kind: str, title: str, summary: str, number: int | None) -> None:
    """`number` is the issue or pull request where there is more to read."""
    repo = repository(run)
    payload = {
        "task_id": run.task.id,
        "subject": run.task.subject.key,
        "kind": kind,
        "title": title,
        "summary": run.service.redact(summary)[:1000],
        "number": number,
        "url": f"{repo.hosts.web}/{repo.ref.name}/issues/{number}" if repo and number else None,
    }
    await run.service.announce(name, key, payload, run.task.subject.repository)
