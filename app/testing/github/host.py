"""GitHub without its repositories: accounts, the one App, its installations, and their tokens."""

from __future__ import annotations

import asyncio
import functools
import itertools
import secrets
import uuid
from collections.abc import Collection, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from autodev.app.core.clock import Clock
from autodev.app.testing.github import shapes
from autodev.app.testing.github.faults import Exchange, Hook, Limits
from autodev.app.testing.github.objects import Identity
from autodev.app.testing.github.refusals import Json, Refusal
from autodev.app.testing.github.shapes import below, ids, stable_id, timestamp
from autodev.app.testing.github.webhooks import Webhooks

MAINTAINER = "maintainer"
LEVELS = ("none", "read", "write", "admin")
SUSPENDED = "This installation has been suspended"
PERMISSIONS = {"actions": "read", "metadata": "read"} | dict.fromkeys(
    ("checks", "contents", "issues", "pull_requests", "statuses"), "write"
)
EVENTS = (
    *("check_run", "check_suite", "commit_comment", "issue_comment", "issues", "pull_request"),
    *("pull_request_review", "pull_request_review_comment", "repository", "status", "workflow_run"),
)


@functools.cache
def _webhook_secret() -> str:
    """One for each process, like the App's key, so that a service's pattern of secrets is compiled once."""
    return secrets.token_hex(16)


@functools.cache
def app_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def allows(permissions: Mapping[str, str], name: str, level: str) -> bool:
    return level in LEVELS and LEVELS.index(permissions.get(name, "none")) >= LEVELS.index(level)


@dataclass
class Account:
    id: int
    login: str
    type: str
    deleted: bool = False


class Installable(Protocol):
    """What an installation knows of a repository."""

    id: int
    installation: Installation | None

    def short_json(self) -> Json: ...


@dataclass(eq=False)
class Installation:
    github: Host = field(repr=False)
    id: int
    owner: str
    permissions: dict[str, str]
    created_at: float
    suspended_at: float | None = None

    @property
    def repositories(self) -> list[Installable]:
        return [repo for repo in self.github.repositories if repo.installation is self]

    def suspend(self, *, by: str = MAINTAINER) -> None:
        self.suspended_at = self.github.clock.now()
        self.emit("installation.suspend", by)

    def unsuspend(self, *, by: str = MAINTAINER) -> None:
        self.suspended_at = None
        self.emit("installation.unsuspend", by)

    def accept_permissions(self, permissions: Mapping[str, str], *, by: str = MAINTAINER) -> None:
        self.permissions |= permissions
        self.emit("installation.new_permissions_accepted", by)

    def uninstall(self, *, by: str = MAINTAINER) -> None:
        self.emit("installation.deleted", by)
        for repo in self.repositories:
            repo.installation = None
        del self.github.installations[self.owner]

    def emit(self, name: str, by: str, **details: Any) -> None:
        """These events always arrive, whatever the App subscribed to."""
        event, _, action = name.partition(".")
        details = details or {"repositories": [repo.short_json() for repo in self.repositories]}
        payload = {"action": action, "installation": self.json(), **details, "sender": self.github.user_json(by)}
        self.github.webhooks.send(event, payload)

    def announce(self, action: str, repo: Installable, by: str) -> None:
        lists: dict[str, Any] = {"repositories_added": [], "repositories_removed": []}
        lists[f"repositories_{action}"] = [repo.short_json()]
        self.emit(f"installation_repositories.{action}", by, repository_selection="selected", requester=None, **lists)

    def json(self) -> Json:
        account = self.github.user_json(self.owner)
        return {
            "id": self.id,
            "account": account,
            "app_id": self.github.app_id,
            "app_slug": self.github.slug,
            "target_id": account["id"],
            "target_type": account["type"],
            "repository_selection": "selected",
            "html_url": f"{self.github.url}/settings/installations/{self.id}",
            "access_tokens_url": f"{self.github.api_url}/app/installations/{self.id}/access_tokens",
            "repositories_url": f"{self.github.api_url}/installation/repositories",
            "permissions": dict(self.permissions),
            "events": sorted(self.github.events),
            "created_at": timestamp(self.created_at),
            "updated_at": timestamp(self.created_at),
            "suspended_at": timestamp(self.suspended_at),
        }


@dataclass(eq=False)
class Token:
    installation: Installation
    permissions: dict[str, str]
    repository_ids: set[int] | None
    expires_at: float

    def covers(self, repo: Installable) -> bool:
        chosen = self.repository_ids is None or repo.id in self.repository_ids
        return chosen and repo.installation is self.installation


class Host:
    """The state that every part of the stand-in shares, and its work in the background."""

    repositories: Sequence[Installable]
    _loop: asyncio.AbstractEventLoop

    def __init__(
        self,
        folder: Path,
        *,
        clock: Clock | None = None,
        owner: str = "acme",
        slug: str = "autodev",
        permissions: Mapping[str, str] = PERMISSIONS,
        events: Collection[str] = EVENTS,
        webhook_url: str | None = None,
    ) -> None:
        self.folder = folder.resolve()
        self.clock = clock or Clock()
        self.owner, self.slug, self.bot = owner, slug, f"{slug}[bot]"
        self.permissions, self.events = dict(permissions), set(events)
        self.app_id, self.client_id = 4242, "Iv23standin"
        self.webhook_url, self.webhook_secret = webhook_url, _webhook_secret()
        self.manifest: Json | None = None  # The last one that a browser posted.
        self.url = self.api_url = self.storage_url = ""

        self.accounts: dict[str, Account] = {}
        self.teams: dict[str, set[str]] = {}
        self.installations: dict[str, Installation] = {}
        self.repositories = []
        self.tokens: dict[str, Token] = {}
        self.attachments: dict[str, tuple[bytes, str]] = {}

        self.requests: list[Exchange] = []
        self.before: list[Hook] = []
        self.after: list[Hook] = []
        self.down = False
        self.limits = Limits(self.clock)
        self.webhooks = Webhooks(self)
        self.runners = asyncio.Semaphore(4)

        self._ids = itertools.count(3_000_000_001)  # GitHub's ids have outgrown 32 bits.
        self._background: set[asyncio.Task[None]] = set()
        self._crashes: list[BaseException] = []
        self.account(owner, "Organization")
        self.account(self.bot)
        self.account(MAINTAINER)

    @functools.cached_property
    def private_key(self) -> str:
        form = serialization.PrivateFormat.TraditionalOpenSSL
        return app_key().private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()

    async def idle(self) -> None:
        """Wait until no webhook or CI job is in flight. Those that are held do not count."""
        while self._background:
            await asyncio.wait(self._background)
        self._raise_crash()

    def account(self, login: str, kind: str = "User") -> Account:
        """An account comes into being when it is first named."""
        if login.lower() not in self.accounts:
            self.accounts[login.lower()] = Account(self.new_id(), login, "Bot" if login.endswith("[bot]") else kind)
        return self.accounts[login.lower()]

    def delete_user(self, login: str) -> None:
        self.account(login).deleted = True

    def add_team(self, slug: str, members: Collection[str]) -> None:
        self.teams[f"{self.owner}/{slug}"] = {self.account(login).login for login in members}

    def attach(self, data: bytes, content_type: str = "image/png") -> str:
        """Upload an image, and return the address that its uploader would paste into a comment."""
        key = str(uuid.uuid4())
        self.attachments[key] = (data, content_type)
        return f"{self.url}/user-attachments/assets/{key}"

    # For the rest of the stand-in

    def new_id(self) -> int:
        return next(self._ids)

    def identity(self, login: str) -> Identity:
        # Enterprise Server puts its own host here.
        return Identity(login, f"{self.account(login).id}+{login}@users.noreply.127.0.0.1", self.clock.now())

    def token(self, secret: str) -> Token:
        """The installation token that a request carries, if it is still good."""
        token = self.tokens.get(secret)
        if not token or self.clock.now() >= token.expires_at or token.installation not in self.installations.values():
            raise Refusal(401, "Bad credentials")
        if token.installation.suspended_at:
            raise Refusal(403, SUSPENDED)
        return token

    def user_json(self, login: str) -> Json:
        account = self.account("ghost" if self.account(login).deleted else login)
        url = f"{self.api_url}/users/{quote(account.login)}"
        return ids("U", account.id) | {
            "login": account.login,
            "type": account.type,
            "site_admin": False,
            "url": url,
            "html_url": f"{self.url}/{quote(account.login)}",
            "avatar_url": f"{self.url}/avatars/u/{account.id}",
            **below(url, shapes.USER),
        }

    def user_or_null(self, login: str | None) -> Json | None:
        return None if login is None or self.account(login).deleted else self.user_json(login)

    def organization_json(self, login: str) -> Json:
        user, url = self.user_json(login), f"{self.api_url}/orgs/{login}"
        shown = {"login": login, "url": url, "avatar_url": user["avatar_url"]}
        return ids("O", user["id"]) | shown | below(url, shapes.ORGANIZATION)

    def app_json(self, slug: str) -> Json:
        number, owner = (self.app_id, self.owner) if slug == self.slug else (stable_id(slug), "github")
        links = dict.fromkeys(("html_url", "external_url"), f"{self.url}/github-apps/{slug}")
        return ids("A", number) | {"slug": slug, "name": slug, "owner": self.user_json(owner)} | links

    def via_app(self, login: str) -> Json | None:
        return self.app_json(login.removesuffix("[bot]")) if login.endswith("[bot]") else None

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work)  # A plain fixture calls verbs while no loop is running.
        self._background.add(task)
        task.add_done_callback(self._reap)

    def crashed(self, error: BaseException) -> None:
        """Keep an error from a hook, a job or the stand-in for the test, since a client would just retry."""
        self._crashes.append(error)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._background.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.crashed(error)

    def _raise_crash(self) -> None:
        if self._crashes:
            first, self._crashes = self._crashes[0], []
            raise first
