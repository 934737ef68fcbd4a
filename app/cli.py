"""The `autodev` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from importlib.metadata import entry_points, version
from typing import Annotated

import typer

from autodev.app.errors import SetupError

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
    from autodev.app.settings import Settings, read_environment
    from autodev.app.web.server import open_server

    flags = {"AUTODEV_HOST": host, "PORT": port}
    environ = read_environment() | {name: str(value) for name, value in flags.items() if value is not None}
    configure_logging(Settings.load(environ).log_level, Redactor(environ))

    async def until_stopped() -> None:
        stopped = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        async with open_server(environ, load_routers(plugin or []), Clock()) as server:
            logger(__name__).info("listening", url=server.url)
            await stopped.wait()
        logger(__name__).info("stopped")

    asyncio.run(until_stopped())


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("autodev-bot"))
        raise typer.Exit


def main() -> None:
    cli = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

    @cli.callback()
    def autodev(
        _version: Annotated[
            bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
        ] = False,
    ) -> None:
        """Label an issue, get a tested and reviewed pull request."""

    for group in (commands, *(point.load() for point in entry_points(group="autodev.cli"))):
        cli.add_typer(group)
    try:
        cli(prog_name="autodev")
    except SetupError as error:
        print(f"autodev: {error}", file=sys.stderr)
        sys.exit(2)
