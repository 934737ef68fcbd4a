"""Two nodes write at once, in every order: the outcome is one that taking turns could have had."""

import asyncio
import functools

import pytest
import sqlalchemy as sa
from procrastinate.jobs import Job as Entry

from autodev.app.core import lease
from autodev.app.core.errors import Superseded
from autodev.app.core.scope import Scope
from autodev.app.core.spending import Cost, Shortfall
from autodev.app.core.task import Outcome, Progress, Reason, State
from autodev.app.store import (
    cluster_queue,
    deliveries,
    expiry,
    figures,
    jobs,
    kill_switch,
    ledger,
    schema,
    spending,
    tasks,
)
from autodev.app.store import totals as all_time
from autodev.app.store.copy import NotEmpty, copy_database
from autodev.app.store.database import insert_new
from autodev.app.store.jobs import JobKind
from autodev.app.store.opening import open_database
from support.races import DOLLAR, REPOSITORY, start, storage

pytestmark = pytest.mark.needs_tools

ENOUGH, YEAR = Reason("enough", "Enough."), 366 * 86400
DELIVERY = {"id": "1", "source": "github", "event": "push", "received_at": 0, "body": b"{}"}


def end(database, task, state=State.CANCELLED):
    return database.write(tasks.end, task.id, task.run, state, ENOUGH, 0)


async def ended_task(database):
    """A failed task with no job left."""
    await end(database, task := await start(database), State.FAILED)
    await database.write(lambda db: db.execute(schema.jobs.delete()))
    return task


async def column(database, wanted):
    return await database.read(lambda db: sorted(db.scalars(sa.select(wanted))))


async def expire(database, what):
    [rule] = [
        rule for rule in expiry.rules(YEAR, [], bodies=1, conversations=1, counts=1, ended=1) if rule.what == what
    ]
    keys = await database.read(expiry.next_batch, rule, None)
    return await database.write(expiry.remove, rule, keys) if keys else 0


async def test_two_causes_start_one_task(race):
    async for _ in race:
        started = await race.run(start(race.first, "label"), start(race.second, "comment"))
        assert (started.count(None), [task.run for task in started if task]) == (1, [1])


async def test_one_cause_starts_one_task_whatever_its_subject(race):
    async for _ in race:
        one, other = await race.run(start(race.first, number=1), start(race.second, number=2))
        assert one == other


async def test_a_retry_starts_beside_the_claim_of_the_clean_up(race):
    async for _ in race:
        task = await ended_task(race.first)
        retried, (claimed, _) = await race.run(start(race.first, "retry"), race.second.write(tasks.claim, task.id))
        assert (retried.run, {retried.epoch, claimed.epoch}) == (2, {2, 3})


async def test_a_task_is_ended_once(race):
    async for _ in race:
        task = await start(race.first)
        assert set(await race.run(end(race.first, task), end(race.second, task, State.FAILED))) == {True, False}


async def test_a_task_that_its_step_completed_is_not_cancelled(race):
    async for _ in race:
        task = await start(race.first)
        job = await race.first.read(jobs.due_for, jobs.key_of(JobKind.ADVANCE, task.id), 0)
        step = race.second.write(tasks.conclude, task, Outcome(State.COMPLETED, Progress({})), job, 0)
        cancelled, concluded = await race.run(end(race.first, task), step)
        assert cancelled is isinstance(concluded, Superseded)


async def test_a_step_stores_nothing_once_its_task_has_ended(race):
    async def end_and_look(task):
        await end(race.second, task)
        return await storage(race.second).transcript("turns")

    async for _ in race:
        task = await start(race.first)
        _, seen = await race.run(storage(race.first, claimed=task).append("turns", {}), end_and_look(task))
        assert seen == await storage(race.second).transcript("turns")


@pytest.mark.parametrize("causes", [("approve", "approve"), ("approve", "reject")])
async def test_one_reply_is_admitted(race, causes):
    def admit(_task, unread):
        if unread:
            raise ValueError("It has been answered.")

    async for _ in race:
        task, nodes = await start(race.first), zip((race.first, race.second), causes, strict=True)
        sent = await race.run(*(node.write(tasks.send_message, task, cause, {}, 0, admit) for node, cause in nodes))
        assert (sent.count(None), len(await race.first.read(tasks.unread, task.id))) == (3 - len(set(causes)), 1)


@pytest.mark.parametrize("before", [None, 10])
async def test_no_update_is_lost(race, before):
    async for _ in race:
        if before:
            await storage(race.first).put("count", before)
        counted = await race.run(
            *(storage(node).update("count", lambda n: n + 1, 0) for node in (race.first, race.second))
        )
        assert sorted(counted) == [(before or 0) + 1, await storage(race.first).get("count")]
        assert max(counted) == (before or 0) + 2


@pytest.mark.parametrize("spent", [0, 1])
async def test_the_last_dollar_of_a_cap_is_reserved_once(race, spent):
    caps = {"day": spent + 1.5, "Month": 100}
    async for _ in race:
        if spent:
            await storage(race.first).reserve(DOLLAR, caps)
        answers = await race.run(
            *(storage(race.first, "a").reserve(DOLLAR, caps), storage(race.second).reserve(DOLLAR, caps))
        )
        assert {type(answer) for answer in answers} == {int, Shortfall}
        assert await race.first.read(ledger.totals, caps) == dict.fromkeys(caps, spent + 1)


async def test_a_call_that_settles_meanwhile_does_not_make_a_cap_seem_spent(race):
    caps = {"day": 1.5}
    async for _ in race:
        call = await storage(race.second).reserve(DOLLAR, caps)
        answer, _ = await race.run(
            storage(race.first, "a").reserve(DOLLAR, caps), storage(race.second).settle(call, Cost(0.25))
        )
        assert isinstance(answer, int) or answer.passing


async def test_a_cap_holds_when_the_server_has_many_calls_in_hand(race, postgres, postgres_url):
    """No node can be frozen between checking a cap and charging to it, so the server is made to dawdle there."""
    dawdle = "RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.3); RETURN NEW; END'"
    postgres.sql(f"CREATE FUNCTION dawdle() {dawdle}", postgres_url)
    postgres.sql("CREATE TRIGGER dawdle AFTER INSERT ON ledger EXECUTE FUNCTION dawdle()", postgres_url)
    await storage(race.first).reserve(DOLLAR, {"day": 2})
    calls = [storage(node, str(n)).reserve(DOLLAR, {"day": 2}) for n, node in enumerate([race.first, race.second] * 3)]
    assert sum(isinstance(answer, int) for answer in await asyncio.gather(*calls)) == 1
    assert await column(race.first, schema.ledger.c.usd) == [1, 1]


async def test_a_call_that_is_settled_twice_is_refunded_once(race):
    async for _ in race:
        call = await storage(race.first).reserve(DOLLAR, {})
        await race.run(*(storage(node).settle(call, Cost(0.75)) for node in (race.first, race.second)))
        assert await storage(race.first).spent() == 0.75


async def test_no_job_stays_held_after_a_resume(race):
    async for _ in race:
        await race.first.write(kill_switch.pause, None, 0)
        for due_at in (500, 0):
            await race.first.write(jobs.add, JobKind.PUBLISH, "task", due_at)
        job = await race.first.read(jobs.due_for, key := jobs.key_of(JobKind.PUBLISH, "task"), 0)
        await race.run(race.first.write(kill_switch.resume, 0, 0), race.second.write(kill_switch.hold_job, job))
        assert await race.first.read(jobs.due_for, key, 0)


async def test_the_admins_pause_takes_the_place_of_a_writers(race):
    async for _ in race:
        await race.run(
            race.first.write(kill_switch.pause, REPOSITORY, 0),
            race.second.write(kill_switch.pause, REPOSITORY, 0, "ann"),
        )
        assert await column(race.first, schema.holds.c.paused_by) == [None]


async def test_a_wake_up_that_commits_late_is_not_taken_for_answered(race):
    key = jobs.key_of(JobKind.ADVANCE, "task")

    def wake(db):
        jobs.add(db, JobKind.ADVANCE, "task", 0)
        insert_new(db, schema.records, owner="test", name="news", value=True)

    async def begin_a_job():
        await race.second.write(jobs.add, JobKind.ADVANCE, "task", 0)
        return await race.second.write(cluster_queue.take_up, key, 0), await storage(race.second).get("news")

    async for _ in race:
        _, (job, seen) = await race.run(race.first.write(wake), begin_a_job())
        await race.second.write(jobs.finish, job)
        assert seen is True or await race.first.read(jobs.due_for, key, 0)


async def test_a_successor_sees_all_that_the_node_before_it_will_ever_store(race, postgres, postgres_url):
    entry = Entry(id=1, queue="short", lock="key", queueing_lock=None, task_name=cluster_queue.TASK)

    async def write_late():
        with lease.holding(lease.Lease(functools.partial(cluster_queue.fence, entry))):
            await storage(race.first).put("by", "first")

    async def take_over():
        postgres.sql("DELETE FROM procrastinate_jobs", postgres_url)
        await race.second.write(cluster_queue.take_up, "key", 0)
        return await storage(race.second).get("by")

    async for _ in race:
        postgres.sql("INSERT INTO procrastinate_jobs (id, queue_name, task_name) VALUES (1, '', '')", postgres_url)
        _, seen = await race.run(write_late(), take_over())
        assert seen == await storage(race.second).get("by")


async def test_events_are_counted_once(race):
    async for _ in race:
        await start(race.first)
        ids, tally = await column(race.first, schema.events.c.id), figures.Tally(totals={"started": 1})
        await race.run(*(node.write(figures.store, ids, tally, []) for node in (race.first, race.second)))
        assert await race.first.read(all_time.read) == {"started": 1}


async def test_deliveries_are_counted_once(race):
    async for _ in race:
        await race.first.write(insert_new, schema.deliveries, **DELIVERY)
        await race.run(*(node.write(figures.count_deliveries) for node in (race.first, race.second)))
        assert (await race.first.read(figures.by_day, Scope(), 0))[0]["received"] == 1


async def test_calls_are_summed_once(race):
    async for _ in race:
        await race.first.write(ledger.reserve, "test", DOLLAR, {}, 0)
        await race.run(*(node.write(spending.count_calls, YEAR) for node in (race.first, race.second)))
        assert await column(race.first, schema.spending.c.spent) == [1]


async def test_a_runs_cost_is_corrected_once(race):
    async for _ in race:
        call = await race.first.write(ledger.reserve, "test", DOLLAR, {}, 0)
        await storage(race.first, "open-calls").put(str(call), [[0, "*", "model"], 3])
        await race.run(*(node.write(figures.correct_runs, YEAR) for node in (race.first, race.second)))
        assert await column(race.first, schema.spending.c.usd) == [-2]


@pytest.mark.parametrize("state", [State.FAILED, State.COMPLETED])
async def test_expiry_spares_what_is_started_meanwhile(race, state):
    async def start_again():
        task = await start(race.second, "again")
        await storage(race.second, task.subject.key).put("new", True)
        return task

    async for _ in race:
        await end(race.first, await start(race.first), state)
        await race.first.write(lambda db: db.execute(schema.jobs.delete()))
        removed, task = await race.run(expire(race.first, "tasks"), start_again())
        assert removed in (0, 1)
        assert await race.first.read(tasks.get, task.id) == task
        assert await storage(race.first, task.subject.key).get("new")


async def test_expiry_takes_no_transcript_from_under_a_retry(race):
    async def retry():
        task = await start(race.second, "retry")
        return await storage(race.second, task.id).transcript("turns")

    async for _ in race:
        await (own := storage(race.first, (await ended_task(race.first)).id)).append("turns", {})
        _, seen = await race.run(expire(race.first, "transcript entries"), retry())
        assert seen == await own.transcript("turns")


def replay(database):
    return database.write(deliveries.replay, "1", lambda _: {"handler": "key"}, 0)


async def test_two_replays_queue_a_handler_once(race):
    async for _ in race:
        await race.first.write(insert_new, schema.deliveries, **DELIVERY)
        assert sorted(await race.run(replay(race.first), replay(race.second))) == [[], ["handler"]]


async def test_expiry_spares_the_body_of_a_delivery_that_is_replayed(race):
    async for _ in race:
        await race.first.write(insert_new, schema.deliveries, **DELIVERY)
        queued, removed = await race.run(replay(race.first), expire(race.second, "delivery ids"))
        assert len(queued) + removed == 1


async def test_a_copy_and_a_nodes_write_do_not_mix(race, tmp_path):
    race.stride = 8  # A copy has many statements, all alike.
    async with open_database(tmp_path / "source.db") as source:
        await source.write(insert_new, schema.totals, name="copied", amount=1)
        async for _ in race:
            own = race.second.write(insert_new, schema.totals, name="own", amount=1)
            copied, _ = await race.run(copy_database(source, race.first), own)
            assert isinstance(copied, NotEmpty) or copied["totals"] == 1


async def test_a_deadlock_is_retried(race):
    def claim_both(db, *both):
        return [tasks.claim(db, task.id)[0].epoch for task in both]

    async for _ in race:
        one, other = await start(race.first, "one", 1), await start(race.first, "other", 2)
        epochs = await race.run(race.first.write(claim_both, one, other), race.second.write(claim_both, other, one))
        assert sorted(epochs) == [[1, 1], [2, 2]]
