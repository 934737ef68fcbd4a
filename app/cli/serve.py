"""Running the service."""

from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def serve(
    plugin: Annotated[
        list[str] | None, typer.Option(metavar="FILE_OR_MODULE", help="Also load this plugin's `router`. Repeatable.")
    ] = None,
    host: Annotated[str | None, typer.Option(help="Address to listen on, instead of AUTODEV_HOST.")] = None,
    port: Annotated[int | None, typer.Option(help="Port to listen on, instead of PORT.")] = None,
) -> None:
    """Receive GitHub's webhooks and work on tasks, until SIGTERM or Ctrl-C."""
    import asyncio
    import signal

    from autodev.app.clock import Clock
    from autodev.app.logs import Redactor, configure_logging, logger
    from autodev.app.plugins import load_routers
    from autodev.app.settings import Settings, misspelt, read_environment
    from autodev.app.web.server import open_server

    flags = {"AUTODEV_HOST": host, "PORT": port}
    environ = read_environment() | {name: str(value) for name, value in flags.items() if value is not None}
    configure_logging(Settings.load(environ).log_level, Redactor(environ))

    async def until_stopped() -> None:
        stopped = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        async with open_server(environ, load_routers(plugin or []), Clock()) as server:
            for name, near in misspelt(environ).items():
                logger(__name__).warning("unknown setting", name=name, nearest=near)
            logger(__name__).info("listening", url=server.url)
            await stopped.wait()
        logger(__name__).info("stopped")

    asyncio.run(until_stopped())
