"""Hands jobs to the nodes of a cluster through procrastinate.

An entry there says "run what is due for this key"; the job's own row says what that is. Entries are few: one is made
only for a free slot, and deleted when its job ends.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from procrastinate import BaseConnector, SyncPsycopgConnector
from procrastinate.jobs import Job as Entry
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager

from autodev.app.core.errors import SetupError
from autodev.app.core.lease import TakenOver
from autodev.app.store import jobs
from autodev.app.store.jobs import Job, Lane, Turns

TASK = "autodev.run"

# procrastinate has no call that lists workers, and none that says which version its tables have.
_WORKERS = sa.text("SELECT count(*) FROM procrastinate_workers WHERE last_heartbeat > now() - :age * interval '1s'")
_APPLIED = sa.text("SELECT obj_description(to_regclass('procrastinate_jobs'), 'pg_class')")


class _Borrowed(BaseConnector):
    """Runs procrastinate's reads on a connection of ours, and so in its transaction."""

    def __init__(self, db: sa.Connection) -> None:
        self._db = db

    def get_sync_connector(self) -> BaseConnector:
        return self

    def execute_query_all(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        return [dict(row) for row in self._db.exec_driver_sql(query, arguments).mappings()]


def entries(db: sa.Connection, entry_id: int | None = None) -> list[Entry]:
    return JobManager(_Borrowed(db)).list_jobs(id=entry_id)


def fence(entry: Entry, db: sa.Connection) -> None:
    """Raise if the entry is gone, which is how a takeover shuts out the node that had it."""
    if not entries(db, entry.id):
        raise TakenOver(entry.id)


def is_unclaimed(entry: Entry) -> bool:
    return entry.status == "todo"


def survey(
    db: sa.Connection, worker: int, slots: Mapping[Lane, int], turns: Mapping[Lane, Turns], now: float
) -> tuple[list[Entry], list[tuple[Lane, Job]], float | None]:
    """All entries, the jobs whose turn it is for a worker's free slots, and when the next falls due. Only reads."""
    found = entries(db)
    taken = [entry.queue for entry in found if is_unclaimed(entry) or entry.worker_id == worker]
    room = {lane: max(count - taken.count(lane), 0) for lane, count in slots.items()}
    return found, *jobs.hand_out(db, room, [entry.lock for entry in found if entry.lock], turns, now)


def offer(db: sa.Connection, chosen: list[tuple[Lane, Job]], now: float) -> list[Entry]:
    """Make entries for the jobs that have none, and return all. procrastinate would not serve a backlog in turns."""
    found = entries(db)
    keys = {entry.lock for entry in found}
    new = [
        Entry(queue=lane.value, lock=job.key, queueing_lock=None, task_name=TASK, task_kwargs={"now": now})
        for lane, job in chosen
        if job.key not in keys
    ]
    manager = JobManager(SyncPsycopgConnector())
    return found + (manager.batch_defer_jobs(new, db.connection.driver_connection) if new else [])


def any_worker(db: sa.Connection, lease_seconds: float) -> bool:
    return bool(db.scalar(_WORKERS, {"age": lease_seconds}))


def install(db: sa.Connection) -> None:
    """Create or upgrade procrastinate's tables. It does not record which migrations ran, so a table's comment does."""
    migrations = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    if applied := db.scalar(_APPLIED):
        scripts = [path.read_text("utf-8") for path in migrations if path.name > applied]
    elif sa.inspect(db).has_table("procrastinate_jobs"):
        raise SetupError("Another program keeps procrastinate's tables in this database. Give AutoDev its own.")
    else:
        scripts = [SchemaManager.get_schema()]
    if scripts:
        for script in (*scripts, f"COMMENT ON TABLE procrastinate_jobs IS '{migrations[-1].name}'"):
            db.exec_driver_sql(script, execution_options={"no_parameters": True})
