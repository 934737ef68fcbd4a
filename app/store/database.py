"""Transactions, with the same queries on SQLite and PostgreSQL.

SQLite has one writer, and one commit for all writes that wait. On PostgreSQL writes run side by side, so a query that
writes what it has read locks that first: see `locks`.
"""

import asyncio
import contextvars
import functools
import importlib
import itertools
import json
import re
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import sqlalchemy as sa

from autodev.app.core import lease

P = ParamSpec("P")
T = TypeVar("T")
A = TypeVar("A")
Query = Callable[[sa.Connection], T]
_Errors = type[Exception] | tuple[()]
# With its parameters.
Statement = tuple[sa.Executable, dict[str, Any]]

# A query sets this key of `connection.info` when it has made a job due.
QUEUED = "queued"
LARGEST_BATCH = 100
# How long a query waits for a database that is restarting, or for a lock.
PATIENCE_SECONDS = 20
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class DatabaseUnreachable(Exception):
    """The database did not answer, and nothing was written."""


class Blocked(DatabaseUnreachable):
    """Another transaction holds a lock that this one needs, and nothing was written."""


class Conflict(Exception):
    """What a query read was changed before it wrote. The query is run again."""


class CommitUncertain(Exception):
    """The commit failed, so the write may or may not be stored."""


class Backend(Protocol):
    """Runs a whole function on a connection in another thread. The connection begins no transaction by itself."""

    engine: sa.Engine

    async def reading(self, query: Query[T]) -> T: ...
    async def writing(self, query: Query[T]) -> T: ...

    def begin(self, db: sa.Connection) -> None:
        """Begin a transaction that will write."""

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
        self._batching: asyncio.Task[None] | None = None
        self._writers: set[asyncio.Task[None]] = set()
        # Set when a transaction has added a job.
        self.queued = asyncio.Event()
        sa.event.listen(backend.engine, "before_cursor_execute", _with_storable_text, retval=True)

    @property
    def shared(self) -> bool:
        """Whether several nodes may be using it."""
        return self.backend.engine.dialect.name == "postgresql"

    async def read(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        context = contextvars.copy_context()
        return await _retrying(self.backend.reading, lambda db: context.run(query, db, *args, **kwargs))

    async def write(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a query in a transaction, which is on disk when this returns. A cancelled caller still waits."""
        context = contextvars.copy_context()
        write = self._pending(lambda db, _: [context.run(query, db, *args, **kwargs)], None)
        result: T = await self._submit(write, alone=self.shared)
        return result

    async def write_among(self, query: Callable[[sa.Connection, list[A]], list[T]], item: A) -> T:
        """Like `write`, but one run of the query takes the items of all who wait for it."""
        write = self._pending(query, item)
        # A batch would hold the locks of several jobs.
        result: T = await self._submit(write, alone=write.held is not None and self.shared)
        return result

    def _pending(self, query: Callable[[sa.Connection, list[Any]], list[Any]], item: Any) -> _Write:
        return _Write(query, item, lease.current(), asyncio.get_running_loop().create_future())

    async def _submit(self, write: _Write, *, alone: bool) -> Any:
        if alone:
            self._spawn(self._write_alone(write))
        else:
            self._waiting.append(write)
            if self._batching is None or self._batching.done():
                self._batching = self._spawn(self._write_all())
        try:
            return await asyncio.shield(write.outcome)
        except asyncio.CancelledError:
            await asyncio.gather(asyncio.shield(write.outcome), return_exceptions=True)
            raise

    def _spawn(self, writing: Coroutine[None, None, None]) -> asyncio.Task[None]:
        self._writers.add(writer := asyncio.create_task(writing))
        writer.add_done_callback(self._writers.discard)
        return writer

    async def flush(self) -> None:
        while self._writers:
            await asyncio.wait(self._writers)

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
            await self._commit(batch, unless=Blocked)
        except Exception as error:
            unanswered = isinstance(error, DatabaseUnreachable | CommitUncertain)
            if not isinstance(error, Blocked) and (unanswered or len(batch) == 1):
                for write in batch:
                    write.outcome.set_exception(error)
                return
            # All were rolled back, so each has its own turn, and only the one at fault fails or waits.
            for write in batch:
                if self.shared:
                    self._spawn(self._write_alone(write))
                else:
                    await self._write_alone(write)

    async def _write_alone(self, write: _Write) -> None:
        try:
            await self._commit([write])
        except Exception as error:
            write.outcome.set_exception(error)
        finally:
            write.outcome.cancel()

    async def _commit(self, batch: list[_Write], unless: _Errors = ()) -> None:
        results, queued = await _retrying(self.backend.writing, lambda db: self._transaction(batch, db), unless)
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


async def _retrying(run: Callable[[Query[T]], Awaitable[T]], query: Query[T], unless: _Errors = ()) -> T:
    """Run a query until it gets through. Between tries it has no thread, connection or lock."""

    def guarded(db: sa.Connection) -> T:
        try:
            return query(db)
        except StopIteration as error:  # A future cannot carry it.
            raise RuntimeError("A query raised StopIteration") from error

    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.0
    while True:
        try:
            return await run(guarded)
        except Conflict:  # Another write got through, so there is nothing to wait for.
            continue
        except DatabaseUnreachable as error:
            if isinstance(error, unless) or time.monotonic() > deadline:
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
def inserting(dialect: str, table: sa.Table, replacing: tuple[str, ...] = ()) -> sa.Insert:
    """Return a cached insert or upsert for this dialect. Building a statement costs more than running it."""
    insert = importlib.import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    if replacing:
        new = {name: insert.excluded[name] for name in replacing}
        insert = insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=new)
    else:
        insert = insert.on_conflict_do_nothing()
    statement: sa.Insert = insert.execution_options(preserve_rowcount=True)
    return statement


def insert_new(connection: sa.Connection, table: sa.Table, **values: Any) -> bool:
    """Insert a row unless its key is taken, and say whether it was new."""
    return connection.execute(inserting(connection.dialect.name, table), values).rowcount == 1


def insert_missing(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    """Insert those of the rows whose keys are not taken."""
    if rows:
        connection.execute(inserting(connection.dialect.name, table), rows)


def upsert(connection: sa.Connection, table: sa.Table, **values: Any) -> None:
    connection.execute(inserting(connection.dialect.name, table, tuple(values)), values)


def as_dicts(connection: sa.Connection, query: sa.Executable) -> list[dict[str, Any]]:
    return [dict(row) for row in connection.execute(query).mappings()]
