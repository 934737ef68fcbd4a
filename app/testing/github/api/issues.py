"""Endpoints for issues, comments, labels and reactions. They serve pull requests too."""

from collections.abc import Sequence
from typing import Any, TypeVar

from autodev.app.testing.github.api.call import Call, Fields, Reply, Routes
from autodev.app.testing.github.issues import Comment, Issue, IssueEvent, Post
from autodev.app.testing.github.refusals import Json, Refusal, not_found
from autodev.app.testing.github.shapes import ids, timestamp

routes = Routes()
EITHER = "issues pull_requests"
REACTIONS = ("+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes")
Listed = TypeVar("Listed", bound=Issue)


def _issue(call: Call) -> Issue:
    if not (issue := call.repo.numbered.get(int(call.params["number"]))):
        raise not_found()
    if issue.deleted:
        raise Refusal(410, "This issue was deleted")
    if moved := issue.moved_to:
        rest = call.exchange.path.rpartition(f"/issues/{issue.number}")[2]
        raise call.moved(moved.issue_url + rest)
    return issue


def _comment(call: Call) -> Comment:
    return call.by_id(
        comment for issue in call.repo.numbered.values() if not issue.deleted for comment in issue.comments
    )


def _as_asked(call: Call, shown: Json) -> Json:
    """The media type chooses between the Markdown, its HTML, and both."""
    accept = call.exchange.headers.get("Accept", "")
    if ".full" in accept or ".html" in accept:
        shown["body_html"] = call.site.body_html(shown["body"] or "")
    if ".html" in accept:
        del shown["body"]
    return shown


def filtered(call: Call, issues: Sequence[Listed]) -> list[Listed]:
    """By the `state`, `sort` and `direction` that lists of issues and of pull requests share."""
    chosen = [issue for issue in issues if call.query.get("state", "open") in ("all", issue.state)]
    if call.query.get("sort") == "updated":
        chosen.sort(key=lambda issue: issue.updated_at)
    return chosen if call.query.get("direction") == "asc" else chosen[::-1]


def set_state(call: Call, issue: Issue) -> None:
    state = call.body.get("state", str, ("open", "closed"))
    if state == "closed":
        issue.close(by=call.bot, reason=call.body.get("state_reason", str, nullable=True) or "completed")
    elif state == "open":
        issue.reopen(by=call.bot)


def _label_names(labels: list[Any] | None) -> list[str]:
    return [label if isinstance(label, str) else Fields(label).need("name", str) for label in labels or ()]


@routes.on("GET", "/issues", "issues")
def list_issues(call: Call) -> Reply:
    labels = set(filter(None, call.query.get("labels", "").lower().split(",")))
    issues = [
        issue
        for issue in filtered(call, list(call.repo.numbered.values()))
        if not (issue.deleted or issue.moved_to)
        and labels <= set(map(str.lower, issue.labels))
        and issue.updated_at >= call.since
        and call.wants(creator=issue.author)
    ]
    return call.page(issues, lambda issue: _as_asked(call, issue.issue_json()))


@routes.on("POST", "/issues", "issues")
def create_issue(call: Call) -> Reply:
    labels = _label_names(call.body.get("labels", list))
    issue = call.repo.open_issue(call.body.need("title", str), call.body.get("body", str), labels=labels, by=call.bot)
    return Reply(201, issue.issue_json())


@routes.on("GET", "/issues/{number}", EITHER)
def get_issue(call: Call) -> Json:
    return _as_asked(call, _issue(call).issue_json())


@routes.on("PATCH", "/issues/{number}", EITHER)
def update_issue(call: Call) -> Json:
    issue = _issue(call)
    issue.edit(title=call.body.get("title", str), body=call.body.get("body", str, nullable=True), by=call.bot)
    if "labels" in call.body.values:
        names = _label_names(call.body.get("labels", list))
        issue.label(*names, by=call.bot)
        for name in [name for name in issue.labels if name.lower() not in map(str.lower, names)]:
            issue.unlabel(name, by=call.bot)
    set_state(call, issue)
    return issue.issue_json()


@routes.on("GET", "/issues/{number}/events", EITHER)
def list_events(call: Call) -> Reply:
    def show(event: IssueEvent) -> Json:
        return ids("IE", event.id) | {
            "event": event.event,
            "actor": call.github.user_json(event.actor),
            "created_at": timestamp(event.at),
            "commit_id": None,
            "performed_via_github_app": call.github.via_app(event.actor),
            **event.details,
        }

    return call.page(_issue(call).events, show)


@routes.on("GET", "/issues/{number}/comments", EITHER)
def list_comments(call: Call) -> Reply:
    comments = [comment for comment in _issue(call).comments if comment.updated_at >= call.since]
    return call.page(comments, lambda comment: _as_asked(call, comment.json()))


@routes.on("POST", "/issues/{number}/comments", EITHER)
def create_comment(call: Call) -> Reply:
    return Reply(201, _issue(call).comment(call.body.need("body", str), by=call.bot).json())


@routes.on("GET", "/issues/comments/{id}", EITHER)
def get_comment(call: Call) -> Json:
    return _as_asked(call, _comment(call).json())


@routes.on("PATCH", "/issues/comments/{id}", EITHER)
def update_comment(call: Call) -> Json:
    comment = _comment(call)
    comment.edit(call.body.need("body", str), by=call.bot)
    return comment.json()


@routes.on("DELETE", "/issues/comments/{id}", EITHER)
def delete_comment(call: Call) -> Reply:
    _comment(call).delete(by=call.bot)
    return Reply(204)


@routes.on("GET", "/labels", EITHER)
def list_repository_labels(call: Call) -> Reply:
    return call.page(list(call.repo.labels.values()), call.repo.label_json)


@routes.on("GET", "/assignees", EITHER)
def list_assignees(call: Call) -> Reply:
    logins = [login for login, role in call.repo.roles.items() if role not in ("none", "read")]
    return call.page(logins, call.github.user_json)


@routes.on("GET", "/issues/{number}/labels", EITHER)
def list_labels(call: Call) -> Reply:
    return call.page(_issue(call).labels, call.repo.label_json)


@routes.on("POST", "/issues/{number}/labels", EITHER)
def add_labels(call: Call) -> list[Json]:
    issue, body = _issue(call), call.exchange.body
    issue.label(*_label_names(body if isinstance(body, list) else call.body.need("labels", list)), by=call.bot)
    return [call.repo.label_json(name) for name in issue.labels]


@routes.on("DELETE", "/issues/{number}/labels/{name}", EITHER)
def remove_label(call: Call) -> list[Json]:
    issue = _issue(call)
    issue.unlabel(call.params["name"], by=call.bot)
    return [call.repo.label_json(name) for name in issue.labels]


@routes.on("POST", "/issues/comments/{id}/reactions", EITHER)
def react_to_comment(call: Call) -> Reply:
    return react(call, _comment(call))


@routes.on("GET", "/commits/{sha}/comments", "metadata")
def list_commit_comments(call: Call) -> Reply:
    return call.page([each for each in call.repo.commit_comments if each["commit_id"] == call.params["sha"]], dict)


@routes.on("POST", "/commits/{sha}/comments", "contents")
def create_commit_comment(call: Call) -> Reply:
    return Reply(201, call.repo.comment_on_commit(call.params["sha"], call.body.need("body", str), by=call.bot))


@routes.on("POST", "/issues/{number}/reactions", EITHER)
def react_to_issue(call: Call) -> Reply:
    return react(call, _issue(call))


def react(call: Call, comment: Post) -> Reply:
    content = call.body.need("content", str, REACTIONS)
    status = 200 if (call.bot, content) in comment.reacted else 201
    reaction = comment.reacted.setdefault((call.bot, content), call.github.new_id())
    return Reply(status, ids("REA", reaction) | {"content": content, "user": call.github.user_json(call.bot)})
