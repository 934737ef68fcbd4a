"""The SQLite back end. One service owns the file, and an operator's commands may open it beside that service."""

import asyncio
import contextlib
import fcntl
import sqlite3
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar, cast

import aiosqlite
import sqlalchemy as sa

from autodev.app.core.errors import SetupError
from autodev.app.store.database import Query, to_json

T = TypeVar("T")

READERS = 3
# SQLite's lock has no queue: a writer in another process gets in only if it finds a gap.
GAP_SECONDS = 0.02
PAGES_AT_ONCE = 512
PRAGMAS = (
    "journal_mode = WAL",
    "journal_size_limit = 16777216",  # Just over what the log holds between two checkpoints.
    "wal_autocheckpoint = 4000",
    "synchronous = FULL",
    "foreign_keys = ON",
)


class _TrackingConnection(sqlite3.Connection):
    """Remembers its cursors, since one that is left half read would keep later queries on an old snapshot."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.cursors: list[sqlite3.Cursor] = []

    def cursor(self, *args: Any, **kwargs: Any) -> Any:
        self.cursors.append(cursor := super().cursor(*args, **kwargs))
        return cursor


class _ConnectionThread:
    """A connection whose thread is given a whole query at a time. An async driver would change threads at each call."""

    def __init__(self, db: sa.Connection) -> None:
        self._db, self._driver = db, cast(_TrackingConnection, db.connection.driver_connection)
        self._thread = ThreadPoolExecutor(1, "database")
        self.load = 0

    async def run(self, query: Query[T]) -> T:
        self.load += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._run, query)
        finally:
            self.load -= 1

    def _run(self, query: Query[T]) -> T:
        try:
            return query(self._db)
        finally:
            while self._driver.cursors:
                self._driver.cursors.pop().close()
            self._db.rollback()
            self._driver.rollback()  # SQLAlchemy does not pass it on after a commit that failed.

    def close(self) -> None:
        self._thread.shutdown()
        self._db.close()


class Sqlite:
    def __init__(self, engine: sa.Engine, writer: _ConnectionThread, readers: list[_ConnectionThread]) -> None:
        self.engine = engine
        self._writer = writer
        self._readers = readers

    async def reading(self, query: Query[T]) -> T:
        return await min(self._readers, key=lambda reader: reader.load).run(query)

    async def writing(self, query: Query[T]) -> T:
        return await self._writer.run(query)

    def begin(self, db: sa.Connection) -> None:
        db.exec_driver_sql("BEGIN IMMEDIATE")

    def commit(self, db: sa.Connection, *, queued: bool) -> None:
        db.commit()


@contextlib.asynccontextmanager
async def open_sqlite(path: Path, *, attach: bool) -> AsyncIterator[Sqlite]:
    if attach and not path.is_file():
        raise SetupError(f"There is no database at {path}. Check AUTODEV_DATA_DIR.")
    async with contextlib.AsyncExitStack() as stack:
        if not attach:
            stack.enter_context(sole_user(path))
        engine = sa.create_engine(
            "sqlite://",
            creator=lambda: _connect(path),
            poolclass=sa.NullPool,
            json_serializer=_json,
            hide_parameters=True,
        )
        try:
            writer, *readers = [await _opened(stack, engine) for _ in range(1 + READERS)]
        except sa.exc.DatabaseError as error:
            raise SetupError(f"{path} is not a database of this or an earlier AutoDev: {error.orig}") from error
        yield Sqlite(engine, writer, readers)


async def _opened(stack: contextlib.AsyncExitStack, engine: sa.Engine) -> _ConnectionThread:
    connection = _ConnectionThread(await asyncio.to_thread(engine.connect))
    stack.push_async_callback(asyncio.to_thread, connection.close)
    return connection


def _json(value: Any) -> str | bytes:
    """Encode JSON, with a bare number as bytes: SQLite would turn such text into a number, and round it."""
    return to_json(value).encode() if isinstance(value, int | float) else to_json(value)


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, timeout=10, isolation_level=None, factory=_TrackingConnection, check_same_thread=False
    )
    if connection.execute("PRAGMA page_count").fetchall() == [(0,)]:  # Only a new file can be told to shrink.
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL").fetchall()
    for pragma in PRAGMAS:
        connection.execute(f"PRAGMA {pragma}").fetchall()
    return connection


def files_of(path: Path) -> list[Path]:
    """A database's files. The write-ahead log's come first: left beside another database, they would damage it."""
    return [Path(f"{path.resolve()}{suffix}") for suffix in ("-wal", "-shm", "")]


async def shrink(path: Path) -> None:
    """Hand free pages and the write-ahead log back to the file system, beside a running service."""
    async with aiosqlite.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True, timeout=10) as db:
        [(free,)] = await db.execute_fetchall("PRAGMA freelist_count")
        for _ in range(0, free, PAGES_AT_ONCE):
            await db.executescript(f"PRAGMA incremental_vacuum({PAGES_AT_ONCE})")  # `execute` stops after one page.
            await asyncio.sleep(GAP_SECONDS)
        # Truncating holds up writers while it waits for readers, so the copying is done first and the wait is short.
        await db.executescript("PRAGMA wal_checkpoint(PASSIVE); PRAGMA busy_timeout = 500")
        await db.executescript("PRAGMA wal_checkpoint(TRUNCATE)")


@contextlib.contextmanager
def sole_user(path: Path, cure: str = "Stop it, or set AUTODEV_DATA_DIR.") -> Iterator[None]:
    """Keeps any service from opening the file, and fails if one has it."""
    path = path.resolve()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = Path(f"{path}.lock").open("w")  # noqa: SIM115
    except OSError as error:
        raise SetupError(f"Cannot write to {path.parent}: {error.strerror}. Check AUTODEV_DATA_DIR.") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(f"Another AutoDev process is using {path}. {cure}") from None
        yield
