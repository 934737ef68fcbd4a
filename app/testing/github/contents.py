"""The lowest layer of a repository: its name, its files and commits, who may do what, and its webhooks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from autodev.app.testing.github import shapes
from autodev.app.testing.github.git import Git
from autodev.app.testing.github.host import MAINTAINER, Host, Installation
from autodev.app.testing.github.objects import Commit, Files, Identity, Objects
from autodev.app.testing.github.refusals import Json, Refusal
from autodev.app.testing.github.shapes import below, ids, timestamp

ROLES = ("none", "read", "triage", "write", "maintain", "admin")


@dataclass(eq=False, repr=False)
class GitRepository(ABC):
    github: Host
    id: int
    owner: str
    name: str
    git: Git
    private: bool
    created_at: float
    parent: GitRepository | None = None
    installation: Installation | None = None
    archived: bool = False
    roles: dict[str, str] = field(default_factory=lambda: {MAINTAINER: "write"})
    branches: dict[str, str] = field(default_factory=dict)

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
    def api_url(self) -> str:
        return f"{self.github.api_url}/repos/{self.full_name}"

    @property
    def html_url(self) -> str:
        return f"{self.github.url}/{self.full_name}"

    @property
    def clone_url(self) -> str:
        return f"{self.html_url}.git"

    @property
    def objects(self) -> Objects:
        return self.git.objects

    def resolve(self, ref: str) -> Commit:
        name = ref.removeprefix("refs/").removeprefix("heads/")
        sha = self.branches.get(self.default_branch if ref == "HEAD" else name, ref)
        sha = self.git.pull_refs.get(name, sha)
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

    @abstractmethod
    def move_branch(self, branch: str, sha: str, *, by: str = MAINTAINER) -> None:
        """Point a branch at a commit, with all that follows for its pull requests and CI."""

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

    # For the rest of the stand-in

    def now(self) -> float:
        return self.github.clock.now()

    def emit(self, name: str, by: str, /, **details: Any) -> None:
        event, _, action = name.partition(".")
        sender, installation = self.github.user_json(by), self.installation
        if not installation or installation.suspended_at or event not in self.github.events:
            return
        payload = ({"action": action} if action else {}) | details | {"repository": self.json()}
        if self.github.account(self.owner).type == "Organization":
            payload["organization"] = self.github.organization_json(self.owner)
        target = {"id": installation.id, "node_id": f"MDIz{installation.id}"}
        self.github.webhooks.send(event, payload | {"sender": sender, "installation": target})

    def signed_commit(self, tree: str, parents: list[str], message: str, author: str) -> Commit:
        signer = Identity("GitHub", "noreply@github.com", self.now())
        return self.objects.add_commit(tree, parents, message, self.github.identity(author), signer, verified=True)

    @abstractmethod
    def pulls_json(self, sha: str) -> list[Json]:
        """The pull requests that GitHub lists with a check of this commit."""

    def short_json(self) -> Json:
        return ids("R", self.id) | {"name": self.name, "full_name": self.full_name, "private": self.private}

    def json(self) -> Json:
        return self.short_json() | {
            "owner": self.github.user_json(self.owner),
            "url": self.api_url,
            "html_url": self.html_url,
            "clone_url": self.clone_url,
            "git_url": f"git://127.0.0.1/{self.full_name}.git",
            "ssh_url": f"git@127.0.0.1:{self.full_name}.git",
            "svn_url": self.html_url,
            "mirror_url": None,
            **below(self.api_url, shapes.REPOSITORY),
            "description": None,
            "default_branch": self.default_branch,
            "fork": self.parent is not None,
            "archived": self.archived,
            "disabled": False,
            "has_issues": True,
            "visibility": "private" if self.private else "public",
            "web_commit_signoff_required": False,
            "created_at": timestamp(self.created_at),
        }

    def git_commit_json(self, commit: Commit) -> Json:
        """As the Git Data API gives it, less the fields of `commit_links`."""
        people = {"author": commit.author, "committer": commit.committer}
        return {
            "url": f"{self.api_url}/git/commits/{commit.sha}",
            "message": commit.message.rstrip("\n"),
            **{role: {"name": it.name, "email": it.email, "date": timestamp(it.time)} for role, it in people.items()},
            "tree": {"sha": commit.tree, "url": f"{self.api_url}/git/trees/{commit.tree}"},
            "verification": {"verified": commit.verified, "reason": "valid" if commit.verified else "unsigned"},
        }

    def commit_links(self, commit: Commit) -> Json:
        own, *parents = (
            {"sha": sha, "url": f"{self.api_url}/commits/{sha}", "html_url": f"{self.html_url}/commit/{sha}"}
            for sha in (commit.sha, *commit.parents)
        )
        return {**own, "node_id": f"C_{commit.sha}", "parents": parents}

    def commit_json(self, commit: Commit) -> Json:
        return self.commit_links(commit) | {
            "comments_url": f"{self.api_url}/commits/{commit.sha}/comments",
            "commit": self.git_commit_json(commit),
            "author": self._account_json(commit.author),
            "committer": self._account_json(commit.committer),
        }

    def _account_json(self, person: Identity) -> Json | None:
        login = person.email.partition("@")[0].partition("+")[2]
        return self.github.user_or_null(login) if login.lower() in self.github.accounts else None
