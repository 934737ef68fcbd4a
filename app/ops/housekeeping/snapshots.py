"""Copies the database, of either kind, to a SQLite file of one moment, and installs such a file in its place."""

import asyncio
import contextlib
import contextvars
import shutil
import sqlite3
import tempfile
from dataclasses import dataclass
from pathlib import Path

import aiosqlite
from sqlalchemy.exc import SQLAlchemyError

from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings, database_location
from autodev.app.ops.housekeeping import archive
from autodev.app.ops.housekeeping.archive import BackupFailed
from autodev.app.ops.housekeeping.backup_stores import local_folder
from autodev.app.store import restoring
from autodev.app.store.copy import NotEmpty, copy_database
from autodev.app.store.database import Database
from autodev.app.store.opening import open_database
from autodev.app.store.restoring import CarriedOver, SinceBackup
from autodev.app.store.schema import sessions
from autodev.app.store.sqlite import files_of, sole_user

_REPLACE = "To restore over it, stop AutoDev and add --replace, which keeps a copy of it."


@dataclass(frozen=True)
class Installed:
    carried: CarriedOver
    # Where the database that was replaced is now.
    set_aside: Path | None


async def take_snapshot(settings: ServiceSettings, file: Path) -> None:
    source = database_location(settings)
    if isinstance(source, Path):
        await _vacuum_into(source, file)
    else:
        # In a context of its own: a job's lease fences every write, and the file knows nothing of it.
        await asyncio.create_task(_copy_into(source, file), context=contextvars.Context())
    async with aiosqlite.connect(file) as db:  # A backup holds nobody's session.
        await db.executescript(f"PRAGMA journal_mode = DELETE; PRAGMA secure_delete = ON; DELETE FROM {sessions.name}")


async def _copy_into(url: str, file: Path) -> None:
    async with open_database(url, attach=True) as database, open_database(file) as copy:
        await copy_database(database, copy)


async def _vacuum_into(source: Path, file: Path) -> None:
    """Copy a SQLite file in one read transaction, which holds up no writer."""
    if not source.is_file():
        raise SetupError(f"There is no database at {source}. Check AUTODEV_DATA_DIR.")
    # Trying would fill the disk, and webhooks would be turned away meanwhile.
    if shutil.disk_usage(file.parent).free < (needed := 2 * source.stat().st_size):
        raise BackupFailed(f"A backup needs {needed / 10**6:,.0f} MB free in {file.parent.parent}. Try `autodev gc`.")
    async with aiosqlite.connect(source, timeout=10) as db:
        await db.execute("VACUUM INTO ?", [str(file)])


async def install(
    file: Path, taken_at: float, settings: ServiceSettings, now: float, *, replace: bool, beside: Path | None
) -> Installed:
    """Make a backup the database: paused, and with what the one before it still knows.

    `beside` is the database whose own backups this one lay among. Opening the file brings it up to date.
    """
    target = database_location(settings)
    async with contextlib.AsyncExitStack() as stack:
        if replace and isinstance(target, Path):
            stack.enter_context(sole_user(target, "Stop it before you restore."))
        since = (replace and await _read(target, taken_at)) or (beside and await _read(beside, taken_at)) or None
        backup = await stack.enter_async_context(open_database(file))
        carried = await backup.write(restoring.mark_restored, since, now)
        if not replace:
            await _fill(backup, target)
            return Installed(carried, None)
        if isinstance(target, Path):
            return Installed(carried, await _replace_file(backup, target, settings, now))
        return Installed(carried, await _replace_rows(backup, target, settings, now))


async def _read(location: Path | str, taken_at: float) -> SinceBackup | None:
    try:
        async with open_database(location, attach=True) as database:
            return await database.read(restoring.since, taken_at)
    except (SetupError, SQLAlchemyError, sqlite3.Error, ValueError):  # It is gone or damaged, as the report will say.
        return None


async def _fill(backup: Database, target: Path | str) -> None:
    try:
        async with open_database(target) as database:
            await copy_database(backup, database)
    except NotEmpty:
        raise SetupError(f"The database is not empty. {_REPLACE}") from None
    except SetupError as error:
        if isinstance(target, Path) and target.is_file():
            raise SetupError(f"{error}\n{_REPLACE}") from error
        raise


async def _replace_file(backup: Database, target: Path, settings: ServiceSettings, now: float) -> Path | None:
    """Put the backup in place of a SQLite file. The old one is moved only once the new one is whole."""
    target = target.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        await _fill(backup, new := Path(folder, target.name))
        aside = _folder_for_replaced(settings, now) if target.exists() else None
        for file in filter(Path.exists, files_of(target)):
            await asyncio.to_thread(shutil.move, file, aside or folder)
        new.replace(target)
    return aside


async def _replace_rows(backup: Database, url: str, settings: ServiceSettings, now: float) -> Path:
    async with open_database(url) as database:
        from autodev.app.runtime.node import NodeSettings
        from autodev.app.store import cluster_queue

        if await database.read(cluster_queue.any_worker, NodeSettings().lease_seconds):
            raise SetupError("Workers are using the database. Stop every node before you restore.")
        await take_snapshot(settings, (aside := _folder_for_replaced(settings, now)) / "autodev.db")
        await copy_database(backup, database, replace=True)
    return aside


def _folder_for_replaced(settings: ServiceSettings, now: float) -> Path:
    (folder := local_folder(settings)).mkdir(mode=0o700, parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=f"replaced-{archive.stamp(now)}-", dir=folder))
