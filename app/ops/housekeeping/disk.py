"""Keeping this node's data folder within its cap. Plugins say what they keep there; this decides what goes."""

import asyncio
import contextlib
import os
import shutil
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from autodev.app.core.database_url import database_file
from autodev.app.core.logs import logger
from autodev.app.framework.service import Service, node_of
from autodev.app.ops.housekeeping import names
from autodev.app.ops.housekeeping.settings import DAY, GB, Housekeeping
from autodev.app.ops.housekeeping.stores import local_folder
from autodev.app.runtime.node import Node
from autodev.app.store.sqlite import files_of, shrink

log = logger(__name__)

GLANCE_SECONDS = 60
SWEEP_SECONDS = 900
# Of the cap. Beyond it, older backups would only push out the caches.
BACKUPS_SHARE = 0.25
# A write-ahead log up to this size is not worth a checkpoint.
SMALL_LOG_BYTES = 10**6


class Needed(Exception):
    """It has to stay. The message says why."""


@dataclass(frozen=True)
class Kept:
    path: Path
    # Why its time is up. Without this, it goes only to make room.
    expired: str
    # Raises `Needed`, or keeps users away while it is open.
    claim: Callable[[], AbstractContextManager[object]]
    remove: Callable[[], Awaitable[None]]
    # It stays as long as any of these does.
    used_by: Sequence[Path] = ()


@dataclass(frozen=True)
class Keeper:
    """What a plugin supplies."""

    # In the order in which they go to make room.
    survey: Callable[[Service], Awaitable[list[Kept]]]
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

    def shortage(self, limits: Housekeeping) -> str:
        if self.used > limits.max_disk_gb * GB:
            return f"the data folder is over {limits.max_disk_gb:g} GB"
        return f"under {limits.min_free_gb:g} GB of the disk is free" if self.free < limits.min_free_gb * GB else ""


def data_folder(service: Node | Service) -> Path:
    (folder := service.settings.data_dir.expanduser().resolve()).mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


async def survey(service: Node) -> list[Kept]:
    """All that can go, in the order in which it goes to make room."""
    supplied = [kept for keeper in service.plugins.supplied(Keeper) for kept in await keeper.survey(Service(service))]
    return [*supplied, *await asyncio.to_thread(_backups, service)]


def _backups(service: Node) -> list[Kept]:
    """Oldest first. The newest scheduled one stays, and so do those taken by hand."""
    limits, now = service.settings_of(Housekeeping), service.clock.now()
    paths = sorted(local_folder(service.settings).glob("*"), reverse=True)
    due, total, newest = {}, 0, True
    for path in paths:
        if names.SCHEDULED.fullmatch(path.name):
            total += size_of(path)
            if not newest:
                over = total > BACKUPS_SHARE * limits.max_disk_gb * GB
                due[path] = f"backups may take {BACKUPS_SHARE:.0%} of the cap" if over else ""
            newest = False
        elif names.REPLACED.fullmatch(path.name) and now - names.taken_at(path.name) > 30 * DAY:
            due[path] = "a restore replaced this database over 30 days ago"
        elif path.match(".*.part") and now - path.lstat().st_mtime > DAY:
            due[path] = "a backup that was never finished"
    return [
        Kept(path, why, contextlib.nullcontext, partial(asyncio.to_thread, _delete, path))
        for path, why in reversed(due.items())
    ]


def _delete(path: Path) -> None:
    (shutil.rmtree if path.is_dir() else os.unlink)(path)


async def shrink_database(service: Node, *, deleted: bool = False) -> None:
    """Give back the room that deleted rows and a large write have left in SQLite's files."""
    if (file := database_file(service.settings)) and (deleted or size_of(files_of(file)[0]) > SMALL_LOG_BYTES):
        await shrink(file)


async def sweep(service: Node, *, dry_run: bool = False) -> Sweep:
    limits, root, keepers = service.settings_of(Housekeeping), data_folder(service), service.plugins.supplied(Keeper)
    if not dry_run:
        with contextlib.suppress(sqlite3.Error):  # On a full disk, the caches have to go first.
            await shrink_database(service)
    result = Sweep(await asyncio.to_thread(used, service), shutil.disk_usage(root).free)
    gone: set[Path] = set()
    for kept in sorted(await survey(service), key=lambda kept: not kept.expired):
        if not (why := kept.expired or result.shortage(limits)):
            continue
        name, size = str(kept.path.relative_to(root)), await asyncio.to_thread(size_of, kept.path)
        try:
            if not gone.issuperset(kept.used_by):
                raise Needed("a checkout that stays is built on it")
            with kept.claim():
                if not dry_run:
                    await kept.remove()
        except Exception as error:  # One that cannot go must not keep the rest.
            result.kept.append(Entry(name, size, service.redact(str(error).partition("\n")[0] or repr(error))))
        else:
            gone.add(kept.path)
            result.removed.append(Entry(name, size, why))
            result.used, result.free = result.used - size, result.free + size
    for keeper in [] if dry_run or result.shortage(limits) else keepers:  # It needs room before it saves any.
        await keeper.compact(Service(service))
    return result


def used(service: Node, without: Collection[str] = ()) -> int:
    """What counts against the cap: the data folder, and SQLite's files wherever they are."""
    root, file = data_folder(service), database_file(service.settings)
    outside = [path for path in files_of(file) if not path.is_relative_to(root)] if file else []
    return sum(size_of(path, without) for path in (root, *outside))


def size_of(path: Path, without: Collection[str] = ()) -> int:
    """Follows no link. What vanishes meanwhile, or cannot be read, counts as nothing."""
    total, paths = 0, [str(path)]
    while paths:
        with contextlib.suppress(OSError):
            total += os.lstat(name := paths.pop()).st_blocks * 512
            if not os.path.islink(name):  # noqa: PTH114
                paths += [entry.path for entry in os.scandir(name) if entry.path not in without]
    return total


@contextlib.asynccontextmanager
async def minding(service: Service) -> AsyncIterator[None]:
    """Not a job, since it is for this node, and has to run when the disk is too full to store one."""
    task = asyncio.create_task(_mind(node_of(service), service.settings_of(Housekeeping)))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def _mind(service: Node, limits: Housekeeping) -> None:
    swept_at = service.clock.now()
    while True:
        await service.clock.sleep_until(service.clock.now() + GLANCE_SECONDS)
        try:
            low = shutil.disk_usage(data_folder(service)).free < limits.min_free_gb * GB
            if low or service.clock.now() - swept_at >= SWEEP_SECONDS:
                swept_at = service.clock.now()
                await _report(service, await sweep(service), limits)
        except Exception:
            log.exception("cannot clean up the disk")


async def _report(service: Node, result: Sweep, limits: Housekeeping) -> None:
    for entry in result.removed:
        log.info("removed from disk", path=entry.path, bytes=entry.bytes, why=entry.why)
    if shortage := result.shortage(limits):
        log.warning("short of disk, and nothing more can go", cause=shortage, used=result.used, free=result.free)
        text = f"A node is short of disk: {shortage}, and nothing more can go now. `autodev gc` there says why."
        await service.announce("alert", f"disk:{service.clock.now() // DAY:.0f}", {"name": "disk", "text": text})
