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
from autodev.app.ops.housekeeping import archive, names, retention, snapshots
from autodev.app.ops.housekeeping.archive import BackupFailed, Manifest
from autodev.app.ops.housekeeping.installing import Installed, install
from autodev.app.ops.housekeeping.settings import DAY, Housekeeping
from autodev.app.ops.housekeeping.stores import Store, default_place, local_folder, open_store
from autodev.app.runtime.node import Node
from autodev.app.store import schema, tasks

log = logger(__name__)

LOOK_SECONDS = 900
# A first local backup is no use while an installation is being tried out and restarted.
SETTLED_SECONDS = 3600


async def listed(store: Store) -> list[str]:
    """Oldest first. Nothing else in the store is ever read or deleted."""
    with _explained():
        return sorted(filter(names.BACKUP.fullmatch, await asyncio.to_thread(store.names)))


async def back_up(
    settings: ServiceSettings, store: Store, now: float, *, scheduled: bool = False
) -> tuple[str, Manifest]:
    """Returns once the backup has been read back from the store and found whole."""
    moment = datetime.fromtimestamp(now, UTC)
    name = f"autodev-{names.stamp(now)}{'-scheduled' * scheduled}.zip"
    with _scratch(settings) as scratch:
        database, packed = scratch / archive.DATABASE, scratch / name
        await snapshots.take(settings, database)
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
    kept: Housekeeping,
    place: str | None,
    now: float,
    *,
    check: bool = False,
    replace: bool = False,
) -> tuple[str, Manifest, Installed | None]:
    """`place` is a backup, or a store whose newest is meant. With `check`, it is only verified."""
    store, name = await _find(place or default_place(settings, kept), kept)
    with _scratch(settings) as scratch:
        fetched = await asyncio.to_thread(store.fetch, name, scratch)
        manifest, database = await asyncio.to_thread(archive.unpack, fetched, scratch)
        if check:
            return store.address(name), manifest, None
        taken_at, folder = datetime.fromisoformat(manifest.taken_at).timestamp(), fetched.resolve().parent
        beside = folder.with_name(archive.DATABASE) if folder.name == local_folder(settings).name else None
        installed = await install(database, taken_at, settings, now, replace=replace, beside=beside)
    return store.address(name), manifest, installed


async def _find(place: str, kept: Housekeeping) -> tuple[Store, str]:
    if place.lower().endswith(".zip") or Path(place).is_file():
        folder, slash, name = place.rpartition("/")
        return open_store(folder + slash or ".", kept), name
    store = open_store(place, kept)
    if not (found := await listed(store)):
        raise SetupError(f"There is no backup in {store.address('')}. Name one, or set AUTODEV_BACKUP_TO.")
    return store, found[-1]


async def back_up_if_due(service: Node) -> None:
    try:
        await _back_up_if_due(service)
    except Exception as error:
        # Keyed by the day, so that the attempts that follow do not each raise an alert.
        key, cause = f"backup:{service.clock.now() // DAY:.0f}", service.redact(str(error) or type(error).__name__)
        await service.announce("alert", key, {"name": "backup", "text": f"The scheduled backup failed: {cause}"})
        raise


async def _back_up_if_due(service: Node) -> None:
    """The store says when the last one was, so a restart neither adds a backup nor puts one off."""
    kept, now = service.settings_of(Housekeeping), service.clock.now()
    if not _is_scheduled(service):
        return
    # A new machine that was started before its restore must not bury the real backups under empty ones.
    settled = [] if kept.backup_to else [schema.tasks.c.created_at < now - SETTLED_SECONDS]
    if not await service.database.read(tasks.select, *settled, limit=1):
        return
    store = open_store(default_place(service.settings, kept), kept)
    earlier = list(filter(names.SCHEDULED.fullmatch, await listed(store)))
    if any(0 <= now - names.taken_at(name) < kept.backup_hours * 3600 for name in earlier):
        return
    address, manifest = await back_up(service.settings, store, now, scheduled=True)
    log.info("backup stored", address=address, tasks=manifest.tasks)
    for name in earlier[::-1][kept.backups_kept - 1 :]:
        await asyncio.to_thread(store.delete, name)


def _is_scheduled(service: Node) -> bool:
    """Not by default on PostgreSQL: a node's disk is only a cache, and each night another node might take it."""
    kept = service.settings_of(Housekeeping)
    return bool(kept.backups_kept and (kept.backup_to or not service.database.shared))


def seconds_to_next_look(service: Node) -> float:
    kept = service.settings_of(Housekeeping)
    look = LOOK_SECONDS if kept.backup_to else retention.EVERY_SECONDS
    return min(look, kept.backup_hours * 3600) if _is_scheduled(service) else 365 * DAY


@contextlib.contextmanager
def _scratch(settings: ServiceSettings) -> Iterator[Path]:
    """In the data folder, which is private and on a disk; /tmp may be neither."""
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
