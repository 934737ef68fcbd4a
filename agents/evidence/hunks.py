"""The hunks of a product change: which lines they changed, and a file with one of them undone."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.results import Finding
from autodev.agents.languages import language_of
from autodev.agents.workspace import Mirror
from autodev.agents.workspace.diff import DIFF_TREE

_HEADER = re.compile(rb"(?m)^(?:index (\w+)\.\.(\w+)|@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@)")
_COMMENT = re.compile(rb"\s*(#(\s.*)?|//.*|/\*((?!\*/).)*(\*/)?|\*(\s.*|/)?)?\s*")
# These run when a file is loaded, whether or not a test uses what they define.
_DECLARES = re.compile(
    rb"\s*(@|import\b|from\b|__all__|(export |default |async )*(def|class|function)\b.*[:({,]\s*$"
    rb"|export [{*]|(module\.)?exports\b[.\w]* = ([\w{}, ]+;?\s*$|\{? *\.*require\()"
    rb"|(export )?(const |(module\.)?exports\.)\w+ = (async )?(function\b.*|.*=>) *\{\s*$|['\"]?\w+['\"]?,\s*$)"
)
_MOST_WATCHED = 5000  # They go to the sandbox as a part of one argument.


@dataclass(frozen=True)
class Hunk:
    """The lines, counted from 0, that were replaced by others. With none, the file changed as a whole."""

    path: str
    old: range = range(0)
    new: range = range(0)

    def undone(self, change: ChangedFiles) -> bytes | None:
        """The head's file without this hunk, or None for the file as the base has or lacks it."""
        if self.path not in change.before or self.path not in change.after or not (self.old or self.new):
            return None
        old, new = lines_of(change.before[self.path]), lines_of(change.after[self.path])
        return b"".join([*new[: self.new.start], *old[self.old.start : self.old.stop], *new[self.new.stop :]])


def lines_of(source: bytes) -> list[bytes]:
    """Lines as git counts them."""
    return re.findall(rb"[^\n]*\n|[^\n]+", source)


async def read_hunks(mirror: Mirror, base: str, head: str, change: ChangedFiles) -> list[Hunk]:
    """The product's hunks, without those that hold only comments and empty lines."""
    entries = [entry for entry in change.entries if entry.path in change.product]
    texts = change.before.keys() | change.after.keys()
    paths = [f":(literal){entry.path}" for entry in entries if entry.path in texts]
    options = ("--patch", "--unified=0", "--full-index", base, head, "--", *(paths if len(paths) < 500 else ()))
    patch = await mirror.git.about([base, head], *DIFF_TREE, *options) if paths else b""
    spans: dict[tuple[str, str], list[tuple[range, range]]] = {}
    for header in _HEADER.finditer(patch):
        if header[1]:
            spans[header[1].decode(), header[2].decode()] = current = []
        else:
            current.append((_span(header[3], header[4]), _span(header[5], header[6])))
    hunks = []
    for entry in entries:
        found = spans.get((entry.old_blob, entry.blob), [])
        old, new = (lines_of(side.get(entry.path, b"")) for side in (change.before, change.after))
        has_comments = bool(language_of(entry.path).name)
        for gone, added in found:
            if not has_comments or _code(old, gone) or _code(new, added):
                hunks.append(Hunk(entry.path, gone, added))
        hunks += [] if found else [Hunk(entry.path)]
    return hunks


def _span(start: bytes, count: bytes | None) -> range:
    length = int(count or 1)
    first = int(start) - bool(length)
    return range(first, first + length)


def _code(lines: Sequence[bytes], span: Iterable[int]) -> list[int]:
    """The numbers, from 1, of those lines that are neither empty nor a comment."""
    return [at + 1 for at in span if at < len(lines) and not _COMMENT.fullmatch(lines[at].strip())]


def _indent(lines: Sequence[bytes], span: range) -> int:
    """The indentation of the first line of code, or -1."""
    return next((len(lines[at - 1]) - len(lines[at - 1].lstrip()) for at in _code(lines, span)), -1)


def watched_lines(change: ChangedFiles, hunks: Sequence[Hunk]) -> dict[str, list[int]]:
    """The lines by which a test reaches the change. Where code was only deleted, the lines around stand for it.

    Code that moved into an inner block may fix a bug by not running, so the line after it counts too.
    """
    watched, room = {}, _MOST_WATCHED
    for path, own in groupby(hunks, lambda hunk: hunk.path):
        earlier, lines = (lines_of(side.get(path, b"")) for side in (change.before, change.after))
        found = set[int]()
        for hunk in own:
            start = hunk.new.start
            before, after = _code(lines, range(max(start - 20, 0), start)), _code(lines, range(start, start + 20))
            found.update(_code(lines, hunk.new) or [*before[-1:], *after[:1]])
            if _indent(lines, hunk.new) > _indent(earlier, hunk.old) >= 0:
                found.update(_code(lines, range(hunk.new.stop, hunk.new.stop + 20))[:1])
        if language_of(path).name and path in change.after and (room := room - len(found) - 10) >= 0:
            watched[path] = sorted(found)
    return watched


def is_reached(change: ChangedFiles, hunks: Sequence[Hunk], executed: Mapping[str, Mapping[int, bool]]) -> bool:
    """Whether a run executed the change, or may have in a file that could not be followed."""
    followed = [executed.get(hunk.path) for hunk in hunks if hunk.path in change.after]
    return any(lines is None or any(lines.values()) for lines in followed) or (bool(hunks) and not followed)


def is_used(change: ChangedFiles, executed: Mapping[str, Mapping[int, bool]]) -> bool:
    """Whether a run did more with the changed code than to load it, as far as that is known."""
    bodies = []
    for path, seen in executed.items():
        lines = dict(enumerate(lines_of(change.after[path]), 1))
        bodies += [ran for at, ran in seen.items() if not _DECLARES.match(lines.get(at, b""))]
    return any(bodies) or not bodies


def unexecuted(hunks: Sequence[Hunk], executed: Mapping[str, Mapping[int, bool]]) -> Iterator[Finding]:
    """Each stretch of added lines that a run did not execute."""
    for hunk in hunks:
        seen = executed.get(hunk.path, {})
        for ran, stretch in groupby((at + 1 for at in hunk.new if at + 1 in seen), seen.get):
            if not ran:
                lines = list(stretch)
                why = f"No test executes {'these lines' if len(lines) > 1 else 'this line'}."
                yield Finding(
                    file=hunk.path, line=lines[0], last_line=lines[-1], test="", kind="unexecuted", description=why
                )


def unneeded(hunk: Hunk) -> Finding:
    first, why = hunk.new.start + 1, "The proving tests also pass without this part of the change."
    span = {"line": first, "last_line": hunk.new.stop} if hunk.new else {"line": max(hunk.new.start, 1)}
    return Finding(file=hunk.path, test="", kind="unneeded", description=why, **span)
