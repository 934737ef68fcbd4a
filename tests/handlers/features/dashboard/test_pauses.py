"""Pausing and resuming, from the pages and the API."""

import pytest

from support.api import Api
from support.dashboard import enable_sign_in
from support.features import needs_feature

pytestmark = pytest.mark.no_test_command


async def test_a_writer_pauses_only_their_own_and_cannot_lift_the_admins_pause(harness, visitor):
    await enable_sign_in(harness)
    harness.github.create_repository()
    harness.github.create_repository("vault").roles["maintainer"] = "read"
    admin, mine = Api(harness), {"repository": "acme/project"}
    await (writer := visitor()).sign_in()
    headers = {"X-CSRF-Token": await writer.csrf()}

    async def asks(operation, **fields):
        return (await writer.send("POST", f"/api/{operation}", json=fields, headers=headers)).status

    async def pauses():
        return {each["repository"]: each["paused_by"] for each in await admin.get("/api/pauses")}

    assert [await asks("pause"), await asks("pause", repository="acme/vault")] == [403, 404]
    assert [await asks("resume", **mine), await asks("pause", repository="ACME/project")] == [409, 200]
    assert await pauses() == {"acme/project": "maintainer"}

    for fields in ({}, mine, {"repository": "acme/vault"}):
        assert (await admin.post("/api/pause", **fields)).status == 200
    assert await asks("pause", **mine) == 200  # Which must not make the pause theirs.
    tries = [await asks("resume", **fields) for fields in ({}, mine, {"repository": "acme/vault"})]
    assert (tries, await pauses()) == ([403, 403, 404], dict.fromkeys([None, "acme/project", "acme/vault"]))
    for path in ("/", "/tasks", "/deliveries", "/dead-letters", "/tasks/none"):
        says = (await writer.get(path)).says
        assert "All work is paused by the admin" in says and "acme/project is paused by the admin" in says
        assert "vault" not in says and "Resume" not in says
    assert "vault" not in await writer.reads("/api/pauses")

    assert "all work is still paused" in (await admin.post("/api/resume", **mine)).body["message"]
    assert await asks("resume", **mine) == 403
    await admin.post("/api/resume")
    assert await pauses() == {"acme/vault": None}


@needs_feature("jobs")
async def test_a_job_that_is_started_during_a_pause_says_so_and_spends_nothing(world, visitor):
    await enable_sign_in(world.harness)
    world.repository(config="approval: plan")
    await (person := visitor()).sign_in()
    assert "acme/project is paused by maintainer" in (await person.submit("/", "/pause?next=%2F")).says
    form = {"csrf": await person.csrf(), "repository": "acme/project", "task": "Fix the greeting"}
    here = (await person.send("POST", "/jobs/new", data=form)).url.path
    await world.settle()

    assert "Status Paused" in await person.reads(here)
    for path in ("/", "/tasks", "/jobs/new", here, f"{here}/timeline", "/nowhere"):
        page = await person.get(path)
        assert "is paused" in page.says and "icon busy" not in page.markup, path
    api = Api(world.harness)
    for shown in (await api.get(f"/api{here}"), await api.get(here.replace("/tasks", "/api/cifix/jobs"))):
        assert (shown["held"], shown["cost_usd"]) == (True, 0)

    assert (await person.submit("/tasks", "/resume?next=%2Ftasks")).url.path == "/tasks"
    await world.settle()
    shown = await api.get(f"/api{here}")
    assert not shown["held"] and shown["cost_usd"] > 0


@pytest.mark.faults
async def test_the_admin_pauses_and_resumes_a_repository_while_github_is_down(world):
    issue = world.labelled(config="approval: plan")
    await world.until(issue, "PAUSED")
    api = Api(world.harness)
    await api.post(f"/api/tasks/{(await world.task(issue)).id}/cancel")
    await world.settle()
    world.github.down = True
    assert (await api.post("/api/pause", repository="acme/unheard-of")).status == 503
    [pause] = (await api.post("/api/pause", repository="acme/project")).body["pauses"]
    assert pause["repository"] == "acme/project"
    assert (await api.post("/api/resume", repository="acme/project")).body["pauses"] == []


async def test_a_repeated_resume_does_not_lift_a_later_pause(harness):
    await harness.start()
    api = Api(harness)
    for _ in range(2):
        await api.post("/api/pause")
        assert (await api.post("/api/resume", key="once")).body["message"] == "Work goes on."
    assert len(await api.get("/api/pauses")) == 1


@pytest.mark.faults
async def test_an_approval_that_is_given_during_a_pause_waits_for_its_end(world):
    issue = world.labelled(config="approval: plan")
    await world.until(issue, "PAUSED")
    api, here = Api(world.harness), f"/api/tasks/{(await world.task(issue)).id}"
    await api.post("/api/pause")
    asked = len(world.model.requests)
    assert (await api.post(f"{here}/approve", version=(await api.get(here))["question"]["version"])).status == 200
    await world.settle()
    assert len(world.model.requests) == asked
    await api.post("/api/resume")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
