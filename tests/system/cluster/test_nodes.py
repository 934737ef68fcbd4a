"""Several nodes on one PostgreSQL database, in one process."""

import asyncio
import contextlib
import itertools
from collections import Counter

import aiohttp
import pytest
from procrastinate.manager import JobManager

from autodev.app import Router
from autodev.app.core.errors import RetryLater, SetupError, Superseded
from autodev.app.core.spending import Charge
from autodev.app.core.task import Outcome, Progress, RepositoryRef, State, Subject
from autodev.app.framework.schedules import PeriodicJob
from autodev.app.framework.service import node_of
from autodev.app.service import open_service
from autodev.app.web.server import open_worker
from support.chores import DONE, chores, eventually, start_chore

pytestmark = pytest.mark.needs_tools


async def joined(service):
    async def has_company():
        return not await service.dispatcher.is_alone()

    await eventually(has_company)
    return service


async def test_nodes_that_start_together_share_the_work_and_run_each_step_once(node):
    ran, all_busy = [], asyncio.Event()

    async def step(step):
        ran.append((node_of(step.service), step.task.id))
        if len(ran) == 6:
            all_busy.set()
        await all_busy.wait()
        return DONE

    roles = (False, True, True, True)
    web, *workers = await asyncio.gather(*(node(chores(step), work=data, AUTODEV_CONCURRENCY="2") for data in roles))
    started = [await start_chore(web, number=number) for number in range(1, 21)]
    await workers[0].dispatcher.drained()
    assert Counter(service for service, _ in ran[:6]) == dict.fromkeys(workers, 2)
    assert sorted(task_id for _, task_id in ran) == sorted(task.id for task in started)


async def test_a_small_installation_does_not_wait_behind_a_large_one(node):
    order = []

    async def step(step):
        order.append(step.task.subject.repository.installation_id)
        return DONE

    web = await node(chores(step), work=False)
    for installation, count in ((1, 30), (2, 2)):
        for number in range(1, count + 1):
            await start_chore(web, installation, installation, number)
    workers = await asyncio.gather(*(node(chores(step), AUTODEV_CONCURRENCY="1") for _ in range(2)))
    await workers[0].dispatcher.drained()
    assert (len(order), order[:8].count(2)) == (32, 2)


async def test_a_timer_outlives_the_node_that_set_it_and_a_schedule_runs_once(node, harness):
    runs, ticks = [], []

    async def step(step):
        runs.append(node_of(step.service))
        return DONE if step.task.data else Outcome(State.RUNNING, Progress({"waited": True}), wait=500)

    async def tick(service):
        ticks.append(service)

    router = chores(step)
    router.supply(PeriodicJob(tick, lambda _: 400))
    first = await joined(await node(router))
    await start_chore(first)
    await first.dispatcher.drained()
    second, _third = await node(router), await node(router)
    await first.stop()
    await second.dispatcher.drained()
    assert (runs, ticks) == ([first], [first])
    harness.clock.advance(501)
    await second.dispatcher.drained()
    assert (len(runs), len(ticks)) == (2, 2)


async def test_a_node_that_stops_hands_its_step_over_at_once(node):
    steps = asyncio.Queue()

    async def step(step):
        await step.checkpoint(Progress({"begun": step.task.data.get("begun", 0) + 1}))
        steps.put_nowait(step)
        await asyncio.Future()

    old = await node(chores(step), AUTODEV_LEASE_SECONDS="3600")
    await start_chore(old)
    await steps.get()
    new = await node(chores(step), AUTODEV_LEASE_SECONDS="3600")
    await old.stop()
    resumed = await steps.get()
    assert (node_of(resumed.service), resumed.task.data) == (new, {"begun": 1})


async def test_a_budget_holds_across_nodes(node):
    nodes = [await node(work=False) for _ in range(3)]
    calls = (
        service.storage(f"task-{n}").reserve(Charge("coder", "model", 1), {"day": 10})
        for n in range(10)
        for service in nodes
    )
    assert sum(isinstance(answer, int) for answer in await asyncio.gather(*calls)) == 10


async def test_writes_to_github_are_paced_across_nodes(node, harness):
    repo = harness.github.create_repository()
    issue = repo.open_issue("Busy")
    pace = {"AUTODEV_WRITES_PER_MINUTE": "10", "AUTODEV_WRITE_SPACING_SECONDS": "0.2"}
    nodes = [await node(work=False, **pace) for _ in range(2)]
    ref = await nodes[0].github.named("acme/project")
    began = harness.clock.now()
    comments = [each.github.repository(ref).comments for each in nodes] * 8
    writes = (each.once(issue.number, str(n), "Hello") for n, each in enumerate(comments))
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert Counter(map(type, results)) == {int: 10, RetryLater: 6}
    times = [request.at for request in harness.github.requests if request.is_write]
    assert [at >= began + 0.2 * n - 0.01 for n, at in enumerate(times)] == [True] * 10


async def test_a_refusal_that_one_node_meets_holds_back_and_slows_the_writes_of_all(node, harness):
    issue = harness.github.create_repository().open_issue("Busy")
    nodes = [await node(work=False) for _ in range(2)]
    ref = await nodes[0].github.named("acme/project")
    refused, other = (each.github.repository(ref).issues for each in nodes)
    harness.github.throttle("POST", "/labels")
    for issues in (refused, other):
        with pytest.raises(RetryLater):
            await issues.add_label(issue.number, "early")
    harness.clock.advance(61)
    began = harness.clock.now()
    for name in ("one", "two"):
        await other.add_label(issue.number, name)
    assert [write.status for write in harness.github.writes] == [403, 200, 200]
    assert harness.github.writes[-1].at >= began + 1


async def test_a_node_that_was_thought_dead_writes_nothing_more_and_works_again(node, harness, postgres, postgres_url):
    issue = harness.github.create_repository().open_issue("Once")
    router, turns, thaw, ends = Router(), itertools.count(), asyncio.Event(), asyncio.Queue()
    frozen = asyncio.Event()

    @router.on("autodev.cue")
    async def greet(ctx):
        if next(turns) == 0:
            frozen.set()
            await thaw.wait()
        repo = ctx.service.github.repository(ref)
        writes = (
            ctx.service.storage("test").put("by", id(node_of(ctx.service))),
            repo.issues.add_label(issue.number, "x"),
        )
        ends.put_nowait(await asyncio.gather(*writes, return_exceptions=True))

    slow = await node(router, AUTODEV_LEASE_SECONDS="3600")
    ref = await slow.github.named("acme/project")
    await slow.announce("cue", "1", {})
    await frozen.wait()
    slow.dispatcher._slots = dict.fromkeys(slots := slow.dispatcher._slots, 0)  # Frozen, it would ask for no work.
    postgres.sql("UPDATE procrastinate_workers SET last_heartbeat = now() - interval '1 minute'", postgres_url)
    other = await node(router, AUTODEV_LEASE_SECONDS="6")
    assert await ends.get() == [None, None]
    slow.dispatcher._slots = slots
    thaw.set()
    assert [isinstance(end, Superseded) for end in await ends.get()] == [True, True]
    assert await slow.storage("test").get("by") == id(other)
    assert sum(request.is_write for request in harness.github.requests) == 1

    await other.stop()
    await slow.announce("cue", "2", {})
    assert await ends.get() == [None, None]


async def test_a_write_that_lands_after_its_successors_is_repaired(node, harness, postgres, postgres_url):
    issue = harness.github.create_repository().open_issue("Once")
    sent, lands = asyncio.Event(), asyncio.Event()

    async def delay_the_first_comment(exchange):
        if exchange.matches("POST", "/comments$") and not sent.is_set():
            sent.set()
            await lands.wait()

    async def publish(publication):
        comments = publication.service.github.repository(ref).comments
        await publication.show("comment", 1, lambda known: comments.keep(issue.number, "key", "Hello", known))

    async def step(_):
        return DONE

    harness.github.before.append(delay_the_first_comment)
    slow = await node(chores(step, publish), AUTODEV_LEASE_SECONDS="3600")
    ref: RepositoryRef = await slow.github.named("acme/project")
    await slow.tasks.start("chore", Subject.issue(ref, issue.number), {}, by="maintainer", cause="label")
    await sent.wait()
    slow.dispatcher._slots = dict.fromkeys(slow.dispatcher._slots, 0)
    postgres.sql("UPDATE procrastinate_workers SET last_heartbeat = now() - interval '1 minute'", postgres_url)
    other = await node(chores(step, publish), AUTODEV_LEASE_SECONDS="6")
    await eventually(lambda: issue.comments)
    await other.dispatcher.drained()
    lands.set()
    await eventually(lambda: any(request.method == "DELETE" and request.status for request in harness.github.requests))
    assert len(issue.comments) == 1


async def test_a_workers_port_serves_health_and_nothing_private(postgres_url, harness):
    environ = harness.environ | {"AUTODEV_DATABASE_URL": postgres_url}
    token = {"Authorization": f"Bearer {environ['AUTODEV_ADMIN_TOKEN']}"}
    async with open_worker(environ, {}, harness.clock, listen=True) as url, aiohttp.ClientSession(url) as session:
        paths = ("/api/health", "/api/health/ready", "/api/tasks")
        assert [(await session.get(path, headers=token)).status for path in paths] == [200, 200, 404]


@pytest.mark.parametrize("call", ["register_worker", "update_heartbeat", "get_stalled_jobs"])
async def test_a_node_stops_even_if_a_cancellation_gets_lost(node, monkeypatch, call):
    original, entered = getattr(JobManager, call), asyncio.Event()

    async def call_after_losing_one(*arguments, **options):
        with contextlib.suppress(asyncio.CancelledError):
            entered.set()
            await asyncio.Event().wait()
        return await original(*arguments, **options)

    monkeypatch.setattr(JobManager, call, call_after_losing_one)
    service = await node(AUTODEV_LEASE_SECONDS="1")
    await entered.wait()
    await service.stop()
    assert not service.dispatcher.serving


async def test_split_roles_need_postgresql(harness):
    with pytest.raises(SetupError, match="need PostgreSQL"):
        async with open_service(harness.environ, {}, clock=harness.clock, work=False):
            pass


async def test_a_node_goes_on_looking_for_dead_workers_after_any_error(node, monkeypatch):
    looks = []

    async def fail(*_arguments, **_options):
        looks.append(True)
        raise RuntimeError("No connector's error")

    monkeypatch.setattr(JobManager, "get_stalled_jobs", fail)
    looking = await node(Router(), AUTODEV_LEASE_SECONDS="1")
    await eventually(lambda: len(looks) > 1)
    assert looking.dispatcher.serving
