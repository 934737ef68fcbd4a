"""Reviews, and comments that are pinned to lines of a pull request's diff."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from autodev.app.testing.github.git import DiffLine, FileDiff
from autodev.app.testing.github.host import MAINTAINER
from autodev.app.testing.github.issues import LONGEST_BODY, BaseComment, Issue, check_comment
from autodev.app.testing.github.refusals import Json, unprocessable
from autodev.app.testing.github.shapes import hypermedia, ids, timestamp

Inline = Sequence[tuple[str, int | tuple[int, int], str]]  # Path, line or range of lines, and text.


@dataclass(eq=False, kw_only=True)
class Reviewable(Issue, ABC):
    """The part of a pull request that reviews are about."""

    head_sha: str = ""
    base_sha: str = ""  # As on GitHub, it follows the base branch only when the head moves.
    reviews: list[Review] = field(default_factory=list)
    requested_reviewers: list[str] = field(default_factory=list)

    is_pull = True

    @property
    def pull_url(self) -> str:
        return f"{self.repo.api_url}/pulls/{self.number}"

    @property
    def review_comments(self) -> list[ReviewComment]:
        return [comment for review in self.reviews for comment in review.comments]

    def approve(self, body: str = "", *, by: str = MAINTAINER) -> Review:
        return self.review(body, state="APPROVED", by=by)

    def request_changes(self, body: str = "", comments: Inline = (), *, by: str = MAINTAINER) -> Review:
        return self.review(body, comments, state="CHANGES_REQUESTED", by=by)

    def review(
        self, body: str = "", comments: Inline = (), *, state: str = "COMMENTED", by: str = MAINTAINER
    ) -> Review:
        inline = [
            {"path": path, "body": text}
            | ({"line": at} if isinstance(at, int) else {"start_line": at[0], "line": at[1]})
            for path, at, text in comments
        ]
        review = draft_review(self, state, body, inline, by)
        self.requested_reviewers = [login for login in self.requested_reviewers if login != by]
        review.publish()
        return review

    @abstractmethod
    def short_json(self) -> Json:
        """As in lists of pull requests, and in the webhooks of reviews."""


@dataclass(eq=False, kw_only=True)
class Review:
    pull: Reviewable = field(repr=False)
    id: int
    author: str
    state: str
    body: str
    commit_id: str
    submitted_at: float
    comments: list[ReviewComment] = field(default_factory=list)
    reactions: list[str] = field(default_factory=list)

    def edit(self, body: str) -> None:
        before, self.body = self.body, body
        self._emit("edited", self.author, changes={"body": {"from": before}})

    def dismiss(self, *, by: str = MAINTAINER) -> None:
        self.state = "DISMISSED"
        self._emit("dismissed", by)

    def publish(self) -> None:
        self.pull.reviews.append(self)
        if self.state == "PENDING":
            return
        self._emit("submitted", self.author)
        for comment in self.comments:
            subjects = {"comment": comment.json(), "pull_request": self.pull.short_json()}
            self.pull.repo.emit("pull_request_review_comment.created", self.author, **subjects)

    def json(self) -> Json:
        repo, html = self.pull.repo, f"{self.pull.html_url}#pullrequestreview-{self.id}"
        return {
            **ids("PRR", self.id),
            **repo.author_json(self.author),
            "user": repo.github.user_or_null(self.author),
            "body": self.body,
            "state": self.state,
            "commit_id": self.commit_id,
            "html_url": html,
            "pull_request_url": self.pull.pull_url,
            **hypermedia(html=html, pull_request=self.pull.pull_url),
            **({} if self.state == "PENDING" else {"submitted_at": timestamp(self.submitted_at)}),
        }

    def _emit(self, action: str, by: str, **details: Json) -> None:
        self.pull.updated_at = self.pull.repo.now()
        # Unlike the API, webhooks give the state in lower case and an empty body as null.
        review = self.json() | {"state": self.state.lower(), "body": self.body or None}
        subjects = {"review": review, "pull_request": self.pull.short_json()}
        self.pull.repo.emit(f"pull_request_review.{action}", by, **subjects, **details)


@dataclass(eq=False, kw_only=True)
class ReviewComment(BaseComment):
    review: Review = field(repr=False)
    path: str
    line: int
    side: str
    start_line: int | None
    position: int
    diff_hunk: str = field(repr=False)
    commit_id: str
    in_reply_to: int | None = None
    resolved: bool = False  # Of the thread that it begins.

    @property
    def replies(self) -> list[ReviewComment]:
        return [comment for comment in self.review.pull.review_comments if comment.in_reply_to == self.id]

    @property
    def outdated(self) -> bool:
        pull = self.review.pull
        then, now = (pull.repo.read_bytes(sha, self.path) or b"" for sha in (self.commit_id, pull.head_sha))
        return then.split(b"\n")[self.line - 1 : self.line] != now.split(b"\n")[self.line - 1 : self.line]

    def edit(self, body: str) -> None:
        check_comment(body)
        pull, changes = self.review.pull, {"body": {"from": self.body}}
        self.body, self.updated_at = body, pull.repo.now()
        subjects = {"comment": self.json(), "pull_request": pull.short_json()}
        pull.repo.emit("pull_request_review_comment.edited", self.author, changes=changes, **subjects)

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

    def position_json(self) -> Json:
        """The older shape, without line numbers, in which the comments of one review are listed."""
        pull = self.review.pull
        url, html = f"{pull.repo.api_url}/pulls/comments/{self.id}", f"{pull.html_url}#discussion_r{self.id}"
        return {
            **ids("PRRC", self.id),
            **self.post_json(pull.repo),
            "user": pull.repo.github.user_or_null(self.author),
            "body": self.body,
            "url": url,
            "html_url": html,
            "pull_request_url": pull.pull_url,
            **hypermedia(self=url, html=html, pull_request=pull.pull_url),
            "pull_request_review_id": self.review.id,
            "path": self.path,
            "diff_hunk": self.diff_hunk,
            "position": self.position,
            "original_position": self.position,
            "commit_id": self.commit_id if self.outdated else pull.head_sha,
            "original_commit_id": self.commit_id,
            **({"in_reply_to_id": self.in_reply_to} if self.in_reply_to else {}),
        }

    def json(self) -> Json:
        return self.position_json() | {
            "line": None if self.outdated else self.line,
            "original_line": self.line,
            "side": self.side,
            "start_line": None if self.outdated else self.start_line,
            "original_start_line": self.start_line,
            "subject_type": "line",
        }


def draft_review(
    pull: Reviewable, state: str, body: str, comments: Sequence[Json], by: str, commit_id: str | None = None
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
