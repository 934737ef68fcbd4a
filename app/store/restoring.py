"""What changes in a database that is brought back from a backup."""

import sqlalchemy as sa

from autodev.app.store.database import upsert
from autodev.app.store.schema import records, tasks
from autodev.app.store.tasks import LIVE

OWNER, RESTORED_AT = "housekeeping", "restored_at"


def mark_restored(db: sa.Connection, now: float) -> None:
    """Forget what live tasks believe GitHub is showing."""
    live = sa.select(tasks.c.id).where(LIVE)
    for row in db.execute(sa.select(records).where(records.c.owner.in_(live))).all():
        if isinstance(row.value, dict) and row.value.keys() == {"digest", "handle"}:
            upsert(db, records, owner=row.owner, name=row.name, value={})
    upsert(db, records, owner=OWNER, name=RESTORED_AT, value=now)
