"""Progress on standard error."""

import sys

from autodev.app.cli.terminal import printable

__all__ = ["printable", "say"]


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
