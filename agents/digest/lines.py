"""A log's bytes as the lines that a person would see."""

import re
from collections.abc import Iterator
from typing import BinaryIO

# `gh run view --log` puts the job and the step before the timestamp, and writes the escape character as `^[`.
TIMESTAMP = re.compile(r"((?:[^\t]*\t){2})??\ufeff?\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z ?")
ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\([0-B])|\^\[\[[\d;]*[mK]")
INVISIBLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufeff]")
CUT = " [...] "


def read_lines(log: BinaryIO, chars: int) -> Iterator[str]:
    """Yield one string for each line. A line far longer than `chars` loses its middle."""
    limit = max(1 << 16, 4 * chars)
    while start := log.readline(limit):
        before_last, last, skipped = b"", b"", False
        while not (last or start).endswith(b"\n") and (piece := log.readline(limit)):
            before_last, last, skipped = last, piece, bool(before_last)
        line = start + (CUT.encode() if skipped else b"") + before_last + last
        yield _clean(line.decode(errors="replace"))


def shorten(line: str, width: int) -> str:
    """Keep both ends: a message starts with its place and often ends with its cause."""
    if len(line) <= width:
        return line
    room = width - len(CUT)
    if room < 3:
        return line[:width]
    return line[: room - room // 3] + CUT + line[-(room // 3) :]


def _clean(line: str) -> str:
    if stamp := TIMESTAMP.match(line):
        line = (stamp[1] or "") + line[stamp.end() :]
    if "\x1b" in line or "^[" in line:
        line = ESCAPE.sub("", line)
    # A progress bar redraws itself after each carriage return, and only its last frame stays on screen.
    line = line.rstrip().rpartition("\r")[2]
    if not line.isprintable():
        line = INVISIBLE.sub("", line)
    return line.removesuffix("##[endgroup]").rstrip()
