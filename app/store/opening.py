"""Opening the database and bringing its tables up to date. Nodes that start together take turns."""

import contextlib
import threading
from collections.abc import AsyncIterator
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings
from autodev.app.store.database import Backend, CommitUncertain, Database, DatabaseUnreachable
from autodev.app.store.locks import lock, lock_tables
from autodev.app.store.schema import metadata
from autodev.app.store.sqlite import open_sqlite


@contextlib.asynccontextmanager
async def open_database(location: Path | str, *, attach: bool = False) -> AsyncIterator[Database]:
    """Open a database, creating or upgrading it. With `attach`, leave it as it is: a service may be using it."""
    opened: contextlib.AbstractAsyncContextManager[Backend]
    if isinstance(location, Path):
        opened = open_sqlite(location, attach=attach)
    else:
        try:
            from autodev.app.store.postgres import open_postgres
        except ImportError as error:
            raise SetupError("PostgreSQL needs an extra: pip install 'autodev-bot[postgres]'") from error

        opened = open_postgres(location)
    async with opened as backend:
        database = Database(backend)
        try:
            await _prepare(database, str(location) if isinstance(location, Path) else "PostgreSQL", attach=attach)
            yield database
        finally:
            await database.flush()


async def require_no_worker(database: Database, settings: ServiceSettings, cure: str) -> None:
    """Refuse a PostgreSQL database that a worker is using."""
    from autodev.app.store import cluster_queue

    if await database.write(cluster_queue.any_worker, settings.lease_seconds):
        raise SetupError(f"Workers are using the database. {cure}")


# Alembic keeps the migration under way in a global.
_ALEMBIC = threading.Lock()


async def _prepare(database: Database, name: str, *, attach: bool) -> None:
    """Upgrade the tables, or with `attach` only check that they are current. `name` is the database's, for errors."""
    try:
        await (database.read(_require_current, name) if attach else database.write(_upgrade))
    except CommandError as error:
        raise SetupError(f"{name} is not a database of this or an earlier AutoDev: {error}") from error
    except (DatabaseUnreachable, CommitUncertain) as error:
        raise SetupError(str(error)) from error
    except sa.exc.DatabaseError as error:
        raise SetupError(f"{name} is not a database that AutoDev can use: {error.orig}") from error


def _config(db: sa.Connection) -> Config:
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


def _upgrade(db: sa.Connection) -> None:
    lock(db, "migration")
    found = MigrationContext.configure(db).get_current_revision()
    if shared := db.dialect.name == "postgresql":
        from autodev.app.store import cluster_queue

        # Such a worker cannot read the converted tasks, and would write some that this version cannot.
        if found == "0001" and cluster_queue.any_worker(db, 30):
            raise SetupError(
                "An earlier AutoDev is still working on this database, and this version changes how tasks are stored. "
                "Stop all its nodes, then start this one again. After a crash, wait 30 seconds."
            )
        if found and _is_earlier(db, found):
            lock_tables(db, [name for name in sa.inspect(db).get_table_names() if name in metadata.tables])
    with _ALEMBIC:
        command.upgrade(_config(db), "head")
    if shared:
        cluster_queue.install(db, first=found is None)


def _is_earlier(db: sa.Connection, revision: str) -> bool:
    scripts = ScriptDirectory.from_config(_config(db))
    scripts.get_revision(revision)  # Raises if a later version wrote it.
    return revision != scripts.get_current_head()


def _require_current(db: sa.Connection, name: str) -> None:
    found = MigrationContext.configure(db).get_current_revision()
    if found is None:
        raise SetupError(f"{name} holds no tables of AutoDev. Check AUTODEV_DATABASE_URL, or start `autodev serve`.")
    if _is_earlier(db, found):
        raise SetupError(
            f"{name} was last used by an earlier AutoDev. Start this version's `autodev serve`, which upgrades it, "
            "or run the command with the earlier version."
        )
