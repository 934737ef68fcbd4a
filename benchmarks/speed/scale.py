"""One step with 100,000 stored tasks, 10,000 of them waiting, in 1,000 installations, beside the same with 100."""

import asyncio
import contextlib
import statistics
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from autodev.app.store import jobs, schema, tasks
from autodev.app.store.database import Database
from autodev.app.store.opening import open_database
from autodev.app.testing.github import Pull
from support.postgres import running_postgres
from support.world import create_repository, script_defaults

from . import workload
from .rig import Figure, Node, open_rig, rest

SMALL, LARGE = 100, 100_000
STEPS, IDLE_SECONDS = 100, 120
DAY = 86_400
COPIED = (schema.tasks, schema.runs, schema.links, schema.events, schema.records, schema.ledger, schema.jobs)


def multiply(db: sa.Connection, count: int, now: float) -> None:
    """Copies of the one task, spread over 20 days. A tenth wait for a person, each with its timer."""
    [task] = tasks.select(db)
    first = sa.select(sa.literal(1, sa.Integer).label("n")).cte(recursive=True)
    numbers = first.union_all(sa.select(first.c.n + 1).where(first.c.n < count - 1))
    n = numbers.c.n
    suffix, waits, repository = "-" + sa.cast(n, sa.Text), n % 10 == 0, n // 10 % (count // 10) + 1
    changed = {
        "installation_id": repository % (count // 100) + 1,
        "repository_id": repository,
        "repository": "other/" + sa.cast(repository, sa.Text),
        "due_at": now + 3600 + n * (DAY / count),
        "counted": sa.literal(1),
    }
    for table in COPIED:
        owner = next(table.c[name] for name in ("task_id", "owner", "name", "id") if name in table.c)
        moved = {}
        for name, column in table.c.items():
            if column is owner or name in ("subject", "key", "cause") or column is schema.links.c.name:
                moved[name] = column + suffix
            elif column is schema.tasks.c.state:
                moved[name] = sa.case((waits, column), else_="COMPLETED")
            elif name in changed:
                moved[name] = changed[name]
            elif name != "id":
                moved[name] = column - DAY - n * (20 * DAY / count) if name.endswith("at") else column
        query = sa.select(*moved.values()).join_from(table, numbers, waits if table is schema.jobs else sa.true())
        db.execute(table.insert().from_select(list(moved), query.where(owner == task.id)))


@dataclass(frozen=True)
class Subject:
    node: Node
    database: Database
    pull: Pull
    task_id: str

    def _progress(self, db: sa.Connection) -> tuple[int, bool]:
        due = jobs.next_due_at(db)
        epoch = db.scalar(sa.select(schema.tasks.c.epoch).where(schema.tasks.c.id == self.task_id))
        return epoch, min(due.values()) > time.time()

    async def step(self) -> float:
        """From a commit status's webhook until the task has looked at its pull request and nothing is due."""
        before, _ = await self.database.read(self._progress)
        began = time.perf_counter()
        self.pull.repo.add_status(self.pull.head_sha, "coverage", "success")
        while (seen := await self.database.read(self._progress)) < (before + 1, True) or not seen[1]:
            await asyncio.sleep(0.002)
        return 1000 * (time.perf_counter() - began)


@contextlib.asynccontextmanager
async def stocked(folder: Path, count: int, url: str) -> AsyncIterator[Subject]:
    async with open_rig(folder) as rig, rig.serving(AUTODEV_DATABASE_URL=url) as node:
        script_defaults(rig.model)
        repo = create_repository(rig.github, ci=False)
        await workload.finished(workload.start([repo], 1), node)
        await rest(node)
        async with open_database(url or folder / "data/autodev.db", attach=True) as database:
            [task] = await database.read(tasks.select)
            node.process.suspend()  # Or its writes would give up on this long one.
            try:
                await database.write(multiply, count, time.time())
                if url:  # Autovacuum would have.
                    await database.write(lambda db: db.exec_driver_sql("ANALYZE"))
            finally:
                node.process.resume()
            yield Subject(node, database, repo.pulls[-1], task.id)


async def compare(folder: Path, name: str, urls: list[str]) -> list[Figure]:
    async with stocked(folder / "small", SMALL, urls[0]) as small, stocked(folder / "large", LARGE, urls[1]) as large:
        await asyncio.sleep(60)  # Every schedule gets to catch up with the copies.
        await rest(large.node)
        cpu = large.node.cpu_seconds()
        await asyncio.sleep(IDLE_SECONDS)
        idle, cpu = (large.node.cpu_seconds() - cpu) / IDLE_SECONDS, large.node.cpu_seconds()
        rounds = [(await small.step(), await large.step()) for _ in range(STEPS)]
        cpu = (large.node.cpu_seconds() - cpu) / STEPS
        asked = len(large.pull.repo.github.requests)
        await large.step()
        requests = len(large.pull.repo.github.requests) - asked
    few, many = map(statistics.median, zip(*rounds, strict=True))
    return [
        Figure(f"{name}: a step among {SMALL} tasks", few, "ms"),
        Figure(f"  among {LARGE:,}", many, "ms"),
        Figure("  ratio", many / few, "x", most=1.5),
        Figure("  its CPU time in the service", 1000 * cpu, "ms"),
        Figure("  its requests to GitHub", requests),
        Figure("  idle, with no timer due", 100 * idle, "%", most=2),
    ]


async def measure(folder: Path) -> list[Figure]:
    figures = await compare(folder / "sqlite", "SQLite", ["", ""])
    with running_postgres() as postgres, postgres.database() as small, postgres.database() as large:
        return figures + await compare(folder / "postgres", "PostgreSQL", [small, large])
