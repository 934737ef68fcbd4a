"""Downtime, lost answers and rate limits: nothing is lost, and nothing is done twice."""

import shutil

import pytest

from autodev.app.testing.model import Gate, call, rate_limited
from support import downloads
from support.world import CODER, PLANNER, done, plan, write

pytestmark = pytest.mark.faults


def assert_one_of_each(world, issue):
    [pull] = issue.repo.pulls
    checks = [run for run in issue.repo.check_runs if run.name == "AutoDev review"]
    assert (len(pull.commits), len(world.reviews(pull)), len(checks), len(world.said(issue))) == (1, 1, 1, 1)
    assert (pull.draft, issue.labels, len(issue.repo.branches)) == (False, ["auto-dev", "autodev:review"], 2)


async def published(world, issue):
    async def shown():
        return any("waiting for your review" in said for said in world.said(issue)) and not await world.retrying()

    await world.harness.until(shown)


@pytest.mark.long
async def test_every_write_lands_and_then_fails_once(world):
    for path in ("comments$", "comments/", "labels$", "labels/", "trees", "commits", "refs", "pulls$", "reviews"):
        for method in ("POST", "PATCH", "DELETE"):
            world.github.fail(method, path, after=True)
    for path in ("check-runs", "statuses", "graphql"):
        world.github.fail("POST", path, status=0, after=True)
    issue = world.labelled()
    await published(world, issue)
    assert_one_of_each(world, issue)


async def test_a_webhook_is_accepted_while_github_is_down(world):
    world.github.down = True
    await world.restart()
    issue = world.labelled()
    await world.wait(600)
    assert {delivery.status_code for delivery in world.github.webhooks.deliveries} == {202}
    world.github.down = False
    await published(world, issue)
    assert_one_of_each(world, issue)


@pytest.mark.long
async def test_after_downtime_it_catches_up_from_the_delivery_log(world):
    first, pull = await world.handed_over()
    await world.harness.stop()
    pull.merge()
    second = world.labelled(first.repo)
    world.model.script(CODER, write("hello again\n"), done())
    await world.github.idle()
    world.clock.advance(86400)
    await world.restart()
    assert (await world.state(first), await world.state(second)) == ("COMPLETED", "WAITING_TESTS")


@pytest.mark.long
async def test_after_more_downtime_than_the_log_holds_live_tasks_are_read_again(world):
    issue, pull = await world.handed_over()
    await world.harness.stop()
    pull.merge()
    await world.github.idle()
    world.github.webhooks.deliveries.clear()
    await world.restart()
    assert await world.state(issue) == "COMPLETED"


@pytest.mark.long
async def test_it_works_behind_a_firewall(world):
    await world.restart(AUTODEV_CATCH_UP_SECONDS="15")
    world.github.webhook_url = None
    issue = world.labelled()
    await published(world, issue)
    assert_one_of_each(world, issue)
    issue.comment("/autodev cancel")
    await world.wait(15)
    assert await world.state(issue) == "CANCELLED"


@pytest.mark.long
@pytest.mark.parametrize("limit", ["primary", "secondary", "429"])
async def test_rate_limits_are_waited_out_and_cost_no_attempt(world, limit):
    await world.restart(AUTODEV_JOB_ATTEMPTS="1")
    if limit == "primary":
        world.github.exhaust_rate_limit(1800)
    else:
        world.github.throttle("POST", "/repos/", status=429 if limit == "429" else 403, retry_after=120, times=5)
    issue = world.labelled()
    await published(world, issue)
    assert_one_of_each(world, issue)
    refused = [request.at for request in world.github.requests if request.status in (403, 429)]
    later = [
        request.at for request in world.github.requests if "/repos/" in request.path and request.at > refused[0] + 1
    ]
    assert later[0] >= refused[0] + 119


@pytest.mark.long
async def test_writes_are_paced_under_the_content_limits(world):
    world.github.limits.writes_per_minute, world.github.limits.writes_per_hour = 12, 30
    await world.restart(AUTODEV_WRITES_PER_MINUTE="11", AUTODEV_WRITES_PER_HOUR="29")
    repo = world.repository()
    issues = [world.labelled(repo) for _ in range(3)]
    for issue in issues:
        await published(world, issue)
    assert len(world.github.writes) > 40
    assert [request for request in world.github.requests if request.status in (403, 429)] == []


@pytest.mark.long
async def test_tokens_are_cached_renewed_and_narrowed(world):
    issue, pull = await world.handed_over()

    def minted():
        return [request.body for request in world.github.requests if request.path.endswith("access_tokens")]

    assert sorted(minted(), key=str) == [{"permissions": {"contents": "read"}}, {"repository_ids": [issue.repo.id]}]
    await world.wait(3600)
    assert len(minted()) == 3
    assert not [request for request in world.github.requests if request.status == 401]
    world.github.expire_tokens()
    assert "waiting for your review" in await world.command(pull, "/autodev status")


@pytest.mark.long
async def test_looking_again_is_conditional(world):
    await world.handed_over()
    await world.wait(3600)
    world.github.requests.clear()
    await world.wait(3600)
    assert {request.status for request in world.github.requests if "/repos/" in request.path} == {304}


@pytest.mark.long
async def test_a_model_that_is_busy_for_long_is_waited_for(world):
    await world.restart(AUTODEV_JOB_ATTEMPTS="1")
    world.model.script(PLANNER, rate_limited(3, retry_after=600), plan())
    issue = world.labelled()
    await published(world, issue)
    assert len(world.asked(PLANNER)) == 4


async def test_the_handlers_take_githubs_own_example_payloads(world):
    await world.restart(AUTODEV_ALLOWED_REPOS="*/*", AUTODEV_JOB_ATTEMPTS="1")
    repo = world.repository()
    issue = repo.open_issue("One")
    repo.push("feature", {"other.txt": "x\n"})
    pull = repo.open_pull("feature")
    sent = 0
    for kind, examples in downloads.webhook_examples().items():
        for payload in examples:
            if not world.harness.service.plugins.wanting(f"{kind}.{payload.get('action')}"):
                continue
            # Only what says where the event belongs is changed, so that each handler runs to its end.
            payload = payload | {"installation": {"id": repo.installation.id}}
            if "repository" in payload:
                payload["repository"] = payload["repository"] | {"id": repo.id, "full_name": repo.full_name}
            for part, number in (("issue", issue.number), ("pull_request", pull.number)):
                if part in payload:
                    payload[part] = payload[part] | {"number": number}
            repo.set_role(payload["sender"]["login"], "write")
            world.github.webhooks.send(kind, payload)
            sent += 1
    await world.settle()
    assert sent > 50
    assert await world.retrying() == []


@pytest.mark.long
async def test_cues_during_an_outage_spend_no_attempts(world):
    await world.restart(AUTODEV_JOB_ATTEMPTS="3", AUTODEV_RETRY_SECONDS="600")
    issue, _ = await world.handed_over()
    world.github.down = True
    for _ in range(5):
        await world.harness.service.tasks.wake([await world.task(issue)])
        assert await world.state(issue) == "WAITING_HUMAN_REVIEW"


@pytest.mark.long
async def test_commands_that_change_places_keep_their_meaning(world):
    repo = world.repository()
    called_off, started = repo.open_issue("One"), repo.open_issue("Two")
    world.github.webhooks.hold("issue_comment.created")
    for issue, commands in ((called_off, ("run", "cancel")), (started, ("cancel", "run"))):
        for command in commands:
            issue.comment(f"/autodev {command}")
    for event in reversed(list(world.github.webhooks.held)):
        world.github.webhooks.release(event)
        await world.settle()
    assert (await world.state(called_off), await world.state(started)) == (None, "WAITING_TESTS")


@pytest.mark.long
async def test_one_unreadable_delivery_holds_up_no_other(world):
    repo = world.repository()
    first, second = repo.open_issue("One"), repo.open_issue("Two")
    await world.settle()
    world.github.webhooks.drop()
    first.label("auto-dev")
    second.label("auto-dev")
    fault = world.github.fail("GET", f"/deliveries/{world.github.webhooks.deliveries[-2].id}$", times=99)
    await world.restart()
    assert (await world.state(first), await world.state(second)) == (None, "WAITING_TESTS")
    fault.clear()
    await world.restart()
    assert await world.state(first) == "WAITING_TESTS"


@pytest.mark.long
async def test_a_slip_in_the_allowed_repositories_cancels_nothing(world):
    issue, pull = await world.handed_over()
    await world.restart(AUTODEV_ALLOWED_REPOS="acne/*")
    await world.wait(7200)
    await world.restart(AUTODEV_ALLOWED_REPOS="acme/*")
    pull.merge()
    assert await world.state(issue) == "COMPLETED"


@pytest.mark.long
async def test_mirrors_and_checkouts_are_rebuilt_from_the_database(world):
    gate = Gate()
    world.model.script(CODER, write("hello\n"), gate, call("read_file", path="greeting.txt"), done())
    issue = world.labelled()
    await gate.reached.wait()
    data = world.harness.service.settings.data_dir
    await world.harness.stop()
    for folder in [path for path in data.iterdir() if path.is_dir()]:
        shutil.rmtree(folder)
    gate.release()
    await world.restart()
    await published(world, issue)
    assert "hello" in world.asked(CODER)[-1].latest
    assert issue.repo.read(issue.repo.pulls[0].head, "greeting.txt") == "hello\n"
