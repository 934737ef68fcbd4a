"""A node that only works. Its port, if it has one, serves health and metrics."""

import contextlib
from collections.abc import AsyncIterator, Mapping

from aiohttp import web

from autodev.app.core.clock import Clock
from autodev.app.core.settings import ServiceSettings
from autodev.app.framework.router import Router
from autodev.app.github.app import open_app
from autodev.app.service import open_service, require_postgres
from autodev.app.web import api, builtin
from autodev.app.web.server import listening

PATHS = ("/api/health", "/metrics")


@contextlib.asynccontextmanager
async def open_worker(
    environ: Mapping[str, str], routers: Mapping[str, Router], clock: Clock, *, listen: bool
) -> AsyncIterator[str | None]:
    """Yields its URL."""
    settings = ServiceSettings.load(environ)
    require_postgres(settings)
    async with (
        open_app(settings, clock) as github,
        open_service(environ, {**routers, **builtin.routers()}, clock=clock, github=github) as service,
    ):
        application = web.Application()
        application.add_routes(route for route in api.routes(service) if route.path.startswith(PATHS))
        async with listening(application, settings.host, settings.port) if listen else contextlib.nullcontext() as url:
            yield url
