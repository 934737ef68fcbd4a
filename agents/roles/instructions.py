"""The instructions that a repository gives to coding agents."""

import posixpath
import re

from autodev.agents.workspace import Mirror

FILES = ("AGENTS.md", "CLAUDE.md")
MAX_CHARS = 100_000
MAX_IMPORTS = 100
IMPORT = re.compile(r"@(\S+\.md)")


async def read_instructions(mirror: Mirror, commit: str) -> str:
    """AGENTS.md, else CLAUDE.md. A line such as `@AGENTS.md` stands for the file that it names."""
    for name in FILES:
        if text := (await _read(mirror, commit, name, set())).strip():
            return text if len(text) <= MAX_CHARS else f"{text[:MAX_CHARS]}\n[Cut here. The rest is in {name}.]"
    return ""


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
