"""Tasks an hour on PostgreSQL with one worker, four and sixteen. Each has one slot, and a model turn takes 6 seconds.

A task then lasts minutes, so none is waited for. The first ones are hurried to points spread evenly over a task, and
work is counted in turns, over a time in which the slots together pass through every part of a task equally often.
"""

import asyncio
import contextlib
import re
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import psutil

from autodev.app.store.postgres import LOCK_WAIT_MILLISECONDS
from autodev.app.testing.github import Issue, Repository
from autodev.app.testing.model import ModelRequest
from support.postgres import Postgres, running_postgres

from . import workload
from .rig import AUTODEV, Figure, Node, open_rig, running, until

SECONDS_A_TURN = 6.0
# For each number of workers, how many turns' time it is watched for.
WATCHED = {1: 20, 4: 10, 16: 15}
# The server logs each wait for a lock that lasts over a millisecond.
SETTINGS = ("fsync=on", "max_connections=200", "log_lock_waits=on", "deadlock_timeout=1ms")


class Run(NamedTuple):
    tasks_an_hour: float
    lock_milliseconds_a_task: float
    machine_busy: float


class Turns:
    """Paces the model. Each of the first tasks runs at full speed to its own starting line, and waits there."""

    def __init__(self, slots: int) -> None:
        self.slots, self.at_the_line, self.go = slots, 0, asyncio.Event()
        self._asked = Counter[str]()
        self._began: list[float] = []

    async def think(self, request: ModelRequest) -> None:
        task = re.search(r"report \d+", request.opening)[0]
        self._asked[task] += 1
        if not self.go.is_set():
            line, part = divmod(workload.TURNS * (list(self._asked).index(task) + 0.5) / self.slots, 1)
            if self._asked[task] <= line:
                return
            self.at_the_line += 1
            await self.go.wait()
        else:
            part = 0
        self._began.append(time.perf_counter() - part * SECONDS_A_TURN)
        await asyncio.sleep((1 - part) * SECONDS_A_TURN)

    def done(self) -> float:
        """How many so far. One that is under way counts in part."""
        return sum(min((time.perf_counter() - began) / SECONDS_A_TURN, 1) for began in self._began)


async def measure(folder: Path) -> list[Figure]:
    with running_postgres(*SETTINGS) as postgres:
        runs = {count: await _with_workers(count, postgres, folder / str(count)) for count in WATCHED}
    figures = []
    for (count, run), least in zip(runs.items(), (None, 3.6, 13), strict=True):
        figures.append(Figure(f"{count} working", run.tasks_an_hour, "/h"))
        if least:
            figures.append(Figure("  against one", run.tasks_an_hour / runs[1].tasks_an_hour, "x", least=least))
        figures.append(Figure("  waiting for locks, for each task", run.lock_milliseconds_a_task, "ms"))
        figures.append(Figure("  the machine's cores are busy", run.machine_busy, "%"))
    return figures


async def _with_workers(count: int, postgres: Postgres, folder: Path) -> Run:
    async with contextlib.AsyncExitStack() as stack:
        rig, url = await stack.enter_async_context(open_rig(folder)), stack.enter_context(postgres.database())
        settings = {"AUTODEV_DATABASE_URL": url, "AUTODEV_CONCURRENCY": "1"}
        web, workers = await stack.enter_async_context(rig.serving("--no-worker", **settings)), []
        for number in range(count):
            environ = rig.environ | settings | {"AUTODEV_DATA_DIR": str(folder / f"worker-{number}")}
            workers.append(
                await stack.enter_async_context(running([AUTODEV, "worker"], environ, folder / f"{number}.log"))
            )
        for worker in workers:
            await until(lambda worker=worker: worker.logged("working"), worker)
        stack.callback(_stop, workers)
        workload.script(rig)
        turns = Turns(count)
        rig.model.think = turns.think
        repos = workload.repositories(rig, 1)
        issues = workload.start(repos, count)  # On the way, each worker makes its mirror and index.
        await until(lambda: turns.at_the_line == count, web, seconds=600)
        turns.go.set()
        return await _watch(turns, postgres, repos, issues)


def _stop(workers: list[Node]) -> None:
    """All at once, or each would take up the work of the one before."""
    for worker in workers:
        with contextlib.suppress(psutil.NoSuchProcess):
            worker.process.terminate()


async def _watch(turns: Turns, postgres: Postgres, repos: list[Repository], issues: list[Issue]) -> Run:
    await asyncio.sleep(0.1)  # The waiting turns begin.
    waited, done, began = _lock_milliseconds(postgres), turns.done(), time.perf_counter()
    psutil.cpu_percent()
    while time.perf_counter() - began < WATCHED[turns.slots] * SECONDS_A_TURN:
        issues = [issue for issue in issues if not workload.is_handed_over(issue)]
        # A little more work than there are slots, so that none stands idle.
        issues += workload.start(repos, turns.slots + 1 + turns.slots // 8 - len(issues))
        await asyncio.sleep(0.5)
    tasks, seconds = (turns.done() - done) / workload.TURNS, time.perf_counter() - began
    return Run(3600 * tasks / seconds, (_lock_milliseconds(postgres) - waited) / tasks, psutil.cpu_percent())


def _lock_milliseconds(postgres: Postgres) -> float:
    """The waits so far: those that ended with the lock, and those after which the write began again."""
    log = (postgres.folder / "log").read_text()
    acquired = re.findall(r"acquired \w+ on .* after ([\d.]+) ms", log)
    return sum(map(float, acquired)) + log.count("due to lock timeout") * LOCK_WAIT_MILLISECONDS
