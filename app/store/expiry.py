"""Which rows have outlived their retention, and deleting them a few at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from autodev.app.store.schema import blobs, deliveries, jobs, ledger, records, tasks, transcripts
from autodev.app.store.schema.dashboard import figures, words
from autodev.app.store.tasks import LIVE, select
from autodev.app.tasks.task import Task

Key = tuple[Any, ...]

BATCH = 200
DAY = 86400
# GitHub can repeat a delivery for three days, and the service announces some things once a month.
LEAST_ID_DAYS = 35


@dataclass(frozen=True, eq=False)
class Rule:
    what: str
    why: str
    table: sa.Table
    expired: sa.ColumnElement[bool]
    # The column to empty, if the row is to stay.
    empties: str | None = None


def rules(now: float, *, bodies: float, conversations: float, counts: float) -> list[Rule]:
    """Retentions are in days."""
    ids = max(bodies, counts, LEAST_ID_DAYS)
    handled = ~sa.exists().where(jobs.c.delivery_id == deliveries.c.id, jobs.c.status != "done")
    old_body = (deliveries.c.received_at < now - bodies * DAY) & (sa.func.length(deliveries.c.body) > 0) & handled
    old_id = (deliveries.c.received_at < now - ids * DAY) & handled
    long_over = ~LIVE & (tasks.c.changed_at < now - conversations * DAY)
    old_transcript = sa.exists().where(tasks.c.id == transcripts.c.owner, long_over)
    # The sender has the archive. The job's own commits and patches belong to the task, and stay.
    old_upload = blobs.c.owner.startswith("job:") & blobs.c.owner.in_(sa.select(tasks.c.subject).where(long_over))
    counted_until = now - counts * DAY
    old_call = (ledger.c.at < counted_until) & ~sa.exists().where(tasks.c.id == ledger.c.owner, LIVE)
    ended, older = f"the task ended over {conversations:g} days ago", f"over {counts:g} days old"
    return [
        Rule("delivery ids", f"handled, and over {ids:g} days old", deliveries, old_id),
        Rule("delivery bodies", f"handled, and over {bodies:g} days old", deliveries, old_body & ~old_id, "body"),
        Rule("transcript entries", ended, transcripts, old_transcript),
        Rule("uploads", ended, blobs, old_upload),
        Rule("model calls", f"{older}; their totals stay", ledger, old_call),
        Rule("daily figures", older, figures, figures.c.at < counted_until - DAY),
        Rule("search words", older, words, words.c.at < counted_until),
    ]


def next_batch(db: sa.Connection, rule: Rule, after: Key | None) -> list[Key]:
    """The searching is done by a reader, so that it holds up no writer."""
    key = list(rule.table.primary_key)
    query = sa.select(*key).where(rule.expired).order_by(*key).limit(BATCH)
    return [tuple(row) for row in db.execute(query.where(sa.tuple_(*key) > after) if after else query)]


def remove(db: sa.Connection, rule: Rule, keys: Sequence[Key]) -> int:
    """Those that are still expired: a replay or a retry may have come between."""
    table, key = rule.table, list(rule.table.primary_key)
    named = sa.or_(*(sa.and_(*(column == part for column, part in zip(key, one, strict=True))) for one in keys))
    change = table.update().values({rule.empties: b""}) if rule.empties else table.delete()
    gone = db.scalars(change.where(named, rule.expired).returning(key[0])).all()
    if table is deliveries:
        db.execute(records.delete().where(records.c.owner.in_([f"delivery:{name}" for name in gone])))
        if not rule.empties:
            db.execute(jobs.delete().where(jobs.c.delivery_id.in_(gone)))
    return len(gone)


def tasks_among(db: sa.Connection, names: Sequence[str]) -> list[Task]:
    batches = (names[start : start + BATCH] for start in range(0, len(names), BATCH))
    return [task for batch in batches for task in select(db, tasks.c.id.in_(batch))]
