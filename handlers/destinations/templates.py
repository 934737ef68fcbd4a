"""Finds the pull request template, where GitHub itself looks for it."""

import re
from collections.abc import Iterable

from autodev.agents.workspace import Mirror
from autodev.app.github.repository import Repository

MAX_BYTES = 16_000
FOLDERS = (".github", "", "docs")
_NAME = re.compile(r"pull_request_template(\.md|\.txt)?", re.IGNORECASE)


def _choose(paths: Iterable[str]) -> str | None:
    split = (path.rpartition("/") for path in paths)
    found = [
        (FOLDERS.index(at), at + slash + name) for at, slash, name in split if at in FOLDERS and _NAME.fullmatch(name)
    ]
    return min(found)[1] if found else None


async def find(repo: Repository, mirror: Mirror, commit: str) -> str:
    """The repository's own template, or else the organisation's."""
    content = None
    if path := _choose(await mirror.files(commit)):
        content = await mirror.read(commit, path, MAX_BYTES)
    elif paths := await repo.names_in("", organisation=True):
        for folder in set(FOLDERS) & set(paths):
            paths += await repo.names_in(folder, organisation=True)
        if path := _choose(paths):
            content = await repo.read(path, organisation=True)
    return "\n".join((content or b"")[:MAX_BYTES].decode("utf-8-sig", errors="replace").splitlines()).strip()
