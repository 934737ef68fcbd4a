"""Progress on standard error."""

import re
import sys


def printable(text: str) -> str:
    """A model's or a repository's text must not be able to steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
