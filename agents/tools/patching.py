"""Read `*** Begin Patch` and unified diffs, and place their hunks by content, not by line number. No I/O."""

import re
from dataclasses import dataclass, field

from autodev.agents.tools import editing
from autodev.agents.tools.base import ToolError

FILE_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File: (.+)")
GIT_HEADER = re.compile(r'diff --git ("a/.+"|a/.+) ("b/.+"|b/.+)')
NUMBERS = re.compile(r"@@ -(\d{1,9})")


@dataclass
class Hunk:
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    anchors: list[str] = field(default_factory=list)
    line: int | None = None
    at_end: bool = False
    ends_in_newline: bool | None = None


@dataclass
class FilePatch:
    """The changes to one file. No `source` adds it, no `target` deletes it, and two that differ move it."""

    source: str | None
    target: str | None
    hunks: list[Hunk] = field(default_factory=list)
    executable: bool = False
    body: list[str] = field(default_factory=list)  # The lines that `hunks` are read from.


def parse(patch: str) -> list[FilePatch]:
    lines = patch.replace("\r\n", "\n").strip("\n").split("\n")
    files = _parse_enveloped(lines) if any(map(FILE_HEADER.match, lines)) else _parse_unified(lines)
    if not files:
        raise ToolError("No file is named. Use `*** Update File: PATH`, or `--- a/PATH` and `+++ b/PATH`, then `@@`.")
    for file in files:
        file.hunks = _hunks(file.body)
        if file.source == file.target and not file.hunks:
            raise ToolError(f"The patch has no hunk for {file.source}.")
    return files


def _parse_enveloped(lines: list[str]) -> list[FilePatch]:
    files: list[FilePatch] = []
    for line in lines:
        if header := FILE_HEADER.match(line):
            action, path = header[1], header[2].strip()
            files.append(FilePatch(None if action == "Add" else path, None if action == "Delete" else path))
        elif line.rstrip() == "*** End Patch":
            break
        elif files and line.startswith("*** Move to: "):
            files[-1].target = line.removeprefix("*** Move to: ").strip()
        elif files:
            files[-1].body.append(line)
    return files


def _parse_unified(lines: list[str]) -> list[FilePatch]:
    files: list[FilePatch] = []
    in_git_header = False
    rest = enumerate(lines)
    for index, line in rest:
        ahead = [*lines[index + 1 : index + 3], "", ""]
        if header := GIT_HEADER.fullmatch(line):
            files.append(FilePatch(_path(header[1]), _path(header[2])))
            in_git_header = True
        elif line.startswith("--- ") and ahead[0].startswith("+++ ") and ahead[1].startswith("@@"):
            executable = in_git_header and files.pop().executable
            files.append(FilePatch(_path(line[4:]), _path(next(rest)[1][4:]), executable=executable))
            in_git_header = False
        elif in_git_header and not line.startswith("@@"):
            _read_git_header(line, files[-1])
        elif files:
            files[-1].body.append(line)
            in_git_header = False
    return files


def _read_git_header(line: str, file: FilePatch) -> None:
    if line.startswith("new file mode 100"):
        file.source, file.executable = None, line.rstrip().endswith("755")
    elif line.startswith("deleted file mode"):
        file.target = None
    elif line.startswith(("new file mode", "copy from", "old mode", "GIT binary patch", "Binary files")):
        raise ToolError(f"A patch cannot make links, copy files, change modes or hold binary data: {line}")


def _path(text: str) -> str | None:
    name = text.split("\t")[0].strip()
    if name.startswith('"'):  # git writes the bytes of an unusual name as C escapes.
        name = name.strip('"').encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
    return None if name == "/dev/null" else re.sub("^[ab]/", "", name)


def _hunks(body: list[str]) -> list[Hunk]:
    while body and body[-1] in ("", "```"):
        body.pop()
    hunks = [Hunk()]
    for before, line in zip(["", *body], body, strict=False):
        if line.startswith("@@") and (hunks[-1].old or hunks[-1].new):
            hunks.append(Hunk())
        _read_hunk_line(line, before, hunks[-1])
    return [hunk for hunk in hunks if hunk.old or hunk.new]


def _read_hunk_line(line: str, before: str, hunk: Hunk) -> None:
    if numbers := NUMBERS.match(line):
        hunk.line = int(numbers[1])
    elif line.startswith("@@"):
        hunk.anchors += filter(None, [line.removeprefix("@@").removesuffix("@@").strip(" .")])
    elif line.rstrip() == "*** End of File":
        hunk.at_end = True
    elif line.startswith("\\ "):
        hunk.at_end, hunk.ends_in_newline = True, before.startswith("-")
    elif line[:1] not in " +-":
        raise ToolError(f"Each line of a hunk begins with a space, + or -. This one does not: {line[:200]}")
    else:
        if not line.startswith("+"):
            hunk.old.append(line[1:])
        if not line.startswith("-"):
            hunk.new.append(line[1:])


def apply(data: bytes, hunks: list[Hunk]) -> bytes:
    lines = editing.split_lines(editing.decode(data))
    cursor = growth = 0
    for number, hunk in enumerate(hunks, 1):
        try:
            at = _place(lines, hunk, cursor, growth)
            lines = editing.replace_lines(lines, at, hunk.old, hunk.new)
        except ToolError as error:
            raise ToolError(f"hunk {number}: {error}") from None
        cursor, growth = at + len(hunk.new), growth + len(hunk.new) - len(hunk.old)
        if hunk.ends_in_newline is not None and 0 < cursor == len(lines):
            ending = "\r\n" if b"\r\n" in data else "\n"
            lines[-1] = lines[-1].rstrip("\r\n") + (ending if hunk.ends_in_newline else "")
    return editing.encode("".join(lines), data)


def _place(lines: list[str], hunk: Hunk, cursor: int, growth: int) -> int:
    anchored = _follow(lines, hunk.anchors, cursor)
    if not hunk.old:
        if not lines or hunk.at_end or (hunk.line is None and not hunk.anchors):
            return len(lines)
        if anchored is None:
            raise ToolError("Nothing shows where these lines go. Add a few unchanged lines around them.")
        return anchored + 1
    places = editing.find_lines(lines, hunk.old)
    if hunk.at_end and places[-1] + len(hunk.old) == len(lines):
        return places[-1]
    if anchored is not None and places[-1] >= anchored:
        return next(place for place in places if place >= anchored)
    # A line number is believed only where the text agrees with it.
    if hunk.line is not None and hunk.line - 1 + growth in places:
        return hunk.line - 1 + growth
    places = [place for place in places if place >= cursor] or places
    if len(places) > 1:
        raise editing.ambiguous(places)
    return places[0]


def _follow(lines: list[str], anchors: list[str], cursor: int) -> int | None:
    """The line that the `@@ class …`, `@@ def …` headers lead to."""
    at = None
    for anchor in anchors:
        named = [index for index, line in enumerate(lines) if line.strip().startswith(anchor)]
        at = next((index for index in named if index >= (cursor if at is None else at)), None)
        if at is None:
            return named[0] if len(named) == 1 else None
    return at
