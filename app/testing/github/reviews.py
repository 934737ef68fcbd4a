"""Reviews, and comments that are pinned to lines of a pull request's diff."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from autodev.app.testing.github import render
from autodev.app.testing.github.accounts import MAINTAINER
from autodev.app.testing.github.git import DiffLine, FileDiff
from autodev.app.testing.github.issues import LONGEST_BODY, Remark, check_comment
from autodev.app.testing.github.refusals import Json, unprocessable

if TYPE_CHECKING:
    from autodev.app.testing.github.pulls import Pull


@dataclass(eq=False, kw_only=True)
class Review:
    pull: Pull = field(repr=False)
    id: int
    author: str
    state: str
    body: str
    commit_id: str
    submitted_at: float
    comments: list[ReviewComment] = field(default_factory=list)

    def dismiss(self, *, by: str = MAINTAINER) -> None:
        self.state = "DISMISSED"
        self._emit("dismissed", by)

    def publish(self) -> None:
        self.pull.reviews.append(self)
        if self.state == "PENDING":
            return
        self._emit("submitted", self.author)
        for comment in self.comments:
            subjects = {"comment": render.review_comment(comment), "pull_request": render.pull_summary(self.pull)}
            self.pull.repo.emit("pull_request_review_comment.created", self.author, **subjects)

    def _emit(self, action: str, by: str) -> None:
        self.pull.updated_at = self.pull.repo.now()
        # Unlike the API, webhooks give the state in lower case and an empty body as null.
        review = render.review(self) | {"state": self.state.lower(), "body": self.body or None}
        self.pull.repo.emit(
            f"pull_request_review.{action}", by, review=review, pull_request=render.pull_summary(self.pull)
        )


@dataclass(eq=False, kw_only=True)
class ReviewComment(Remark):
    review: Review = field(repr=False)
    path: str
    line: int
    side: str
    start_line: int | None
    position: int
    diff_hunk: str = field(repr=False)
    commit_id: str
    in_reply_to: int | None = None

    @property
    def replies(self) -> list[ReviewComment]:
        return [comment for comment in self.review.pull.review_comments if comment.in_reply_to == self.id]

    @property
    def outdated(self) -> bool:
        pull = self.review.pull
        then, now = (pull.repo.read_bytes(sha, self.path) or b"" for sha in (self.commit_id, pull.head_sha))
        return then.split(b"\n")[self.line - 1 : self.line] != now.split(b"\n")[self.line - 1 : self.line]

    def reply(self, body: str, *, by: str = MAINTAINER) -> ReviewComment:
        """GitHub wraps each reply in a review of its own, with no body."""
        check_comment(body)
        review = draft_review(self.review.pull, "COMMENTED", "", [], by)
        reply = replace(self, review=review, id=review.pull.repo.github.new_id(), author=by, body=body, reacted={})
        reply.in_reply_to = self.in_reply_to or self.id
        reply.created_at = reply.updated_at = review.submitted_at
        review.comments.append(reply)
        review.publish()
        return reply


def draft_review(
    pull: Pull, state: str, body: str, comments: Sequence[Json], by: str, commit_id: str | None = None
) -> Review:
    """A review that has passed GitHub's checks. One bad comment refuses the whole of it."""
    if by == pull.author and state in ("APPROVED", "CHANGES_REQUESTED"):
        verb = "approve" if state == "APPROVED" else "request changes on"
        raise unprocessable(f"Review Can not {verb} your own pull request")
    if any(review.author == by and review.state == "PENDING" for review in pull.reviews):
        raise unprocessable("User can only have one pending review per pull request")
    if any(len(text) > LONGEST_BODY for text in (body, *(comment["body"] for comment in comments))):
        raise unprocessable(f"Body is too long (maximum is {LONGEST_BODY} characters)")
    if commit_id and commit_id not in pull.repo.objects.commits:
        raise unprocessable("The commitOID is not part of the pull request")
    review = Review(
        pull=pull,
        id=pull.repo.github.new_id(),
        author=by,
        state=state,
        body=body,
        commit_id=commit_id or pull.head_sha,
        submitted_at=pull.repo.now(),
    )
    review.comments = [_pin(review, comment) for comment in comments]
    return review


def _pin(review: Review, comment: Json) -> ReviewComment:
    repo = review.pull.repo
    files = repo.git.diff(review.pull.base_sha, review.commit_id)
    if not (file := next((file for file in files if file.path == comment["path"]), None)):
        raise unprocessable("Path could not be resolved")
    side = comment.get("side", "RIGHT")
    end = _locate(file, side, comment.get("line"), comment.get("position"))
    if "start_line" in comment:
        start = _locate(file, comment.get("start_side") or side, comment["start_line"])
        if start.hunk != end.hunk or start.position >= end.position:
            raise unprocessable("Pull request review thread start line must precede the end line in the same hunk")
    return ReviewComment(
        review=review,
        id=repo.github.new_id(),
        author=review.author,
        body=comment["body"],
        created_at=review.submitted_at,
        updated_at=review.submitted_at,
        path=file.path,
        line=comment.get("line") or end.right or end.left or 0,
        side=side if end.right else "LEFT",
        start_line=comment.get("start_line"),
        position=end.position,
        diff_hunk="\n".join(file.patch.split("\n")[end.hunk : end.position + 1]),
        commit_id=review.commit_id,
    )


def _locate(file: FileDiff, side: str, number: int | None, position: int | None = None) -> DiffLine:
    for line in file.lines():
        if line.position == position or (number and number == (line.left if side == "LEFT" else line.right)):
            return line
    raise unprocessable("Line could not be resolved")
