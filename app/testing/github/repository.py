"""A whole repository, with its branches, pull requests and settings, and the world of all repositories."""

from __future__ import annotations

import itertools
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from autodev.app.testing.github.git import Git
from autodev.app.testing.github.host import MAINTAINER, Host, Installation
from autodev.app.testing.github.issues import Issue, IssueRepository
from autodev.app.testing.github.objects import Files, read_folder
from autodev.app.testing.github.pulls import Pull, check_new_pull
from autodev.app.testing.github.refusals import Json, Refusal

NO_COMMIT = "0" * 40
QUEUED = (
    "A pull request for this branch has been added to a merge queue. Branches that are queued for merging "
    "cannot be updated. To modify this branch, dequeue the associated pull request."
)
WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}


@dataclass
class Ruleset:
    id: int
    pattern: str
    rules: list[Json]

    def covers(self, branch: str, default_branch: str) -> bool:
        """As on GitHub, `*` stops at a slash: all of `autodev/…` is `autodev/**/*`."""
        pattern = {"~ALL": "**/*", "~DEFAULT_BRANCH": default_branch}.get(self.pattern, self.pattern)
        parts = re.split(r"(\*\*/|\*|\?)", pattern.removeprefix("refs/heads/"))
        return re.fullmatch("".join(WILDCARDS.get(part, re.escape(part)) for part in parts), branch) is not None


@dataclass(eq=False, repr=False)
class Repository(IssueRepository):
    """Its layers below give `push`, `read` and `set_role`; `add_workflow` and other CI; and `open_issue`."""

    github: World
    parent: Repository | None = None
    former_names: list[str] = field(default_factory=list)
    rulesets: list[Ruleset] = field(default_factory=list)
    protections: dict[str, list[str]] = field(default_factory=dict)  # Classic protection: required checks by branch.
    reviewed: set[str] = field(default_factory=set)  # The branches whose classic protection requires a review.
    default_token: str = "read"  # What a workflow's token may do if it asks for nothing: `read` or `write`.

    @property
    def pulls(self) -> list[Pull]:
        return [pull for pull in self.numbered.values() if isinstance(pull, Pull)]

    def move_branch(self, branch: str, sha: str, *, by: str = MAINTAINER) -> None:
        before, pulls = self.branches.get(branch, NO_COMMIT), self.open_pulls_from(branch)
        if before == sha:
            return
        if any(pull.in_merge_queue for pull in pulls):
            raise Refusal(422, QUEUED)
        self.git.write_ref(f"refs/heads/{branch}", sha)
        self.branches[branch] = sha
        self._emit_push(branch, before, sha, by)
        self._open_suites(branch, sha, by)
        for pull in pulls:
            pull.follow_head()
            pull.emit("synchronize", by, before=before, after=sha)

    def delete_branch(self, branch: str, *, by: str = MAINTAINER) -> None:
        before = self.branches.pop(branch)
        self.git.delete_branch(branch)
        self._emit_push(branch, before, NO_COMMIT, by)
        self.emit("delete", by, ref=branch, ref_type="branch", pusher_type="user")
        for pull in self.open_pulls_from(branch) + [pull for pull in self.pulls if pull.base == branch]:
            pull.close(by=by)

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
        pull = Pull(**self.new_issue_fields(title, body, by), head_repo=source, head=head, base=base, draft=draft)
        pull.follow_head()
        pull.publish()
        return pull

    def fork(self, owner: str = "stranger") -> Repository:
        return self.github.create_repository(self.name, self, owner=owner, private=self.private, installed=False)

    # Settings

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
        self.emit("repository.transferred", by, changes={"owner": {"from": {"user": self.github.user_json(old)}}})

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

    def open_pulls_from(self, branch: str) -> list[Pull]:
        pulls = self.pulls + (self.parent.pulls if self.parent else [])
        return [pull for pull in pulls if pull.head == branch and pull.head_repo is self and pull.state == "open"]

    def find_issue(self, repository: str, number: int) -> Issue | None:
        repo = self.github.find_repository(repository) if repository else self
        return repo.numbered.get(number) if repo else None

    def rules_for(self, branch: str) -> list[Json]:
        source = {"ruleset_source_type": "Repository", "ruleset_source": self.full_name}
        covering = [ruleset for ruleset in self.rulesets if ruleset.covers(branch, self.default_branch)]
        return [rule | source | {"ruleset_id": ruleset.id} for ruleset in covering for rule in ruleset.rules]

    def pulls_json(self, sha: str) -> list[Json]:
        """Never a fork's, and never a closed one."""
        where = {"id": self.id, "url": self.api_url, "name": self.name}
        return [
            {
                "id": pull.id,
                "number": pull.number,
                "url": pull.pull_url,
                "head": {"ref": pull.head, "sha": pull.head_sha, "repo": where},
                "base": {"ref": pull.base, "sha": pull.base_sha, "repo": where},
            }
            for pull in self.pulls
            if pull.head_sha == sha and pull.state == "open" and pull.head_repo is self
        ]

    def _emit_push(self, branch: str, before: str, after: str, by: str) -> None:
        created, deleted = before == NO_COMMIT, after == NO_COMMIT
        forced = not (created or deleted or before in self.objects.ancestors(after))
        moved = {"ref": f"refs/heads/{branch}", "before": before, "after": after, "pusher": {"name": by}}
        self.emit("push", by, **moved, created=created, deleted=deleted, forced=forced)


class World(Host):
    """All of the stand-in's state: what `FakeGitHub` serves."""

    repositories: list[Repository]

    def create_repository(
        self,
        name: str = "project",
        files: Files | Path | Repository | None = None,
        *,
        owner: str | None = None,
        default_branch: str = "main",
        private: bool = True,
        installed: bool = True,
    ) -> Repository:
        """A repository with one commit, or a fork. It sends no webhook: the App is taken to be there already."""
        parent = files if isinstance(files, Repository) else None
        owner = self.account(owner or self.owner, "User" if parent else "Organization").login
        default_branch = parent.default_branch if parent else default_branch
        git = Git(Path(tempfile.mkdtemp(".git", dir=self.folder)), default_branch, parent.git if parent else None)
        repo = Repository(self, self.new_id(), owner, name, git, private, self.clock.now(), parent)
        self.repositories.append(repo)
        if isinstance(files, Repository):
            repo.move_branch(default_branch, files.branches[default_branch], by=owner)
        else:
            contents = read_folder(files) if isinstance(files, Path) else files or {"README.md": f"# {name}\n"}
            repo.push(default_branch, contents, "Initial commit")
        if installed:
            repo.installation = self.installations.get(owner) or self._add_installation(owner, self.permissions)
        return repo

    def install(
        self, owner: str, *, permissions: Mapping[str, str] | None = None, by: str = MAINTAINER
    ) -> Installation:
        """Install the App on all that `owner` has, granting `permissions` or else all that it asks for."""
        installation = self._add_installation(owner, permissions or self.permissions)
        for repo in self.repositories:
            if repo.owner == owner:
                repo.installation = installation
        installation.emit("installation.created", by)
        return installation

    def find_repository(self, full_name: str) -> Repository | None:
        """By its name, or by a former one that nobody has taken since."""
        wanted = full_name.lower()
        current = (repo for repo in self.repositories if repo.full_name.lower() == wanted)
        former = (repo for repo in self.repositories if wanted in map(str.lower, repo.former_names))
        return next(itertools.chain(current, former), None)

    def _add_installation(self, owner: str, permissions: Mapping[str, str]) -> Installation:
        self.account(owner, "Organization")
        self.installations[owner] = Installation(self, self.new_id(), owner, dict(permissions), self.clock.now())
        return self.installations[owner]
