"""procrastinate's side of a job. A ticket says "run what is due for this key"; the job's own row says what that is."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from procrastinate import SyncPsycopgConnector
from procrastinate.jobs import Job as Deferred
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager

from autodev.app.core.errors import SetupError
from autodev.app.store import jobs
from autodev.app.store.jobs import Job, Lane, Turns

TASK = "autodev.run"

_TICKETS = sa.text("SELECT id, lock, queue_name, worker_id, status = 'todo' FROM procrastinate_jobs")
_WORKERS = sa.text("SELECT count(*) FROM procrastinate_workers WHERE last_heartbeat > now() - :age * interval '1s'")
_APPLIED = sa.text("SELECT obj_description(to_regclass('procrastinate_jobs'), 'pg_class')")


@dataclass(frozen=True)
class Ticket:
    id: int
    key: str
    lane: str
    worker: int | None
    unclaimed: bool


@dataclass(frozen=True)
class Place:
    """One lane of one node."""

    worker: int | None
    slots: int

    def room(self, tickets: list[Ticket], lane: Lane) -> int:
        taken = (ticket.unclaimed or ticket.worker == self.worker for ticket in tickets if ticket.lane == lane)
        return self.slots - sum(taken)


def outstanding(db: sa.Connection) -> list[Ticket]:
    """They are few: one is issued only for a free slot, and deleted when its job ends."""
    return [Ticket(*row) for row in db.execute(_TICKETS)]


def survey(
    db: sa.Connection, places: Mapping[Lane, Place], turns: Mapping[Lane, Turns], now: float
) -> tuple[list[Ticket], list[tuple[Lane, Job]], float | None]:
    """With the jobs whose turn it is, and when the next falls due. Choosing holds up no writer."""
    tickets = outstanding(db)
    room = {lane: max(place.room(tickets, lane), 0) for lane, place in places.items()}
    return tickets, *jobs.hand_out(db, room, [ticket.key for ticket in tickets], turns, now)


def issue(db: sa.Connection, chosen: list[tuple[Lane, Job]], now: float) -> list[Ticket]:
    """Defer those that no other node has. A long backlog in procrastinate would be served first come, first served."""
    tickets = outstanding(db)
    for lane, job in chosen:
        if all(ticket.key != job.key for ticket in tickets):
            deferred = Deferred(
                queue=lane.value, lock=job.key, queueing_lock=None, task_name=TASK, task_kwargs={"now": now}
            )
            deferred = JobManager(SyncPsycopgConnector()).defer_job(deferred, db.connection.driver_connection)
            tickets.append(Ticket(deferred.id or 0, job.key, lane, None, unclaimed=True))
    return tickets


def any_worker(db: sa.Connection, lease_seconds: float) -> bool:
    return bool(db.scalar(_WORKERS, {"age": lease_seconds}))


def install(db: sa.Connection) -> None:
    """procrastinate does not record which of its migrations a database has had, so a comment on its table does."""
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
