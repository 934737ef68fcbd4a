"""Text for a terminal."""

import io
import os
import re
import sys


def use_utf8() -> None:
    """Read and print UTF-8 whatever the locale."""
    if sys.getfilesystemencoding() == "ascii":  # Only at its start can Python change this for arguments and file names.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def printable(text: str) -> str:
    """Mask control characters, by which a model's or a repository's text could steer the terminal."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", "?", text)


def say(line: str) -> None:
    """Report progress, on standard error."""
    print(printable(line), file=sys.stderr, flush=True)
