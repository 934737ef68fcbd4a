import json

import pytest

from autodev.app.testing.github import Event, Exchange
from autodev.app.testing.github.api.gateway import all_routes
from support import downloads, openapi

REPO = "/repos/acme/project"
NOTE = {"path": "README.md", "start_line": 1, "end_line": 1, "annotation_level": "notice", "message": "Look"}


def exchange(method, path, body=None, *, query=None, status=0, response=None):
    return Exchange(method, path, query or {}, {}, body, status=status, response=response)


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        (exchange("GET", f"{REPO}/isues"), "no such route"),
        (exchange("PUT", f"{REPO}/issues"), "no such route"),
        (exchange("GET", f"{REPO}/issues", query={"label": "bug"}), "unknown query parameter 'label'"),
        (exchange("GET", f"{REPO}/issues", query={"state": "merged"}), "query.state: 'merged' is not one of"),
        (exchange("POST", f"{REPO}/issues"), "a body is required"),
        (exchange("POST", f"{REPO}/issues", {"body": "Text"}), "request.title is missing"),
        (exchange("POST", f"{REPO}/issues", {"title": "Hi", "text": ""}), "request.text is not a field"),
        (exchange("PATCH", f"{REPO}/pulls/1", {"draft": False}), "request.draft is not a field"),
        (exchange("PATCH", f"{REPO}/git/refs/heads/a/b", {"sha": 1}), "request.sha: 1 is not string"),
        (exchange("PATCH", f"{REPO}/check-runs/1", {"output": {"summary": "", "titel": ""}}), "output.titel is not"),
        (exchange("GET", REPO, status=200, response={"owner": {"handle": ""}}), "response.owner.handle is not a field"),
        (exchange("GET", REPO, status=200, response={"id": True}), "response.id: True is not integer"),
        (exchange("GET", REPO, status=200, response={"name": None}), "response.name: None is not string"),
        (exchange("GET", REPO, status=201, response={}), "never answers 201"),
        (exchange("POST", "/graphql", status=200, response={"errors": [{"message": "No field"}]}), "No field"),
    ],
)
def test_the_checker_catches(wrong, complaint):
    [problem] = openapi.problems([wrong])
    assert complaint in problem


@pytest.mark.parametrize(
    ("action", "issue", "complaint"),
    [
        ("opened", {"heading": ""}, "not a field"),
        ("opened", {"number": "1"}, "not integer"),
        ("lost", {}, "no such"),
        ("opened", {}, "issue.labels_url is missing"),
    ],
)
def test_the_checker_catches_a_wrong_webhook(action, issue, complaint):
    event = Event("id", "issues", action, json.dumps({"action": action, "issue": issue}).encode())
    assert sum(complaint in problem for problem in openapi.webhook_problems([event])) == 1


def test_examples_are_listed_by_event():
    assert "labeled" in {payload["action"] for payload in downloads.webhook_examples()["issues"]}


async def test_every_route_answers_as_github_describes(api, github, repo, pull):
    await api.grant(actions="write", administration="read", members="read")
    github.add_team("core", ["maintainer"])
    github.site.manifest_codes["code"] = (github.clock.now() + 60, {})
    repo.require_checks("test")
    repo.push("other", {"other.txt": ""})
    head, comment = repo.resolve("topic"), pull.comment("Hello")
    review = pull.review("Notes", [("src/lines.txt", 1, "Here")])
    thread, run = review.comments[0], repo.add_run("topic", jobs={"test": "failure"})
    output = {"title": "Review", "summary": "Fine", "annotations": [NOTE]}
    check = (await api("POST", "check-runs", {"name": "review", "head_sha": head.sha, "output": output})).json["id"]
    own_review = (await api("POST", "pulls/1/reviews", {"event": "COMMENT", "body": "Ours"})).json["id"]
    blob = (await api("POST", "git/blobs", {"content": "AA==", "encoding": "base64"})).json["sha"]
    await github.idle()
    delivery = f"/app/hook/deliveries/{github.webhooks.deliveries[0].id}"

    writes = [
        ("POST", "issues", {"title": "Hello", "labels": ["bug"]}),
        ("PATCH", "issues/2", {"body": "Text", "labels": ["other"], "state": "closed", "state_reason": "not_planned"}),
        ("POST", "issues/1/comments", {"body": "Hello"}),
        ("PATCH", f"issues/comments/{comment.id}", {"body": "Edited"}),
        ("POST", f"issues/comments/{comment.id}/reactions", {"content": "eyes"}),
        ("POST", f"commits/{head.sha}/comments", {"body": "Hello"}),
        ("POST", "issues/1/reactions", {"content": "eyes"}),
        ("POST", "issues/1/labels", {"labels": ["one", "two"]}),
        ("DELETE", "issues/1/labels/one", None),
        ("POST", "pulls", {"title": "Other", "head": "acme:other", "base": "main", "draft": True}),
        ("PATCH", "pulls/3", {"title": "Renamed", "base": "topic", "state": "closed"}),
        ("PATCH", "pulls/3", {"state": "open"}),
        ("POST", "pulls/1/reviews", {"event": "APPROVE"}),
        ("POST", f"pulls/1/comments/{thread.id}/replies", {"body": "Done"}),
        ("POST", f"pulls/comments/{thread.id}/reactions", {"content": "+1"}),
        ("PUT", f"pulls/1/reviews/{own_review}", {"body": "Edited"}),
        ("POST", "pulls/1/requested_reviewers", {"reviewers": ["maintainer"], "team_reviewers": ["core"]}),
        ("POST", "git/refs", {"ref": "refs/heads/bot/a", "sha": head.sha}),
        ("PATCH", "git/refs/heads/bot/a", {"sha": await api.commit({"new.txt": ""}, "topic")}),
        ("DELETE", "git/refs/heads/bot/a", None),
        ("PATCH", f"check-runs/{check}", {"conclusion": "success"}),
        ("POST", f"statuses/{head.sha}", {"state": "pending"}),
        ("POST", f"actions/runs/{run.id}/rerun-failed-jobs", None),
    ]
    reads = f"""
        {REPO} /installation/repositories /users/maintainer /orgs/acme/teams/core/memberships/maintainer
        collaborators/maintainer/permission contents contents/ contents/README.md branches/main rules/branches/main
        compare/main...topic issues?state=all issues/1 issues/1/events issues/1/comments issues/comments/{comment.id}
        commits/{head.sha}/comments labels assignees actions/permissions/workflow /meta
        issues/1/labels pulls pulls/1 pulls/1/commits pulls/1/files pulls/1/reviews pulls/1/reviews/{review.id}
        pulls/1/reviews/{review.id}/comments pulls/1/comments pulls/1/requested_reviewers git/blobs/{blob}
        git/trees/main git/commits/{head.sha} git/ref/heads/main check-runs/{check} check-runs/{check}/annotations
        commits/topic/check-runs commits/topic/check-suites commits/topic/status actions/runs actions/runs/{run.id}
        actions/runs/{run.id}/jobs actions/jobs/{run.jobs["test"].id}/logs
    """
    as_app = f"""
        /app /app/installations installation /app/hook/config
        /app/hook/deliveries {delivery}
    """
    deletions = [("DELETE", f"issues/comments/{comment.id}"), ("DELETE", f"pulls/comments/{thread.id}")]
    for request in writes + [("GET", path) for path in reads.split()] + deletions:
        await api(*request)
    for path in as_app.split():
        await api.as_app("GET", path)
    await api.as_app("POST", f"{delivery}/attempts")
    await api.graphql(f'{{ node(id: "PR_{pull.id}") {{ id }} }}')
    await api("POST", "/app-manifests/code/conversions", token="")
    for path in ("/user", "/user/installations", f"/user/installations/{repo.installation.id}/repositories"):
        await api.get(path, token=github.people.token_for("maintainer"))

    assert [sent for sent in github.requests if sent.status >= 400] == []
    assert openapi.problems(github.requests) == []
    reached = [(sent.method, sent.path) for sent in github.requests]
    for route in all_routes():
        assert any(method == route.method and route.compile().fullmatch(path) for method, path in reached), route


async def test_untidy_states_are_shown_as_github_describes(api, github, repo, pull):
    pull.label("one", "two")
    pull.unlabel("one")
    pull.edit(title="Renamed", body="Text")
    pull.convert_to_draft()
    pull.mark_ready()
    pull.comment("Soon gone", by="leaver")
    pull.request_changes("", [("src/lines.txt", 1, "Here")], by="leaver")
    foreign = await api.commit({"src/lines.txt": "Other"}, "topic", author={"name": "Author", "email": "a@example.com"})
    await api("PATCH", "git/refs/heads/topic", {"sha": foreign})
    await api("POST", "pulls/1/reviews", {"body": "Pending"})
    github.delete_user("leaver")
    for conclusion in ("success", "neutral", "skipped", "failure", "timed_out", "cancelled", "action_required"):
        repo.add_run("topic", jobs={"test": conclusion})
        repo.add_check("topic", "other", conclusion, annotations=[NOTE])
    repo.add_run("topic", conclusion="startup_failure")
    repo.add_run("topic", jobs={"test": None}).jobs["test"].start("waiting")
    repo.add_status("topic", "other", "pending")
    pull.enqueue()
    pull.merge()
    repo.delete_branch("topic")
    fork = repo.fork()
    fork.push("idea", {"idea.txt": ""})
    repo.open_pull("idea", fork=fork).close()
    fork.delete()
    repo.archive()
    repo.archive(False)
    reads = f"""
        issues?state=all issues/1/events issues/1/comments pulls?state=all pulls/1 pulls/2 pulls/1/commits
        pulls/1/reviews pulls/1/comments commits/{foreign}/check-runs?filter=all commits/{foreign}/check-suites
        commits/{foreign}/status actions/runs
    """
    for path in reads.split() + [f"actions/runs/{run.id}/jobs" for run in repo.workflow_runs]:
        await api.get(path)
    repo.installation.suspend()
    await api.as_app("GET", "/app/installations")

    assert openapi.problems(github.requests) + openapi.webhook_problems(github.webhooks.events) == []
