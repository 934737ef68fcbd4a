"""A reply reaches only what it was written for, and the first one stands, whichever way it comes in."""

import asyncio

import pytest

from autodev.app.core.errors import Declined
from autodev.app.framework.context import give
from autodev.app.framework.service import Service
from autodev.app.testing.model import Gate
from support.api import Api
from support.busy import all_workers_busy
from support.world import CODER, PLANNER, plan

pytestmark = [pytest.mark.faults, pytest.mark.no_test_command, pytest.mark.settings(AUTODEV_CONCURRENCY="1")]

FIRST, SECOND = "Keep the old file?", "May I delete the customer table?"


async def paused(world, *questions):
    for question in questions:
        world.model.script(PLANNER, plan(question=question))
    api, issue = Api(world.harness), world.labelled(config="approval: plan")
    await world.until(issue, "PAUSED")
    path = f"/api/tasks/{(await world.task(issue)).id}"
    return api, issue, path, (await api.get(path))["question"]["id"]


async def test_nothing_written_for_one_question_answers_the_next(world):
    api, issue, path, version = await paused(world, FIRST, SECOND)
    world.github.webhooks.hold("issue_comment.created")
    issue.comment("Yes, by comment.")
    issue.comment("/autodev fix Yes, by command.")
    said_at = world.clock.now()
    world.clock.advance(5)
    assert (await api.post(f"{path}/answer", text="No.", version=version)).status == 200
    await world.settle()

    late = await api.post(f"{path}/answer", text="Yes.", version=version)
    assert late == (409, {"error": "Too late: that was settled already. Answered by the operator."})
    subject = (await world.task(issue)).subject
    with pytest.raises(Declined, match="asked a question since"):
        await give(Service(world.harness.service), "maintainer", subject, "fix", "Yes.", cause="chat", at=said_at)
    world.github.webhooks.release(*world.github.webhooks.held)
    await world.settle()
    assert "asked a question since" in world.said(issue)[-1]
    assert ((await world.data(issue)).work.question, len(world.conversations(PLANNER))) == (SECOND, 2)


async def test_words_sent_while_it_plans_do_not_answer_what_it_then_asks(world):
    world.model.script(PLANNER, gate := Gate(), plan(question=SECOND))
    issue = world.labelled(config="approval: plan")
    await gate.reached.wait()
    issue.comment("/autodev fix Yes, and quickly.")
    await world.heard()
    gate.release()
    await world.settle()
    assert ((await world.data(issue)).work.question, len(world.conversations(PLANNER))) == (SECOND, 1)
    await world.command(issue, "No.")
    assert "and quickly" in world.conversations(PLANNER)[1].opening


async def test_a_queued_answer_shows_and_a_second_starts_no_revision(world):
    api, issue, path, _ = await paused(world, FIRST)
    async with all_workers_busy(world, issue.repo):
        sent = [await api.post(f"{path}/answer", key, text="No.") for key in ("one", "one", "two")]
        assert [each.status for each in sent] == [200, 200, 409]
        assert (await api.get(path))["question"]["queued"] == "Answered by the operator"
        issue.comment("/autodev fix No.")
        await world.heard()
        assert "a reply is queued already" in world.said(issue)[-1]
    [event] = [each for each in (await api.get(path))["events"] if "by" in each["details"]]
    assert (event["details"]["asked"], event["details"]["said"]) == (FIRST, "No.")
    assert (await world.data(issue)).review.feedback == []


async def test_of_rulings_that_cross_exactly_one_stands(world):
    api, issue, path, version = await paused(world)
    async with all_workers_busy(world, issue.repo):
        rejections = [api.post(f"{path}/reject", version=version, text=f"No {number}") for number in range(2)]
        sent = await asyncio.gather(*rejections, *(api.post(f"{path}/approve", version=version) for _ in range(2)))
        issue.comment("/autodev reject Nor I")
        await world.heard()
    assert sorted(each.status for each in sent) == [200, 409, 409, 409]
    [ruling] = (await world.data(issue)).governance.rulings
    assert ruling.approved == (200 in (sent[2].status, sent[3].status)) == bool(world.asked(CODER))
    assert any("Too late" in said and " by the operator: plan" in said for said in world.said(issue))
    assert "Too late" in (await api.post(f"{path}/approve", version=version)).body["error"]


async def test_at_a_daily_cap_the_api_sets_no_budget(world):
    await world.restart(AUTODEV_MAX_REPOSITORY_DAILY_USD="0.001")
    api, _, path, _ = await paused(world)
    refused = await api.post(f"{path}/budget", usd="$10")
    assert (refused.status, "cannot help" in refused.body["error"]) == (409, True)
    assert not any("Budget set" in each["summary"] for each in (await api.get(path))["events"])


async def test_with_github_rate_limited_the_api_says_when_to_try_again(world):
    api, issue, path, version = await paused(world)
    world.github.limits.exhaust(290)
    refused = await api.post(f"{path}/approve", version=version)
    assert refused.status == 503
    assert refused.body["error"].endswith("Nothing was changed. Try again in 5 minutes.")
    assert await world.harness.service.tasks.unread(await world.task(issue)) == []
