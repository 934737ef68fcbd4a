import pytest

LINES = "src/lines.txt"
READY = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } } }"
DRAFT = READY.replace("markPullRequestReadyForReview", "convertPullRequestToDraft")
QUEUED = "query Queued($id: ID!) { node(id: $id) { ... on PullRequest { isInMergeQueue } } }"


@pytest.mark.parametrize(
    ("head", "reason"), [("topic", "already exists"), ("same", "No commits between"), ("absent", '"field": "head"')]
)
async def test_a_pull_request_needs_a_new_head_with_commits(api, repo, pull, head, reason):
    repo.move_branch("same", repo.branches["main"])
    answer = await api("POST", "pulls", {"title": "Again", "head": head, "base": "main"})
    assert (answer.status, reason in answer.text, repo.pulls) == (422, True, [pull])


async def test_the_head_filter_needs_its_owner(api, pull):
    assert [len(await api.get(f"pulls?head={head}")) for head in ("acme:topic", "acme:other", "other")] == [1, 0, 1]


async def test_mergeable_is_null_until_asked_again(api, repo, pull):
    assert [(await api.get("pulls/1"))["mergeable"] for _ in range(2)] == [None, True]
    repo.push("main", {LINES: "other\n" + "line\n" * 30})
    assert [(await api.get("pulls/1"))["mergeable"] for _ in range(2)] == [None, False]


@pytest.mark.parametrize(("method", "parents"), [("merge", 2), ("squash", 1)])
async def test_a_merge_joins_both_changes_and_closes_the_issues_named(github, repo, pull, method, parents):
    fixed, quoted = repo.open_issue("Fixed"), repo.open_issue("Quoted")
    pull.edit(body="Closes #2, unlike `closes #3`")
    repo.push("main", {LINES: "line\n" * 15 + "middle\n" + "line\n" * 15})
    assert len(pull.merge(method).parents) == parents
    assert repo.read("main", LINES).replace("line\n", "") == "first\nmiddle\nlast\n"
    assert (fixed.state, quoted.state) == ("closed", "open")
    merged, closed = github.webhooks.named("*.closed")
    assert (merged.payload["pull_request"]["merged"], closed.type) == (True, "issues")


async def test_a_push_moves_the_head_and_deleting_the_branch_closes(github, repo, pull):
    pushed = pull.push({"more.txt": "More"})
    assert github.webhooks.named("pull_request.synchronize")[0].payload["after"] == pull.head_sha == pushed.sha
    repo.push("topic", {"only.txt": "Only"}, onto="main")
    assert [file.path for file in pull.files] == ["only.txt"]
    repo.delete_branch("topic")
    assert (pull.state, pull.merged) == ("closed", False)


async def test_a_forks_checks_name_no_pull_request(api, repo):
    fork = repo.fork()
    fork.push("idea", {"idea.txt": "One"}, by="stranger")
    pull = repo.open_pull("idea", fork=fork, by="stranger")
    repo.add_check(pull.push({"idea.txt": "Two"}, by="stranger").sha, "lint", "success")
    assert (await api.get("pulls/1"))["head"]["repo"]["full_name"] == "stranger/project"
    assert (await api.get(f"commits/{pull.head_sha}/check-runs"))["check_runs"][0]["pull_requests"] == []


async def test_nobody_approves_their_own_pull_request(api, repo):
    repo.push("topic", {"new.txt": "New"})
    await api("POST", "pulls", {"title": "Mine", "head": "topic", "base": "main"})
    events = ("APPROVE", "REQUEST_CHANGES", "COMMENT")
    assert [(await api("POST", "pulls/1/reviews", {"event": e, "body": "Hm"})).status for e in events] == [
        422,
        422,
        200,
    ]


@pytest.mark.parametrize(
    ("place", "status"),
    [
        ({"line": 4}, 200),
        ({"line": 30, "side": "LEFT"}, 200),
        ({"start_line": 30, "line": 32}, 200),
        ({"position": 1}, 200),
        ({"line": 5}, 422),
        ({"line": 32, "side": "LEFT"}, 422),
        ({"start_line": 1, "line": 32}, 422),
        ({"line": 1, "path": "README.md"}, 422),
    ],
)
async def test_one_comment_outside_the_diff_refuses_the_review(api, pull, place, status):
    comments = [{"path": LINES, "line": 1, "body": "Fine"}, {"path": LINES, "body": "Here"} | place]
    answer = await api("POST", "pulls/1/reviews", {"event": "COMMENT", "body": "Notes", "comments": comments})
    assert (answer.status, len(pull.review_comments)) == (status, 2 * (status == 200))


async def test_a_thread_takes_replies_and_goes_out_of_date(api, github, pull):
    [comment] = pull.request_changes("No", [(LINES, 1, "Rename this")]).comments
    assert github.webhooks.named("pull_request_review")[0].payload["review"]["state"] == "changes_requested"
    pull.push({LINES: "renamed\n" + "line\n" * 30})
    await api("POST", f"pulls/1/comments/{comment.id}/replies", {"body": "Done"})
    assert [reply.body for reply in comment.replies] == ["Done"]
    listed = (await api.get("pulls/1/comments"))[0]
    assert (listed["line"], listed["original_line"]) == (None, 1)
    comment.review.dismiss()
    assert [review["state"] for review in await api.get("pulls/1/reviews")] == ["DISMISSED", "COMMENTED"]


async def test_reviewers_must_be_collaborators_and_teams_must_be_visible(api, github, pull):
    github.add_team("core", ["member"])
    for refused in ({"reviewers": ["stranger"]}, {"reviewers": ["contributor"]}, {"team_reviewers": ["core"]}):
        assert (await api("POST", "pulls/1/requested_reviewers", refused)).status == 422
    await api.grant(members="read")
    await api("POST", "pulls/1/requested_reviewers", {"reviewers": ["maintainer"], "team_reviewers": ["core"]})
    assert (pull.requested_reviewers, pull.requested_teams) == (["maintainer"], ["core"])


async def test_graphql_turns_drafts_on_and_off(api, pull):
    node = (await api.get("pulls/1"))["node_id"]
    assert await api.graphql(DRAFT, id=node) == {
        "data": {"convertPullRequestToDraft": {"pullRequest": {"isDraft": True}}}
    }
    assert "errors" in await api.graphql(READY.replace("isDraft", "draft"), id=node)
    assert pull.draft
    await api.graphql(READY, id=node)
    assert not pull.draft
    await api.sign_in(permissions={"pull_requests": "write"})
    assert (await api.graphql(READY, id=node))["errors"][0]["type"] == "FORBIDDEN"


async def test_the_merge_queue_locks_the_branch_until_it_ejects(api, github, pull):
    node, sha = (await api.get("pulls/1"))["node_id"], await api.commit({"new.txt": "New"}, "topic")
    pull.enqueue()
    assert await api.graphql(QUEUED, id=node) == {"data": {"node": {"isInMergeQueue": True}}}
    assert "merge queue" in (await api("PATCH", "git/refs/heads/topic", {"sha": sha})).text
    pull.eject("It broke")
    [run] = (await api.get("actions/runs?event=merge_group"))["workflow_runs"]
    assert (run["head_branch"], run["conclusion"]) == (f"gh-readonly-queue/main/pr-1-{pull.base_sha}", "failure")
    assert github.webhooks.named("pull_request.dequeued")[0].payload["reason"] == "CI_FAILURE"
    assert (await api("PATCH", "git/refs/heads/topic", {"sha": sha})).status == 200
