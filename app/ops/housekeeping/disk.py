"""Keeping this node's data folder within its cap. Plugins say what they keep there; this decides what goes."""

import asyncio
import contextlib
import os
import shutil
import sqlite3
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from autodev.app.core.logs import logger
from autodev.app.core.settings import database_file
from autodev.app.framework.endpoints import Refusal
from autodev.app.framework.service import Service, node_of
from autodev.app.ops.housekeeping import archive
from autodev.app.ops.housekeeping.backup_stores import backup_lock, local_folder
from autodev.app.ops.housekeeping.settings import DAY, GB, HousekeepingSettings
from autodev.app.runtime.dispatcher import in_background
from autodev.app.runtime.node import Node
from autodev.app.store import expiry
from autodev.app.store.sqlite import files_of, shrink

log = logger(__name__)

CHECK_SECONDS = 60
SWEEP_SECONDS = 900
# Of the cap. Beyond it, older backups would only push out the caches.
BACKUPS_SHARE = 0.25
# A write-ahead log up to this size is not worth a checkpoint.
SMALL_LOG_BYTES = 10**6


class InUse(Exception):
    """A file or folder has to stay. The message says why."""


@dataclass(frozen=True)
class Removable:
    """A file or folder that can be deleted to free space."""

    path: Path
    # Why its time is up. Without this, it goes only to make room.
    expired: str
    # Raises `InUse`, or keeps users away while it is open.
    claim: Callable[[], AbstractContextManager[object]]
    remove: Callable[[], Awaitable[None]]
    # It stays as long as any of these does.
    used_by: Sequence[Path] = ()


@dataclass(frozen=True)
class DiskUser:
    """What a plugin supplies if it keeps files in the data folder."""

    # In the order in which they go to make room.
    survey: Callable[[Service], Awaitable[list[Removable]]]
    # Saves space without deleting anything.
    compact: Callable[[Service], Awaitable[None]]
    # For the alert and the metric of that name.
    count_checkouts: Callable[[Service], int]


@dataclass(frozen=True)
class Entry:
    path: str
    bytes: int
    why: str


@dataclass
class Sweep:
    # Afterwards, in bytes.
    used: int
    free: int
    removed: list[Entry] = field(default_factory=list)
    # Due to go, but needed.
    kept: list[Entry] = field(default_factory=list)

    def shortage(self, limits: HousekeepingSettings) -> str:
        if self.used > limits.max_disk_gb * GB:
            return f"the data folder is over {limits.max_disk_gb:g} GB"
        return f"under {limits.min_free_gb:g} GB of the disk is free" if self.free < limits.min_free_gb * GB else ""


def data_folder(service: Node | Service) -> Path:
    (folder := service.settings.data_dir.expanduser().resolve()).mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


async def survey(node: Node) -> list[Removable]:
    """All that can go, in the order in which it goes to make room."""
    supplied = [item for user in node.plugins.supplied(DiskUser) for item in await user.survey(Service(node))]
    return [*supplied, *await asyncio.to_thread(_backups, node)]


def _backups(node: Node) -> list[Removable]:
    """The local backups that can go, oldest first. The newest scheduled one stays, and those taken by hand."""
    limits, now = node.settings_of(HousekeepingSettings), node.clock.now()
    due, total, newest = {}, 0, True
    for path in sorted(local_folder(node.settings).glob("*"), reverse=True):
        if archive.SCHEDULED.fullmatch(path.name):
            total += size_of(path)
            if not newest:
                over = total > BACKUPS_SHARE * limits.max_disk_gb * GB
                due[path] = f"backups may take {BACKUPS_SHARE:.0%} of the cap" if over else ""
            newest = False
        elif archive.REPLACED.fullmatch(path.name) and now - archive.taken_at(path.name) > 30 * DAY:
            due[path] = "a restore replaced this database over 30 days ago"
    for path in _unfinished(data_folder(node), local_folder(node.settings)):
        with contextlib.suppress(FileNotFoundError):
            if now - path.lstat().st_mtime > DAY:
                due[path] = "a backup that was never finished"
    return [
        Removable(path, why, contextlib.nullcontext, partial(asyncio.to_thread, _delete, path))
        for path, why in reversed(due.items())
    ]


def _unfinished(data: Path, backups: Path) -> list[Path]:
    """What killed backups have left. Nothing while one runs: age alone cannot tell, since a clock can jump."""
    with contextlib.suppress(OSError), backup_lock(data, alone=True):
        return [*data.glob(f"{archive.SCRATCH}*"), *backups.glob(".*.part")]
    return []


def _delete(path: Path) -> None:
    (shutil.rmtree if path.is_dir() else os.unlink)(path)


async def shrink_database(node: Node, *, deleted: bool = False) -> None:
    """Give back the room that deleted rows and a large write have left in SQLite's files."""
    if (file := database_file(node.settings)) and (deleted or size_of(files_of(file)[0]) > SMALL_LOG_BYTES):
        await shrink(file)


async def sweep(node: Node, *, dry_run: bool = False) -> Sweep:
    """Delete what has expired, and then more until the data folder is within its limits."""
    limits, root, users = node.settings_of(HousekeepingSettings), data_folder(node), node.plugins.supplied(DiskUser)
    if not dry_run:
        with contextlib.suppress(sqlite3.Error):  # On a full disk, the caches have to go first.
            await shrink_database(node)
    result = Sweep(await asyncio.to_thread(used, node), shutil.disk_usage(root).free)
    gone: set[Path] = set()
    for item in sorted(await survey(node), key=lambda item: not item.expired):
        if not (why := item.expired or result.shortage(limits)):
            continue
        name, size = str(item.path.relative_to(root)), await asyncio.to_thread(size_of, item.path)
        try:
            if not gone.issuperset(item.used_by):
                raise InUse("a checkout that stays is built on it")
            with item.claim():
                if not dry_run:
                    await item.remove()
        except Exception as error:  # One that cannot go must not keep the rest.
            result.kept.append(Entry(name, size, node.redact(str(error).partition("\n")[0] or repr(error))))
        else:
            gone.add(item.path)
            result.removed.append(Entry(name, size, why))
            result.used, result.free = result.used - size, result.free + size
    for user in [] if dry_run or result.shortage(limits) else users:  # It needs room before it saves any.
        await user.compact(Service(node))
    return result


def used(node: Node, without: Collection[str] = ()) -> int:
    """What counts against the cap: the data folder, and SQLite's files wherever they are."""
    root, file = data_folder(node), database_file(node.settings)
    outside = [path for path in files_of(file) if not path.is_relative_to(root)] if file else []
    return sum(size_of(path, without) for path in (root, *outside))


def size_of(path: Path, without: Collection[str] = ()) -> int:
    """The bytes that a path takes. Links are not followed; what vanishes or cannot be read counts as nothing."""
    total, paths = 0, [str(path)]
    while paths:
        with contextlib.suppress(OSError):
            total += os.lstat(name := paths.pop()).st_blocks * 512
            if not os.path.islink(name):  # noqa: PTH114
                paths += [entry.path for entry in os.scandir(name) if entry.path not in without]
    return total


async def require_space(service: Service, size: int = 0) -> None:
    """Raises a `Refusal` unless so many more bytes fit within the cap and leave enough of the disk free."""
    if await _shortage(node := node_of(service), size):
        await shrink_database(node)
        if shortage := await _shortage(node, size):
            raise Refusal(507, f"AutoDev has no room for this job, so nothing was stored or started. {shortage}")


async def _shortage(node: Node, size: int) -> str:
    limits = node.settings_of(HousekeepingSettings)
    if (lasting := await _lasting(node)) + size > limits.max_disk_gb * GB:
        return (
            f"It keeps {lasting / GB:.3g} GB, and may keep {limits.max_disk_gb:g} GB. The operator can raise "
            "AUTODEV_MAX_DISK_GB, or lower AUTODEV_KEEP_TRANSCRIPTS_DAYS and run `autodev gc`."
        )
    if shutil.disk_usage(data_folder(node)).free - size < limits.min_free_gb * GB:
        return (
            f"Under {limits.min_free_gb:g} GB of its disk would be free (AUTODEV_MIN_FREE_GB). "
            "The operator can run `autodev gc`, or enlarge the disk."
        )
    return ""


async def _lasting(node: Node) -> int:
    """The bytes that cannot be freed. That leaves out the caches, which would also take long to measure."""
    spare = {str(item.path) for item in await survey(node)}
    # PostgreSQL's own files never shrink, so their size would refuse for ever.
    remote = await node.database.read(expiry.stored_bytes) if node.database.shared else 0
    return remote + await asyncio.to_thread(used, node, spare)


def watching(service: Service) -> contextlib.AbstractAsyncContextManager[None]:
    """Watch this node's disk. It is no job, since it has to run when the disk is too full to store one."""
    return in_background(_watch(node_of(service), service.settings_of(HousekeepingSettings)))


async def _watch(node: Node, limits: HousekeepingSettings) -> None:
    swept_at = node.clock.now()
    while True:
        await node.clock.sleep_until(node.clock.now() + CHECK_SECONDS)
        try:
            low = shutil.disk_usage(data_folder(node)).free < limits.min_free_gb * GB
            if low or node.clock.now() - swept_at >= SWEEP_SECONDS:
                swept_at = node.clock.now()
                await _report(node, await sweep(node), limits)
        except Exception:
            log.exception("cannot clean up the disk")


async def _report(node: Node, result: Sweep, limits: HousekeepingSettings) -> None:
    for entry in result.removed:
        log.info("removed from disk", path=entry.path, bytes=entry.bytes, why=entry.why)
    if shortage := result.shortage(limits):
        log.warning("short of disk, and nothing more can go", cause=shortage, used=result.used, free=result.free)
        text = f"A node is short of disk: {shortage}, and nothing more can go now. `autodev gc` there says why."
        await node.announce("alert", f"disk:{node.clock.now() // DAY:.0f}", {"name": "disk", "text": text})
