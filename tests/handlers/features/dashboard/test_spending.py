"""Spend, merges and proof over time: their sums, plots and CSV, and who sees which."""

import csv
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from autodev.app.core.scope import Scope
from autodev.app.core.spending import Charge, Cost
from autodev.app.framework.page import TaskPage
from autodev.app.ops import rollup
from autodev.app.store import figures, ledger, schema, spending
from autodev.app.store.figures import DAY, Tally, TaskEvents
from autodev.app.testing.model import Gate
from autodev.app.web.dashboard import formatting
from autodev.app.web.dashboard import spending as page
from autodev.app.web.spending import periods_of, report
from autodev.handlers.task.budget import shared_caps
from autodev.handlers.task.settings import BotSettings
from support.api import Api
from support.dashboard import enable_sign_in
from support.world import PLANNER, plan

SATURDAY = int(datetime(2026, 1, 3, tzinfo=UTC).timestamp())


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("acme/shop", "acme/shop"),
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        (" =1", "' =1"),
        ("\t=1", "'\t'=1"),
        ("\uff1d1", "'\uff1d1"),
        ("1/2", "'1/2"),
        ("007", "'007"),
        ('a;=1,"=2\r\n=3', "a;'=1,\"'=2\r\n'=3"),
    ],
)
def test_a_name_stays_text_in_a_spreadsheet(name, cell):
    found = report([(SATURDAY, name, {"spent": 0.25})], periods_of(SATURDAY, SATURDAY, "day"))
    written = page.csv_of(found, page.MEASURES["spend"], "day", "model")
    assert list(csv.reader(written.splitlines(keepends=True))) == [
        ["day", "model", "spent_usd"],
        ["2026-01-03", cell, "0.25"],
    ]


def test_ratios_are_of_the_sums_and_a_week_begins_on_monday():
    amounts = [
        (SATURDAY, "a", {"merged": 1, "usd": 9, "judged": 1, "proven": 1}),
        (SATURDAY + DAY, "a", {"merged": 3, "usd": 3, "judged": 1}),
        (SATURDAY + 2 * DAY, "a", {"unmerged": 1, "usd": 4}),
    ]
    found = report(amounts, periods_of(SATURDAY, SATURDAY + 3 * DAY, "week"))
    shown = [
        (row.get("period"), row["cost_per_merge_usd"], row["share_proven"]) for row in (*found["rows"], found["total"])
    ]
    assert shown == [("2026-01-03", 3, 0.5), ("2026-01-05", None, None), (None, 4, 0.5)]


def test_the_cheapest_groups_share_a_series_and_a_share_of_none_is_drawn():
    amounts = [(SATURDAY, f"r{n}", {"spent": n, "merged": 1, "judged": 1}) for n in range(1, 8)]
    plots = page.plots_of(report(amounts, periods_of(SATURDAY, SATURDAY + DAY, "day")))
    assert plots["spend"].head == ["All", "r7", "r6", "r5", "r4", "r3", "The others"]
    assert plots["spend"].rows[1] == ["3 Jan", "$28.00", "$7.00", "$6.00", "$5.00", "$4.00", "$3.00", "$3.00"]
    assert [line.points for line in plots["proven"].chart.lines] == [["0.5 100.0"]] * 7
    assert [row[1] for row in plots["proven"].rows] == ["n/a", "0%"]


def ended(calls, state="COMPLETED", *, proven=None):
    events = [SimpleNamespace(run=1, state=to, at=at, agent=None, counted=0) for at, to in ((1, "NEW"), (9, state))]
    described = TaskPage("", merged=state == "COMPLETED", proven=proven, author="coder")
    rollup.count_events(tally := Tally(), ["*", "7"], TaskEvents(None, 0, events, calls, []), described)
    return tally


@pytest.mark.parametrize(
    ("agents", "proven", "expected"),
    [
        (["planner", "coder", "coder", "reviewer"], True, ("model 2", 4, 1, 1)),
        (["planner", "planner"], False, ("model 1", 2, 1, 0)),
        ([], None, ("", 0, 0, 0)),
    ],
)
def test_a_run_counts_whole_for_the_model_that_wrote_its_change(agents, proven, expected):
    calls = [
        SimpleNamespace(at=2, usd=1, tokens=0, settled=True, agent=agent, model=f"model {number}")
        for number, agent in enumerate(agents)
    ]
    [(key, counts)] = ended(calls, proven=proven).runs.items()
    assert (key.model, counts["usd"], counts["judged"], counts["proven"]) == expected


async def test_a_cancelled_runs_cost_follows_its_last_call_when_that_settles(harness):
    await harness.start()
    database = harness.service.database
    line = await database.write(ledger.enter, "t", Charge("coder", "m", 0.5, 7), ["day"], 2)
    call = SimpleNamespace(id=line, at=2, usd=0.5, tokens=0, settled=False, agent="coder", model="m")
    await database.write(figures.store, [], ended([call], "CANCELLED"), [])

    async def costs():
        await database.write(figures.correct_runs, 10)
        day = (await database.read(figures.by_day, Scope([7]), 0))[0]
        return day["spent"], day["usd"], day["tokens"]

    assert await costs() == (0.5, 0.5, 0)
    await database.write(ledger.settle, line, Cost(0.125, output_tokens=3))
    assert [await costs(), await costs()] == [(0.125, 0.125, 3)] * 2


async def test_every_figure_is_the_ledgers_at_once_and_a_person_gets_only_their_own(world, visitor):
    await enable_sign_in(world.harness)
    mine, theirs = world.repository(), world.repository("vault")
    theirs.roles["maintainer"] = "read"
    service, api = world.harness.service, Api(world.harness)
    await (person := visitor()).sign_in()

    async def charge(repository, model, usd, days_ago=0):
        at = world.clock.now() - days_ago * DAY
        names = [cap.account for cap in shared_caps(service.settings_of(BotSettings), repository.id, at)]
        return await service.database.write(ledger.enter, "t", Charge("coder", model, usd, repository.id), names, at)

    await service.database.write(ledger.settle, await charge(mine, "small", 9, days_ago=3), Cost(1))
    await charge(mine, "large", 2)  # Its worker is gone, so it never settles.
    await charge(theirs, "secret-model", 4)
    overview = await person.reads("/")
    for words in ("Today $2.00", "30 days $3.00", "acme/project today $2.00", "include $2.00 for calls"):
        assert words in overview
    for _ in range(2):  # From the ledger, and then from the sums.
        assert (await api.get("/api/spending"))["total"]["spent_usd"] == 7
        assert (await api.get("/api/spending?days=3&by=model&per=week"))["total"]["spent_usd"] == 6
        assert "large $2.00 0 n/a n/a n/a small $1.00 0 n/a n/a n/a All $3.00" in await person.reads(
            "/spending?by=model"
        )
        world.clock.advance(3600)
        await rollup.roll_up_figures(service)
    assert await service.database.read(lambda db: db.scalar(sa.select(sa.func.sum(schema.spending.c.spent)))) == 7
    for path in ("/spending", "/spending/spend.csv", "/api/spending"):
        for query in ("by=model", "by=repository", "by=model&repository=acme/vault"):
            says = await person.reads(f"{path}?{query}")
            assert "secret-model" not in says and "4.0" not in says and str(theirs.id) not in says
    paths = ("/spending?days=0", "/spending?days=x", "/spending/spend.csv?by=colour", "/spending/fun.csv")
    assert [(await person.get(path)).status for path in paths] == [400, 400, 400, 404]

    of_release = {spending.Key(figures.day_of(world.clock.now()), str(mine.id), ""): {"merged": 2, "usd": 3}}
    await service.database.write(spending.increase, of_release)
    says = await person.reads("/spending?by=model")
    assert "No verdict is recorded for 2 merges" in says and "Not recorded $0.00 2 $1.50 n/a" in says


async def test_the_last_days_failures_are_counted_however_long_ago_they_began(harness, visitor):
    await harness.start()
    now = harness.clock.now()
    task = {"kind": "gone", "state": "FAILED", "reason": "", "run": 1, "epoch": 1, "authorised_by": "x", "data": {}}
    times = [(now - 9 * DAY, now), *[(now - 60, now - 30)] * 7, (now - 2 * DAY, now - DAY - 1)]
    rows = [
        task | {"id": f"t{n}", "subject": f"s{n}", "created_at": began, "started_at": began, "changed_at": failed}
        for n, (began, failed) in enumerate(times)
    ]
    await harness.service.database.write(lambda db: db.execute(schema.tasks.insert(), rows))
    await (admin := visitor()).sign_in(None)
    says = await admin.reads("/")
    assert "Failed in the last day 8 View all gone t0" in says and "and 2 more" in says


@pytest.mark.faults
async def test_a_call_that_a_cancellation_cuts_off_is_in_every_figure_at_once(world, visitor):
    world.model.script(PLANNER, gate := Gate(), plan())
    issue = world.labelled()
    await gate.reached.wait()
    api = Api(world.harness)
    await api.post(f"/api/tasks/{(await world.task(issue)).id}/cancel")
    await api.get("/api/spending")  # Which may count the run before its call has settled.
    gate.release()
    await world.settle()
    spent, total = await world.spent(issue), (await api.get("/api/spending"))["total"]
    assert spent > 0 and [total["spent_usd"], total["runs_usd"]] == [pytest.approx(spent, abs=1e-8)] * 2
    await (admin := visitor()).sign_in(None)
    assert f"Today {formatting.usd(spent)} of" in await admin.reads("/")
