"""The one writer of the App's comments, replies and reviews.

Each has a key, whose hidden marker lets a retry find what an earlier attempt wrote. A second one with the same key
came from a node that was thought dead, and is withdrawn.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

from autodev.app.core import lease
from autodev.app.github.api import Rest, unless
from autodev.app.github.models import Comment, Identity, Issue, Place, Post
from autodev.app.github.pulls import Pulls
from autodev.app.github.text import cut, marked, marker

Written = TypeVar("Written", bound=Comment | Issue)

REPEATED_REVIEW = "Withdrawn: this repeated an earlier review."
_REACT = "mutation($id: ID!) { addReaction(input: {subjectId: $id, content: EYES}) { clientMutationId } }"


class InlineComment(NamedTuple):
    path: str
    line: int
    body: str
    # If it is about several lines, which end at `line`.
    first_line: int | None = None

    def as_sent(self) -> dict[str, object]:
        several = self.first_line not in (None, self.line)
        start = {"start_line": self.first_line, "start_side": "RIGHT"} if several else {}
        return {"path": self.path, "line": self.line, "side": "RIGHT", "body": cut(self.body), **start}


def with_key(written: Sequence[Written], key: str, app: Identity) -> list[Written]:
    """Those that the App wrote under a key. Anyone can type a marker, so the author counts too."""
    return [each for each in written if each.body.startswith(marker(key)) and each.user.login == app.login]


class Comments:
    def __init__(self, rest: Rest, pulls: Pulls, identity: Callable[[], Awaitable[Identity]]) -> None:
        self._rest = rest
        self._pulls = pulls
        self._identity = identity

    async def on(self, number: int) -> list[Comment]:
        """Everybody's comments in the conversation of an issue or a pull request."""
        return [Comment.model_validate(item) for item in await self._rest.all(f"/issues/{number}/comments")]

    async def once(self, number: int, key: str, text: str) -> int:
        """Write a comment unless one has this key, and return its id."""
        return await self.find(number, key) or await self._create(number, key, text)

    async def keep(self, number: int, key: str, text: str, known_id: int | None) -> int:
        """Edit a comment in place, and return its id. If there is none, or somebody deleted it, write it."""
        if comment_id := known_id or await self.find(number, key):
            with unless(404):
                await self._rest.patch(f"/issues/comments/{comment_id}", body=marked(key, text))
                return comment_id
            return await self.keep(number, key, text, None)
        return await self._create(number, key, text)

    async def amend(self, number: int, key: str, edit: Callable[[str], str]) -> None:
        """Change the text of the comment with this key. One that somebody deleted stays deleted."""
        for comment in with_key(await self.on(number), key, await self._identity())[:1]:
            text = edit(comment.body.removeprefix(marker(key)).lstrip())
            with unless(404):
                await self._rest.patch(f"/issues/comments/{comment.id}", body=marked(key, text))

    async def reply(self, number: int, comment_id: int, key: str, text: str, *, may_exist: bool) -> None:
        """Answer once in the thread of an inline comment. One that was deleted needs no answer."""
        inline = await self._pulls.comments(number)
        first = next((each.in_reply_to_id or each.id for each in inline if each.id == comment_id), None)
        if first and not with_key(inline, key, await self._identity()):
            await self._rest.post(f"/pulls/{number}/comments/{first}/replies", body=marked(key, text))
        if may_exist:
            await self._only_one(await self._pulls.comments(number), key, "/pulls/comments")

    async def review(
        self, number: int, key: str, commit: str, body: str, inline: Sequence[InlineComment], *, may_exist: bool
    ) -> None:
        """Post a review once, always as a comment: nobody can approve their own pull request, and a person decides."""
        if not (may_exist and await self._reviews(number, key)):
            await self._create_review(number, key, commit, body, inline)
        if may_exist:
            await self._withdraw_reviews(number, key, (await self._reviews(number, key))[1:])

    async def answer(self, number: int, post: Post, key: str, text: str) -> None:
        """Reply once, as near to the post as GitHub allows: in its thread, or else in the conversation."""
        if post.place == Place.LINE:
            await self.reply(number, post.id, key, text, may_exist=False)
        else:
            await self.once(number, key, text)

    async def on_commit(self, commit: str, key: str, text: str) -> None:
        """Comment on a commit, unless one of its comments has this key."""
        path = f"/commits/{commit}/comments"
        written = [Comment.model_validate(item) for item in await self._rest.all(path)]
        if not with_key(written, key, await self._identity()):
            await self._rest.post(path, body=marked(key, text))

    async def acknowledge(self, number: int, post: Post) -> None:
        """Show that the post was seen. Only GraphQL can react to a review."""
        paths = {Place.COMMENT: f"/issues/comments/{post.id}", Place.LINE: f"/pulls/comments/{post.id}"}
        with unless(404, 422):
            if post.place == Place.REVIEW:
                await self._rest.graphql(_REACT, id=post.node_id)
            else:
                await self._rest.post(f"{paths.get(post.place, f'/issues/{number}')}/reactions", content="eyes")

    async def _create(self, number: int, key: str, text: str) -> int:
        lease.if_taken_over(lambda: self.find(number, key))
        return int((await self._rest.post(f"/issues/{number}/comments", body=marked(key, text)))["id"])

    async def find(self, number: int, key: str) -> int | None:
        """The id of the comment with this key. If there are several, all but the first are deleted."""
        return await self._only_one(await self.on(number), key, "/issues/comments")

    async def _only_one(self, comments: Sequence[Comment], key: str, path: str) -> int | None:
        """The id of our first comment with this key. Any later one is deleted."""
        ours = with_key(comments, key, await self._identity())
        for duplicate in ours[1:]:
            with unless(404):
                await self._rest.delete(f"{path}/{duplicate.id}")
        return ours[0].id if ours else None

    async def _reviews(self, number: int, key: str) -> list[int]:
        return [review.id for review in with_key(await self._pulls.reviews(number), key, await self._identity())]

    async def _create_review(
        self, number: int, key: str, commit: str, body: str, inline: Sequence[InlineComment]
    ) -> None:
        path = f"/pulls/{number}/reviews"
        comments = [comment.as_sent() for comment in inline]
        with unless(422):  # GitHub's diff can differ from git's, and one line outside it fails the whole review.
            await self._rest.post(path, commit_id=commit, event="COMMENT", body=marked(key, body), comments=comments)
            return
        await self._rest.post(path, event="COMMENT", body=marked(key, "\n\n".join([body, *(at.body for at in inline)])))

    async def _withdraw_reviews(self, number: int, key: str, duplicates: list[int]) -> None:
        """Empty them, since a review cannot be deleted. A comment that somebody has answered stays."""
        inline = await self._pulls.comments(number) if duplicates else []
        answered = {comment.in_reply_to_id for comment in inline}
        for comment in inline:
            if comment.pull_request_review_id in duplicates and comment.id not in answered:
                with unless(404):
                    await self._rest.delete(f"/pulls/comments/{comment.id}")
        for review in duplicates:  # Last, since it takes away the marker by which a retry finds the review.
            await self._rest.put(f"/pulls/{number}/reviews/{review}", body=marked(f"withdrawn:{key}", REPEATED_REVIEW))
