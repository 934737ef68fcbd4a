"""The few GraphQL operations that REST has no match for. Any other gets GraphQL's error for an unknown field."""

import re

from autodev.app.testing.github.api.call import INSTALLATION, Call, Routes
from autodev.app.testing.github.pulls import Pull
from autodev.app.testing.github.refusals import Json
from autodev.app.testing.github.repository import Repository

routes = Routes("")
OPERATION = re.compile(r"\s*(query|mutation)?[^{]*\{\s*(\w+)\s*\(([^)]*)\)\s*(\{.*\})\s*\}\s*", re.DOTALL)
ARGUMENTS = {
    "query node": r"id:(.+)",
    "mutation markPullRequestReadyForReview": r"input:(?:\{pullRequestId:(.+)\}|(\$\w+))",
    "mutation convertPullRequestToDraft": r"input:(?:\{pullRequestId:(.+)\}|(\$\w+))",
}


class QueryError(Exception):
    """GraphQL reports these with status 200."""

    def __init__(self, message: str, kind: str | None = None) -> None:
        self.error = {"message": message} | ({"type": kind} if kind else {})


@routes.on("POST", "/graphql", INSTALLATION)
def execute(call: Call) -> Json:
    match = OPERATION.fullmatch(call.body.need("query", str))
    if not match or (operation := f"{match[1] or 'query'} {match[2]}") not in ARGUMENTS:
        return {"errors": [{"message": f"The stand-in knows only: {', '.join(ARGUMENTS)}"}]}
    name, selection = match[2], match[4]
    try:
        call.repo, pull = _find(call, _node_id(call, ARGUMENTS[operation], match[3]))
        _result(call, name, selection, pull)  # A wrong selection must fail before anything changes.
        if name != "node":
            _mutate(call, name, pull)
        return {"data": {name: _result(call, name, selection, pull)}}
    except QueryError as problem:
        return ({"data": {name: None}} if "type" in problem.error else {}) | {"errors": [problem.error]}


def _node_id(call: Call, shape: str, arguments: str) -> object:
    if not (match := re.fullmatch(shape, "".join(arguments.split()))):
        raise QueryError(f"Unknown arguments: {arguments}")
    given = next(filter(None, match.groups()))
    if not given.startswith("$"):
        return given.strip('"')
    if not re.search(rf"{re.escape(given)}\s*:\s*\w+!", call.body.need("query", str)):
        raise QueryError(f"Variable {given} is used but not declared as non-null")
    value = (call.body.get("variables", dict, nullable=True) or {}).get(given[1:])
    return value.get("pullRequestId") if isinstance(value, dict) else value


def _find(call: Call, node_id: object) -> tuple[Repository, Pull]:
    for repo in call.github.repositories:
        if call.token and call.token.covers(repo) and call.may("pull_requests", "read"):
            for pull in repo.pulls:
                if node_id == f"PR_{pull.id}":
                    return repo, pull
    raise QueryError(f"Could not resolve to a node with the global id of '{node_id}'", "NOT_FOUND")


def _mutate(call: Call, name: str, pull: Pull) -> None:
    if pull.repo.archived or not (call.may("pull_requests", "write") and call.may("contents", "write")):
        raise QueryError("Resource not accessible by integration", "FORBIDDEN")
    if pull.state != "open":
        raise QueryError("Pull request is closed", "UNPROCESSABLE")
    (pull.mark_ready if name == "markPullRequestReadyForReview" else pull.convert_to_draft)(by=call.bot)


def _result(call: Call, name: str, selection: str, pull: Pull) -> Json:
    identity: Json = {"__typename": "PullRequest", "id": f"PR_{pull.id}"}
    fields = identity | {"number": pull.number, "isDraft": pull.draft, "isInMergeQueue": pull.in_merge_queue}
    decision = "APPROVED" if any(review.state == "APPROVED" for review in pull.reviews) else "REVIEW_REQUIRED"
    fields["reviewDecision"] = decision if pull.base in call.repo.reviewed else None
    available = (
        identity | {"onPullRequest": fields} if name == "node" else {"pullRequest": fields, "clientMutationId": None}
    )
    words = re.findall(r"\w+|[{}]", re.sub(r"\.\.\.\s*on\s+", " on", selection))
    result = _select(words[:0:-1], available)
    fragment: Json = result.pop("onPullRequest", {})
    return result | fragment


def _select(stack: list[str], available: Json) -> Json:
    chosen = {}
    while stack and (word := stack.pop()) != "}":
        if word not in available or isinstance(available[word], dict) != (stack[-1:] == ["{"]):
            raise QueryError(f"Field '{word}' doesn't exist on this type, or has the wrong selection")
        if isinstance(available[word], dict):
            stack.pop()
            chosen[word] = _select(stack, available[word])
        else:
            chosen[word] = available[word]
    return chosen
