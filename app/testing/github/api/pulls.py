"""Endpoints for pull requests and their reviews. GitHub has none that deletes a submitted review."""

from autodev.app.testing.github.api.call import Call, Reply, Routes
from autodev.app.testing.github.api.issues import filtered, react, set_state
from autodev.app.testing.github.git import FileDiff
from autodev.app.testing.github.issues import check_comment
from autodev.app.testing.github.pulls import Pull, check_new_pull, team_json
from autodev.app.testing.github.refusals import Json, Refusal, invalid, not_accessible, not_found, unprocessable
from autodev.app.testing.github.reviews import Review, ReviewComment, draft_review

routes = Routes()
REVIEW_STATES = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}


def _pull(call: Call) -> Pull:
    if not isinstance(pull := call.repo.numbered.get(int(call.params["number"])), Pull):
        raise not_found()
    return pull


def _in_full(pull: Pull) -> Json:
    added, removed = (sum(file.count(sign) for file in pull.files) for sign in "+-")
    return pull.json() | {"additions": added, "deletions": removed, "changed_files": len(pull.files)}


@routes.on("GET", "/pulls", "pull_requests")
def list_pulls(call: Call) -> Reply:
    pulls = [pull for pull in filtered(call, call.repo.pulls) if call.wants(base=pull.base)]
    owner, _, head = call.query.get("head", "").partition(":")
    if head:  # GitHub ignores a `head` that lacks its `owner:`.
        pulls = [pull for pull in pulls if (pull.head_repo.owner.lower(), pull.head) == (owner.lower(), head)]
    return call.page(pulls, Pull.short_json)


@routes.on("POST", "/pulls", "pull_requests")
def create_pull(call: Call) -> Reply:
    body, repo = call.body, call.repo
    owner, _, head = body.need("head", str).rpartition(":")
    forks = {fork.owner: fork for fork in call.github.repositories if fork.parent is repo}
    if owner not in ("", repo.owner, *forks):
        raise invalid("PullRequest", field="head")
    pull = repo.open_pull(
        head,
        body.need("title", str),
        body.get("body", str),
        base=body.need("base", str),
        draft=bool(body.get("draft", bool)),
        fork=forks.get(owner),
        by=call.bot,
    )
    return Reply(201, _in_full(pull))


@routes.on("GET", "/pulls/{number}", "pull_requests contents")
def get_pull(call: Call) -> Json:
    pull = _pull(call)
    shown = _in_full(pull)
    pull.mergeable_known_for = (pull.base_tip, pull.head_sha)  # Asking is what makes GitHub work it out.
    return shown


@routes.on("PATCH", "/pulls/{number}", "pull_requests")
def update_pull(call: Call) -> Json:
    pull, base = _pull(call), call.body.get("base", str)
    if base and base != pull.base:
        check_new_pull(call.repo, base, pull.head_repo, pull.head)
        changes = {"base": {"ref": {"from": pull.base}, "sha": {"from": pull.base_sha}}}
        pull.base, pull.base_sha = base, call.repo.branches[base]
        pull.emit("edited", call.bot, changes=changes)
    pull.edit(title=call.body.get("title", str), body=call.body.get("body", str), by=call.bot)
    set_state(call, pull)
    return _in_full(pull)


@routes.on("GET", "/pulls/{number}/commits", "pull_requests")
def list_commits(call: Call) -> Reply:
    return call.page(_pull(call).commits[:250], call.repo.commit_json)


@routes.on("GET", "/pulls/{number}/files", "pull_requests")
def list_files(call: Call) -> Reply:
    return call.page(_pull(call).files[:3000], FileDiff.json)


@routes.on("GET", "/pulls/{number}/reviews", "pull_requests")
def list_reviews(call: Call) -> Reply:
    return call.page(_pull(call).reviews, Review.json)


@routes.on("POST", "/pulls/{number}/reviews", "pull_requests")
def create_review(call: Call) -> Json:
    pull, body = _pull(call), call.body.get("body", str) or ""
    event = call.body.get("event", str, list(REVIEW_STATES))
    if event in ("COMMENT", "REQUEST_CHANGES") and not body:
        raise unprocessable("Body is required for this event")
    comments = call.body.each("comments")
    for comment in comments:
        comment.need("path", str)
        comment.need("body", str)
    state, commit_id = REVIEW_STATES.get(event or "", "PENDING"), call.body.get("commit_id", str)
    review = draft_review(pull, state, body, [comment.values for comment in comments], call.bot, commit_id)
    review.publish()
    return review.json()


@routes.on("GET", "/pulls/{number}/reviews/{id}", "pull_requests")
def get_review(call: Call) -> Json:
    return call.by_id(_pull(call).reviews).json()


@routes.on("GET", "/pulls/{number}/reviews/{id}/comments", "pull_requests")
def list_comments_of_review(call: Call) -> Reply:
    return call.page(call.by_id(_pull(call).reviews).comments, ReviewComment.position_json)


@routes.on("GET", "/pulls/{number}/comments", "pull_requests")
def list_review_comments(call: Call) -> Reply:
    comments = [c for c in _pull(call).review_comments if c.review.state != "PENDING" and c.updated_at >= call.since]
    return call.page(comments[::-1] if call.query.get("direction") == "desc" else comments, ReviewComment.json)


@routes.on("POST", "/pulls/{number}/comments/{id}/replies", "pull_requests")
def reply(call: Call) -> Reply:
    comment = call.by_id(_pull(call).review_comments)
    if comment.in_reply_to:
        raise invalid("PullRequestReviewComment", "Replies to replies are not supported", field="in_reply_to")
    return Reply(201, comment.reply(call.body.need("body", str), by=call.bot).json())


@routes.on("POST", "/pulls/comments/{id}/reactions", "pull_requests")
def react_to_review_comment(call: Call) -> Reply:
    return react(call, call.by_id(comment for pull in call.repo.pulls for comment in pull.review_comments))


@routes.on("GET", "/pulls/{number}/requested_reviewers", "pull_requests")
def list_requested_reviewers(call: Call) -> Json:
    shown = _pull(call).short_json()
    return {"users": shown["requested_reviewers"], "teams": shown["requested_teams"]}


@routes.on("POST", "/pulls/{number}/requested_reviewers", "pull_requests")
def request_reviewers(call: Call) -> Reply:
    pull, repo = _pull(call), call.repo
    people, teams = call.body.get("reviewers", list) or [], call.body.get("team_reviewers", list) or []
    if pull.author in people:
        raise Refusal(422, "Review cannot be requested from pull request author.")
    outsiders = [login for login in people if repo.role_of(login) in ("none", "read") and login not in repo.roles]
    if outsiders or any(f"{repo.owner}/{slug}" not in call.github.teams for slug in teams):
        raise Refusal(422, "Reviews may only be requested from collaborators.")
    if teams and not call.may("members", "read"):
        raise Refusal(422, "Validation Failed", errors=["Could not resolve to a node with the global id of the team."])
    for login in [login for login in people if login not in pull.requested_reviewers]:
        pull.requested_reviewers.append(login)
        pull.emit("review_requested", call.bot, requested_reviewer=call.github.user_json(login))
    for slug in [slug for slug in teams if slug not in pull.requested_teams]:
        pull.requested_teams.append(slug)
        pull.emit("review_requested", call.bot, requested_team=team_json(repo, slug))
    return Reply(201, pull.short_json())


@routes.on("PUT", "/pulls/{number}/reviews/{id}", "pull_requests")
def update_review(call: Call) -> Json:
    review = call.by_id(_pull(call).reviews)
    if review.author != call.bot:
        raise not_accessible()
    check_comment(body := call.body.need("body", str))
    review.body = body
    return review.json()


@routes.on("DELETE", "/pulls/comments/{id}", "pull_requests")
def delete_review_comment(call: Call) -> Reply:
    comment = call.by_id(comment for pull in call.repo.pulls for comment in pull.review_comments)
    comment.review.comments.remove(comment)
    return Reply(204)
