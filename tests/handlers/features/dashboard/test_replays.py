"""Replay runs something, or says that it does not."""

import pytest

from autodev.app import Router
from autodev.handlers.pipeline.steps import plan, review
from support.api import Api

pytestmark = pytest.mark.faults


async def broken(*_, **__):
    raise RuntimeError("no luck")


async def test_a_delivery_that_is_being_retried_is_run_now_and_only_once(harness):
    router, calls = harness.routers.setdefault("mine", Router()), []

    @router.on("issues.opened")
    async def greet(ctx):
        calls.append(ctx.number)
        assert len(calls) > 2, "not yet"

    await harness.start()
    harness.github.create_repository().open_issue("Hello")
    await harness.settle()
    [delivery] = await (api := Api(harness)).get("/api/deliveries")
    assert (delivery["status"], delivery["retry_at"] > harness.clock.now()) == ("waiting", True)
    assert "not yet" in delivery["reason"]
    statuses = []
    for operation in ("replay", "retry", "retry"):
        statuses.append((await api.post(f"/api/deliveries/{delivery['id']}/{operation}")).status)
        await harness.settle()
    assert (statuses, len(calls)) == ([200, 200, 409], 3)


@pytest.mark.no_test_command
@pytest.mark.settings(AUTODEV_JOB_ATTEMPTS="1")
async def test_a_steps_dead_letter_retries_its_task(world, monkeypatch):
    api, repo = Api(world.harness), world.repository(config="approval: plan\n")
    with monkeypatch.context() as patched:
        patched.setattr(plan, "run_role", broken)
        issue = world.labelled(repo)
        assert await world.state(issue) == "FAILED"
    [letter] = await api.get("/api/dead-letters")
    path = f"/api/dead-letters/{letter['id']}/replay"
    assert (await api.post(path)).body["replayed"] == [letter["name"]]
    assert (await world.state(issue), await api.get("/api/dead-letters")) == ("PAUSED", [])
    assert ((await api.post(path)).status, (await world.task(issue)).run) == (404, 2)


@pytest.mark.settings(AUTODEV_JOB_ATTEMPTS="1")
async def test_the_dead_letter_of_a_task_that_cannot_be_retried_is_cleared_and_says_so(world, monkeypatch):
    monkeypatch.setattr(review, "run_role", broken)
    api, repo = Api(world.harness), world.repository()
    repo.push("theirs", {"other.txt": "four\n"}, "Count on")
    await world.command(pull := repo.open_pull("theirs", "Count on"), "/autodev review")
    [letter] = await api.get("/api/dead-letters")
    answer = (await api.post(f"/api/dead-letters/{letter['id']}/replay")).body
    assert (answer["replayed"], "Nothing runs again" in answer["message"]) == ([], True)
    assert (await world.state(pull), await api.get("/api/dead-letters")) == ("FAILED", [])
