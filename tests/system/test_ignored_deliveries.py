"""A delivery that the bot drops is `ignored`, with the reason, and never `done`."""

import pytest

from support.api import Api

pytestmark = pytest.mark.no_test_command


async def outcomes(world):
    """What became of the webhooks since the last call, by event."""
    await world.settle()
    seen = vars(world).setdefault("seen", set())
    new = [each for each in await Api(world.harness).get("/api/deliveries") if each["id"] not in seen]
    seen |= {each["id"] for each in new}
    return {each["event"]: f"{each['status']}: {each['reason']}" for each in new}


@pytest.mark.settings(AUTODEV_ALLOWED_REPOS="acme/pro*")
async def test_each_refusal_is_named_and_a_replay_after_its_cure_is_done(world):
    repo = world.repository(config="approval: plan\n")
    repo.roles["helper"] = "triage"
    issue = repo.open_issue("Greet")
    assert "Opening an issue starts no task" in (await outcomes(world))["issues.opened"]
    for act, event, reason in [
        (lambda: issue.label("bug"), "issues.labeled", "`bug` is not the label that starts a task."),
        (lambda: issue.comment("Nice."), "issue_comment.created", "It is not addressed to AutoDev."),
        (lambda: issue.comment("/autodev run", by="helper"), "issue_comment.created", "write access"),
        (lambda: issue.comment("/autodev dance"), "issue_comment.created", "dance"),
        (lambda: issue.comment("/autodev review"), "issue_comment.created", "pull request"),
        (lambda: world.labelled(world.repository("vault")), "issues.labeled", "acme/vault is not in AUTODEV_ALLOWED"),
        (lambda: world.labelled(name="proto", config="aproval: plan"), "issues.labeled", "configuration is wrong: "),
        (lambda: issue.label("auto-dev", by="helper"), "issues.labeled", "`helper` has no write access"),
    ]:
        act()
        said = (await outcomes(world))[event]
        assert said.startswith("ignored: ") and reason in said and "```" not in said, said

    api = Api(world.harness)
    refused = next(
        each
        for each in await api.get("/api/deliveries?status=ignored&event=issues.labeled")
        if "`helper`" in each["reason"]
    )
    repo.roles["helper"] = "write"
    await api.post(f"/api/deliveries/{refused['id']}/replay")
    assert await world.state(issue) == "PAUSED"
    assert [each["id"] for each in await api.get("/api/deliveries?status=done&event=issues")] == [refused["id"]]


async def test_no_handler_takes_credit_for_what_concerns_no_task(world):
    repo = world.repository()
    issue = repo.open_issue("Greet")
    commit = repo.push("theirs", {"other.txt": "four\n"}, "Count on")
    pull = repo.open_pull("theirs", "Count on")
    for each in (issue, pull):
        each.label("bug")
        each.unlabel("bug")
        each.comment("@someone, look")
        each.close()
        each.reopen()
    pull.push({"other.txt": "five\n"})
    pull.review("Fine.")
    repo.comment_on_commit(commit.sha, "Why?")
    await world.settle()
    pull.merge()
    repo.rename("renamed")
    await world.settle()

    listed = await Api(world.harness).get("/api/deliveries")
    assert len({each["event"] for each in listed}) >= 15
    assert [each["event"] for each in listed if each["status"] != "ignored"] == []
