"""PostgreSQL, which several nodes share. Writes run side by side, and none waits long for a lock."""

import asyncio
import contextlib
import functools
import time
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import procrastinate  # noqa: F401  # So that half an extra is reported like a missing one.
import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import TransactionStatus
from psycopg.rows import RowFactory, tuple_row
from psycopg.types.json import set_json_dumps
from sqlalchemy.sql.compiler import SQLCompiler

from autodev.app.core.errors import SetupError
from autodev.app.core.logs import logger
from autodev.app.store.database import (
    Blocked,
    CommitUncertain,
    DatabaseUnreachable,
    Query,
    Statement,
    storable,
    to_json,
)

T = TypeVar("T")

log = logger(__name__)

READERS, WRITERS = 3, 3
CHANNEL = "autodev"
# After this a write lets go of its locks and its thread, and tries again. That also ends any deadlock.
LOCK_WAIT_MILLISECONDS = 50
# A node that says nothing for this long in mid-write is cut off, since it holds locks.
SILENT_SECONDS = 5
ECHO_SECONDS = 5
# Unless the URL says otherwise. Keep-alives stop a firewall from forgetting a connection, and find one that it forgot.
DEFAULTS = {
    "application_name": "autodev",
    "connect_timeout": 5,
    "keepalives_idle": 30,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
# Nothing is kept in a session, prepared statements included, so any pooler will do.
OPTIONS: dict[str, Any] = {"prepare_threshold": None, "client_encoding": "utf8"}

_BEGIN = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '{SILENT_SECONDS}s';
    SET LOCAL lock_timeout = {LOCK_WAIT_MILLISECONDS}
"""
# A node that froze halfway through sending or reading a statement does not count as idle. Readers hold no such lock.
_EVICT = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
    AND application_name = current_setting('application_name')
    AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '{SILENT_SECONDS}s'
    AND pid IN (SELECT pid FROM pg_locks WHERE locktype IN ('advisory', 'transactionid') AND granted)
"""


class Postgres:
    def __init__(self, conninfo: str) -> None:
        self.conninfo = conninfo
        self.engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            isolation_level="AUTOCOMMIT",
            pool_size=READERS + WRITERS,
            pool_use_lifo=True,
            hide_parameters=True,
            use_native_hstore=False,
        )
        self._readers = ThreadPoolExecutor(READERS, "database-reader")
        self._writers = ThreadPoolExecutor(WRITERS, "database-writer")
        self._evicted_at = 0.0

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(self.conninfo, **OPTIONS)
        connection.add_notify_handler(lambda _: None)  # A pooler may hand it a listener's, which would pile up.
        set_json_dumps(to_json, connection)
        return connection

    async def reading(self, query: Query[T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._run, query)

    async def writing(self, query: Query[T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._writers, self._run, query)
        except Blocked:
            if time.monotonic() > self._evicted_at + 1:
                self._evicted_at = time.monotonic()
                await self.reading(lambda db: db.exec_driver_sql(_EVICT).close())
            raise

    def _run(self, query: Query[T]) -> T:
        db = None
        try:
            with self.engine.connect() as db:
                return query(db)
        except sa.exc.DBAPIError as error:
            if isinstance(error.orig, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected):
                raise Blocked("Another node has been writing the same rows of PostgreSQL for too long.") from None
            if isinstance(error.orig, psycopg.errors.ReadOnlySqlTransaction):  # After a failover: connect anew.
                self.engine.dispose()
            elif not (db is None or error.connection_invalidated):
                raise
            raise DatabaseUnreachable(f"PostgreSQL cannot be reached: {error.orig}") from None

    def begin(self, db: sa.Connection) -> None:
        db.exec_driver_sql(_BEGIN)

    def commit(self, db: sa.Connection, *, queued: bool) -> None:
        if _driver(db).info.transaction_status == TransactionStatus.IDLE:  # The query ended in `commit_with`.
            return
        # This fails if the connection was cut meanwhile, or a query swallowed an error, while that is still certain.
        db.exec_driver_sql(f"NOTIFY {CHANNEL}" if queued else "SELECT")
        try:
            db.commit()
        except sa.exc.DBAPIError as error:
            raise CommitUncertain(f"PostgreSQL did not confirm a commit: {error.orig}") from None

    async def listen(self, on_job: Callable[[], None]) -> None:
        """Call `on_job` whenever any node has added a job. Returns only if notifications do not get through."""
        while True:
            with contextlib.suppress(psycopg.Error, DatabaseUnreachable):
                async with await psycopg.AsyncConnection.connect(
                    self.conninfo, autocommit=True, **OPTIONS
                ) as connection:
                    await connection.execute(f"LISTEN {CHANNEL}")
                    await self.reading(lambda db: db.exec_driver_sql(f"NOTIFY {CHANNEL}").close())
                    if not [echo async for echo in connection.notifies(timeout=ECHO_SECONDS, stop_after=1)]:
                        break
                    on_job()
                    async for _ in connection.notifies():
                        on_job()
            await asyncio.sleep(1)
        log.warning(
            "notifications do not get through",
            cause="AUTODEV_DATABASE_URL seems to name a pooler in transaction mode, which drops LISTEN.",
            effect="Work that another node adds starts up to a second late.",
            cure="Give workers the direct address of PostgreSQL, or a pooler in session mode.",
        )

    def close(self) -> None:
        self._readers.shutdown()
        self._writers.shutdown()
        self.engine.dispose()


def _driver(db: sa.Connection) -> psycopg.Connection[Any]:
    return cast(psycopg.Connection[Any], db.connection.driver_connection)


def in_one_message(
    db: sa.Connection, statements: Iterable[tuple[str, dict[str, Any]]], rows: RowFactory[Any] = tuple_row
) -> list[list[Any]]:
    """Send statements that the server runs to their end without hearing from this node again. Returns their rows."""
    driver = _driver(db)
    try:
        # Several statements cannot have parameters apart from their text, so the driver quotes them.
        with psycopg.ClientCursor(driver, row_factory=rows) as cursor:
            cursor.execute(";\n".join(cursor.mogrify(*statement) for statement in statements))
            results = [cursor.fetchall() if cursor.description else []]
            while cursor.nextset():
                results.append(cursor.fetchall() if cursor.description else [])
            return results
    except psycopg.Error as error:
        if lost := driver.closed:
            db.invalidate()
        raise sa.exc.DBAPIError.instance(None, None, error, psycopg.Error, connection_invalidated=lost) from None


def commit_with(db: sa.Connection, statements: Iterable[Statement]) -> list[list[Any]]:
    """See `locks.commit_with`."""
    rendered = [_rendered(db.dialect, *statement) for statement in statements]
    try:
        return in_one_message(db, [*rendered, ("COMMIT", {})])[:-1]
    except sa.exc.DBAPIError as error:
        if error.connection_invalidated:
            raise CommitUncertain(f"PostgreSQL did not confirm a commit: {error.orig}") from None
        raise


@functools.lru_cache(100)
def _compiled(dialect: sa.Dialect, statement: sa.ClauseElement, names: tuple[str, ...]) -> SQLCompiler:
    return cast(SQLCompiler, statement.compile(dialect=dialect, column_keys=list(names)))


def _rendered(dialect: sa.Dialect, statement: sa.Executable, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A statement and its parameters as the driver takes them."""
    compiled = _compiled(dialect, statement, tuple(given))
    expanded = compiled.construct_expanded_state(given)
    values = dict(expanded.parameters)
    for parameter, name in compiled.bind_names.items():
        if name in values and (convert := parameter.type.dialect_impl(dialect).bind_processor(dialect)):
            values[name] = convert(values[name])
    return expanded.statement, {name: storable(value) for name, value in values.items()}


@contextlib.asynccontextmanager
async def open_postgres(url: str) -> AsyncIterator[Postgres]:
    try:
        backend = Postgres(make_conninfo("", **DEFAULTS | conninfo_to_dict(url)))  # type: ignore[arg-type]
    except psycopg.Error:  # Its message may quote the password.
        raise SetupError(
            "The PostgreSQL URL cannot be read. Write postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=require, "
            "with any of @ : / ? # % in the password percent-encoded, and only options that libpq knows."
        ) from None
    try:
        try:
            encoding = await backend.reading(lambda db: db.exec_driver_sql("SHOW server_encoding").scalar())
        except DatabaseUnreachable as error:
            raise SetupError(f"{error}\nCheck AUTODEV_DATABASE_URL.") from None
        if encoding != "UTF8":
            raise SetupError(f"The PostgreSQL database is encoded in {encoding}. Create one with ENCODING 'UTF8'.")
        yield backend
    finally:
        await asyncio.to_thread(backend.close)
