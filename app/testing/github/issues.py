"""Issues and their comments, and what people do to them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from autodev.app.testing.github import render
from autodev.app.testing.github.accounts import MAINTAINER
from autodev.app.testing.github.refusals import Json, Refusal, invalid, limit_length

if TYPE_CHECKING:
    from autodev.app.testing.github.repository import Repository

LONGEST_TITLE, LONGEST_BODY, LONGEST_LABEL = 256, 65_536, 50


def check_text(title: str | None, body: str | None) -> None:
    if title is not None and not title.strip():
        raise invalid("Issue", "title can't be blank", field="title")
    limit_length("Issue", "title", title, LONGEST_TITLE)
    limit_length("Issue", "body", body, LONGEST_BODY)


def check_comment(body: str) -> None:
    if not body.strip():
        raise invalid("IssueComment", "Body cannot be blank", field="body")
    limit_length("IssueComment", "body", body, LONGEST_BODY)


@dataclass(eq=False, kw_only=True)
class Remark:
    """What comments on issues and on diffs have in common."""

    id: int
    author: str
    body: str
    created_at: float
    updated_at: float
    reacted: dict[tuple[str, str], int] = field(default_factory=dict, repr=False)

    @property
    def reactions(self) -> list[str]:
        return [content for _, content in self.reacted]


@dataclass(eq=False, kw_only=True)
class Comment(Remark):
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
        subjects = {"issue": render.issue(self.issue), "comment": render.comment(self)}
        self.issue.repo.emit(f"issue_comment.{action}", by, **subjects, **details)


@dataclass
class IssueEvent:
    id: int
    event: str
    actor: str
    at: float
    details: Json


@dataclass(eq=False, kw_only=True)
class Issue:
    repo: Repository = field(repr=False)
    id: int
    number: int
    title: str
    body: str | None
    author: str
    created_at: float
    updated_at: float
    closed_at: float | None = None
    state: str = "open"
    state_reason: str | None = None
    labels: list[str] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    events: list[IssueEvent] = field(default_factory=list, repr=False)
    deleted: bool = False
    moved_to: Issue | None = None

    is_pull = False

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
            self.emit("labeled", by, label=render.label(self.repo, name))

    def unlabel(self, name: str, *, by: str = MAINTAINER) -> None:
        name = self.repo.labels.get(name.lower(), name)
        if name not in self.labels:
            raise Refusal(404, "Label does not exist")
        self.labels.remove(name)
        self.record("unlabeled", by, label={"name": name, "color": render.LABEL_COLOR})
        self.emit("unlabeled", by, label=render.label(self.repo, name))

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

    def transfer(self, to: Repository, *, by: str = MAINTAINER) -> Issue:
        moved = self.moved_to = Issue(**to.new_issue_fields(self.title, self.body, self.author))
        moved.labels = [name for name in self.labels if name.lower() in to.labels]
        moved.comments, self.comments = self.comments, []
        for comment in moved.comments:
            comment.issue = moved
        to.numbered[moved.number] = moved
        self.emit(
            "transferred", by, changes={"new_issue": render.issue(moved), "new_repository": render.repository(to)}
        )
        moved.emit(
            "opened", by, changes={"old_issue": render.issue(self), "old_repository": render.repository(self.repo)}
        )
        return moved

    def publish(self, labels: tuple[str, ...] = ()) -> None:
        """An issue that is opened with labels sends `opened`, already labelled, and then `labeled` for each."""
        attached = self._attach(labels, self.author)
        self.repo.numbered[self.number] = self
        self.emit("opened", self.author)
        for name in attached:
            self.emit("labeled", self.author, label=render.label(self.repo, name))

    def record(self, event: str, by: str, **details: Any) -> None:
        self.events.append(IssueEvent(self.repo.github.new_id(), event, by, self.repo.now(), details))

    def emit(self, action: str, by: str, **details: Any) -> None:
        self.updated_at = self.repo.now()
        self.repo.emit(f"issues.{action}", by, issue=render.issue(self), **details)

    def _attach(self, names: tuple[str, ...], by: str) -> list[str]:
        if not all(0 < len(name) <= LONGEST_LABEL for name in names):
            raise invalid("Label", field="name")
        known = dict.fromkeys(self.repo.labels.setdefault(name.lower(), name) for name in names)
        added = [name for name in known if name not in self.labels]
        self.labels += added
        for name in added:
            self.record("labeled", by, label={"name": name, "color": render.LABEL_COLOR})
        return added
