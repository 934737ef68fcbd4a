from dataclasses import replace
from datetime import timedelta

import pytest

from autodev.app.core.errors import Declined
from autodev.app.framework.approvals import OUTDATED, WHICH, Approval, choose, split_version
from autodev.app.framework.router import Router
from autodev.app.github import text


@pytest.fixture
def decisions(router):
    decisions = []

    @router.command("draft NAME TEXT", role="write")
    async def draft(ctx, arguments):
        name, text = arguments.split(None, 1)
        await ctx.request_approval(name, text, data={"length": len(text)})

    @router.on("autodev.approval")
    async def decided(ctx):
        decisions.append((ctx.event, ctx.sender, ctx.number, ctx.payload["approval"]))

    return decisions


@pytest.fixture
async def issue(autodev, router, repo, decisions):
    bystander = Router()

    @bystander.on("autodev.approval")
    async def overhear(ctx):
        raise AssertionError("another plugin's decision")

    await autodev.start({"test": router, "bystander": bystander})
    return repo.open_issue("News")


def code_in(request):
    return request.split("/autodev approve ")[1][:6]


async def test_a_writer_decides_once(autodev, issue, repo, say, decisions):
    request = await say(issue, "/autodev draft post Hello @all <!-- hidden -->")
    assert "@all" not in request and "<!-- hidden" not in request
    assert await say(issue, "/autodev draft post Hello @all <!-- hidden -->") == ""
    repo.set_role("helper", "triage")
    assert "needs write access" in await say(issue, "/autodev approve", by="helper")
    assert await say(issue, "/autodev approve looks good") == "`post` was approved by `maintainer`."
    assert "already approved" in await say(issue, f"/autodev reject {code_in(request)}")
    assert await say(issue, "/autodev approve") == "Nothing here is waiting for approval."
    approval = {"name": "post", "text": "Hello @all <!-- hidden -->", "data": {"length": 26}, "note": "looks good"}
    assert decisions == [("autodev.approval.approved", "maintainer", issue.number, approval)]


async def test_an_answer_is_bound_to_the_version_that_was_shown(autodev, issue, say, said, decisions):
    first = await say(issue, "/autodev draft post One")
    autodev.github.webhooks.hold("issue_comment.created")
    issue.comment("/autodev approve")
    late = autodev.github.webhooks.events[-1]
    issue.comment("/autodev draft post Two")
    autodev.github.webhooks.release(autodev.github.webhooks.events[-1])
    await autodev.settle()
    second = said(issue)[-1]
    autodev.github.webhooks.release(late)
    autodev.github.webhooks.resume()
    await autodev.settle()
    assert "not the latest version" in said(issue)[-1]
    assert "not the latest version" in await say(issue, f"/autodev approve {code_in(first)}")
    for unknown in ("000000", "5abe13bc80", "abcdefabcd"):
        assert "Say which" in await say(issue, f"/autodev approve {unknown}")
    posted = next(comment for comment in issue.comments if second in comment.body)
    posted.edit(posted.body.replace("Two", "Three"), by="maintainer")
    assert "was edited" in await say(issue, f"/autodev approve {code_in(second)}")
    assert decisions == []
    await say(issue, f"/autodev reject {code_in(second).upper()}: too short")
    [(event, _, _, approval)] = decisions
    assert (event, approval["text"], approval["note"]) == ("autodev.approval.rejected", "Two", "too short")


async def test_a_deleted_request_cannot_be_approved(issue, say, decisions):
    await say(issue, "/autodev draft post One")
    issue.comments[-1].delete(by="maintainer")
    assert "was deleted" in await say(issue, "/autodev approve")
    await say(issue, "/autodev reject")
    assert [event for event, *_ in decisions] == ["autodev.approval.rejected"]


async def test_with_several_waiting_the_code_says_which(issue, say, decisions):
    await say(issue, "/autodev draft post One")
    letter = code_in(await say(issue, "/autodev draft letter Two"))
    assert f"`/autodev approve {letter}` for `letter`" in await say(issue, "/autodev approve")
    await say(issue, f"/autodev approve {letter}")
    assert [approval["name"] for *_, approval in decisions] == ["letter"]


async def test_a_retried_answer_decides_nothing_else(autodev, issue, say, said, decisions):
    await say(issue, "/autodev draft post One")
    autodev.github.fail("POST", r"/issues/\d+/comments")
    issue.comment("/autodev approve")
    await autodev.settle(allow_failures=True)
    issue.comment("/autodev draft letter Two")
    await autodev.wait(timedelta(minutes=1))
    assert [approval["name"] for *_, approval in decisions] == ["post"]
    assert said(issue).count("`post` was approved by `maintainer`.") == 1


@pytest.mark.no_test_command
async def test_the_bots_own_approve_goes_on_working(world, router, decisions):
    world.harness.routers["test"] = router
    await world.harness.start()
    issue = world.labelled(config="approval: plan\n")
    await world.until(issue, "PAUSED")
    asked = (await world.data(issue)).pause
    code = code_in(await world.command(issue, "/autodev draft post One"))
    await world.command(issue, f"/autodev approve {code}")
    assert ((await world.data(issue)).pause, len(decisions)) == (asked, 1)
    code = code_in(await world.command(issue, "/autodev draft post Two"))
    await world.command(issue, "/autodev approve")
    assert (await world.data(issue)).pause != asked
    await world.command(issue, "/autodev cancel")
    assert f"`/autodev approve {code}`" in await world.command(issue, "/autodev approve")
    assert len(decisions) == 1


async def test_a_request_that_the_first_release_stored_can_be_answered(autodev, harness, issue, repo, say, decisions):
    shown = (
        "**Approval needed: `post`**\n\nOne\n\n---\n"
        "A writer can answer with `/autodev approve 0a1b2c` or `/autodev reject 0a1b2c`."
    )
    posted = issue.comment(text.marked("approval:0a1b2c", shown), by=autodev.github.bot)
    record = {"plugin": "test", "name": "post", "text": "One", "data": {}, "delivery": "d", "decision": None}
    storage = harness.service.storage(f"approvals:number:{repo.id}:{issue.number}")
    await storage.put("test:post", record | {"codes": ["ffffff", "0a1b2c"], "comment": posted.id})
    assert "not the latest version" in await say(issue, "/autodev reject ffffff too short")
    assert "was approved" in await say(issue, "/autodev approve 0a1b2c")
    assert [approval["text"] for *_, approval in decisions] == ["One"]


@pytest.mark.parametrize(
    ("verb", "words", "version", "note"),
    [
        ("approve", "", None, ""),
        ("approve", "added tests, thanks", None, "added tests, thanks"),
        ("approve", "0A1B2C: thanks", "0a1b2c", "thanks"),
        ("approve", "Version `5abe13bc80`.", "5abe13bc80", ""),
        ("approve", "yes, 5abe13bc80", "5abe13bc80", ""),
        ("approve", "0a1b", "0a1b", ""),
        ("approve", "fine\nlike 5abe13bc80", None, "fine\nlike 5abe13bc80"),
        ("reject", "5abe13bc80 too long", "5abe13bc80", "too long"),
        ("reject", "decade too long", "decade", "too long"),
        ("reject", "0a1b", "0a1b", ""),
        ("reject", "facade is the wrong word", None, "facade is the wrong word"),
        ("reject", "2024 is the wrong year", None, "2024 is the wrong year"),
        ("reject", "it undoes 5abe13bc80", None, "it undoes 5abe13bc80"),
    ],
)
def test_the_version_is_told_from_the_note(verb, words, version, note):
    assert split_version(verb, words, known={"decade"}) == (version, note)


POST = Approval("post", ["old", "new"], 10, None)
PLAN = Approval("plan", ["planned"], 10, None, of_task=True)


@pytest.mark.parametrize(
    ("asked", "version", "comment_id", "beside_task", "outcome"),
    [
        ([], None, 11, False, None),
        ([], "new", 11, False, None),
        ([POST], None, 11, False, "post"),
        ([POST], "new", 0, True, "post"),
        ([POST], "old", 11, False, OUTDATED),
        ([POST], "unknown", 11, False, OUTDATED),
        ([POST], None, 9, False, OUTDATED),
        ([replace(POST, comment_id=None)], None, 11, False, OUTDATED),
        ([POST], None, 0, False, WHICH),
        ([POST], None, 11, True, WHICH),
        ([POST, replace(POST, name="letter")], None, 11, False, WHICH),
        ([POST, PLAN], None, 11, True, "plan"),
        ([POST, PLAN], "new", 11, True, "post"),
        ([replace(POST, decided_by="click")], "old", 11, False, "post"),
        ([replace(POST, decided_by="click")], None, 11, False, None),
    ],
)
def test_an_answer_decides_only_what_the_person_has_seen(asked, version, comment_id, beside_task, outcome):
    try:
        chosen = choose("approve", asked, version, comment_id, beside_task=beside_task)
    except Declined as refusal:
        assert str(refusal).splitlines()[0] == outcome
    else:
        assert (chosen and chosen.name) == outcome
