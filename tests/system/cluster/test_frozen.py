"""A node that freezes in a transaction holds up its own task, and no other."""

import asyncio
import os
import random
import signal
import sys

import pytest
import sqlalchemy as sa

from autodev.app.core.task import Progress, RepositoryRef
from autodev.app.store import cluster_queue, figures, ledger, schema, sessions, tasks
from autodev.app.store import postgres as backend
from autodev.app.store.database import insert_new
from support.chores import DONE, chores, eventually, start_chore
from support.races import everyday_work, frozen, start, storage, waits

pytestmark = pytest.mark.needs_tools

IN_TRANSACTION = "SELECT pid FROM pg_stat_activity WHERE state = 'idle in transaction' AND datname = current_database()"


@pytest.fixture(autouse=True)
def _never_cut_off(monkeypatch):
    """So that work which gets done has not merely outlasted the frozen node."""
    for name in ("_BEGIN", "_EVICT"):
        monkeypatch.setattr(backend, name, getattr(backend, name).replace(f"'{backend.SILENT_SECONDS}s'", "'1h'"))


async def test_wherever_it_freezes_in_its_tasks_work(race):
    async for _ in race:
        await storage(race.first, "pace").put("2", 0)
        await race.first.write(sessions.add, sessions.Session("old", None, "", {}, checked_at=0, expires_at=1))
        assert await race.run(everyday_work(race.first, 1), everyday_work(race.second, 2)) == [None, None]
        assert await race.first.read(ledger.totals, ["day"]) == {"day": 1}
    assert race.waited == 0


@pytest.mark.parametrize("work", ["rename", "roll-up", "count the workers"])
async def test_wherever_it_freezes_in_its_upkeep(race, work):
    async def step(task):
        await race.second.write(tasks.checkpoint, task, Progress({}), 0)
        await everyday_work(race.second, 2)

    async for _ in race:
        task = await start(race.first)
        events = await race.first.read(lambda db: db.scalars(sa.select(schema.events.c.id)).all())
        upkeep = {
            "rename": (tasks.relocate, RepositoryRef(1, 1, "acme/y")),
            "roll-up": (figures.store, events, figures.Tally(), []),
            "count the workers": (cluster_queue.any_worker, 30),
        }
        assert not any(await race.run(race.first.write(*upkeep[work]), step(task)))
    assert race.waited == 0


async def test_a_process_that_is_stopped_at_any_moment(race, postgres, postgres_url):
    program = "import asyncio, sys, support.races; asyncio.run(support.races.work_for_ever(sys.argv[1]))"
    environ = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    node = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, postgres_url, env=environ, stdout=asyncio.subprocess.PIPE
    )
    chance, caught, number = random.Random(1), 0, 0
    try:
        assert await node.stdout.readline()
        while caught < 25:
            await asyncio.sleep(chance.uniform(0, 0.03))
            node.send_signal(signal.SIGSTOP)
            work = asyncio.create_task(everyday_work(race.second, number := number + 1))
            assert not await waits(race.second, work)
            await work
            caught += len(postgres.sql(IN_TRANSACTION, postgres_url))
            node.send_signal(signal.SIGCONT)
            assert node.returncode is None
    finally:
        node.kill()
        await node.wait()


async def test_writes_that_wait_for_it_do_not_use_up_another_nodes_threads(race):
    task = await start(race.first)
    async with frozen(race.first, race.first.write(tasks.claim, task.id), after=2):
        messages = [race.second.write(tasks.send_message, task, str(cause), {}, 0) for cause in range(8)]
        waiting = list(map(asyncio.create_task, messages))
        await everyday_work(race.second, 2)
        assert not any(message.done() for message in waiting)
    await asyncio.gather(*waiting)
    assert len(await race.second.read(tasks.unread, task.id)) == 8


async def test_a_write_that_waits_for_it_leaves_its_batch(race):
    def add(db, names):
        return [insert_new(db, schema.totals, name=name, amount=0) for name in names]

    async with frozen(race.first, race.first.write_among(add, "same"), after=2):
        same, beside = (asyncio.create_task(race.second.write_among(add, name)) for name in ("same", "beside"))
        assert (await beside, await race.second.write_among(add, "later"), same.done()) == (True, True, False)
    assert await same is False


async def test_other_nodes_go_on_handing_out_jobs(node):
    done = []

    async def step(step):
        done.append(step.task.subject.number)
        return DONE

    web = await node(chores(step), work=False)
    first = await start_chore(web, number=1)
    worker = await node(chores(step), AUTODEV_CONCURRENCY="2")
    await worker.dispatcher.drained()
    async with frozen(web.database, web.database.write(tasks.claim, first.id), after=2):
        await worker.tasks.wake([first])
        for number in range(2, 6):
            await start_chore(worker, number=number)
        await eventually(lambda: len(done) == 5)
