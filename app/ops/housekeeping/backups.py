"""Taking, rotating and restoring backups."""

import asyncio
import contextlib
import sqlite3
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from autodev.app.core.errors import SetupError
from autodev.app.core.logs import logger
from autodev.app.core.settings import ServiceSettings
from autodev.app.ops.housekeeping import archive, retention
from autodev.app.ops.housekeeping.archive import BackupFailed, Manifest
from autodev.app.ops.housekeeping.backup_stores import BackupStore, default_place, local_folder, open_store
from autodev.app.ops.housekeeping.settings import DAY, HousekeepingSettings
from autodev.app.ops.housekeeping.snapshots import Installed, install, take_snapshot
from autodev.app.runtime.node import Node
from autodev.app.store import schema, tasks

log = logger(__name__)

LOOK_SECONDS = 900
# A first local backup is no use while an installation is being tried out and restarted.
SETTLED_SECONDS = 3600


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
        with tempfile.TemporaryDirectory(dir=data, ignore_cleanup_errors=True) as folder:
            yield Path(folder)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise BackupFailed(str(error)) from error
    except DBAPIError as error:
        raise BackupFailed(str(error.orig)) from error
