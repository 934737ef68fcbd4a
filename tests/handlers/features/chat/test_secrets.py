"""No part of a secret outlasts the shortening of a text."""

import pytest

from autodev.app.testing.model import say
from support.world import PLANNER, plan

SECRET = "Zq9" * 20
# Wherever this is cut, the cut goes through a secret.
PASTED = SECRET * 30


@pytest.fixture
async def world(slack, world):
    await world.restart(SOME_TOKEN=SECRET, AUTODEV_CHAT_CHANNELS=f"slack:{slack.team}=*")
    return world


def assert_redacted(*texts):
    assert texts and all("[redacted]" in text and "Zq" not in text for text in texts), texts


@pytest.mark.parametrize("made", [{"question": "x" + SECRET * 4}, {"summary": SECRET * 10, "done": [SECRET * 3] * 6}])
async def test_in_news_of_a_task_and_in_lists(slack, world, made):
    world.model.script(PLANNER, plan(**made))
    await world.until(world.labelled(title=SECRET * 3, config="approval: plan", private=False), "PAUSED")
    await slack.say("waiting")
    await slack.say("briefing")
    assert len(slack.sent) == 3
    assert_redacted(*(each.text for each in slack.sent))


async def test_in_other_news(slack, world):
    await world.restart(AUTODEV_CHAT_TOPICS="alert,finding")
    finding = {"kind": "qa", "title": PASTED, "summary": PASTED, "number": None, "url": None}
    await world.harness.service.announce("alert", "1", {"name": "disk", "text": PASTED})
    await world.harness.service.announce("finding", "1", finding)
    await world.settle()
    alert, found = sorted(each.text for each in slack.sent)
    assert_redacted(alert)
    assert "Zq" not in found


async def test_in_what_the_summariser_reads(slack, world):
    world.model.script("summariser", say("They pasted a key."))
    slack.messages = [PASTED * 20]
    await slack.say("summarize")
    assert_redacted(world.model.requests[0].opening)
