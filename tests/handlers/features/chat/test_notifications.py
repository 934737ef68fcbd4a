"""Who hears of what, and that nothing is lost."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from autodev.app.core.task import ERROR, Reason, RepositoryRef
from autodev.app.store import jobs, schema


async def alert(world, text="The disk is full."):
    await world.harness.service.announce("alert", text, {"name": "disk", "text": text})
    await world.settle()


@pytest.mark.faults
async def test_a_message_that_was_not_sent_is_sent_again_and_holds_up_no_other(chat, world):
    await world.restart(AUTODEV_CHAT_CHANNELS=f"{chat.name}:{chat.team}=*, {chat.name}:{chat.lobby}=*")
    chat.faults = [(429, False)]
    await alert(world)
    assert [each.to for each in chat.sent] == [chat.lobby]
    [waiting] = await world.harness.service.database.read(
        jobs.describe, (schema.jobs.c.name == "autodev:notify_chat") & (schema.jobs.c.status == "waiting")
    )
    assert waiting["attempts"] == 0 and 0 < waiting["due_at"] - world.clock.now() <= 7
    await world.wait(8)
    assert [each.to for each in chat.sent] == [chat.lobby, chat.team]

    chat.faults = [(502, False), (429, False)]
    await alert(world, "Another")
    await world.wait(8)
    assert [each.to for each in chat.sent[2:]] == [chat.team, chat.lobby]


@pytest.mark.faults
async def test_a_message_that_arrived_in_spite_of_a_5xx_is_looked_for(chat, world):
    await world.restart(AUTODEV_CHAT_CHANNELS=f"{chat.name}:{chat.team}=*")
    chat.faults = [(502, True)]
    await alert(world)
    await world.restart()
    await world.wait(600)  # Discord has forgotten the nonce.
    assert len(chat.sent) == (2 if chat.name == "telegram" else 1)
    assert await world.retrying() == []


@pytest.mark.faults
@pytest.mark.parametrize("thread", [None, "0.000100"])
async def test_a_reply_in_a_thread_or_to_the_person_is_looked_for_too(slack, world, thread):
    slack.faults = [(502, True)]
    await slack.say("waiting", **({"thread": thread} if thread else {"where": "DU11"}))
    await world.wait(60)
    assert len(slack.sent) == 1


@pytest.mark.faults
async def test_a_message_outlasts_an_outage_and_no_error_holds_the_token(telegram, world):
    await world.restart(AUTODEV_CHAT_CHANNELS="telegram:-21=*", AUTODEV_TELEGRAM_URL=await closed_url())
    await alert(world, f"The token is {telegram.token}")
    [job] = await world.retrying()
    assert "Telegram cannot be reached" in job["error"] and "/bot" not in job["error"]
    await world.restart(AUTODEV_TELEGRAM_URL=telegram.url)
    await world.wait(60)
    assert [each.text for each in telegram.sent] == ["Alert\nThe token is [redacted]"]


async def closed_url():
    async with TestServer(web.Application(), host="127.0.0.1") as server:
        return str(server.make_url(""))


@pytest.mark.faults
@pytest.mark.failing_jobs
async def test_a_channel_that_is_gone_holds_up_no_other_and_is_reported_once(slack, world):
    await world.restart(AUTODEV_CHAT_CHANNELS="slack:CGONE=*,slack:C21=*")
    await alert(world, "One")
    await alert(world, "Two")
    for _ in range(6):
        await world.wait(30)
    one, two, letter = slack.sent
    assert (one.text, two.text) == ("Alert\nOne", "Alert\nTwo") and "channel_not_found" in letter.text


async def test_a_channel_hears_of_its_repositories_and_the_chosen_topics(slack, world):
    channels = "slack:C1=*, slack:C2=ACME/*, slack:C2=acme/project, slack:C3=acme/other"
    await world.restart(AUTODEV_CHAT_CHANNELS=channels, AUTODEV_CHAT_TOPICS="budget, Finding")
    announce, project = world.harness.service.announce, RepositoryRef(1, 1, "acme/project")
    figures = {"spent_usd": 20, "cap_usd": 25, "renews_at": 86400}
    finding = {"kind": "qa", "title": "It miscounts", "summary": "Major.", "number": 3, "url": "https://example.com/3"}

    async def heard(*event):
        slack.sent.clear()
        await announce(*event)
        await world.settle()
        return [each.to for each in slack.sent]

    assert await heard("budget", "1", figures | {"scope": "day"}) == ["C1"]
    assert await heard("budget", "2", figures | {"scope": "repository"}, project) == ["C1", "C2"]
    assert "acme/project's cap for the day, $20.00 of $25.00" in slack.sent[0].text
    assert await heard("finding", "3", finding, project) == ["C1", "C2"]
    assert await heard("alert", "4", {"name": "disk", "text": "Full."}) == []


async def test_a_failure_and_a_cap_are_told_with_their_cause(slack, world):
    await world.restart(AUTODEV_MAX_COST_USD="0.0001")
    issue = world.labelled()
    await world.until(issue, "PAUSED")
    assert slack.sent[-1].text.startswith("Stopped at a spending cap") and "budget" in slack.sent[-1].text

    await world.harness.service.tasks.end(await world.task(issue), "FAILED", Reason(ERROR, "It broke."))
    await world.settle()
    assert slack.sent[-1].text.startswith("Failed") and len(slack.sent) == 2


@pytest.mark.faults
async def test_news_that_is_late_and_outdated_is_dropped(slack, world):
    issue = world.labelled(config="approval: plan")
    await world.until(issue, "PAUSED")
    task = await world.task(issue)
    await world.command(issue, "/autodev reject Again")
    late = {
        "task_id": task.id,
        "state": "PAUSED",
        "awaits": "plan",
        "version": task.data["pause"]["version"],
        "subject": task.subject.key,
    }
    await world.harness.service.announce("task_approval", "late", late, task.subject.repository)
    await world.settle()
    assert len(slack.sent) == 2
