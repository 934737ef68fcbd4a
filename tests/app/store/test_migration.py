"""The migrations, on rows as the first release wrote them. tests/system/upgrade carries a whole database on."""

import importlib
import re

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.util.pyfiles import load_python_file

from autodev.app.store import opening, totals
from autodev.handlers.task.data import TaskData

migration = importlib.import_module("autodev.app.store.migrations.versions.0002_codes_and_records")


@pytest.fixture
def upgraded(tmp_path, database_url):
    """Stores rows, given by table, in the first release's tables. Returns all rows after the upgrade."""
    engine = sa.create_engine(re.sub(r"^\w+", "postgresql+psycopg", database_url) or f"sqlite:///{tmp_path}/old.db")

    def tables(db):
        (found := sa.MetaData()).reflect(db)
        return found.sorted_tables

    def upgrade(to="0002", **rows):
        with engine.begin() as db:
            command.upgrade(opening._config(db), "0001")
            for table in tables(db):
                if table.name in rows:
                    db.execute(table.insert(), rows[table.name])
            command.upgrade(opening._config(db), to)
            return {t.name: db.execute(t.select().order_by(*t.primary_key)).mappings().all() for t in tables(db)}

    yield upgrade
    engine.dispose()


def job(kind, name, key, status="waiting"):
    row = {"kind": kind, "name": name, "key": key, "status": status, "lane": "short"}
    return row | {"due_at": 0, "attempts": 0, "installation_id": 0, "repository_id": 0}


def test_renamed_jobs_keep_their_place_in_line(upgraded):
    jobs = [
        job("handle", "autodev:look_again", "autodev:look_again:3"),
        job("handle", "autodev:look_again", "autodev:number:1:2", "dead"),
        job("handle", "autodev:look_again+", "autodev:look_again+:3"),
        job("schedule", "call_for_cycles", "schedule:call_for_cycles"),
        job("advance", "call_for_cycles", "advance:call_for_cycles"),
    ]
    assert [(row["name"], row["key"]) for row in upgraded(jobs=jobs)["jobs"]] == [
        ("autodev:pushed", "autodev:pushed:3"),
        ("autodev:pushed", "autodev:number:1:2"),
        ("autodev:look_again+", "autodev:look_again+:3"),
        ("autodev:call_for_cycles", "schedule:autodev:call_for_cycles"),
        ("call_for_cycles", "advance:call_for_cycles"),
    ]


def test_every_record_is_seen_once_however_many_there_are(upgraded, monkeypatch):
    doubling = loading_with(_record=lambda row: {"value": row.value * 2})
    monkeypatch.setattr("alembic.util.load_python_file", doubling)
    records = [{"owner": f"o{n % 3}", "name": f"n{n}", "value": n} for n in range(3 * migration.ROWS_AT_ONCE)]
    assert sorted(row["value"] for row in upgraded(records=records)["records"]) == list(range(0, 2 * len(records), 2))


def test_the_totals_move_to_a_table_of_their_own(upgraded):
    starts, cost = "autodev_task_starts_total", "autodev_model_cost_usd_total|coder"
    days = [{"scope": "-1", "at": 2**40, "counts": {starts: 3}}, {"scope": "*", "at": 0, "counts": {"started": 3}}]
    calls = {"owner": "telemetry", "name": "spending", "value": {"until": 99.5, "counts": {cost: 12_345_678_901}}}
    rows = upgraded(figures=days, records=[calls])
    moved = {row["name"]: row["amount"] for row in rows["totals"]}
    assert moved == {starts: 3, cost: 12_345_678_901, totals._CALLS_UNTIL: 99.5}
    assert (rows["figures"], rows["records"]) == (days[1:], [])


def test_spend_is_summed_from_the_releases_ledger_and_its_merges_have_no_model_or_verdict(upgraded):
    day = 86_400
    line = {"owner": "t", "agent": "coder", "settled": True, "accounts": []}
    line |= {f"{kind}_tokens": 0 for kind in totals.TOKEN_KINDS}
    calls = [(7, "a", 1, day - 1), (7, "a", 2, day), (7, "a", 4, day + 9), (None, "b", 8, day), (7, "a", 16, day + 10)]
    counts = {"started": 3, "merged": 1, "unmerged": 2, "usd": 1.5, "tokens": 9}
    rows = upgraded(
        "0003",
        tasks=[task("NEW", "")],
        runs=[{"task_id": "t", "number": 1, "cause": "c", "authorised_by": "ada", "started_at": 0}],
        ledger=[line | dict(zip(("repository_id", "model", "usd", "at"), call, strict=True)) for call in calls],
        records=[{"owner": "telemetry", "name": "spending", "value": {"until": day + 10, "counts": {}}}],
        figures=[{"scope": scope, "at": day, "counts": counts} for scope in ("*", "7")],
    )
    found = {
        tuple(row.values())[:3]: {name: row[name] for name in list(row)[3:] if row[name]} for row in rows["spending"]
    }
    assert found == {
        (0, "7", "a"): {"spent": 1},
        (day, "7", "a"): {"spent": 6},  # The last call is still read from the ledger.
        (day, "@ada", "b"): {"spent": 8},
        (day, "7", ""): {"merged": 1, "unmerged": 2, "usd": 1.5, "tokens": 9},
    }
    assert [row["counts"] for row in rows["figures"]] == [{"started": 3}] * 2


def task(state, reason, **data):
    row = {"id": "t", "kind": "resolve", "subject": "s", "run": 1, "epoch": 1, "authorised_by": "ada"}
    row |= {"created_at": 0, "started_at": 0, "changed_at": 0}
    return row | {"state": state, "reason": reason, "data": {"asked": {"title": ""}, "config": {}} | data}


@pytest.mark.parametrize(
    ("state", "reason", "explained", "code"),
    [
        ("COMPLETED", "The pull request was merged.", "", "merged"),
        ("COMPLETED", "The review is posted.", "", "done"),
        ("CANCELLED", "The pull request was closed.", "", "pull_closed"),
        ("CANCELLED", "The label `go [now]` was removed.", "", "label_removed"),
        ("CANCELLED", "Cancelled by ada.", "", "cancelled_by_person"),
        ("FAILED", "The agent changed nothing.", "The agent changed nothing.", "gave_up"),
        ("FAILED", "The pull request was merged.", "The pull request was merged.", "gave_up"),
        ("FAILED", "A step failed 12 times. The last error: /srv is full", "An earlier reason.", "error"),
    ],
)
def test_a_reason_gets_its_code_and_keeps_its_text(upgraded, state, reason, explained, code):
    [row] = upgraded(tasks=[task(state, reason, explained=explained)])["tasks"]
    assert (row["reason_code"], row["reason"]) == (code, reason)


def test_events_get_their_codes(upgraded):
    told = {
        "Started by ada": "started",
        "NEW to PAUSED": "moved",
        "NEW to me": "",
        "The issue was closed.": "issue_closed",
    }
    events = [
        {"task_id": "t", "run": 1, "at": 0, "state": "CANCELLED", "summary": said, "details": {}} for said in told
    ]
    found = upgraded(tasks=[task("CANCELLED", "")], events=events)["events"]
    assert {event["summary"]: event["code"] for event in found} == told


def test_task_data_is_regrouped_and_its_sentences_become_codes(upgraded):
    ci = {"status": "pending", "checks": [{"name": "e2e", "result": "required, but has not run"}]}
    old = {"ci": ci, "blame": {"e2e:1": "passed in the sandbox"}, "red": "abc", "insisted": True, "accepted": ["x"]}
    old |= {"governance": {"mode": "diff", "outsider": True}, "job": {"pushes": False, "branch": "main"}}
    [row] = upgraded(tasks=[task("NEW", "", **old)])["tasks"]
    data = TaskData.model_validate(row["data"])
    assert (data.ci.verdict.checks[0].result, data.run.blame) == ("missing", {"e2e:1": "suspect"})
    assert (data.ci.first_failing_sha, data.ci.fix_forced, data.governance.accepted_weakenings) == ("abc", True, ["x"])
    assert (data.terms.approval, data.terms.outsider, data.terms.pushes) == ("diff", True, False)
    # No feature is loaded here, and its record outlasts a retry all the same.
    assert data.afresh(data.request).model_dump()["features"] == {"job": {"branch": "main", "lasting": True}}


def loading_with(**replaced):
    """Alembic loads each migration afresh, so the imported module cannot be patched."""

    def load(folder, name):
        module = load_python_file(folder, name)
        vars(module).update(replaced if str(name).startswith("0002") else {})
        return module

    return load


def test_a_chat_reply_that_is_still_to_be_sent_keeps_its_text(upgraded):
    text = {"spans": [["Done", "bold", ""]], "decision": ""}
    rows = upgraded(
        records=[{"owner": "delivery:slack:1", "name": "chat:reply", "value": {"note": text, "discreet": True}}],
        jobs=[job("handle", "autodev:obey_chat", "autodev:slack:1")],
    )
    assert [row["value"] for row in rows["records"]] == [{"message": text, "discreet": True}]
    assert [(row["name"], row["key"]) for row in rows["jobs"]] == [("autodev:run_chat_command", "autodev:slack:1")]


@pytest.mark.parametrize("number", [None, 2])
def test_a_split_takes_its_parts_and_its_pause_still_shows_them(upgraded, number):
    parts = [
        {"title": "One", "body": "First.", "size": "XS", "after": [], "number": number},
        {"title": "Two", "body": "Second.", "size": "S", "after": [1], "number": None},
    ]
    [row] = upgraded(tasks=[task("PAUSED", "", governance={"parts": parts}, pause={"kind": "split"})])["tasks"]
    assert row["data"]["features"] == {"split": {"parts": parts, "lasting": bool(number)}}
    assert row["data"]["pause"]["proposed"][1] == {"title": "Two", "note": "S, after 1", "body": "Second."}
    assert "parts" not in row["data"]["governance"]
