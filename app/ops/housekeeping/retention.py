"""Deleting old rows, in transactions so short that a webhook never waits long behind one."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from autodev.app.core.logs import logger
from autodev.app.core.retention import SubjectRecords, WorkingFiles
from autodev.app.core.task import Task
from autodev.app.framework.service import Service
from autodev.app.ops.housekeeping.disk import shrink_database
from autodev.app.ops.housekeeping.settings import HousekeepingSettings
from autodev.app.runtime.node import Node
from autodev.app.store import expiry, schema
from autodev.app.store.sqlite import GAP_SECONDS

log = logger(__name__)

EVERY_SECONDS = 6 * 3600


@dataclass(frozen=True)
class Expired:
    what: str
    count: int
    why: str


@dataclass(frozen=True)
class KeepTask:
    """What a plugin supplies to keep an ended task past its time, because something under way still refers to it."""

    applies: Callable[[Service, Task], Awaitable[bool]]


async def expire(node: Node, *, dry_run: bool = False) -> list[Expired]:
    housekeeping, database, found = node.settings_of(HousekeepingSettings), node.database, []
    rules = expiry.rules(
        node.clock.now(),
        node.plugins.supplied(WorkingFiles),
        bodies=housekeeping.keep_deliveries_days,
        conversations=housekeeping.keep_transcripts_days,
        counts=housekeeping.keep_figures_days,
        ended=housekeeping.keep_tasks_days,
    )
    records = node.plugins.supplied(SubjectRecords)
    for rule in rules:
        count, after = 0, None
        while keys := await database.read(expiry.next_batch, rule, after):
            after = keys[-1]
            if keys := await _unneeded(node, keys) if rule.table is schema.tasks else keys:
                count += len(keys) if dry_run else await database.write(expiry.remove, rule, keys, records)
            await asyncio.sleep(0 if dry_run else GAP_SECONDS)
        if count:
            found.append(Expired(rule.what, count, rule.why))
    if not dry_run:
        if any(changes := await database.read(expiry.orphans_to_note, node.clock.now())):
            await database.write(expiry.note_orphans, *changes)
        await shrink_database(node, deleted=bool(found))
    return found


async def _unneeded(node: Node, keys: list[expiry.Key]) -> list[expiry.Key]:
    keeps, unneeded = node.plugins.supplied(KeepTask), list[expiry.Key]()
    for task in await node.tasks.with_ids([name for (name,) in keys]):
        if not any([await keep.applies(Service(node), task) for keep in keeps]):
            unneeded.append((task.id,))
    return unneeded


async def expire_rows(node: Node) -> None:
    for expired in await expire(node):
        log.info("rows expired", what=expired.what, count=expired.count, why=expired.why)
