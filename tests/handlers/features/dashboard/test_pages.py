"""What the pages say of real tasks, and to whom."""

import asyncio
import re
from urllib.parse import quote

import aiohttp
import pytest

from autodev.app import Ignored, Router
from autodev.app.core.scope import Scope
from autodev.app.ops import alerts, rollup
from autodev.app.store import figures, schema, search
from autodev.app.testing.model import Gate, finish, http_error
from autodev.app.web.dashboard import charts, deliveries
from support.api import Api, zipped
from support.dashboard import enable_sign_in
from support.features import needs_feature
from support.world import CODER, FILES, FIXER, PLANNER, done, plan, write


@pytest.fixture
async def person(world, visitor):
    await enable_sign_in(world.harness)
    world.repo = world.repository()
    await (person := visitor()).sign_in()
    return person


async def test_a_merged_task_can_be_read_found_and_counted(world, person):
    world.model.script(CODER, write("hello!\n"), done())
    world.model.script(FIXER, write("hello\n"), done("fix: no shouting"))
    issue, pull = await world.handed_over(world.repo, title="Crème greeting 404")
    task = await world.task(issue)
    assert re.search("Needs a person 1 .*Crème greeting", await person.reads("/"))
    await world.wait(7200)
    pull.merge()
    await world.settle()

    here = f"/tasks/{task.id}"
    summary = await person.get(here)
    for words in ("Merged", "Green after 1 fix", "It says hello", "Evidence", "Model tier", "of $5.00"):
        assert words in summary.says
    assert re.search("Planning .* Coding .* Fixing CI .* Completed", await person.reads(f"{here}/timeline"))
    changes = (await person.get(f"{here}/changes")).markup
    assert re.findall(r'class="(added|removed)".*<td>(.*)</td>', changes)[2:] == [
        ("removed", "hello!"),
        ("added", "hello"),
    ]
    fixer = re.search(r'href="([^"]*/agents/[^"]*fix)"', summary.markup)[1]
    assert "write_file greeting.txt" in await person.reads(fixer)

    hits = ["CREME", "fixer+finished", issue.number, f"%23{pull.number}", task.delivery_id, "merged&state=completed"]
    hits += [task.delivery_id[:8], task.id[:7], quote(f"{pull.html_url}/files"), quote(issue.html_url), "404"]
    assert [await person.found(f"q={query}") for query in hits] == [[task.id]] * len(hits)
    misses = ["q=creme+absent", "q=99", "q=creme&state=failed", "repository=acme/other", "q=%25", "q=%00'\""]
    assert [await person.found(query) for query in misses] == [[]] * len(misses)
    overview = await person.reads("/")
    for words in (
        "Merge rate 100% 1 of 1",
        "Attempts to success 0% at the first",
        "0.0% of 4",
    ):
        assert words in overview
    [model] = [each for each in (await Api(world.harness).get("/api/spending?by=model"))["groups"] if each["merged"]]
    assert model["name"] == world.model.requests[1].body["model"]
    assert (model["cost_per_merge_usd"], model["judged"]) == (pytest.approx(await world.spent(issue), abs=1e-6), 1)
    assert re.search("Waiting for review 1 (1h [45].m|2h)", overview)

    world.repo.rename("storefront")
    await world.settle()
    await person.sign_in(None)
    names = ["storefront", "storefront+creme", f"acme/storefront%23{issue.number}", f"acme/project%23{issue.number}"]
    assert [await person.found(f"q={query}") for query in names] == [[task.id]] * len(names)


@pytest.mark.no_test_command
async def test_another_repositorys_things_are_as_absent_as_what_never_was(world, person, visitor):
    theirs = world.repository("vault")
    theirs.roles |= {"maintainer": "read", "keeper": "write"}
    issue = theirs.open_issue("Rotate the zeppelin", by="keeper")
    issue.label("auto-dev", by="keeper")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    task, admin = await world.task(issue), visitor()
    await admin.sign_in(None)
    pages = re.findall(rf'href="(/tasks/{task.id}[^"]*)"', (await admin.get(f"/tasks/{task.id}/changes")).markup)
    pages += [f"/deliveries/{task.delivery_id}", f"/api/tasks/{task.id}"]
    assert len(pages) >= 9
    retried = schema.jobs.update().where(schema.jobs.c.delivery_id == task.delivery_id)
    await world.harness.service.database.write(lambda db: db.execute(retried.values(status="waiting", due_at=1e12)))
    for path in pages:
        assert [(await who.get(path)).status for who in (admin, person)] == [200, 404], path
    for path in (
        "/",
        "/?repository=acme/vault",
        "/tasks",
        "/tasks?q=rotate",
        f"/tasks?q={task.delivery_id}",
        f"/tasks?q={task.delivery_id[:8]}",
        "/tasks?q=vault",
        "/deliveries",
        "/deliveries?show=all",
        "/deliveries?show=waiting",
    ):
        assert ["acme/vault" in await who.reads(path) for who in (admin, person)] == [True, False], path
    assert ["1 started" in await who.reads("/") for who in (admin, person)] == [True, False]
    for path in (f"/tasks/{task.id}/cancel", f"/deliveries/{task.delivery_id}/replay"):
        assert (await person.send("POST", path, data={"csrf": await person.csrf()})).status == 404
    assert await world.state(issue) == "WAITING_HUMAN_REVIEW"


@pytest.mark.no_test_command
async def test_a_question_is_answered_and_a_plan_rejected_and_approved(world, person):
    world.model.script(PLANNER, finish(question="Which greeting?"))
    world.model.script(PLANNER, plan())
    world.model.script(PLANNER, plan(summary="Politely."))
    issue = world.repo.open_issue("Greet")
    await world.command(issue, "/autodev plan")
    here = f"/tasks/{(await world.task(issue)).id}"
    assert "Which greeting?" in await person.reads(here)
    await person.submit(here, f"{here}/answer", text="The usual one.")
    await world.settle()
    first = await person.hidden_fields(here, f"{here}/approve")
    assert "Rejected." in (await person.submit(here, f"{here}/reject", text="Be polite.")).says
    await world.settle()
    assert 'class="banner bad"' in (await person.send("POST", f"{here}/approve", data=first)).markup
    assert await world.state(issue) == "PAUSED"
    await person.submit(here, f"{here}/approve")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert re.search("Approved plan .* by maintainer", await person.reads(here))
    assert "Cancelled by maintainer" in (await person.submit(here, f"{here}/cancel")).says


@pytest.mark.faults
async def test_the_overview_tells_of_a_silent_agent_and_of_failures(world, person):
    world.model.script(CODER, gate := Gate(), write("hello\n"), http_error(400), done())
    issue = world.labelled(world.repo)
    await gate.reached.wait()
    running = await person.reads("/")
    assert ("coder on claude" in running, "Silent agent" in running) == (True, False)
    world.clock.advance(301)
    assert "Silent agent" in await person.reads("/")
    gate.release()
    await world.until(issue, "FAILED")
    assert "50% of the last hour's agent runs failed" in await person.reads("/")
    for number in range(101):
        (world.harness.service.settings.data_dir / f"checkouts/{number}.run").mkdir(parents=True)
    world.clock.advance(3601)
    assert [each.condition for each in await alerts.readings(world.harness.service) if each.firing] == [
        alerts.CHECKOUTS
    ]


async def test_a_payload_is_redacted_before_it_is_escaped_or_cut(world, person):
    await world.restart(SOME_TOKEN=(long := "Zq9" * 300), SOME_PASSWORD=(quoted := 'Zq9"Zq9'))
    body = quoted + long * 60
    assert len(body) * 4 > deliveries.MOST_PAYLOAD_CHARACTERS
    await world.harness.service.announce("alert", "1", {"name": "test", "text": "", "more": [body] * 4})
    await person.sign_in(None)
    shown = await person.reads("/deliveries/autodev:alert:1")
    assert "[redacted]" in shown and "Zq" not in shown


async def test_an_ignored_delivery_is_not_counted_as_processed(harness, visitor):
    harness.routers["greeter"] = router = Router()

    @router.on("issues.opened")
    async def greet(ctx):
        if ctx.payload["issue"]["title"] != "Hello":
            raise Ignored("That is no greeting.")

    await harness.start()
    repo = harness.github.create_repository()
    for title in ("Hello", "Bye", "So long"):
        repo.open_issue(title)
    await harness.settle()
    assert "3 received, 1 processed, 2 ignored" in (await visitor().sign_in(None)).says


async def test_a_dead_letter_is_replayed_and_an_expired_delivery_says_so(harness, visitor):
    router, broken = Router(), [True]

    @router.on("issues.opened")
    async def greet(ctx):
        assert not broken, "<i>out of greetings</i>"

    harness.routers["greeter"] = router
    await enable_sign_in(harness, AUTODEV_JOB_ATTEMPTS="1")
    harness.github.create_repository().open_issue("Hello")
    await harness.settle()
    await (person := visitor()).sign_in()
    letters = await person.get("/dead-letters")
    assert "<i>out of greetings</i>" in letters.says
    assert "1 received, 0 processed" in await person.reads("/")
    broken.clear()
    await person.submit("/dead-letters", re.search(r"/dead-letters/\d+/replay", letters.markup)[0])
    await harness.settle()
    assert "No dead letters" in await person.reads("/dead-letters")
    assert "1 received, 1 processed" in await person.reads("/")
    await harness.service.database.write(lambda db: db.execute(schema.deliveries.update().values(body=b"")))
    assert "The payload has expired" in await person.reads(re.search(r'/deliveries/[^"]+', letters.markup)[0])
    for path in (
        "/tasks?before=nan",
        "/tasks?state=asleep",
        "/deliveries?before=x",
        "/tasks?q=" + "+".join("abcdefghijklm"),
    ):
        assert (await person.get(path)).status == 400
    for who, signed_in in ((person, True), (visitor(), False)):
        lost = await who.get("/taks/1")
        assert (lost.status, "no page at this address" in lost.says, "Sign out" in lost.says) == (404, True, signed_in)
    for method, path in (("POST", "/webhook"), ("GET", "/api/taks")):
        assert ((lost := await person.send(method, path)).status, lost.content_type) == (404, "text/plain")


async def add_tasks(service, titles):
    def insert(db):
        for number, title in enumerate(titles):
            times = dict.fromkeys(("created_at", "started_at", "changed_at"), service.clock.now() - 5000 + number)
            row = {"id": f"t{number}", "kind": "gone", "subject": f"s{number}", "state": "FAILED", "reason": ""}
            db.execute(schema.tasks.insert().values(run=1, epoch=1, authorised_by="x", data={}, **row, **times))
            event = {"task_id": row["id"], "run": 1, "at": times["created_at"], "state": "NEW", "details": {}}
            db.execute(schema.events.insert().values(summary=title, **event))

    await service.database.write(insert)


async def test_paging_reaches_every_match_and_two_nodes_count_nothing_twice(harness, visitor):
    await harness.start()
    titles = ["red blue"] * 30 + ["red", "blue"] * (search.REACH + 50)
    await add_tasks(harness.service, titles)
    await asyncio.gather(*(rollup.roll_up_figures(harness.service) for _ in range(2)))
    assert charts.total_of(await harness.service.database.read(figures.by_day, Scope(), 0))["started"] == len(titles)
    await (admin := visitor()).sign_in(None)
    found, link = [], ["", "/tasks?q=red+blue"]
    while link:
        markup = (await admin.get(link[1].replace("&amp;", "&"))).markup
        found += re.findall(r'id="task-(\w+)"', markup)
        link = re.search(r'rel="next" href="([^"]+)"', markup)
    assert found == [f"t{number}" for number in reversed(range(30))]
    assert "gone t0" in await admin.reads("/tasks/t0")  # Its plugin is not loaded.


@needs_feature("jobs")
async def test_an_upload_stays_its_senders_with_the_work_that_was_left(world, person):
    gate, form = Gate(), aiohttp.FormData({"task": "Fix the greeting", "csrf": await person.csrf()})
    world.model.script(CODER, write("half done\n"), gate, done())
    form.add_field("file", zipped(FILES), filename="project.zip")
    here = (await person.send("POST", "/jobs/upload", data=form)).url.path
    await gate.reached.wait()
    await person.submit(here, f"{here}/cancel")
    gate.release()
    await world.settle()

    assert (await Api(world.harness).post(f"/api{here}/retry")).body["task"]["authorised_by"] == "the operator"
    await world.settle()
    assert re.search("Left in the checkout of run 1 .*half done", await person.reads(f"{here}/changes"))
