"""Reads that GraphQL makes cheap. It has an hourly budget of its own, and one point covers many pull requests.

Nothing may depend on it: where it gives no answer, the caller reads with REST.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gidgethub

from autodev.app.core.errors import Refused, RetryLater
from autodev.app.core.logs import logger
from autodev.app.core.task import Json, RepositoryRef
from autodev.app.github.api import Client, Unavailable, refusals

log = logger(__name__)

# Issues and pull requests in one query: 2 points, and 15,000 nodes of the 500,000 that GitHub allows.
# It also gives up on a query after ten seconds.
PAGE = 50

_FOLDER = """query($owner: String!, $name: String!, $path: String!) {
  repository(owner: $owner, name: $name) { object(expression: $path) { ... on Tree { entries { name } } } }
}"""
_GLANCE = """
fragment Glance on IssueOrPullRequest {
  ... on Issue { issueState: state labels(first: 100) { nodes { name } } }
  ... on PullRequest {
    state mergeable baseRefName labels(first: 100) { nodes { name } }
    headRef { target { oid ... on Commit {
      checkSuites(first: 100) { nodes { id conclusion app { databaseId } } pageInfo { hasNextPage } }
      statusCheckRollup { contexts(first: 100) {
        nodes {
          ... on CheckRun { id name status conclusion checkSuite { app { databaseId } } }
          ... on StatusContext { id name: context state }
        }
        pageInfo { hasNextPage }
      } }
    } } }
  }
}"""


class CheckState(NamedTuple):
    """A check run, or a commit status, which has no `status` and whose state is its `conclusion`. In REST's words."""

    id: str
    name: str
    status: str
    conclusion: str | None
    app_id: int | None


class Glance(NamedTuple):
    """Enough of an issue or a pull request to tell whether it has changed."""

    open: bool
    private: bool = True
    labels: Sequence[str] = ()
    base: str = ""
    # None once the branch is deleted.
    head: str | None = None
    # None while GitHub is working it out.
    conflicts: bool | None = False
    # Of the head. None if there are more than a page holds.
    checks: Sequence[CheckState] | None = ()
    # Those that have ended, without names. A workflow that could not start shows only here.
    suites: Sequence[CheckState] = ()


GONE = Glance(open=False)


async def glances(client: Client, ref: RepositoryRef, numbers: Sequence[int]) -> dict[int, Glance]:
    """Glance at issues and pull requests. Any that GitHub did not answer for in full is left out."""
    found: dict[int, Glance] = {}
    for start in range(0, len(numbers), PAGE):
        page = {f"n{position}": number for position, number in enumerate(numbers[start : start + PAGE])}
        declared = "".join(f", ${alias}: Int!" for alias in page)
        fields = " ".join(f"{alias}: issueOrPullRequest(number: ${alias}) {{ ...Glance }}" for alias in page)
        query = f"query($owner: String!, $name: String!{declared}) {{\n"
        query += f"  repository(owner: $owner, name: $name) {{ databaseId isPrivate {fields} }}\n}}{_GLANCE}"
        repository, errors = await _ask(client, query, ref.name, page)
        # Another repository may have taken the name.
        if not repository or repository["databaseId"] != ref.id or any(len(path) < 2 for path in errors):
            break
        spoilt = {path[1] for path in errors}
        for alias, number in page.items():
            if errors.get(("repository", alias)) == "NOT_FOUND":
                found[number] = GONE
            elif repository[alias] and alias not in spoilt:
                found[number] = _glance(repository[alias], private=repository["isPrivate"])
    return found


async def names_in(client: Client, repository: str, folder: str) -> list[str] | None:
    """The paths in a folder of the default branch: none if it or the repository is missing. None for no answer."""
    found, errors = await _ask(client, _FOLDER, repository, {"path": f"HEAD:{folder}"})
    if errors or not found:
        return [] if errors == {("repository",): "NOT_FOUND"} else None
    return [f"{folder}/{entry['name']}".lstrip("/") for entry in (found["object"] or {}).get("entries") or ()]


async def _ask(client: Client, query: str, repository: str, variables: Json) -> tuple[Any, dict[tuple[Any, ...], str]]:
    """As much of the query's `repository` as GitHub gives, and the type of each error by its path."""
    owner, _, name = repository.partition("/")
    try:
        with refusals("a GraphQL request"):
            try:
                return (await client.graphql(query, owner=owner, name=name, **variables))["repository"], {}
            except gidgethub.QueryError as partly:
                if not (data := partly.response.get("data")):
                    raise
                errors = {tuple(error.get("path") or ()): error.get("type", "") for error in partly.response["errors"]}
                return data["repository"], errors
    except (Refused, Unavailable, RetryLater) as error:
        log.warning("no answer from GraphQL; reading with REST", cause=str(error))
        return None, {}


def _glance(node: Json, *, private: bool) -> Glance:
    labels = [label["name"] for label in _nodes(node["labels"])]
    if "issueState" in node:
        return Glance(node["issueState"] == "OPEN", private, labels)
    head = (node["headRef"] or {}).get("target") or {}
    suites, contexts = head.get("checkSuites"), (head.get("statusCheckRollup") or {}).get("contexts")
    whole = not any(listed and listed["pageInfo"]["hasNextPage"] for listed in (suites, contexts))
    return Glance(
        node["state"] == "OPEN",
        private,
        labels,
        node["baseRefName"],
        head.get("oid"),
        {"CONFLICTING": True, "MERGEABLE": False}.get(node["mergeable"]),
        # A required status that nobody has reported is `EXPECTED`.
        [_check(each) for each in _nodes(contexts) if each.get("state") != "EXPECTED"] if whole else None,
        [_check(suite) for suite in _nodes(suites) if suite["conclusion"]],
    )


def _nodes(connection: Json | None) -> list[Json]:
    return [node for node in (connection or {}).get("nodes") or () if node]


def _check(node: Json) -> CheckState:
    result, app = node.get("conclusion") or node.get("state"), node.get("checkSuite", node).get("app") or {}
    status = node.get("status", "").lower()
    return CheckState(node["id"], node.get("name", ""), status, result and result.lower(), app.get("databaseId"))
