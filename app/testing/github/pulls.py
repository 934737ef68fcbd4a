"""Pull requests, from opening to the merge queue and the merge."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from autodev.app.testing.github import shapes
from autodev.app.testing.github.checks import WorkflowRun
from autodev.app.testing.github.contents import GitRepository
from autodev.app.testing.github.git import FileDiff
from autodev.app.testing.github.host import MAINTAINER
from autodev.app.testing.github.issues import IssueRepository
from autodev.app.testing.github.objects import Commit, Files
from autodev.app.testing.github.refusals import Json, Refusal, invalid
from autodev.app.testing.github.reviews import Reviewable
from autodev.app.testing.github.shapes import below, hypermedia, ids, stable_id, timestamp

CLOSING = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+([\w.-]+/[\w.-]+)?#(\d+)\b", re.IGNORECASE)
CODE = re.compile(r"```.*?```|`[^`\n]*`|<!--.*?-->", re.DOTALL)
MERGE = {"merge_method": "merge", "commit_title": "", "commit_message": ""}
QUEUE_BOT = "github-merge-queue[bot]"


@dataclass(eq=False, kw_only=True)
class Pull(Reviewable):
    head_repo: IssueRepository = field(repr=False)
    head: str
    base: str
    draft: bool = False
    merged_by: str | None = None
    merge_commit_sha: str | None = None
    in_merge_queue: bool = False
    auto_merge: bool = False
    requested_teams: list[str] = field(default_factory=list)
    mergeable_known_for: tuple[str, str] | None = field(default=None, repr=False)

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

    def push(self, files: Files, message: str = "Change files", *, by: str = MAINTAINER) -> Commit:
        return self.head_repo.push(self.head, files, message, by=by)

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
                if (issue := self.repo.find_issue(name, int(number))) and not (issue.deleted or issue.moved_to):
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

    def eject(self, log: str = "") -> WorkflowRun:
        """Fail the merge queue's own run, which is on a commit and a branch that are not the pull request's."""
        branch = f"gh-readonly-queue/{self.base}/pr-{self.number}-{self.base_tip}"
        sha = self._merge_commit("merge", QUEUE_BOT).sha
        run = self.repo.add_run(sha, "CI", {"test": "failure"}, log=log, event="merge_group", branch=branch)
        self.dequeue("CI_FAILURE", by=QUEUE_BOT)
        return run

    def follow_head(self) -> None:
        self.head_sha, self.base_sha = self.head_repo.branches[self.head], self.base_tip
        self.repo.git.write_pull_ref(self.number, self.head_sha)

    def emit(self, action: str, by: str, **details: Any) -> None:
        self.updated_at = self.repo.now()
        self.repo.emit(f"pull_request.{action}", by, number=self.number, pull_request=self.json(), **details)
        for workflow in self.repo.workflows:
            if workflow.runs_on(action) and not self.conflicts:
                workflow.trigger(self.head_sha, self.head, draft=self.draft)

    def issue_json(self) -> Json:
        links = {"url": self.pull_url, "html_url": self.html_url} | below(self.html_url, shapes.PULL_PAGE)
        return super().issue_json() | {"state_reason": None, "pull_request": links}

    def short_json(self) -> Json:
        links = {
            "issue": self.issue_url,
            "comments": f"{self.issue_url}/comments",
            "commits": f"{self.pull_url}/commits",
            "review_comments": f"{self.pull_url}/comments",
            "review_comment": f"{self.repo.api_url}/pulls/comments{{/number}}",
            "statuses": f"{self.repo.api_url}/statuses/{self.head_sha}",
        }
        return self._conversation_json() | {
            "url": self.pull_url,
            **below("", links),
            **below(self.html_url, shapes.PULL_PAGE),
            **hypermedia(self=self.pull_url, html=self.html_url, **links),
            "head": _branch_json(self.head_repo, self.head, self.head_sha),
            "base": _branch_json(self.repo, self.base, self.base_sha),
            "draft": self.draft,
            "merged_at": timestamp(self.closed_at) if self.merged else None,
            "merge_commit_sha": self.merge_commit_sha,
            "requested_reviewers": [self.repo.github.user_json(login) for login in self.requested_reviewers],
            "requested_teams": [team_json(self.repo, slug) for slug in self.requested_teams],
            "auto_merge": {"enabled_by": self.repo.github.user_json(MAINTAINER), **MERGE} if self.auto_merge else None,
        }

    def json(self) -> Json:
        known = self.state == "open" and self.mergeable_known_for == (self.base_tip, self.head_sha)
        return self.short_json() | {
            "merged": self.merged,
            "merged_by": self.repo.github.user_or_null(self.merged_by),
            "mergeable": not self.conflicts if known else None,
            "mergeable_state": ("dirty" if self.conflicts else "clean") if known else "unknown",
            "maintainer_can_modify": False,
            "comments": len(self.comments),
            "review_comments": len(self.review_comments),
            "commits": len(self.commits),
        }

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


def _branch_json(repo: GitRepository, name: str, sha: str) -> Json:
    shown = repo.json() if repo in repo.github.repositories else None
    return {
        "label": f"{repo.owner}:{name}",
        "ref": name,
        "sha": sha,
        "repo": shown,
        "user": repo.github.user_json(repo.owner),
    }


def team_json(repo: GitRepository, slug: str) -> Json:
    github = repo.github
    url = f"{github.api_url}/organizations/{github.account(repo.owner).id}/team/{stable_id(slug)}"
    shown = {"slug": slug, "name": slug, "url": url, "html_url": f"{github.url}/orgs/{repo.owner}/teams/{slug}"}
    return ids("T", stable_id(slug)) | shown | below(url, shapes.TEAM)


def check_new_pull(repo: IssueRepository, base: str, head_repo: GitRepository, head: str) -> None:
    if base not in repo.branches:
        raise invalid("PullRequest", field="base")
    if head not in head_repo.branches:
        raise invalid("PullRequest", field="head")
    pulls = (pull for pull in repo.numbered.values() if isinstance(pull, Pull) and pull.state == "open")
    if any((pull.base, pull.head_repo, pull.head) == (base, head_repo, head) for pull in pulls):
        raise invalid("PullRequest", f"A pull request already exists for {head_repo.owner}:{head}.")
    fork_point = repo.objects.merge_base(repo.branches[base], head_repo.branches[head])
    if fork_point is None:
        raise invalid("PullRequest", f"The {head} branch has no history in common with {base}")
    if fork_point == head_repo.branches[head]:
        raise invalid("PullRequest", f"No commits between {base} and {head}")
