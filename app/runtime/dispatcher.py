"""Hands due jobs to a runner: one at a time per key, a set number per lane, installations taking turns."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping

from autodev.app.core.clock import Clock
from autodev.app.core.lease import TakenOver
from autodev.app.core.logs import logger
from autodev.app.core.task import Task
from autodev.app.store import jobs, tasks
from autodev.app.store.database import Database
from autodev.app.store.jobs import Job, JobKind, Lane, Turns

log = logger(__name__)

GRACE_SECONDS = 5
AFTER_FAULT_SECONDS = 5
# How soon the service notices what another process did to the database, if nothing tells it.
LOOK_SECONDS = 1
# Deliveries a second. From the first rate jobs start in groups, which costs less; from the second, few and seldom.
STREAM, FLOOD = 50, 500
RATE_SECONDS, GATHER_SECONDS = 0.25, 0.05


class Dispatcher:
    """The dispatcher on SQLite. Only one process runs jobs, so none is stored as running: after a crash it is due."""

    def __init__(
        self, database: Database, clock: Clock, slots: Mapping[Lane, int], run: Callable[[Job], Awaitable[None]]
    ) -> None:
        self._database = database
        self._clock = clock
        self._slots = slots
        self._run = run
        self._turns = {lane: Turns() for lane in slots}
        self._running: dict[Lane, dict[str, asyncio.Task[None]]] = {lane: {} for lane in slots}
        self._claims: dict[str, Task] = {}
        self._idle = asyncio.Event()
        self._arrivals = deque[float](maxlen=round(FLOOD * RATE_SECONDS))
        self.serving = False

    def arrived(self) -> None:
        """Note that a delivery came, to know their rate."""
        self._arrivals.append(time.monotonic())

    def _arriving_at(self, rate: int) -> bool:
        count = round(rate * RATE_SECONDS)
        return len(self._arrivals) >= count and self._arrivals[-count] > time.monotonic() - RATE_SECONDS

    @property
    def running(self) -> int:
        return sum(map(len, self._running.values()))

    @property
    def _busy(self) -> bool:
        return bool(self.running)

    async def is_alone(self) -> bool:
        """Whether no other node is working."""
        return True

    async def drained(self) -> None:
        """Wait until no job is running or due."""
        self._idle.clear()
        self._database.queued.set()
        await self._idle.wait()

    @contextlib.contextmanager
    def watching(self, claimed: Task) -> Iterator[None]:
        """Interrupt the task's step if, meanwhile, another process ends the task or claims it."""
        self._claims[claimed.id] = claimed
        try:
            yield
        finally:
            self._claims.pop(claimed.id, None)

    def interrupt(self, task_id: str) -> None:
        """Cancel the task's step, if it runs here."""
        self._claims.pop(task_id, None)
        step = self._running[Lane.STEP].get(jobs.key_of(JobKind.ADVANCE, task_id))
        if step and step is not asyncio.current_task() and not step.cancelling():
            step.cancel()

    async def serve(self) -> None:
        """Start due jobs until cancelled. Then steps stop at once, since they can resume, and short jobs may finish."""
        looking = asyncio.create_task(self._look())
        self.serving = True
        try:
            while True:
                if self._arriving_at(STREAM):
                    await asyncio.sleep(GATHER_SECONDS * (2 if self._arriving_at(FLOOD) else 1))
                self._database.queued.clear()
                try:
                    until = await self._fill()
                except Exception:
                    log.exception("cannot read the queue")
                    until = self._clock.now() + AFTER_FAULT_SECONDS
                if not (self._busy or self._database.queued.is_set()):
                    self._idle.set()
                await self._rest(until)
        finally:
            self.serving = False
            looking.cancel()
            await self._stop()

    async def _look(self) -> None:
        """Notice each second what another process did to the database."""
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            self._database.queued.set()
            if claims := list(self._claims.values()):
                with contextlib.suppress(Exception):  # `serve` reports a database that cannot be read.
                    for task in await self._database.read(tasks.superseded, claims):
                        if self._claims.get(task.id) is task:
                            self.interrupt(task.id)

    async def _fill(self) -> float | None:
        """Start what is due, and return when there will next be something to start."""
        room = {lane: slots - len(self._running[lane]) for lane, slots in self._slots.items()}
        if self._arriving_at(FLOOD):  # GitHub gives up on a delivery after ten seconds. The work can wait.
            room = {lane: min(free, 1) for lane, free in room.items()}
        busy = [key for running in self._running.values() for key in running]
        taken, until = await self._database.read(jobs.hand_out, room, busy, self._turns, self._clock.now())
        for lane, job in taken:
            self._start(job, self._running[lane])
        return until

    def _start(self, job: Job, running: dict[str, asyncio.Task[None]]) -> asyncio.Task[None]:
        def free_slot(_: object) -> None:
            del running[job.key]
            self._database.queued.set()

        running[job.key] = asyncio.create_task(self._work(job))
        running[job.key].add_done_callback(free_slot)
        return running[job.key]

    async def _work(self, job: Job) -> None:
        try:
            await self._run(job)
        except TakenOver:
            log.warning("job given up: another node took it over", key=job.key)
        except Exception:
            # Not even the failure could be stored, as on a full disk. The job is still due: do not spin on it.
            log.exception("cannot store a job's result", job=job.key)
            await self._clock.sleep(AFTER_FAULT_SECONDS)

    async def _rest(self, until: float | None) -> None:
        """Wait until a job is queued, or until the given time."""

        async def alarm(at: float) -> None:
            await self._clock.sleep_until(at)
            self._database.queued.set()

        timer = asyncio.create_task(alarm(until)) if until is not None else None
        try:
            await self._database.queued.wait()
        finally:
            if timer:
                timer.cancel()

    async def _stop(self) -> None:
        steps, short = (list(self._running[lane].values()) for lane in (Lane.STEP, Lane.SHORT))
        for task in steps:
            task.cancel()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                await asyncio.gather(*short, return_exceptions=True)
        await asyncio.gather(*steps, *short, return_exceptions=True)


@contextlib.asynccontextmanager
async def in_background(work: Coroutine[None, None, None]) -> AsyncIterator[None]:
    """Run `work` meanwhile, and then cancel it and wait for it to stop."""
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
