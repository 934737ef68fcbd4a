"""The `autodev` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from importlib.metadata import entry_points, version
from typing import Annotated

import typer

from autodev.app.cli import housekeeping, plugins, serve, setup, tasks
from autodev.app.cli.terminal import use_utf8
from autodev.app.core.errors import Failure, SetupError


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("autodev-bot"))
        raise typer.Exit


def command_line() -> typer.Typer:
    cli = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

    @cli.callback()
    def autodev(
        _version: Annotated[
            bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
        ] = False,
    ) -> None:
        """Label an issue, get a tested and reviewed pull request."""

    own = (module.commands for module in (setup, serve, tasks, housekeeping, plugins))
    for group in (*own, *(point.load() for point in entry_points(group="autodev.cli"))):
        cli.add_typer(group)
    return cli


def main() -> None:
    use_utf8()
    try:
        command_line()(prog_name="autodev")
    except (SetupError, Failure) as error:
        print(f"autodev: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, SetupError) else 1)
