"""What a task or a plugin keeps, opaque to the service: records, blobs, transcripts and a ledger."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import sqlalchemy as sa

from autodev.app.core.clock import Clock
from autodev.app.core.task import Json, Task
from autodev.app.store import lease, ledger, switch, tasks
from autodev.app.store.database import Database, upsert
from autodev.app.store.schema import blobs, records, transcripts

T = TypeVar("T")

_RECORD = sa.select(records.c.value).where(
    records.c.owner == sa.bindparam("owner"), records.c.name == sa.bindparam("name")
)
_APPEND = transcripts.insert()


class Storage:
    """One owner's rows. Given the task that a step claimed, writes fail once that claim is superseded."""

    def __init__(self, database: Database, clock: Clock, owner: str, claimed: Task | None = None) -> None:
        self._database = database
        self._clock = clock
        self._owner = owner
        self._claimed = claimed

    async def _write(self, query: Callable[[sa.Connection], T]) -> T:
        def fenced(db: sa.Connection) -> T:
            if self._claimed:
                tasks.fence(db, self._claimed)
            return query(db)

        return await self._database.write(fenced)

    async def records(self, prefix: str = "") -> Json:
        query = sa.select(records.c.name, records.c.value).where(records.c.owner == self._owner)
        if prefix:  # LIKE would ignore case on SQLite.
            query = query.where(sa.func.substr(records.c.name, 1, len(prefix)) == prefix)
        return await self._database.read(lambda db: {row.name: row.value for row in db.execute(query)})

    async def get(self, name: str) -> Any:
        return await self._database.read(lambda db: db.scalar(_RECORD, {"owner": self._owner, "name": name}))

    async def update(self, name: str, change: Callable[[Any], T]) -> T:
        """Replace a record, or None, with what a pure function makes of it, in one transaction."""

        def query(db: sa.Connection) -> T:
            old = db.scalar(_RECORD, {"owner": self._owner, "name": name})
            upsert(db, records, owner=self._owner, name=name, value=(new := change(old)))
            return new

        return await self._write(query)

    async def put(self, name: str, value: Any) -> None:
        await self._write(lambda db: upsert(db, records, owner=self._owner, name=name, value=value))

    async def delete(self, name: str) -> None:
        query = records.delete().where(records.c.owner == self._owner, records.c.name == name)
        await self._write(lambda db: db.execute(query).close())

    async def blob(self, name: str) -> bytes | None:
        query = sa.select(blobs.c.content).where(blobs.c.owner == self._owner, blobs.c.name == name)
        content: bytes | None = await self._database.read(lambda db: db.scalar(query))
        return content

    async def blob_names(self) -> list[str]:
        query = sa.select(blobs.c.name).where(blobs.c.owner == self._owner).order_by(blobs.c.name)
        return await self._database.read(lambda db: list(db.scalars(query)))

    async def put_blob(self, name: str, content: bytes) -> None:
        await self._write(lambda db: upsert(db, blobs, owner=self._owner, name=name, content=content))

    async def transcript(self, name: str) -> list[Json]:
        query = sa.select(transcripts.c.entry).where(transcripts.c.owner == self._owner, transcripts.c.name == name)
        return await self._database.read(lambda db: list(db.scalars(query.order_by(transcripts.c.id))))

    async def append(self, name: str, entry: Json, blob: bytes | None = None) -> None:
        """Add to a transcript and, in the same transaction, replace the blob of the same name."""

        def query(db: sa.Connection) -> None:
            db.execute(_APPEND, {"owner": self._owner, "name": name, "entry": entry})
            if blob is not None:
                upsert(db, blobs, owner=self._owner, name=name, content=blob)

        await self._write(query)

    async def spent(self) -> float:
        return await self._database.read(ledger.spent, self._owner)

    async def reserve(self, charge: ledger.Charge, caps: Mapping[str, float]) -> int | ledger.Shortfall:
        """Charge a call's worst case before it is made. Raises `Held` while the kill switch is on."""

        def query(db: sa.Connection) -> int | ledger.Shortfall:
            switch.require_running(db, charge.repository_id)
            return ledger.reserve(db, self._owner, charge, caps, self._clock.now())

        return await self._write(query)

    async def settle(self, reservation: int, cost: ledger.Cost) -> None:
        """Not fenced: the money is spent even if the task was cancelled meanwhile."""
        with lease.holding(None):
            await self._database.write(ledger.settle, reservation, cost)
