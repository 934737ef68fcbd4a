"""What a task or a plugin keeps, opaque to the service: records, blobs, transcripts and a ledger."""

from collections.abc import Callable
from typing import Any, TypeVar

import sqlalchemy as sa

from autodev.app.clock import Clock
from autodev.app.store import tasks
from autodev.app.store.database import Database, upsert
from autodev.app.store.schema import blobs, ledger, records, transcripts
from autodev.app.tasks.task import Json, Task

T = TypeVar("T")


def spent(db: sa.Connection, owner: str) -> float:
    return db.scalar(sa.select(sa.func.sum(ledger.c.usd)).where(ledger.c.owner == owner)) or 0.0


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

    async def records(self) -> Json:
        query = sa.select(records.c.name, records.c.value).where(records.c.owner == self._owner)
        return await self._database.read(lambda db: {row.name: row.value for row in db.execute(query)})

    async def put(self, name: str, value: Any) -> None:
        await self._write(lambda db: upsert(db, records, owner=self._owner, name=name, value=value))

    async def blob(self, name: str) -> bytes | None:
        query = sa.select(blobs.c.content).where(blobs.c.owner == self._owner, blobs.c.name == name)
        content: bytes | None = await self._database.read(lambda db: db.scalar(query))
        return content

    async def put_blob(self, name: str, content: bytes) -> None:
        await self._write(lambda db: upsert(db, blobs, owner=self._owner, name=name, content=content))

    async def transcript(self, name: str) -> list[Json]:
        query = sa.select(transcripts.c.entry).where(transcripts.c.owner == self._owner, transcripts.c.name == name)
        return await self._database.read(lambda db: list(db.scalars(query.order_by(transcripts.c.id))))

    async def append(self, name: str, entry: Json, blob: bytes | None = None) -> None:
        """Add to a transcript and, in the same transaction, replace the blob of the same name."""

        def query(db: sa.Connection) -> None:
            db.execute(transcripts.insert().values(owner=self._owner, name=name, entry=entry))
            if blob is not None:
                upsert(db, blobs, owner=self._owner, name=name, content=blob)

        await self._write(query)

    async def spent(self) -> float:
        return await self._database.read(spent, self._owner)

    async def reserve(self, usd: float, cap: float, details: Json) -> int | None:
        """Charge a call's worst case before it is made. None if that would pass the cap."""

        def query(db: sa.Connection) -> int | None:
            if spent(db, self._owner) + usd > cap:
                return None
            row = {"owner": self._owner, "at": self._clock.now(), "usd": usd, "settled": False, "details": details}
            return int(db.execute(ledger.insert().values(row).returning(ledger.c.id)).scalar_one())

        return await self._write(query)

    async def settle(self, reservation: int, usd: float, details: Json) -> None:
        """Not fenced: the money is spent even if the task was cancelled meanwhile."""

        def query(db: sa.Connection) -> None:
            earlier = db.execute(sa.select(ledger.c.details).where(ledger.c.id == reservation)).scalar_one()
            settled = {"usd": usd, "settled": True, "details": earlier | details}
            db.execute(ledger.update().where(ledger.c.id == reservation).values(settled))

        await self._database.write(query)
