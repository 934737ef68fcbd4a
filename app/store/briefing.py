"""What chat and the briefing read. Each query returns a bounded number of rows, however much is stored."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from autodev.app.core.states import State
from autodev.app.core.task import Json, RepositoryRef, Task
from autodev.app.store.schema import deliveries, ledger, tasks
from autodev.app.store.scopes import Scope
from autodev.app.store.tasks import LIVE, select

_WAITING = tasks.c.state.in_([State.PAUSED, State.WAITING_HUMAN_REVIEW])
_REPOSITORY = tasks.c["installation_id", "repository_id", "repository"]


class Endings(NamedTuple):
    repository: RepositoryRef | None
    state: str
    reason_code: str
    tasks: int


def beginning_with(db: sa.Connection, prefix: str) -> list[Task]:
    """Ids are hexadecimal."""
    return select(db, tasks.c.id.between(prefix, f"{prefix}g"), limit=5)


def active(db: sa.Connection, since: float, most: int) -> list[RepositoryRef]:
    """Those where a task waits, and then the latest to have had one."""
    waits = sa.func.max(sa.case((_WAITING, 1), else_=0))
    query = sa.select(*_REPOSITORY).where(tasks.c.repository.is_not(None), LIVE | (tasks.c.changed_at >= since))
    query = query.group_by(*_REPOSITORY).order_by(waits.desc(), sa.func.max(tasks.c.changed_at).desc())
    return [RepositoryRef(*row) for row in db.execute(query.limit(most))]


def _some(db: sa.Connection, scope: Scope, most: int, *conditions: sa.ColumnElement[bool]) -> tuple[list[Task], int]:
    """The newest, and how many there are."""
    conditions = (sa.or_(*scope.parts), *conditions)
    count = db.scalar(sa.select(sa.func.count()).select_from(tasks).where(*conditions))
    return select(db, *conditions, limit=most), count or 0


def waiting(db: sa.Connection, scope: Scope, most: int) -> tuple[list[Task], int]:
    return _some(db, scope, most, _WAITING)


def ended(
    db: sa.Connection, scope: Scope, since: float, state: State, code: str | None, most: int
) -> tuple[list[Task], int]:
    why = tasks.c.reason_code == code if code else sa.true()
    return _some(db, scope, most, tasks.c.state == state, tasks.c.changed_at >= since, why)


def changed(db: sa.Connection, scope: Scope, since: float, most: int) -> list[Task]:
    return select(db, sa.or_(*scope.parts), tasks.c.changed_at >= since, limit=most)


def endings(db: sa.Connection, scope: Scope, since: float, kinds: Sequence[str]) -> list[Endings]:
    over = sa.select(*_REPOSITORY, tasks.c.state, tasks.c.reason_code).where(~LIVE, tasks.c.changed_at >= since)
    rows = over.where(sa.or_(*scope.parts), tasks.c.kind.in_(kinds)).subquery()
    counted: Any = db.execute(sa.select(rows, sa.func.count()).group_by(*rows.c))
    return [Endings(RepositoryRef(*row[:3]) if row.repository else None, *row[3:]) for row in counted]


def spent(db: sa.Connection, scope: Scope, since: float) -> float:
    query = sa.select(sa.func.sum(ledger.c.usd)).where(ledger.c.at >= since, ledger.c.settled)
    return db.scalar(query.where(scope.covers(ledger.c.repository_id))) or 0.0


def announced(db: sa.Connection, scope: Scope, since: float, event: str, most: int) -> tuple[list[Json], int]:
    """The latest payloads of one of the service's own events, and how many there were."""
    kept = (deliveries.c.event == event, deliveries.c.received_at >= since, sa.func.length(deliveries.c.body) > 0)
    these = (*kept, deliveries.c.source == "autodev", scope.covers(deliveries.c.repository_id))
    bodies = db.scalars(
        sa.select(deliveries.c.body).where(*these).order_by(deliveries.c.received_at.desc()).limit(most)
    )
    payloads = [json.loads(body) for body in bodies]
    return payloads, db.scalar(sa.select(sa.func.count()).select_from(deliveries).where(*these)) or 0
