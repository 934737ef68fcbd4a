"""The JSON that GitHub gives for accounts, repositories, issues and pull requests."""

from __future__ import annotations

import time
import zlib
from typing import TYPE_CHECKING
from urllib.parse import quote

from autodev.app.testing.github import render_links as links
from autodev.app.testing.github.refusals import Json

if TYPE_CHECKING:
    from autodev.app.testing.github.accounts import Installation
    from autodev.app.testing.github.git import FileDiff
    from autodev.app.testing.github.issues import Comment, Issue, Remark
    from autodev.app.testing.github.objects import Commit, Identity
    from autodev.app.testing.github.pulls import Pull
    from autodev.app.testing.github.repository import Repository
    from autodev.app.testing.github.reviews import Review, ReviewComment
    from autodev.app.testing.github.server import FakeGitHub

LABEL_COLOR = "ededed"


def timestamp(seconds: float | None) -> str | None:
    return None if seconds is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def stable_id(name: str) -> int:
    return zlib.crc32(name.encode())


def api(repo: Repository) -> str:
    return f"{repo.github.api_url}/repos/{repo.full_name}"


def web(repo: Repository) -> str:
    return f"{repo.github.url}/{repo.full_name}"


def ids(prefix: str, number: int) -> Json:
    return {"id": number, "node_id": f"{prefix}_{number}"}


def user(github: FakeGitHub, login: str) -> Json:
    account = github.account(login)
    if account.deleted:
        account = github.account("ghost")
    url = f"{github.api_url}/users/{quote(account.login)}"
    return ids("U", account.id) | {
        "login": account.login,
        "type": account.type,
        "site_admin": False,
        "url": url,
        "html_url": f"{github.url}/{quote(account.login)}",
        "avatar_url": avatar(github, account.login),
        **links.below(url, links.USER),
    }


def avatar(github: FakeGitHub, login: str) -> str:
    return f"{github.url}/avatars/u/{github.account(login).id}"


def user_or_null(github: FakeGitHub, login: str | None) -> Json | None:
    return None if login is None or github.account(login).deleted else user(github, login)


def organization(github: FakeGitHub, login: str) -> Json:
    url = f"{github.api_url}/orgs/{login}"
    shown = {"login": login, "url": url, "avatar_url": avatar(github, login)}
    return ids("O", github.account(login).id) | shown | links.below(url, links.ORGANIZATION)


def team(slug: str) -> Json:
    return ids("T", stable_id(slug)) | {"slug": slug, "name": slug}


def team_of(repo: Repository, slug: str) -> Json:
    github = repo.github
    url = f"{github.api_url}/organizations/{github.account(repo.owner).id}/team/{stable_id(slug)}"
    shown = {"url": url, "html_url": f"{github.url}/orgs/{repo.owner}/teams/{slug}"}
    return team(slug) | shown | links.below(url, links.TEAM)


def app(github: FakeGitHub, slug: str) -> Json:
    ours = slug == github.slug
    return ids("A", github.app_id if ours else stable_id(slug)) | {
        "slug": slug,
        "name": slug,
        "owner": user(github, github.owner if ours else "github"),
        "html_url": f"{github.url}/github-apps/{slug}",
        "external_url": f"{github.url}/github-apps/{slug}",
    }


def via_app(github: FakeGitHub, login: str) -> Json | None:
    return app(github, login.removesuffix("[bot]")) if login.endswith("[bot]") else None


def installation(it: Installation) -> Json:
    account = user(it.github, it.owner)
    return {
        "id": it.id,
        "account": account,
        "app_id": it.github.app_id,
        "app_slug": it.github.slug,
        "target_id": account["id"],
        "target_type": account["type"],
        "repository_selection": "selected",
        "html_url": f"{it.github.url}/settings/installations/{it.id}",
        "access_tokens_url": f"{it.github.api_url}/app/installations/{it.id}/access_tokens",
        "repositories_url": f"{it.github.api_url}/installation/repositories",
        "permissions": dict(it.permissions),
        "events": sorted(it.github.events),
        "created_at": timestamp(it.created_at),
        "updated_at": timestamp(it.created_at),
        "suspended_at": timestamp(it.suspended_at),
    }


def repository_name(repo: Repository) -> Json:
    return ids("R", repo.id) | {"name": repo.name, "full_name": repo.full_name, "private": repo.private}


def repository(repo: Repository) -> Json:
    return repository_name(repo) | {
        "owner": user(repo.github, repo.owner),
        "url": api(repo),
        "html_url": web(repo),
        "clone_url": repo.clone_url,
        "git_url": f"git://127.0.0.1/{repo.full_name}.git",
        "ssh_url": f"git@127.0.0.1:{repo.full_name}.git",
        "svn_url": web(repo),
        "mirror_url": None,
        **links.below(api(repo), links.REPOSITORY),
        "description": None,
        "default_branch": repo.default_branch,
        "fork": repo.parent is not None,
        "archived": repo.archived,
        "disabled": False,
        "has_issues": True,
        "visibility": "private" if repo.private else "public",
        "web_commit_signoff_required": False,
        "created_at": timestamp(repo.created_at),
    }


def identity(person: Identity) -> Json:
    return {"name": person.name, "email": person.email, "date": timestamp(person.time)}


def git_commit(repo: Repository, it: Commit) -> Json:
    return {
        "url": f"{api(repo)}/git/commits/{it.sha}",
        "message": it.message.rstrip("\n"),
        "author": identity(it.author),
        "committer": identity(it.committer),
        "tree": {"sha": it.tree, "url": f"{api(repo)}/git/trees/{it.tree}"},
        "verification": {"verified": it.verified, "reason": "valid" if it.verified else "unsigned"},
    }


def commit_links(repo: Repository, it: Commit) -> Json:
    parents = [
        {"sha": sha, "url": f"{api(repo)}/commits/{sha}", "html_url": f"{web(repo)}/commit/{sha}"} for sha in it.parents
    ]
    return {"sha": it.sha, "node_id": f"C_{it.sha}", "html_url": f"{web(repo)}/commit/{it.sha}", "parents": parents}


def commit(repo: Repository, it: Commit) -> Json:
    return commit_links(repo, it) | {
        "url": f"{api(repo)}/commits/{it.sha}",
        "comments_url": f"{api(repo)}/commits/{it.sha}/comments",
        "commit": git_commit(repo, it),
        "author": user_or_null(repo.github, repo.github.login_of(it.author)),
        "committer": user_or_null(repo.github, repo.github.login_of(it.committer)),
    }


def push(repo: Repository, branch: str, before: str, after: str, by: str) -> Json:
    created, deleted = (sha not in repo.objects.commits for sha in (before, after))
    forced = not (created or deleted or before in repo.objects.ancestors(after))
    moved = {"ref": f"refs/heads/{branch}", "before": before, "after": after, "pusher": {"name": by}}
    return moved | {"created": created, "deleted": deleted, "forced": forced}


def file_diff(file: FileDiff) -> Json:
    added, removed = file.count("+"), file.count("-")
    return (
        {"sha": file.sha, "filename": file.path, "status": file.status}
        | {"additions": added, "deletions": removed, "changes": added + removed}
        | ({"patch": file.patch} if file.patch else {})
        | ({"previous_filename": file.previous_path} if file.status == "renamed" else {})
    )


def label(repo: Repository, name: str) -> Json:
    details = {"name": name, "color": LABEL_COLOR, "default": False, "description": None}
    return ids("LA", stable_id(f"{repo.id}/{name}")) | details | {"url": f"{api(repo)}/labels/{quote(name)}"}


def association(repo: Repository, login: str) -> str:
    """No guide to permissions: a member of the organisation who keeps that private shows as a contributor."""
    if login == repo.owner:
        return "OWNER"
    return "NONE" if repo.role_of(login) in ("none", "read") else "CONTRIBUTOR"


def _written(repo: Repository, it: Issue | Remark) -> Json:
    return {
        "user": user(repo.github, it.author),
        "author_association": association(repo, it.author),
        "body": it.body,
        "created_at": timestamp(it.created_at),
        "updated_at": timestamp(it.updated_at),
    }


def page(it: Issue) -> str:
    return f"{web(it.repo)}/{'pull' if it.is_pull else 'issues'}/{it.number}"


def _conversation(it: Issue) -> Json:
    return _written(it.repo, it) | {
        "number": it.number,
        "title": it.title,
        "state": it.state,
        "locked": False,
        "labels": [label(it.repo, name) for name in it.labels],
        "assignees": [],
        "closed_at": timestamp(it.closed_at),
        "html_url": page(it),
        "comments_url": f"{api(it.repo)}/issues/{it.number}/comments",
    }


def issue(it: Issue) -> Json:
    shown = ids("PR" if it.is_pull else "I", it.id) | _conversation(it)
    shown |= {"url": f"{api(it.repo)}/issues/{it.number}", "repository_url": api(it.repo)}
    shown |= links.below(shown["url"], links.ISSUE)
    shown |= {"comments": len(it.comments), "state_reason": None if it.is_pull else it.state_reason}
    if it.is_pull:
        shown["pull_request"] = {"url": f"{api(it.repo)}/pulls/{it.number}", "html_url": page(it)}
        shown["pull_request"] |= links.below(page(it), links.PULL_PAGE)
    return shown


def comment(it: Comment) -> Json:
    repo = it.issue.repo
    return (
        ids("IC", it.id)
        | _written(repo, it)
        | {
            "url": f"{api(repo)}/issues/comments/{it.id}",
            "html_url": f"{page(it.issue)}#issuecomment-{it.id}",
            "issue_url": f"{api(repo)}/issues/{it.issue.number}",
            "performed_via_github_app": via_app(repo.github, it.author),
        }
    )


def _branch(repo: Repository, name: str, sha: str) -> Json:
    shown = repository(repo) if repo in repo.github.repositories else None
    return {
        "label": f"{repo.owner}:{name}",
        "ref": name,
        "sha": sha,
        "repo": shown,
        "user": user(repo.github, repo.owner),
    }


def _pull_links(it: Pull) -> Json:
    base = api(it.repo)
    url, as_issue = f"{base}/pulls/{it.number}", f"{base}/issues/{it.number}"
    named = {
        "issue": as_issue,
        "comments": f"{as_issue}/comments",
        "commits": f"{url}/commits",
        "review_comments": f"{url}/comments",
        "review_comment": f"{base}/pulls/comments{{/number}}",
        "statuses": f"{base}/statuses/{it.head_sha}",
    }
    shown = {"url": url} | links.below("", named) | links.below(page(it), links.PULL_PAGE)
    return shown | links.hypermedia(self=url, html=page(it), **named)


def pull_summary(it: Pull) -> Json:
    return (
        ids("PR", it.id)
        | _conversation(it)
        | _pull_links(it)
        | {
            "head": _branch(it.head_repo, it.head, it.head_sha),
            "base": _branch(it.repo, it.base, it.base_sha),
            "draft": it.draft,
            "merged_at": timestamp(it.closed_at) if it.merged else None,
            "merge_commit_sha": it.merge_commit_sha,
            "requested_reviewers": [user(it.repo.github, login) for login in it.requested_reviewers],
            "requested_teams": [team_of(it.repo, slug) for slug in it.requested_teams],
            "auto_merge": None,
        }
    )


def pull(it: Pull) -> Json:
    known = it.state == "open" and it.mergeable_known_for == (it.base_tip, it.head_sha)
    return pull_summary(it) | {
        "merged": it.merged,
        "merged_by": user_or_null(it.repo.github, it.merged_by),
        "mergeable": not it.conflicts if known else None,
        "mergeable_state": ("dirty" if it.conflicts else "clean") if known else "unknown",
        "maintainer_can_modify": False,
        "comments": len(it.comments),
        "review_comments": len(it.review_comments),
        "commits": len(it.commits),
    }


def review(it: Review) -> Json:
    repo = it.pull.repo
    html, parent = f"{page(it.pull)}#pullrequestreview-{it.id}", f"{api(repo)}/pulls/{it.pull.number}"
    return (
        ids("PRR", it.id)
        | {
            "user": user_or_null(repo.github, it.author),
            "author_association": association(repo, it.author),
            "body": it.body,
            "state": it.state,
            "commit_id": it.commit_id,
            "html_url": html,
            "pull_request_url": parent,
        }
        | links.hypermedia(html=html, pull_request=parent)
        | ({} if it.state == "PENDING" else {"submitted_at": timestamp(it.submitted_at)})
    )


def review_comment_by_position(it: ReviewComment) -> Json:
    """The older shape, without line numbers, in which the comments of one review are listed."""
    parent = it.review.pull
    url, html = f"{api(parent.repo)}/pulls/comments/{it.id}", f"{page(parent)}#discussion_r{it.id}"
    parent_url = f"{api(parent.repo)}/pulls/{parent.number}"
    return (
        ids("PRRC", it.id)
        | _written(parent.repo, it)
        | {
            "user": user_or_null(parent.repo.github, it.author),
            "url": url,
            "html_url": html,
            "pull_request_url": parent_url,
            **links.hypermedia(self=url, html=html, pull_request=parent_url),
            "pull_request_review_id": it.review.id,
            "path": it.path,
            "diff_hunk": it.diff_hunk,
            "position": it.position,
            "original_position": it.position,
            "commit_id": it.commit_id if it.outdated else parent.head_sha,
            "original_commit_id": it.commit_id,
        }
        | ({"in_reply_to_id": it.in_reply_to} if it.in_reply_to else {})
    )


def review_comment(it: ReviewComment) -> Json:
    return review_comment_by_position(it) | {
        "line": None if it.outdated else it.line,
        "original_line": it.line,
        "side": it.side,
        "start_line": None if it.outdated else it.start_line,
        "original_start_line": it.start_line,
        "subject_type": "line",
    }
