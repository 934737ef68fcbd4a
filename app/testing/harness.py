"""The real service between the two stand-ins, on a clock that jumps over every wait."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

import structlog

from autodev.app.core.task import Task
from autodev.app.framework.router import Router
from autodev.app.runtime.node import Node
from autodev.app.store import jobs, schema
from autodev.app.testing.clock import ManualClock
from autodev.app.testing.github import FakeGitHub
from autodev.app.testing.model import ScriptedModel
from autodev.app.web.server import Server, open_server

MAX_JUMPS = 400


def environment(github: FakeGitHub, model: ScriptedModel, data: Path) -> dict[str, str]:
    """The settings that point a service at the stand-ins."""
    return {
        "AUTODEV_APP_ID": str(github.app_id),
        "AUTODEV_PRIVATE_KEY": github.private_key,
        "AUTODEV_WEBHOOK_SECRET": github.webhook_secret,
        "AUTODEV_GITHUB_URL": github.api_url,
        "AUTODEV_ADMIN_TOKEN": "stand-in-admin-token",
        "AUTODEV_DATA_DIR": str(data),
        "AUTODEV_HOST": "127.0.0.1",
        "PORT": "0",
        "AUTODEV_WRITE_SPACING_SECONDS": "0",
        "AUTODEV_FIGURES_SECONDS": "100000000",
        "ANTHROPIC_API_KEY": "stand-in-model-key",
        "ANTHROPIC_BASE_URL": model.url,
    }


def log_plainly() -> None:
    """Left to itself, structlog takes seconds over each traceback, and prints its variables, secrets among them."""
    if not structlog.is_configured():
        renderer = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
        structlog.configure(processors=[*structlog.get_config()["processors"][:-1], renderer])


class Harness:
    def __init__(
        self, github: FakeGitHub, model: ScriptedModel, clock: ManualClock, routers: Mapping[str, Router], data: Path
    ) -> None:
        self.github = github
        self.model = model
        self.clock = clock
        self.routers = dict(routers)
        self.environ = environment(github, model, data)
        self.server: Server | None = None
        self._running = contextlib.AsyncExitStack()

    @property
    def service(self) -> Node:
        assert self.server, "the service is stopped"
        return self.server.service

    async def start(self, **settings: str) -> None:
        """Start the service, or start it again, with these variables changed."""
        await self.stop()
        self.environ |= settings
        self.server = await self._running.enter_async_context(open_server(self.environ, self.routers, self.clock))
        self.github.webhook_url = f"{self.server.url}/webhooks/github"
        await self._start_up_done()

    async def _start_up_done(self) -> None:
        """Every schedule runs at start-up. One that ran late would see what the test does next, a dropped event too.

        Steps are not waited for, since a test may be holding one.
        """
        due = (schema.jobs.c.kind == jobs.JobKind.SCHEDULE) & (schema.jobs.c.due_at <= self.clock.now())
        while await self.service.database.read(jobs.describe, due & (schema.jobs.c.status == "waiting")):
            await asyncio.sleep(0.005)

    async def stop(self) -> None:
        await self._running.aclose()
        self.server = None

    async def settle(self) -> None:
        """Until no webhook is in flight, no CI job runs and no job is due."""
        seen = -1
        while seen != (seen := len(self.github.webhooks.deliveries)):
            await self.github.idle()
            await self.service.dispatcher.drained()
            await self.github.idle()

    async def until(self, reached: Callable[[], Awaitable[object]]) -> None:
        """Let time pass, from one timer to the next, until `reached` says so."""
        for _ in range(MAX_JUMPS):
            await self.settle()
            if await reached():
                return
            due = await self.service.database.read(jobs.next_due_at)
            self.clock.advance_to(min(due.values()))
        raise TimeoutError(f"Not reached after {MAX_JUMPS} timers")

    async def wait(self, seconds: float) -> None:
        await self.settle()
        self.clock.advance(seconds)
        await self.settle()

    async def tasks(self, repository_id: int, number: int) -> list[Task]:
        """Those about an issue or a pull request, newest first."""
        return await self.service.tasks.about(f"number:{repository_id}:{number}")


@contextlib.asynccontextmanager
async def open_harness(folder: Path, routers: Mapping[str, Router], **github_options: Any) -> AsyncIterator[Harness]:
    """The service is not started yet."""
    log_plainly()
    clock = ManualClock(int(time.time()))
    async with FakeGitHub(folder / "github", clock=clock, **github_options) as github, ScriptedModel() as model:
        harness = Harness(github, model, clock, routers, folder / "data")
        try:
            yield harness
        finally:
            await harness.stop()
