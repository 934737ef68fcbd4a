"""The dispatcher of one node among several. procrastinate hands jobs out, and knows which workers are alive.

This calls its job manager and runs no `Worker`, which aborts running jobs when a connection is lost.
"""

import asyncio
import contextlib
import functools
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import procrastinate
import psycopg
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException
from procrastinate.jobs import Job as Entry
from procrastinate.jobs import Status

from autodev.app.core import lease
from autodev.app.core.clock import Clock
from autodev.app.core.logs import logger
from autodev.app.runtime.dispatcher import Dispatcher
from autodev.app.store import cluster_queue
from autodev.app.store.database import Database
from autodev.app.store.jobs import Job, Lane
from autodev.app.store.postgres import OPTIONS, Postgres

log = logger(__name__)

BEATS_PER_LEASE = 6
# How soon a node looks again when another took the job that it had chosen.
AGAIN_SECONDS = 0.1
# Every worker hears of every job. One that keeps coming second looks later and later, up to this.
LONGEST_BACKOFF = 0.5
# How long a database that is down may hold up the node's end.
STOP_SECONDS = 5


async def _autocommit(connection: psycopg.AsyncConnection[Any]) -> None:
    """So that a node which freezes holds no lock."""
    await connection.set_autocommit(True)


def _raise_if_cancelled() -> None:
    """Repeat a cancellation that was lost, as can happen just as the pool hands out a connection."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


class ClusterDispatcher(Dispatcher):
    def __init__(
        self,
        database: Database,
        clock: Clock,
        slots: Mapping[Lane, int],
        run: Callable[[Job], Awaitable[None]],
        lease_seconds: float,
    ) -> None:
        super().__init__(database, clock, slots, run)
        assert isinstance(database.backend, Postgres)
        self._postgres = database.backend
        self._lease_seconds = lease_seconds
        pool = {"min_size": 0, "max_size": 2, "kwargs": OPTIONS, "configure": _autocommit}
        connector = procrastinate.PsycopgConnector(conninfo=self._postgres.conninfo, **pool)  # type: ignore[arg-type]
        self._app = procrastinate.App(connector=connector)
        self._manager = self._app.job_manager
        self._worker: int | None = None
        # The entries that this node has claimed, by the asyncio task that runs each.
        self._claimed: dict[asyncio.Task[None], Entry] = {}
        self._any_entry = True
        self._backoff = 0.0
        self._notified = asyncio.Event()

    @property
    def _busy(self) -> bool:
        return self._any_entry or super()._busy

    async def is_alone(self) -> bool:
        return not await self._database.write(cluster_queue.any_worker, self._lease_seconds)

    async def serve(self) -> None:
        async with self._app.open_async():
            listening = (self._postgres.listen(self._notified.set), self._look_when_notified())
            loops = (self._send_heartbeats(), self._take_over(), *listening)
            background = [asyncio.create_task(loop) for loop in loops]
            try:
                await super().serve()
            finally:
                await self._leave(background)

    async def _leave(self, background: list[asyncio.Task[None]]) -> None:
        """Give back the entries and the worker's row. What fails here, other nodes take over after a lease."""
        with contextlib.suppress(TimeoutError, ConnectorException):
            async with asyncio.timeout(STOP_SECONDS):
                await asyncio.gather(*self._claimed, return_exceptions=True)
                if self._worker is not None:
                    await self._manager.unregister_worker(self._worker)
        for task in background:
            task.cancel()
        await asyncio.gather(*background, return_exceptions=True)

    async def _look_when_notified(self) -> None:
        while await self._notified.wait():
            await asyncio.sleep(random.uniform(0, self._backoff))
            self._notified.clear()
            self._database.queued.set()

    async def _fill(self) -> float | None:
        try:
            return await self._offer_and_claim()
        except ConnectorException as error:  # The dispatcher looks again within a second.
            if isinstance(error.__cause__, psycopg.errors.ForeignKeyViolation):
                # It was thought dead and its row was removed, so its steps are fenced off.
                log.warning("worker interrupted", cause="Another node took this one for dead.")
                self._worker = None
                for step in self._running[Lane.STEP].values():
                    step.cancel()
            else:
                log.warning("cannot claim a job", cause=str(error.__cause__ or error))
            return None
        finally:
            _raise_if_cancelled()

    async def _offer_and_claim(self) -> float | None:
        if self._worker is None:
            await self._manager.prune_stalled_workers(self._lease_seconds)
            self._worker = await self._manager.register_worker()
        attended, now = {entry.id for entry in self._claimed.values()}, self._clock.now()
        entries, chosen, until = await self._database.read(
            cluster_queue.survey, self._worker, self._slots, self._turns, now
        )
        self._any_entry = bool(entries or chosen)
        lanes = [Lane(entry.queue) for entry in cluster_queue.unclaimed(entries)]
        claimed = sum([await self._claim(self._worker, lane) for lane in lanes])
        # procrastinate would not serve a backlog in turns, so it is given a job only when there is a slot for it.
        for lane, job in chosen:
            with contextlib.suppress(AlreadyEnqueued):
                await self._manager.defer_job_async(cluster_queue.new_entry(lane, job, now))
                claimed += await self._claim(self._worker, lane)
        for entry in entries:
            if entry.worker_id == self._worker and entry.id not in attended:
                await self._release(entry)  # The connection broke as it was claimed or released.
        if claimed < len(chosen):
            self._backoff = min(2 * self._backoff + AGAIN_SECONDS, LONGEST_BACKOFF)
            asyncio.get_running_loop().call_later(AGAIN_SECONDS, self._database.queued.set)
        elif chosen:
            self._backoff /= 2
        return until

    async def _claim(self, worker: int, lane: Lane) -> bool:
        """Start the lane's first unclaimed entry, if there is one and a slot is free."""
        if sum(entry.queue == lane for entry in self._claimed.values()) >= self._slots[lane]:
            return False
        if entry := await self._manager.fetch_job([lane.value], worker):
            self._claimed[task := asyncio.create_task(self._run_claimed(entry))] = entry
            task.add_done_callback(self._free_slot)
        return entry is not None

    async def _run_claimed(self, entry: Entry) -> None:
        key, offered_at, running = entry.lock, entry.task_kwargs["now"], self._running[Lane(entry.queue)]
        assert key and isinstance(offered_at, int | float)
        while stale := running.get(key):  # This node was thought dead, and has been given its own job again.
            stale.cancel()
            await asyncio.wait([stale])
        job = await self._database.write(cluster_queue.take_up, key, max(offered_at, self._clock.now()))
        if job and self.serving:
            with lease.holding(lease.Lease(functools.partial(cluster_queue.fence, entry))):
                await asyncio.gather(self._start(job, running), return_exceptions=True)
        await self._release(entry)

    def _free_slot(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):  # The next survey finds its entry unattended.
            log.warning("cannot start a claimed job", cause=str(error))
        del self._claimed[task]
        self._database.queued.set()

    async def _release(self, entry: Entry) -> bool:
        """Delete an entry. A job that is still due gets a new one. False if it was gone, or could not be deleted."""
        try:
            await self._manager.finish_job(entry, Status.SUCCEEDED, delete_job=True)
        except ConnectorException:
            return False
        self._database.queued.set()
        return True

    async def _beats(self) -> AsyncIterator[float]:
        """Yield several times in each lease, with the time at which the wait began."""
        while True:
            _raise_if_cancelled()
            began = time.monotonic()
            await asyncio.sleep(self._lease_seconds / BEATS_PER_LEASE)
            yield began

    async def _send_heartbeats(self) -> None:
        async for _ in self._beats():
            if self._worker is not None:
                with contextlib.suppress(ConnectorException):
                    await self._manager.update_heartbeat(self._worker)

    async def _take_over(self) -> None:
        """Release the entries of dead workers, which fences those workers off."""
        watching_since = -self._lease_seconds
        async for began in self._beats():
            try:
                stalled = await self._manager.get_stalled_jobs(seconds_since_heartbeat=self._lease_seconds)
            except Exception as error:  # If this loop ended, this node would never take a job over again.
                watching_since = time.monotonic()
                log.warning("cannot look for dead workers", cause=str(error.__cause__ or error))
                continue
            if time.monotonic() - began > self._lease_seconds / 2:
                watching_since = time.monotonic()
            # After a gap it may be the database that was away: the others get a while to show that they live.
            if time.monotonic() - watching_since > self._lease_seconds / 2:
                for entry in stalled:
                    if await self._release(entry):
                        log.warning("job taken over", key=entry.lock)
