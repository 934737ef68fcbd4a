"""GitHub's API may be a moment behind its own webhook."""

import pytest

from support.world import CODER, PLANNER, answered, plan

pytestmark = pytest.mark.faults

LABELLED = {"labels": [{"name": "auto-dev"}], "state": "open"}


def lag(world, fields, reads=1):
    left = [True] * reads

    async def stale(exchange):
        if exchange.matches("GET", r"/issues/1$") and left and left.pop():
            exchange.response.update(fields)

    world.github.after.append(stale)


@pytest.mark.parametrize("fields", [{"labels": []}, {"state": "closed"}, None])
async def test_a_stale_first_read_does_not_lose_the_label(world, fields):
    world.model.script(PLANNER, plan(question="Which?"))
    repo = world.repository()
    if fields:
        lag(world, fields, reads=2)
    else:
        world.github.fail("GET", r"/issues/1$", 404)
    issue = world.labelled(repo)
    for _ in range(2):
        await world.wait(30)
    assert await world.state(issue) == "PAUSED"


async def test_a_label_that_really_came_off_starts_nothing_and_is_forgotten(world):
    repo = world.repository()
    lag(world, {"labels": []}, reads=100)
    issue = world.labelled(repo)
    for _ in range(3):
        await world.wait(120)
    assert (await world.task(issue), await world.retrying()) == (None, [])


@pytest.mark.parametrize("end", [lambda issue: issue.unlabel("auto-dev"), lambda issue: issue.close()])
async def test_a_stale_read_does_not_keep_a_task_going(world, end):
    world.model.script(PLANNER, plan(question="Which?"))
    issue = world.labelled()
    await world.until(issue, "PAUSED")
    lag(world, LABELLED)
    end(issue)
    for _ in range(3):
        await world.wait(30)
    assert await world.state(issue) == "CANCELLED"


@pytest.mark.parametrize(("shown", "review_known"), [(0, False), (0, True), (1, True)])
async def test_a_review_waits_for_all_its_inline_comments(world, shown, review_known):
    _, pull = await world.handed_over()
    world.model.script(CODER, answered)
    left = [True]

    async def stale(exchange):
        if exchange.matches("GET", r"/pulls/\d+/comments$") and left and left.pop():
            del exchange.response[shown:]

    world.github.after.append(stale)
    if not review_known:
        world.github.fail("GET", r"/reviews/\d+/comments$", 404)
    pull.request_changes("Nearly.", [("greeting.txt", 1, "Use a capital."), ("greeting.txt", 1, "Why no dot?")])
    await world.wait(30)
    await world.wait(30)

    [_, revision] = world.conversations(CODER)
    assert all(text in revision.opening for text in ("Nearly.", "Use a capital.", "Why no dot?"))
