"""The few GraphQL operations that REST has no match for. Any other gets GraphQL's error for an unknown field."""

import re

from autodev.app.testing.github.api.call import INSTALLATION, Call, Routes
from autodev.app.testing.github.pulls import Pull
from autodev.app.testing.github.refusals import Json
from autodev.app.testing.github.repository import Repository
from autodev.app.testing.github.reviews import ReviewComment

routes = Routes("")
OPERATION = re.compile(r"\s*(query|mutation)?[^{]*\{\s*(\w+)\s*\(([^)]*)\)\s*(\{.*\})\s*\}\s*", re.DOTALL)
ARGUMENTS = {
    "query node": r"id:(.+)",
    "mutation markPullRequestReadyForReview": r"input:(?:\{pullRequestId:(.+)\}|(\$\w+))",
    "mutation convertPullRequestToDraft": r"input:(?:\{pullRequestId:(.+)\}|(\$\w+))",
    "mutation resolveReviewThread": r"input:\{threadId:(.+)\}",
    "mutation addReaction": r"input:\{subjectId:(.+),content:EYES\}",
}
PAGE = re.compile(r"reviewThreads\(first: (\d+)")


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
        node_id = _node_id(call, ARGUMENTS[operation], match[3])
        call.repo, pull = _find(call, node_id)
        _result(call, name, selection, pull)  # A wrong selection must fail before anything changes.
        if name != "node":
            _mutate(call, name, pull, node_id)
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
                if node_id in (f"PR_{pull.id}", *_threads(pull), *(f"PRR_{review.id}" for review in pull.reviews)):
                    return repo, pull
    raise QueryError(f"Could not resolve to a node with the global id of '{node_id}'", "NOT_FOUND")


def _threads(pull: Pull) -> dict[object, ReviewComment]:
    return {f"PRRT_{first.id}": first for first in pull.review_comments if not first.in_reply_to}


def _thread_page(call: Call, selection: str, pull: Pull) -> Json:
    start = int((call.body.get("variables", dict, nullable=True) or {}).get("after") or 0)
    end = start + (int(size[1]) if (size := PAGE.search(selection)) else 0)
    nodes = [
        {"id": name, "isResolved": first.resolved, "comments": {"nodes": [{"fullDatabaseId": str(first.id)}]}}
        for name, first in _threads(pull).items()
    ]
    return {"nodes": nodes[start:end], "pageInfo": {"hasNextPage": end < len(nodes), "endCursor": str(end)}}


def _mutate(call: Call, name: str, pull: Pull, node_id: object) -> None:
    if pull.repo.archived or not (call.may("pull_requests", "write") and call.may("contents", "write")):
        raise QueryError("Resource not accessible by integration", "FORBIDDEN")
    if name == "resolveReviewThread":
        _threads(pull)[node_id].resolved = True
    elif name == "addReaction":
        next(review for review in pull.reviews if node_id == f"PRR_{review.id}").reactions = ["eyes"]
    elif pull.state != "open":
        raise QueryError("Pull request is closed", "UNPROCESSABLE")
    else:
        (pull.mark_ready if name == "markPullRequestReadyForReview" else pull.convert_to_draft)(by=call.bot)


def _result(call: Call, name: str, selection: str, pull: Pull) -> Json:
    identity: Json = {"__typename": "PullRequest", "id": f"PR_{pull.id}"}
    fields = identity | {"number": pull.number, "isDraft": pull.draft, "isInMergeQueue": pull.in_merge_queue}
    decision = "APPROVED" if any(review.state == "APPROVED" for review in pull.reviews) else "REVIEW_REQUIRED"
    fields["reviewDecision"] = decision if pull.base in call.repo.reviewed else None
    fields["reviewThreads"] = _thread_page(call, selection, pull)
    available = (
        identity | {"onPullRequest": fields} if name == "node" else {"pullRequest": fields, "clientMutationId": None}
    )
    words = re.findall(r"\w+|[{}]", re.sub(r"\.\.\.\s*on\s+", " on", re.sub(r"\([^)]*\)", "", selection)))
    result = _select(words[:0:-1], available)
    fragment: Json = result.pop("onPullRequest", {})
    return result | fragment


def _select(stack: list[str], available: Json) -> Json:
    chosen: Json = {}
    while stack and (word := stack.pop()) != "}":
        if word not in available or isinstance(available[word], dict | list) != (stack[-1:] == ["{"]):
            raise QueryError(f"Field '{word}' doesn't exist on this type, or has the wrong selection")
        if isinstance(available[word], dict):
            stack.pop()
            chosen[word] = _select(stack, available[word])
        elif isinstance(available[word], list):
            stack.pop()
            chosen[word] = [_select(list(stack), item) for item in available[word]]
            depth = 1
            while depth:
                depth += {"{": 1, "}": -1}.get(stack.pop(), 0)
        else:
            chosen[word] = available[word]
    return chosen
