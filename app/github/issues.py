"""Issues, and the comments and labels that pull requests share with them."""

import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from autodev.app.core.errors import Refused
from autodev.app.github.models import Comment, Issue, Label
from autodev.app.github.rest import JSON, segment
from autodev.app.github.text import marked
from autodev.app.store import lease

if TYPE_CHECKING:
    from autodev.app.github.repository import Repository

MOVED_OR_GONE = (301, 307, 404, 410)
MAX_TITLE = 256
# Of the App's own issues and pull requests, newest first.
MOST_SEARCHED = 1000


@contextlib.contextmanager
def unless(*statuses: int) -> Iterator[None]:
    """Go on if GitHub refuses with one of these statuses."""
    try:
        yield
    except Refused as refusal:
        if refusal.status not in statuses:
            raise


class Issues:
    def __init__(self, repo: "Repository") -> None:
        self._repo = repo
        self._rest = repo.rest

    async def get(self, number: int, *, html: bool = False) -> Issue | None:
        """None if it was deleted or moved to another repository."""
        try:
            accept = "application/vnd.github.full+json" if html else JSON
            return Issue.model_validate(await self._rest.get(f"/issues/{number}", accept))
        except Refused as refusal:
            # The same answers come when it is the repository that has gone or changed its name.
            if refusal.status not in MOVED_OR_GONE or (await self._repo.info()).full_name != self._repo.ref.name:
                raise
            return None

    async def open_once(self, key: str, title: str, body: str, labels: Sequence[str] = ()) -> int:
        """The number of our issue with this key, open or closed. It is opened if there is none."""
        if found := await self.opened(key):
            return found
        fields = {"title": title[:MAX_TITLE], "body": marked(key, body), "labels": list(labels)}
        lease.if_taken_over(lambda: self._close_duplicates(key))
        return int((await self._rest.post("/issues", **fields))["number"])

    async def _close_duplicates(self, key: str) -> None:
        """An App cannot delete an issue."""
        own = self._newest(MOST_SEARCHED, creator=(await self._repo.identity()).login, state="all")
        numbers = sorted([issue.number async for issue in own if await self._repo.is_ours(issue, key)])
        for stray in numbers[1:]:
            body = f"Withdrawn: this repeated #{numbers[0]}."
            await self._rest.patch(f"/issues/{stray}", body=body, state="closed", state_reason="not_planned")

    async def opened(self, key: str) -> int | None:
        # From the list, since GitHub's search lags behind.
        login = (await self._repo.identity()).login
        async for issue in self._newest(MOST_SEARCHED, creator=login, state="all"):
            if await self._repo.is_ours(issue, key):
                return issue.number
        return None

    async def latest(self, most: int) -> list[Issue]:
        """The open issues among the newest `most` open issues and pull requests."""
        return [issue async for issue in self._newest(most)]

    async def _newest(self, most: int, **query: str) -> AsyncIterator[Issue]:
        async for item in self._rest.each("/issues", None, **query):
            if not (issue := Issue.model_validate(item)).pull_request:
                yield issue
            if not (most := most - 1):
                return

    async def labels(self) -> list[Label]:
        """Those that the repository has."""
        return [Label.model_validate(item) for item in await self._rest.all("/labels")]

    async def assignable(self) -> list[str]:
        return [user["login"] for user in await self._rest.all("/assignees")]

    async def comments(self, number: int) -> list[Comment]:
        return [Comment.model_validate(item) for item in await self._rest.all(f"/issues/{number}/comments")]

    async def comment_once(self, number: int, key: str, text: str) -> int:
        if found := await self._find(number, key):
            return found
        return await self._create(number, key, text)

    async def keep_comment(self, number: int, key: str, text: str, comment_id: int | None) -> int:
        """Edit our comment in place; if there is none, or somebody deleted it, write it."""
        if comment_id := comment_id or await self._find(number, key):
            with unless(404):
                await self._rest.patch(f"/issues/comments/{comment_id}", body=marked(key, text))
                return comment_id
            return await self.keep_comment(number, key, text, None)
        return await self._create(number, key, text)

    async def _find(self, number: int, key: str) -> int | None:
        """The first of our comments with this key. Any other came from a node that was thought dead, and is deleted."""
        ours = [comment.id for comment in await self.comments(number) if await self._repo.is_ours(comment, key)]
        for stray in ours[1:]:
            with unless(404):
                await self._rest.delete(f"/issues/comments/{stray}")
        return ours[0] if ours else None

    async def _create(self, number: int, key: str, text: str) -> int:
        lease.if_taken_over(lambda: self._find(number, key))
        return int((await self._rest.post(f"/issues/{number}/comments", body=marked(key, text)))["id"])

    async def acknowledge(self, comment_id: int) -> None:
        with unless(404):
            await self._rest.post(f"/issues/comments/{comment_id}/reactions", content="eyes")

    async def add_label(self, number: int, name: str) -> None:
        await self._rest.post(f"/issues/{number}/labels", labels=[name])

    async def remove_label(self, number: int, name: str) -> None:
        with unless(404):
            await self._rest.delete(f"/issues/{number}/labels/{segment(name)}")

    async def download_image(self, url: str, target: Path, limit: int) -> bool:
        """Only from GitHub's own hosts, so that an issue cannot aim the service at another."""
        return self._repo.hosts.serves(url) and await self._rest.client.transport.download(url, target, limit)
