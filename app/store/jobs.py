"""The one table of due work."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from autodev.app.core.task import Json, RepositoryRef
from autodev.app.store.database import QUEUED, as_dicts
from autodev.app.store.schema import jobs


class JobKind(StrEnum):
    HANDLE = "handle"
    ADVANCE = "advance"
    PUBLISH = "publish"
    SCHEDULE = "schedule"


class Lane(StrEnum):
    """A pool of slots. Steps take minutes, so they have their own and never hold up a handler."""

    SHORT = "short"
    STEP = "step"


@dataclass(frozen=True)
class Job:
    """A piece of due work: a handler's call, a task's step or its publication, or a schedule."""

    # Wake-ups for the same work coalesce: one run answers all the rows that existed when it began.
    rows: tuple[int, ...]
    kind: JobKind
    name: str
    key: str
    attempts: int
    # A wake-up has brought it forward while it was backing off, so failing again costs no attempt.
    early: bool
    installation_id: int
    repository_id: int
    delivery_id: str | None
    due_at: float


@dataclass
class Turns:
    """Who was served last in a lane."""

    installation: int = -1
    repositories: dict[int, int] = field(default_factory=dict)


def key_of(kind: JobKind, name: str) -> str:
    return f"{kind}:{name}"


def add(db: sa.Connection, kind: JobKind, name: str, due_at: float, repository: RepositoryRef | None = None) -> None:
    add_rows(db, [new_row(kind, name, due_at, repository)])


def add_rows(db: sa.Connection, rows: list[Json]) -> None:
    if rows:
        db.execute(_ADD, rows)
        db.info[QUEUED] = True


def new_row(
    kind: JobKind,
    name: str,
    due_at: float,
    repository: RepositoryRef | None,
    *,
    key: str | None = None,
    delivery_id: str | None = None,
) -> Json:
    return {
        "kind": kind.value,
        "name": name,
        "key": key or key_of(kind, name),
        "lane": (Lane.STEP if kind == JobKind.ADVANCE else Lane.SHORT).value,
        "status": "waiting",
        "due_at": due_at,
        "attempts": 0,
        "installation_id": repository.installation_id if repository else 0,
        "repository_id": repository.id if repository else 0,
        "delivery_id": delivery_id,
    }


# The dispatcher runs these after every job, and building a statement costs more than running it.
_WAITING = jobs.c.status == "waiting"
# The keys of a JSON object, which both databases read alike. A list would be written into the SQL at each run.
_BUSY = sa.func.json_each(sa.bindparam("busy", type_=sa.JSON)).table_valued("key")
_FREE = _WAITING & jobs.c.key.not_in(sa.select(_BUSY))
_SOONEST = sa.select(jobs.c.due_at).where(_FREE, jobs.c.due_at > sa.bindparam("after")).order_by("due_at").limit(1)
_NEXT_DUE = sa.select(*(_SOONEST.where(jobs.c.lane == lane).scalar_subquery() for lane in Lane))
_FIRST = (
    sa.select(jobs)
    .where(_FREE, jobs.c.lane == sa.bindparam("lane"), jobs.c.due_at <= sa.bindparam("now"))
    .order_by(jobs.c.installation_id, jobs.c.repository_id, jobs.c.id)
    .limit(1)
)
_FIRST_ID = _FIRST.with_only_columns(jobs.c.id).correlate(None)
# Going round, the bound is -1. With none, SQLite would sort all that is due.
_ONWARD = [_FIRST_ID.where(jobs.c.installation_id > last) for last in (sa.bindparam("last", type_=sa.BigInteger), -1)]
_NEXT_INSTALLATION = sa.select(jobs).where(jobs.c.id == sa.func.coalesce(*(each.scalar_subquery() for each in _ONWARD)))
_NEXT_REPOSITORY = _FIRST.where(
    jobs.c.installation_id == sa.bindparam("installation"), jobs.c.repository_id > sa.bindparam("repository")
)
_OF_KEY = sa.select(jobs).where(_WAITING, jobs.c.key == sa.bindparam("key")).order_by(jobs.c.id)
_FIRST_OF_KEY = _OF_KEY.where(jobs.c.due_at <= sa.bindparam("now")).limit(1)
# An error undoes the whole transaction. Without `OR FAIL`, SQLite would write a file to undo just this statement.
_ADD = jobs.insert().prefix_with("OR FAIL", dialect="sqlite")
_CHANGE = jobs.update().where(jobs.c.id == sa.bindparam("row"))
_REMOVE = jobs.delete().where(jobs.c.id.in_(sa.bindparam("rows", expanding=True)))


def next_due_at(db: sa.Connection, busy: Collection[str] = (), after: float = -math.inf) -> dict[Lane, float]:
    """When each lane's next job falls due after the given time, among those whose key is not busy."""
    row = db.execute(_NEXT_DUE, {"busy": dict.fromkeys(busy), "after": after}).one()
    return {lane: due_at for lane, due_at in zip(Lane, row, strict=True) if due_at is not None}


def _take_turn(db: sa.Connection, lane: Lane, busy: Collection[str], turns: Turns, now: float) -> Job | None:
    """The oldest due job of the next repository of the next installation, going round. `turns` moves on to it."""
    due = {"busy": dict.fromkeys(busy), "lane": lane, "now": now}
    if (row := db.execute(_NEXT_INSTALLATION, due | {"last": turns.installation}).first()) is None:
        return None
    if (last := turns.repositories.get(row.installation_id, -1)) >= row.repository_id:
        later = due | {"installation": row.installation_id, "repository": last}
        row = db.execute(_NEXT_REPOSITORY, later).first() or row
    turns.installation = row.installation_id
    turns.repositories[row.installation_id] = row.repository_id
    return _job(db, row, now)


def hand_out(
    db: sa.Connection, room: Mapping[Lane, int], busy: Collection[str], turns: Mapping[Lane, Turns], now: float
) -> tuple[list[tuple[Lane, Job]], float | None]:
    """Due jobs for the room in each lane, and when the next falls due in a lane that then has room left."""
    taken, busy, room = [], list(busy), dict(room)
    firsts = next_due_at(db, busy)
    for lane in [lane for lane in room if firsts.get(lane, math.inf) <= now]:
        while room[lane] and (job := _take_turn(db, lane, busy, turns[lane], now)):
            taken.append((lane, job))
            busy.append(job.key)
            room[lane] -= 1
    firsts = next_due_at(db, busy, after=now) if taken else firsts  # Or it would walk the backlog again.
    return taken, min((at for lane, at in firsts.items() if room[lane]), default=None)


def due_for(db: sa.Connection, key: str, now: float) -> Job | None:
    row = db.execute(_FIRST_OF_KEY, {"key": key, "now": now}).first()
    return _job(db, row, now) if row else None


def _job(db: sa.Connection, row: Any, now: float) -> Job:
    # An operator's command may have removed the row since it was read.
    alike = [row] if row.kind == JobKind.HANDLE else list(db.execute(_OF_KEY, {"key": row.key})) or [row]
    return Job(
        rows=tuple(other.id for other in alike),
        kind=JobKind(row.kind),
        name=row.name,
        key=row.key,
        attempts=max(other.attempts for other in alike),
        early=any(other.attempts and other.due_at > now for other in alike),
        installation_id=row.installation_id,
        repository_id=row.repository_id,
        delivery_id=row.delivery_id,
        due_at=row.due_at,
    )


def is_pending(db: sa.Connection, kind: JobKind, name: str) -> bool:
    return db.execute(_OF_KEY.limit(1), {"key": key_of(kind, name)}).first() is not None


def finish(db: sa.Connection, job: Job, ignored: str | None = None) -> None:
    if job.kind == JobKind.HANDLE:
        _keep_one(db, job, status="done", attempts=job.attempts + 1, error=None, ignored=ignored)
    else:
        db.execute(_REMOVE, {"rows": job.rows})


def postpone(db: sa.Connection, job: Job, due_at: float, attempts: int, error: str) -> None:
    _keep_one(db, job, due_at=due_at, attempts=attempts, error=error)


def bury(db: sa.Connection, job: Job, error: str) -> None:
    """Make the job a dead letter."""
    _keep_one(db, job, status="dead", attempts=job.attempts + 1, error=error)


def holding(job: Job, condition: sa.ColumnElement[bool]) -> sa.Update:
    """The statement that sets a job aside until `release`, if the condition is true."""
    return jobs.update().where(jobs.c.id.in_(job.rows), condition).values(status="held")


def release(db: sa.Connection, now: float) -> None:
    db.execute(jobs.update().where(jobs.c.status == "held").values(status="waiting", due_at=now))
    db.info[QUEUED] = True


def revive(db: sa.Connection, now: float, *conditions: sa.ColumnElement[bool]) -> list[str]:
    """Make jobs due again, with all their attempts, and return their names."""
    revived = jobs.update().where(*conditions).values(status="waiting", due_at=now, attempts=0, error=None)
    db.info[QUEUED] = True
    return list(db.scalars(revived.returning(jobs.c.name)))


def hasten(db: sa.Connection, now: float, *conditions: sa.ColumnElement[bool]) -> list[str]:
    """Make jobs that wait for another attempt due now, and return their names."""
    waiting = jobs.update().where(_WAITING, jobs.c.due_at > now, *conditions).values(due_at=now)
    db.info[QUEUED] = True
    return list(db.scalars(waiting.returning(jobs.c.name)))


def remove_dead(db: sa.Connection, kind: JobKind, name: str) -> None:
    db.execute(jobs.delete().where(jobs.c.key == key_of(kind, name), jobs.c.status == "dead"))


def _keep_one(db: sa.Connection, job: Job, **values: Any) -> None:
    first, *others = job.rows
    db.execute(_CHANGE, {"row": first, **values})
    if others:
        db.execute(_REMOVE, {"rows": others})


def describe(db: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Json]:
    columns = jobs.c["kind", "name", "status", "attempts", "due_at", "error", "ignored"]
    return as_dicts(db, sa.select(*columns).where(*conditions).order_by(jobs.c.id))


def count_by_status(db: sa.Connection, now: float) -> dict[str, int]:
    count = sa.select(sa.func.count()).select_from(jobs)
    return {
        "due": db.scalar(count.where(jobs.c.status == "waiting", jobs.c.due_at <= now)) or 0,
        "dead": db.scalar(count.where(jobs.c.status == "dead")) or 0,
    }
