"""What changes in a database that is brought back from a backup."""

from dataclasses import dataclass, fields

import sqlalchemy as sa

from autodev.app.core.spending import Charge, Cost
from autodev.app.core.task import Json, Reason, State, Task
from autodev.app.store import kill_switch, ledger, schema, tasks
from autodev.app.store.database import as_dicts, insert_missing, upsert
from autodev.app.store.schema import deliveries, holds, records

OWNER, RESTORED_AT = "housekeeping", "restored_at"
# A call may have been under way at the backup, and nodes' clocks differ.
OVERLAP_SECONDS = 3600

_task, _call = schema.tasks.c, schema.ledger.c


@dataclass(frozen=True)
class SinceBackup:
    """What the database that is being replaced knows of the time after the backup."""

    at: float
    calls: list[Json]
    holds: list[Json]
    cancelled: list[Json]
    # One that the backup has too, if it is of this database.
    earlier_task: str | None


@dataclass(frozen=True)
class CarriedOver:
    """What the restored database has taken over from the one that it replaces."""

    # False if it could not be read, or was itself started empty after the loss.
    whole: bool = False
    usd: float = 0
    paused: tuple[str, ...] = ()
    cancelled: tuple[str, ...] = ()


def since(db: sa.Connection, taken_at: float) -> SinceBackup:
    at = taken_at - OVERLAP_SECONDS
    cancelled = sa.select(*_task["id", "run", "reason", "reason_code"]).where(_task.state == State.CANCELLED)
    return SinceBackup(
        at,
        calls=as_dicts(db, sa.select(schema.ledger).where(_call.at >= at).order_by(_call.id)),
        holds=as_dicts(db, sa.select(holds)),
        cancelled=as_dicts(db, cancelled.where(_task.changed_at >= at)),
        # The backup's time is in whole seconds.
        earlier_task=db.scalar(sa.select(_task.id).where(_task.created_at < taken_at + 1).limit(1)),
    )


def mark_restored(db: sa.Connection, later: SinceBackup | None, now: float) -> CarriedOver:
    """Pause everything, and forget what live tasks believe GitHub is showing."""
    live = sa.select(_task.id).where(tasks.LIVE)
    for row in db.execute(sa.select(records).where(records.c.owner.in_(live))).all():
        if isinstance(row.value, dict) and row.value.keys() == {"digest", "handle"}:
            upsert(db, records, owner=row.owner, name=row.name, value={})
    upsert(db, records, owner=OWNER, name=RESTORED_AT, value=now)
    carried = _carry_over(db, later, now) if later else CarriedOver()
    kill_switch.pause(db, None, now)
    return carried


def _carry_over(db: sa.Connection, later: SinceBackup, now: float) -> CarriedOver:
    insert_missing(db, holds, later.holds)
    admins = [row["repository_id"] for row in later.holds if row["paused_by"] is None]
    db.execute(holds.update().where(holds.c.repository_id.in_(admins)).values(paused_by=None))
    cancelled = [
        row["id"]
        for row in later.cancelled
        if tasks.select(db, _task.id == row["id"], tasks.LIVE)
        and tasks.end(db, row["id"], row["run"], State.CANCELLED, Reason(row["reason_code"], row["reason"]), now)
    ]
    return CarriedOver(
        whole=bool(tasks.select(db, _task.id == later.earlier_task)),
        usd=_charge(db, later),
        paused=tuple(row["repository"] or "everything" for row in later.holds),
        cancelled=tuple(cancelled),
    )


def _charge(db: sa.Connection, later: SinceBackup) -> float:
    """Enter the calls that the backup lacks. They are matched by time, as each database numbered its own."""
    known = {(row.owner, row.at): row for row in db.execute(sa.select(schema.ledger).where(_call.at >= later.at))}
    usd = 0.0
    for call in later.calls:
        cost = Cost(**{field.name: call[field.name] for field in fields(Cost)})
        if (entered := known.get((call["owner"], call["at"]))) is None:
            charge = Charge(call["agent"], call["model"], cost.usd, call["repository_id"])
            line = ledger.enter(db, call["owner"], charge, call["accounts"], call["at"])
            usd += cost.usd
        else:
            line = entered.id
        if call["settled"]:
            ledger.settle(db, line, cost)
    return round(usd, 6)


def asked_at(db: sa.Connection, task: Task) -> float:
    """When the task's cause arrived. A pause can put its start off for any time."""
    received = db.scalar(sa.select(deliveries.c.received_at).where(deliveries.c.id == task.delivery_id))
    return min(task.started_at, received or task.started_at)
