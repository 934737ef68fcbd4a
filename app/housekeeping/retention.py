"""Deleting old rows, in transactions so short that a webhook never waits long behind one."""

import asyncio
import contextlib
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from autodev.app.housekeeping.settings import Housekeeping
from autodev.app.logs import logger
from autodev.app.store import expiry
from autodev.app.store.database import database_file

if TYPE_CHECKING:
    from autodev.app.service import Service

log = logger(__name__)

EVERY_SECONDS = 6 * 3600
# SQLite's lock has no queue: a writer in another process gets in only if it finds a gap.
GAP_SECONDS = 0.02
PAGES_AT_ONCE = 512


@dataclass(frozen=True)
class Expired:
    what: str
    count: int
    why: str


async def expire(service: "Service", *, dry_run: bool = False) -> list[Expired]:
    kept, database, found = service.settings_of(Housekeeping), service.database, []
    days = {"bodies": kept.keep_deliveries_days, "conversations": kept.keep_transcripts_days}
    for rule in expiry.rules(service.clock.now(), counts=kept.keep_figures_days, **days):
        count, after = 0, None
        while keys := await database.read(expiry.next_batch, rule, after):
            count += len(keys) if dry_run else await database.write(expiry.remove, rule, keys)
            after = keys[-1]
            await asyncio.sleep(0 if dry_run else GAP_SECONDS)
        if count:
            found.append(Expired(rule.what, count, rule.why))
    if found and not dry_run and (file := database_file(service.settings)):
        await asyncio.to_thread(_shrink, file)
    return found


async def expire_rows(service: "Service") -> None:
    for expired in await expire(service):
        log.info("rows expired", what=expired.what, count=expired.count, why=expired.why)


def _shrink(file: Path) -> None:
    """Hand free pages back to the file system."""
    with contextlib.closing(sqlite3.connect(file, timeout=10)) as db:
        [free] = db.execute("PRAGMA freelist_count").fetchone()
        for _ in range(0, free, PAGES_AT_ONCE):
            db.executescript(f"PRAGMA incremental_vacuum({PAGES_AT_ONCE})")  # `execute` would stop after one page.
            time.sleep(GAP_SECONDS)
        db.execute("PRAGMA wal_checkpoint(PASSIVE)")
