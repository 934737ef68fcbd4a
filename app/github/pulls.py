"""Pull requests and their reviews."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from autodev.app.core.errors import Refused
from autodev.app.github.issues import unless
from autodev.app.github.models import Pull, Review, ReviewComment
from autodev.app.github.text import cut, marked

if TYPE_CHECKING:
    from autodev.app.github.repository import Repository

MAX_TITLE = 256
_MARK_READY = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }"
_MAKE_DRAFT = "mutation($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }"
_IN_MERGE_QUEUE = "query($id: ID!) { node(id: $id) { ... on PullRequest { isInMergeQueue } } }"


class InlineComment(NamedTuple):
    path: str
    line: int
    body: str


class Pulls:
    def __init__(self, repo: "Repository") -> None:
        self._repo = repo
        self._rest = repo.rest

    async def get(self, number: int) -> Pull:
        return Pull.model_validate(await self._rest.get(f"/pulls/{number}"))

    async def from_branch(self, branch: str) -> Pull | None:
        """Open or closed: one that a person has closed must not be opened again."""
        found = await self._rest.all("/pulls", head=f"{self._repo.owner}:{branch}", state="all")
        return min((Pull.model_validate(item) for item in found), key=lambda pull: pull.number, default=None)

    async def any_open_against(self, branch: str) -> bool:
        return bool(await self._rest.get("/pulls", base=branch, state="open", per_page=1))

    async def open_once(self, *, branch: str, base: str, title: str, body: str, draft: bool) -> Pull:
        if found := await self.from_branch(branch):
            return found
        fields = {"head": branch, "base": base, "title": title[:MAX_TITLE], "body": cut(body), "draft": draft}
        return Pull.model_validate(await self._rest.post("/pulls", **fields))

    async def set_body(self, number: int, body: str) -> None:
        await self._rest.patch(f"/pulls/{number}", body=body)

    async def set_ready(self, number: int, *, ready: bool) -> None:
        pull = await self.get(number)
        if pull.state == "open" and pull.draft == ready:
            try:
                await self._rest.graphql(_MARK_READY if ready else _MAKE_DRAFT, id=pull.node_id)
            except Refused as refusal:
                if ready or "not supported" not in str(refusal):  # Some servers have no drafts.
                    raise

    async def in_merge_queue(self, pull: Pull) -> bool:
        return bool((await self._rest.graphql(_IN_MERGE_QUEUE, id=pull.node_id))["node"]["isInMergeQueue"])

    async def request_reviewers(self, number: int, names: Sequence[str]) -> None:
        """A team is written `organisation/team`."""
        people = [name for name in names if "/" not in name]
        teams = [name.partition("/")[2] for name in names if "/" in name]
        await self._rest.post(f"/pulls/{number}/requested_reviewers", reviewers=people, team_reviewers=teams)

    async def reviews(self, number: int) -> list[Review]:
        return [Review.model_validate(item) for item in await self._rest.all(f"/pulls/{number}/reviews")]

    async def comments(self, number: int) -> list[ReviewComment]:
        return [ReviewComment.model_validate(item) for item in await self._rest.all(f"/pulls/{number}/comments")]

    async def comments_of(self, number: int, review_id: int) -> tuple[list[ReviewComment], bool]:
        """A review's inline comments, and whether GitHub shows all of them yet.

        The review's own list says which there are, but only the pull request's list has their lines.
        """
        shown = [comment for comment in await self.comments(number) if comment.pull_request_review_id == review_id]
        with unless(404):
            ids = {item["id"] for item in await self._rest.all(f"/pulls/{number}/reviews/{review_id}/comments")}
            return shown, ids <= {comment.id for comment in shown}
        return shown, False

    async def review_once(
        self, number: int, key: str, commit: str, body: str, inline: Sequence[InlineComment], *, may_exist: bool
    ) -> None:
        """Always as a comment: GitHub lets nobody approve their own pull request, and a person should decide."""
        for review in await self.reviews(number) if may_exist else []:
            if await self._repo.is_ours(review, key):
                return
        path = f"/pulls/{number}/reviews"
        comments = [{"path": at.path, "line": at.line, "side": "RIGHT", "body": cut(at.body)} for at in inline]
        try:
            await self._rest.post(path, commit_id=commit, event="COMMENT", body=marked(key, body), comments=comments)
        except Refused as refusal:
            if refusal.status != 422:
                raise
            # GitHub's diff can differ from git's, and one line outside it fails the whole review.
            body = "\n\n".join([body, *(at.body for at in inline)])
            await self._rest.post(path, event="COMMENT", body=marked(key, body))

    async def reply_once(self, number: int, comment_id: int, key: str, text: str) -> None:
        comments = await self.comments(number)
        for comment in comments:
            if await self._repo.is_ours(comment, key):
                return
        # Replies attach to the first comment of a thread. One that was deleted needs no answer.
        if first := next((item.in_reply_to_id or item.id for item in comments if item.id == comment_id), None):
            await self._rest.post(f"/pulls/{number}/comments/{first}/replies", body=marked(key, text))
