"""A verified webhook."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from autodev.app.core.task import Json, RepositoryRef

T = TypeVar("T")

# The source of what the service stores for one plugin alone.
ADDRESSED = "plugin"
# Only their payloads say which repository, installation and person an event is about.
TRUSTED = ("github", "autodev", ADDRESSED)


class Rejected(Exception):
    """Answer a webhook with this status, and store nothing."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Delivery:
    id: str
    source: str
    # With the action, if there is one: `issues.labeled`, `status`.
    name: str
    body: bytes
    payload: Json

    def _field(self, part: str, name: str, kind: type[T]) -> T | None:
        holder = self.payload.get(part) if self.source in TRUSTED else None
        value = holder.get(name) if isinstance(holder, dict) else None
        fits = not isinstance(value, int) or 0 <= value < 2**63
        return value if isinstance(value, kind) and fits else None

    @property
    def installation_id(self) -> int | None:
        return self._field("installation", "id", int)

    @cached_property
    def repository(self) -> RepositoryRef | None:
        repository_id, name = self._field("repository", "id", int), self._field("repository", "full_name", str)
        return RepositoryRef(self.installation_id or 0, repository_id, name) if repository_id and name else None

    def moved_to(self, found: RepositoryRef) -> "Delivery":
        """The delivery as it would be sent now that its repository has another name or installation."""
        place = {
            "repository": self.payload["repository"] | {"full_name": found.name},
            "installation": self.payload["installation"] | {"id": found.installation_id},
        }
        return replace(self, payload=self.payload | place)

    @property
    def sender(self) -> str | None:
        return self._field("sender", "login", str) if self._field("sender", "type", str) == "User" else None

    @property
    def label(self) -> str:
        return (self._field("label", "name", str) or "").casefold()

    @cached_property
    def number(self) -> int | None:
        """The number of the issue or pull request that the event is about."""
        return self._field("issue", "number", int) or self._field("pull_request", "number", int)
