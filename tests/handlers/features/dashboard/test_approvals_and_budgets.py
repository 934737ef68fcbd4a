"""Approving, paying and reading the other roles' reports on a task's page."""

import pytest

from autodev.app.testing.model import finish
from support.dashboard import enable_sign_in
from support.features import needs_feature
from support.roles import CHALLENGER, EMPTY, LIBRARY, RESEARCHER, challenge, claim
from support.world import PLANNER, plan

pytestmark = pytest.mark.no_test_command

OPTIONS = [{"name": name, "approach": "Edit it", "pros": ["Short"], "cons": ["Dull"]} for name in ("Respell", "Drop")]


@needs_feature("roles")
async def test_a_task_is_paid_for_and_approved_from_its_page_which_shows_each_roles_report(world, visitor):
    await enable_sign_in(world.harness, AUTODEV_MAX_AGENT_USD="0.01")
    world.model.script(PLANNER, plan(complexity="M"))
    world.model.script(RESEARCHER, finish(facts=["A typo"], options=OPTIONS, recommended="Respell", reason="Least."))
    world.model.script(CHALLENGER, *challenge((claim("empty"), EMPTY)))
    issue = world.labelled(files=LIBRARY, tested=True, config="setup: []\napproval: diff\nchallenge: always")
    await world.until(issue, "PAUSED")
    await (person := visitor()).sign_in()
    page = f"/tasks/{(await world.task(issue)).id}"

    assert "could pass the cap" in await person.reads(page)
    await person.submit(page, f"{page}/budget", usd="4")
    await world.settle()
    waiting = await person.reads(page)
    assert all(words in waiting for words in ("To approve", "hello", "Recommended: Respell", "complexity 1"))

    await person.submit(page, f"{page}/approve")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    done = await person.reads(page)
    assert all(words in done for words in ("The empty case goes wrong", "failed 3 of 3 runs", "by maintainer"))


@needs_feature("jobs")
async def test_a_job_is_started_from_its_form(world, visitor):
    await enable_sign_in(world.harness)
    world.repository()
    await (person := visitor()).sign_in()
    form = {"csrf": await person.csrf(), "repository": "acme/project", "task": "Fix the greeting"}
    started = await person.send("POST", "/jobs/new", data=form)
    await world.settle()
    assert "hello" in await person.reads(f"{started.url.path}/changes")
