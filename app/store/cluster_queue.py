"""Hands jobs to the nodes of a cluster through procrastinate.

An entry there says "run what is due for this key"; the job's own row says what that is. Entries are few: one is made
only for a free slot, and deleted when its job ends.
"""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from procrastinate import BaseConnector
from procrastinate.jobs import Job as Entry
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager
from psycopg.rows import dict_row

from autodev.app.core.errors import SetupError
from autodev.app.core.lease import TakenOver
from autodev.app.store import jobs
from autodev.app.store.jobs import Job, Lane, Turns
from autodev.app.store.locks import lock
from autodev.app.store.postgres import in_one_message

TASK = "autodev.run"

# procrastinate does not record which of its migrations have run, so a comment on a table of ours does.
_APPLIED = sa.text("SELECT obj_description(to_regclass('alembic_version'), 'pg_class')")
# The last that the first release ran, which left no such comment.
_FIRST_APPLIED = "03.04.00_50_post_add_retry_failed_job_procedure.sql"


class _Borrowed(BaseConnector):
    """Runs procrastinate's reads on a connection of ours, and so in its transaction."""

    def __init__(self, db: sa.Connection) -> None:
        self._db = db

    def get_sync_connector(self) -> BaseConnector:
        return self

    def execute_query_all(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        return [dict(row) for row in self._db.exec_driver_sql(query, arguments).mappings()]

    def execute_query_one(self, query: str, **arguments: Any) -> dict[str, Any]:
        return self.execute_query_all(query, **arguments)[0]


class _DryRun(_Borrowed):
    """Answers as procrastinate's write would, and undoes it in the same message."""

    async def execute_query_all_async(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        statements = [("SAVEPOINT dry_run", {}), (query, arguments), ("ROLLBACK TO dry_run", {})]
        return in_one_message(self._db, statements, dict_row)[1]


def entries(db: sa.Connection, entry_id: int | None = None) -> list[Entry]:
    return JobManager(_Borrowed(db)).list_jobs(id=entry_id)


def fence(entry: Entry, db: sa.Connection) -> None:
    """Raise if the entry is gone, which is how a takeover shuts out the node that had it."""
    lock(db, f"job:{entry.lock}", shared=True)
    if not entries(db, entry.id):
        raise TakenOver(entry.id)


def take_up(db: sa.Connection, key: str, now: float) -> Job | None:
    """What is due for a key, once a node that had it before has ended the writes that passed its `fence`."""
    lock(db, f"job:{key}")
    return jobs.due_for(db, key, now)


def unclaimed(found: list[Entry]) -> list[Entry]:
    """The entries that a worker can claim. If two nodes offered a key at once, the second entry waits for the first."""
    running = {entry.lock for entry in found if entry.status != "todo"}
    return [entry for entry in found if entry.lock not in running]


def survey(
    db: sa.Connection, worker: int, slots: Mapping[Lane, int], turns: Mapping[Lane, Turns], now: float
) -> tuple[list[Entry], list[tuple[Lane, Job]], float | None]:
    """All entries, the jobs whose turn it is for a worker's free slots, and when the next falls due. Only reads."""
    found = entries(db)
    taken = [entry.queue for entry in (*unclaimed(found), *(each for each in found if each.worker_id == worker))]
    room = {lane: max(count - taken.count(lane), 0) for lane, count in slots.items()}
    return found, *jobs.hand_out(db, room, [entry.lock for entry in found if entry.lock], turns, now)


def new_entry(lane: Lane, job: Job, now: float) -> Entry:
    return Entry(queue=lane.value, lock=job.key, queueing_lock=job.key, task_name=TASK, task_kwargs={"now": now})


def any_worker(db: sa.Connection, lease_seconds: float) -> bool:
    """Whether a worker is alive. Needs a transaction: the only call that lists workers is the one that removes them."""
    manager = JobManager(_DryRun(db))
    dead, everyone = (set(asyncio.run(manager.prune_stalled_workers(age))) for age in (lease_seconds, -lease_seconds))
    return bool(everyone - dead)


def install(db: sa.Connection, *, first: bool) -> None:
    """Create or upgrade procrastinate's tables. `first` says that AutoDev has not used the database before."""
    migrations = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    if not first:
        applied = db.scalar(_APPLIED) or _FIRST_APPLIED
        scripts = [path.read_text("utf-8") for path in migrations if path.name > applied]
    elif JobManager(_Borrowed(db)).check_connection():
        raise SetupError("Another program keeps procrastinate's tables in this database. Give AutoDev its own.")
    else:
        scripts = [SchemaManager.get_schema()]
    if scripts:
        for script in (*scripts, f"COMMENT ON TABLE alembic_version IS '{migrations[-1].name}'"):
            db.exec_driver_sql(script, execution_options={"no_parameters": True})
