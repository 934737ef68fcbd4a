"""Starts a node with its GitHub App and its HTTP server."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass

from aiohttp import web

from autodev.app.core.clock import Clock
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import DashboardSettings, ServiceSettings
from autodev.app.framework.router import Router
from autodev.app.github.app import open_app
from autodev.app.ops.housekeeping.hosts import require_lasting_database
from autodev.app.runtime.node import Node
from autodev.app.service import open_service, require_postgres
from autodev.app.web import api, builtin, webhooks
from autodev.app.web.dashboard import site


@dataclass(frozen=True)
class Server:
    service: Node
    url: str
    dashboard_url: str


@contextlib.asynccontextmanager
async def open_server(
    environ: Mapping[str, str], routers: Mapping[str, Router], clock: Clock, *, work: bool = True
) -> AsyncIterator[Server]:
    settings = ServiceSettings.load(environ)
    require_lasting_database(environ)
    if not settings.webhook_secret:
        raise SetupError("Set AUTODEV_WEBHOOK_SECRET: without it anyone could forge events. `autodev setup` does it.")
    routers = {**routers, **builtin.routers()}
    async with (
        open_app(settings, clock) as github,
        open_service(environ, routers, clock=clock, github=github, work=work) as node,
        contextlib.AsyncExitStack() as stack,
    ):
        application = web.Application(client_max_size=webhooks.MAX_BYTES + 1)
        application.add_routes(webhooks.routes(node))
        application.add_routes(api.routes(node))
        dashboard, own_url = node.settings_of(DashboardSettings), None
        if dashboard.dashboard_port is None:
            application.add_routes(site.routes(node))
        else:
            apart = web.Application()
            apart.add_routes([*site.routes(node), *api.routes(node)])
            place = (dashboard.dashboard_host or settings.host, dashboard.dashboard_port)
            own_url = await stack.enter_async_context(
                listening(apart, *place, "AUTODEV_DASHBOARD_HOST and AUTODEV_DASHBOARD_PORT")
            )
        url = await stack.enter_async_context(listening(application, settings.host, settings.port))
        yield Server(node, url, own_url or url)


@contextlib.asynccontextmanager
async def open_worker(
    environ: Mapping[str, str], routers: Mapping[str, Router], clock: Clock, *, listen: bool
) -> AsyncIterator[str | None]:
    """Start a node that only works. With `listen` it serves health and metrics, and yields its URL."""
    settings = ServiceSettings.load(environ)
    require_postgres(settings)
    async with (
        open_app(settings, clock) as github,
        open_service(environ, {**routers, **builtin.routers()}, clock=clock, github=github) as node,
    ):
        application = web.Application()
        application.add_routes(each for each in api.routes(node) if each.path.startswith(("/api/health", "/metrics")))
        async with listening(application, settings.host, settings.port) if listen else contextlib.nullcontext() as url:
            yield url


@contextlib.asynccontextmanager
async def listening(
    application: web.Application, host: str, port: int, set_by: str = "AUTODEV_HOST and PORT"
) -> AsyncIterator[str]:
    # A compressed body would be inflated before its signature is checked, and GitHub sends none.
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=5, auto_decompress=False)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            raise SetupError(f"Cannot listen on {host}:{port}: {error}. Check {set_by}.") from error
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
