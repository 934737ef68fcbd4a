"""What the handlers of the service and of AutoDev's own bot are given. A plugin's context is the base class."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autodev.app.framework import context
from autodev.app.tasks.task import Subject

if TYPE_CHECKING:
    from autodev.app.github.repository import Repository
    from autodev.app.service import Service


class Context(context.Context):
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
