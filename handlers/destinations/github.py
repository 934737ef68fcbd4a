"""The commits and branches of a repository on GitHub. It is read with git, and written through the API."""

from collections.abc import Sequence

from autodev.agents.workspace import Checkout, GitError, MissingRef, Workspaces
from autodev.app.github.repository import Repository
from autodev.handlers.destinations.base import Base, DestinationError
from autodev.handlers.views import reasons


class OnGitHub:
    def __init__(self, workspaces: Workspaces, repo: Repository) -> None:
        self.repo = repo
        self.mirror = workspaces.mirror(f"github-{repo.ref.id}")
        self._url = f"{repo.hosts.web}/{repo.ref.name}.git"

    async def find_base(self, branch: str | None) -> Base:
        info = await self.repo.info()
        self._url, branch = info.clone_url, branch or info.default_branch
        try:
            default, commit = await self.fetch(f"refs/heads/{info.default_branch}", f"refs/heads/{branch}")
        except MissingRef:
            raise DestinationError(reasons.no_base_branch(branch)) from None
        return Base(commit, default, branch, info.private)

    async def follow_base(self, branch: str, commit: str, configured: str | None) -> tuple[str, str]:
        """The base branch's present name and tip. It may have been renamed, or merged and deleted, since `commit`."""
        if tip := await self.tip(branch):
            return branch, tip
        info = await self.repo.info()
        self._url, successor = info.clone_url, configured or info.default_branch
        tip = await self.tip(successor)
        await self.fetch(commit)
        if tip is None or not (configured or await self.mirror.is_ancestor(commit, tip)):
            raise DestinationError(reasons.no_base_branch(branch))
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

    async def delete_branch(self, branch: str, pull_head: str) -> bool:
        """Delete it unless that would lose a commit that is not in its pull request, or close one that targets it."""
        spare = await self.repo.git.head(branch) == pull_head and not await self.repo.pulls.any_open_against(branch)
        if not spare or await self.tip(branch) != pull_head:  # The API can lag behind a push.
            return False
        await self.repo.git.delete_branch(branch)
        return True
