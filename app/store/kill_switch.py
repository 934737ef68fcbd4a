"""The kill switch: the operator holds all work, or one repository's. Webhooks are still stored."""

import sqlalchemy as sa

from autodev.app.core.errors import Held
from autodev.app.core.task import RepositoryRef
from autodev.app.store import jobs
from autodev.app.store.database import insert_new
from autodev.app.store.schema import holds

EVERYTHING = 0
_HELD = holds.c.repository_id
_COVERING = sa.select(_HELD).where((_HELD == EVERYTHING) | (sa.bindparam("id") == _HELD)).limit(1)


def pause(db: sa.Connection, repository: RepositoryRef | None, now: float) -> None:
    held = {"repository_id": repository.id, "repository": repository.name} if repository else {}
    insert_new(db, holds, **{"repository_id": EVERYTHING, "repository": "", "since": now} | held)


def resume(db: sa.Connection, repository_id: int, now: float) -> None:
    """Lift one hold. Jobs that another still covers are held again when they come up."""
    db.execute(holds.delete().where(holds.c.repository_id == repository_id))
    jobs.release(db, now)


def paused(db: sa.Connection) -> dict[int, str]:
    """Each held repository's name, by id. `EVERYTHING` stands for all."""
    return {row.repository_id: row.repository for row in db.execute(sa.select(holds))}


def is_held(db: sa.Connection, repository_id: int | None) -> bool:
    return db.scalar(_COVERING, {"id": repository_id or EVERYTHING}) is not None


def require_running(db: sa.Connection, repository_id: int | None) -> None:
    if is_held(db, repository_id):
        raise Held


def hold_job(db: sa.Connection, job: jobs.Job) -> None:
    """Set a job aside until `resume`. If the hold was lifted meanwhile, it stays due."""
    if is_held(db, job.repository_id):
        jobs.hold(db, job)
