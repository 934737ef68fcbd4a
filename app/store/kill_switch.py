"""The kill switch: the admin holds all work or one repository's, and a writer their own. Webhooks are still stored."""

from dataclasses import dataclass

import sqlalchemy as sa

from autodev.app.core.errors import Held
from autodev.app.core.scope import Viewer
from autodev.app.core.task import RepositoryRef
from autodev.app.store import jobs
from autodev.app.store.database import insert_new
from autodev.app.store.locks import commit_with, lock
from autodev.app.store.schema import holds

EVERYTHING = 0
_HELD = holds.c.repository_id
_OF_WRITER = holds.c.paused_by.is_not(None)
_ALL = sa.select(holds).order_by(holds.c.repository)
_COVERING = sa.select(_HELD).where((_HELD == EVERYTHING) | (sa.bindparam("covered") == _HELD)).limit(1)


@dataclass(frozen=True)
class Hold:
    # `EVERYTHING`, with an empty name, for all work.
    repository_id: int
    repository: str
    since: float
    # A writer's login, or None for the admin.
    paused_by: str | None


def pause(db: sa.Connection, repository: RepositoryRef | None, now: float, writer: str | None = None) -> bool:
    """Hold work, and say whether that changed anything. The admin's hold takes the place of a writer's."""
    number, name = (repository.id, repository.name) if repository else (EVERYTHING, "")
    lock(db, f"hold:{number}")
    if writer is None:
        db.execute(holds.delete().where(holds.c.repository_id == number, _OF_WRITER))
    return insert_new(db, holds, repository_id=number, repository=name, since=now, paused_by=writer)


def resume(db: sa.Connection, repository_id: int, now: float, writer: str | None = None) -> bool:
    """Lift one hold, unless it is the admin's and a writer asks. Jobs that another still covers are held again."""
    liftable = _OF_WRITER if writer else sa.true()
    if lifted := db.execute(holds.delete().where(holds.c.repository_id == repository_id, liftable)).rowcount > 0:
        jobs.release(db, now)
    return lifted


def seen_by(db: sa.Connection, viewer: Viewer) -> list[Hold]:
    """The holds that bear on the viewer, with that of everything first."""
    found = (Hold(**row) for row in db.execute(_ALL).mappings())
    return [hold for hold in found if hold.repository_id == EVERYTHING or viewer.may_see(hold.repository_id)]


def paused(db: sa.Connection) -> dict[int, str]:
    """Each held repository's name, by id. `EVERYTHING` stands for all."""
    return {row.repository_id: row.repository for row in db.execute(sa.select(holds))}


def is_held(db: sa.Connection, repository_id: int | None) -> bool:
    return db.scalar(_COVERING, {"covered": repository_id or EVERYTHING}) is not None


def require_running(db: sa.Connection, repository_id: int | None) -> None:
    if is_held(db, repository_id):
        raise Held


def hold_job(db: sa.Connection, job: jobs.Job) -> None:
    """Set a job aside until `resume`. If the hold was lifted meanwhile, it stays due."""
    # The lock makes a `resume` either come first, or see this job as held.
    covered = _COVERING.with_for_update(read=True).exists()
    commit_with(db, (jobs.holding(job, covered), {"covered": job.repository_id}))
