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
        if not (isinstance(holder, dict) and isinstance(value := holder.get(name), kind)):
            return None
        return None if isinstance(value, int) and not 0 <= value < 2**63 else value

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

    @property
    def commit(self) -> str:
        """The commit that a result from CI is about."""
        found = self._field("check_run", "head_sha", str) or self._field("workflow_run", "head_sha", str)
        return found or self._of_status("sha")

    @property
    def result(self) -> str:
        """How a check run ended, or what a commit status says."""
        return self._field("check_run", "conclusion", str) or self._of_status("state")

    def _of_status(self, name: str) -> str:
        return str(self.payload.get(name, "")) if self.name == "status" else ""

    @property
    def topic(self) -> str:
        """The event with its label or commit. Handlers often ignore all deliveries of one topic."""
        return f"{self.name} {self.label or self.commit}"

    @cached_property
    def number(self) -> int | None:
        """The number of the issue or pull request that the event is about."""
        return self._field("issue", "number", int) or self._field("pull_request", "number", int)
