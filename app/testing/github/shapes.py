"""What all of GitHub's JSON shares: ids, times, and the links that bots follow in place of building addresses."""

import time
import zlib
from collections.abc import Mapping

from autodev.app.testing.github.refusals import Json

# Each is the rest of a link `NAME_url`, after the address of the thing itself.
USER = {
    "events": "/events{/privacy}",
    "followers": "/followers",
    "following": "/following{/other_user}",
    "gists": "/gists{/gist_id}",
    "organizations": "/orgs",
    "received_events": "/received_events",
    "repos": "/repos",
    "starred": "/starred{/owner}{/repo}",
    "subscriptions": "/subscriptions",
}
ORGANIZATION = {
    **{name: f"/{name}" for name in ("events", "hooks", "issues", "repos")},
    **{name: f"/{name}{{/member}}" for name in ("members", "public_members")},
}
TEAM = {"members": "/members{/member}", "repositories": "/repos"}
REPOSITORY = {
    **{name: f"/{name}" for name in ("contributors", "deployments", "downloads", "events", "forks", "hooks")},
    **{name: f"/{name}" for name in ("languages", "merges", "stargazers", "subscribers", "subscription")},
    **{name: f"/{name}" for name in ("tags", "teams")},
    **{name: f"/{name}{{/number}}" for name in ("comments", "issues", "milestones", "pulls")},
    "archive": "/{archive_format}{/ref}",
    "assignees": "/assignees{/user}",
    "blobs": "/git/blobs{/sha}",
    "branches": "/branches{/branch}",
    "collaborators": "/collaborators{/collaborator}",
    "commits": "/commits{/sha}",
    "compare": "/compare/{base}...{head}",
    "contents": "/contents/{+path}",
    "git_commits": "/git/commits{/sha}",
    "git_refs": "/git/refs{/sha}",
    "git_tags": "/git/tags{/sha}",
    "issue_comment": "/issues/comments{/number}",
    "issue_events": "/issues/events{/number}",
    "keys": "/keys{/key_id}",
    "labels": "/labels{/name}",
    "notifications": "/notifications{?since,all,participating}",
    "releases": "/releases{/id}",
    "statuses": "/statuses/{sha}",
    "trees": "/git/trees{/sha}",
}
ISSUE = {"events": "/events", "labels": "/labels{/name}", "timeline": "/timeline"}
PULL_PAGE = {"diff": ".diff", "patch": ".patch"}
WORKFLOW_RUN = {name: f"/{name}" for name in ("artifacts", "cancel", "jobs", "logs", "rerun")}


def below(url: str, links: Mapping[str, str]) -> dict[str, str]:
    return {f"{name}_url": url + rest for name, rest in links.items()}


def hypermedia(**links: str) -> dict[str, object]:
    return {"_links": {name: {"href": url} for name, url in links.items()}}


def timestamp(seconds: float | None) -> str | None:
    return None if seconds is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def stable_id(name: str) -> int:
    return zlib.crc32(name.encode())


def ids(prefix: str, number: int) -> Json:
    return {"id": number, "node_id": f"{prefix}_{number}"}
