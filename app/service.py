"""Puts a node together from its database, plugins and GitHub App, and starts and stops it."""

import contextlib
from collections.abc import AsyncIterator, Mapping

from autodev.app.core.clock import Clock
from autodev.app.core.errors import SetupError
from autodev.app.core.http import open_session
from autodev.app.core.logs import logger
from autodev.app.core.settings import ServiceSettings, database_file, database_location
from autodev.app.framework import plugins, schedules
from autodev.app.framework.loading import load_routers
from autodev.app.framework.router import Router
from autodev.app.framework.runner import run_job
from autodev.app.github.app import GitHubApp, open_app
from autodev.app.runtime.dispatcher import in_background
from autodev.app.runtime.node import Node
from autodev.app.store import kill_switch, tasks
from autodev.app.store.opening import open_database


def require_postgres(settings: ServiceSettings) -> None:
    if database_file(settings):
        raise SetupError(
            "Separate web and worker nodes need PostgreSQL: set AUTODEV_DATABASE_URL to postgres://…. "
            "On SQLite, `autodev serve` alone does everything."
        )


@contextlib.asynccontextmanager
async def open_service(
    environ: Mapping[str, str],
    routers: Mapping[str, Router],
    *,
    clock: Clock,
    github: GitHubApp | None = None,
    work: bool = True,
) -> AsyncIterator[Node]:
    """Start a node. Without `work` it stores webhooks and leaves the jobs to other nodes."""
    settings, registry = ServiceSettings.load(environ), plugins.register(routers)
    if not work:
        require_postgres(settings)
    async with contextlib.AsyncExitStack() as stack:
        database = await stack.enter_async_context(open_database(database_location(settings)))
        http = github.transport.session if github else await stack.enter_async_context(open_session())
        node = Node(environ, registry, database, github, http, clock, run_job, works=work)
        await stack.enter_async_context(node.telemetry.exporting())
        await stack.enter_async_context(plugins.started(node))
        if work:
            await _queue_first_jobs(node)
            await stack.enter_async_context(in_background(node.dispatcher.serve()))
        elif await node.dispatcher.is_alone():
            logger(__name__).warning("no worker is running: webhooks are stored until `autodev worker` starts")
        yield node


@contextlib.asynccontextmanager
async def attach_node(environ: Mapping[str, str], builtin: Mapping[str, Router] | None = None) -> AsyncIterator[Node]:
    """A node for an operator's command, with or without a running `serve`. It runs no job and opens no resource."""
    settings, clock = ServiceSettings.load(environ), Clock()
    async with contextlib.AsyncExitStack() as stack:
        github = await stack.enter_async_context(open_app(settings, clock)) if settings.app_id else None
        database = await stack.enter_async_context(open_database(database_location(settings), attach=True))
        registry = plugins.register({**load_routers(), **(builtin or {})})
        http = github.transport.session if github else await stack.enter_async_context(open_session())
        yield Node(environ, registry, database, github, http, clock, run_job)


async def _queue_first_jobs(node: Node) -> None:
    """Look at all that may have been missed. A node that joins working ones has missed nothing."""
    alone = await node.dispatcher.is_alone()
    await schedules.queue(node, afresh=alone)
    if await node.database.read(kill_switch.is_held, None):
        logger(__name__).warning("everything is paused: webhooks are stored until `autodev resume`")
    if alone:
        await node.database.write(tasks.wake_live, node.clock.now())
