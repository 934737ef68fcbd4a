"""Storing webhooks as they arrived, listing them and replaying them."""

import itertools
import json
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from autodev.app.core.delivery import Delivery
from autodev.app.core.task import Json
from autodev.app.store import jobs, schema
from autodev.app.store.database import as_dicts
from autodev.app.store.schema import deliveries

EXPIRED = "The delivery's body has expired: it was removed after the retention period."
# A delivery has the first of these that any of its handlers has. With none, it is done.
_UNFINISHED = ("dead", "held", "waiting")


class Arrival(NamedTuple):
    event: Delivery
    # The name and key of each job.
    handlers: Mapping[str, str]
    at: float


# Building a statement costs more than running it.
_ADD = deliveries.insert().prefix_with("OR FAIL", dialect="sqlite")  # As for jobs, this spares SQLite a file.
_KNOWN = sa.select(deliveries.c.id).where(deliveries.c.id.in_(sa.bindparam("ids", expanding=True)))
_ONE = sa.select(deliveries).where(deliveries.c.id == sa.bindparam("id"))


def add(db: sa.Connection, arrivals: list[Arrival]) -> list[bool]:
    """Store each delivery with one job for each handler. False for one that was stored before."""
    seen, is_new = known(db, [arrival.event.id for arrival in arrivals]), []
    for arrival in arrivals:
        is_new.append(arrival.event.id not in seen)
        seen.add(arrival.event.id)
    if new := list(itertools.compress(arrivals, is_new)):
        db.execute(_ADD, [_row(arrival) for arrival in new])
        _queue(db, new)
    return is_new


def _row(arrival: Arrival) -> Json:
    event, repository = arrival.event, arrival.event.repository
    return {
        "id": event.id,
        "source": event.source,
        "event": event.name,
        "repository_id": repository and repository.id,
        "repository": repository and repository.name,
        "number": event.number,
        "received_at": arrival.at,
        "body": event.body,
    }


def _queue(db: sa.Connection, arrivals: list[Arrival]) -> None:
    rows = [
        jobs.new_row(jobs.JobKind.HANDLE, name, at, event.repository, key=key, delivery_id=event.id)
        for event, handlers, at in arrivals
        for name, key in handlers.items()
    ]
    jobs.add_rows(db, rows)


def get(db: sa.Connection, delivery_id: str) -> Delivery:
    row = db.execute(_ONE, {"id": delivery_id}).one()
    return Delivery(row.id, row.source, row.event, row.body, json.loads(row.body))


def known(db: sa.Connection, ids: Collection[str]) -> set[str]:
    return set(db.scalars(_KNOWN, {"ids": list(ids)}))


def _status() -> sa.Case[str]:
    def any_handler(status: str) -> sa.Exists:
        return sa.exists().where(schema.jobs.c.delivery_id == deliveries.c.id, schema.jobs.c.status == status)

    return sa.case(*((any_handler(status), status) for status in _UNFINISHED), else_="done")


def having(status: str) -> sa.ColumnElement[bool]:
    few = deliveries.c.id.in_(sa.select(schema.jobs.c.delivery_id).where(schema.jobs.c.status == status))
    return (_status() == status) & few if status in _UNFINISHED else _status() == status


def select(db: sa.Connection, *conditions: sa.ColumnElement[bool], limit: int = 1) -> list[Json]:
    """The deliveries with their status, newest first and without their bodies."""
    columns = deliveries.c["id", "source", "event", "repository", "number", "received_at"]
    query = sa.select(*columns, _status().label("status"), (sa.func.length(deliveries.c.body) == 0).label("expired"))
    query = query.where(*conditions).order_by(deliveries.c.received_at.desc(), deliveries.c.id.desc()).limit(limit)
    return as_dicts(db, query)


def describe(db: sa.Connection, delivery_id: str, *conditions: sa.ColumnElement[bool]) -> Json | None:
    for row in select(db, deliveries.c.id == delivery_id, *conditions):
        return row | {
            "jobs": jobs.describe(db, schema.jobs.c.delivery_id == delivery_id),
            "payload": None if row["expired"] else get(db, delivery_id).payload,
            "note": EXPIRED if row["expired"] else None,
        }
    return None


def replay(
    db: sa.Connection, delivery_id: str, wanting: Callable[[Delivery], Mapping[str, str]], now: float
) -> list[str]:
    """Queue the dead handlers again or, once all are done, every one that wants the event. Returns their names."""
    if dead := jobs.revive(db, now, schema.jobs.c.delivery_id == delivery_id, schema.jobs.c.status == "dead"):
        return dead
    if not select(db, deliveries.c.id == delivery_id, having("done"), sa.func.length(deliveries.c.body) > 0):
        return []
    event = get(db, delivery_id)
    _queue(db, [Arrival(event, handlers := wanting(event), now)])
    return list(handlers)
