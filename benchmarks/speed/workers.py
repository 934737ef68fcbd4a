"""Tasks an hour on PostgreSQL with one worker and with four. Each has two slots, and a model turn takes a second."""

import asyncio
import contextlib
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import psycopg

from support.postgres import Postgres, running_postgres

from . import workload
from .rig import AUTODEV, Figure, Rig, open_rig, running, until

SLOTS, SETTLING_SECONDS, SECONDS = 2, 30, 100
LOCK_HELD = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted"


class Run(NamedTuple):
    tasks_an_hour: float
    lock_held: float
    machine_busy: float


async def measure(folder: Path) -> list[Figure]:
    with running_postgres("fsync=on") as postgres:
        one, four = [await _with_workers(count, postgres, folder / str(count)) for count in (1, 4)]
    return [
        Figure("one worker", one.tasks_an_hour, "/h"),
        Figure("four workers", four.tasks_an_hour, "/h"),
        Figure("ratio", four.tasks_an_hour / one.tasks_an_hour, "x", least=3.5),
        Figure("the writers' lock is held, with one", one.lock_held, "%"),
        Figure("  with four", four.lock_held, "%"),
        Figure("the machine's cores are busy, with one", one.machine_busy, "%"),
        Figure("  with four", four.machine_busy, "%"),
    ]


async def _with_workers(count: int, postgres: Postgres, folder: Path) -> Run:
    async with contextlib.AsyncExitStack() as stack:
        rig, url = await stack.enter_async_context(open_rig(folder)), stack.enter_context(postgres.database())
        settings = {"AUTODEV_DATABASE_URL": url, "AUTODEV_CONCURRENCY": str(SLOTS)}
        web = await stack.enter_async_context(rig.serving("--no-worker", **settings))
        for number in range(count):
            environ = rig.environ | settings | {"AUTODEV_DATA_DIR": str(folder / f"worker-{number}")}
            worker = await stack.enter_async_context(running([AUTODEV, "worker"], environ, folder / f"{number}.log"))
            await until(lambda worker=worker: worker.logged("working"), worker)
        workload.script(rig)
        repos = workload.repositories(rig, 2)
        await workload.finished(workload.start(repos, count * SLOTS), web)  # Mirrors and indexes are made once.
        rig.model.seconds_a_turn = 1
        issues = await workload.keep_busy(repos, [], count * SLOTS, SETTLING_SECONDS)
        working = asyncio.create_task(workload.keep_busy(repos, issues, count * SLOTS, SECONDS))
        run = await _watch(rig, url, working)
        rig.model.seconds_a_turn = 0
        await workload.finished(await working, web)
        return run


async def _watch(rig: Rig, url: str, working: asyncio.Task) -> Run:
    """Tasks are counted by their turns, so that one which is half done at either end counts as a half."""
    with psycopg.connect(url, autocommit=True) as db:
        asked, began, held = len(rig.model.requests), time.perf_counter(), []
        psutil.cpu_percent()
        while not (await asyncio.wait([working], timeout=0.1))[0]:
            held.append(db.execute(LOCK_HELD).fetchone()[0])
    tasks = (len(rig.model.requests) - asked) / workload.TURNS
    return Run(3600 * tasks / (time.perf_counter() - began), 100 * statistics.mean(held), psutil.cpu_percent())
