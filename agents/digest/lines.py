"""A log's bytes as the lines that a person would see."""

import codecs
import io
import re
from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import BinaryIO, cast

# `gh run view --log` puts the job and the step before the timestamp, and writes the escape character as `^[`.
TIMESTAMP = re.compile(r"((?:[^\t]*\t){2})??\ufeff?\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z ?")
ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\([0-B])|\^\[\[[\d;]*[mK]")
INVISIBLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufeff]")
CUT = " [...] "


def read_lines(log: BinaryIO, chars: int) -> Iterator[str]:
    """Yield one string for each line. A line far longer than `chars` loses its middle."""
    limit = max(1 << 16, 4 * chars)
    buffered = io.BufferedReader(cast(io.RawIOBase, log))
    is_utf16 = buffered.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # As PowerShell writes logs.
    text = io.TextIOWrapper(buffered, "utf-16" if is_utf16 else "utf-8", errors="replace", newline="\n")
    is_first = True
    while start := text.readline(limit):
        before_last, last, skipped = "", "", False
        while not (last or start).endswith("\n") and (piece := text.readline(limit)):
            before_last, last, skipped = last, piece, bool(before_last)
        line = start + (CUT if skipped else "") + before_last + last
        if is_first and not line.endswith("\n"):
            yield from _split_at_returns(line)
        else:
            yield _clean(line)
        is_first = False
    text.detach().detach()  # Or the two wrappers would close the caller's file.


def _split_at_returns(log: str) -> Iterator[str]:
    """Split a log that has no line feed at its carriage returns. Of a rising percentage, the last stays."""
    lines = (match[0] for match in re.finditer(r"[^\r]+", log))
    for _, frames in groupby(lines, lambda line: re.sub(r"\d{1,3}%", "", line)):
        yield _clean(deque(frames, maxlen=1)[0])


def shorten(line: str, width: int) -> str:
    """Cut a line's middle out, since a message starts with its place and often ends with its cause."""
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
