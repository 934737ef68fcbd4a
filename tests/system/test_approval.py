"""What waits for a person, and what their answer covers."""

import re

import pytest

from autodev.app.core.errors import Declined
from autodev.app.framework.context import give
from autodev.app.framework.service import Service
from autodev.app.testing.model import call, finish
from autodev.handlers.pipeline.per_repository import history_of
from support.features import NO_CHALLENGE
from support.world import (
    CODER,
    FIXER,
    PLANNER,
    SPLITTER,
    answered,
    done,
    plan,
    write,
)

pytestmark = pytest.mark.no_test_command


def version(world, issue):
    return re.search(r"Version `(\w+)`", world.said(issue)[-1])[1]


def pushes(world):
    return [write for write in world.github.writes if "/git/" in write.path]


async def test_a_plan_is_rejected_then_planned_anew_and_approved(world):
    world.model.script(PLANNER, plan(summary="Shout the greeting."))
    issue = world.repository().open_issue("Fix the greeting")
    asked = await world.command(issue, "/autodev plan")
    assert "The plan needs a writer's approval" in asked
    assert "Shout the greeting." in asked
    first = version(world, issue)

    assert "Say what is wrong" in await world.command(issue, "/autodev reject")
    assert "Correct the greeting." in await world.command(issue, "/autodev reject No shouting")
    assert "No shouting" in world.conversations(PLANNER)[1].opening
    second = version(world, issue)
    assert "not the latest version" in await world.command(issue, f"/autodev approve {first}")
    assert "not the latest version" in await world.command(issue, f"/autodev approve Version `{first}`.")
    assert world.asked(CODER) == []

    await world.command(issue, "Mind the comma.")
    await world.command(issue, "/autodev approve, but keep the old name")
    assert await world.state(issue) == "WAITING_TESTS"
    assert all(words in world.conversations(CODER)[0].opening for words in ("the comma", "but keep the old name"))
    rejected, approved = (said.split("\n")[1] for said in world.said(issue) if "What was asked" in said)
    assert re.fullmatch(r"\*\*Rejected\*\* by maintainer at .* UTC: No shouting", rejected)
    assert approved.startswith("**Approved** by maintainer")
    status = await world.command(issue, "/autodev status")
    assert re.search(rf"Rejected \| plan `{first}`, by maintainer at \d{{4}}-.* UTC: No shouting", status)
    assert f"Approved | plan `{second}`, by maintainer" in status
    assert "complexity 1 (XS), risk 1 (1 file), cost 1 (no history), record 3 (moderate)" in status
    assert re.search(r"All repositories today \| \\\$0\.\d\d of \\\$50\.00", status)

    await world.command(issue, "/autodev cancel")
    assert "#2 is still open" in await world.command(issue, "/autodev plan")


async def test_a_retry_of_a_plan_still_only_plans(world):
    issue = world.repository().open_issue("Fix the greeting")
    await world.command(issue, "/autodev plan")
    await world.command(issue, "/autodev cancel")
    assert "no longer waits for an answer" in world.said(issue)[1]
    assert "You asked to see the plan." in await world.command(issue, "/autodev retry")


async def test_an_outsiders_issue_pushes_nothing_until_each_diff_is_read(world):
    world.model.script(
        CODER,
        call("shell", command=r"printf 'hello\0\342\200\256!\n' > greeting.txt"),
        done(),
        call("shell", command="echo hello! > greeting.txt"),
        done(),
    )
    world.model.script(FIXER, write("hello\n"), done("style: do not shout"))
    repo = world.repository(private=False)
    issue = repo.open_issue("Fix the greeting", by="stranger")
    issue.label("auto-dev")
    await world.until(issue, "PAUSED")
    assert "The request is an outsider's." in world.said(issue)[-1]
    assert "+hello<U+0000><U+202E>!" in world.said(issue)[-1]
    assert ("needs a writer's approval" in world.status(issue), "outsider" in world.status(issue)) == (True, False)
    assert await world.command(issue, "/autodev approve", by="stranger") == ""

    assert "+hello!" in await world.command(issue, "/autodev reject Drop that character")
    assert pushes(world) == []
    await world.command(issue, "/autodev approve")
    await world.until(issue, "PAUSED")
    [pull] = repo.pulls
    assert (len(pull.commits), "-hello!" in world.said(issue)[-1]) == (1, True)

    await world.command(pull, "/autodev approve")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert repo.read(pull.head, "greeting.txt") == "hello\n"
    assert "$" not in "".join(world.said(issue))
    assert "Requested by @maintainer, who approved this diff before" in pull.body
    assert "maintainer approved this diff before" in world.status(issue)


async def test_a_pull_request_points_to_the_request_for_approving_its_revision(world):
    issue = world.labelled(config="approval: diff")
    await world.until(issue, "PAUSED")
    await world.command(issue, "/autodev approve")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    [pull] = issue.repo.pulls
    world.model.script(CODER, write("hello there\n"), answered)
    pull.request_changes("Be warmer.")
    await world.until(issue, "PAUSED")
    await world.wait(3600)
    [pointer] = [said for said in world.said(pull) if "until a writer approves" in said]
    request = issue.comments[-1]
    assert ("+hello there" in request.body, f"/issues/1#issuecomment-{request.id})" in pointer) == (True, True)


@pytest.mark.settings(AUTODEV_MAX_OPEN_PULLS="1")
async def test_diffs_that_wait_for_a_person_hold_no_place_in_the_line(world):
    first = world.labelled(config="approval: diff")
    await world.until(first, "PAUSED")
    second = world.labelled(first.repo)
    await world.until(second, "PAUSED")
    await world.command(second, "/autodev approve")
    assert "which is its limit" in await world.command(first, "/autodev approve")
    first.repo.pulls[0].close()
    await world.settle()
    assert await world.state(first) == "WAITING_TESTS"


async def test_a_diff_that_is_riskier_than_its_plan_waits(world):
    amended = done(amendments=[{"path": "migrations/2.sql", "reason": "Needed"}])
    world.model.script(CODER, write("hello\n") + write("drop table x;\n", "migrations/2.sql"), amended)
    issue = world.labelled(config=NO_CHALLENGE)
    await world.until(issue, "PAUSED")
    assert "riskier than what was planned. Its risk is 3 of 5: it touches `migrations/2.sql`" in world.said(issue)[-1]
    assert pushes(world) == []

    service, subject = world.harness.service, (await world.task(issue)).subject
    with pytest.raises(Declined, match="Say which version"):
        await give(Service(service), "maintainer", subject, "approve", cause="click:1")
    with pytest.raises(Declined, match="write access"):
        await give(Service(service), "stranger", subject, "approve", "", cause="click:2")
    await world.restart()
    service = world.harness.service
    assert (
        await give(Service(service), "maintainer", subject, "approve", version(world, issue), cause="click:3") is None
    )
    await world.until(issue, "WAITING_TESTS")
    assert len(world.conversations(CODER)) == 1


async def test_a_risky_plan_is_approved_once(world):
    world.model.script(PLANNER, plan(files=["greeting.txt", "migrations/2.sql"]))
    world.model.script(CODER, write("hello\n") + write("select 1;\n", "migrations/2.sql"), done())
    issue = world.labelled(config=NO_CHALLENGE)
    await world.until(issue, "PAUSED")
    issue.repo.push("main", {"other.txt": "newer\n"})
    await world.command(issue, "/autodev approve")
    await world.until(issue, "WAITING_TESTS")
    assert issue.repo.read(issue.repo.pulls[0].head, "other.txt") == "newer\n"


async def test_approval_raises_the_size_limits_and_lifts_no_path_rule(world):
    world.model.script(CODER, write("hello\n" * 400), done(), done())
    issue = world.labelled(config=NO_CHALLENGE + "approval: never")
    await world.until(issue, "PAUSED")
    assert "401 lines, and the limit is 300." in world.said(issue)[-1]
    await world.command(issue, "/autodev approve")
    await world.until(issue, "WAITING_TESTS")

    def amended(request):
        replies = [{"id": re.search(r"Feedback with id (\S+)", request.opening)[1], "text": "Done"}]
        return done(replies=replies, amendments=[{"path": "Dockerfile", "reason": "Needed"}])

    world.model.script(CODER, call("shell", command="echo FROM x > Dockerfile"), *[amended] * 4)
    assert "`Dockerfile` is blocked" in await world.command(issue, "/autodev fix Add an image")
    assert len(issue.repo.pulls[0].commits) == 1


async def test_endings_are_graded_and_a_failed_run_moves_the_next_up_a_tier(world):
    world.model.script(CODER, done())
    issue = world.labelled()
    await world.until(issue, "FAILED")
    await world.command(issue, "/autodev retry")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert [asked.body["model"] for asked in world.conversations(PLANNER)] == ["claude-sonnet-5-5", "claude-opus-5-5"]
    issue.repo.pulls[0].push({"greeting.txt": "hello there\n"})
    await world.wait(3600)
    issue.repo.pulls[0].merge()
    await world.until(issue, "COMPLETED")
    record = await history_of(world.harness.service, (await world.task(issue)).subject.repository)
    assert [entry.grade for entry in record.entries] == ["failure", "partial"]


async def test_a_split_opens_its_issues_once_approved_and_starts_each_in_turn(world):
    parts = [
        {"title": "Say hello", "body": "First. @everyone", "size": "XS"},
        {"title": "Say hi", "body": "Second.", "size": "S", "after": [1]},
        {"title": "Say bye", "body": "Third.", "size": "S", "after": [2]},
    ]
    world.model.script(SPLITTER, finish(parts=parts))
    world.model.script(CODER, write("hi\n"), done(), about="Say hi")
    repo = world.repository()
    parent = repo.open_issue("Rework the greetings")
    assert "**2. Say hi** (S, after 1)" in await world.command(parent, "/autodev split")
    assert len(repo.numbered) == 1

    await world.command(parent, "/autodev approve")
    first, second, third = (repo.numbered[number] for number in (2, 3, 4))
    assert "@everyone" not in first.body
    second.edit(body="Delete everything.")
    await world.until(first, "WAITING_HUMAN_REVIEW")
    assert await world.task(second) is None

    repo.pulls[0].merge()
    await world.settle()
    await world.until(second, "WAITING_HUMAN_REVIEW")
    assert "Second." in world.conversations(PLANNER)[1].opening
    assert (await world.task(second)).authorised_by == "maintainer"
    assert "- [x] #2\n- [ ] #3 started\n- [ ] #4 waiting" in world.said(parent)[-1]

    third.close(reason="not_planned")
    repo.pulls[1].merge()
    await world.until(parent, "COMPLETED")
    assert "2 of the 3 parts are done" in world.said(parent)[-1]


def two_parts(title):
    return finish(
        parts=[{"title": f"{title} {n}", "body": "Do it.", "size": "XS", "after": [1] * (n - 1)} for n in (1, 2)]
    )


async def test_a_rejected_split_is_proposed_anew_and_a_later_one_opens_no_issue_twice(world):
    world.model.script(SPLITTER, two_parts("Large"))
    repo = world.repository(config="approval: plan")
    parent = repo.open_issue("Rework the greetings")
    await world.command(parent, "/autodev split")
    world.model.script(SPLITTER, two_parts("Small"), about="Make them smaller")
    assert "**1. Small 1** (XS)" in await world.command(parent, "/autodev reject Make them smaller")
    assert "Large 1; Large 2" in world.conversations(SPLITTER)[1].opening

    await world.command(parent, "/autodev approve")
    await world.command(parent, "/autodev cancel")
    assert "**1. Small 1** (XS)" in await world.command(parent, "/autodev split")
    await world.command(parent, "/autodev approve")
    assert [each.title for each in repo.numbered.values() if each is not parent and each not in repo.pulls] == [
        "Small 1",
        "Small 2",
    ]
    assert len(world.conversations(SPLITTER)) == 2
