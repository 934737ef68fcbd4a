"""Issues and their comments, and what people do to them."""

from __future__ import annotations

import mimetypes
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from autodev.app.testing.github import shapes
from autodev.app.testing.github.ci import CiRepository
from autodev.app.testing.github.host import MAINTAINER
from autodev.app.testing.github.refusals import Json, Refusal, invalid, limit_length
from autodev.app.testing.github.shapes import below, ids, stable_id, timestamp

LONGEST_TITLE, LONGEST_BODY, LONGEST_LABEL = 256, 65_536, 50
LABEL_COLOR = "ededed"


def check_text(title: str | None, body: str | None) -> None:
    if title is not None and not title.strip():
        raise invalid("Issue", "title can't be blank", field="title")
    limit_length("Issue", "title", title, LONGEST_TITLE)
    limit_length("Issue", "body", body, LONGEST_BODY)


def check_comment(body: str) -> None:
    if not body.strip():
        raise invalid("IssueComment", "Body cannot be blank", field="body")
    limit_length("IssueComment", "body", body, LONGEST_BODY)


@dataclass(eq=False, repr=False)
class IssueRepository(CiRepository):
    numbered: dict[int, Issue] = field(default_factory=dict)  # Issues and pull requests.
    labels: dict[str, str] = field(default_factory=dict)  # By name in lower case.
    commit_comments: list[Json] = field(default_factory=list)

    @property
    def issues(self) -> list[Issue]:
        return [issue for issue in self.numbered.values() if not (issue.is_pull or issue.deleted or issue.moved_to)]

    def open_issue(
        self,
        title: str,
        body: str | None = None,
        *,
        labels: Sequence[str] = (),
        images: Mapping[str, bytes] | None = None,
        by: str = MAINTAINER,
    ) -> Issue:
        for name, data in (images or {}).items():
            url = self.github.attach(data, mimetypes.guess_type(name)[0] or "application/octet-stream")
            body = f"{body or ''}\n\n![{name}]({url})"
        issue = Issue(**self.new_issue_fields(title, body, by))
        issue.publish(tuple(labels))
        return issue

    def comment_on_commit(self, sha: str, body: str, *, by: str = MAINTAINER) -> Json:
        check_comment(body)
        post = Post(id=self.github.new_id(), author=by, created_at=self.now(), updated_at=self.now())
        links = {"url": f"{self.api_url}/comments/{post.id}", "html_url": f"{self.html_url}/commit/{sha}"}
        comment = ids("CC", post.id) | post.post_json(self) | links | dict.fromkeys(("path", "position", "line"))
        self.commit_comments.append(comment | {"body": body, "commit_id": sha})
        self.emit("commit_comment.created", by, comment=self.commit_comments[-1])
        return self.commit_comments[-1]

    # For the rest of the stand-in

    @abstractmethod
    def find_issue(self, repository: str, number: int) -> Issue | None:
        """What `owner/name#number` refers to, or `#number` if the repository is empty."""

    def new_issue_fields(self, title: str, body: str | None, author: str) -> Json:
        check_text(title, body)
        identity = {"repo": self, "id": self.github.new_id(), "number": len(self.numbered) + 1, "author": author}
        return identity | {"title": title, "body": body or None, "created_at": self.now(), "updated_at": self.now()}

    def label_json(self, name: str) -> Json:
        details = {"name": name, "color": LABEL_COLOR, "default": False, "description": None}
        return ids("LA", stable_id(f"{self.id}/{name}")) | details | {"url": f"{self.api_url}/labels/{quote(name)}"}

    def author_json(self, login: str) -> Json:
        """The association is no guide to permissions: a member who keeps that private shows as a contributor."""
        association = "NONE" if self.role_of(login) in ("none", "read") else "CONTRIBUTOR"
        return {
            "user": self.github.user_json(login),
            "author_association": "OWNER" if login == self.owner else association,
        }


@dataclass(eq=False, kw_only=True)
class Post:
    """What issues and comments have in common."""

    id: int
    author: str
    created_at: float
    updated_at: float
    reacted: dict[tuple[str, str], int] = field(default_factory=dict, repr=False)

    @property
    def reactions(self) -> list[str]:
        return [content for _, content in self.reacted]

    def post_json(self, repo: IssueRepository) -> Json:
        times = {"created_at": timestamp(self.created_at), "updated_at": timestamp(self.updated_at)}
        return repo.author_json(self.author) | times


@dataclass(eq=False, kw_only=True)
class BaseComment(Post):
    """What comments on issues and on diffs have in common."""

    body: str


@dataclass(eq=False, kw_only=True)
class Comment(BaseComment):
    issue: Issue = field(repr=False)
    earlier_bodies: list[str] = field(default_factory=list, repr=False)

    def edit(self, body: str, *, by: str | None = None) -> None:
        check_comment(body)
        if body != self.body:
            self.earlier_bodies.append(self.body)
            self.body, self.updated_at = body, self.issue.repo.now()
            self.emit("edited", by or self.author, changes={"body": {"from": self.earlier_bodies[-1]}})

    def delete(self, *, by: str = MAINTAINER) -> None:
        self.issue.comments.remove(self)
        self.emit("deleted", by)

    def emit(self, action: str, by: str, **details: Any) -> None:
        self.issue.updated_at = self.issue.repo.now()
        self.issue.repo.emit(
            f"issue_comment.{action}", by, issue=self.issue.issue_json(), comment=self.json(), **details
        )

    def json(self) -> Json:
        repo = self.issue.repo
        return {
            **ids("IC", self.id),
            **self.post_json(repo),
            "body": self.body,
            "url": f"{repo.api_url}/issues/comments/{self.id}",
            "html_url": f"{self.issue.html_url}#issuecomment-{self.id}",
            "issue_url": self.issue.issue_url,
            "performed_via_github_app": repo.github.via_app(self.author),
        }


@dataclass
class IssueEvent:
    id: int
    event: str
    actor: str
    at: float
    details: Json


@dataclass(eq=False, kw_only=True)
class Issue(Post):
    repo: IssueRepository = field(repr=False)
    number: int
    title: str
    body: str | None
    closed_at: float | None = None
    state: str = "open"
    state_reason: str | None = None
    labels: list[str] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    events: list[IssueEvent] = field(default_factory=list, repr=False)
    deleted: bool = False
    moved_to: Issue | None = None

    is_pull = False

    @property
    def issue_url(self) -> str:
        return f"{self.repo.api_url}/issues/{self.number}"

    @property
    def html_url(self) -> str:
        return f"{self.repo.html_url}/{'pull' if self.is_pull else 'issues'}/{self.number}"

    def comment(self, body: str, *, by: str = MAINTAINER) -> Comment:
        check_comment(body)
        now = self.repo.now()
        comment = Comment(
            issue=self, id=self.repo.github.new_id(), author=by, body=body, created_at=now, updated_at=now
        )
        self.comments.append(comment)
        comment.emit("created", by)
        return comment

    def edit(self, *, title: str | None = None, body: str | None = None, by: str = MAINTAINER) -> None:
        check_text(title, body)
        changes = {}
        if title is not None and title != self.title:
            self.record("renamed", by, rename={"from": self.title, "to": title})
            changes["title"], self.title = {"from": self.title}, title
        if body is not None and (body or None) != self.body:
            changes["body"], self.body = {"from": self.body or ""}, body or None
        if changes:
            self.emit("edited", by, changes=changes)

    def label(self, *names: str, by: str = MAINTAINER) -> None:
        for name in self._attach(names, by):
            self.emit("labeled", by, label=self.repo.label_json(name))

    def unlabel(self, name: str, *, by: str = MAINTAINER) -> None:
        name = self.repo.labels.get(name.lower(), name)
        if name not in self.labels:
            raise Refusal(404, "Label does not exist")
        self.labels.remove(name)
        self.record("unlabeled", by, label={"name": name, "color": LABEL_COLOR})
        self.emit("unlabeled", by, label=self.repo.label_json(name))

    def close(self, *, by: str = MAINTAINER, reason: str = "completed") -> None:
        if self.state == "open":
            self.state, self.state_reason, self.closed_at = "closed", reason, self.repo.now()
            self.record("closed", by)
            self.emit("closed", by)

    def reopen(self, *, by: str = MAINTAINER) -> None:
        if self.state == "closed":
            self.state, self.state_reason, self.closed_at = "open", "reopened", None
            self.record("reopened", by)
            self.emit("reopened", by)

    def delete(self, *, by: str = MAINTAINER) -> None:
        self.deleted = True
        self.emit("deleted", by)

    def transfer(self, to: IssueRepository, *, by: str = MAINTAINER) -> Issue:
        moved = self.moved_to = Issue(**to.new_issue_fields(self.title, self.body, self.author))
        moved.labels = [name for name in self.labels if name.lower() in to.labels]
        moved.comments, self.comments = self.comments, []
        for comment in moved.comments:
            comment.issue = moved
        to.numbered[moved.number] = moved
        self.emit("transferred", by, changes={"new_issue": moved.issue_json(), "new_repository": to.json()})
        moved.emit("opened", by, changes={"old_issue": self.issue_json(), "old_repository": self.repo.json()})
        return moved

    def publish(self, labels: tuple[str, ...] = ()) -> None:
        """An issue that is opened with labels sends `opened`, already labelled, and then `labeled` for each."""
        attached = self._attach(labels, self.author)
        self.repo.numbered[self.number] = self
        self.emit("opened", self.author)
        for name in attached:
            self.emit("labeled", self.author, label=self.repo.label_json(name))

    def record(self, event: str, by: str, **details: Any) -> None:
        self.events.append(IssueEvent(self.repo.github.new_id(), event, by, self.repo.now(), details))

    def emit(self, action: str, by: str, **details: Any) -> None:
        self.updated_at = self.repo.now()
        self.repo.emit(f"issues.{action}", by, issue=self.issue_json(), **details)

    def issue_json(self) -> Json:
        """The API of issues gives pull requests in this shape too."""
        shown = self._conversation_json() | below(self.issue_url, shapes.ISSUE)
        shown |= {"url": self.issue_url, "repository_url": self.repo.api_url}
        return shown | {"comments": len(self.comments), "state_reason": self.state_reason}

    def _conversation_json(self) -> Json:
        return {
            **ids("PR" if self.is_pull else "I", self.id),
            **self.post_json(self.repo),
            "number": self.number,
            "title": self.title,
            "body": self.body,
            "state": self.state,
            "locked": False,
            "labels": [self.repo.label_json(name) for name in self.labels],
            "assignees": [],
            "closed_at": timestamp(self.closed_at),
            "html_url": self.html_url,
            "comments_url": f"{self.issue_url}/comments",
        }

    def _attach(self, names: tuple[str, ...], by: str) -> list[str]:
        if not all(0 < len(name) <= LONGEST_LABEL for name in names):
            raise invalid("Label", field="name")
        known = dict.fromkeys(self.repo.labels.setdefault(name.lower(), name) for name in names)
        added = [name for name in known if name not in self.labels]
        self.labels += added
        for name in added:
            self.record("labeled", by, label={"name": name, "color": LABEL_COLOR})
        return added
