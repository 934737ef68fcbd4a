"""A database that the first release wrote is carried to the end. record.py tells how it was made."""

import base64
import importlib
import json
import re
import zipfile
from hashlib import sha256
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from alembic import command

from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings, parse_location
from autodev.app.framework.schedules import PeriodicJob
from autodev.app.ops.housekeeping import backups
from autodev.app.ops.housekeeping.settings import HousekeepingSettings
from autodev.app.store import cluster_queue, kill_switch, opening, tasks
from autodev.app.store.opening import open_database
from autodev.app.testing.clock import ManualClock
from autodev.app.testing.github import FakeGitHub
from autodev.app.testing.harness import Harness
from autodev.app.testing.model import ScriptedModel
from autodev.handlers.bot import router
from autodev.handlers.task.data import TaskData
from support.api import Api
from support.programs import need
from support.world import CODER, World

from . import replies, snapshot

migration = importlib.import_module("autodev.app.store.migrations.versions.0002_codes_and_records")
RECORDED = Path(__file__).with_name("release.json").read_text()
(_, RELEASE), _, *ROWS = json.loads(RECORDED)

ANSWERS = {
    **dict.fromkeys(("dependencies", "weakened", "split"), "/autodev approve"),
    **dict.fromkeys(("closed", "failed"), "/autodev retry"),
    "budget": "/autodev budget 5",
    "failure": "/autodev fix Say who is greeted.",
}
# What is on each default branch in the end, where it is not the plain correction.
OTHER_GREETINGS = {
    **dict.fromkeys(("coding", "failure", "handed", "revising"), "hello there\n"),
    **dict.fromkeys(("repair", "review", "revert", "roles", "qa", "goal"), "helo\n"),
    "split": "hi\n",
}
OTHER_PULL_COUNTS = {"goal": 0, **dict.fromkeys(("closed", "handed", "split", "repair", "revert"), 2)}


def recorded(table):
    return [row for name, row in ROWS if name == table]


def write_old_database(url, rows):
    def cell(column, value):
        if isinstance(column.type, sa.LargeBinary):
            return value["text"].encode() if "text" in value else base64.b64decode(value["base64"])
        return sa.null() if value is None and column.nullable else value

    engine = sa.create_engine(re.sub(r"^postgres\w*", "postgresql+psycopg", url))
    with engine.begin() as db:
        command.upgrade(opening._config(db), "0001")
        (tables := sa.MetaData()).reflect(db)
        for table in tables.sorted_tables:
            for row in (row for name, row in rows if name == table.name):
                db.execute(table.insert().values({name: cell(table.c[name], value) for name, value in row.items()}))
            if db.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
                sequence = sa.func.pg_get_serial_sequence(table.name, serial.name)
                db.execute(sa.select(sa.func.setval(sequence, sa.func.greatest(sa.func.max(serial), 1))))
        if db.dialect.name == "postgresql":
            cluster_queue.install(db, first=True)
            db.exec_driver_sql("COMMENT ON TABLE alembic_version IS NULL")
    engine.dispose()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.needs_tools)])
def url(request, tmp_path):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else f"sqlite:///{tmp_path}/new.db"


@pytest.fixture
async def old(tmp_path):
    """GitHub and the clock as the release left them, and its rows. The service is not started."""
    need("bwrap", "bubblewrap")
    clock = ManualClock(RELEASE["now"] + 60)
    async with FakeGitHub(tmp_path / "github", clock=clock) as github, ScriptedModel() as model:
        _, (_, state), *rows = json.loads(RECORDED.replace("http://github.invalid", github.url))
        snapshot.load(github, state)
        replies.script(model)
        harness = Harness(github, model, clock, {"autodev": router}, tmp_path / "data")
        harness.environ |= replies.SETTINGS
        yield World(harness), rows
        await harness.stop()


def test_the_recording_has_every_state_pause_and_kind():
    found = recorded("tasks")
    assert {task["state"] for task in found} == set(migration.STATES)
    assert {task["kind"] for task in found} == set(RELEASE["kinds"])
    pauses = {task["data"]["pause"]["kind"] for task in found if task["state"] == "PAUSED"}
    assert sorted(pauses) == [
        *("budget", "ci", "dependencies", "diff", "failure"),
        *("plan", "question", "queue", "split", "weakened"),
    ]
    assert {job["status"] for job in recorded("jobs") if job["kind"] == "handle"} == {"waiting", "dead"}
    assert any(not message["used"] for message in recorded("inbox"))
    assert any(run["ending"] for run in recorded("runs"))


async def test_every_task_of_the_release_can_be_read(tmp_path, database_url):
    write_old_database(database_url or f"sqlite:///{tmp_path}/old.db", ROWS)
    async with open_database(parse_location(database_url) if database_url else tmp_path / "old.db") as database:
        found = await database.read(tasks.select)
    old = {row["id"]: row["data"] for row in recorded("tasks")}
    assert {task.id: TaskData.of(task).branch.head for task in found} == {name: old[name]["head"] for name in old}


async def test_every_name_that_the_release_queued_has_a_handler_today(world):
    today = world.harness.service.plugins
    for event, names in RELEASE["handlers"].items():
        renamed = {migration.HANDLERS.get(name, name) for name in names}
        assert renamed <= {route.name for route in today.wanting(event)}, event
    schedules = set(RELEASE["schedules"]) - {"close_spending"}  # A table of totals has made it needless.
    assert {migration.SCHEDULES.get(name, name) for name in schedules} <= set(today.named(PeriodicJob))
    assert set(RELEASE["kinds"]) <= set(today.first_states)


@pytest.mark.slow
async def test_the_releases_database_is_carried_to_the_end(old, url):
    world, rows = old
    write_old_database(url, rows)
    await world.restart(AUTODEV_DATABASE_URL=url)
    await carry_to_the_end(world)


@pytest.mark.slow
async def test_the_releases_backup_is_restored_and_carried_to_the_end(old, tmp_path, url):
    world, rows = old
    write_old_database(f"sqlite:///{tmp_path}/old.db", rows)
    content = (tmp_path / "old.db").read_bytes()
    with zipfile.ZipFile(backup := tmp_path / "backup.zip", "w") as archive:
        archive.writestr("manifest.json", json.dumps(RELEASE["manifest"] | {"sha256": sha256(content).hexdigest()}))
        archive.writestr("autodev.db", content)
    world.harness.environ["AUTODEV_DATABASE_URL"] = url
    settings = ServiceSettings.load(world.harness.environ)
    await backups.restore(settings, HousekeepingSettings.load({}), str(backup), world.clock.now())
    await world.restart()
    await world.harness.service.database.write(kill_switch.resume, kill_switch.EVERYTHING, world.clock.now())
    # A restore forgets which comment asked, so an approval that was queued without its version must be given again.
    await carry_to_the_end(world, plan="/autodev approve")


@pytest.mark.needs_tools
async def test_nothing_is_converted_under_a_running_worker_of_the_release(postgres_url):
    write_old_database(postgres_url, [])
    with psycopg.connect(postgres_url, autocommit=True) as db:
        db.execute("INSERT INTO procrastinate_workers (last_heartbeat) VALUES (now())")
        with pytest.raises(SetupError, match="Stop all its nodes"):
            async with open_database(postgres_url):
                pass
        assert db.execute("SELECT * FROM alembic_version").fetchall() == [("0001",)]
        db.execute("DELETE FROM procrastinate_workers")
    async with open_database(postgres_url):
        pass


async def carry_to_the_end(world, **more_answers):
    """Answer every task as a maintainer would, and merge every pull request that is handed over."""
    repos, api = {repo.name: repo for repo in world.github.repositories}, Api(world.harness)
    waiting = [repos[name].numbered[1] for name in ("ci", "weakened", "failure", "dependencies", "budget", "split")]
    waiting += repos["held"].pulls
    said = [len(world.said(place)) for place in waiting]

    async def every_task():
        return await world.harness.service.database.read(tasks.select)

    ended = {task.subject.repository.name: task.reason_code for task in await every_task() if not task.state.live}
    assert ended.items() >= {"acme/merged": "merged", "acme/closed": "pull_closed", "acme/failed": "gave_up"}.items()
    for task in await every_task():
        assert (await api.get(f"/api/tasks/{task.id}"))["events"]
    await world.wait(3600)
    assert [len(world.said(place)) for place in waiting] == said, "something was announced again"

    [letter] = await api.get("/api/dead-letters")
    await api.post(f"/api/dead-letters/{letter['id']}/replay")
    for name, text in (ANSWERS | more_answers).items():
        repos[name].numbered[1].comment(text)
    repos["ci"].workflows[0].release()
    repos["ci"].workflow_runs[0].rerun()
    repos["held"].pulls[0].merge()

    async def all_ended():
        live = [task for task in await every_task() if task.state.live]
        for task in (task for task in live if task.state == "WAITING_HUMAN_REVIEW"):
            pull = world.github.find_repository(task.subject.repository.name).numbered[TaskData.of(task).pull.number]
            if not (pull.draft or pull.merged):
                pull.merge()
        assert world.clock.now() < RELEASE["now"] + 86400, [(task.subject, task.state, task.reason) for task in live]
        return not live

    await world.harness.until(all_ended)
    await world.caught_up()
    assert [(task.subject, task.reason) for task in await every_task() if task.state != "COMPLETED"] == []
    assert (await world.retrying(), world.model.unscripted) == ([], [])
    greetings = {name: repo.read("main", "greeting.txt") for name, repo in repos.items()}
    assert {name: greeting for name, greeting in greetings.items() if greeting != "hello\n"} == OTHER_GREETINGS
    assert {name: len(repo.pulls) for name, repo in repos.items() if len(repo.pulls) != 1} == OTHER_PULL_COUNTS
    # No stored turn was paid for again: each coder that had taken its first turn went on with its second.
    for case in ("coding", "cifix", "upload"):
        assert next(asked.turn for asked in world.asked(CODER) if f"case {case}" in asked.opening) == 1
