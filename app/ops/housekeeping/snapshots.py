"""From the database, of either kind, to a SQLite file of one moment."""

import asyncio
import contextvars
import shutil
from pathlib import Path

import aiosqlite

from autodev.app.core.database_url import database_location
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings
from autodev.app.ops.housekeeping.archive import BackupFailed
from autodev.app.store.copy import copy_database
from autodev.app.store.opening import open_database
from autodev.app.store.schema.dashboard import sessions


async def take(settings: ServiceSettings, file: Path) -> None:
    source = database_location(settings)
    if isinstance(source, Path):
        await _vacuum_into(source, file)
    else:
        # In a context of its own: a job's lease fences every write, and the file knows nothing of it.
        await asyncio.create_task(_copy_into(source, file), context=contextvars.Context())
    async with aiosqlite.connect(file) as db:  # A backup holds nobody's session.
        await db.executescript(f"PRAGMA journal_mode = DELETE; PRAGMA secure_delete = ON; DELETE FROM {sessions.name}")


async def _copy_into(url: str, file: Path) -> None:
    async with open_database(url, guest=True) as database, open_database(file) as copy:
        await copy_database(database, copy)


async def _vacuum_into(source: Path, file: Path) -> None:
    """One read transaction, which holds up no writer."""
    if not source.is_file():
        raise SetupError(f"There is no database at {source}. Check AUTODEV_DATA_DIR.")
    # Trying would fill the disk, and webhooks would be turned away meanwhile.
    if shutil.disk_usage(file.parent).free < (needed := 2 * source.stat().st_size):
        raise BackupFailed(f"A backup needs {needed / 10**6:,.0f} MB free in {file.parent.parent}. Try `autodev gc`.")
    async with aiosqlite.connect(source, timeout=10) as db:
        await db.execute("VACUUM INTO ?", [str(file)])
