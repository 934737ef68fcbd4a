"""What expires in the database, and what never does."""

import json
import os

import pytest
import sqlalchemy as sa

from autodev.app import Router
from autodev.app.core.delivery import Delivery
from autodev.app.core.retention import SubjectRecords, WorkingFiles
from autodev.app.core.spending import Charge
from autodev.app.core.task import RepositoryRef, State, Subject
from autodev.app.ops.housekeeping.retention import expire
from autodev.app.store import deliveries, expiry, jobs, ledger, schema, tasks
from autodev.app.store.schema import figures, sessions, words
from autodev.handlers.bot import router as bot
from autodev.handlers.features import cleanup
from autodev.handlers.features import split as split_feature

DAY = 86400
REPOSITORY = RepositoryRef(1, 7, "acme/x")


@pytest.fixture
async def service(harness):
    declared = harness.routers["declared"] = Router()
    declared.supply(*bot.supplied(WorkingFiles), *bot.supplied(SubjectRecords))
    await harness.start(AUTODEV_CATCH_UP_SECONDS="100000000")
    await harness.settle()
    return harness.service


async def delivered(service, name, days_ago, status="done", size=10):
    def store(db):
        body = json.dumps({"padding": os.urandom(size // 2).hex()}).encode()
        event = Delivery(name, "github", "issues.opened", body, {})
        if new := deliveries.add(
            db, [deliveries.arrival(event, {"test:handler": name}, service.clock.now() - days_ago * DAY)]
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
    await service.database.write(ledger.reserve, name, Charge("coder", "model", 0.5), {}, at)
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


async def test_a_dead_letter_goes_a_year_after_its_last_attempt_and_its_delivery_with_it(service):
    table = schema.jobs
    for name, (status, days) in {"old": ("dead", 366), "replayed": ("dead", 364), "held": ("held", 366)}.items():
        await delivered(service, name, 400, status)
        tried = table.update().where(table.c.delivery_id == name).values(due_at=service.clock.now() - days * DAY)
        await service.database.write(lambda db, tried=tried: db.execute(tried).rowcount)
    assert await counted(service) == {"dead letters": 1, "delivery ids": 1}
    assert await column(service, schema.deliveries.c.id, schema.deliveries.c.body != b"") == ["held", "replayed"]


async def test_live_tasks_patches_and_totals_outlast_every_retention(service):
    ages = {"live": ("PAUSED", 400), "recent": ("COMPLETED", 29), "done": ("COMPLETED", 31), "failed": ("FAILED", 91)}
    for name, (state, days) in ages.items():
        await worked(service, name, state, days)
    await service.storage("plugin:greeter").append("log", {})

    assert await counted(service) == {"transcript entries": 2, "uploads": 2, "model calls": 1}
    assert await column(service, schema.transcripts.c.owner) == ["live", "plugin:greeter", "recent"]
    assert await column(service, schema.blobs.c.owner) == sorted([*ages, "job:live", "job:recent"])
    assert await service.storage("failed").spent() == 0.5  # A retry is still held to the cap.


async def on_issue(service, number, state, days_ago, parent=None, parts=()):
    """A task with a row in every table that a task has rows in."""
    at, subject = service.clock.now() - days_ago * DAY, Subject.issue(REPOSITORY, number)

    def store(db):
        opened = [{"title": "A part", "body": "", "size": "S", "number": part} for part in parts]
        data = {"request": {"title": ""}, "config": {}, "terms": {"parent": parent}}
        data["features"] = {"split": {"parts": opened}}
        how = {"state": State(state), "data": data, "by": "ada", "delivery_id": None, "now": at}
        task = tasks.start(db, "split" if parts else "resolve", subject, cause=f"{number}:{days_ago}", **how)
        tasks.send_message(db, task, "comment", {}, at)
        db.execute(schema.jobs.update().where(schema.jobs.c.name == task.id).values(status="dead"))
        caps = {f"agent:{task.id}:1/code": 9, f"triage:{task.id}": 9}
        ledger.reserve(db, task.id, Charge("coder", "model", 0.5), caps, at)
        return task.id

    name = await service.database.write(store)
    await service.storage(name).append("1/0-code", {"turn": 1}, b"patch")
    await service.storage(name).put("status", {"handle": 1})
    await service.storage(subject.key).put("cancelled-at", 1)
    return name


async def test_working_files_go_with_the_transcripts_and_undelivered_work_stays(service):
    working = ["image/ab12", "1/qa-5f2a-1.png", "1/baseline-5f2a-None"]
    work = ["1/0-code", "1/left-in-checkout", "2/0-code", "commit/5f2a", "result/5f2a"]
    ages = [("PAUSED", 400), ("FAILED", 29), ("FAILED", 364), ("CANCELLED", 364), ("COMPLETED", 31)]
    names = [await on_issue(service, number, *age) for number, age in enumerate(ages)]
    for owner in (*names, "plugin:greeter"):
        for blob in working + work:
            await service.storage(owner).put_blob(blob, b"x")
    await expire(service)
    left = [await service.storage(owner).blob_names() for owner in ("plugin:greeter", *names)]
    assert list(map(sorted, left)) == [sorted(working + work)] * 3 + [work] * 3


async def test_a_year_after_its_end_nothing_is_left_of_a_task(service):
    async def everything():
        rows = await service.database.read(
            lambda db: [db.execute(t.select()).all() for t in schema.metadata.sorted_tables]
        )
        return str(rows)

    old, superseded = await on_issue(service, 1, "FAILED", 366), await on_issue(service, 2, "COMPLETED", 366)
    newer = await on_issue(service, 2, "FAILED", 3)
    assert (await counted(service, dry_run=True))["tasks"] == 2 and old in await everything()
    assert (await counted(service))["tasks"] == 2
    left = await everything()
    assert [name in left for name in (old, "number:7:1", superseded, newer)] == [False, False, False, True]
    assert await service.storage("number:7:2").get("cancelled-at") == 1


async def test_what_is_kept_about_a_ticket_goes_with_its_last_task(service):
    for number, days in (1, 366), (2, 366), (2, 3):
        await on_issue(service, number, "COMPLETED", days)
        await service.storage("tickets").put(f"jira:{number}", {"subject": Subject.issue(REPOSITORY, number).key})
        await service.storage("tickets-labelled").put(f"jira:{number}", {"webhook": 1, "history": 0})
    await expire(service)
    assert await column(service, schema.records.c.name, schema.records.c.owner.startswith("tickets")) == ["jira:2"] * 2


async def test_an_old_task_stays_while_something_goes_by_it(harness):
    harness.routers |= {"cleanup": cleanup.router, "split": split_feature.router}
    await harness.start()
    await harness.settle()
    service = harness.service
    split = await on_issue(service, 1, "PAUSED", 500)
    ended_split = await on_issue(service, 2, "CANCELLED", 500, parts=[3, None])
    kept = [split, ended_split, await on_issue(service, 3, "FAILED", 3, parent=ended_split)]
    kept.append(await on_issue(service, 4, "COMPLETED", 400, parent=split))
    kept.append(with_open_pull := await on_issue(service, 5, "FAILED", 400))
    await service.storage("repository:7").put("slots", {"holders": [with_open_pull]})
    kept.append(queued := await on_issue(service, 6, "FAILED", 400))
    await service.database.write(jobs.add, jobs.JobKind.ADVANCE, queued, service.clock.now() + DAY)
    await on_issue(service, 7, "FAILED", 400)
    await expire(service)
    assert await column(service, schema.tasks.c.id) == sorted(kept)


async def test_past_totals_sign_ins_and_files_of_no_task_go(harness, service):
    now, charge = service.clock.now(), Charge("plugin:greeter", "model", 1)
    for days, caps in (130, ["day:2020-01-01", "month:2020-01"]), (31, ["month:2020-04", "repository:7:2020-04-09"]):
        await service.database.write(ledger.reserve, "plugin:a", charge, dict.fromkeys(caps, 9), now - days * DAY)
    signed_in = [
        {"id": str(n), "token": "", "repositories": [], "checked_at": 0, "expires_at": now + n} for n in (-9, 99)
    ]
    await service.database.write(lambda db: db.execute(sessions.insert(), signed_in).close())
    for owner in ("job:never-started", "job:starting"):
        await service.storage(owner).put_blob("commit/a", b"files")
    assert await counted(service) == {"model calls": 1, "totals of past days and months": 2, "sign-ins": 1}
    assert await column(service, schema.accounts.c.name) == [
        "month:2020-04",
        "owner:plugin:a",
        "repository:7:2020-04-09",
    ]

    await worked(service, "starting", "PAUSED", 0)
    await harness.wait(29 * DAY)
    assert await service.storage("job:never-started").blob_names() == ["commit/a"]
    await harness.wait(2 * DAY)
    assert await column(service, schema.blobs.c.owner) == ["job:starting", "starting"]
    assert await service.storage("strays").items() == {}


def test_every_table_has_a_lifetime():
    rules = expiry.rules(0, [], bodies=1, conversations=1, counts=1, ended=1)
    with_their_task_or_delivery, until_resumed = {"events", "inbox", "jobs", "links", "records", "runs"}, {"holds"}
    assert {rule.table.name for rule in rules} | with_their_task_or_delivery | until_resumed | {"totals"} == {
        *schema.metadata.tables
    }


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
    assert sum(each.stat().st_size for each in file.parent.glob("autodev.db*")) < 1_000_000  # With its log.
