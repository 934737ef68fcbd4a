"""`autodev digest`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from autodev.app.core.errors import SetupError


def digest(
    log: Annotated[str, typer.Argument(metavar="LOG", help="The log file, or - for standard input.")],
    chars: Annotated[int, typer.Option(help="Print at most this many characters.")] = 8000,
) -> None:
    """Cut a CI log to what explains the failure."""
    from autodev.agents.digest import digest as digest_log

    if chars < 1:
        raise SetupError(f"--chars must be at least 1, not {chars}.")
    try:
        with sys.stdin.buffer if log == "-" else Path(log).open("rb") as stream:
            text = digest_log(stream, chars)
    except OSError as error:
        raise SetupError(f"Cannot read {log}: {error.strerror}. Give a log file, or - for standard input.") from error
    sys.stdout.buffer.write(text.encode())
