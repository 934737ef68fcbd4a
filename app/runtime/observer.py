"""What a node tells its telemetry, which `app/ops` implements."""

from collections.abc import Awaitable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from autodev.app.core.delivery import Delivery
from autodev.app.core.task import Task
from autodev.app.store.jobs import Job


class Observer(Protocol):
    sources: tuple[str, ...]
    counts: dict[str, float]

    async def received(self, event: Delivery, storing: Awaitable[str]) -> str: ...
    def rejected(self, source: str, status: int) -> None: ...
    def started(self, task: Task) -> None: ...
    def touched(self, *touched: Task) -> None: ...
    def running(self, job: Job) -> AbstractAsyncContextManager[None]: ...
