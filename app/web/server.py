"""The service with its GitHub App and its HTTP server."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass

from aiohttp import web

from autodev.app import builtin
from autodev.app.clock import Clock
from autodev.app.errors import SetupError
from autodev.app.github.app import open_app
from autodev.app.routing import Router
from autodev.app.service import Service, open_service
from autodev.app.settings import Settings
from autodev.app.web import api, webhooks


@dataclass(frozen=True)
class Server:
    service: Service
    url: str


@contextlib.asynccontextmanager
async def open_server(environ: Mapping[str, str], routers: Mapping[str, Router], clock: Clock) -> AsyncIterator[Server]:
    settings = Settings.load(environ)
    if not settings.webhook_secret:
        raise SetupError("Set AUTODEV_WEBHOOK_SECRET: without it anyone could forge events. `autodev setup` does it.")
    routers = {**routers, **builtin.routers()}
    async with (
        open_app(settings, clock) as github,
        open_service(environ, routers, clock=clock, github=github) as service,
    ):
        application = web.Application(client_max_size=webhooks.MAX_BYTES + 1)
        application.add_routes(webhooks.routes(service))
        application.add_routes(api.routes(service))
        async with listening(application, settings.host, settings.port) as url:
            yield Server(service, url)


@contextlib.asynccontextmanager
async def listening(application: web.Application, host: str, port: int) -> AsyncIterator[str]:
    # A compressed body would be inflated before its signature is checked, and GitHub sends none.
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=5, auto_decompress=False)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            raise SetupError(f"Cannot listen on {host}:{port}: {error}. Check AUTODEV_HOST and PORT.") from error
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
