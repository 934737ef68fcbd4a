"""Storing webhooks as they arrived, listing them and replaying them."""

import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import lz4.frame
import sqlalchemy as sa

from autodev.app.core.delivery import ADDRESSED, Delivery
from autodev.app.core.task import Json
from autodev.app.store import bulk, jobs, schema
from autodev.app.store.database import QUEUED, as_dicts
from autodev.app.store.locks import commit_with
from autodev.app.store.schema import deliveries

EXPIRED = "The delivery's body has expired: it was removed after the retention period."
NOTHING_TO_DO = "Nothing in it called for any work."
# Webhooks, as against the events that the service sends to itself.
FROM_OUTSIDE = deliveries.c.source.not_in(("autodev", ADDRESSED))
# A delivery has the first of these that any of its handlers has. With none it is done, or else ignored by them all.
_UNFINISHED = ("dead", "held", "waiting")
IGNORED_AT_ONCE = 1000
_LZ4 = b"\x04\x22\x4d\x18"


class Arrival(NamedTuple):
    """A delivery as the rows that store it."""

    row: Json
    jobs: list[Json]


# Building a statement costs more than running it.
_IDS = sa.func.json_each(sa.bindparam("ids", type_=sa.JSON)).table_valued("key")
_KNOWN = sa.select(deliveries.c.id).where(deliveries.c.id.in_(sa.select(_IDS)))
_ONE = sa.select(deliveries).where(deliveries.c.id == sa.bindparam("id"))
_SAME = ("installation_id", "repository_id", "name", "topic")
_ALIKE = (
    sa.select(schema.jobs.c.id)
    .filter_by(status="waiting", lane=jobs.Lane.SHORT.value, attempts=0)
    .filter_by(**{name: sa.bindparam(f"its_{name}") for name in _SAME})
    .where(schema.jobs.c.due_at < sa.bindparam("before"))
    .order_by(schema.jobs.c.id)
    .limit(IGNORED_AT_ONCE)
    .with_for_update(skip_locked=True)
)
_IGNORE = schema.jobs.update().where(schema.jobs.c.id.in_(_ALIKE)).values(status="done", attempts=1)


def arrival(event: Delivery, handlers: Mapping[str, str], now: float) -> Arrival:
    """Prepare a delivery for `add`. `handlers` has the name and key of each job."""
    repository = event.repository
    row = {
        "id": event.id,
        "source": event.source,
        "event": event.name,
        "repository_id": repository and repository.id,
        "repository": repository and repository.name,
        "number": event.number,
        "received_at": now,
        "body": lz4.frame.compress(event.body),
    }
    its = {"delivery_id": event.id, "topic": event.topic}
    due = [jobs.new_row(jobs.JobKind.HANDLE, name, now, repository, key=key) | its for name, key in handlers.items()]
    return Arrival(row, due)


def add(db: sa.Connection, arrivals: list[Arrival]) -> list[bool]:
    """Store each delivery with its jobs. False for one that was stored before."""
    first = {each.row["id"]: each for each in reversed(arrivals)}
    new = _insert_new(db, {name: first[name].row for name in sorted(first)})  # In order, or two nodes might deadlock.
    is_new = [each.row["id"] in new and first[each.row["id"]] is each for each in arrivals]
    bulk.insert(db, schema.jobs, [job for each in itertools.compress(arrivals, is_new) for job in each.jobs])
    db.info[QUEUED] = True
    return is_new


def _insert_new(db: sa.Connection, rows: Mapping[str, Json]) -> Collection[str]:
    if db.dialect.name == "postgresql":
        return set(bulk.insert(db, deliveries, list(rows.values()), " ON CONFLICT DO NOTHING RETURNING id"))
    # With `RETURNING`, SQLite's one writer would wait for the interpreter's lock after each row.
    new = rows.keys() - known(db, rows)
    bulk.insert(db, deliveries, [rows[name] for name in new])
    return new


def unpacked(body: bytes) -> bytes:
    """A stored body as it arrived. The first release did not compress them."""
    return lz4.frame.decompress(body) if body.startswith(_LZ4) else body


def get(db: sa.Connection, delivery_id: str) -> Delivery:
    row = db.execute(_ONE, {"id": delivery_id}).one()
    return Delivery(row.id, row.source, row.event, body := unpacked(row.body), json.loads(body))


def ignore_alike(db: sa.Connection, job: jobs.Job, topic: str, reason: str, before: float) -> None:
    """Finish a job as ignored, and with it the handler's earlier ones of that topic in the repository."""
    jobs.finish(db, job, reason)
    same = {"its_installation_id": job.installation_id, "its_repository_id": job.repository_id, "its_name": job.name}
    commit_with(db, (_IGNORE, same | {"its_topic": topic, "before": before, "ignored": reason}))


def known(db: sa.Connection, ids: Collection[str]) -> set[str]:
    return set(db.scalars(_KNOWN, {"ids": dict.fromkeys(ids)}))


def _status() -> sa.Case[str]:
    def any_handler(condition: sa.ColumnElement[bool]) -> sa.Exists:
        return sa.exists().where(schema.jobs.c.delivery_id == deliveries.c.id, condition)

    unfinished = ((any_handler(schema.jobs.c.status == status), status) for status in _UNFINISHED)
    ignored = ~any_handler(schema.jobs.c.ignored.is_(None)) & any_handler(sa.true())
    return sa.case(*unfinished, (ignored, "ignored"), else_="done")


def having(status: str) -> sa.ColumnElement[bool]:
    few = deliveries.c.id.in_(sa.select(schema.jobs.c.delivery_id).where(schema.jobs.c.status == status))
    return (_status() == status) & few if status in _UNFINISHED else _status() == status


def explained(status: str, handlers: Sequence[Any]) -> Json:
    """Why a delivery has its status, and when it is tried again. `handlers` are its jobs, oldest first."""
    if status == "ignored":  # After a replay, a handler's last word counts.
        last_words = {job.name: job.ignored for job in handlers}.values()
        return {"reason": " ".join(filter(None, dict.fromkeys(last_words))) or NOTHING_TO_DO, "retry_at": None}
    failed = [job for job in handlers if job.status == status and job.error]
    retry_at = min(job.due_at for job in failed) if failed and status == "waiting" else None
    return {"reason": failed[0].error if failed else None, "retry_at": retry_at}


def select(db: sa.Connection, *conditions: sa.ColumnElement[bool], limit: int = 1) -> list[Json]:
    """The deliveries with their status, newest first and without their bodies."""
    columns = deliveries.c["id", "source", "event", "repository", "number", "received_at"]
    query = sa.select(*columns, _status().label("status"), (sa.func.length(deliveries.c.body) == 0).label("expired"))
    newest_first = (deliveries.c.received_at.desc(), deliveries.c.id.desc())
    # The ids come first, or SQLite would work out a status for each row that it sorts.
    # The times come before them, or with several repositories it would read all their rows to break ties.
    times = sa.select(deliveries.c.received_at).where(*conditions).order_by(newest_first[0]).limit(limit)
    of_page = sa.select(deliveries.c.id).where(*conditions, deliveries.c.received_at.in_(times.correlate(None)))
    ids = list(db.scalars(of_page.order_by(*newest_first).limit(limit)))
    rows, handlers = as_dicts(db, query.where(deliveries.c.id.in_(ids)).order_by(*newest_first)), defaultdict(list)
    for job in db.execute(sa.select(schema.jobs).where(schema.jobs.c.delivery_id.in_(ids)).order_by(schema.jobs.c.id)):
        handlers[job.delivery_id].append(job)
    return [row | explained(row["status"], handlers[row["id"]]) for row in rows]


def describe(db: sa.Connection, delivery_id: str, *conditions: sa.ColumnElement[bool]) -> Json | None:
    for row in select(db, deliveries.c.id == delivery_id, *conditions):
        return row | {
            "jobs": jobs.describe(db, schema.jobs.c.delivery_id == delivery_id),
            "payload": None if row["expired"] else get(db, delivery_id).payload,
            "note": EXPIRED if row["expired"] else None,
        }
    return None


def retry(db: sa.Connection, delivery_id: str, now: float) -> list[str]:
    """Make the handlers that are dead, or wait for another attempt, due now. Returns their names."""
    its = schema.jobs.c.delivery_id == delivery_id
    return jobs.revive(db, now, its, schema.jobs.c.status == "dead") + jobs.hasten(db, now, its)


def replay(
    db: sa.Connection, delivery_id: str, wanting: Callable[[Delivery], Mapping[str, str]], now: float
) -> list[str]:
    """Retry the handlers that failed or, once all are done, queue every one that wants the event. Returns names."""
    db.execute(sa.select(deliveries.c.id).where(deliveries.c.id == delivery_id).with_for_update())
    if failed := retry(db, delivery_id, now):
        return failed
    finished = _status().not_in(_UNFINISHED)
    if not select(db, deliveries.c.id == delivery_id, finished, sa.func.length(deliveries.c.body) > 0):
        return []
    event = get(db, delivery_id)
    jobs.add_rows(db, arrival(event, handlers := wanting(event), now).jobs)
    return list(handlers)
