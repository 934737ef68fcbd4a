"""Cuts a CI log to what explains the failure."""

from itertools import chain
from typing import BinaryIO

from autodev.agents.digest.excerpt import write_excerpt
from autodev.agents.digest.lines import read_lines


def digest(log: BinaryIO, chars: int = 8000) -> str:
    """Return at most `chars` characters of `log`, read once and in bounded memory.

    A log that fits comes back whole, without timestamps and colour codes. Otherwise each gap names the lines
    left out, counted from 1 and split on `\\n`, as `sed` and `grep -n` do.
    """
    if chars < 1:
        raise ValueError(f"chars must be at least 1, not {chars}")
    lines = read_lines(log, chars)
    start, size = [], 0
    for line in lines:
        start.append(line)
        size += len(line) + 1
        if size > chars:
            return write_excerpt(chain(start, lines), chars)
    return "".join(f"{line}\n" for line in start)
