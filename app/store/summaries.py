"""What handlers may ask about recent work. Each answer has a bounded number of rows, however much is stored."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from autodev.app.core.clock import Clock
from autodev.app.core.scope import Scope
from autodev.app.core.task import Endings, Json, RepositoryRef, State, Task
from autodev.app.store.activity import FOR_A_PERSON
from autodev.app.store.database import Database
from autodev.app.store.deliveries import unpacked
from autodev.app.store.ledger import settled_totals, totals
from autodev.app.store.schema import deliveries, ledger, tasks
from autodev.app.store.scopes import covers, parts_of
from autodev.app.store.tasks import LIVE, select

_WAITING = tasks.c.state.in_(FOR_A_PERSON)
_REPOSITORY = tasks.c["installation_id", "repository_id", "repository"]


class Summaries:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    async def _rows(self, query: sa.Executable) -> Sequence[Any]:
        return await self._database.read(lambda db: db.execute(query).all())

    async def _count(self, table: sa.Table, *conditions: sa.ColumnElement[bool]) -> int:
        return int((await self._rows(sa.select(sa.func.count()).select_from(table).where(*conditions)))[0][0])

    async def _newest(self, scope: Scope, most: int, *conditions: sa.ColumnElement[bool]) -> tuple[list[Task], int]:
        conditions = (sa.or_(*parts_of(scope)), *conditions)
        return await self._database.read(select, *conditions, limit=most), await self._count(tasks, *conditions)

    async def active(self, since: float, most: int) -> list[RepositoryRef]:
        """The repositories where a task waits for a person, and then the latest to have had a task."""
        waits = sa.func.max(sa.case((_WAITING, 1), else_=0))
        query = sa.select(*_REPOSITORY).where(tasks.c.repository.is_not(None), LIVE | (tasks.c.changed_at >= since))
        query = query.group_by(*_REPOSITORY).order_by(waits.desc(), sa.func.max(tasks.c.changed_at).desc())
        return [RepositoryRef(*row) for row in await self._rows(query.limit(most))]

    async def waiting(self, scope: Scope, most: int) -> tuple[list[Task], int]:
        """The newest tasks that wait for a person, and how many there are."""
        return await self._newest(scope, most, _WAITING)

    async def ended(
        self, scope: Scope, since: float, state: State, code: str | None, most: int
    ) -> tuple[list[Task], int]:
        """The newest tasks that ended so, and how many there are."""
        why = tasks.c.reason_code == code if code else sa.true()
        return await self._newest(scope, most, tasks.c.state == state, tasks.c.changed_at >= since, why)

    async def changed(self, scope: Scope, since: float, most: int) -> list[Task]:
        """The newest tasks that have changed their state."""
        return await self._database.read(select, sa.or_(*parts_of(scope)), tasks.c.changed_at >= since, limit=most)

    async def endings(self, scope: Scope, since: float, kinds: Sequence[str]) -> list[Endings]:
        """Count the ended tasks of these kinds."""
        over = sa.select(*_REPOSITORY, tasks.c.state, tasks.c.reason_code).where(~LIVE, tasks.c.changed_at >= since)
        rows = over.where(sa.or_(*parts_of(scope)), tasks.c.kind.in_(kinds)).subquery()
        counted = await self._rows(sa.select(rows, sa.func.count()).group_by(*rows.c))
        return [Endings(RepositoryRef(*row[:3]) if row.repository else None, *row[3:]) for row in counted]

    async def spent(self, scope: Scope, since: float) -> float:
        """The dollars that model calls have cost. One that is not settled counts at its worst case."""
        query = sa.select(sa.func.sum(ledger.c.usd)).where(ledger.c.at >= since)
        return float((await self._rows(query.where(covers(scope, ledger.c.repository_id))))[0][0] or 0)

    async def spent_from(self, accounts: Collection[str]) -> dict[str, float]:
        """The dollars charged to each account, without the calls that are under way."""
        return await self._database.read(settled_totals, accounts, self._clock.now())

    async def charged_to(self, accounts: Collection[str]) -> dict[str, float]:
        """The dollars charged to each account, with the worst cases of the calls that are under way."""
        return await self._database.read(totals, accounts)

    async def announced(self, scope: Scope, since: float, event: str, most: int) -> tuple[list[Json], int]:
        """The latest payloads of an `autodev.` event, and how many there were."""
        kept = (deliveries.c.event == event, deliveries.c.received_at >= since, sa.func.length(deliveries.c.body) > 0)
        these = (*kept, deliveries.c.source == "autodev", covers(scope, deliveries.c.repository_id))
        latest = sa.select(deliveries.c.body).where(*these).order_by(deliveries.c.received_at.desc()).limit(most)
        return [json.loads(unpacked(row.body)) for row in await self._rows(latest)], await self._count(
            deliveries, *these
        )
