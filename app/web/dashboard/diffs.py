"""A unified diff as files of numbered lines."""

import unicodedata
from dataclasses import dataclass, field

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchedFile, PatchSet

MOST_LINES = 3000
LONGEST_LINE = 1000
KINDS = {"+": "added", "-": "removed", " ": "same"}


@dataclass
class File:
    path: str
    note: str = ""
    added: int = 0
    removed: int = 0
    # Each is its kind, its numbers before and after, and its text.
    lines: list[tuple[str, int | None, int | None, str]] = field(default_factory=list)
    left_out: int = 0


def files_of(diff: str) -> list[File]:
    """Parse a unified diff. Empty if the text is none."""
    try:
        files = [_file(patched) for patched in PatchSet(diff)]
    except UnidiffParseError:
        return []
    room = MOST_LINES
    for file in files:
        file.lines, file.left_out = file.lines[:room], max(len(file.lines) - room, 0)
        room -= len(file.lines)
    return files


def revealed(text: str) -> str:
    """Spell out the characters that a reader would not see, or that would reorder the rest."""

    def unseen(character: str) -> bool:
        return character != "\t" and unicodedata.category(character) in ("Cc", "Cf", "Zl", "Zp")

    return text if text.isprintable() else "".join(f"<U+{ord(c):04X}>" if unseen(c) else c for c in text)


def _file(patched: PatchedFile) -> File:
    modes = (line.strip() for line in patched.patch_info or () if line.startswith(("old mode", "new mode")))
    notes = {
        "binary": patched.is_binary_file,
        "new": patched.source_file == "/dev/null",
        "deleted": patched.target_file == "/dev/null",
        f"renamed from {patched.source_file.removeprefix('a/')}": patched.is_rename,
        **dict.fromkeys(modes, True),
    }
    noted = ", ".join(note for note, true in notes.items() if true)
    file = File(revealed(patched.path), noted, patched.added, patched.removed)
    for hunk in patched:
        span = f"@@ -{hunk.source_start},{hunk.source_length} +{hunk.target_start},{hunk.target_length} @@"
        file.lines.append(("hunk", None, None, f"{span} {hunk.section_header}"))
        for line in hunk:
            text = revealed(line.value.removesuffix("\n").removesuffix("\r"))
            text = text if len(text) <= LONGEST_LINE else f"{text[:LONGEST_LINE]}… ({len(text):,} characters)"
            file.lines.append((KINDS.get(line.line_type, "hunk"), line.source_line_no, line.target_line_no, text))
    return file
