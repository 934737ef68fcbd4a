"""What changed between two trees: git produces the diff, and unidiff reads its hunks."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import zip_longest
from typing import Literal, NamedTuple

from unidiff.patch import Line, PatchSet

from autodev.agents.languages import every
from autodev.agents.workspace.git import EXECUTABLE, FILE, GITLINK, SYMLINK, Git, join_records, split_records

Status = Literal["added", "modified", "deleted", "renamed"]

# The last option stops .gitmodules from hiding a moved gitlink.
DIFF_TREE = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")

GENERATED_NAMES = every(lambda language: language.generated_files)
_LARGEST_BINARY_READ = 5_000_000
_STATUSES: Mapping[str, Status] = {"A": "added", "D": "deleted", "R": "renamed"}

# What a change does to a file's form rather than its text. An agent is shown none of this, so it may not know.
# `garbled`: bytes that are not UTF-8 have been replaced by U+FFFD, which no decoder can undo.
FormChange = Literal["garbled", "encoding", "byte-order mark", "line ends", "executable", "symlink"]

BOM, REPLACEMENT = "\ufeff", "\ufffd"
UNDECODED = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class FileChange:
    """One changed file. `old_path` is set for a rename only, and the mode of a side that does not exist is None."""

    path: str
    status: Status = "modified"
    old_path: str | None = None
    old_mode: str | None = None
    new_mode: str | None = None
    binary: bool = False
    added: int = 0
    removed: int = 0
    added_lines: tuple[tuple[int, str], ...] = ()
    commentable_lines: frozenset[int] = frozenset()
    symlink_target: str | None = None
    generated: bool = False
    lfs: bool = False
    added_bytes: int = 0
    binary_content: bytes = field(default=b"", repr=False)  # Left empty for a very large file.
    form: frozenset[FormChange] = frozenset()

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.old_path, self.path) if self.old_path else (self.path,)


@dataclass(frozen=True)
class Diff:
    text: str = ""
    files: list[FileChange] = field(default_factory=list)
    symlinks: Mapping[str, str] = field(default_factory=dict)  # All those of the new tree, to follow chains with.


class RawChange(NamedTuple):
    old_mode: str | None
    new_mode: str | None
    old_blob: str
    blob: str
    letter: str
    old_path: str
    path: str

    @property
    def has_new_content(self) -> bool:
        return self.new_mode not in (None, GITLINK) and self.blob != self.old_blob


def parse_raw(records: list[str]) -> Iterator[RawChange]:
    fields = iter(records)
    for header in fields:
        old_mode, new_mode, old_blob, blob, status = header.removeprefix(":").split()
        old_path = next(fields)
        path = next(fields) if status[0] == "R" else old_path
        old, new = (mode if int(mode) else None for mode in (old_mode, new_mode))
        yield RawChange(old, new, old_blob, blob, status[0], old_path, path)


async def _compare(git: Git, start: str, end: str, *options: str) -> bytes:
    trees = [git.known_tree(name) or name for name in (start, end)]
    return await git.about(trees, *DIFF_TREE, "-z", "--raw", *options, "--end-of-options", *trees, "--")


async def raw_changes(git: Git, start: str, end: str) -> list[RawChange]:
    """The files that differ between two commits or trees. A rename is a deletion and an addition."""
    return list(parse_raw(split_records(await _compare(git, start, end))))


async def read_diff(git: Git, start: str, end: str) -> Diff:
    if start == end:
        return Diff()
    output = await _compare(git, start, end, "--patch", "--find-renames")
    if not output:
        return Diff()
    raw, _, patch = output.partition(b"\0\0")
    changes = list(parse_raw(split_records(raw + b"\0")))
    text = patch.decode(errors="replace")
    sections = await asyncio.to_thread(_sections, patch.decode(errors="surrogateescape"), changes)
    binaries = [c.blob for c, section in zip(changes, sections, strict=True) if section is None and c.has_new_content]
    attributes, symlinks, sizes = await asyncio.gather(
        _attributes(git, start, {path for change in changes for path in (change.old_path, change.path)}),
        _symlinks(git, end),
        git.sizes(binaries),
    )
    contents = await git.contents(blob for blob, size in sizes.items() if size <= _LARGEST_BINARY_READ)

    def describe(change: RawChange, section: list[Line] | None) -> FileChange:
        lines = section or []
        added = [(line.target_line_no, _shown(line.value)) for line in lines if line.is_added and line.target_line_no]
        return FileChange(
            path=change.path,
            status=_STATUSES.get(change.letter, "modified"),
            old_path=change.old_path if change.letter == "R" else None,
            old_mode=change.old_mode,
            new_mode=change.new_mode,
            binary=section is None,
            added=len(added),
            removed=sum(line.is_removed for line in lines),
            added_lines=tuple((number, value.removesuffix("\n").removesuffix("\r")) for number, value in added),
            commentable_lines=frozenset(line.target_line_no for line in lines if line.target_line_no),
            symlink_target=symlinks.get(change.path),
            generated=all(_is_generated(path, attributes) for path in (change.old_path, change.path)),
            lfs=attributes[change.path, "filter"] == "lfs",
            added_bytes=sizes.get(change.blob) or sum(len(value.encode()) for _, value in added),
            binary_content=contents.get(change.blob, b""),
            form=_form(change, lines, contents.get(change.blob, b"")),
        )

    return Diff(text, await asyncio.to_thread(lambda: list(map(describe, changes, sections))), symlinks)


def _shown(line: str) -> str:
    return line.encode(errors="surrogateescape").decode(errors="replace")


def _form(change: RawChange, lines: list[Line], binary_content: bytes) -> frozenset[FormChange]:
    old, new = list[str](), list[str]()
    for line, following in zip_longest(lines, lines[1:]):
        if line.is_added or line.is_removed:
            unended = following is not None and following.line_type == "\\"
            (new if line.is_added else old).append(line.value.removesuffix("\n") if unended else line.value)
    found = form_changes(change.old_mode, change.new_mode, old, new)
    if change.old_mode and binary_content and b"\0" not in binary_content:  # UTF-16 that has become UTF-8.
        found.add("encoding")
    return frozenset(found)


def _sections(text: str, changes: list[RawChange]) -> list[list[Line] | None]:
    """The lines of each change's hunks, or None where it is binary."""
    parts = iter(re.split(r"(?m)^diff --git ", text)[1:])
    sections: list[list[Line] | None] = []
    for change in changes:
        lines: list[Line] = []
        # git shows a change of type as a deletion and then an addition, and only the second can be a new binary.
        for _ in range(2 if change.letter == "T" else 1):
            header, marker, hunks = next(parts).partition("\n@@ ")
            binary = "\nBinary files " in header
            if marker:  # unidiff misreads unusual file names, so it gets plain ones.
                lines += [line for hunk in PatchSet(f"--- a\n+++ b{marker}{hunks}")[0] for line in hunk]
        sections.append(None if binary else lines)
    return sections


async def _attributes(git: Git, tree: str, paths: set[str]) -> dict[tuple[str, str], str]:
    listing = (await git.listing(tree)).split(b"\0")
    if not (rules := [entry for entry in listing if entry.endswith(b".gitattributes") and entry[:3] != b"040"]):
        return defaultdict(lambda: "unspecified")
    with git.scratch_index() as (scratch, _):
        await scratch.run("update-index", "-z", "--index-info", stdin=b"\0".join([*rules, b""]))
        fields = await scratch.records(
            "check-attr", "--cached", "-z", "--stdin", "linguist-generated", "filter", stdin=join_records(paths)
        )
    return {(fields[at], fields[at + 1]): fields[at + 2] for at in range(0, len(fields), 3)}


async def _symlinks(git: Git, tree: str) -> dict[str, str]:
    entries = (entry.split("\t", 1) for entry in split_records(await git.listing(tree)) if entry.startswith(SYMLINK))
    blobs = {path: header.split()[2] for header, path in entries}
    targets = await git.contents(blobs.values())
    return {path: os.fsdecode(targets[blob]) for path, blob in blobs.items()}


def _is_generated(path: str, attributes: Mapping[tuple[str, str], str]) -> bool:
    if (claim := attributes[path, "linguist-generated"]) != "unspecified":
        return claim in ("set", "true")
    return any(fnmatchcase(path.rpartition("/")[2], pattern) for pattern in GENERATED_NAMES)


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
