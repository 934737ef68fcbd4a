"""Opening the SQLite file, and transactions on it."""

import asyncio
import contextlib
import fcntl
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from autodev.app.errors import SetupError
from autodev.app.settings import Settings

P = ParamSpec("P")
T = TypeVar("T")

QUEUED = "queued"


class Database:
    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine
        self._one_writer = asyncio.Lock()
        self._under_way: set[asyncio.Task[Any]] = set()
        # Set when a transaction has added a job.
        self.queued = asyncio.Event()

    async def read(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        async def transaction() -> T:
            async with self._engine.connect() as connection:
                return await connection.run_sync(query, *args, **kwargs)

        return await self._whole(transaction())

    async def write(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        async def transaction() -> T:
            async with self._one_writer, self._engine.begin() as connection:
                await connection.exec_driver_sql("BEGIN IMMEDIATE")
                result = await connection.run_sync(query, *args, **kwargs)
                queued = connection.info.pop(QUEUED, False)
            if queued:
                self.queued.set()
            return result

        return await self._whole(transaction())

    async def _whole(self, transaction: Coroutine[Any, Any, T]) -> T:
        """Cancelling the caller must not tear a connection down in mid-transaction."""
        task = asyncio.create_task(transaction)
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            await asyncio.gather(asyncio.shield(task), return_exceptions=True)
            raise

    async def close(self) -> None:
        await asyncio.gather(*self._under_way, return_exceptions=True)
        await self._engine.dispose()


def insert_new(connection: sa.Connection, table: sa.Table, **values: Any) -> bool:
    """Insert a row unless its key is taken, and say whether it was new."""
    return connection.execute(sqlite.insert(table).values(values).on_conflict_do_nothing()).rowcount == 1


def upsert(connection: sa.Connection, table: sa.Table, **values: Any) -> None:
    insert = sqlite.insert(table).values(values)
    connection.execute(insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=values))


def database_file(settings: Settings) -> Path:
    if not settings.database_url:
        return settings.data_dir.expanduser() / "autodev.db"
    scheme, _, path = settings.database_url.partition(":///")
    if scheme not in ("sqlite", "sqlite+aiosqlite") or path in ("", ":memory:"):
        raise SetupError("AUTODEV_DATABASE_URL must name a SQLite file, as in sqlite:////var/lib/autodev/autodev.db.")
    return Path(path)


@contextlib.asynccontextmanager
async def open_database(path: Path, *, guest: bool = False) -> AsyncIterator[Database]:
    if guest and not path.is_file():
        raise SetupError(f"There is no database at {path}. Check AUTODEV_DATA_DIR.")
    with contextlib.nullcontext() if guest else _sole_user(path.resolve()):
        engine = create_async_engine(sa.URL.create("sqlite+aiosqlite", database=str(path)), hide_parameters=True)
        sa.event.listen(engine.sync_engine, "connect", _configure)
        database = Database(engine)
        try:
            try:
                await database.write(_migrate)
            except (CommandError, sa.exc.DatabaseError) as error:
                raise SetupError(f"{path} is not a database of this or an earlier AutoDev: {error}") from error
            yield database
        finally:
            await database.close()


@contextlib.contextmanager
def _sole_user(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = Path(f"{path}.lock").open("w")  # noqa: SIM115
    except OSError as error:
        raise SetupError(f"Cannot write to {path.parent}: {error.strerror}. Check AUTODEV_DATA_DIR.") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(f"Another AutoDev process is using {path}. Stop it, or set AUTODEV_DATA_DIR.") from None
        yield


def _configure(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # The driver begins no transaction by itself; `write` does.
    for pragma in ("busy_timeout = 10000", "journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _migrate(connection: sa.Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, "head")
