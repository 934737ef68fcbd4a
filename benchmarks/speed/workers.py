"""Tasks an hour on PostgreSQL with one worker and with four. Each has two slots, and a model turn takes a second."""

import asyncio
import contextlib
import statistics
import time
from pathlib import Path

import psycopg

from support.postgres import Postgres, running_postgres

from . import workload
from .rig import AUTODEV, Figure, open_rig, running, until

SLOTS, TASKS_PER_SLOT = 2, 3
LOCK_HELD = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted"


async def measure(folder: Path) -> list[Figure]:
    with running_postgres() as postgres:
        postgres.stop("fast")
        postgres.start("fsync=on")
        one, four = [await _with_workers(count, postgres, folder / str(count)) for count in (1, 4)]
    return [
        Figure("one worker", one[0], "/h"),
        Figure("four workers", four[0], "/h"),
        Figure("ratio", four[0] / one[0], "x", least=3.5),
        Figure("the writers' lock is held, with four", 100 * four[1], "%"),
    ]


async def _with_workers(count: int, postgres: Postgres, folder: Path) -> tuple[float, float]:
    """Tasks an hour, and the share of the time for which the database's one writer was busy."""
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
        rig.model.seconds_a_turn, began = 1, time.perf_counter()
        issues, samples = workload.start(repos, count * SLOTS * TASKS_PER_SLOT), []
        with psycopg.connect(url, autocommit=True) as db:
            while not all(map(workload.is_handed_over, issues)):
                samples.append(db.execute(LOCK_HELD).fetchone()[0])
                await asyncio.sleep(0.02)
        return 3600 * len(issues) / (time.perf_counter() - began), statistics.mean(samples)
