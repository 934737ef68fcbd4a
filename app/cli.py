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


@commands.command()
def setup(
    org: Annotated[str | None, typer.Option(help="Register the App for this organisation, not for yourself.")] = None,
    url: Annotated[
        str | None, typer.Option(help="Where GitHub can reach this service. Without it, AutoDev polls for events.")
    ] = None,
    github_url: Annotated[str | None, typer.Option(help="For Enterprise Server: https://HOST/api/v3.")] = None,
    teams: Annotated[bool, typer.Option(help="Also ask to read teams, for `allowed_teams` and team reviews.")] = False,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For the page, which listens on loopback.")] = 0,
) -> None:
    """Register the GitHub App in your browser, and save its credentials in .env."""
    import asyncio
    import os
    import webbrowser
    from pathlib import Path

    from autodev.app.settings import Settings, read_environment
    from autodev.app.web.setup import Registration, install_url, register

    environ = read_environment() | ({"AUTODEV_GITHUB_URL": github_url} if github_url else {})
    settings = Settings.load(environ)
    if settings.app_id:
        raise SetupError(f"AUTODEV_APP_ID is already {settings.app_id}. Remove it to register another App.")
    if url and not url.startswith(("https://", "http://")):
        raise SetupError("--url must begin with https:// or http://.")
    if not os.access(".env" if Path(".env").exists() else ".", os.W_OK):
        raise SetupError("The credentials go into .env here, which cannot be written. Run this in another folder.")

    def announce(page: str) -> None:
        print(f"Open this page to register the App:\n{page}", file=sys.stderr, flush=True)
        if browser:
            webbrowser.open(page)

    app = asyncio.run(register(Registration(settings, Path.cwd(), org, url, teams, set(environ)), port, announce))
    print(f"Registered {app['slug']}, and saved its credentials in .env.\nInstall it at {install_url(app)}")
    if not app["webhook_secret"]:
        print("GitHub gave no webhook secret. Copy AUTODEV_WEBHOOK_SECRET from .env into the App's settings.")
    print("Then add ANTHROPIC_API_KEY to .env, and run `autodev doctor` and `autodev serve`.")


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
