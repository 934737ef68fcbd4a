import re

import pytest

FULL = {"Accept": "application/vnd.github.full+json"}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("issues", {}),
        ("issues", {"title": "x" * 257}),
        ("issues/1/comments", {"body": "x" * 65_537}),
        ("issues/1/comments", {"body": " "}),
        ("issues/1/comments", {"body": 5}),
        ("issues/1/labels", {"labels": ["x" * 51]}),
    ],
)
async def test_what_is_too_long_or_missing_is_refused(api, repo, path, body):
    issue = repo.open_issue("Hello")
    assert (await api("POST", path, body)).status == 422
    assert (repo.issues, issue.comments, issue.labels) == ([issue], [], [])


async def test_labels_ignore_case_and_leave_events(api, repo):
    issue = repo.open_issue("Hello", labels=["kind/Bug"])
    await api("POST", "issues/1/labels", {"labels": ["KIND/BUG", "new"]})
    assert issue.labels == ["kind/Bug", "new"]
    assert [(await api("DELETE", "issues/1/labels/kind%2Fbug")).status for _ in range(2)] == [200, 404]
    issue.edit(title="Renamed", body="Text")
    issue.close()
    issue.reopen()
    events = await api.get("issues/1/events")
    assert [event["event"] for event in events] == ["labeled", "labeled", "unlabeled", "renamed", "closed", "reopened"]
    assert [event["actor"]["login"] for event in events[:2]] == ["maintainer", "autodev[bot]"]


async def test_lists_of_issues_include_pull_requests(api, repo, pull):
    repo.open_issue("Labelled", labels=["bug"])
    assert ["pull_request" in issue for issue in await api.get("issues")] == [False, True]
    assert [issue["title"] for issue in await api.get("issues?labels=bug")] == ["Labelled"]


async def test_a_reaction_counts_once(api, repo):
    comment = repo.open_issue("Hello").comment("Look")
    path = f"issues/comments/{comment.id}/reactions"
    assert [(await api("POST", path, {"content": "eyes"})).status for _ in range(2)] == [201, 200]
    assert comment.reactions == ["eyes"]


async def test_an_image_is_reachable_only_by_its_short_lived_address(api, repo, clock):
    repo.open_issue("Hello", "See <!-- ![hidden](x) -->", images={"shot.png": b"pixels"})
    issue = await api.get("issues/1", headers=FULL)
    assert (await api("GET", re.search(r"\((http.*)\)", issue["body"])[1])).status == 404
    [signed] = re.findall(r'<img src="(.*?)"', issue["body_html"])
    image = await api("GET", signed, token="")
    assert (image.data, image.headers["Content-Type"]) == (b"pixels", "image/png")
    clock.advance(301)
    assert (await api("GET", signed, token="")).status == 403


async def test_issues_get_transferred_and_deleted(api, github, repo):
    repo.open_issue("Moving").transfer(github.create_repository("sibling"))
    repo.open_issue("Going").delete()
    assert [(await api("GET", f"issues/{number}")).status for number in (1, 2, 3)] == [301, 410, 404]
    assert (await api.get("issues/1", follow=True))["html_url"].endswith("/acme/sibling/issues/1")


async def test_a_deleted_user_is_a_ghost_or_null(api, github, pull):
    pull.approve(by="reviewer")
    github.delete_user("contributor")
    github.delete_user("reviewer")
    assert (await api.get("issues/1"))["user"]["login"] == "ghost"
    assert (await api.get("pulls/1/reviews"))[0]["user"] is None
    assert (await api("GET", "collaborators/contributor/permission")).status == 404
