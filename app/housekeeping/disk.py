"""Keeping this node's data folder within its cap. Plugins say what they keep there; this decides what goes."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from autodev.app.housekeeping.settings import GB, Housekeeping
from autodev.app.logs import logger

if TYPE_CHECKING:
    from autodev.app.service import Service

log = logger(__name__)

GLANCE_SECONDS = 60
SWEEP_SECONDS = 900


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
    survey: Callable[["Service"], Awaitable[list[Kept]]]
    # Saves space without deleting anything.
    compact: Callable[["Service"], Awaitable[None]]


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


def data_folder(service: "Service") -> Path:
    (folder := service.settings.data_dir.expanduser().resolve()).mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


async def sweep(service: "Service", *, dry_run: bool = False) -> Sweep:
    limits, root, keepers = service.settings_of(Housekeeping), data_folder(service), service.plugins.supplied(Keeper)
    result = Sweep(await asyncio.to_thread(size_of, root), shutil.disk_usage(root).free)
    everything = [kept for keeper in keepers for kept in await keeper.survey(service)]
    gone: set[Path] = set()
    for kept in sorted(everything, key=lambda kept: not kept.expired):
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
        await keeper.compact(service)
    return result


def size_of(path: Path) -> int:
    """Follows no link. What vanishes meanwhile, or cannot be read, counts as nothing."""
    total, paths = 0, [str(path)]
    while paths:
        with contextlib.suppress(OSError):
            total += os.lstat(name := paths.pop()).st_blocks * 512
            if not os.path.islink(name):  # noqa: PTH114
                paths += [entry.path for entry in os.scandir(name)]
    return total


@contextlib.asynccontextmanager
async def minding(service: "Service") -> AsyncIterator[None]:
    """Not a job, since it is for this node, and has to run when the disk is too full to store one."""
    task = asyncio.create_task(_mind(service, service.settings_of(Housekeeping)))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def _mind(service: "Service", limits: Housekeeping) -> None:
    swept_at = service.clock.now()
    while True:
        await service.clock.sleep(GLANCE_SECONDS)
        try:
            low = shutil.disk_usage(data_folder(service)).free < limits.min_free_gb * GB
            if low or service.clock.now() - swept_at >= SWEEP_SECONDS:
                swept_at = service.clock.now()
                _report(await sweep(service), limits)
        except Exception:
            log.exception("cannot clean up the disk")


def _report(result: Sweep, limits: Housekeeping) -> None:
    for entry in result.removed:
        log.info("removed from disk", path=entry.path, bytes=entry.bytes, why=entry.why)
    if shortage := result.shortage(limits):
        log.warning("short of disk, and nothing more can go", cause=shortage, used=result.used, free=result.free)
