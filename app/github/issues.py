"""Issues, and the labels that pull requests share with them."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path

from autodev.app.core import lease
from autodev.app.core.errors import Refused, RetryLater
from autodev.app.github.api import JSON, Rest, segment, unless
from autodev.app.github.comments import with_key
from autodev.app.github.models import Identity, Issue, Label
from autodev.app.github.text import MAX_TITLE, marked

MOVED_OR_GONE = (301, 307, 404, 410)
# Of the App's own issues and pull requests, newest first.
MOST_SEARCHED = 1000

_IDS = """query($owner: String!, $name: String!, $number: Int!, $old: String!, $new: String!) {
  repository(owner: $owner, name: $name) {
    old: label(name: $old) { id }
    new: label(name: $new) { id }
    issueOrPullRequest(number: $number) {
      ... on Issue { id comments(first: 100) { nodes { id fullDatabaseId } } }
      ... on PullRequest { id comments(first: 100) { nodes { id fullDatabaseId } } }
    }
  }
}"""
_RESTATE = """mutation($issue: ID!, $comment: ID!, $body: String!, $old: ID!, $new: [ID!]!, $adds: Boolean!) {
  updateIssueComment(input: {id: $comment, body: $body}) { clientMutationId }
  addLabelsToLabelable(input: {labelableId: $issue, labelIds: $new}) @include(if: $adds) { clientMutationId }
  removeLabelsFromLabelable(input: {labelableId: $issue, labelIds: [$old]}) { clientMutationId }
}"""


class Issues:
    def __init__(
        self, rest: Rest, identity: Callable[[], Awaitable[Identity]], has_moved: Callable[[], Awaitable[bool]]
    ) -> None:
        self._rest = rest
        self._identity = identity
        self._has_moved = has_moved

    async def get(self, number: int, *, html: bool = False) -> Issue | None:
        """The issue, or None if it was deleted or moved to another repository."""
        try:
            accept = "application/vnd.github.full+json" if html else JSON
            return Issue.model_validate(await self._rest.get(f"/issues/{number}", accept))
        except Refused as refusal:
            # The same answers come when it is the repository that has gone or changed its name.
            if refusal.status not in MOVED_OR_GONE or await self._has_moved():
                raise
            return None

    async def open_once(self, key: str, title: str, body: str, labels: Sequence[str] = ()) -> int:
        """The number of our issue with this key, open or closed. It is opened if there is none."""
        if found := await self.opened(key):
            return found
        fields = {"title": title[:MAX_TITLE], "body": marked(key, body), "labels": list(labels)}
        lease.if_taken_over(lambda: self._close_duplicates(key))
        return int((await self._rest.post("/issues", **fields))["number"])

    async def opened(self, key: str) -> int | None:
        """The number of our issue with this key, if there is one."""
        return await anext(self._with_key(key), None)

    async def _close_duplicates(self, key: str) -> None:
        """Close all but the first of our issues with this key. An App cannot delete an issue."""
        numbers = sorted([number async for number in self._with_key(key)])
        for duplicate in numbers[1:]:
            body = f"Withdrawn: this repeated #{numbers[0]}."
            await self._rest.patch(f"/issues/{duplicate}", body=body, state="closed", state_reason="not_planned")

    async def _with_key(self, key: str) -> AsyncIterator[int]:
        app = await self._identity()
        # From the list, since GitHub's search lags behind.
        async for issue in self._newest(MOST_SEARCHED, creator=app.login, state="all"):
            if with_key([issue], key, app):
                yield issue.number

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
        """The labels that the repository has."""
        return [Label.model_validate(item) for item in await self._rest.all("/labels")]

    async def assignable(self) -> list[str]:
        return [user["login"] for user in await self._rest.all("/assignees")]

    async def add_label(self, number: int, name: str) -> None:
        await self._rest.post(f"/issues/{number}/labels", labels=[name])

    async def remove_label(self, number: int, name: str) -> None:
        with unless(404):
            await self._rest.delete(f"/issues/{number}/labels/{segment(name)}")

    async def restate(self, number: int, comment_id: int, body: str, old: str, new: str | None) -> bool:
        """Edit a comment and replace a label, in one write where REST takes three.

        After False, any part may be left to do. REST can replace labels only all at once, which could undo a person's.
        """
        owner, name = self._rest.base.split("/")[-2:]
        with contextlib.suppress(Refused, RetryLater):  # REST has a budget of its own, and tells the cause.
            found = await self._rest.graphql(_IDS, owner=owner, name=name, number=number, old=old, new=new or old)
            issue, label, removed = (found["repository"][part] for part in ("issueOrPullRequest", "new", "old"))
            comments = {str(each["fullDatabaseId"]): each["id"] for each in issue["comments"]["nodes"]}
            if removed and (comment := comments.get(str(comment_id))):
                if new and not label:  # Only REST creates a label by using it.
                    await self.add_label(number, new)
                added = [label["id"]] if new and label else []
                ids = {"issue": issue["id"], "comment": comment, "old": removed["id"], "new": added}
                await self._rest.graphql(_RESTATE, **ids, body=body, adds=bool(added))
                return True
        return False

    async def download_image(self, url: str, target: Path, limit: int) -> bool:
        """Fetch an image, only from GitHub's own hosts, so that an issue cannot aim the service at another."""
        transport = self._rest.client.transport
        return transport.hosts.serves(url) and await transport.download(url, target, limit)
