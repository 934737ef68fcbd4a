"""Making a backup the service's database: paused, and with what the database before it still knows."""

import asyncio
import contextlib
import shutil
import sqlite3
import tempfile
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from autodev.app.core.database_url import database_location
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings
from autodev.app.ops.housekeeping import names, snapshots
from autodev.app.ops.housekeeping.stores import local_folder
from autodev.app.store import restoring
from autodev.app.store.copy import NotEmpty, copy_database
from autodev.app.store.database import Database
from autodev.app.store.opening import open_database
from autodev.app.store.restoring import Carried, Since
from autodev.app.store.sqlite import files_of, sole_user

_REPLACE = "To restore over it, stop AutoDev and add --replace, which keeps a copy of it."


@dataclass(frozen=True)
class Installed:
    carried: Carried
    # Where the database that was replaced is now.
    set_aside: Path | None


async def install(
    file: Path, taken_at: float, settings: ServiceSettings, now: float, *, replace: bool, beside: Path | None
) -> Installed:
    """`beside` is the database whose own backups this one lay among. Opening the file brings it up to date."""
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


async def _read(location: Path | str, taken_at: float) -> Since | None:
    try:
        async with open_database(location, guest=True) as database:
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
    """The old one is moved only once the new one is whole."""
    target = target.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        await _fill(backup, new := Path(folder, target.name))
        aside = _aside(settings, now) if target.exists() else None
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
        await snapshots.take(settings, (aside := _aside(settings, now)) / "autodev.db")
        await copy_database(backup, database, replace=True)
    return aside


def _aside(settings: ServiceSettings, now: float) -> Path:
    (folder := local_folder(settings)).mkdir(mode=0o700, parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=f"replaced-{names.stamp(now)}-", dir=folder))
