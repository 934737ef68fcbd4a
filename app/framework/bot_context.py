"""What the handlers of the service and of AutoDev's own bot are given. A plugin's context is the base class."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from autodev.app.core.task import Subject
from autodev.app.framework import context

if TYPE_CHECKING:
    from autodev.app.github.repository import Repository
    from autodev.app.service import Service
    from autodev.app.sources.event import Event


class Context(context.Context):
    def __init__(self, service: Service, event: Event, handler: str, due_at: float = math.inf) -> None:
        super().__init__(service, event, handler)
        # Whatever was read from GitHub after this is no older than what a prompt handler would have read.
        self.due_at = due_at

    @property
    def service(self) -> Service:
        return self._service

    @property
    def repo(self) -> Repository:
        return self._repo

    @property
    def subject(self) -> Subject:
        return Subject.issue(self.repo.ref, self.number)

    @property
    def private(self) -> bool:
        return bool(self.payload["repository"].get("private"))
