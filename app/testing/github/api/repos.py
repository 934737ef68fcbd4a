"""Endpoints about a repository, its people, its files and its branches."""

import base64
import posixpath

from autodev.app.testing.github.api.call import ANYONE, APP, Call, Reply, Route, Routes
from autodev.app.testing.github.objects import FOLDER, GITLINK, SYMLINK, Entry
from autodev.app.testing.github.refusals import Json, Refusal, not_found

routes = Routes()
LARGEST_INLINE_FILE = 1024 * 1024
CONTENT_TYPES = {FOLDER: "dir", SYMLINK: "symlink", GITLINK: "submodule"}


def get_meta(_: Call) -> Json:
    """As GitHub.com answers. Enterprise Server adds `installed_version`."""
    return {"verifiable_password_authentication": False}


routes.append(Route("GET", "/meta", ANYONE, get_meta))


@routes.on("GET", "", "metadata")
def get_repository(call: Call) -> Json:
    return call.repo.json()


@routes.on("GET", "/installation", APP)
def get_installation(call: Call) -> Json:
    if not call.repo.installation:
        raise not_found()
    return call.repo.installation.json()


@routes.on("GET", "/collaborators/{login}/permission", "metadata")
def get_permission(call: Call) -> Json:
    login = call.params["login"]
    account = call.github.account(login) if login in call.repo.roles else call.github.accounts.get(login.lower())
    if not account or account.deleted:
        raise Refusal(404, f"{login} is not a user")
    role = call.repo.role_of(account.login)
    permission = {"maintain": "write", "triage": "read"}.get(role, role)
    return {
        "permission": permission,
        "role_name": "" if role == "none" else role,
        "user": call.github.user_json(login),
    }


@routes.on("GET", "/contents", "contents")
@routes.on("GET", "/contents/", "contents")
@routes.on("GET", "/contents/{path+}", "contents")
def get_contents(call: Call) -> Json | list[Json]:
    objects, path = call.repo.objects, call.params.get("path", "").strip("/")
    tree = call.repo.resolve(call.query.get("ref", "HEAD")).tree
    if not (entry := objects.find(tree, path)):
        raise not_found()
    if entry.mode == FOLDER:
        children = list(objects.trees[entry.sha].items())[:1000]
        return [_content(call, posixpath.join(path, name), child) for name, child in children]
    if entry.mode == GITLINK:
        return _content(call, path, entry)
    if entry.mode == SYMLINK:  # A link to a file of the repository gives that file.
        target = objects.blobs[entry.sha].decode(errors="replace")
        found = objects.find(tree, posixpath.normpath(posixpath.join(posixpath.dirname(path), target)))
        if not found or found.mode in CONTENT_TYPES or target.startswith("/"):
            return _content(call, path, entry) | {"target": target}
        entry = found
    if len(data := objects.blobs[entry.sha]) > LARGEST_INLINE_FILE:
        return _content(call, path, entry) | {"encoding": "none", "content": ""}
    return _content(call, path, entry) | {"encoding": "base64", "content": base64.encodebytes(data).decode()}


def _content(call: Call, path: str, entry: Entry) -> Json:
    return {
        "type": CONTENT_TYPES.get(entry.mode, "file"),
        "name": posixpath.basename(path),
        "path": path,
        "sha": entry.sha,
        "size": len(call.repo.objects.blobs.get(entry.sha, b"")),
        "url": f"{call.repo.api_url}/contents/{path}",
    }


@routes.on("GET", "/branches/{branch+}", "contents")
def get_branch(call: Call) -> Json:
    repo, name = call.repo, call.params["branch"]
    if name not in repo.branches:
        raise Refusal(404, "Branch not found")
    classic, contexts = name in repo.protections, list(repo.protections.get(name, ()))
    required = {
        "enforcement_level": "non_admins" if classic else "off",
        "contexts": contexts,
        "checks": [{"context": context, "app_id": None} for context in contexts],
    }
    return {
        "name": name,
        "commit": repo.commit_json(repo.resolve(repo.branches[name])),
        "protected": classic or bool(repo.rules_for(name)),
        "protection": {"enabled": classic, "required_status_checks": required},
    }


@routes.on("GET", "/rules/branches/{branch+}", "metadata")
def list_rules(call: Call) -> Reply:
    return call.page(call.repo.rules_for(call.params["branch"]), dict)


@routes.on("GET", "/compare/{base+}[.][.][.]{head+}", "contents")
def compare(call: Call) -> Json:
    repo = call.repo
    base, head = (repo.resolve(call.params[side].removeprefix(f"{repo.owner}:")) for side in ("base", "head"))
    if not (fork_point := repo.objects.merge_base(base.sha, head.sha)):
        raise Refusal(404, f"No common ancestor between {base.sha} and {head.sha}.")
    ahead, behind = repo.objects.between(base.sha, head.sha), repo.objects.between(head.sha, base.sha)
    return {
        "status": ("diverged" if behind else "ahead") if ahead else ("behind" if behind else "identical"),
        "ahead_by": len(ahead),
        "behind_by": len(behind),
        "total_commits": len(ahead),
        "html_url": f"{repo.html_url}/compare/{base.sha}...{head.sha}",
        "base_commit": repo.commit_json(base),
        "merge_base_commit": repo.commit_json(repo.resolve(fork_point)),
        "commits": [repo.commit_json(commit) for commit in ahead[-250:]],
        "files": [file.json() for file in repo.git.diff(base.sha, head.sha)[:300]],
    }
