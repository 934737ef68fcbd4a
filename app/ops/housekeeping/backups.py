"""Taking, rotating and restoring backups. Each is a SQLite file of one moment, from either kind of database."""

import asyncio
import contextlib
import contextvars
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import aiosqlite
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from autodev.app.core.errors import SetupError
from autodev.app.core.logs import logger
from autodev.app.core.settings import ServiceSettings, database_location
from autodev.app.ops.housekeeping import archive, retention
from autodev.app.ops.housekeeping.archive import BackupFailed, Manifest
from autodev.app.ops.housekeeping.backup_stores import BackupStore, backup_lock, default_place, local_folder, open_store
from autodev.app.ops.housekeeping.settings import DAY, HousekeepingSettings
from autodev.app.runtime.node import Node
from autodev.app.store import restoring, schema, tasks
from autodev.app.store.copy import NotEmpty, copy_database
from autodev.app.store.database import Database
from autodev.app.store.opening import open_database, require_no_worker
from autodev.app.store.restoring import CarriedOver, SinceBackup
from autodev.app.store.schema import sessions
from autodev.app.store.sqlite import files_of, sole_user

log = logger(__name__)

LOOK_SECONDS = 900
# A first local backup is no use while an installation is being tried out and restarted.
SETTLED_SECONDS = 3600
_REPLACE = "To restore over it, stop AutoDev and add --replace, which keeps a copy of it."


@dataclass(frozen=True)
class Installed:
    carried: CarriedOver
    # Where the database that was replaced is now.
    set_aside: Path | None


async def listed(store: BackupStore) -> list[str]:
    """The backups in a store, oldest first. Nothing else there is ever read or deleted."""
    with _explained():
        return sorted(filter(archive.BACKUP.fullmatch, await asyncio.to_thread(store.names)))


async def back_up(
    settings: ServiceSettings, store: BackupStore, now: float, *, scheduled: bool = False
) -> tuple[str, Manifest]:
    """Take a backup, and return once it has been read back from the store and found whole."""
    moment = datetime.fromtimestamp(now, UTC)
    name = f"autodev-{archive.stamp(now)}{'-scheduled' * scheduled}.zip"
    with _scratch(settings) as scratch:
        database, packed = scratch / archive.DATABASE, scratch / name
        await take_snapshot(settings, database)
        manifest = await asyncio.to_thread(archive.pack, database, packed, moment.isoformat(timespec="seconds"))
        database.unlink()
        await asyncio.to_thread(store.put, packed, name)
        packed.unlink()
        stored = await asyncio.to_thread(store.fetch, name, scratch)
        try:
            await asyncio.to_thread(archive.verify, stored)
        except BackupFailed:  # It must not pass for the newest backup.
            await asyncio.to_thread(store.delete, name)
            raise
    return store.address(name), manifest


async def restore(
    settings: ServiceSettings,
    housekeeping: HousekeepingSettings,
    place: str | None,
    now: float,
    *,
    check: bool = False,
    replace: bool = False,
) -> tuple[str, Manifest, Installed | None]:
    """Restore the backup at `place`, or the newest in that store. With `check`, only verify it."""
    store, name = await _find(place or default_place(settings, housekeeping), housekeeping)
    with _scratch(settings) as scratch:
        fetched = await asyncio.to_thread(store.fetch, name, scratch)
        manifest, database = await asyncio.to_thread(archive.unpack, fetched, scratch)
        if check:
            return store.address(name), manifest, None
        taken_at, folder = datetime.fromisoformat(manifest.taken_at).timestamp(), fetched.resolve().parent
        beside = folder.with_name(archive.DATABASE) if folder.name == local_folder(settings).name else None
        installed = await install(database, taken_at, settings, now, replace=replace, beside=beside)
    return store.address(name), manifest, installed


async def _find(place: str, housekeeping: HousekeepingSettings) -> tuple[BackupStore, str]:
    if place.lower().endswith(".zip") or Path(place).is_file():
        folder, slash, name = place.rpartition("/")
        return open_store(folder + slash or ".", housekeeping), name
    store = open_store(place, housekeeping)
    if not (found := await listed(store)):
        raise SetupError(f"There is no backup in {store.address('')}. Name one, or set AUTODEV_BACKUP_TO.")
    return store, found[-1]


async def back_up_if_due(node: Node) -> None:
    try:
        await _back_up_if_due(node)
    except Exception as error:
        # Keyed by the day, so that the attempts that follow do not each raise an alert.
        key, cause = f"backup:{node.clock.now() // DAY:.0f}", node.redact(str(error) or type(error).__name__)
        await node.announce("alert", key, {"name": "backup", "text": f"The scheduled backup failed: {cause}"})
        raise


async def _back_up_if_due(node: Node) -> None:
    """Take and rotate scheduled backups. The store says when the last was, so a restart changes nothing."""
    housekeeping, now = node.settings_of(HousekeepingSettings), node.clock.now()
    if not _is_scheduled(node):
        return
    # A new machine that was started before its restore must not bury the real backups under empty ones.
    settled = [] if housekeeping.backup_to else [schema.tasks.c.created_at < now - SETTLED_SECONDS]
    if not await node.database.read(tasks.select, *settled, limit=1):
        return
    store = open_store(default_place(node.settings, housekeeping), housekeeping)
    earlier = list(filter(archive.SCHEDULED.fullmatch, await listed(store)))
    if any(0 <= now - archive.taken_at(name) < housekeeping.backup_hours * 3600 for name in earlier):
        return
    address, manifest = await back_up(node.settings, store, now, scheduled=True)
    log.info("backup stored", address=address, tasks=manifest.tasks)
    for name in earlier[::-1][housekeeping.backups_kept - 1 :]:
        await asyncio.to_thread(store.delete, name)


def _is_scheduled(node: Node) -> bool:
    """Whether backups are scheduled. On PostgreSQL they need AUTODEV_BACKUP_TO, as a node's disk is a cache."""
    housekeeping = node.settings_of(HousekeepingSettings)
    return bool(housekeeping.backups_kept and (housekeeping.backup_to or not node.database.shared))


def seconds_to_next_look(node: Node) -> float:
    housekeeping = node.settings_of(HousekeepingSettings)
    look = LOOK_SECONDS if housekeeping.backup_to else retention.EVERY_SECONDS
    return min(look, housekeeping.backup_hours * 3600) if _is_scheduled(node) else 365 * DAY


@contextlib.contextmanager
def _scratch(settings: ServiceSettings) -> Iterator[Path]:
    """A temporary folder in the data folder, which is private and on a disk; /tmp may be neither."""
    with _explained():
        (data := settings.data_dir.expanduser()).mkdir(mode=0o700, parents=True, exist_ok=True)
        with (
            backup_lock(data),
            tempfile.TemporaryDirectory(prefix=archive.SCRATCH, dir=data, ignore_cleanup_errors=True) as folder,
        ):
            yield Path(folder)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise BackupFailed(str(error)) from error
    except DBAPIError as error:
        raise BackupFailed(str(error.orig)) from error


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
        await require_no_worker(database, settings, "Stop every node before you restore.")
        await take_snapshot(settings, (aside := _folder_for_replaced(settings, now)) / "autodev.db")
        await copy_database(backup, database, replace=True)
    return aside


def _folder_for_replaced(settings: ServiceSettings, now: float) -> Path:
    (folder := local_folder(settings)).mkdir(mode=0o700, parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=f"replaced-{archive.stamp(now)}-", dir=folder))
