"""The machine is lost some time after a backup, so GitHub shows more than the restored database remembers."""

import asyncio
import json
import re
import shutil

import pytest

from autodev.app.core.settings import ServiceSettings
from autodev.app.ops.housekeeping import backups
from autodev.app.ops.housekeeping.backup_stores import Folder
from autodev.app.ops.housekeeping.settings import HousekeepingSettings
from autodev.app.store import kill_switch
from autodev.app.testing.model import Gate
from support.process import autodev, beside
from support.s3 import BUCKET, s3_server
from support.world import CODER, FIXER, PLANNER, REVIEWER, approve, done, plan, write

FINDING = {"path": "greeting.txt", "line": 1, "severity": "minor", "text": "No capital."}
TURNS = {
    PLANNER: [plan()],
    CODER: [write("hello!\n"), done()],
    FIXER: [write("hello\n"), done("style: do not shout")],
    REVIEWER: [approve(FINDING)],
}


def start(world, name, held_at=None):
    """A task that goes through one red CI. The gate holds it in the last turn of one agent."""
    gate, title = Gate(), f"Greet in {name}"
    for role, turns in TURNS.items():
        held = [gate] if role == held_at else []
        world.model.script(role, *turns[:-1], *held, turns[-1], about=title, repeat=False)
        world.model.script(role, *turns, about=title, repeat=True)
    return world.labelled(world.repository(name), title=title), gate


async def reach(world, gate):
    while not gate.reached.is_set():
        await world.github.idle()
        world.clock.advance(20)
        await asyncio.wait([waiting := asyncio.create_task(gate.reached.wait())], timeout=0.3)
        waiting.cancel()


def on_github(issue):
    repo = issue.repo
    pulls = [(len(p.commits), len(p.reviews), len(p.review_comments), len(p.comments)) for p in repo.pulls]
    checks = sorted((run.name, run.head_sha) for run in repo.check_runs)
    return list(repo.branches), pulls, len(issue.comments), checks, list(issue.labels)


async def lose_the_machine(world, tmp_path):
    data = world.harness.service.settings.data_dir
    await world.harness.stop()
    shutil.rmtree(data)
    return {"AUTODEV_DATA_DIR": str(tmp_path / "new"), "AUTODEV_DATABASE_URL": ""}


def writes(world):
    return [sent for sent in world.github.requests if sent.method != "GET" and "/repos/" in sent.path]


async def resume(world):
    await world.settle()
    database = world.harness.service.database
    assert list(await database.read(kill_switch.paused)) == [kill_switch.EVERYTHING]
    await database.write(kill_switch.resume, kill_switch.EVERYTHING, world.clock.now())


async def merge(world, issue):
    issue.repo.pulls[0].merge()
    await world.until(issue, "COMPLETED")
    assert (list(issue.repo.branches), issue.labels, "done" in world.status(issue)) == (["main"], ["auto-dev"], True)


@pytest.mark.faults
@pytest.mark.parametrize("held_at", [None, PLANNER, CODER, FIXER, REVIEWER])
async def test_a_task_rejoins_the_pull_request_that_it_had_handed_over(world, tmp_path, held_at):
    """With no gate, the backup is older than the task."""
    await world.settle()
    if held_at:
        issue, gate = start(world, "project", held_at)
        await reach(world, gate)
    address, _ = await backups.back_up(world.harness.service.settings, Folder(tmp_path), world.clock.now())
    if held_at:
        gate.release()
    else:
        issue, _ = start(world, "project")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    before, coded = on_github(issue), len(world.asked(CODER))
    assert before[1] == [(2, 1, 1, 0)]

    empty = await lose_the_machine(world, tmp_path)
    await backups.restore(ServiceSettings.load(empty), HousekeepingSettings(), address, world.clock.now())
    await world.restart(**empty)
    asked, written = len(world.model.requests), writes(world)
    await world.wait(4 * 86400 if held_at is None else 600)  # Longer than GitHub's log reaches back.
    assert (len(world.model.requests), writes(world)) == (asked, written)
    await resume(world)
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (on_github(issue), len(world.asked(CODER))) == (before, coded)
    await merge(world, issue)


@pytest.mark.needs_tools
@pytest.mark.timeout(600)
async def test_a_backup_under_load_to_s3_restores_on_an_empty_machine(world, tmp_path):
    await world.restart(AUTODEV_CONCURRENCY="8", AUTODEV_AGENT_SECONDS="100000")
    held = {"planning": PLANNER, "coding": CODER, "merged": CODER, "fixing": FIXER, "stuck": CODER}
    tasks = {name: start(world, name, role) for name, role in held.items()}
    for _, gate in tasks.values():
        await reach(world, gate)
    busy, place = world.repository("busy").open_issue("Chatter"), f"s3://{BUCKET}/team a/"

    async def chatter():
        while True:
            for _ in range(4):
                busy.comment("More talk.")
            await world.heard()

    async with s3_server(tmp_path / "s3") as s3:
        load, sent = asyncio.create_task(chatter()), len(world.github.webhooks.deliveries)
        ran = await beside(world.harness, "backup", place, "--json", cwd=tmp_path, **s3)
        load.cancel()
        answers = [delivery.status_code for delivery in world.github.webhooks.deliveries[sent:]]
        assert (ran.code, set(answers), len(answers) >= 8) == (0, {202}, True), ran
        assert json.loads(ran.out)["tasks"] == 5

        # GitHub moves on: one task stays where it was, a new one starts, the rest are handed over, and one is merged.
        issues = {name: issue for name, (issue, _) in tasks.items()} | {"later": start(world, "later")[0]}
        stuck, stuck_gate = tasks.pop("stuck")
        for _, gate in tasks.values():
            gate.release()
        while not all("autodev:review" in issue.labels for issue in issues.values() if issue is not stuck):
            world.clock.advance(20)
            await asyncio.sleep(0.3)
        issues["merged"].repo.pulls[0].merge()
        empty = await lose_the_machine(world, tmp_path)
        stuck_gate.release()

        wrong = await autodev(
            "restore", place, cwd=tmp_path, environ=empty | s3 | {"AUTODEV_S3_SECRET_ACCESS_KEY": "no"}
        )
        assert (wrong.code, "AUTODEV_S3_" in wrong.err, "Traceback" in wrong.err) == (1, True, False)
        ran = await autodev("restore", cwd=tmp_path, environ=empty | s3 | {"AUTODEV_BACKUP_TO": place})
        assert re.match(rf"Restored {place}autodev-\w+\.zip", ran.out), ran

    await world.restart(**empty)
    await resume(world)
    await world.until(issues["merged"], "COMPLETED")
    for name, issue in issues.items():
        if name != "merged":
            await world.until(issue, "WAITING_HUMAN_REVIEW")
            await merge(world, issue)
        _, pulls, comments, checks, labels = on_github(issue)
        assert (name, pulls, comments, labels) == (name, [(2, 1, 1, 0)], 1, ["auto-dev"])
        assert len(checks) == len(set(checks))
    print(f"{len(answers)} webhooks were acknowledged while the backup command ran")
