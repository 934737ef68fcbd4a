"""One repository on GitHub, in the verbs that a bot needs."""

import base64
from collections.abc import Awaitable, Callable, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

from autodev.app.core.errors import Refused
from autodev.app.core.task import RepositoryRef
from autodev.app.github import graphql
from autodev.app.github.api import Client, NoAccess, Rest, segment, unless
from autodev.app.github.checks import Checks
from autodev.app.github.ci import Ci
from autodev.app.github.comments import Comments
from autodev.app.github.git import Git
from autodev.app.github.issues import Issues
from autodev.app.github.models import ROLES, Identity, Issue, RepositoryInfo, Role
from autodev.app.github.pulls import Pulls


class Repository:
    def __init__(
        self,
        ref: RepositoryRef,
        client: Client,
        *,
        neighbours: Client,
        read_token: Callable[..., Awaitable[str]],
        identity: Callable[[], Awaitable[Identity]],
    ) -> None:
        self.ref = ref
        self.owner = ref.name.partition("/")[0]
        self.rest = Rest(client, f"/repos/{ref.name}")
        self.hosts = client.transport.hosts
        # All that git is ever given: it can read code, and nothing else.
        self.read_token = read_token
        self.identity = identity
        self._root = Rest(client)
        self._neighbours = neighbours
        self.issues = Issues(self.rest, identity, self._has_moved)
        self.pulls = Pulls(self.rest, self.owner)
        self.comments = Comments(self.rest, self.pulls, identity)
        self.git = Git(self.rest)
        self.checks = Checks(self.rest, identity)
        self.ci = Ci(self.rest)

    async def info(self) -> RepositoryInfo:
        """The repository as it is now. It is found by id in the token's list, whatever it is called."""
        listed = await self._root.all("/installation/repositories", "repositories")
        found = next((RepositoryInfo.model_validate(item) for item in listed if item["id"] == self.ref.id), None)
        if found is None or found.archived:
            raise NoAccess(
                "The repository is archived." if found else "AutoDev no longer has access to the repository."
            )
        return found

    async def glances(self, numbers: Sequence[int]) -> dict[int, graphql.Glance]:
        return await graphql.glances(self.rest.client, self.ref, numbers)

    async def roles_of(self, login: str) -> tuple[Role, ...]:
        """The person's role and all below it. A custom role counts as the permission that it is based on."""
        found = await self.rest.find(f"/collaborators/{segment(login)}/permission") or {}
        role = next((name for name in (found.get("role_name"), found.get("permission")) if name in ROLES), None)
        return ROLES[: ROLES.index(role) + 1] if role else ()

    async def can_write(self, login: str) -> bool:
        return "write" in await self.roles_of(login)

    async def in_team(self, login: str, team: str) -> bool:
        found = await self._root.find(f"/orgs/{self.owner}/teams/{segment(team)}/memberships/{segment(login)}")
        return bool(found) and found["state"] == "active"

    async def bot_address(self) -> str:
        """The App as git names an author."""
        login = (await self.identity()).login
        user = await self._root.get(f"/users/{segment(login)}")
        return f"{login} <{user['id']}+{login}@users.noreply.{urlsplit(self.hosts.web).hostname}>"

    async def _has_moved(self) -> bool:
        return (await self.info()).full_name != self.ref.name

    async def read(self, path: str, *, organisation: bool = False) -> bytes | None:
        """A file of the default branch, or of the owner's `.github` repository."""
        found = await self._contents(path, organisation)
        if not isinstance(found, dict) or found.get("type") != "file":
            return None
        if found.get("encoding") != "base64":
            raise Refused(413, f"{path} is over 1 MB.")
        return base64.b64decode(found["content"])

    async def read_from(self, repository: str, path: str, ref: str) -> bytes | None:
        """A file of any repository that is public or has the App. None if it cannot be had."""
        with unless(301, 403, 404):
            found = await Rest(self._neighbours, f"/repos/{repository}").get(f"/contents/{quote(path)}", ref=ref)
            if isinstance(found, dict) and found.get("encoding") == "base64":
                return base64.b64decode(found["content"])
        return None

    async def public_issue(self, repository: str, number: int) -> Issue | None:
        """An issue or pull request of any public repository. None if it cannot be had."""
        rest = Rest(self._neighbours, f"/repos/{repository}")
        with unless(301, 403, 404, 410, 451):
            if not (await rest.get(""))["private"]:
                return Issue.model_validate(await rest.get(f"/issues/{number}"))
        return None

    async def has_hosted_runners(self) -> bool:
        """Whether GitHub provides runners. On Enterprise Server even `ubuntu-latest` is somebody's own machine."""
        return not (self.hosts.api.endswith("/api/v3") and "installed_version" in await self._root.get("/meta"))

    async def names_in(self, folder: str, *, organisation: bool = False) -> list[str]:
        # Most owners have no such folder, and REST charges for each 404.
        listed = await graphql.names_in(self._neighbours, f"{self.owner}/.github", folder) if organisation else None
        if listed is not None:
            return listed
        found = await self._contents(folder, organisation)
        return [entry["path"] for entry in found] if isinstance(found, list) else []

    async def paths(self, ref: str = "HEAD") -> list[str]:
        """Every file of the default branch, or of `ref`; GitHub lists at most 100,000."""
        with unless(404, 409):  # It has no commit yet.
            tree = await self.rest.get(f"/git/trees/{segment(ref)}", recursive=1)
            return [entry["path"] for entry in tree["tree"] if entry["type"] == "blob"]
        return []

    async def _contents(self, path: str, organisation: bool) -> Any:
        rest = Rest(self._neighbours, f"/repos/{self.owner}/.github") if organisation else self.rest
        return await rest.find(f"/contents/{quote(path)}")

    async def rules(self, branch: str) -> list[str]:
        """The types of the active ruleset rules that would apply to a branch of this name."""
        return [rule["type"] for rule in await self.ci.rules(branch)]
