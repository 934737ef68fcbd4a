"""The Git Data API: blobs, trees, commits, branches, and the rules that stop the App from moving one."""

import base64
import re
from datetime import datetime

from autodev.app.testing.github.api.call import Call, Fields, Reply, Routes
from autodev.app.testing.github.objects import EXECUTABLE, FOLDER, GITLINK, REGULAR, SYMLINK, Commit, Entry, Identity
from autodev.app.testing.github.refusals import Json, Refusal, not_accessible, not_found
from autodev.app.testing.github.repository import QUEUED, Repository
from autodev.app.testing.github.shapes import stable_id

routes = Routes()
BAD_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$")
WORKFLOWS = ".github/workflows/"
VIOLATIONS = {
    "creation": "Cannot create ref due to creations being restricted.",
    "update": "Cannot update this protected ref.",
    "deletion": "Cannot delete this branch",
    "non_fast_forward": "Cannot force-push to this branch",
    "pull_request": "Changes must be made through a pull request.",
    "merge_queue": "Changes must be made through the merge queue",
    "required_signatures": "Commits must have verified signatures.",
    "required_linear_history": "This branch must not contain merge commits.",
}


@routes.on("POST", "/git/blobs", "contents")
def create_blob(call: Call) -> Reply:
    content, encoding = call.body.need("content", str), call.body.get("encoding", str, ("utf-8", "base64"))
    try:
        sha = call.repo.objects.add_blob(base64.b64decode(content) if encoding == "base64" else content)
    except ValueError:
        raise Refusal(422, f"The content is not valid {encoding or 'utf-8'}") from None
    return Reply(201, {"sha": sha, "url": f"{call.repo.api_url}/git/blobs/{sha}"})


@routes.on("GET", "/git/blobs/{sha}", "contents")
def get_blob(call: Call) -> Json:
    if (data := call.repo.objects.blobs.get(call.params["sha"])) is None:
        raise not_found()
    content = base64.encodebytes(data).decode()
    return {"sha": call.params["sha"], "size": len(data), "encoding": "base64", "content": content}


@routes.on("POST", "/git/trees", "contents")
def create_tree(call: Call) -> Reply:
    objects, base = call.repo.objects, call.body.get("base_tree", str)
    if base in objects.commits:
        base = objects.commits[base].tree
    if base is not None and base not in objects.trees:
        raise Refusal(422, "base_tree is not a valid tree oid")
    if not (items := call.body.each("tree")):
        raise Refusal(422, "Invalid tree info")
    changes = {item.need("path", str): _entry(call, item) for item in items}
    for path, entry in changes.items():
        if "\0" in path or {"", ".", "..", ".git"} & set(path.lower().split("/")):
            raise Refusal(422, "tree.path contains a malformed path component")
        if entry is None and not (base and objects.find(base, path)):
            raise Refusal(422, "GitRPC::BadObjectState")
        if path.startswith(WORKFLOWS) and not call.may("workflows", "write"):
            raise not_accessible()
    return Reply(201, _tree(call, objects.add_tree(base, changes)))


def _entry(call: Call, item: Fields) -> Entry | None:
    objects = call.repo.objects
    mode = item.need("mode", str, (REGULAR, EXECUTABLE, SYMLINK, GITLINK, FOLDER))
    if ("sha" in item.values) == ("content" in item.values):
        raise Refusal(422, "Must supply either tree.sha or tree.content. Request will be rejected if both are present.")
    sha = item.get("sha", str, nullable=True) if "sha" in item.values else objects.add_blob(item.need("content", str))
    if sha is None:
        return None
    entry = Entry(mode, sha)
    stored = objects.trees if mode == FOLDER else objects.blobs
    exists = re.fullmatch("[0-9a-f]{40}", sha) if mode == GITLINK else sha in stored
    if not exists or item.get("type", str) not in (None, entry.kind):
        raise Refusal(422, f"tree.sha {sha} is not a valid {item.get('type', str) or entry.kind}")
    return entry


def _tree(call: Call, sha: str) -> Json:
    def rows(tree: str, prefix: str) -> list[Json]:
        found: list[Json] = []
        for name, entry in call.repo.objects.trees[tree].items():
            found.append({"path": prefix + name, "mode": entry.mode, "type": entry.kind, "sha": entry.sha})
            if entry.mode == FOLDER and "recursive" in call.query:
                found += rows(entry.sha, f"{prefix}{name}/")
        return found

    return {"sha": sha, "url": f"{call.repo.api_url}/git/trees/{sha}", "truncated": False, "tree": rows(sha, "")}


@routes.on("GET", "/git/trees/{ref+}", "contents")
def get_tree(call: Call) -> Json:
    ref = call.params["ref"]
    return _tree(call, ref if ref in call.repo.objects.trees else call.repo.resolve(ref).tree)


@routes.on("POST", "/git/commits", "contents")
def create_commit(call: Call) -> Reply:
    objects, body = call.repo.objects, call.body
    tree, parents, message = body.need("tree", str), body.get("parents", list) or [], body.need("message", str)
    if tree not in objects.trees:
        raise Refusal(422, "Tree SHA does not exist")
    if not all(parent in objects.commits for parent in parents):
        raise Refusal(422, "Parent SHA does not exist or is not a commit object")
    if body.values.keys() & {"author", "committer", "signature"}:
        author = _identity(call, "author") or call.github.identity(call.bot)
        commit = objects.add_commit(tree, parents, message, author, _identity(call, "committer") or author)
    else:
        commit = call.repo.signed_commit(tree, parents, message, call.bot)
    return Reply(201, _commit(call, commit))


def _identity(call: Call, role: str) -> Identity | None:
    if role not in call.body.values:
        return None
    person = Fields(call.body.values[role])
    try:
        time = datetime.fromisoformat(date).timestamp() if (date := person.get("date", str)) else call.repo.now()
    except ValueError:
        raise Refusal(422, f"Invalid request.\n\n{role}.date is not a valid date-time.") from None
    return Identity(person.need("name", str), person.need("email", str), time)


def _commit(call: Call, commit: Commit) -> Json:
    return call.repo.commit_links(commit) | call.repo.git_commit_json(commit)


@routes.on("GET", "/git/commits/{sha}", "contents")
def get_commit(call: Call) -> Json:
    if not (commit := call.repo.objects.commits.get(call.params["sha"])):
        raise not_found()
    return _commit(call, commit)


def _ref(call: Call, ref: str) -> Json:
    base, sha = call.repo.api_url, call.repo.resolve(ref).sha
    target = {"type": "commit", "sha": sha, "url": f"{base}/git/commits/{sha}"}
    return {"ref": ref, "node_id": f"REF_{stable_id(ref)}", "url": f"{base}/git/{ref}", "object": target}


@routes.on("GET", "/git/ref/{ref+}", "contents")
def get_ref(call: Call) -> Json:
    kind, _, name = call.params["ref"].partition("/")
    if kind != "pull" and not (kind == "heads" and name in call.repo.branches):
        raise not_found()
    return _ref(call, f"refs/{kind}/{name}")


@routes.on("POST", "/git/refs", "contents")
def create_ref(call: Call) -> Reply:
    ref = call.body.need("ref", str)
    branch = ref.removeprefix("refs/heads/")
    if branch == ref or BAD_REF.search(ref):
        raise Refusal(422, f"{ref} is not a valid ref name.")
    if branch in call.repo.branches:
        raise Refusal(422, "Reference already exists")
    if any(other.startswith(f"{branch}/") or branch.startswith(f"{other}/") for other in call.repo.branches):
        raise Refusal(422, "Reference update failed")
    _move(call, branch, _target(call))
    return Reply(201, _ref(call, ref))


@routes.on("PATCH", "/git/refs/{ref+}", "contents")
def update_ref(call: Call) -> Json:
    branch, sha = _existing_branch(call), _target(call)
    if not call.body.get("force", bool) and call.repo.branches[branch] not in call.repo.objects.ancestors(sha):
        raise Refusal(422, "Update is not a fast forward")
    _move(call, branch, sha)
    return _ref(call, f"refs/heads/{branch}")


@routes.on("DELETE", "/git/refs/{ref+}", "contents")
def delete_ref(call: Call) -> Reply:
    branch = _existing_branch(call)
    if branch == call.repo.default_branch:
        raise Refusal(422, "Cannot delete the default branch")
    if any(pull.in_merge_queue for pull in call.repo.open_pulls_from(branch)):
        raise Refusal(422, QUEUED)
    _enforce_rules(call.repo, branch, None)
    call.repo.delete_branch(branch, by=call.bot)
    return Reply(204)


def _existing_branch(call: Call) -> str:
    kind, _, branch = call.params["ref"].partition("/")
    if kind != "heads" or branch not in call.repo.branches:
        raise Refusal(422, "Reference does not exist")
    return branch


def _target(call: Call) -> str:
    if (sha := call.body.need("sha", str)) not in call.repo.objects.commits:
        raise Refusal(422, "Object does not exist")
    return sha


def _move(call: Call, branch: str, sha: str) -> None:
    _enforce_rules(call.repo, branch, sha)
    if not call.may("workflows", "write"):
        _refuse_new_workflows(call.repo, branch, sha)
    call.repo.move_branch(branch, sha, by=call.bot)


def _enforce_rules(repo: Repository, branch: str, new: str | None) -> None:
    """`new` is None for a deletion."""
    old = repo.branches.get(branch)
    if old and branch in repo.protections:
        raise Refusal(422, f"Protected branch update failed for refs/heads/{branch}.")
    if not (rules := repo.rules_for(branch)):
        return
    added = repo.objects.between(old or repo.branches[repo.default_branch], new) if new else []
    broken = {
        "creation": not old,
        "deletion": not new,
        "non_fast_forward": old and new and old not in repo.objects.ancestors(new),
        "required_signatures": any(not commit.verified for commit in added),
        "required_linear_history": any(len(commit.parents) > 1 for commit in added),
    } | dict.fromkeys(("update", "pull_request", "merge_queue"), old and new)
    if reasons := [VIOLATIONS[rule["type"]] for rule in rules if broken.get(rule["type"])]:
        raise Refusal(422, "\n\n".join(["Repository rule violations found", *reasons, ""]))


def _refuse_new_workflows(repo: Repository, branch: str, new: str) -> None:
    """A workflow file that some branch already holds, unchanged, may be pushed without the permission."""
    objects = repo.objects
    start = repo.resolve(repo.branches.get(branch, "HEAD")).tree
    for path, entry in objects.changes(start, objects.commits[new].tree).items():
        if path.startswith(WORKFLOWS) and all(
            objects.find(objects.commits[tip].tree, path) != entry for tip in repo.branches.values()
        ):
            message = f"refusing to allow a GitHub App to create or update workflow `{path}`"
            raise Refusal(403, f"{message} without `workflows` permission")
