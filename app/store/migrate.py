"""Bringing the tables up to date. Nodes that start together take turns, as all writers do."""

import threading
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from autodev.app.core.errors import SetupError
from autodev.app.store.database import CommitUncertain, Database, DatabaseUnreachable

# Alembic keeps the migration under way in a global.
_ALEMBIC = threading.Lock()


async def prepare(database: Database, name: str, *, attach: bool) -> None:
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
    if shared := db.dialect.name == "postgresql":
        from autodev.app.store import cluster_queue

        # Such a worker cannot read the converted tasks, and would write some that this version cannot.
        if MigrationContext.configure(db).get_current_revision() == "0001" and cluster_queue.any_worker(db, 30):
            raise SetupError(
                "An earlier AutoDev is still working on this database, and this version changes how tasks are stored. "
                "Stop all its nodes, then start this one again. After a crash, wait 30 seconds."
            )
    with _ALEMBIC:
        command.upgrade(_config(db), "head")
    if shared:
        cluster_queue.install(db)


def _require_current(db: sa.Connection, name: str) -> None:
    scripts = ScriptDirectory.from_config(_config(db))
    found = MigrationContext.configure(db).get_current_revision()
    if found is None:
        raise SetupError(f"{name} holds no tables of AutoDev. Check AUTODEV_DATABASE_URL, or start `autodev serve`.")
    if found != scripts.get_current_head():
        scripts.get_revision(found)  # Raises if a later version wrote it.
        raise SetupError(
            f"{name} was last used by an earlier AutoDev. Start this version's `autodev serve`, which upgrades it, "
            "or run the command with the earlier version."
        )
