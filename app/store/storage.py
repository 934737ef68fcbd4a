"""Durable keys and values for a plugin, a task or a topic; and a task's blobs, transcripts and spending."""

import copy
import functools
import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import sqlalchemy as sa

from autodev.app.core import lease
from autodev.app.core.clock import Clock
from autodev.app.core.spending import Charge, Cost, Shortfall
from autodev.app.core.task import Json, Task
from autodev.app.store import kill_switch, ledger, tasks
from autodev.app.store.database import Conflict, Database, inserting, upsert
from autodev.app.store.locks import commit_with
from autodev.app.store.schema import blobs, records, transcripts

T = TypeVar("T")

MAX_KEY = 500
MAX_VALUE_BYTES = 1024 * 1024

# Building a statement costs more than running it.
_OWNER, _NAME = sa.bindparam("owner", type_=sa.Text), sa.bindparam("name", type_=sa.Text)
_RECORD = sa.select(records.c.value).where(records.c.owner == _OWNER, records.c.name == _NAME)
_THIS = (records.c.owner == sa.bindparam("its_owner")) & (records.c.name == sa.bindparam("its_name"))
_TEXT = sa.cast(records.c.value, sa.Text).label("text")
_WITH_TEXT = _RECORD.add_columns(_TEXT)
_SWAP = records.update().where(_THIS, sa.bindparam("old") == _TEXT).returning(records.c.name)
_DELETE = records.delete().where(_THIS)
_RECORDS = sa.select(records.c.name, records.c.value).where(records.c.owner == _OWNER)
# LIKE would ignore case on SQLite.
_PREFIXED = _RECORDS.where(sa.func.substr(records.c.name, 1, sa.bindparam("length", type_=sa.Integer)) == _NAME)
_BLOB = sa.select(blobs.c.content).where(blobs.c.owner == _OWNER, blobs.c.name == _NAME)
_APPEND = transcripts.insert()


class Storage:
    """JSON values by key, in the service's database. No other plugin sees a plugin's.

    With the task that a step `claimed`, writes fail once that claim is superseded. `limited` checks the sizes.
    """

    def __init__(
        self, database: Database, clock: Clock, owner: str, claimed: Task | None = None, *, limited: bool = False
    ) -> None:
        self.owner = owner
        self._database = database
        self._clock = clock
        self._claimed = claimed
        self._limited = limited

    def _key(self, key: str) -> str:
        return checked_key(key) if self._limited else key

    def _value(self, value: T) -> T:
        return checked_value(value) if self._limited else value

    async def _write(self, query: Callable[[sa.Connection], T]) -> T:
        def fenced(db: sa.Connection) -> T:
            if self._claimed:
                tasks.fence(db, self._claimed)
            return query(db)

        return await self._database.write(fenced)

    async def get(self, key: str, default: Any = None) -> Any:
        which = {"owner": self.owner, "name": self._key(key)}
        value = await self._database.read(lambda db: db.scalar(_RECORD, which))
        return default if value is None else value

    async def put(self, key: str, value: Any) -> None:
        row = {"owner": self.owner, "name": self._key(key), "value": self._value(value)}
        await self._write(lambda db: commit_with(db, (inserting(db.dialect.name, records, ("value",)), row)))

    async def delete(self, key: str) -> None:
        which = {"its_owner": self.owner, "its_name": self._key(key)}
        await self._write(lambda db: commit_with(db, (_DELETE, which)))

    async def items(self, prefix: str = "") -> dict[str, Any]:
        """Everything whose key starts with `prefix`, in the order of the keys."""
        query = _PREFIXED if self._key(prefix) else _RECORDS
        which = {"owner": self.owner, "name": prefix, "length": len(prefix)}
        rows = await self._database.read(lambda db: db.execute(query, which).all())
        return dict(sorted((row.name, row.value) for row in rows))

    async def update(self, key: str, change: Callable[[Any], T], default: Any = None) -> T:
        """Store and return what `change` makes of the value, atomically. `change` may be called more than once."""
        which = {"owner": self.owner, "name": self._key(key)}

        def query(db: sa.Connection) -> T:
            # No lock is held while `change` runs, as all tasks may need this key. A value that moved is read again.
            old, text = db.execute(_WITH_TEXT, which).first() or (None, None)
            new = self._value(change(copy.deepcopy(default) if old is None else old))
            swap = (_SWAP, {"its_owner": self.owner, "its_name": key, "old": text, "value": new})
            [stored] = commit_with(db, (_first(db.dialect.name), which | {"value": new}) if text is None else swap)
            if not stored:
                raise Conflict
            return new

        return await self._write(query)

    async def blob(self, name: str) -> bytes | None:
        """The bytes kept under a name. Unstable."""
        content: bytes | None = await self._database.read(
            lambda db: db.scalar(_BLOB, {"owner": self.owner, "name": name})
        )
        return content

    async def blob_names(self) -> list[str]:
        """The names of the blobs, in order. Unstable."""
        query = sa.select(blobs.c.name).where(blobs.c.owner == self.owner).order_by(blobs.c.name)
        return await self._database.read(lambda db: list(db.scalars(query)))

    async def put_blob(self, name: str, content: bytes) -> None:
        """Keep bytes under a name. Unstable."""
        await self._write(lambda db: upsert(db, blobs, owner=self.owner, name=name, content=content))

    async def transcript(self, name: str) -> list[Json]:
        """The entries that were appended under a name. Unstable."""
        query = sa.select(transcripts.c.entry).where(transcripts.c.owner == self.owner, transcripts.c.name == name)
        return await self._database.read(lambda db: list(db.scalars(query.order_by(transcripts.c.id))))

    async def append(self, name: str, entry: Json, blob: bytes | None = None) -> None:
        """Add to a transcript and, in the same transaction, replace the blob of the same name. Unstable."""

        def query(db: sa.Connection) -> None:
            db.execute(_APPEND, {"owner": self.owner, "name": name, "entry": entry})
            if blob is not None:
                upsert(db, blobs, owner=self.owner, name=name, content=blob)

        await self._write(query)

    async def spent(self) -> float:
        """The dollars charged to this owner. Unstable."""
        return await self._database.read(ledger.spent, self.owner)

    async def reserve(self, charge: Charge, caps: Mapping[str, float]) -> int | Shortfall:
        """Charge a call's worst case before it is made. Raises `Held` while the kill switch is on. Unstable."""

        def query(db: sa.Connection) -> int | Shortfall:
            kill_switch.require_running(db, charge.repository_id)
            return ledger.reserve(db, self.owner, charge, caps, self._clock.now())

        return await self._write(query)

    async def settle(self, reservation: int, cost: Cost) -> None:
        """Replace a reservation with the true cost, even if the task was cancelled meanwhile. Unstable."""
        with lease.holding(None):
            await self._database.write(ledger.settle, reservation, cost)


@functools.cache
def _first(dialect: str) -> sa.Executable:
    """An insert of a record that returns no row if another node was first."""
    return inserting(dialect, records).returning(records.c.name)


def checked_key(key: str) -> str:
    if not isinstance(key, str) or len(key) > MAX_KEY or "\0" in key:
        raise ValueError(f"A key is a string of at most {MAX_KEY} characters, without NUL; not {repr(key)[:60]}")
    return key


def checked_value(value: T) -> T:
    if len(json.dumps(value, allow_nan=False)) > MAX_VALUE_BYTES:
        raise ValueError("A stored value is at most 1 MB of JSON.")
    return value
