"""The events that the service sends to itself, as a plugin hears them and as the manual describes them."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.sweep

MANUAL = (Path(__file__).parents[2] / "docs/plugins.md").read_text()


async def test_a_plugin_follows_a_task_with_the_names_and_fields_in_the_manual(world, router):
    heard = {}

    @router.on(*re.findall(r"`(autodev\.task\w*)`", MANUAL))
    async def hear(ctx):
        heard.setdefault(ctx.event, []).append((ctx.repository, ctx.number, ctx.payload))

    world.harness.routers["test"] = router
    await world.harness.start()
    issue = world.labelled()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    await world.command(issue, "/autodev cancel")

    assert list(heard) == ["autodev.task_opened", "autodev.task_ready", "autodev.task_cancelled"]
    fields = re.findall(r"`(\w+)`", re.search(r"^A task's payload has (.*?)\.\s", MANUAL, re.M | re.S)[1])
    for [(repository, number, payload)] in heard.values():
        assert (repository, number, payload["requester"]) == ("acme/project", issue.number, "maintainer")
        assert "/pull/" in payload["pull_url"] and set(fields) <= set(payload)
