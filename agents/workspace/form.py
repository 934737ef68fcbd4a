"""What a change does to a file's form rather than its text. An agent is shown none of this, so it may not know."""

import re
from collections.abc import Sequence
from typing import Literal

from autodev.agents.workspace.git import EXECUTABLE, FILE, SYMLINK

# `garbled`: bytes that are not UTF-8 have been replaced by U+FFFD, which no decoder can undo.
FormChange = Literal["garbled", "encoding", "byte-order mark", "line ends", "executable", "symlink"]

BOM, REPLACEMENT = "\ufeff", "\ufffd"
UNDECODED = re.compile("[\ud800-\udfff]")


def form_changes(old_mode: str | None, new_mode: str | None, old: Sequence[str], new: Sequence[str]) -> set[FormChange]:
    """How a file's form changed. `old` and `new` are the lines, with undecodable bytes as lone surrogates."""
    before, after = "".join(old), "".join(new)
    marked = {line.removeprefix(BOM) for line in old if line.startswith(BOM)}
    found: dict[FormChange, object] = {
        "garbled": UNDECODED.search(before) and after.count(REPLACEMENT) > before.count(REPLACEMENT),
        "encoding": _recoded(old, new) or _recoded(new, old),
        "byte-order mark": new_mode and old_mode and bool(marked) != after.startswith(BOM),
        "line ends": _lose_returns(old, new) or _lose_returns(new, old),
        "executable": (old_mode, new_mode) == (EXECUTABLE, FILE),
        "symlink": old_mode == SYMLINK and new_mode in (FILE, EXECUTABLE),
    }
    return {change for change, happened in found.items() if happened}


def _recoded(these: Sequence[str], those: Sequence[str]) -> bool:
    """Whether a line that is not UTF-8 has a twin that is, and that differs in nothing but its other letters."""
    foreign = {_ascii(line) for line in these if UNDECODED.search(line)}
    return bool(foreign) and any(_ascii(line) in foreign for line in those if not UNDECODED.search(line))


def _ascii(line: str) -> str:
    return re.sub(r"[^\x00-\x7f]|[?\r\n]", "", line)


def _lose_returns(these: Sequence[str], those: Sequence[str]) -> bool:
    stripped = {f"{line[:-2]}\n" for line in these if line.endswith("\r\n")}
    return bool(stripped.intersection(those).difference(these))
