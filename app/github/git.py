"""Commits and branches through the Git Data API, which GitHub signs. Branches only ever move forward."""

import base64
from collections.abc import Iterable, Sequence
from typing import Protocol
from urllib.parse import quote

from autodev.app.github.api import Rest, unless

INLINE_BYTES = 256 * 1024
GITLINK = "160000"


class TreeEntry(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def mode(self) -> str: ...
    @property
    def blob(self) -> str | None:
        """None for a deletion."""

    @property
    def content(self) -> bytes | None: ...


class Git:
    def __init__(self, rest: Rest) -> None:
        self._rest = rest

    async def head(self, branch: str) -> str | None:
        found = await self._rest.find(f"/git/ref/heads/{quote(branch)}")
        return found["object"]["sha"] if found else None

    async def locate(self, commit: str, tip: str) -> tuple[str, bool] | None:
        """The full id of a commit that may be abbreviated, and whether `tip` contains it."""
        with unless(404, 422):  # Unknown, ambiguous or unrelated.
            found = await self._rest.get(f"/compare/{quote(commit)}...{tip}", per_page=1)
            return found["base_commit"]["sha"], found["behind_by"] == 0
        return None

    async def tree_of(self, commit: str) -> str:
        return str((await self._rest.get(f"/git/commits/{commit}"))["tree"]["sha"])

    async def create_tree(self, base_tree: str, entries: Iterable[TreeEntry]) -> str:
        tree = [await self._describe(entry) for entry in entries]
        return (await self._rest.post("/git/trees", base_tree=base_tree, tree=tree))["sha"] if tree else base_tree

    async def _describe(self, entry: TreeEntry) -> dict[str, str | None]:
        place = {"path": entry.path, "mode": entry.mode, "type": "commit" if entry.mode == GITLINK else "blob"}
        if entry.blob is None or entry.content is None:
            return {**place, "sha": entry.blob}
        # Text goes inside the request, which saves a write for each file.
        text = entry.content.decode(errors="replace")
        if 0 < len(entry.content) <= INLINE_BYTES and "\0" not in text and text.encode() == entry.content:
            return {**place, "content": text}
        blob = await self._rest.post("/git/blobs", content=base64.b64encode(entry.content).decode(), encoding="base64")
        return {**place, "sha": blob["sha"]}

    async def create_commit(self, message: str, tree: str, parents: Sequence[str]) -> str:
        # Naming an author or a committer would cost the commit its signature.
        return str((await self._rest.post("/git/commits", message=message, tree=tree, parents=parents))["sha"])

    async def create_branch(self, branch: str, commit: str) -> None:
        await self._rest.post("/git/refs", ref=f"refs/heads/{branch}", sha=commit)

    async def advance_branch(self, branch: str, commit: str) -> None:
        await self._rest.patch(f"/git/refs/heads/{quote(branch)}", sha=commit, force=False)

    async def delete_branch(self, branch: str) -> None:
        with unless(404, 422):  # Already gone, or protected.
            await self._rest.delete(f"/git/refs/heads/{quote(branch)}")
