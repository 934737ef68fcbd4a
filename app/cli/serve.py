"""`autodev serve` and `worker`: running the service, whole or in one of its roles."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated

import typer

commands = typer.Typer()

Plugins = Annotated[
    list[str] | None, typer.Option(metavar="FILE_OR_MODULE", help="Also load this plugin's `router`. Repeatable.")
]
Host = Annotated[str | None, typer.Option(help="Address to listen on, instead of AUTODEV_HOST.")]
Stopped = Callable[[], Awaitable[object]]


@commands.command()
def serve(
    plugin: Plugins = None,
    host: Host = None,
    port: Annotated[int | None, typer.Option(help="Port to listen on, instead of PORT.")] = None,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Leave the work to `autodev worker`. Needs PostgreSQL.")
    ] = False,
) -> None:
    """Receive GitHub's webhooks and work on tasks, until SIGTERM or Ctrl-C."""
    from autodev.app.core.clock import Clock
    from autodev.app.core.logs import logger
    from autodev.app.framework.loading import load_routers
    from autodev.app.web.server import open_server

    async def run(environ: Mapping[str, str], stopped: Stopped) -> None:
        async with open_server(environ, load_routers(plugin or []), Clock(), work=not no_worker) as server:
            logger(__name__).info("listening", url=server.url)
            await stopped()

    _until_stopped(run, host, port)


@commands.command()
def worker(
    plugin: Plugins = None,
    host: Host = None,
    port: Annotated[int | None, typer.Option(help="Serve health and metrics on this port. By default, none.")] = None,
) -> None:
    """Work on tasks, beside `autodev serve` on other nodes. Needs PostgreSQL."""
    from autodev.app.core.clock import Clock
    from autodev.app.core.logs import logger
    from autodev.app.framework.loading import load_routers
    from autodev.app.web.server import open_worker

    async def run(environ: Mapping[str, str], stopped: Stopped) -> None:
        async with open_worker(environ, load_routers(plugin or []), Clock(), listen=port is not None) as url:
            logger(__name__).info("working", url=url)
            await stopped()

    _until_stopped(run, host, port)


def _until_stopped(
    run: Callable[[Mapping[str, str], Stopped], Awaitable[None]], host: str | None, port: int | None
) -> None:
    import asyncio
    import gc
    import signal

    from autodev.app.core.logs import Redactor, configure_logging, logger
    from autodev.app.core.settings import ServiceSettings, misspelt, read_environment

    flags = {"AUTODEV_HOST": host, "PORT": port}
    environ = read_environment() | {name: str(value) for name, value in flags.items() if value is not None}
    configure_logging(ServiceSettings.load(environ).log_level, Redactor(environ))

    async def main() -> None:
        signalled = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)

        async def stopped() -> None:
            # Only now have the plugins declared their settings.
            for name, near in misspelt(environ).items():
                logger(__name__).warning("unknown setting", name=name, nearest=near)
            gc.collect()
            gc.freeze()  # Or each full collection would stop the service to look at all that it has imported.
            await signalled.wait()

        await run(environ, stopped)
        logger(__name__).info("stopped")

    asyncio.run(main())
