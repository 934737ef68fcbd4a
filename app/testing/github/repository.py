"""A repository: its state, and what people and other Apps do in it."""

from __future__ import annotations

import mimetypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from autodev.app.testing.github import render, render_ci
from autodev.app.testing.github.accounts import MAINTAINER, Installation, allows
from autodev.app.testing.github.actions import Job, Workflow, WorkflowRun, open_run
from autodev.app.testing.github.checks import CheckRun, CheckSuite, Status
from autodev.app.testing.github.git import Git
from autodev.app.testing.github.issues import Issue, check_text
from autodev.app.testing.github.objects import Commit, Files, Identity, Objects
from autodev.app.testing.github.pulls import Pull, check_new_pull
from autodev.app.testing.github.refusals import Json, Refusal
from autodev.app.testing.github.rules import QUEUED, Ruleset

if TYPE_CHECKING:
    from autodev.app.testing.github.server import FakeGitHub

ROLES = ("none", "read", "triage", "write", "maintain", "admin")
NO_COMMIT = "0" * 40


@dataclass(eq=False, repr=False)
class Repository:
    github: FakeGitHub
    id: int
    owner: str
    name: str
    git: Git
    private: bool
    created_at: float
    parent: Repository | None = None
    installation: Installation | None = None
    archived: bool = False
    former_names: list[str] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=lambda: {MAINTAINER: "write"})
    branches: dict[str, str] = field(default_factory=dict)
    numbered: dict[int, Issue] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)  # By name in lower case.
    rulesets: list[Ruleset] = field(default_factory=list)
    protections: dict[str, list[str]] = field(default_factory=dict)  # Classic protection: required checks by branch.
    reviewed: set[str] = field(default_factory=set)  # The branches whose classic protection requires a review.
    default_token: str = "read"  # What a workflow's token may do if it asks for nothing: `read` or `write`.
    idle_apps: list[str] = field(default_factory=lambda: ["idle-app"])  # Each gets a suite that stays queued.
    suites: list[CheckSuite] = field(default_factory=list)
    check_runs: list[CheckRun] = field(default_factory=list)
    statuses: list[Status] = field(default_factory=list)
    workflows: list[Workflow] = field(default_factory=list)
    workflow_runs: list[WorkflowRun] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"Repository({self.full_name})"

    @property
    def default_branch(self) -> str:
        return self.git.default_branch

    @default_branch.setter
    def default_branch(self, branch: str) -> None:
        self.git.set_default(branch)

    @property
    def full_name(self) -> str:
        return f"{self.owner}/{self.name}"

    @property
    def clone_url(self) -> str:
        return f"{self.github.url}/{self.full_name}.git"

    @property
    def objects(self) -> Objects:
        return self.git.objects

    @property
    def issues(self) -> list[Issue]:
        return [issue for issue in self.numbered.values() if not (issue.is_pull or issue.deleted or issue.moved_to)]

    @property
    def pulls(self) -> list[Pull]:
        return [pull for pull in self.numbered.values() if isinstance(pull, Pull)]

    # Contents

    def resolve(self, ref: str) -> Commit:
        name = ref.removeprefix("refs/").removeprefix("heads/")
        sha = self.branches.get(self.default_branch if ref == "HEAD" else name, ref)
        if name.startswith("pull/"):
            sha = next((pull.head_sha for pull in self.pulls if name == f"pull/{pull.number}/head"), sha)
        if 7 <= len(sha) < 40 and len(full := [known for known in self.objects.commits if known.startswith(sha)]) == 1:
            [sha] = full
        if sha not in self.objects.commits:
            raise Refusal(404, f"No commit found for the ref {ref}")
        return self.objects.commits[sha]

    def read_bytes(self, ref: str, path: str) -> bytes | None:
        entry = self.objects.find(self.resolve(ref).tree, path)
        return self.objects.blobs.get(entry.sha) if entry else None

    def read(self, ref: str, path: str) -> str | None:
        data = self.read_bytes(ref, path)
        return None if data is None else data.decode()

    def modes(self, ref: str) -> dict[str, str]:
        """The mode of every file, by path."""
        return {path: entry.mode for path, entry in self.objects.changes(None, self.resolve(ref).tree).items() if entry}

    def log(self, ref: str = "HEAD") -> list[Commit]:
        """Newest first."""
        return self.objects.between(None, self.resolve(ref).sha)[::-1]

    def push(
        self, branch: str, files: Files, message: str = "Change files", *, onto: str | None = None, by: str = MAINTAINER
    ) -> Commit:
        """Commit `files`, where None deletes. A new branch starts from the default one, and `onto` forces the push."""
        parent = self.resolve(onto or self.branches.get(branch, "HEAD")) if self.branches else None
        tree = self.objects.add_files(parent.tree if parent else None, files)
        person = self.github.identity(by)
        commit = self.objects.add_commit(tree, [parent.sha] if parent else [], message + "\n", person, person)
        self.move_branch(branch, commit.sha, by=by)
        return commit

    def move_branch(self, branch: str, sha: str, *, by: str = MAINTAINER) -> None:
        before, pulls = self.branches.get(branch, NO_COMMIT), self.open_pulls_from(branch)
        if before == sha:
            return
        if any(pull.in_merge_queue for pull in pulls):
            raise Refusal(422, QUEUED)
        self.git.write_ref(f"refs/heads/{branch}", sha)
        self.branches[branch] = sha
        self.emit("push", by, **render.push(self, branch, before, sha, by))
        self._open_suites(branch, sha, by)
        for pull in pulls:
            pull.follow_head()
            pull.emit("synchronize", by, before=before, after=sha)

    def delete_branch(self, branch: str, *, by: str = MAINTAINER) -> None:
        before = self.branches.pop(branch)
        self.git.delete_branch(branch)
        self.emit("push", by, **render.push(self, branch, before, NO_COMMIT, by))
        self.emit("delete", by, ref=branch, ref_type="branch", pusher_type="user")
        for pull in self.open_pulls_from(branch) + [pull for pull in self.pulls if pull.base == branch]:
            pull.close(by=by)

    # Issues and pull requests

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

    def open_pull(
        self,
        head: str,
        title: str = "Change files",
        body: str | None = None,
        *,
        base: str | None = None,
        draft: bool = False,
        fork: Repository | None = None,
        by: str = MAINTAINER,
    ) -> Pull:
        base, source = base or self.default_branch, fork or self
        check_new_pull(self, base, source, head)
        fields = self.new_issue_fields(title, body, by)
        pull = Pull(**fields, head_repo=source, head=head, head_sha="", base=base, base_sha="", draft=draft)
        pull.follow_head()
        pull.publish()
        return pull

    def fork(self, owner: str = "stranger") -> Repository:
        return self.github.create_repository(self.name, self, owner=owner, private=self.private, installed=False)

    # CI

    def add_workflow(
        self,
        name: str,
        jobs: Mapping[str, Job],
        *,
        skip_drafts: bool = False,
        on_ready: bool = False,
        timeout: float = 600,
    ) -> Workflow:
        """Run `jobs` on pull requests. Marking one ready starts a run only with `on_ready` or `skip_drafts`."""
        self.workflows.append(Workflow(self, name, dict(jobs), skip_drafts, on_ready or skip_drafts, timeout))
        return self.workflows[-1]

    def add_run(
        self,
        ref: str,
        name: str = "CI",
        jobs: Mapping[str, str | None] | None = None,
        *,
        conclusion: str | None = None,
        log: str = "",
        event: str = "pull_request",
        branch: str | None = None,
    ) -> WorkflowRun:
        """Make up a run from its jobs' conclusions (None stays queued), or from `conclusion` if it has no jobs."""
        run = open_run(self, self.resolve(ref).sha, name, event, branch)
        run.queue(jobs or ())
        for job, result in (jobs or {}).items():
            if result:
                run.jobs[job].finish(result, log)
        if conclusion:
            run.suite.complete(conclusion)
        return run

    def add_check(
        self,
        ref: str,
        name: str,
        conclusion: str | None = None,
        *,
        app: str = "other-ci",
        summary: str | None = None,
        text: str | None = None,
        annotations: Sequence[Json] = (),
    ) -> CheckRun:
        """Another App's check run. Without a conclusion it is in progress."""
        run = self.suite_of(app, self.resolve(ref).sha).add(name)
        run.title, run.summary, run.text = name if summary else None, summary, text
        run.status, run.annotations = "in_progress", list(annotations)
        run.announce()
        if conclusion:
            run.finish(conclusion)
        return run

    def add_status(
        self,
        ref: str,
        context: str,
        state: str,
        description: str | None = None,
        *,
        target_url: str | None = None,
        by: str = "other-ci[bot]",
    ) -> Status:
        status = Status(
            self.github.new_id(), self.resolve(ref).sha, context, state, description, target_url, by, self.now()
        )
        self.statuses.append(status)
        self.emit("status", by, **render_ci.status_event(self, status))
        return status

    # Settings

    def set_role(self, who: str, role: str) -> None:
        """`who` is a login, or a team as `organisation/slug`."""
        if role not in ROLES:
            raise ValueError(f"{role!r} is not one of {ROLES}")
        self.roles[who] = role

    def role_of(self, login: str) -> str:
        teams = [team for team, members in self.github.teams.items() if login in members]
        granted = [self.roles.get(who, "none") for who in (login, *teams)]
        everyone = "none" if self.private or login.endswith("[bot]") else "read"
        return "admin" if login == self.owner else max([everyone, *granted], key=ROLES.index)

    def add_ruleset(self, pattern: str, *rules: str | Json) -> None:
        """Rules such as `creation` or `update` for the branches that match. They bind the App, not people."""
        listed = [{"type": rule} if isinstance(rule, str) else rule for rule in rules]
        self.rulesets.append(Ruleset(self.github.new_id(), pattern, listed))

    def require_checks(self, *names: str, branch: str | None = None, classic: bool = False) -> None:
        branch = branch or self.default_branch
        if classic:
            self.protections.setdefault(branch, []).extend(names)
        else:
            checks = [{"context": name} for name in names]
            parameters = {"required_status_checks": checks, "strict_required_status_checks_policy": False}
            self.add_ruleset(branch, {"type": "required_status_checks", "parameters": parameters})

    def require_reviews(self, *, branch: str | None = None, classic: bool = False) -> None:
        branch = branch or self.default_branch
        if classic:
            self.protections.setdefault(branch, [])
            self.reviewed.add(branch)
        else:
            options = ("dismiss_stale_reviews_on_push", "require_code_owner_review", "require_last_push_approval")
            parameters = dict.fromkeys((*options, "required_review_thread_resolution"), False)
            count = {"required_approving_review_count": 1}
            self.add_ruleset(branch, {"type": "pull_request", "parameters": parameters | count})

    def rename(self, name: str, *, by: str = MAINTAINER) -> None:
        self.former_names.append(self.full_name)
        old, self.name = self.name, name
        self.emit("repository.renamed", by, changes={"repository": {"name": {"from": old}}})

    def transfer(self, owner: str, *, by: str = MAINTAINER) -> None:
        """The new owner's installation, if there is one, takes the repository over."""
        self.remove_from_installation(by=by)
        self.former_names.append(self.full_name)
        old, self.owner = self.owner, self.github.account(owner, "Organization").login
        if owner in self.github.installations:
            self.add_to_installation(by=by)
        self.emit("repository.transferred", by, changes={"owner": {"from": {"user": render.user(self.github, old)}}})

    def archive(self, archived: bool = True, *, by: str = MAINTAINER) -> None:
        self.archived = archived
        self.emit("repository.archived" if archived else "repository.unarchived", by)

    def add_to_installation(self, *, by: str = MAINTAINER) -> None:
        self.installation = self.github.installations[self.owner]
        self.installation.announce("added", self, by)

    def remove_from_installation(self, *, by: str = MAINTAINER) -> None:
        installation, self.installation = self.installation, None
        if installation:
            installation.announce("removed", self, by)

    def delete(self, *, by: str = MAINTAINER) -> None:
        self.remove_from_installation(by=by)
        self.github.repositories.remove(self)

    # For the rest of the stand-in

    def now(self) -> float:
        return self.github.clock.now()

    def emit(self, name: str, by: str, /, **details: Any) -> None:
        event, _, action = name.partition(".")
        sender, installation = render.user(self.github, by), self.installation
        if not installation or installation.suspended_at or event not in self.github.events:
            return
        payload = ({"action": action} if action else {}) | details | {"repository": render.repository(self)}
        if self.github.account(self.owner).type == "Organization":
            payload["organization"] = render.organization(self.github, self.owner)
        target = {"id": installation.id, "node_id": f"MDIz{installation.id}"}
        self.github.webhooks.send(event, payload | {"sender": sender, "installation": target})

    def new_issue_fields(self, title: str, body: str | None, author: str) -> Json:
        check_text(title, body)
        identity = {"repo": self, "id": self.github.new_id(), "number": len(self.numbered) + 1, "author": author}
        return identity | {"title": title, "body": body or None, "created_at": self.now(), "updated_at": self.now()}

    def open_pulls_from(self, branch: str) -> list[Pull]:
        pulls = self.pulls + (self.parent.pulls if self.parent else [])
        return [pull for pull in pulls if pull.head == branch and pull.head_repo is self and pull.state == "open"]

    def signed_commit(self, tree: str, parents: list[str], message: str, author: str) -> Commit:
        signer = Identity("GitHub", "noreply@github.com", self.now())
        return self.objects.add_commit(tree, parents, message, self.github.identity(author), signer, verified=True)

    def new_suite(self, app: str, sha: str, branch: str | None = None) -> CheckSuite:
        branch = branch or next((name for name, tip in self.branches.items() if tip == sha), None)
        self.suites.append(CheckSuite(self, self.github.new_id(), app, sha, branch, self.now()))
        return self.suites[-1]

    def suite_of(self, app: str, sha: str) -> CheckSuite:
        found = next((suite for suite in self.suites if suite.head_sha == sha and suite.app == app), None)
        return found or self.new_suite(app, sha)

    def _open_suites(self, branch: str, sha: str, by: str) -> None:
        if any(suite.head_sha == sha for suite in self.suites):
            return
        for app in self.idle_apps:
            self.new_suite(app, sha, branch)
        if self.installation and allows(self.installation.permissions, "checks", "write"):
            self.new_suite(self.github.slug, sha, branch).emit("requested", by)
