"""Repairing somebody else's pull request: how the change reaches it, and what must stay of a dependency update."""

from enum import StrEnum

from pydantic import BaseModel

from autodev.agents.workspace import Diff
from autodev.app.github.models import Pull

UPDATE_BOTS = ("dependabot[bot]", "renovate[bot]")
UPDATE_BRANCHES = ("dependabot/", "renovate/")


class Route(StrEnum):
    PUSH = "push"  # To its own branch.
    PULL = "pull"  # In a pull request against its branch.
    SUGGEST = "suggest"  # As suggestions and a patch.


class ForeignPull(BaseModel):
    """The pull request that a repair is for."""

    number: int
    author: str
    route: Route
    # Where it left its base branch.
    fork_point: str

    @property
    def is_update(self) -> bool:
        return self.author in UPDATE_BOTS

    def takes_requests_from(self, person: str) -> bool:
        """Whether this writer may add to a repair that is under way."""
        return self.route == Route.PULL or (self.route == Route.PUSH and (self.is_update or person == self.author))


def is_forked(pull: Pull) -> bool:
    return pull.head.repository_id != pull.base.repository_id


def route_for(pull: Pull, requester: str, *, guarded: bool) -> Route:
    """`guarded` says that its branch is one that AutoDev never pushes to. A bot cannot ask, so any writer does."""
    if is_forked(pull):
        return Route.SUGGEST
    return Route.PUSH if pull.user.login in (requester, *UPDATE_BOTS) and not guarded else Route.PULL


def undone(update: Diff, before: Diff, after: Diff) -> list[str]:
    """The files that lose a line of the update's commit. The other diffs are the pull request's, around the repair."""

    def added(diff: Diff) -> set[tuple[str, str]]:
        return {(file.path, line.strip(", \t")) for file in diff.files for _, line in file.added_lines}

    return sorted({path for path, _ in (added(update) & added(before)) - added(after)})
