"""Reads what GitHub has on a task's pull request: its state, its approvals and its template."""

import re
from collections.abc import Iterable, Sequence

from autodev.agents.workspace import Mirror
from autodev.app.core.task import State, Task
from autodev.app.github.models import Pull, Review
from autodev.app.github.repository import Repository
from autodev.handlers.destinations.github import OnGitHub
from autodev.handlers.task import decisions
from autodev.handlers.task.data import Branch, TaskData
from autodev.handlers.task.decisions import Move, PullSnapshot
from autodev.handlers.task.endings import ReasonCode

MAX_TEMPLATE_BYTES = 16_000
TEMPLATE_FOLDERS = (".github", "", "docs")
_TEMPLATE = re.compile(r"pull_request_template(\.md|\.txt)?", re.IGNORECASE)


async def present_pull(repo: Repository, data: TaskData) -> Pull | None:
    """The task's pull request. It is also looked for by branch, as the answer to opening it may have been lost."""
    if data.pull:
        return await repo.pulls.get(data.pull.number)
    return await repo.pulls.from_branch(data.branch.name) if data.pushed else None


async def present_ending(repo: Repository, task: Task, data: TaskData) -> tuple[Move | None, Pull | None]:
    """Whether people have ended the task, and its pull request. One read may lag, so a cancellation takes two."""
    ending, pull = await _read_ending(repo, task, data)
    return await _read_ending(repo, task, data) if ending and ending.state == State.CANCELLED else (ending, pull)


async def _read_ending(repo: Repository, task: Task, data: TaskData) -> tuple[Move | None, Pull | None]:
    if task.subject.number is None:
        pull = await present_pull(repo, data)
        return _job_ending(pull), pull
    issue = await repo.issues.get(task.subject.number)
    pull = await present_pull(repo, data)
    return decisions.ending(task.kind, data, issue, pull), pull


def _job_ending(pull: Pull | None) -> Move | None:
    """A job has no issue to close or label to remove."""
    if pull is None or pull.state == "open":
        return None
    return Move(State.COMPLETED, ReasonCode.MERGED) if pull.merged else Move(State.CANCELLED, ReasonCode.PULL_CLOSED)


def approvers(reviews: Sequence[Review]) -> dict[str, Review]:
    """Each person whose last verdict is an approval."""
    verdicts = {review.user.login: review for review in reviews if review.state not in ("COMMENTED", "PENDING")}
    return {login: review for login, review in verdicts.items() if review.state == "APPROVED" and review.user.is_person}


async def is_approved(repo: Repository, number: int) -> bool:
    """Whether a writer's approval stands."""
    for login in approvers(await repo.pulls.reviews(number)):
        if await repo.can_write(login):
            return True
    return False


async def snapshot_of(github: OnGitHub, pull: Pull, branch: Branch) -> PullSnapshot | None:
    """None if the branch has been deleted."""
    head = branch.head if pull.head.sha == branch.head else await github.head(branch.name, branch.head)
    if head is None:
        return None
    if pull.mergeable is None and pull.head.sha == head:  # The first request only starts the calculation.
        pull = await github.repo.pulls.get(pull.number)
    conflict = None
    if pull.mergeable is False and pull.head.sha == head:
        tip, _ = await github.fetch(f"refs/heads/{pull.base.ref}", head)
        conflict = None if await github.mirror.is_ancestor(tip, head) else tip
    return PullSnapshot(head, pull.draft, conflict)


def _choose_template(paths: Iterable[str]) -> str | None:
    split = (path.rpartition("/") for path in paths)
    found = [
        (TEMPLATE_FOLDERS.index(at), at + slash + name)
        for at, slash, name in split
        if at in TEMPLATE_FOLDERS and _TEMPLATE.fullmatch(name)
    ]
    return min(found)[1] if found else None


async def find_template(repo: Repository, mirror: Mirror, commit: str) -> str:
    """The pull request template, where GitHub looks for it: the repository's own, or else the organisation's."""
    content = None
    if path := _choose_template(await mirror.files(commit)):
        content = await mirror.read(commit, path, MAX_TEMPLATE_BYTES)
    elif paths := await repo.names_in("", organisation=True):
        for folder in set(TEMPLATE_FOLDERS) & set(paths):
            paths += await repo.names_in(folder, organisation=True)
        if path := _choose_template(paths):
            content = await repo.read(path, organisation=True)
    return "\n".join((content or b"")[:MAX_TEMPLATE_BYTES].decode("utf-8-sig", errors="replace").splitlines()).strip()
