"""A task's commits, branch and pull request on GitHub. Code is read with git, and written through the API."""

import re
from collections.abc import Iterable, Sequence

from autodev.agents.workspace import Checkout, GitError, Mirror, MissingRef, Workspaces
from autodev.app.core.task import State, Task
from autodev.app.github.models import Pull, Review
from autodev.app.github.repository import Repository
from autodev.handlers.destinations.base import Base, DestinationError
from autodev.handlers.task import decisions
from autodev.handlers.task.data import Branch, TaskData
from autodev.handlers.task.decisions import Move, PullSnapshot
from autodev.handlers.views import reasons

MAX_TEMPLATE_BYTES = 16_000
TEMPLATE_FOLDERS = (".github", "", "docs")
_TEMPLATE = re.compile(r"pull_request_template(\.md|\.txt)?", re.IGNORECASE)


def mirror_of(workspaces: Workspaces, repository_id: int) -> Mirror:
    return workspaces.mirror(f"github-{repository_id}")


class OnGitHub:
    def __init__(self, workspaces: Workspaces, repo: Repository) -> None:
        self.repo = repo
        self.mirror = mirror_of(workspaces, repo.ref.id)
        self._url = f"{repo.hosts.web}/{repo.ref.name}.git"

    async def find_base(self, branch: str | None) -> Base:
        info = await self.repo.info()
        self._url, branch = info.clone_url, branch or info.default_branch
        try:
            default, commit = await self.fetch(f"refs/heads/{info.default_branch}", f"refs/heads/{branch}")
        except MissingRef:
            raise DestinationError(reasons.no_base_branch(branch)) from None
        return Base(commit, default, branch, info.private)

    async def follow_base(self, branch: Branch, configured: str | None) -> tuple[str, str]:
        """The base branch's present name and tip. It may have been renamed, or merged and deleted."""
        if tip := await self.tip(branch.base_name):
            return branch.base_name, tip
        info = await self.repo.info()
        self._url, successor = info.clone_url, configured or info.default_branch
        tip = await self.tip(successor)
        await self.fetch(branch.base)
        if tip is None or not (configured or await self.mirror.is_ancestor(branch.base, tip)):
            raise DestinationError(reasons.no_base_branch(branch.base_name))
        return successor, tip

    async def fetch(self, *refs: str) -> list[str]:
        token = await self.repo.read_token()
        try:
            return await self.mirror.fetch(self._url, refs, token)
        except MissingRef:
            raise
        except GitError:  # git does not say whether the token was the cause.
            return await self.mirror.fetch(self._url, refs, await self.repo.read_token(token))

    async def tip(self, branch: str) -> str | None:
        """Fetch a branch and return its commit, or None if there is no such branch."""
        try:
            return (await self.fetch(f"refs/heads/{branch}"))[0]
        except MissingRef:
            return None

    async def head(self, branch: str, expected: str) -> str | None:
        """Like `tip`, but cheap if it is as expected. The API can lag behind a push, so git checks any surprise."""
        return expected if await self.repo.git.head(branch) == expected else await self.tip(branch)

    async def contains(self, head: str, commit: str) -> bool:
        if head == commit:
            return True
        await self.fetch(head)
        return await self.mirror.has(commit) and await self.mirror.is_ancestor(commit, head)

    async def commit(self, checkout: Checkout, message: str, parents: Sequence[str], *, signoff: bool) -> str:
        # For a merge, the base's tree is the nearer one: it differs only by the pull request's own files.
        nearest = parents[-1]
        tree = await self.repo.git.create_tree(await self.mirror.tree(nearest), await checkout.entries(nearest))
        if tree != await checkout.snapshot():
            raise DestinationError(reasons.TREE_DIFFERS)
        if signoff:
            message += f"\n\nSigned-off-by: {await self.repo.bot_address()}"
        return await self.repo.git.create_commit(message, tree, parents)

    async def snapshot(self, pull: Pull, branch: Branch) -> PullSnapshot | None:
        """The pull request as it is now, or None if the branch has been deleted."""
        head = branch.head if pull.head.sha == branch.head else await self.head(branch.name, branch.head)
        if head is None:
            return None
        if pull.mergeable is None and pull.head.sha == head:  # The first request only starts the calculation.
            pull = await self.repo.pulls.get(pull.number)
        conflict = None
        if pull.mergeable is False and pull.head.sha == head:
            tip, _ = await self.fetch(f"refs/heads/{pull.base.ref}", head)
            conflict = None if await self.mirror.is_ancestor(tip, head) else tip
        return PullSnapshot(head, pull.draft, conflict)

    async def pull_template(self, commit: str) -> str:
        """The pull request template, where GitHub looks for it: the repository's own, or else the organisation's."""
        content = None
        if path := _choose_template(await self.mirror.files(commit)):
            content = await self.mirror.read(commit, path, MAX_TEMPLATE_BYTES)
        elif paths := await self.repo.names_in("", organisation=True):
            for folder in set(TEMPLATE_FOLDERS) & set(paths):
                paths += await self.repo.names_in(folder, organisation=True)
            if path := _choose_template(paths):
                content = await self.repo.read(path, organisation=True)
        return "\n".join(
            (content or b"")[:MAX_TEMPLATE_BYTES].decode("utf-8-sig", errors="replace").splitlines()
        ).strip()

    async def delete_branch(self, branch: str, pull_head: str) -> bool:
        """Delete it unless that would lose a commit that is not in its pull request, or close one that targets it."""
        # git is asked for the tip, since the API can lag behind a push.
        if await self.repo.pulls.any_open_against(branch) or await self.tip(branch) != pull_head:
            return False
        await self.repo.git.delete_branch(branch)
        return True


async def present_pull(repo: Repository, data: TaskData) -> Pull | None:
    """The task's pull request. It is also looked for by branch, as the answer to opening it may have been lost."""
    if data.pull_number:
        return await repo.pulls.get(data.pull_number)
    return await repo.pulls.from_branch(data.branch.name) if data.pushed else None


async def present_ending(repo: Repository, task: Task, data: TaskData) -> tuple[Move | None, Pull | None]:
    """Whether people have ended the task, and its pull request. One read may lag, so a cancellation takes two."""
    ending, pull = await _read_ending(repo, task, data)
    return await _read_ending(repo, task, data) if ending and ending.state == State.CANCELLED else (ending, pull)


async def _read_ending(repo: Repository, task: Task, data: TaskData) -> tuple[Move | None, Pull | None]:
    number = task.subject.number  # A job has no issue to close or label to remove.
    issue, pull = await repo.issues.get(number) if number else None, await present_pull(repo, data)
    return decisions.ending(task.kind, data, issue, pull) if number else decisions.pull_ending(pull), pull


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


def _choose_template(paths: Iterable[str]) -> str | None:
    split = (path.rpartition("/") for path in paths)
    found = [
        (TEMPLATE_FOLDERS.index(at), at + slash + name)
        for at, slash, name in split
        if at in TEMPLATE_FOLDERS and _TEMPLATE.fullmatch(name)
    ]
    return min(found)[1] if found else None
