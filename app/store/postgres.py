"""PostgreSQL, which several nodes share. One advisory lock gives it SQLite's single writer."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import procrastinate  # noqa: F401  # So that half an extra is reported like a missing one.
import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.types.json import set_json_dumps

from autodev.app.core.errors import SetupError
from autodev.app.core.logs import logger
from autodev.app.store.database import CommitUncertain, DatabaseUnreachable, Query, to_json

T = TypeVar("T")

log = logger(__name__)

READERS = 3
CHANNEL = "autodev"
WRITER_LOCK = 0x61757464
# A node that says nothing for this long in mid-write is cut off, since every other writer waits for it.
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
    SET LOCAL lock_timeout = '{SILENT_SECONDS + 1}s';
    SELECT pg_advisory_xact_lock({WRITER_LOCK})
"""
# A node that froze halfway through sending or reading a statement does not count as idle.
_EVICT = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND objid = {WRITER_LOCK} AND granted AND datname = current_database()
    AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '{SILENT_SECONDS}s'
"""


class Postgres:
    def __init__(self, conninfo: str) -> None:
        self.conninfo = conninfo
        self.engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            isolation_level="AUTOCOMMIT",
            pool_size=READERS + 1,
            pool_use_lifo=True,
            hide_parameters=True,
            use_native_hstore=False,
        )
        self._readers = ThreadPoolExecutor(READERS, "database-reader")
        self._writer = ThreadPoolExecutor(1, "database-writer")

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(self.conninfo, **OPTIONS)
        connection.add_notify_handler(lambda _: None)  # A pooler may hand it a listener's, which would pile up.
        set_json_dumps(to_json, connection)
        return connection

    async def reading(self, query: Query[T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._run, query)

    async def writing(self, query: Query[T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._writer, self._run, query)

    def _run(self, query: Query[T]) -> T:
        db = None
        try:
            with self.engine.connect() as db:
                return query(db)
        except sa.exc.DBAPIError as error:
            if isinstance(error.orig, psycopg.errors.ReadOnlySqlTransaction):  # After a failover: connect anew.
                self.engine.dispose()
            elif not (db is None or error.connection_invalidated):
                raise
            raise DatabaseUnreachable(f"PostgreSQL cannot be reached: {error.orig}") from None

    def begin(self, db: sa.Connection) -> None:
        try:
            db.exec_driver_sql(_BEGIN)
        except sa.exc.OperationalError as error:
            if not isinstance(error.orig, psycopg.errors.LockNotAvailable):
                raise
            db.rollback()
            db.exec_driver_sql(_EVICT)
            raise DatabaseUnreachable("Another node has been writing to PostgreSQL for too long.") from None

    def commit(self, db: sa.Connection, *, queued: bool) -> None:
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
        self._writer.shutdown()
        self.engine.dispose()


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
