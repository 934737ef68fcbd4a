"""Two nodes on one PostgreSQL database. The first is frozen after each of its statements in turn."""

import asyncio
import contextlib
import itertools
import threading

import sqlalchemy as sa

from autodev.app.core.clock import Clock
from autodev.app.core.spending import Charge, Cost
from autodev.app.core.task import RepositoryRef, State, Subject
from autodev.app.store import sessions, tasks
from autodev.app.store.database import Blocked
from autodev.app.store.opening import open_database
from autodev.app.store.schema import metadata
from autodev.app.store.storage import Storage

REPOSITORY, DOLLAR = RepositoryRef(1, 1, "acme/x"), Charge("coder", "model", 1)


def start(database, cause="label", number=1):
    given = {"state": State.RUNNING, "data": {}, "by": "maintainer", "delivery_id": None, "now": 0}
    return database.write(tasks.start, "chore", Subject.issue(REPOSITORY, number), cause=cause, **given)


def storage(database, owner="test", claimed=None):
    return Storage(database, Clock(), owner, claimed)


async def everyday_work(database, number):
    """A task's writes, with all that they share with other tasks."""
    task, caps = await start(database, str(number), number), {"day": 1e6, "month": 1e6}
    own = storage(database, task.id, task)
    await own.settle(await own.reserve(DOLLAR, caps), Cost(0.5))
    await storage(database, "pace").update("1", lambda count: count + 1, 0)
    await storage(database, "pace").put("1", 0)
    await storage(database, "pace").delete("2")
    await database.write(sessions.add, sessions.Session(str(number), None, "", {}, checked_at=10, expires_at=20))


async def work_for_ever(url):
    """What a node in a process of its own does. It prints the number of each task that it has done."""
    async with open_database(url, attach=True) as database:
        for number in itertools.count(1000):
            await everyday_work(database, number)
            print(number, flush=True)


@contextlib.asynccontextmanager
async def frozen(database, work, after):
    """Start `work`, and stop its thread after so many statements. Yields its task, which is done if it had fewer."""
    loop, count, stopped, thaw = asyncio.get_running_loop(), itertools.count(1), asyncio.Event(), threading.Event()

    def stop(*_):
        if next(count) == after:
            loop.call_soon_threadsafe(stopped.set)
            thaw.wait()

    sa.event.listen(database.backend.engine, "after_cursor_execute", stop)
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda _: stopped.set())
    try:
        await stopped.wait()
        yield task
    finally:
        thaw.set()
        await asyncio.wait([task])
        sa.event.remove(database.backend.engine, "after_cursor_execute", stop)


async def waits(database, task):
    """Whether the task runs into a lock before it ends."""
    settled, writing = asyncio.Event(), database.backend.writing

    async def watched(query):
        try:
            return await writing(query)
        except Blocked:
            settled.set()
            raise

    database.backend.writing = watched
    task.add_done_callback(lambda _: settled.set())
    try:
        await settled.wait()
    finally:
        del database.backend.writing
    return not task.done()


class Race:
    """`async for _ in race` begins each round on empty tables, until the first node has been frozen everywhere."""

    def __init__(self, first, second):
        self.first, self.second = first, second
        # In how many rounds the second node met a lock.
        self.waited = 0
        self.stride = 1

    async def __aiter__(self):
        self._over = False
        for after in itertools.count(1, self.stride):
            self._after = after
            await self.first.write(lambda db: [db.execute(each.delete()) for each in metadata.sorted_tables[::-1]])
            yield
            if self._over:
                return

    async def run(self, ours, theirs):
        """The results or errors of the first node's work, and of what the second does while the first is frozen."""
        async with frozen(self.first, ours, self._after) as one:
            self._over = one.done()
            self.waited += await waits(self.second, other := asyncio.ensure_future(theirs))
        return await asyncio.gather(one, other, return_exceptions=True)
