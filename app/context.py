"""What a handler is given."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gidgethub.abc import GitHubAPI
    from structlog.stdlib import BoundLogger

    from autodev.app.github.repository import Repository
    from autodev.app.service import Service
    from autodev.app.sources.event import Event
    from autodev.app.tasks.task import Subject


class Context:
    """One delivery, as one handler sees it.

    `event`, `payload`, `delivery_id`, `log`, `github` and `comment` are stable. The rest serves AutoDev's own bot.
    """

    def __init__(self, service: Service, event: Event, handler: str) -> None:
        self.service = service
        self.event: str = event.name
        self.payload: dict[str, Any] = event.payload
        self.delivery_id: str = event.id
        self._event = event
        self._handler = handler
        self._comments = 0

    @property
    def log(self) -> BoundLogger:
        from autodev.app.logs import logger

        return logger("autodev.plugin").bind(handler=self._handler)

    @property
    def github(self) -> GitHubAPI:
        """A gidgethub client for the event's installation. Its token is fetched on first use."""
        if self._event.installation_id is None:
            raise LookupError(f"This {self.event} event belongs to no installation")
        return self.service.github.installation(self._event.installation_id)

    @property
    def repo(self) -> Repository:
        if self._event.repository is None:
            raise LookupError(f"This {self.event} event is about no repository")
        return self.service.github.repository(self._event.repository)

    @property
    def subject(self) -> Subject:
        from autodev.app.tasks.task import Subject

        return Subject.issue(self.repo.ref, self.number)

    @property
    def number(self) -> int:
        if self._event.number is None:
            raise LookupError(f"This {self.event} event is about no issue or pull request")
        return self._event.number

    @property
    def private(self) -> bool:
        return bool(self.payload["repository"].get("private"))

    @property
    def sender(self) -> str | None:
        """The login of the person who caused the event; None for a bot."""
        sender = self.payload.get("sender") or {}
        return sender.get("login") if sender.get("type") == "User" else None

    async def comment(self, text: str) -> None:
        """Comment on the event's issue or pull request. A handler that is retried does not comment twice."""
        self._comments += 1
        await self.repo.issues.comment_once(self.number, f"{self.delivery_id}:{self._handler}:{self._comments}", text)
