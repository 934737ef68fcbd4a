"""Migration 0002, on rows as the first release wrote them. tests/system/upgrade carries a whole database on."""

import importlib
import re

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.util.pyfiles import load_python_file

from autodev.app.store import migrate, totals

migration = importlib.import_module("autodev.app.store.migrations.versions.0002_codes_and_records")


@pytest.fixture
def upgraded(tmp_path, database_url):
    """Stores rows, given by table, in the first release's tables. Returns all rows after the upgrade."""
    engine = sa.create_engine(re.sub(r"^\w+", "postgresql+psycopg", database_url) or f"sqlite:///{tmp_path}/old.db")

    def tables(db):
        (found := sa.MetaData()).reflect(db)
        return found.sorted_tables

    def upgrade(**rows):
        with engine.begin() as db:
            command.upgrade(migrate._config(db), "0001")
            for table in tables(db):
                if table.name in rows:
                    db.execute(table.insert(), rows[table.name])
            command.upgrade(migrate._config(db), "0002")
            return {t.name: db.execute(t.select().order_by(*t.primary_key)).mappings().all() for t in tables(db)}

    yield upgrade
    engine.dispose()


def job(kind, name, key, status="waiting"):
    row = {"kind": kind, "name": name, "key": key, "status": status, "lane": "short"}
    return row | {"due_at": 0, "attempts": 0, "installation_id": 0, "repository_id": 0}


def test_renamed_jobs_keep_their_place_in_line(upgraded, monkeypatch):
    monkeypatch.setattr(
        "alembic.util.load_python_file", loading_with(HANDLERS={"a:old": "b:new"}, SCHEDULES={"x": "y"})
    )
    jobs = [
        job("handle", "a:old", "a:old:3"),
        job("handle", "a:old", "a:number:1:2", "dead"),
        job("handle", "a:older", "a:older:3"),
        job("schedule", "x", "schedule:x"),
        job("advance", "x", "advance:x"),
    ]
    assert [(row["name"], row["key"]) for row in upgraded(jobs=jobs)["jobs"]] == [
        ("b:new", "b:new:3"),
        ("b:new", "b:number:1:2"),
        ("a:older", "a:older:3"),
        ("y", "schedule:y"),
        ("x", "advance:x"),
    ]


def test_every_record_is_seen_once_however_many_there_are(upgraded, monkeypatch):
    def doubled(owner, name, value):
        return (owner, name, value * 2) if value else None

    monkeypatch.setattr("alembic.util.load_python_file", loading_with(convert_record=doubled))
    records = [{"owner": f"o{n % 3}", "name": f"n{n}", "value": n} for n in range(3 * migration.ROWS_AT_ONCE)]
    assert sorted(row["value"] for row in upgraded(records=records)["records"]) == list(range(2, 2 * len(records), 2))


def test_the_totals_move_to_a_table_of_their_own(upgraded):
    starts, cost = "autodev_task_starts_total", "autodev_model_cost_usd_total|coder"
    days = [{"scope": "-1", "at": 2**40, "counts": {starts: 3}}, {"scope": "*", "at": 0, "counts": {"started": 3}}]
    calls = {"owner": "telemetry", "name": "spending", "value": {"until": 99.5, "counts": {cost: 12_345_678_901}}}
    rows = upgraded(figures=days, records=[calls])
    moved = {row["name"]: row["amount"] for row in rows["totals"]}
    assert moved == {starts: 3, cost: 12_345_678_901, totals._CALLS_UNTIL: 99.5}
    assert (rows["figures"], rows["records"]) == (days[1:], [])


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
