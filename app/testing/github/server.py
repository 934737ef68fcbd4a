"""The stand-in itself: its HTTP server, and the faults that a test can inject."""

import asyncio
import functools
from typing import Self

from aiohttp import web

from autodev.app.testing.github.api.gateway import Gateway
from autodev.app.testing.github.faults import Exchange, Fault
from autodev.app.testing.github.people import People
from autodev.app.testing.github.refusals import Refusal
from autodev.app.testing.github.repository import World
from autodev.app.testing.github.site import Site


class FakeGitHub(World):
    """What people do takes effect at once. Their webhooks and CI follow in the background: see `idle`."""

    @functools.cached_property
    def site(self) -> Site:
        return Site(self)

    @functools.cached_property
    def people(self) -> People:
        return People(self)

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self.folder.mkdir(parents=True, exist_ok=True)
        app = web.Application(client_max_size=140 * 1024 * 1024)
        app.router.add_route("*", "/api/{path:.*}", Gateway(self, self.site, self.people).serve)
        app.add_routes(self.site.routes() + self.people.routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
        await self._runner.setup()
        for _ in range(2):  # Logs come from a second origin, as on GitHub.
            await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url, self.storage_url = (f"http://{host}:{port}" for host, port in self._runner.addresses)
        self.api_url = f"{self.url}/api/v3"
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._runner.cleanup()
        while self._background:
            for task in self._background:
                task.cancel()
            await asyncio.wait(self._background)
        await self.webhooks.close()
        self._raise_crash()

    @property
    def writes(self) -> list[Exchange]:
        return [exchange for exchange in self.requests if exchange.is_write]

    def fail(self, method: str, path: str, status: int = 502, *, after: bool = False, times: float = 1) -> Fault:
        """Fail requests whose path contains the regular expression, with `after` once they have taken effect.

        The method may be `*`. Status 0 cuts the connection.
        """
        fault = Fault(method, path, Refusal(status), times)
        (self.after if after else self.before).append(fault)
        return fault

    def throttle(
        self, method: str = "*", path: str = "", *, retry_after: int | None = 60, status: int = 403, times: float = 1
    ) -> Fault:
        """Answer with a secondary rate limit."""
        fault = Fault(method, path, Refusal.secondary_limit(retry_after, status), times)
        self.before.append(fault)
        return fault

    def exhaust_rate_limit(self, seconds: float = 60) -> None:
        """Use up every installation's primary limit until `seconds` from now."""
        self.limits.exhaust(seconds)

    def expire_tokens(self) -> None:
        self.tokens.clear()
