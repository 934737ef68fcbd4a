"""The service as an operator's command sees it: the same database and App, beside a running `serve` or without one."""

import contextlib
from collections.abc import AsyncIterator, Mapping

from autodev.app.core.clock import Clock
from autodev.app.core.settings import Settings
from autodev.app.framework.plugins import Plugins, load_routers
from autodev.app.github.app import open_app
from autodev.app.service import Service
from autodev.app.store.database import database_location, open_database


@contextlib.asynccontextmanager
async def open_guest(environ: Mapping[str, str]) -> AsyncIterator[Service]:
    """It runs no job and opens no plugin's resources."""
    settings, clock = Settings.load(environ), Clock()
    async with contextlib.AsyncExitStack() as stack:
        github = await stack.enter_async_context(open_app(settings, clock)) if settings.app_id else None
        database = await stack.enter_async_context(open_database(database_location(settings), guest=True))
        yield Service(environ, Plugins(load_routers()), database, github, clock)
