"""Repairs what a node wrote after it was thought dead, since such a write may land after its successor's."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from autodev.app.core import lease
from autodev.app.core.logs import logger
from autodev.app.core.task import Task
from autodev.app.framework.steps import Publication
from autodev.app.runtime.node import Node
from autodev.app.store import jobs, schema
from autodev.app.store.jobs import Job, JobKind

log = logger(__name__)

DOUBTED = "doubted:"
# By then a request that was on its way has landed, and a successor has made its own.
LANDING_SECONDS = 60


class RepairingPublication(Publication):
    """A publication that marks a part as doubted if its job is taken over in mid-write."""

    @classmethod
    async def of(cls, node: Node, task: Task) -> Publication:
        """Make one that has forgotten what the doubted parts show, so that the publisher looks and puts them right."""
        storage = node.storage(task.id)
        shown = await storage.items()
        for mark in [name for name in shown if name.startswith(DOUBTED)]:
            await storage.put(part := mark.removeprefix(DOUBTED), {})
            shown[part] = {}
            if node.clock.now() < shown[mark]:
                await _publish_at(node, task, shown[mark])
            else:
                await storage.delete(mark)
        return cls(node, task, shown)

    async def show(self, part: str, wanted: object, write: Callable[[Any], Awaitable[Any]]) -> None:
        try:
            await super().show(part, wanted, write)
        except BaseException:
            if await _taken_over(self._node):
                # A record of its own, since the successor may be about to store the part's.
                with lease.holding(None):
                    await self.storage.put(DOUBTED + part, self._node.clock.now() + LANDING_SECONDS)
                    await _publish_at(self._node, self.task, self._node.clock.now())
            raise


@contextlib.asynccontextmanager
async def removing_duplicates(node: Node, job: Job) -> AsyncIterator[None]:
    """If the job is taken over meanwhile, delete what it posted twice. No other node would look at that again."""
    try:
        yield
    except BaseException:
        held = lease.current()
        if held and held.withdrawals and job.kind != JobKind.PUBLISH and await _taken_over(node):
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


async def _taken_over(node: Node) -> bool:
    try:
        if held := lease.current():
            await node.database.read(held.check)
    except lease.TakenOver:
        return True
    return False


async def _publish_at(node: Node, task: Task, due_at: float) -> None:
    await node.database.write(jobs.add, JobKind.PUBLISH, task.id, due_at, task.subject.repository)
