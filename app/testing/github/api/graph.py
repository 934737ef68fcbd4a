"""The part of GitHub's GraphQL schema that the stand-in has, and its objects. A field is a value or a function."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from autodev.app.testing.github.api.call import Call
from autodev.app.testing.github.checks import CheckRun, CheckSuite
from autodev.app.testing.github.ci import CiRepository, Status
from autodev.app.testing.github.issues import Issue, IssueRepository
from autodev.app.testing.github.objects import FOLDER
from autodev.app.testing.github.pulls import Pull
from autodev.app.testing.github.refusals import Json, Refusal
from autodev.app.testing.github.repository import Repository
from autodev.app.testing.github.reviews import Review, ReviewComment

T = TypeVar("T")

SCHEMA = """
scalar BigInt
scalar GitObjectID
enum CheckConclusionState {
  ACTION_REQUIRED CANCELLED FAILURE NEUTRAL SKIPPED STALE STARTUP_FAILURE SUCCESS TIMED_OUT
}
enum CheckStatusState { COMPLETED IN_PROGRESS PENDING QUEUED REQUESTED WAITING }
enum IssueState { CLOSED OPEN }
enum MergeableState { CONFLICTING MERGEABLE UNKNOWN }
enum PullRequestReviewDecision { APPROVED CHANGES_REQUESTED REVIEW_REQUIRED }
enum PullRequestState { CLOSED MERGED OPEN }
enum ReactionContent { EYES }
enum StatusState { ERROR EXPECTED FAILURE PENDING SUCCESS }

interface Node { id: ID! }
interface GitObject { oid: GitObjectID! }
union IssueOrPullRequest = Issue | PullRequest
union StatusCheckRollupContext = CheckRun | StatusContext

type Query {
  node(id: ID!): Node
  repository(owner: String!, name: String!): Repository
}
type Repository {
  databaseId: Int
  isPrivate: Boolean!
  issueOrPullRequest(number: Int!): IssueOrPullRequest
  label(name: String!): Label
  object(expression: String): GitObject
}
type Issue {
  id: ID!
  state: IssueState!
  comments(first: Int, after: String): IssueCommentConnection!
  labels(first: Int, after: String): LabelConnection
}
type PullRequest implements Node {
  id: ID!
  number: Int!
  state: PullRequestState!
  isDraft: Boolean!
  isInMergeQueue: Boolean!
  mergeable: MergeableState!
  baseRefName: String!
  headRef: Ref
  reviewDecision: PullRequestReviewDecision
  comments(first: Int, after: String): IssueCommentConnection!
  labels(first: Int, after: String): LabelConnection
  reviewThreads(first: Int, after: String): PullRequestReviewThreadConnection!
}
type PullRequestReviewThread {
  id: ID!
  isResolved: Boolean!
  comments(first: Int, after: String): PullRequestReviewCommentConnection!
}
type PullRequestReviewComment { fullDatabaseId: BigInt }
type IssueComment { id: ID! fullDatabaseId: BigInt }
type Label { id: ID! name: String! }
type App { databaseId: Int }
type Ref { target: GitObject }
type Blob implements GitObject { oid: GitObjectID! }
type Tree implements GitObject { oid: GitObjectID! entries: [TreeEntry!] }
type TreeEntry { name: String! }
type Commit implements GitObject {
  oid: GitObjectID!
  statusCheckRollup: StatusCheckRollup
  checkSuites(first: Int, after: String): CheckSuiteConnection
}
type StatusCheckRollup { contexts(first: Int, after: String): StatusCheckRollupContextConnection! }
type CheckSuite { id: ID! app: App conclusion: CheckConclusionState }
type CheckRun {
  id: ID! name: String! status: CheckStatusState! conclusion: CheckConclusionState checkSuite: CheckSuite!
}
type StatusContext { id: ID! context: String! state: StatusState! }

type PageInfo { hasNextPage: Boolean! endCursor: String }
type CheckSuiteConnection { nodes: [CheckSuite] pageInfo: PageInfo! }
type IssueCommentConnection { nodes: [IssueComment] pageInfo: PageInfo! }
type LabelConnection { nodes: [Label] pageInfo: PageInfo! }
type PullRequestReviewCommentConnection { nodes: [PullRequestReviewComment] pageInfo: PageInfo! }
type PullRequestReviewThreadConnection { nodes: [PullRequestReviewThread] pageInfo: PageInfo! }
type StatusCheckRollupContextConnection { nodes: [StatusCheckRollupContext] pageInfo: PageInfo! }

type Mutation {
  addLabelsToLabelable(input: AddLabelsToLabelableInput!): AddLabelsToLabelablePayload
  addReaction(input: AddReactionInput!): AddReactionPayload
  convertPullRequestToDraft(input: ConvertPullRequestToDraftInput!): ConvertPullRequestToDraftPayload
  markPullRequestReadyForReview(input: MarkPullRequestReadyForReviewInput!): MarkPullRequestReadyForReviewPayload
  removeLabelsFromLabelable(input: RemoveLabelsFromLabelableInput!): RemoveLabelsFromLabelablePayload
  resolveReviewThread(input: ResolveReviewThreadInput!): ResolveReviewThreadPayload
  updateIssueComment(input: UpdateIssueCommentInput!): UpdateIssueCommentPayload
}
input AddLabelsToLabelableInput { labelableId: ID! labelIds: [ID!]! }
input AddReactionInput { subjectId: ID! content: ReactionContent! }
input ConvertPullRequestToDraftInput { pullRequestId: ID! }
input MarkPullRequestReadyForReviewInput { pullRequestId: ID! }
input RemoveLabelsFromLabelableInput { labelableId: ID! labelIds: [ID!]! }
input ResolveReviewThreadInput { threadId: ID! }
input UpdateIssueCommentInput { id: ID! body: String! }
type AddLabelsToLabelablePayload { clientMutationId: String }
type AddReactionPayload { clientMutationId: String }
type ConvertPullRequestToDraftPayload { clientMutationId: String pullRequest: PullRequest }
type MarkPullRequestReadyForReviewPayload { clientMutationId: String pullRequest: PullRequest }
type RemoveLabelsFromLabelablePayload { clientMutationId: String }
type ResolveReviewThreadPayload { clientMutationId: String }
type UpdateIssueCommentPayload { clientMutationId: String }
"""


class DataError(Exception):
    """GitHub answers with status 200, null in the field's place, and the rest of the data."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def root(call: Call) -> Json:
    return {
        "node": lambda id: _pull(call, _find(call, id, lambda pull: {f"PR_{pull.id}": pull})[0]),
        "repository": partial(_repository, call),
        "addLabelsToLabelable": partial(_set_labels, call, True),
        "addReaction": partial(_react, call),
        "convertPullRequestToDraft": partial(_set_draft, call, True),
        "markPullRequestReadyForReview": partial(_set_draft, call, False),
        "removeLabelsFromLabelable": partial(_set_labels, call, False),
        "resolveReviewThread": partial(_resolve_thread, call),
        "updateIssueComment": partial(_edit_comment, call),
    }


def _require(call: Call, level: str, *permissions: str, possible: bool = True) -> None:
    if not (possible and all(call.may(permission, level) for permission in permissions)):
        raise DataError("FORBIDDEN", "Resource not accessible by integration")


def _page(items: Sequence[T], show: Callable[[T], Json], first: int, after: str | None = None) -> Json:
    end = (start := int(after or 0)) + first
    more = {"hasNextPage": end < len(items), "endCursor": str(end)}
    return {"nodes": [show(item) for item in items[start:end]], "pageInfo": more}


def _repository(call: Call, owner: str, name: str) -> Json:
    repo = call.github.find_repository(f"{owner}/{name}")
    if repo is None or (repo.private and not (call.token and call.token.covers(repo))):
        raise DataError("NOT_FOUND", f"Could not resolve to a Repository with the name '{owner}/{name}'.")
    return {
        "databaseId": repo.id,
        "isPrivate": repo.private,
        "issueOrPullRequest": partial(_numbered, call, repo),
        "label": lambda name: _label(repo, repo.labels[name.lower()]) if name.lower() in repo.labels else None,
        "object": partial(_object, call, repo),
    }


def _object(call: Call, repo: Repository, expression: str) -> Json | None:
    """Only expressions of the form `HEAD:PATH`."""
    _require(call, "read", *["contents"] * repo.private)
    if not (tip := repo.branches.get(repo.default_branch)):
        return None
    if not (entry := repo.objects.find(repo.resolve(tip).tree, expression.removeprefix("HEAD:"))):
        return None
    names = repo.objects.trees[entry.sha] if entry.mode == FOLDER else ()
    kind = "Tree" if entry.mode == FOLDER else "Blob"
    return {"__typename": kind, "oid": entry.sha, "entries": [{"name": name} for name in names]}


def _numbered(call: Call, repo: Repository, number: int) -> Json:
    if (issue := repo.numbered.get(number)) is None or issue.deleted or issue.moved_to:
        raise DataError("NOT_FOUND", f"Could not resolve to an issue or pull request with the number of {number}.")
    _require(call, "read", "pull_requests" if issue.is_pull else "issues")
    return _pull(call, issue) if isinstance(issue, Pull) else _issue(issue)


def _issue(issue: Issue) -> Json:
    return {
        "__typename": "Issue",
        "id": f"I_{issue.id}",
        "state": issue.state.upper(),
        "comments": partial(_page, issue.comments, lambda it: {"id": f"IC_{it.id}", "fullDatabaseId": str(it.id)}),
        "labels": partial(_page, issue.labels, partial(_label, issue.repo)),
    }


def _label(repo: IssueRepository, name: str) -> Json:
    return {"id": repo.label_json(name)["node_id"], "name": name}


def _pull(call: Call, pull: Pull) -> Json:
    def head() -> Json | None:
        tip = pull.head_repo.branches.get(pull.head)
        return {"target": _commit(call, pull.repo, tip)} if tip else None

    repo = pull.repo
    assert isinstance(repo, Repository)
    decision = "APPROVED" if any(review.state == "APPROVED" for review in pull.reviews) else "REVIEW_REQUIRED"
    return _issue(pull) | {
        "__typename": "PullRequest",
        "id": f"PR_{pull.id}",
        "number": pull.number,
        "state": "MERGED" if pull.merged else pull.state.upper(),
        "isDraft": pull.draft,
        "isInMergeQueue": pull.in_merge_queue,
        "mergeable": partial(_mergeable, pull),
        "baseRefName": pull.base,
        "headRef": head,
        "reviewDecision": decision if pull.base in repo.reviewed else None,
        "reviewThreads": partial(_page, list(_threads(pull).values()), _thread),
    }


def _mergeable(pull: Pull) -> str:
    """Asking is what makes GitHub work it out."""
    known, pull.mergeable_known_for = pull.mergeable_known_for, (pull.base_tip, pull.head_sha)
    if pull.state != "open" or known != pull.mergeable_known_for:
        return "UNKNOWN"
    return "CONFLICTING" if pull.conflicts else "MERGEABLE"


def _threads(pull: Pull) -> dict[str, ReviewComment]:
    return {f"PRRT_{first.id}": first for first in pull.review_comments if not first.in_reply_to}


def _thread(first: ReviewComment) -> Json:
    comments = partial(_page, [first, *first.replies], lambda comment: {"fullDatabaseId": str(comment.id)})
    return {"id": f"PRRT_{first.id}", "isResolved": first.resolved, "comments": comments}


def _commit(call: Call, repo: CiRepository, sha: str) -> Json:
    def rollup() -> Json | None:
        _require(call, "read", "checks", "statuses")
        statuses = {status.context.lower(): status for status in repo.statuses if status.sha == sha}
        contexts = [*(_check_run(run) for suite in suites for run in suite.latest), *map(_status, statuses.values())]
        return {"contexts": partial(_page, contexts, dict)} if contexts else None

    suites = [suite for suite in repo.suites if suite.head_sha == sha]
    listed = partial(_page, suites, _suite)
    return {"__typename": "Commit", "oid": sha, "statusCheckRollup": rollup, "checkSuites": listed}


def _suite(suite: CheckSuite) -> Json:
    def app() -> Json:
        return {"databaseId": suite.repo.github.app_json(suite.app)["id"]}

    return {"id": f"CS_{suite.id}", "app": app, "conclusion": suite.conclusion and suite.conclusion.upper()}


def _check_run(run: CheckRun) -> Json:
    result = {"status": run.status.upper(), "conclusion": run.conclusion and run.conclusion.upper()}
    return {"__typename": "CheckRun", "id": f"CR_{run.id}", "name": run.name, "checkSuite": _suite(run.suite)} | result


def _status(status: Status) -> Json:
    shown = {"id": f"SC_{status.id}", "context": status.context, "state": status.state.upper()}
    return {"__typename": "StatusContext"} | shown


def _find(call: Call, node_id: str, nodes_of: Callable[[Pull], dict[str, T]]) -> tuple[Pull, T]:
    for repo in call.github.repositories:
        if call.token and call.token.covers(repo) and call.may("pull_requests", "read"):
            for pull in repo.pulls:
                if found := nodes_of(pull).get(node_id):
                    return pull, found
    raise DataError("NOT_FOUND", f"Could not resolve to a node with the global id of '{node_id}'")


def _to_change(call: Call, node_id: str, nodes_of: Callable[[Pull], dict[str, T]]) -> T:
    pull, found = _find(call, node_id, nodes_of)
    _require(call, "write", "pull_requests", "contents", possible=not pull.repo.archived)
    return found


def _set_draft(call: Call, draft: bool, input: Json) -> Json:
    pull = _to_change(call, input["pullRequestId"], lambda pull: {f"PR_{pull.id}": pull})
    if pull.state != "open":
        raise DataError("UNPROCESSABLE", "Pull request is closed")
    (pull.convert_to_draft if draft else pull.mark_ready)(by=call.bot)
    return {"clientMutationId": None, "pullRequest": _pull(call, pull)}


def _on_issue(call: Call, node_id: str, nodes_of: Callable[[Issue], dict[str, T]]) -> T:
    """What a mutation changes on an issue, or on what a pull request shares with one."""
    for repo in filter(call.token.covers, call.github.repositories) if call.token else ():
        for issue in repo.numbered.values():
            if not (issue.deleted or issue.moved_to) and (found := nodes_of(issue).get(node_id)):
                _require(call, "write", "pull_requests" if issue.is_pull else "issues", possible=not repo.archived)
                return found
    raise DataError("NOT_FOUND", f"Could not resolve to a node with the global id of '{node_id}'")


def _edit_comment(call: Call, input: Json) -> Json:
    comment = _on_issue(call, input["id"], lambda issue: {f"IC_{each.id}": each for each in issue.comments})
    try:
        comment.edit(input["body"], by=call.bot)
    except Refusal as refusal:
        raise DataError("UNPROCESSABLE", str(refusal.body)) from None
    return {"clientMutationId": None}


def _set_labels(call: Call, present: bool, input: Json) -> Json:
    issue = _on_issue(call, input["labelableId"], lambda it: {f"{'PR' if it.is_pull else 'I'}_{it.id}": it})
    names = {_label(issue.repo, name)["id"]: name for name in issue.repo.labels.values()}
    if unknown := set(input["labelIds"]) - set(names):
        raise DataError("NOT_FOUND", f"Could not resolve to a node with the global id of '{min(unknown)}'")
    for name in map(names.__getitem__, input["labelIds"]):
        if (name in issue.labels) != present:
            (issue.label if present else issue.unlabel)(name, by=call.bot)
    return {"clientMutationId": None}


def _resolve_thread(call: Call, input: Json) -> Json:
    _to_change(call, input["threadId"], _threads).resolved = True
    return {"clientMutationId": None}


def _reviews(pull: Pull) -> dict[str, Review]:
    return {f"PRR_{review.id}": review for review in pull.reviews}


def _react(call: Call, input: Json) -> Json:
    _to_change(call, input["subjectId"], _reviews).reactions = ["eyes"]
    return {"clientMutationId": None}
