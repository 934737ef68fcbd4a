"""What holds on both databases: shared commits, awkward text, and an operator's commands beside the service."""

import asyncio

import pytest
import sqlalchemy as sa

from autodev.app import Router
from autodev.app.core.clock import Clock
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import parse_location
from autodev.app.core.task import CANCELLED_BY_PERSON, Reason, State
from autodev.app.runtime import dispatcher
from autodev.app.service import attach_node
from autodev.app.store import jobs, schema
from autodev.app.store.database import insert_new
from autodev.app.store.jobs import JobKind, Lane, Turns
from autodev.app.store.opening import open_database
from autodev.app.store.storage import Storage
from autodev.app.testing.clock import keeping_time
from support.chores import chores, start_chore


async def test_waiting_writes_share_a_commit_and_fail_alone(database):
    commits = []
    sa.event.listen(database.backend.engine, "commit", commits.append)

    def store(db, number):
        insert_new(db, schema.records, owner="test", name=str(number), value=number)
        if number == 52:
            raise ValueError("this one")
        if number == 54:
            db.execute(schema.records.insert().values(owner="test", name="0", value=0))
        return number

    def store_all(db, numbers):
        return [store(db, number) for number in numbers]

    def write(number):
        """On PostgreSQL only the writes that ask for it share a commit, since a batch holds all their locks."""
        return database.write_among(store_all, number) if database.shared else database.write(store, number)

    assert await asyncio.gather(*map(write, range(50))) == list(range(50))
    assert len(commits) == 1
    results = await asyncio.gather(*map(write, range(50, 56)), return_exceptions=True)
    assert [type(result) for result in results] == [int, int, ValueError, int, sa.exc.IntegrityError, int]
    assert set((await Storage(database, Clock(), "test").items()).values()) == set(range(56)) - {52, 54}


async def test_a_busy_key_is_passed_over_whatever_its_characters(database):
    names = ["plain", 'a "b" \\ c', "line\nbreak", "żółć 🚀"]
    for name in [*names, "free"]:
        await database.write(jobs.add, JobKind.PUBLISH, name, 1)
    await database.write(jobs.add, JobKind.PUBLISH, "later", 9)
    busy = [jobs.key_of(JobKind.PUBLISH, name) for name in names]
    taken, until = await database.read(jobs.hand_out, {Lane.SHORT: 9}, busy, {Lane.SHORT: Turns()}, 1)
    assert ([job.name for _, job in taken], until) == (["free"], 9)


async def test_two_processes_that_read_and_then_write_lose_no_update(database, location):
    async def count(storage):
        for _ in range(20):
            await storage.update("count", lambda old: (old or 0) + 1)

    async with open_database(location, attach=True) as other:
        await asyncio.gather(*(count(Storage(each, Clock(), "test")) for each in (database, other)))
    assert await Storage(database, Clock(), "test").get("count") == 40


async def test_a_query_that_stops_reading_early_does_not_keep_its_snapshot(database):
    storage, kept = Storage(database, Clock(), "test"), []
    for name in "abc":
        await storage.put(name, "old")
    await database.read(lambda db: kept.append(db.execute(schema.records.select())))
    await storage.put("a", "new")
    assert await storage.get("a") == "new"


async def test_nul_and_half_a_surrogate_pair_are_kept_in_json_and_replaced_in_text(database):
    storage, awkward = Storage(database, Clock(), "test"), "a\0b\ud800c\U0001f600%s"
    await storage.put(awkward, {awkward: [awkward]})
    assert await storage.get(awkward) == {awkward: [awkward]}
    assert list(await storage.items()) == ["a\ufffdb\ufffdc\U0001f600%s"]


async def test_numbers_in_json_come_back_as_they_went_in_unless_json_lacks_them(database):
    storage = Storage(database, Clock(), "test")
    for number in (1.0, 2**70, 1766677890.1234567, True, [0.1]):
        await storage.put("number", number)
        assert repr(await storage.get("number")) == repr(number)
    await storage.put("number", [float("nan"), float("inf")])
    assert await storage.get("number") == [None, None]


async def test_a_guest_migrates_nothing(database, location):
    for version, cause in (("'9999'", "this or an earlier AutoDev"), (None, "holds no tables")):
        change = f"UPDATE alembic_version SET version_num = {version}" if version else "DELETE FROM alembic_version"
        await database.write(lambda db, change=change: db.exec_driver_sql(change))
        with pytest.raises(SetupError, match=cause):
            async with open_database(location, attach=True):
                pass


@pytest.mark.parametrize("url", ["mysql://host/db", "sqlite://", "sqlite:///:memory:", "autodev.db", "postgres://"])
def test_a_url_of_neither_database_is_refused(url):
    with pytest.raises(SetupError, match="SQLite file or a PostgreSQL database"):
        parse_location(url)


async def test_the_service_runs_a_commands_job_and_interrupts_a_step_that_a_command_cancelled(harness, monkeypatch):
    monkeypatch.setattr(dispatcher, "LOOK_SECONDS", 0.05)
    began, interrupted, again = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def step(step):
        (began if step.task.run == 1 else again).set()
        try:
            await asyncio.Future()
        finally:
            interrupted.set()

    harness.routers["test"] = chores(step)
    await harness.start(AUTODEV_ALLOWED_REPOS="*/*")
    task = await start_chore(harness.service)
    await began.wait()
    async with keeping_time(harness.clock), attach_node(harness.environ, harness.routers) as attached:
        await attached.tasks.end(task, State.CANCELLED, Reason(CANCELLED_BY_PERSON, "Enough."))
        await interrupted.wait()
        await harness.settle()
        await start_chore(attached, cause="retry")
        await again.wait()
        await harness.stop()  # While the clock runs: a job may be waiting for it.


async def test_a_dead_letter_is_announced_once_and_can_be_revived(harness):
    router = harness.routers["test"] = Router()
    letters = []

    @router.on("issues.opened")
    async def broken(ctx):
        raise RuntimeError("no luck")

    @router.on("autodev.dead_letter")
    async def broken_too(ctx):
        letters.append((ctx.payload["name"], ctx.payload["error"]))
        raise RuntimeError("nor here")

    await harness.start(AUTODEV_JOB_ATTEMPTS="1")
    harness.github.create_repository().open_issue("this")
    await harness.settle()
    assert letters == [("test:broken", "no luck")]
    await harness.service.database.write(jobs.revive, harness.clock.now(), schema.jobs.c.name == "test:broken")
    await harness.settle()
    assert letters == [("test:broken", "no luck")] * 2
