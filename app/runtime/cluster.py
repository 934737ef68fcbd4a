"""The dispatcher of one node among several. procrastinate hands jobs out, and knows which workers are alive."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import procrastinate
import psycopg
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Status
from procrastinate.worker import Worker

from autodev.app.core.clock import Clock
from autodev.app.core.logs import logger
from autodev.app.runtime.dispatcher import GRACE_SECONDS, Dispatcher
from autodev.app.store import jobs, lease, tickets
from autodev.app.store.database import Database
from autodev.app.store.jobs import Job, Lane
from autodev.app.store.postgres import OPTIONS, Postgres

log = logger(__name__)

BEATS_PER_LEASE = 6
NUDGE_SECONDS = 0.1
STOP_SECONDS = GRACE_SECONDS + 5


class _Worker(Worker):
    def wake(self) -> None:
        self._new_job_event.set()

    async def _fetch_and_process_jobs(self) -> None:
        """A lost connection is no reason to abort the jobs that are running."""
        try:
            await super()._fetch_and_process_jobs()  # type: ignore[no-untyped-call]
        except ConnectorException as error:
            if not isinstance(error.__cause__, psycopg.OperationalError):
                raise

    async def _update_heartbeat(self) -> None:
        """After one failure procrastinate would go on working, with no heartbeat."""
        while True:
            with contextlib.suppress(ConnectorException):
                await super()._update_heartbeat()  # type: ignore[no-untyped-call]


async def _autocommit(connection: psycopg.AsyncConnection[Any]) -> None:
    """So that a node which freezes holds no lock."""
    await connection.set_autocommit(True)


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
        self._app.task(name=tickets.TASK, pass_context=True)(self._redeem)
        self._workers = {lane: self._worker(lane) for lane in slots}
        self._outstanding = True
        self._redeeming: set[int] = set()
        self._suspects: set[int] = set()

    def _worker(self, lane: Lane) -> _Worker:
        return _Worker(
            self._app,
            queues=[lane.value],
            concurrency=self._slots[lane],
            shutdown_graceful_timeout=0 if lane == Lane.STEP else GRACE_SECONDS,
            # `_fill` wakes it, so that a node needs one listening connection rather than three.
            listen_notify=False,
            fetch_job_polling_interval=60,
            abort_job_polling_interval=3600,
            delete_jobs="always",
            install_signal_handlers=False,
            update_heartbeat_interval=self._lease_seconds / BEATS_PER_LEASE,
            stalled_worker_timeout=self._lease_seconds,
        )

    @property
    def _busy(self) -> bool:
        return self._outstanding or super()._busy

    async def is_alone(self) -> bool:
        return not await self._database.read(tickets.any_worker, self._lease_seconds)

    async def serve(self) -> None:
        async with self._app.open_async():
            self._chores = [
                asyncio.create_task(chore)
                for chore in (
                    *map(self._supervise, self._workers.values()),
                    self._postgres.listen(self._database.queued.set),
                    self._take_over(),
                )
            ]
            await super().serve()

    async def _stop(self) -> None:
        """A cancellation that comes just as the pool hands out a connection can get lost, so it is repeated."""
        while left := [chore for chore in self._chores if chore.cancel()]:
            await asyncio.wait(left, timeout=STOP_SECONDS)
        await asyncio.gather(*self._chores, return_exceptions=True)

    async def _fill(self) -> float | None:
        places = {lane: tickets.Place(self._workers[lane].worker_id, slots) for lane, slots in self._slots.items()}
        now = self._clock.now()
        issued, chosen, until = await self._database.read(tickets.survey, places, self._turns, now)
        if chosen:
            issued = await self._database.write(tickets.issue, chosen, now)
        self._outstanding = bool(issued)
        waiting = {ticket.lane for ticket in issued if ticket.unclaimed}
        woken = [lane for lane, slots in self._slots.items() if lane in waiting and len(self._running[lane]) < slots]
        for lane in woken:
            self._workers[lane].wake()
        # A worker forgets a wake-up that comes while it is fetching, so look again soon.
        soon = self._clock.now() + NUDGE_SECONDS if woken or chosen else None
        return min((at for at in (soon, until) if at is not None), default=None)

    async def _redeem(self, context: procrastinate.JobContext, now: float) -> None:
        ticket, key, running = context.job.id, context.job.lock, self._running[Lane(context.job.queue)]
        task = asyncio.current_task()
        assert ticket and key and task
        self._redeeming.add(ticket)
        # procrastinate deletes the ticket after this function, in the same task.
        task.add_done_callback(lambda _: self._returned(ticket, task))
        while stale := running.get(key):  # This node was thought dead, and has been given its own job again.
            stale.cancel()
            await asyncio.wait([stale])
        if job := await self._database.read(jobs.due_for, key, max(now, self._clock.now())):
            with lease.holding(ticket):
                await asyncio.gather(self._start(job, running), return_exceptions=True)

    def _returned(self, ticket: int, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and (error := task.exception()):  # It was voided, or `_void_mislaid` will do that.
            log.debug("ticket not returned", cause=str(error))
        self._redeeming.discard(ticket)
        self._database.queued.set()

    async def _supervise(self, worker: _Worker) -> None:
        """A worker that was thought dead and struck off ends at its next job."""
        current = asyncio.current_task()
        while current and not current.cancelling():
            try:
                await worker.run()  # type: ignore[no-untyped-call]
            except Exception as error:
                log.warning("worker interrupted", cause=str(error.__cause__ or error))
                worker.worker_id = None
                await asyncio.sleep(0 if current.cancelling() else 1)

    async def _take_over(self) -> None:
        """Void the tickets of dead workers. Their jobs are still due, and get new ones, which fences off the old."""
        beat, manager = self._lease_seconds / BEATS_PER_LEASE, self._app.job_manager
        watching_since = -self._lease_seconds
        while True:
            began = time.monotonic()
            await asyncio.sleep(beat)
            try:
                stalled = list(await manager.get_stalled_jobs(seconds_since_heartbeat=self._lease_seconds))
                if time.monotonic() - began > self._lease_seconds / 2:
                    watching_since = time.monotonic()
                # After a gap it may be the database that was away: the others get a while to show that they live.
                if time.monotonic() - watching_since > self._lease_seconds / 2:
                    for job in stalled:
                        if job.id and await self._void(job.id):
                            log.warning("job taken over", key=job.lock)
                await self._void_mislaid()
            except Exception as error:
                watching_since = time.monotonic()
                log.warning("cannot look for dead workers", cause=str(error.__cause__ or error))

    async def _void_mislaid(self) -> None:
        """A connection that broke as a ticket was fetched or returned leaves it unattended, with a live worker."""
        own = {worker.worker_id for worker in self._workers.values()} - {None}
        idle = {ticket.id for ticket in await self._database.read(tickets.outstanding) if ticket.worker in own}
        idle -= self._redeeming
        for ticket in idle & self._suspects:
            await self._void(ticket)
        self._suspects = idle

    async def _void(self, ticket: int) -> bool:
        """False if another node was quicker, or if it has to be tried again."""
        try:
            await self._app.job_manager.finish_job_by_id_async(ticket, Status.ABORTED, delete_job=True)
        except ConnectorException:
            return False
        self._database.queued.set()
        return True
