"""What expires in the database, and what never does."""

import json
import os

import pytest
import sqlalchemy as sa

from autodev.app.housekeeping.retention import expire
from autodev.app.sources.event import Event
from autodev.app.store import deliveries, jobs, ledger, schema
from autodev.app.store.schema.dashboard import figures, words

DAY = 86400


@pytest.fixture
async def service(harness):
    await harness.start(AUTODEV_CATCH_UP_SECONDS="100000000")
    await harness.settle()
    return harness.service


async def delivered(service, name, days_ago, status="done", size=10):
    def store(db):
        body = json.dumps({"padding": os.urandom(size // 2).hex()}).encode()
        event = Event(name, "github", "issues.opened", body, {})
        if new := deliveries.add(
            db, [deliveries.Arrival(event, {"test:handler": name}, service.clock.now() - days_ago * DAY)]
        )[0]:
            changed = {"status": status, "due_at": service.clock.now() + DAY}
            db.execute(schema.jobs.update().where(schema.jobs.c.delivery_id == name).values(changed))
        return new

    return await service.database.write(store)


async def worked(service, name, state, days_ago):
    """A task with a transcript, a patch, an upload and a model call."""
    at = service.clock.now() - days_ago * DAY
    row = {"id": name, "kind": "upload", "subject": f"job:{name}", "state": state, "reason": "", "run": 1, "epoch": 1}
    row |= {"authorised_by": "ada", "data": {}, "created_at": at, "started_at": at, "changed_at": at}
    await service.database.write(lambda db: db.execute(schema.tasks.insert().values(row)).rowcount)
    await service.database.write(ledger.reserve, name, ledger.Charge("coder", "model", 0.5), {}, at)
    await service.storage(name).append("1/code", {"turn": 1}, b"patch")
    await service.storage(f"job:{name}").put_blob("commit/a", b"files")


async def column(service, wanted, *conditions):
    return await service.database.read(lambda db: sorted(db.scalars(sa.select(wanted).where(*conditions))))


async def counted(service, **options):
    return {expired.what: expired.count for expired in await expire(service, **options)}


async def test_a_body_goes_after_a_week_and_its_id_still_deduplicates(service):
    for name, days in {"fresh": 6, "old": 8, "ancient": 91}.items():
        await delivered(service, name, days)
        await service.storage(f"delivery:{name}").put("answer", 1)
    for status in ("waiting", "held", "dead"):
        await delivered(service, status, 400, status)

    due = {"delivery ids": 1, "delivery bodies": 1}
    assert [await counted(service, dry_run=True), await counted(service), await counted(service)] == [due, due, {}]

    table, records = schema.deliveries, schema.records
    assert await column(service, table.c.id, table.c.body != b"") == ["dead", "fresh", "held", "waiting"]
    assert await column(service, records.c.owner, records.c.name == "answer") == ["delivery:fresh"]
    assert await service.database.read(jobs.describe, schema.jobs.c.delivery_id == "ancient") == []
    assert not await delivered(service, "old", 0)


async def test_live_tasks_patches_and_totals_outlast_every_retention(service):
    tasks = {"live": ("PAUSED", 400), "recent": ("COMPLETED", 29), "done": ("COMPLETED", 31), "failed": ("FAILED", 91)}
    for name, (state, days) in tasks.items():
        await worked(service, name, state, days)
    await service.storage("plugin:greeter").append("log", {})

    assert await counted(service) == {"transcript entries": 2, "uploads": 2, "model calls": 1}
    assert await column(service, schema.transcripts.c.owner) == ["live", "plugin:greeter", "recent"]
    assert await column(service, schema.blobs.c.owner) == sorted([*tasks, "job:live", "job:recent"])
    assert await service.storage("failed").spent() == 0.5  # A retry is still held to the cap.


async def test_figures_go_in_several_batches(service):
    now = int(service.clock.now())
    found = [{"scope": "*", "word": f"w{n}", "at": now - (89 + n % 2 * 2) * DAY, "task_id": "t"} for n in range(900)]
    days = [{"scope": "7", "at": now - n * DAY, "counts": {}} for n in (89, 92)]
    await service.database.write(lambda db: db.execute(words.insert(), found).close())
    await service.database.write(lambda db: db.execute(figures.insert(), days).close())
    assert await counted(service) == {"daily figures": 1, "search words": 450}
    assert await column(service, words.c.at) == [now - 89 * DAY] * 450


@pytest.mark.sqlite
async def test_it_happens_unasked_and_the_file_shrinks(harness, service):
    for number in range(5):
        await delivered(service, str(number), 0, size=1_000_000)
    await harness.start(AUTODEV_KEEP_DELIVERIES_DAYS="0.2")
    file = service.settings.data_dir / "autodev.db"
    assert file.stat().st_size > 5_000_000
    await harness.wait(DAY / 4)
    await harness.stop()
    assert file.stat().st_size < 1_000_000
