"""The disk cap and the retentions, as somebody who uses the bot meets them."""

import os

import pytest

from autodev.app.testing.github import Refusal
from autodev.app.testing.github.faults import Fault
from support.api import Api, zipped
from support.features import needs_feature
from support.world import CODER, FILES

DAY = 86400


@needs_feature("jobs")
async def test_past_the_cap_a_job_is_refused_and_nothing_of_it_is_stored(world):
    api, repo = Api(world.harness), world.repository()
    await world.restart(AUTODEV_MAX_DISK_GB="0.002")
    too_large = await api.upload(zipped(FILES | {"noise.bin": os.urandom(2_000_000)}))
    await world.restart(AUTODEV_MAX_DISK_GB="0.000001")
    unread = await api.upload(b"not even an archive")
    on_a_branch = await api.post("/api/cifix/jobs", repository=repo.full_name, task="Fix the greeting")
    for refused in (too_large, unread, on_a_branch):
        assert (refused.status, "AUTODEV_MAX_DISK_GB" in refused.body["error"]) == (507, True)
    assert (await api.get("/api/tasks"), world.model.requests) == ([], [])


@pytest.mark.faults
async def test_undelivered_work_is_delivered_months_later_from_a_full_disk(world):
    rule = Refusal(422, "Repository rule violations found\n\nCannot create ref due to creations being restricted.")
    world.github.before.append(Fault("POST", "/git/refs", rule, 1))
    issue = world.labelled()
    await world.until(issue, "FAILED")
    await world.restart(AUTODEV_MAX_DISK_GB="0.000001")
    await world.wait(300 * DAY)
    storage, coded = world.harness.service.storage((await world.task(issue)).id), len(world.asked(CODER))
    assert await storage.blob_names() and not any("baseline" in name for name in await storage.blob_names())

    await world.command(issue, "/autodev retry")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (issue.repo.read(issue.repo.pulls[0].head, "greeting.txt"), len(world.asked(CODER))) == ("hello\n", coded)
