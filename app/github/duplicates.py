"""Withdrawing a second review or reply, which a node that was thought dead may have posted."""

from typing import TYPE_CHECKING

from autodev.app.github.issues import unless
from autodev.app.github.text import marked

if TYPE_CHECKING:
    from autodev.app.github.repository import Repository

REPEATED_REVIEW = "Withdrawn: this repeated an earlier review."


async def withdraw_reviews(repo: "Repository", number: int, key: str) -> None:
    """A review cannot be deleted, so it is emptied. A comment of it that somebody has answered stays."""
    strays = [review.id for review in await repo.pulls.reviews(number) if await repo.is_ours(review, key)][1:]
    comments = await repo.pulls.comments(number) if strays else []
    answered = {comment.in_reply_to_id for comment in comments}
    for comment in comments:
        if comment.pull_request_review_id in strays and comment.id not in answered:
            await _delete(repo, comment.id)
    for stray in strays:  # Last, since it takes away the marker by which a retry finds the review.
        await repo.rest.put(f"/pulls/{number}/reviews/{stray}", body=marked(f"withdrawn:{key}", REPEATED_REVIEW))


async def withdraw_replies(repo: "Repository", number: int, key: str) -> None:
    for stray in [comment.id for comment in await repo.pulls.comments(number) if await repo.is_ours(comment, key)][1:]:
        await _delete(repo, stray)


async def _delete(repo: "Repository", comment_id: int) -> None:
    with unless(404):
        await repo.rest.delete(f"/pulls/comments/{comment_id}")
