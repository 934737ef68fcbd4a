"""Webhooks as they arrived."""

import json
from collections.abc import Collection, Mapping

import sqlalchemy as sa

from autodev.app.sources.event import Event
from autodev.app.store import jobs, schema
from autodev.app.store.database import insert_new
from autodev.app.store.schema import deliveries
from autodev.app.tasks.task import Json


def add(db: sa.Connection, event: Event, handlers: Mapping[str, str], now: float) -> bool:
    """Store a delivery with one job for each handler (name to key). False if it was stored before."""
    row = {"id": event.id, "source": event.source, "event": event.name, "body": event.body, "received_at": now}
    if not insert_new(db, deliveries, **row):
        return False
    for name, key in handlers.items():
        jobs.add(db, jobs.JobKind.HANDLE, name, now, event.repository, key=key, delivery_id=event.id)
    return True


def get(db: sa.Connection, delivery_id: str) -> Event:
    row = db.execute(sa.select(deliveries).where(deliveries.c.id == delivery_id)).one()
    return Event(row.id, row.source, row.event, row.body, json.loads(row.body))


def known(db: sa.Connection, ids: Collection[str]) -> set[str]:
    return set(db.scalars(sa.select(deliveries.c.id).where(deliveries.c.id.in_(ids))))


def describe(db: sa.Connection, delivery_id: str) -> Json | None:
    row = db.execute(sa.select(deliveries).where(deliveries.c.id == delivery_id)).first()
    if row is None:
        return None
    work = jobs.describe(db, schema.jobs.c.delivery_id == delivery_id)
    statuses = {job["status"] for job in work}
    return {
        "id": row.id,
        "source": row.source,
        "event": row.event,
        "received_at": row.received_at,
        "status": next((status for status in ("dead", "held", "waiting") if status in statuses), "done"),
        "jobs": work,
        "payload": json.loads(row.body),
    }
