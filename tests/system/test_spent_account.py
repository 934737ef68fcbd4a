"""The operator's account with the model's vendor runs out."""

import pytest
from pydantic import RootModel

from autodev.app import Router
from autodev.app.testing.model import account_spent, call
from support.back_ends import IDS, Desk, keep_from_the_machines_credentials
from support.world import CODER, done, write

pytestmark = pytest.mark.no_test_command

OUTAGES_ELSEWHERE = [pytest.param(name, marks=pytest.mark.faults) for name in ("bedrock", "vertex", "openai", "local")]


@pytest.fixture
def listener(world):
    world.harness.routers["listener"] = router = Router()
    return router


@pytest.fixture
def alerts(listener):
    heard = []

    @listener.on("autodev.alert")
    async def hear(ctx):
        heard.append(ctx.payload)

    return heard


@pytest.mark.parametrize("back_end", ["anthropic", *OUTAGES_ELSEWHERE])
async def test_tasks_wait_with_their_work_and_the_operator_hears_once(world, alerts, back_end, monkeypatch):
    def last_dollar(request):
        world.model.spent = True
        return write("hello\n")

    keep_from_the_machines_credentials(monkeypatch)
    await world.restart(**Desk(world.model, IDS[back_end]).environ())
    world.model.script(CODER, last_dollar, done())
    issue = world.labelled()
    await world.until(issue, "PAUSED")
    other = world.labelled(issue.repo, title="Another")
    await world.until(other, "PAUSED")
    await world.command(other, "/autodev cancel")
    said = world.said(issue)
    for _ in range(2):
        await world.wait(6 * 3600)
    assert ("waiting for the operator" in world.status(issue), "out of credit" in said[-1]) == (True, True)
    assert (len(world.said(issue)), [alert["name"] for alert in alerts]) == (len(said), ["account_spent"])

    world.model.spent = False
    await world.wait(900)
    await world.until(issue, "WAITING_TESTS")
    assert [request.turn for request in world.asked(CODER)] == [0, 1, 1]


async def test_money_for_a_greeting_but_not_for_the_work_makes_no_noise(world, alerts):
    await world.restart()
    world.model.script(CODER, account_spent(times=3), write("hello\n"), done())
    issue = world.labelled()
    await world.until(issue, "PAUSED")
    for _ in range(3):
        await world.wait(900)
    await world.until(issue, "WAITING_TESTS")
    assert (sum("out of credit" in said for said in world.said(issue)), len(alerts)) == (1, 1)

    world.model.spent = True
    await world.until(world.labelled(issue.repo, title="Another"), "PAUSED")
    await world.settle()
    assert len(alerts) == 2


async def test_the_operator_may_move_to_another_model(world):
    world.model.spent = True
    issue = world.labelled(config="approval: plan")
    await world.until(issue, "PAUSED")
    world.model.spent = False
    await world.restart(AUTODEV_MODEL="claude-haiku-5-5")
    await world.settle()
    assert (await world.data(issue)).pause.kind == "plan"
    assert all(request.system for request in world.model.requests)


async def test_a_plugins_question_waits_too(world, listener, alerts):
    answers = []

    @listener.on("issues.opened")
    async def sort(ctx):
        answers.append((await ctx.ask("Which labels?", into=RootModel[list[str]])).root)

    await world.restart()
    world.model.spent = True
    world.repository().open_issue("One")
    await world.settle()
    await world.wait(6 * 3600)
    assert (answers, len(alerts)) == ([], 1)

    world.model.spent = False
    world.model.script("", call("answer", input=["bug"]))
    await world.wait(900)
    assert answers == [["bug"]]
