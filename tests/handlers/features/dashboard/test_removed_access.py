"""Somebody whose access has just ended can do nothing, though their session is still open."""

import pytest

from autodev.app.core.scope import Viewer
from autodev.app.framework import endpoints
from autodev.app.framework.service import Service
from support.dashboard import enable_sign_in
from support.world import PLANNER, plan


@pytest.fixture
async def waiting(world):
    await enable_sign_in(world.harness)
    world.model.script(PLANNER, plan(question="Which?"))
    issue = world.labelled()
    await world.until(issue, "PAUSED")
    return issue


async def test_no_action_is_left_to_a_person_who_was_just_removed(world, visitor, waiting):
    task, service = await world.task(waiting), world.harness.service
    people = [visitor() for endpoint in service.plugins.supplied(endpoints.Endpoint) if endpoint.method == "POST"]
    tokens = [await person.sign_in() and await person.csrf() for person in people]
    waiting.repo.roles["maintainer"] = "read"

    paths = (endpoint.path for endpoint in service.plugins.supplied(endpoints.Endpoint) if endpoint.method == "POST")
    for person, token, path in zip(people, tokens, paths, strict=True):
        target = path.format(id=task.id if "/tasks/" in path else task.delivery_id)
        assert (await person.send("POST", target, json={}, headers={"X-CSRF-Token": token})).status == 401, path
    with pytest.raises(endpoints.Refusal, match="needs write access"):
        await endpoints.call(
            Service(service), Viewer("maintainer", frozenset([waiting.repo.id])), "cancel_task", id=task.id
        )
    assert await world.state(waiting) == "PAUSED"


@pytest.mark.faults
async def test_while_github_is_down_a_person_can_only_leave_and_the_operator_can_cancel(world, visitor, waiting):
    page = f"/tasks/{(await world.task(waiting)).id}"
    await (person := visitor()).sign_in()
    await (operator := visitor()).sign_in(None)
    world.github.down = True
    assert (await person.submit(page, f"{page}/cancel")).status == 503
    unsent = await person.submit(page, f"{page}/answer", text="This <one>")
    assert "Nothing was changed." in unsent.says and "What you wrote This <one> Send again" in unsent.says
    assert 'type="hidden" name="version"' in unsent.markup
    assert (await person.submit(page, "/sign-out")).url.path == "/sign-in"
    await operator.submit(page, f"{page}/cancel")
    assert (await world.task(waiting)).state == "CANCELLED"
    world.github.down = False
    await world.caught_up()
