"""Seeing and directing tasks and deliveries, over HTTP and at the command line."""

import asyncio
import json

import pytest
import sqlalchemy as sa
from structlog.testing import capture_logs
from typer.testing import CliRunner

from autodev.app import Router
from autodev.app.cli import tasks
from autodev.app.core.errors import SetupError
from autodev.app.core.scope import Viewer
from autodev.app.framework import endpoints
from autodev.app.framework.service import Service
from autodev.app.store import schema
from autodev.app.testing.model import Gate
from support.api import Api, zipped
from support.process import Ran, autodev
from support.world import FILES, PLANNER, plan


@pytest.fixture
async def flaky(harness):
    """One delivery for two handlers, of which the second has failed for good. Returns the calls made."""
    calls, router = [], Router()

    @router.on("issues.opened")
    async def sound(ctx):
        calls.append("sound")

    @router.on("issues.opened")
    async def once_broken(ctx):
        calls.append("broken")
        if calls.count("broken") == 1:
            raise RuntimeError("no luck")

    harness.routers["mine"] = router
    await harness.start(AUTODEV_JOB_ATTEMPTS="1")
    harness.github.create_repository("project", FILES).open_issue("Hello", f"It says ghp_{'x' * 36}")
    await harness.settle()
    return calls


async def test_replay_and_dead_letters(harness, flaky):
    api = Api(harness)
    [delivery] = await api.get("/api/deliveries?status=dead&event=issues")
    [letter] = await api.get("/api/dead-letters")
    assert (letter["delivery_id"], letter["error"], delivery["repository"]) == (
        delivery["id"],
        "no luck",
        "acme/project",
    )
    path = f"/api/deliveries/{delivery['id']}"
    assert (await api.get(path))["payload"]["issue"]["body"] == "It says [redacted]"

    for _ in range(2):
        assert (await api.post(f"{path}/replay", "key")).body["replayed"] == ["mine:once_broken"]
        await harness.settle()
    assert (sorted(flaky), (await api.get(path))["status"]) == (["broken", "broken", "sound"], "done")
    assert (await api.post(f"/api/dead-letters/{letter['id']}/replay")).status == 404
    await api.post(f"{path}/replay")
    await harness.settle()
    assert len(flaky) == 5

    await harness.service.database.write(lambda db: db.execute(schema.deliveries.update().values(body=b"")))
    shown, refused = await api.get(path), await api.post(f"{path}/replay")
    assert (shown["payload"], refused.status) == (None, 410)
    assert "expired" in shown["note"] and "expired" in refused.body["error"]


async def test_one_dead_letter_is_replayed_by_whoever_may_see_it(harness, flaky):
    api, stranger = Api(harness), Viewer("stranger", frozenset({-1}))
    [letter] = await api.get("/api/dead-letters")
    for name in ("list_dead_letters", "list_deliveries"):
        assert await endpoints.call(Service(harness.service), stranger, name) == []
    ids = {"replay_dead_letter": str(letter["id"])} | dict.fromkeys(
        ("get_delivery", "replay_delivery"), letter["delivery_id"]
    )
    for name, id in ids.items():
        with pytest.raises(endpoints.Refusal, match="Nothing is stored"):
            await endpoints.call(Service(harness.service), stranger, name, id=id)
    assert (await api.post(f"/api/dead-letters/{letter['id']}/replay")).status == 200
    await harness.settle()
    assert (flaky.count("broken"), await api.get("/api/dead-letters")) == (2, [])


async def test_the_description_has_every_route_and_only_health_is_open(world):
    nobody = Api(world.harness, {})
    paths = (await nobody.get("/api/openapi.json"))["paths"]
    assert len([path for path in paths if path.startswith("/api/")]) == len(
        world.harness.service.plugins.supplied(endpoints.Endpoint)
    )
    opened = []
    for path, methods in paths.items():
        for method, operation in methods.items():
            answer = await nobody.request(method.upper(), path.replace("{id}", "x").replace("{source}", "github"))
            assert operation["summary"]
            assert answer.status == 401 or operation["security"] == []
            opened += [path] * (answer.status == 200)
    assert opened == ["/api/health", "/api/health/live", "/api/health/ready", "/api/openapi.json"]


@pytest.mark.no_test_command
async def test_people_see_only_their_own(world, tmp_path):
    service, repo = world.harness.service, world.repository()
    writer, other = Viewer("maintainer", frozenset({repo.id})), Viewer("other", frozenset({-1}))
    (archive := tmp_path / "sent.zip").write_bytes(zipped(FILES))
    ask = {"repository": "acme/project", "task": "Fix it"}
    jobs = [
        await endpoints.call(Service(service), writer, "start_cifix_job", ask),
        await endpoints.call(Service(service), writer, "start_upload_job", {"task": "Fix it"}, file=archive),
    ]
    await world.settle()
    assert len(await endpoints.call(Service(service), writer, "list_tasks")) == 2
    assert await endpoints.call(Service(service), other, "list_tasks") == []

    async def refused(viewer, name, fields=None, **options):
        with pytest.raises(endpoints.Refusal) as refusal:
            await endpoints.call(Service(service), viewer, name, fields, **options)
        return refusal.value.status

    for job in jobs:
        assert b"+hello" in (await endpoints.call(Service(service), writer, "get_job_patch", id=job["id"])).content
        for name in ("get_task", "get_cifix_job", "get_upload_job", "get_job_patch", "retry_task", "cancel_task"):
            assert await refused(other, name, id=job["id"]) == 404
    assert await refused(other, "start_cifix_job", ask) == 404
    assert await refused(Viewer("former", frozenset({repo.id})), "start_cifix_job", ask) == 403
    assert await refused(Viewer("anyone"), "start_upload_job", {"task": "x"}, file=archive) == 403


async def test_cancel_and_retry_and_paging(world):
    api, gate = Api(world.harness), Gate()
    world.model.script(PLANNER, gate, plan())
    started = await api.upload(zipped(FILES))
    task = f"/api/tasks/{started.body['id']}"
    await gate.reached.wait()
    assert (await api.post(f"{task}/retry")).status == 409
    for _ in range(2):
        assert (await api.post(f"{task}/cancel", "key")).body["task"]["state"] == "CANCELLED"
    assert (await api.post(f"{task}/cancel")).status == 409
    gate.release()
    assert (await api.post(f"{task}/retry")).body["task"]["run"] == 2
    assert (await api.stopped(started))["status"] == "completed"
    assert len((await api.get(task))["runs"]) == 2

    await api.stopped(await api.upload(zipped(FILES)))
    await world.harness.service.database.write(lambda db: db.execute(schema.tasks.update().values(created_at=1)))
    [first] = await api.get("/api/tasks?limit=1")
    [second] = await api.get(f"/api/tasks?before={first['id']}")
    assert first["id"] != second["id"]


async def test_a_rejection_names_its_version_and_its_reason_reaches_the_planner(world):
    api, issue = Api(world.harness), world.labelled(config="approval: plan")
    await world.until(issue, "PAUSED")
    reject, version = f"/api/tasks/{(await world.task(issue)).id}/reject", (await world.data(issue)).pause.version
    for wrong, status in (({"text": " "}, 400), ({"version": "0123456789"}, 409), ({"version": "not that"}, 409)):
        assert (await api.post(reject, **{"version": version, "text": "No"} | wrong)).status == status, wrong
    for _ in range(2):
        assert (await api.post(reject, "key", version=version, text="Say howdy,\nnot hello")).status == 200
        await world.settle()
    [_, again] = world.conversations(PLANNER)
    assert "Say howdy,\nnot hello" in again.opening
    assert (await api.post(reject, version=version, text="No")).status == 409
    assert (await world.state(issue), issue.repo.pulls) == ("PAUSED", [])


async def test_a_node_that_cannot_work_is_live_and_not_ready(harness, monkeypatch):
    async def health():
        return [await api.request("GET", f"/api/health{path}") for path in ("/live", "/ready", "")]

    async def rename(old, new):
        statement = sa.text(f"ALTER TABLE {old} RENAME TO {new}")
        await harness.service.database.write(lambda db: db.execute(statement).close())

    await harness.start()
    await harness.settle()
    api = Api(harness, {})
    await rename("jobs", "lost")
    live, ready, figures = await health()
    await rename("lost", "jobs")
    assert (live.status, ready, figures.status) == (200, (503, {"error": "The database does not answer."}), 503)
    assert [each.status for each in await health()] == [200] * 3
    monkeypatch.setattr(harness.service.dispatcher, "serving", False)
    assert (await health())[1] == (503, {"error": "The dispatcher is not running."})


@pytest.mark.no_test_command
async def test_the_command_line(world, tmp_path, monkeypatch):
    world.model.script(PLANNER, plan(question="Which \x1b]0;title\x07one?"))
    issue = world.labelled()
    await world.until(issue, "PAUSED")
    task = await world.task(issue)

    monkeypatch.setattr("autodev.app.core.settings.read_environment", lambda: world.harness.environ)
    monkeypatch.setattr("autodev.app.core.logs.configure_logging", lambda *_: None)

    async def run(*arguments):
        """In this process, which is several times quicker. The log is not the command's output."""
        with capture_logs():
            ran = await asyncio.to_thread(CliRunner().invoke, tasks.commands, arguments, catch_exceptions=False)
        return Ran(ran.exit_code, ran.stdout, ran.stderr)

    listed = await autodev("tasks", "list", "--state", "paused", cwd=tmp_path, environ=world.harness.environ)
    assert listed.out.splitlines()[1].split()[:4] == [task.id, "resolve", "PAUSED", "acme/project#1"]
    await world.harness.stop()  # Or its progress lines would be taken for the commands' output.
    shown = await run("tasks", "show", task.id)
    assert "Which" in shown.out and "\x1b" not in shown.out
    with pytest.raises(SetupError, match="Nothing is stored"):
        await run("tasks", "show", "absent")
    assert (await run("tasks", "approve", task.id, "0000000"))[:2] == (1, "")
    assert json.loads((await run("tasks", "cancel", task.id, "--json")).out)["task"]["state"] == "CANCELLED"
    assert (await run("tasks", "retry", task.id)).code == 0
    delivery = (await run("deliveries", "list", "--event", "issues.labeled")).out.splitlines()[-1].split()[0]
    assert (await run("deliveries", "replay", delivery)).out.startswith("Queued again: autodev:")
    await world.restart()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (len(issue.repo.pulls), (await world.task(issue)).run) == (1, 2)
