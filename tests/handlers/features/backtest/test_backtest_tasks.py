"""A back-test as a task of the service, with the scripted model and the real sandbox."""

import shutil
from types import SimpleNamespace

import pytest

from autodev.app.core.task import State
from autodev.app.ops.rollup import page_of
from autodev.app.testing.model import Gate, call, http_error
from autodev.handlers.features.backtest.data import ending_of
from support.api import Api
from support.world import CODER, PLANNER, done, plan, write

pytestmark = pytest.mark.needs_tools

SEARCH = "git cat-file --batch-all-objects --batch | grep -a hello; git log --all --oneline"


@pytest.mark.parametrize(
    ("state", "code", "refused", "short", "status", "stops"),
    [
        ("COMPLETED", "done", False, True, "to be graded", None),
        ("FAILED", "gave_up", False, True, "unsolved", None),
        ("FAILED", "over_budget", False, False, "unsolved", None),
        ("FAILED", "over_budget", False, True, "not attempted", "COMPLETED"),
        ("FAILED", "gave_up", True, False, "not attempted", "FAILED"),
        ("FAILED", "error", False, False, "not attempted", "FAILED"),
        ("CANCELLED", "cancelled_by_person", False, False, "not attempted", None),
    ],
)
def test_only_the_agents_own_failure_counts_against_them(state, code, refused, short, status, stops):
    task = SimpleNamespace(state=State(state), reason_code=code, reason="Why.")
    ending = ending_of(task, SimpleNamespace(run=SimpleNamespace(agent_broke_down=refused)), short=short)
    assert (ending.status, ending.stop and ending.stop[0]) == (status, stops)


@pytest.fixture
def past(world):
    repo, api = world.repository(ci=False), Api(world.harness)
    fix = {"greeting.txt": "hello\n", "tests/check.sh": "grep -q hel.o greeting.txt\n"}
    repo.push("main", fix, message="Greet well")

    async def start(**fields):
        status, body = await api.post(f"/api/repositories/{repo.id}/backtests", **{"usd": "$10"} | fields)
        assert status == 202, body
        return body["task_id"]

    async def report(task_id):
        return await api.get(f"/api/backtests/{task_id}")

    async def ended(task_id):
        async def over():
            return (await report(task_id))["state"] != "RUNNING"

        await world.harness.until(over)
        await world.settle()
        return await report(task_id)

    return SimpleNamespace(repo=repo, api=api, start=start, report=report, ended=ended)


def statuses(report):
    return [case["status"] for case in report["cases"]]


async def test_a_backtest_hides_the_fix_and_writes_nothing_to_github(world, past):
    world.model.script(CODER, call("shell", command=SEARCH), write("hello\n"), done())
    report = await past.ended(task_id := await past.start(key="once"))
    assert (statuses(report), report["summary"]) == (["solved"], "Solved 1 of 1 graded.")
    assert 0 < report["cost_usd"] == report["cases"][0]["cost_usd"]
    seen = world.asked(CODER)[1].latest
    assert (past.repo.log()[-1].sha[:7] in seen, "hello" in seen, "Greet well" in seen) == (True, False, False)
    assert [each for each in world.github.requests if each.is_write] == []
    assert await past.start(key="once") == task_id


@pytest.mark.faults
async def test_a_backtest_outlasts_a_pause_and_the_loss_of_the_disk(world, past):
    past.repo.push("main", {"notes.txt": "x\n", "tests/notes.txt": "x\n"}, message="Proves nothing")
    past.repo.push("main", {"other.txt": "four\n", "tests/check.sh": "grep -q four other.txt\n"}, message="Count on")
    world.model.script(PLANNER, gate := Gate(), plan(files=["other.txt"]), about="Count on")
    world.model.script(CODER, write("five\n", "other.txt"), done(), about="Count on")
    task_id = await past.start()
    await gate.reached.wait()
    assert (await past.api.post(f"/api/repositories/{past.repo.id}/backtests", usd=1)).status == 409
    await past.api.post("/api/pause", repository=past.repo.full_name)
    gate.release()
    await world.settle()
    assert (statuses(await past.report(task_id)), len(world.conversations(CODER))) == (["solved", None], 1)

    data = world.harness.service.settings.data_dir
    await world.harness.stop()
    for cache in ("mirrors", "checkouts"):
        shutil.rmtree(data / cache)
    await world.restart()
    await past.api.post("/api/resume", repository=past.repo.full_name)
    report = await past.ended(task_id)
    assert (statuses(report), report["cases"][1]["reason"]) == (["solved", "unsolved"], "Failing: sh tests/check.sh.")
    assert len(world.asked(PLANNER)) == 2
    node = world.harness.service
    pages = [await page_of(node, await node.tasks.get(case["task_id"])) for case in report["cases"]]
    assert [page.outcome for page in pages] == [("Solved", "good"), ("Unsolved", "bad")]


@pytest.mark.faults
@pytest.mark.settings(AUTODEV_CONCURRENCY="1")
async def test_nobody_steers_a_case_and_it_stops_with_its_backtest_while_it_holds_the_only_worker(world, past):
    world.model.script(PLANNER, gate := Gate(), plan())
    task_id = await past.start()
    await gate.reached.wait()
    [case] = (await past.report(task_id))["cases"]
    path = f"/api/tasks/{case['task_id']}"
    assert (await past.api.post(f"{path}/answer", text="Write hello.")).status == 409
    await past.api.post(f"/api/tasks/{task_id}/cancel")

    async def stopped():
        return (await past.api.get(path))["state"] == "CANCELLED"

    await world.harness.until(stopped)
    gate.release()


@pytest.mark.faults
async def test_the_budget_is_never_passed_and_a_case_that_it_stops_is_not_counted(world, past):
    report = await past.ended(await past.start(usd=0.01))
    assert (statuses(report), report["graded"], report["cost_usd"] <= 0.01) == (["not attempted"], 0, True)
    assert "too little for the next case" in report["summary"]


@pytest.mark.faults
@pytest.mark.settings(AUTODEV_MAX_REPOSITORY_DAILY_USD="0.001")
async def test_a_case_waits_at_the_daily_cap_and_ends_with_its_backtest(world, past):
    task_id = await past.start()
    await world.settle()
    [case] = (await past.report(task_id))["cases"]
    assert (case["status"], "this repository today" in case["reason"]) == (None, True)
    await past.api.post(f"/api/tasks/{task_id}/cancel")
    assert statuses(await past.ended(task_id)) == ["not attempted"]
    assert (await past.api.get(f"/api/tasks/{case['task_id']}"))["state"] == "CANCELLED"
    assert (await past.api.post(f"/api/tasks/{case['task_id']}/retry")).status == 409
    await world.settle()
    assert ((await past.api.get(f"/api/tasks/{case['task_id']}"))["state"], world.model.requests) == ("CANCELLED", [])
    assert await past.start() != task_id


@pytest.mark.faults
async def test_asking_whether_there_is_credit_again_counts_against_the_budget(world, past):
    world.model.spent = True
    task_id = await past.start()
    await world.settle()
    world.model.spent = False
    await world.wait(900)
    report = await past.ended(task_id)
    assert any(not request.system for request in world.model.requests)
    assert (statuses(report), report["cost_usd"]) == (["solved"], report["cases"][0]["cost_usd"])


@pytest.mark.faults
async def test_a_refused_key_is_not_held_against_the_agents(world, past):
    world.model.script(PLANNER, http_error(401), plan())
    report = await past.ended(await past.start())
    assert (report["state"], statuses(report), report["graded"]) == ("FAILED", ["not attempted"], 0)


@pytest.mark.faults
async def test_a_history_without_a_proven_fix_costs_nothing(world):
    repo, api = world.repository(ci=False), Api(world.harness)
    repo.push("main", {"other.txt": "x\n", "tests/check.sh": "true\n"}, message="Proves nothing")
    # A true fix, but set-up would run on its parent, which nobody merged by itself.
    repo.push("topic", {"notes.txt": "x\n"})
    repo.push("topic", {"greeting.txt": "hello\n", "tests/check.sh": "grep -q hello greeting.txt\n"})
    repo.open_pull("topic").merge(method="merge")
    started = await api.post(f"/api/repositories/{repo.id}/backtests", usd=5)
    await world.settle()
    report = await api.get(f"/api/backtests/{started.body['task_id']}")
    assert (report["state"], world.model.requests) == ("FAILED", [])
    assert "no test fails on the parent and passes on the commit" in report["summary"]
