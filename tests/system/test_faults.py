"""Downtime, lost answers and rate limits: nothing is lost, and nothing is done twice."""

import shutil

import pytest

from autodev.app.testing.model import Gate, call, cut_stream, finish, rate_limited
from support.world import (
    CODER,
    FIXER,
    PLANNER,
    REMARK,
    REVIEWER,
    SPLITTER,
    approve,
    done,
    lint,
    plan,
    send_back,
    write,
)

pytestmark = pytest.mark.faults


async def test_every_write_lands_and_then_fails_once(world):
    for path in ("comments$", "comments/", "labels$", "labels/", "trees", "commits", "refs", "pulls$", "reviews"):
        for method in ("POST", "PATCH", "DELETE"):
            world.github.fail(method, path, after=True)
    for path in ("check-runs", "statuses", "graphql"):
        world.github.fail("POST", path, status=0, after=True)
    world.model.script(REVIEWER, approve(REMARK))
    issue = world.labelled()
    await world.published(issue)
    world.assert_one_of_each(issue, reviews=1)


async def test_a_webhook_is_accepted_while_github_is_down(world):
    world.github.down = True
    await world.restart()
    issue = world.labelled()
    await world.wait(600)
    assert {delivery.status_code for delivery in world.github.webhooks.deliveries} == {202}
    world.github.down = False
    await world.published(issue)
    world.assert_one_of_each(issue)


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


async def test_after_more_downtime_than_the_log_holds_live_tasks_are_read_again(world):
    issue, pull = await world.handed_over()
    await world.harness.stop()
    pull.merge()
    await world.github.idle()
    world.github.webhooks.deliveries.clear()
    await world.restart()
    assert await world.state(issue) == "COMPLETED"


@pytest.mark.parametrize("limit", ["primary", "secondary", "429"])
async def test_rate_limits_are_waited_out_and_cost_no_attempt(world, limit):
    await world.restart(AUTODEV_JOB_ATTEMPTS="1")
    if limit == "primary":
        world.github.exhaust_rate_limit(1800)
    else:
        world.github.throttle("POST", "/repos/", status=429 if limit == "429" else 403, retry_after=120, times=5)
    issue = world.labelled()
    await world.published(issue)
    world.assert_one_of_each(issue)
    refused = [request.at for request in world.github.requests if request.status in (403, 429)]
    later = [
        request.at for request in world.github.requests if "/repos/" in request.path and request.at > refused[0] + 1
    ]
    assert later[0] >= refused[0] + 119


async def test_a_model_that_is_busy_for_long_is_waited_for(world):
    await world.restart(AUTODEV_JOB_ATTEMPTS="1")
    world.model.script(PLANNER, rate_limited(3, retry_after=600), plan())
    issue = world.labelled()
    await world.published(issue)
    assert len(world.asked(PLANNER)) == 4


async def test_a_reply_that_breaks_off_costs_no_more_than_a_whole_one(world):
    world.model.script(PLANNER, cut_stream(), plan())
    issue = world.labelled(config="approval: plan")
    await world.until(issue, "PAUSED")
    assert 0 < await world.spent(issue) < 0.02


@pytest.mark.failing_jobs
async def test_cues_during_an_outage_spend_no_attempts(world):
    await world.restart(AUTODEV_JOB_ATTEMPTS="3", AUTODEV_RETRY_SECONDS="600")
    issue, _ = await world.handed_over()
    world.github.down = True
    for _ in range(5):
        await world.harness.service.tasks.wake([await world.task(issue)])
        assert await world.state(issue) == "WAITING_HUMAN_REVIEW"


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


async def test_ci_is_polled_when_its_events_are_lost(world):
    repo = world.repository(ci=False)
    workflow = repo.add_workflow("CI", {"lint": lint})
    workflow.hold()
    issue = world.labelled(repo)
    await world.wait(90)
    world.github.webhooks.drop()
    workflow.release()
    assert await world.state(issue) == "WAITING_TESTS"
    await world.wait(60)
    assert await world.state(issue) == "WAITING_HUMAN_REVIEW"


async def test_a_splits_checklist_is_written_though_github_once_denies_the_issue(world):
    parts = [{"title": f"Part {n}", "body": "Do it.", "size": "XS", "after": [1] * (n - 1)} for n in (1, 2)]
    world.model.script(SPLITTER, finish(parts=parts))
    parent = world.repository().open_issue("Rework the greetings")
    await world.command(parent, "/autodev split")
    world.github.fail("POST", f"/issues/{parent.number}/comments$", status=404, times=1)
    await world.command(parent, "/autodev approve")
    await world.wait(60)
    assert "- [ ] #2 started" in world.said(parent)[-1]


@pytest.mark.failing_jobs
async def test_a_public_repository_is_shown_no_cost_and_no_internal_error(world):
    await world.restart(AUTODEV_JOB_ATTEMPTS="1")
    issue, _ = await world.handed_over(private=False)
    assert "$" not in world.status(issue)
    world.github.fail("POST", "/git/trees", times=5)
    broken = world.labelled(issue.repo)
    await world.until(broken, "FAILED")
    assert "operator will find the cause" in world.said(broken)[-1]
    assert "git/trees" not in "".join(world.said(broken))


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
    await world.published(issue)
    assert "hello" in world.asked(CODER)[-1].latest
    assert issue.repo.read(issue.repo.pulls[0].head, "greeting.txt") == "hello\n"


async def test_a_restart_in_each_state(world):
    gates = {
        state: Gate() for state in ("NEW", "PLANNING_DONE", "TESTS_FAILED", "READY_FOR_REVIEW", "CHANGES_REQUESTED")
    }
    read = call("read_file", path="greeting.txt")
    world.model.script(PLANNER, finish(question="Which greeting?"))
    world.model.script(PLANNER, read, gates["NEW"], plan())
    world.model.script(CODER, write("hello!\n"), gates["PLANNING_DONE"], done())
    world.model.script(FIXER, write("hello.\n"), gates["TESTS_FAILED"], done())
    world.model.script(REVIEWER, read, gates["READY_FOR_REVIEW"], send_back("No full stop."))
    world.model.script(CODER, write("hello\n"), gates["CHANGES_REQUESTED"], done())
    world.model.script(REVIEWER, approve())
    issue = world.labelled()

    async def restart_in(state):
        if state in gates:
            await gates[state].reached.wait()
        else:
            await world.until(issue, state)
        assert (await world.task(issue)).state == state
        await world.harness.stop()
        if state in gates:
            gates[state].release()
        await world.restart()

    await restart_in("PAUSED")
    issue.comment("The first one.")
    for state in ("NEW", "PLANNING_DONE", "WAITING_TESTS"):
        await restart_in(state)
    for state in ("TESTS_FAILED", "READY_FOR_REVIEW"):
        await world.settle()
        world.clock.advance(61)
        await restart_in(state)
    for state in ("CHANGES_REQUESTED", "WAITING_HUMAN_REVIEW"):
        await restart_in(state)
    [pull] = issue.repo.pulls
    pull.merge()
    await restart_in("COMPLETED")

    assert issue.repo.read("main", "greeting.txt") == "hello\n"
    assert (len(pull.commits), len(world.reviews(pull))) == (3, 2)
    assert "**AutoDev · done**" in world.status(issue)
    first_turns = [str(request.body) for request in world.model.requests if request.turn == 0]
    assert len(first_turns) == len(set(first_turns)) == 7
