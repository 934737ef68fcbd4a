"""Users, organisations, the App's installations and their tokens."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from autodev.app.testing.github import render

if TYPE_CHECKING:
    from autodev.app.testing.github.repository import Repository
    from autodev.app.testing.github.server import FakeGitHub

MAINTAINER = "maintainer"
LEVELS = ("none", "read", "write", "admin")


@functools.cache
def app_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def app_key_pem() -> str:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return app_key().private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def allows(permissions: Mapping[str, str], name: str, level: str) -> bool:
    return level in LEVELS and LEVELS.index(permissions.get(name, "none")) >= LEVELS.index(level)


@dataclass
class Account:
    id: int
    login: str
    type: str
    deleted: bool = False


@dataclass(eq=False)
class Installation:
    github: FakeGitHub = field(repr=False)
    id: int
    owner: str
    permissions: dict[str, str]
    created_at: float
    suspended_at: float | None = None

    @property
    def repositories(self) -> list[Repository]:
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
        details = details or {"repositories": [render.repository_name(repo) for repo in self.repositories]}
        sender = render.user(self.github, by)
        payload = {"action": action, "installation": render.installation(self), **details, "sender": sender}
        self.github.webhooks.send(event, payload)

    def announce(self, action: str, repo: Repository, by: str) -> None:
        lists: dict[str, Any] = {"repositories_added": [], "repositories_removed": []}
        lists[f"repositories_{action}"] = [render.repository_name(repo)]
        self.emit(f"installation_repositories.{action}", by, repository_selection="selected", requester=None, **lists)


@dataclass(eq=False)
class Token:
    installation: Installation
    permissions: dict[str, str]
    repository_ids: set[int] | None
    valid_from: float
    expires_at: float

    def covers(self, repo: Repository) -> bool:
        chosen = self.repository_ids is None or repo.id in self.repository_ids
        return chosen and repo.installation is self.installation
