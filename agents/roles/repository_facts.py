"""What an agent is told of a repository: its labels, open issues and people, and its instructions for agents."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from autodev.agents.workspace import Mirror

FILES = ("AGENTS.md", "CLAUDE.md")
MAX_CHARS = 100_000
MAX_IMPORTS = 100
IMPORT = re.compile(r"@(\S+\.md)")
# A file is cut where its sentence ends, if that is within so many characters of its limit.
GRACE_CHARS = 500
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n\n")


@dataclass(frozen=True)
class RepositoryFacts:
    # Descriptions by name.
    labels: Mapping[str, str] = field(default_factory=dict)
    # The titles of open issues, by number.
    issues: Mapping[int, str] = field(default_factory=dict)
    people: Sequence[str] = ()

    def unknown(
        self, *, labels: Iterable[str] = (), issues: Iterable[int | None] = (), person: str | None = None
    ) -> str | None:
        """What is wrong with a result that names these, if anything."""
        return (
            _outside("labels", labels, self.labels)
            or _outside("issues", filter(None, issues), self.issues)
            or _outside("people", filter(None, [person]), self.people)
        )


def _outside(what: str, named: Iterable[object], known: Collection[object]) -> str | None:
    wrong = [name for name in named if name not in known]
    return (
        f"These are not among the {what} that you were shown: {wrong}. Copy one exactly, or name none."
        if wrong
        else None
    )


async def read_instructions(mirror: Mirror, commit: str) -> str:
    """AGENTS.md, else CLAUDE.md. A line such as `@AGENTS.md` stands for the file that it names."""
    for name in FILES:
        if text := await read_instruction_file(mirror, commit, name, MAX_CHARS):
            return text
    return ""


async def read_instruction_file(mirror: Mirror, commit: str, path: str, limit: int) -> str:
    text = (await _read(mirror, commit, path, set())).strip()
    if len(text) <= limit:
        return text
    end = _SENTENCE_END.search(text, limit, limit + GRACE_CHARS)
    return f"{text[: end.start() if end else limit]}\n[Cut here. The rest is in {path}.]"


async def _read(mirror: Mirror, commit: str, path: str, seen: set[str]) -> str:
    seen.add(path)
    data = await mirror.read(commit, path, 4 * (MAX_CHARS + 2)) or b""
    lines = []
    for line in data.decode("utf-8-sig", errors="replace").splitlines():
        imported = IMPORT.fullmatch(line.strip())
        name = posixpath.normpath(posixpath.join(posixpath.dirname(path), imported[1])) if imported else path
        follow = name not in seen and len(seen) <= MAX_IMPORTS
        lines.append(await _read(mirror, commit, name, seen) if follow else line)
    return "\n".join(lines)
