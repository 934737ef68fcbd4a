"""A passing loss of access costs neither an event nor a task."""

import pytest

from autodev.app.store import deliveries
from autodev.app.testing.model import Gate
from support.world import CODER, PLANNER, done, plan, write

pytestmark = pytest.mark.faults


def suspended(repo):
    repo.installation.suspend()
    return repo.installation.unsuspend


def not_in_the_installation_yet(repo):
    installation, repo.installation = repo.installation, None
    return lambda: setattr(repo, "installation", installation)


def not_visible_yet(repo):
    return repo.github.fail("*", "^/repos/", 404, times=1000).clear


def forbidden(repo):
    return repo.github.fail("*", "^/(repos|installation)/", 403, times=1000).clear


def token_refused(repo):
    return repo.github.fail("*", "^/(repos|installation)/", 401, times=1000).clear


def installed_anew(repo):
    repo.github.webhooks.drop("installation")
    repo.installation.uninstall()
    return lambda: repo.github.install(repo.owner)


LOSSES = [suspended, not_in_the_installation_yet, not_visible_yet, forbidden, token_refused, installed_anew]


async def minutes(world, count):
    for seconds in (2, 6, 18, 54, *[300] * (count // 5)):
        await world.wait(seconds)


async def in_use(world):
    """A repository for which AutoDev holds a token already."""
    issue = world.repository().open_issue("Fix the greeting")
    await world.command(issue, "/autodev help")
    return issue


@pytest.mark.parametrize("lose", LOSSES)
async def test_a_command_waits_for_access_to_come_back(world, lose):
    issue = await in_use(world)
    issue.comment("/autodev help")
    restore = lose(issue.repo)
    await minutes(world, 10)
    restore()
    await minutes(world, 30)
    first, second = (body.partition("\n")[2] for body in world.said(issue))
    assert (second, await world.retrying()) == (first, [])


@pytest.mark.parametrize("lose", LOSSES)
async def test_a_label_waits_for_access_to_come_back(world, lose):
    issue = await in_use(world)
    issue.label("auto-dev")
    restore = lose(issue.repo)
    await minutes(world, 10)
    restore()
    await minutes(world, 30)
    assert (await world.data(issue)).config.test_command, "it started without the repository's configuration"
    await world.until(issue, "WAITING_HUMAN_REVIEW")


@pytest.mark.parametrize("lose", [not_in_the_installation_yet, *LOSSES[2:]])
async def test_a_task_waits_for_access_to_come_back(world, lose):
    world.model.script(PLANNER, plan())
    world.model.script(CODER, write("hello\n"), gate := Gate(), done())
    issue = world.labelled()
    await gate.reached.wait()
    restore = lose(issue.repo)
    gate.release()
    await minutes(world, 10)
    restore()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    await world.caught_up()
    assert (len(world.conversations(CODER)), "waiting for your review" in world.status(issue)) == (1, True)


@pytest.mark.failing_jobs
async def test_an_event_that_could_never_be_handled_is_not_done_and_can_be_replayed(world):
    await world.restart(AUTODEV_JOB_ATTEMPTS="2")
    issue, service = world.repository().open_issue("One"), world.harness.service
    issue.comment("/autodev help")
    event = world.github.webhooks.events[-1]
    restore = not_in_the_installation_yet(issue.repo)
    await world.wait(60)
    assert (await service.database.read(deliveries.describe, event.guid))["status"] == "dead"
    restore()
    await service.database.write(deliveries.replay, event.guid, service.plugins.jobs_for, world.clock.now())
    await world.settle()
    assert len(world.said(issue)) == 1
