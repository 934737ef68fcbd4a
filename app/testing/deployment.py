"""What the fixture `autodev` gives a plugin's test."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import aiohttp

from autodev.app.testing.github.host import MAINTAINER
from autodev.app.testing.model_script import call, say

if TYPE_CHECKING:
    from datetime import datetime

    from autodev.app.store.storage import Storage
    from autodev.app.testing.github import FakeGitHub, Repository
    from autodev.app.testing.harness import Harness
    from autodev.app.testing.model import ScriptedModel

UNTIL_ROUNDS = 600
# Only at start-up, so that a test can skip days quickly.
QUIET = {"AUTODEV_CATCH_UP_SECONDS": "100000000", "AUTODEV_ALLOWED_REPOS": "*/*"}


class Deployment:
    """The real service on SQLite, between stand-ins for GitHub and the model, on a clock that the test moves."""

    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self._found: dict[str, object] = {}
        harness.environ |= QUIET

    @property
    def github(self) -> FakeGitHub:
        return self._harness.github

    @property
    def model(self) -> ScriptedModel:
        return self._harness.model

    @property
    def prompts(self) -> list[str]:
        """What the model has been asked, in order."""
        return [request.opening for request in self.model.requests]

    @property
    def now(self) -> datetime:
        from autodev.app.framework.context import background

        return background(self._harness.service, "test").now

    async def start(self, *plugins: str | Mapping[str, object], **settings: str) -> None:
        """Start or restart with these plugins, named as for `--plugin` or given as `{name: router}`.

        What an earlier start was given stays, and so does the database.
        """
        from autodev.app.framework.loading import find, usable

        for plugin in plugins:
            self._found |= find([plugin]) if isinstance(plugin, str) else plugin
        self._harness.routers = dict(usable(self._found, self._harness.environ | settings))
        await self._harness.start(**settings)

    async def settle(self, *, allow_failures: bool = False) -> None:
        """Wait until every webhook has arrived and been handled. A handler that raised fails the test."""
        await self._harness.settle()
        if not allow_failures and (failures := await self.failures()):
            raise AssertionError("\n".join(["A handler failed; the captured output has its traceback.", *failures]))

    async def wait(self, time: timedelta, *, allow_failures: bool = False) -> None:
        """Let time pass at once, with each schedule and retry running when it is due."""
        clock = self._harness.clock
        end = clock.now() + time.total_seconds()
        await self.settle(allow_failures=True)
        while clock.now() < end:
            # The service's own schedules need not be stopped at.
            ours = [job for job in await self._jobs("waiting") if job["kind"] != "schedule" or ":" in job["name"]]
            clock.advance_to(min([end, *(job["due_at"] for job in ours)]))
            await self.settle(allow_failures=True)
        await self.settle(allow_failures=allow_failures)

    async def until(self, condition: Callable[[], object]) -> None:
        """For a polled source, which `settle` cannot see: let seconds pass until the condition holds."""
        for _ in range(UNTIL_ROUNDS):
            await self.settle()
            if condition():
                return
            await asyncio.sleep(0.01)
            self._harness.clock.advance(1)
        raise AssertionError(f"The condition did not hold within {UNTIL_ROUNDS} seconds.")

    async def failures(self) -> list[str]:
        """`HANDLER: ERROR` for each job that awaits a retry or has been given up."""
        jobs = await self._jobs("waiting", "dead")
        return [f"{job['name']}: {job['error']}" for job in jobs if job["attempts"]]

    def emit(self, repository: Repository, event: str, payload: Mapping[str, Any], *, by: str = MAINTAINER) -> None:
        """Have GitHub send an event for which the stand-in has no verb, such as `release.published`."""
        self.github.events.add(event.partition(".")[0])
        repository.emit(event, by, **payload)

    async def request(
        self,
        source: str,
        body: bytes = b"",
        *,
        headers: Mapping[str, str] | None = None,
        query: Mapping[str, str] | None = None,
        method: str = "POST",
    ) -> tuple[int, str]:
        """Send a request to `/webhooks/SOURCE`, and give the answer's status and text."""
        assert self._harness.server, "call `start` first"
        url = f"{self._harness.server.url}/webhooks/{source}"
        async with aiohttp.request(method, url, data=body or None, headers=headers, params=query) as response:
            return response.status, await response.text()

    def answer(self, answer: str | Mapping[str, Any], *, about: str = "") -> None:
        """Script the model's answer to the next `ctx.ask` whose prompt holds `about`: text, or a model's fields."""
        self.model.script("", say(answer) if isinstance(answer, str) else call("answer", **answer), about=about)

    def storage(self, plugin: str) -> Storage:
        return self._harness.service.plugin_storage(plugin)

    async def _jobs(self, *statuses: str) -> list[dict[str, Any]]:
        from autodev.app.store import jobs, schema

        return await self._harness.service.database.read(jobs.describe, schema.jobs.c.status.in_(statuses))
