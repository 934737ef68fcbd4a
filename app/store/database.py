"""Transactions, alike on SQLite and PostgreSQL: one writer at a time, and one commit for all writes that wait."""

import asyncio
import contextvars
import functools
import importlib
import itertools
import json
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import sqlalchemy as sa

from autodev.app.core import lease

P = ParamSpec("P")
T = TypeVar("T")
A = TypeVar("A")
Query = Callable[[sa.Connection], T]

# A query sets this key of `connection.info` when it has made a job due.
QUEUED = "queued"
LARGEST_BATCH = 100
# How long a query waits for a database that is restarting.
PATIENCE_SECONDS = 20
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class DatabaseUnreachable(Exception):
    """The database did not answer, and nothing was written."""


class CommitUncertain(Exception):
    """The commit failed, so the write may or may not be stored."""


class Backend(Protocol):
    """Runs a whole function on a connection in another thread. The connection begins no transaction by itself."""

    engine: sa.Engine

    async def reading(self, query: Query[T]) -> T: ...
    async def writing(self, query: Query[T]) -> T: ...

    def begin(self, db: sa.Connection) -> None:
        """Begin a transaction, once no other process is writing."""

    def commit(self, db: sa.Connection, *, queued: bool) -> None: ...


@dataclass
class _Write:
    # Given the items of neighbours that name it too, it returns a result for each.
    query: Callable[[sa.Connection, list[Any]], list[Any]]
    item: Any
    held: lease.Lease | None
    outcome: asyncio.Future[Any]


class Database:
    """Runs queries. One may be run more than once, so it must have no effect outside its connection."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._waiting: list[_Write] = []
        self._writer: asyncio.Task[None] | None = None
        # Set when a transaction has added a job.
        self.queued = asyncio.Event()
        sa.event.listen(backend.engine, "before_cursor_execute", _with_storable_text, retval=True)

    @property
    def shared(self) -> bool:
        """Whether several nodes may be using it."""
        return self.backend.engine.dialect.name == "postgresql"

    async def read(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        context = contextvars.copy_context()
        return await _retry_unreachable(self.backend.reading, lambda db: context.run(query, db, *args, **kwargs))

    async def write(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a query in a transaction, which is on disk when this returns. A cancelled caller still waits."""
        context = contextvars.copy_context()
        return await self.write_among(lambda db, _: [context.run(query, db, *args, **kwargs)], None)

    async def write_among(self, query: Callable[[sa.Connection, list[A]], list[T]], item: A) -> T:
        """Like `write`, but one run of the query takes the items of all who wait for it."""
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Write(query, item, lease.current(), outcome))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_all())
        try:
            return await asyncio.shield(outcome)
        except asyncio.CancelledError:
            await asyncio.gather(asyncio.shield(outcome), return_exceptions=True)
            raise

    async def flush(self) -> None:
        if self._writer:
            await asyncio.wait([self._writer])

    async def _write_all(self) -> None:
        batch: list[_Write] = []
        try:
            while batch := self._waiting[:LARGEST_BATCH]:
                del self._waiting[:LARGEST_BATCH]
                await self._write_together(batch)
        finally:  # Only a closing event loop leaves any.
            for write in (*batch, *self._waiting):
                write.outcome.cancel()

    async def _write_together(self, batch: list[_Write]) -> None:
        try:
            results, queued = await _retry_unreachable(self.backend.writing, lambda db: self._transaction(batch, db))
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, DatabaseUnreachable | CommitUncertain):
                # All were rolled back, so each has its own turn, and only the one at fault fails.
                for write in batch:
                    await self._write_together([write])
            else:
                for write in batch:
                    write.outcome.set_exception(error)
            return
        if queued:
            self.queued.set()
        for write, result in zip(batch, results, strict=True):
            write.outcome.set_result(result)

    def _transaction(self, batch: list[_Write], db: sa.Connection) -> tuple[list[Any], bool]:
        db.info.pop(QUEUED, None)
        self.backend.begin(db)
        results = []
        for (query, held), writes in itertools.groupby(batch, lambda write: (write.query, write.held)):
            if held:
                held.check(db)
            results += query(db, [write.item for write in writes])
        queued = db.info.pop(QUEUED, False)
        self.backend.commit(db, queued=queued)
        return results, queued


async def _retry_unreachable(run: Callable[[Query[T]], Awaitable[T]], query: Query[T]) -> T:
    def guarded(db: sa.Connection) -> T:
        try:
            return query(db)
        except StopIteration as error:  # A future cannot carry it.
            raise RuntimeError("A query raised StopIteration") from error

    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.0
    while True:
        try:
            return await run(guarded)
        except DatabaseUnreachable:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(pause)
        pause = min(pause + 0.1, 1)


def storable(value: Any) -> Any:
    """Replace what a database refuses in text: NUL on PostgreSQL, and half a surrogate pair on both."""
    if isinstance(value, str):
        return value if value.isascii() and "\0" not in value else _UNSTORABLE.sub("\ufffd", value)
    return value


def to_json(value: Any) -> str:
    """Encode JSON, with null for NaN and the infinities, which PostgreSQL refuses."""
    try:
        return json.dumps(value, allow_nan=False)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None))


def _with_storable_text(_db: Any, _cursor: Any, statement: str, parameters: Any, *_: Any) -> tuple[str, Any]:
    def row(values: Any) -> Any:
        if isinstance(values, dict):
            return {name: storable(value) for name, value in values.items()}
        return tuple(map(storable, values))

    return statement, [row(values) for values in parameters] if isinstance(parameters, list) else row(parameters)


@functools.cache
def _insert(dialect: str, table: sa.Table, replacing: tuple[str, ...]) -> sa.Executable:
    """Return a cached insert or upsert for this dialect. Building a statement costs more than running it."""
    insert = importlib.import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    if replacing:
        new = {name: insert.excluded[name] for name in replacing}
        insert = insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=new)
    else:
        insert = insert.on_conflict_do_nothing()
    statement: sa.Executable = insert.execution_options(preserve_rowcount=True)
    return statement


def insert_new(connection: sa.Connection, table: sa.Table, **values: Any) -> bool:
    """Insert a row unless its key is taken, and say whether it was new."""
    return connection.execute(_insert(connection.dialect.name, table, ()), values).rowcount == 1


def insert_missing(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    """Insert those of the rows whose keys are not taken."""
    if rows:
        connection.execute(_insert(connection.dialect.name, table, ()), rows)


def upsert(connection: sa.Connection, table: sa.Table, **values: Any) -> None:
    connection.execute(_insert(connection.dialect.name, table, tuple(values)), values)


def as_dicts(connection: sa.Connection, query: sa.Executable) -> list[dict[str, Any]]:
    return [dict(row) for row in connection.execute(query).mappings()]
