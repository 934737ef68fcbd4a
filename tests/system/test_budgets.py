"""Caps, and the kill switch."""

import pytest

from autodev.app import Router
from autodev.app.store import kill_switch
from autodev.app.testing.model import Gate, call
from support.process import beside
from support.world import (
    CODER,
    PLANNER,
    done,
    plan,
    write,
)

pytestmark = pytest.mark.no_test_command

# A dollar for each thousand tokens, and nothing off for the cache, so that the stand-in's count is the bill.
PRICES = '{"claude-sonnet-5-5": {"input": 1000, "output": 1000}}'


def billed(world):
    return sum(sum(request.usage.values()) for request in world.model.requests) / 1000


@pytest.mark.settings(AUTODEV_MAX_COST_USD="0.25", AUTODEV_MAX_COST_USD_CEILING="10")
async def test_at_its_cap_a_task_pauses_with_its_work_and_goes_on_when_a_writer_raises_it(world):
    world.model.script(
        CODER, write("hello\n"), *[write("hello " * 4000, "scratch")] * 4, call("shell", command="rm scratch"), done()
    )
    issue = world.labelled()
    await world.until(issue, "PAUSED")
    assert "could pass the cap of \\$0.25 for this task" in world.said(issue)[-1]
    assert 0 < await world.spent(issue) <= 0.25

    assert "over the ceiling of \\$10.00" in await world.command(issue, "/autodev budget 11")
    assert "as in `/autodev budget 10`" in await world.command(issue, "/autodev budget 1,000")
    await world.command(issue, "/autodev budget $2.50")
    await world.until(issue, "WAITING_TESTS")
    assert [request.turn for request in world.asked(CODER)] == list(range(7))
    assert "Budget $2.50" in world.status(issue)


async def test_each_cap_warns_once_and_a_shared_one_pauses_until_the_operator_raises_it(world):
    warnings, listener = [], Router()

    @listener.on("autodev.budget")
    async def hear(ctx):
        warnings.append((ctx.payload["scope"], ctx.payload["cap_usd"]))

    world.harness.routers["listener"] = listener
    world.clock.advance(86400 - world.clock.now() % 86400)
    month, day = "AUTODEV_MAX_MONTHLY_USD", "AUTODEV_MAX_REPOSITORY_DAILY_USD"
    prices = '{"claude-sonnet-5-5": {"input": 100, "output": 0}}'
    await world.restart(
        AUTODEV_PRICES=prices, AUTODEV_MAX_COST_USD="16", AUTODEV_MAX_AGENT_USD="16", **{month: "9", day: "12"}
    )
    world.model.script(CODER, *[call("read_file", path="greeting.txt")] * 55, done())
    issue = world.labelled()
    for setting, heard in ((month, [("month", 9)]), (day, [("month", 9), ("repository", 12)])):
        await world.until(issue, "PAUSED")
        assert (warnings, setting in world.said(issue)[-1]) == (heard, True)
        assert await world.spent(issue) <= heard[-1][1]
        await world.restart(**{setting: "100"})

    await world.until(issue, "PAUSED")
    warned = ["has used 80% of its budget of \\$16.00" in said for said in world.said(issue)]
    assert warned == [False, False, False, True, False]


@pytest.mark.settings(AUTODEV_MAX_AGENT_USD="0.01")
async def test_an_agent_has_a_cap_of_its_own(world):
    issue = world.labelled(config="approval: plan")
    await world.until(issue, "PAUSED")
    assert "for one agent's run" in world.said(issue)[-1]
    assert world.model.requests == []
    await world.command(issue, "/autodev budget 5")
    assert (await world.data(issue)).pause.kind == "plan"


@pytest.mark.faults
@pytest.mark.timeout(900)
@pytest.mark.failing_jobs
async def test_fifty_tasks_racing_for_the_days_cap_spend_most_of_it_and_no_more(world):
    caps = {f"AUTODEV_MAX_{scope}_USD": "10000" for scope in ("AGENT", "COST", "REPOSITORY_DAILY", "MONTHLY")}
    caps["AUTODEV_MAX_TOKENS"] = "8000"  # So that a dozen calls fit under the cap at once.
    await world.restart(AUTODEV_PRICES=PRICES, AUTODEV_MAX_DAILY_USD="150", AUTODEV_CONCURRENCY="50", **caps)
    world.clock.advance(86400 - world.clock.now() % 86400)
    read = call("read_file", path="greeting.txt")
    for number in range(50):
        world.model.script(PLANNER, read, read, read, plan(), about=f"Race {number}.")
    repo = world.repository(config="approval: plan")
    issues = [world.labelled(repo, title=f"Race {number}.") for number in range(50)]
    for issue in issues:
        await world.until(issue, "PAUSED")
    print(f"spent {billed(world):.2f} of 150")
    assert 0.8 * 150 <= billed(world) <= 150
    assert sum([await world.spent(issue) for issue in issues]) == pytest.approx(billed(world))

    stopped = [issue for issue in issues if (await world.data(issue)).pause.kind == "budget"]
    await world.caught_up()
    await world.wait(3600)
    assert "for all repositories today" in world.said(stopped[0])[-1]
    assert "waiting for something else" in await world.command(stopped[0], "/autodev budget 9000")
    assert billed(world) <= 150
    await world.wait(86400)
    assert 150 < billed(world) <= 300


@pytest.mark.settings(AUTODEV_MAX_OPEN_PULLS="1")
async def test_a_repository_has_only_so_many_pull_requests_open_and_a_reopened_one_counts(world):
    first, pull = await world.drafted()
    pull.close()
    await world.until(first, "CANCELLED")
    pull.reopen()
    await world.until(first, "WAITING_TESTS")
    second = world.labelled(first.repo)
    await world.until(second, "PAUSED")
    third = world.labelled(first.repo)
    await world.until(third, "PAUSED")
    assert "1 pull request open or under way here, which is its limit" in world.said(second)[-1]

    await world.command(first, "/autodev cancel")
    assert await world.state(second) == "PAUSED"
    pull.close()
    await world.until(second, "WAITING_TESTS")
    assert await world.state(third) == "PAUSED"


async def test_the_kill_switch_stops_a_step_at_its_next_call_and_keeps_webhooks(world):
    gate = Gate()
    world.model.script(CODER, gate, write("hello\n"), done())
    issue = world.labelled()
    await gate.reached.wait()
    database = world.harness.service.database
    await database.write(kill_switch.pause, None, world.clock.now())
    gate.release()
    await world.settle()
    writes = len(world.github.writes)
    assert await world.command(issue, "/autodev help") == ""
    await world.wait(7200)
    assert (len(world.asked(CODER)), len(world.github.writes)) == (1, writes)

    await database.write(kill_switch.resume, kill_switch.EVERYTHING, world.clock.now())
    await world.until(issue, "WAITING_TESTS")
    assert len(world.asked(CODER)) == 2
    assert any("- `/autodev retry`" in said for said in world.said(issue))


async def test_the_operator_pauses_one_repository_from_the_command_line(world, tmp_path):
    async def operator(*arguments):
        return await beside(world.harness, *arguments, cwd=tmp_path)

    held, free = (world.repository(name, config="approval: plan") for name in ("held", "free"))
    assert (await operator("pause", "acme/missing")).code == 2
    assert (await operator("pause", "ACME/held")).out == "Paused: acme/held\n"
    waiting = world.labelled(held)
    await world.until(world.labelled(free), "PAUSED")
    assert await world.task(waiting) is None

    assert (await operator("resume")).out == "Paused: acme/held\n"
    assert (await operator("resume", "acme/held")).out == "Nothing is paused.\n"
    await world.until(waiting, "PAUSED")
