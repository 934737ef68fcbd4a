"""Sharing a branch with people, and repositories that move or go."""

import pytest

from autodev.app.testing.model import Gate, call
from support.world import (
    CODER,
    FIXER,
    REVIEWER,
    answered,
    done,
    write,
)

pytestmark = pytest.mark.no_test_command


async def test_a_persons_push_is_tested_but_costs_no_review_and_does_not_count_against_the_limits(world):
    issue, pull = await world.handed_over(config="max_diff_lines: 10")
    pull.push({"big.txt": "line\n" * 500, ".github/workflows/ci.yml": "on: push\npermissions: {}\njobs: {}\n"})
    assert await world.state(issue) == "WAITING_TESTS"
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (world.commit_status(pull), len(world.conversations(REVIEWER))) == ("success", 1)

    world.model.script(CODER, write("hi\n" * 8), answered, write("hi\n"), answered)
    await world.command(pull, "/autodev fix Say hi")
    assert "11 lines, and the limit is 10" in world.asked(CODER)[-2].latest
    assert pull.repo.read(pull.head, "greeting.txt") == "hi\n"


async def test_a_base_that_moved_into_conflict_is_merged_in_and_resolved(world):
    issue, pull = await world.handed_over()
    repo = issue.repo
    repo.push("main", {"greeting.txt": "helo world\n", "big.txt": "line\n" * 1000, ".github/CODEOWNERS": "* @lead\n"})
    resolved = write("hello world\n")
    world.model.script(FIXER, call("read_file", path="greeting.txt"), done(), resolved, done(), about="Conflicts")
    await world.wait(3600)
    await world.until(issue, "WAITING_HUMAN_REVIEW")

    assert "<<<<<<<" in world.asked(FIXER)[1].latest
    assert "conflict markers" in world.asked(FIXER)[2].latest
    assert list(repo.resolve(pull.head).parents) == [pull.commits[0].sha, repo.branches["main"]]
    assert (repo.read(pull.head, "greeting.txt"), pull.conflicts) == ("hello world\n", False)


async def coding(world):
    gate = Gate()
    world.model.script(CODER, write("hello\n"), gate, done())
    issue = world.labelled()
    await gate.reached.wait()
    await world.github.idle()
    return issue, gate


HEARD_OR_LOST = pytest.mark.parametrize("heard", [True, pytest.param(False, marks=pytest.mark.faults)])


@HEARD_OR_LOST
@pytest.mark.parametrize("move", ["rename", "rename and reuse the name", "transfer"])
@pytest.mark.settings(AUTODEV_ALLOWED_REPOS="*/*")
async def test_a_repository_that_moves_is_followed(world, move, heard):
    world.github.install("globex")
    issue, gate = await coding(world)
    if not heard:
        world.github.webhooks.drop()
    issue.repo.transfer("globex") if move == "transfer" else issue.repo.rename("renamed")
    impostor = world.repository() if "reuse" in move else None
    gate.release()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    await world.wait(60)
    assert (len(issue.repo.pulls), "waiting for your review" in world.status(issue)) == (1, True)
    assert impostor is None or (list(impostor.branches), impostor.numbered) == (["main"], {})


@pytest.mark.failing_jobs
@HEARD_OR_LOST
@pytest.mark.parametrize("loss", ["archive", "remove_from_installation", "delete", "uninstall", "transfer"])
async def test_a_repository_that_is_lost_cancels_its_task_and_keeps_the_work(world, loss, heard):
    world.github.install("globex")
    issue, gate = await coding(world)
    if not heard:
        world.github.webhooks.drop()
    actions = {"uninstall": issue.repo.installation.uninstall, "transfer": lambda: issue.repo.transfer("globex")}
    (actions.get(loss) or getattr(issue.repo, loss))()
    gate.release()
    await world.until(issue, "CANCELLED")
    for _ in range(2):
        await world.wait(60)
    storage = world.harness.service.storage((await world.task(issue)).id)
    assert (b"+hello" in await storage.blob("1/2-code"), world.checkouts(), issue.repo.pulls) == (True, [], [])


@pytest.mark.faults
async def test_a_suspended_installation_is_waited_for(world):
    issue, gate = await coding(world)
    issue.repo.installation.suspend()
    gate.release()
    for _ in range(15):
        await world.wait(86400)
    assert await world.state(issue) == "PLANNING_DONE"
    issue.repo.installation.unsuspend()
    assert await world.state(issue) == "WAITING_TESTS"


@pytest.mark.parametrize("how", ["transfer", "delete"])
async def test_an_issue_that_leaves_cancels_its_task(world, how):
    elsewhere = world.repository("elsewhere", private=False)
    issue, _ = await coding(world)
    repo, number = issue.repo, issue.number
    issue.transfer(elsewhere) if how == "transfer" else issue.delete()
    await world.settle()
    [task] = await world.harness.tasks(repo.id, number)
    assert (task.state, task.reason) == ("CANCELLED", "The issue was deleted or moved to another repository.")
