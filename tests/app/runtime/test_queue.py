"""Retries, dead letters, taking turns, and fencing."""

import asyncio

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given, settings
from hypothesis import strategies as st

from autodev.app import Router
from autodev.app.core.errors import Superseded
from autodev.app.core.spending import Charge
from autodev.app.core.task import CANCELLED_BY_PERSON, ENDED, Outcome, Progress, Reason, State, may_move
from autodev.app.store import deliveries, jobs, schema, tasks
from autodev.app.store.jobs import JobKind, Lane, Turns
from autodev.app.store.opening import open_database
from support.chores import chores, start_chore


async def with_step(harness, step, **environ):
    harness.routers["test"] = chores(step)
    await harness.start(AUTODEV_ALLOWED_REPOS="*/*", **environ)


async def start(harness, *place, cause=None):
    return await start_chore(harness.service, *place, cause=cause)


async def test_a_failing_handler_is_retried_alone_and_then_kept_as_a_dead_letter(harness):
    router = harness.routers["test"] = Router()
    attempts = []

    @router.on("issues.opened")
    async def broken(ctx):
        attempts.append(harness.clock.now())
        await ctx.comment("Before the fault.")
        raise RuntimeError(f"it leaked {harness.github.webhook_secret}")

    @router.on("issues")
    async def sound(ctx):
        issue = await ctx.github.getitem(f"/repos/acme/project/issues/{ctx.payload['issue']['number']}")
        await ctx.comment(f"Thanks for {issue['title']}.")

    await harness.start(AUTODEV_JOB_ATTEMPTS="4")
    issue = harness.github.create_repository().open_issue("this")

    async def dead():
        stored = await harness.service.database.read(deliveries.describe, harness.github.webhooks.events[0].guid)
        return stored["status"] == "dead" and stored

    await harness.until(dead)
    assert [
        round(later - earlier) >= wait for earlier, later, wait in zip(attempts, attempts[1:], (2, 6, 18), strict=False)
    ] == [True] * 3
    assert sorted(comment.body.split("\n")[1] for comment in issue.comments) == [
        "Before the fault.",
        "Thanks for this.",
    ]
    assert [(job["status"], job["attempts"], job["error"]) for job in (await dead())["jobs"]] == [
        ("dead", 4, "it leaked [redacted]"),
        ("done", 1, None),
    ]


async def test_installations_and_repositories_take_turns(harness):
    order, all_queued = [], asyncio.Event()

    async def step(step):
        await all_queued.wait()
        order.append(step.task.subject.repository.id)
        return Outcome(State.COMPLETED, Progress({}))

    await with_step(harness, step, AUTODEV_CONCURRENCY="1")
    for installation, repository, count in ((1, 11, 5), (1, 12, 2), (2, 21, 3)):
        for number in range(1, count + 1):
            await start(harness, installation, repository, number)
    all_queued.set()
    await harness.settle()
    assert order == [11, 21, 12, 21, 11, 21, 12, 11, 11, 11]


async def test_tasks_run_side_by_side_up_to_the_set_number(harness):
    running, most, three_run, full = set(), [], asyncio.Event(), asyncio.Event()

    async def step(step):
        running.add(step.task.id)
        most.append(len(running))
        if len(running) == 3:
            three_run.set()
        await full.wait()
        running.remove(step.task.id)
        return Outcome(State.COMPLETED, Progress({}))

    await with_step(harness, step, AUTODEV_CONCURRENCY="3")
    for number in range(1, 11):
        await start(harness, 1, 1, number)
    await three_run.wait()
    full.set()
    await harness.settle()
    assert (max(most), len(most)) == (3, 10)


async def test_after_a_restart_the_latest_tasks_look_at_once_and_the_older_ones_later(harness, monkeypatch):
    monkeypatch.setattr(tasks, "WOKEN_AT_ONCE", 2)

    async def step(step):
        return Outcome(State.RUNNING, Progress({}), wait=None)

    await with_step(harness, step)
    started = [(await start(harness, 1, 1, number)).id for number in range(1, 6)]
    await harness.settle()
    await harness.stop()
    await harness.start()
    await harness.wait(3)
    assert {(await harness.service.tasks.get(each)).epoch for each in started} == {2}

    def due_times(db):
        tasks.wake_live(db, later := 2e10)
        return [(job["name"], job["due_at"] - later) for job in jobs.describe(db, schema.jobs.c.kind == "advance")]

    assert await harness.service.database.write(due_times) == list(zip(started[::-1], [0, 0, 1, 2, 3], strict=True))


async def test_handing_out_a_job_sorts_no_backlog(tmp_path):
    def plans(db):
        jobs.add(db, JobKind.PUBLISH, "task", 0)
        ran = []
        sa.event.listen(db, "before_cursor_execute", note := lambda _db, _cursor, *query: ran.append(query[:2]))
        jobs.hand_out(db, dict.fromkeys(Lane, 2), [], {lane: Turns(5, {0: 5}) for lane in Lane}, 1)
        sa.event.remove(db, "before_cursor_execute", note)
        return [row.detail for sql, values in ran for row in db.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values)]

    async with open_database(tmp_path / "autodev.db") as database:
        steps = await database.write(plans)
    assert any("ix_jobs_turn" in step for step in steps)
    assert not [step for step in steps if "TEMP B-TREE" in step or step.startswith("SCAN jobs")]


async def test_one_live_task_for_a_subject_and_one_run_for_a_cause(harness):
    async def step(step):
        return Outcome(State.RUNNING, Progress({"run": step.task.run}), wait=None)

    await with_step(harness, step)
    started = await asyncio.gather(*(start(harness, 1, 1, 1, cause=f"label {n}") for n in range(5)))
    [task] = filter(None, started)
    await harness.service.tasks.end(task, State.CANCELLED, Reason(CANCELLED_BY_PERSON, "Enough."))
    assert (await start(harness, 1, 1, 1, cause=f"label {started.index(task)}")).state == "CANCELLED"
    again = await start(harness, 1, 1, 1, cause="retry")
    assert (again.id, again.run) == (task.id, 2)
    assert not await harness.service.tasks.end(
        task, State.CANCELLED, Reason(CANCELLED_BY_PERSON, "About the earlier run.")
    )


async def test_a_step_that_was_superseded_stores_nothing(harness):
    claimed = asyncio.Future()

    async def step(step):
        claimed.set_result(step)
        await asyncio.Future()

    await with_step(harness, step)
    task = await start(harness, 1, 1, 1)
    stale = await claimed
    await harness.service.tasks.end(task, State.CANCELLED, Reason(CANCELLED_BY_PERSON, "Enough."))
    for write in (
        stale.checkpoint(Progress({"late": 1})),
        stale.storage.append("log", {}),
        stale.storage.reserve(Charge("coder", "model", 1), {}),
    ):
        with pytest.raises(Superseded):
            await write
    await harness.settle()
    assert (await harness.service.database.read(tasks.get, task.id)).data == {}


async def test_the_migrations_make_the_schema(harness):
    def ours(name, *_):
        return not (name or "").startswith("procrastinate_")

    def differences(db: sa.Connection):
        return compare_metadata(MigrationContext.configure(db, opts={"include_name": ours}), schema.metadata)

    await harness.start()
    assert await harness.service.database.read(differences) == []


@settings(derandomize=True)
@given(st.sampled_from(State), st.sampled_from(State))
def test_a_live_task_can_always_stop_and_an_ended_one_only_complete(old, new):
    if old in ENDED:
        assert may_move(old, new) == (new in (old, State.COMPLETED))
    elif new in {*ENDED, State.PAUSED}:
        assert may_move(old, new)
