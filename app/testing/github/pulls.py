"""Pull requests, from opening to the merge queue and the merge."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from autodev.app.testing.github import render
from autodev.app.testing.github.accounts import MAINTAINER
from autodev.app.testing.github.git import FileDiff
from autodev.app.testing.github.issues import Issue
from autodev.app.testing.github.objects import Commit, Files
from autodev.app.testing.github.refusals import Refusal, invalid
from autodev.app.testing.github.reviews import Review, ReviewComment, draft_review

if TYPE_CHECKING:
    from autodev.app.testing.github.actions import WorkflowRun
    from autodev.app.testing.github.repository import Repository

Inline = Sequence[tuple[str, int, str]]  # Path, line and text.
CLOSING = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+([\w.-]+/[\w.-]+)?#(\d+)\b", re.IGNORECASE)
CODE = re.compile(r"```.*?```|`[^`\n]*`|<!--.*?-->", re.DOTALL)
QUEUE_BOT = "github-merge-queue[bot]"


@dataclass(eq=False, kw_only=True)
class Pull(Issue):
    head_repo: Repository = field(repr=False)
    head: str
    head_sha: str
    base: str
    base_sha: str  # As on GitHub, it follows the base branch only when the head moves.
    draft: bool = False
    merged_by: str | None = None
    merge_commit_sha: str | None = None
    in_merge_queue: bool = False
    reviews: list[Review] = field(default_factory=list)
    requested_reviewers: list[str] = field(default_factory=list)
    requested_teams: list[str] = field(default_factory=list)
    mergeable_known_for: tuple[str, str] | None = field(default=None, repr=False)

    is_pull = True

    @property
    def merged(self) -> bool:
        return self.merged_by is not None

    @property
    def base_tip(self) -> str:
        return self.repo.branches.get(self.base, self.base_sha)

    @property
    def conflicts(self) -> bool:
        return self.repo.git.merge(self.base_tip, self.head_sha) is None

    @property
    def commits(self) -> list[Commit]:
        return self.repo.objects.between(self.base_sha, self.head_sha)

    @property
    def files(self) -> list[FileDiff]:
        return self.repo.git.diff(self.base_sha, self.head_sha)

    @property
    def review_comments(self) -> list[ReviewComment]:
        return [comment for review in self.reviews for comment in review.comments]

    def push(self, files: Files, message: str = "Change files", *, by: str = MAINTAINER) -> Commit:
        return self.head_repo.push(self.head, files, message, by=by)

    def approve(self, body: str = "", *, by: str = MAINTAINER) -> Review:
        return self.review(body, state="APPROVED", by=by)

    def request_changes(self, body: str = "", comments: Inline = (), *, by: str = MAINTAINER) -> Review:
        return self.review(body, comments, state="CHANGES_REQUESTED", by=by)

    def review(
        self, body: str = "", comments: Inline = (), *, state: str = "COMMENTED", by: str = MAINTAINER
    ) -> Review:
        inline = [{"path": path, "line": line, "body": text} for path, line, text in comments]
        review = draft_review(self, state, body, inline, by)
        self.requested_reviewers = [login for login in self.requested_reviewers if login != by]
        review.publish()
        return review

    def mark_ready(self, *, by: str = MAINTAINER) -> None:
        if self.draft:
            self.draft = False
            self.record("ready_for_review", by)
            self.emit("ready_for_review", by)

    def convert_to_draft(self, *, by: str = MAINTAINER) -> None:
        if not self.draft:
            self.draft = True
            self.record("convert_to_draft", by)
            self.emit("converted_to_draft", by)

    def close(self, *, by: str = MAINTAINER, reason: str = "completed") -> None:
        self.dequeue("MERGE" if self.merged else "MANUAL", by=by)
        super().close(by=by, reason=reason)

    def reopen(self, *, by: str = MAINTAINER) -> None:
        if self.merged or self.head not in self.head_repo.branches:
            raise invalid("PullRequest", f"state cannot be changed. The {self.head} branch was merged or deleted.")
        self.follow_head()
        super().reopen(by=by)

    def merge(self, method: Literal["merge", "squash", "rebase"] = "merge", *, by: str = MAINTAINER) -> Commit:
        """Merge as an administrator can, whatever the checks say, and close the issues that it names."""
        commit = self._merge_commit(method, by)
        messages = [commit.message for commit in self.commits]
        self.merged_by, self.merge_commit_sha = by, commit.sha
        self.record("merged", by, commit_id=commit.sha)
        self.close(by=by)
        self.repo.move_branch(self.base, commit.sha, by=by)
        if self.base == self.repo.default_branch:
            for name, number in CLOSING.findall("\n".join([CODE.sub("", self.body or ""), *messages])):
                repo = self.repo.github.find_repository(name) if name else self.repo
                if repo and (issue := repo.numbered.get(int(number))) and not (issue.deleted or issue.moved_to):
                    issue.close(by=by)
        return commit

    def enqueue(self, *, by: str = MAINTAINER) -> None:
        self.in_merge_queue = True
        self.record("added_to_merge_queue", by)
        self.emit("enqueued", by)

    def dequeue(self, reason: str = "MANUAL", *, by: str = MAINTAINER) -> None:
        if self.in_merge_queue:
            self.in_merge_queue = False
            self.record("removed_from_merge_queue", by)
            self.emit("dequeued", by, reason=reason)

    def eject(self, log: str = "", *, workflow: str = "CI", job: str = "test") -> WorkflowRun:
        """Fail the merge queue's own run, which is on a commit and a branch that are not the pull request's."""
        branch = f"gh-readonly-queue/{self.base}/pr-{self.number}-{self.base_tip}"
        sha = self._merge_commit("merge", QUEUE_BOT).sha
        run = self.repo.add_run(sha, workflow, {job: "failure"}, log=log, event="merge_group", branch=branch)
        self.dequeue("CI_FAILURE", by=QUEUE_BOT)
        return run

    def follow_head(self) -> None:
        self.head_sha, self.base_sha = self.head_repo.branches[self.head], self.base_tip
        self.repo.git.write_ref(f"refs/pull/{self.number}/head", self.head_sha)

    def emit(self, action: str, by: str, **details: Any) -> None:
        self.updated_at = self.repo.now()
        self.repo.emit(f"pull_request.{action}", by, number=self.number, pull_request=render.pull(self), **details)
        for workflow in self.repo.workflows:
            workflow.notice(self, action)

    def _merge_commit(self, method: str, by: str) -> Commit:
        tree = self.repo.git.merge(self.base_tip, self.head_sha)
        if not tree or self.draft or self.state != "open":
            raise Refusal(405, "Pull Request is still a draft" if self.draft else "Pull Request is not mergeable")
        if method == "rebase":
            return self._rebase()
        if method == "squash":
            return self.repo.signed_commit(tree, [self.base_tip], f"{self.title} (#{self.number})", self.author)
        message = f"Merge pull request #{self.number} from {self.head_repo.owner}/{self.head}\n\n{self.title}"
        return self.repo.signed_commit(tree, [self.base_tip, self.head_sha], message, by)

    def _rebase(self) -> Commit:
        """A copy of each commit, on top of the base."""
        objects, tip = self.repo.objects, self.base_tip
        for commit in self.commits:
            tree = self.repo.git.merge(self.base_tip, commit.sha)
            assert tree
            tip = self.repo.signed_commit(tree, [tip], commit.message, self.author).sha
        return objects.commits[tip]


def check_new_pull(repo: Repository, base: str, head_repo: Repository, head: str) -> None:
    if base not in repo.branches:
        raise invalid("PullRequest", field="base")
    if head not in head_repo.branches:
        raise invalid("PullRequest", field="head")
    if any(pull.repo is repo and pull.base == base for pull in head_repo.open_pulls_from(head)):
        raise invalid("PullRequest", f"A pull request already exists for {head_repo.owner}:{head}.")
    fork_point = repo.objects.merge_base(repo.branches[base], head_repo.branches[head])
    if fork_point is None:
        raise invalid("PullRequest", f"The {head} branch has no history in common with {base}")
    if fork_point == head_repo.branches[head]:
        raise invalid("PullRequest", f"No commits between {base} and {head}")
