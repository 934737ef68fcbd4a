"""Repairs what a node wrote after it was thought dead, since such a write may land after its successor's."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from autodev.app.core import lease
from autodev.app.core.logs import logger
from autodev.app.runtime.node import Node
from autodev.app.store import jobs, schema
from autodev.app.store.jobs import Job, JobKind

log = logger(__name__)

# By then a request that was on its way has landed, and a successor has made its own.
LANDING_SECONDS = 60


@contextlib.asynccontextmanager
async def removing_duplicates(node: Node, job: Job) -> AsyncIterator[None]:
    """If the job is taken over meanwhile, delete what it posted twice. No other node would look at that again."""
    try:
        yield
    except BaseException:
        held = lease.current()
        if held and held.withdrawals and job.kind != JobKind.PUBLISH and await taken_over(node):
            with lease.holding(None):
                await _wait_for_successor(node, job)
                for withdraw in held.withdrawals:
                    try:
                        await withdraw()
                    except Exception:
                        log.exception("cannot look for a duplicate", key=job.key)
        raise


async def _wait_for_successor(node: Node, job: Job) -> None:
    """Wait for the successor to finish the job, unless this run was cancelled: then the successor waits for it."""
    current = asyncio.current_task()
    running = (schema.jobs.c.id == job.rows[0]) & (schema.jobs.c.status == "waiting")
    for _ in range(LANDING_SECONDS):
        if (current and current.cancelling()) or not await node.database.read(jobs.describe, running):
            return
        await asyncio.sleep(1)


async def taken_over(node: Node) -> bool:
    try:
        if held := lease.current():
            await node.database.read(held.check)
    except lease.TakenOver:
        return True
    return False
