"""The instruction files beside the root's AGENTS.md: those for every task, and those of the folders at hand."""

import posixpath
from collections.abc import Collection, Iterable

from autodev.agents.roles.repository_facts import FILES, read_instruction_file
from autodev.agents.workspace import Mirror

COPILOT = ".github/copilot-instructions.md"
# In the order in which GitHub looks for it.
CONTRIBUTING = (".github/contributing.md", "contributing.md", "docs/contributing.md")
MAX_FILE_CHARS, MAX_CONTRIBUTING_CHARS, MAX_CHARS = 20_000, 8_000, 60_000
MOST_NAMED = 30


def nested_files(paths: Collection[str]) -> list[str]:
    """Each folder's AGENTS.md, or else its CLAUDE.md. A folder comes before those in it."""
    found = {posixpath.dirname(path): path for name in reversed(FILES) for path in paths if path.endswith(f"/{name}")}
    return [found[folder] for folder in sorted(found, key=lambda folder: (folder.count("/"), folder))]


def governs(file: str, at_hand: Iterable[str]) -> bool:
    return any(posixpath.normpath(path).startswith(posixpath.dirname(file) + "/") for path in at_hand)


async def read_guidance(mirror: Mirror, commit: str, at_hand: Collection[str], known: str = "") -> str:
    """Each file under a heading, unless `known` has its text. Other folders' files are only named."""
    paths = await mirror.files(commit)
    by_lower = {path.lower(): path for path in paths}
    contributing = [by_lower[name] for name in CONTRIBUTING if name in by_lower][:1]
    nested = nested_files(paths)
    wanted = [(path, "", MAX_FILE_CHARS) for path in paths if path == COPILOT]
    wanted += [(path, ", which is written for people", MAX_CONTRIBUTING_CHARS) for path in contributing]
    wanted += [(path, ", which comes first in its folder", MAX_FILE_CHARS) for path in nested if governs(path, at_hand)]
    sections: list[str] = []
    unread = list(nested)
    for path, remark, limit in wanted:
        if sum(map(len, sections)) < MAX_CHARS:
            text = await read_instruction_file(mirror, commit, path, limit)
            sections += [f"## {path}{remark}\n\n{text}"] if text not in known else []
            unread = [other for other in unread if other != path]
    if unread:
        named = "\n".join(f"- {path}" for path in unread[:MOST_NAMED])
        sections.append(f"## Other folders' instructions\n\nRead a folder's file before you work in it.\n\n{named}")
    return "\n\n".join(sections)
