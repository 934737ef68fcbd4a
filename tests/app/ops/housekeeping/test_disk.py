"""Checkouts and caches: when they go, and that no work goes with them."""

import asyncio
import hmac
import itertools
import json
import os
import shutil
from pathlib import Path

import aiohttp
import pytest
import sqlalchemy as sa

from autodev.agents.environment.prefixes import Lease
from autodev.agents.workspace import Workspaces
from autodev.app.framework.endpoints import Refusal
from autodev.app.framework.service import Service
from autodev.app.ops.housekeeping.archive import stamp
from autodev.app.ops.housekeeping.backup_stores import Folder
from autodev.app.ops.housekeeping.backups import back_up
from autodev.app.ops.housekeeping.disk import require_space, sweep
from autodev.app.store import schema
from autodev.app.testing.model import Gate
from autodev.handlers.features import cleanup
from support.git import commit, make_repository
from support.process import AUTODEV, Serving, beside, spawn
from support.programs import need
from support.world import CODER, done, write

HOUR, DAY = 3600, 86400
TINY = {"AUTODEV_MAX_DISK_GB": "0.000001"}


class Disk:
    def __init__(self, harness, folder):
        self.harness, self.root = harness, Path(harness.environ["AUTODEV_DATA_DIR"])
        self.workspaces, self.origin = Workspaces(self.root), make_repository(folder / "origin", {"a.txt": "a\n"})
        self.mirror = self.workspaces.mirror("github-1")

    async def left(self, name, state, seconds_ago):
        """A task with a checkout that was changed after its last stored patch."""
        [head] = await self.mirror.fetch(str(self.origin), ["HEAD"])
        checkout = await self.workspaces.checkout(name, self.mirror, head)
        (checkout.path / "a.txt").write_text(f"work of {name}\n")
        at = self.harness.clock.now() - seconds_ago
        row = {"id": name, "kind": "resolve", "subject": name, "state": state, "reason": "", "run": 1, "epoch": 1}
        row |= {"authorised_by": "ada", "data": {}, "created_at": at, "started_at": at, "changed_at": at}
        await self.harness.service.database.write(lambda db: db.execute(schema.tasks.insert().values(row)).rowcount)

    def cached(self, path, seconds_ago):
        (folder := self.root / path).mkdir(parents=True, exist_ok=True)
        os.utime(folder, (self.harness.clock.now() - seconds_ago,) * 2)

    async def sweep(self, **options):
        swept = await sweep(self.harness.service, **options)
        return tuple({entry.path: entry.why for entry in entries} for entries in (swept.removed, swept.kept))

    async def saved(self, name):
        query = sa.select(schema.blobs.c.content).where(schema.blobs.c.owner == name)
        return await self.harness.service.database.read(lambda db: db.scalar(query))


@pytest.fixture
async def disk(harness, migrated, tmp_path):
    harness.routers["cleanup"] = cleanup.router
    await harness.start(AUTODEV_MIN_FREE_GB="0")
    return Disk(harness, tmp_path)


async def test_a_backups_files_go_only_once_it_no_longer_runs_however_old_they_look(disk):
    loop, removed = asyncio.get_running_loop(), []
    disk.cached("scratch-killed", 2 * DAY)
    disk.cached("backups/.killed.part", 2 * DAY)

    class Slow(Folder):
        def put(self, file, name):
            disk.cached(file.parent, 2 * DAY)
            removed.extend(asyncio.run_coroutine_threadsafe(disk.sweep(), loop).result()[0])
            super().put(file, name)

    await back_up(disk.harness.service.settings, Slow(disk.root / "backups"), disk.harness.clock.now())
    assert removed == []
    assert set((await disk.sweep())[0]) == {"scratch-killed", "backups/.killed.part"}


async def test_a_toolchain_goes_to_make_room_but_not_while_an_environment_has_it(disk):
    for name, idle in (("old-1", 15 * DAY), ("held-1", 15 * DAY), ("idle-1", HOUR), ("new-1", 1)):
        disk.cached(f"toolchains/{name}", idle)
    lease = Lease(disk.root / "toolchains/held-1")
    assert await disk.sweep() == ({"toolchains/old-1": "not used for 14 days"}, {"toolchains/held-1": "it is in use"})
    del lease
    await disk.harness.stop()
    await disk.harness.start(**TINY)
    removed, kept = await disk.sweep()
    assert (list(removed), list(kept)) == (["toolchains/held-1", "toolchains/idle-1"], ["toolchains/new-1"])


async def test_each_thing_has_its_time_and_unsaved_work_is_stored_first(disk):
    await disk.left("merged", "COMPLETED", 25 * HOUR)
    await disk.left("failed", "FAILED", 6 * DAY)
    disk.cached("environments/setup-github-1/old.ready", 15 * DAY)
    disk.cached("environments/setup-github-1/new.ready", 13 * DAY)
    disk.cached("environments/setup-upload-1/draft", 15 * DAY)
    disk.cached("environments/setup-upload-1", 15 * DAY)
    disk.cached("tmpabcd1234", 2 * DAY)
    disk.cached("notes-of-the-operator", 400 * DAY)
    disk.cached("mirrors/github-1.git", 15 * DAY)
    due = {
        "checkouts/merged.run": "its task has been completed for over 24 hours",
        "environments/setup-github-1/old.ready": "not used for 14 days",
        "environments/setup-upload-1": "not used for 14 days",
        "tmpabcd1234": "not used for 24 hours",
    }
    needed = {"mirrors/github-1.git": "a checkout that stays is built on it"}

    assert await disk.sweep(dry_run=True) == (due, needed)
    assert (all((disk.root / path).exists() for path in due), await disk.saved("merged")) == (True, None)
    assert await disk.sweep() == (due, needed)
    assert not any((disk.root / path).exists() for path in due)
    assert b"+work of merged" in await disk.saved("merged")
    assert b"+work of failed" in await disk.workspaces.unsaved("failed")


async def test_local_backups_count_and_the_newest_stays(disk):
    def backup(days_ago, name="autodev-{}-scheduled.zip"):
        (file := disk.root / "backups" / name.format(stamp(disk.harness.clock.now() - days_ago * DAY))).touch()
        file.write_bytes(bytes(1_000_000))
        return f"backups/{file.name}"

    disk.cached("backups", 0)
    newest, older, oldest, by_hand = backup(1), backup(2), backup(3), backup(400, "autodev-{}.zip")
    replaced, long_replaced = backup(29, "replaced-{}-x"), backup(31, "replaced-{}-x")
    await disk.harness.start(AUTODEV_MAX_DISK_GB="0.01")
    assert set((await disk.sweep())[0]) == {oldest, long_replaced}
    await disk.harness.start(**TINY)
    assert set((await disk.sweep())[0]) == {older}
    assert {f"backups/{file.name}" for file in disk.root.glob("backups/*")} == {newest, by_hand, replaced}


async def test_a_single_run_drops_only_the_caches_that_are_past_their_time(disk):
    for path, days in {"indexes/old": 15, "indexes/new": 13, "locate/old.index": 15}.items():
        disk.cached(path, days * DAY)
    await cleanup.expire_caches(Service(disk.harness.service))
    assert [path.name for path in (*disk.root.glob("indexes/*"), *disk.root.glob("locate/*"))] == ["new"]


async def test_there_is_room_while_only_caches_fill_the_cap(disk):
    await disk.harness.start(AUTODEV_MAX_DISK_GB="0.005")
    service = disk.harness.service
    disk.cached("indexes/github-1", HOUR)
    (disk.root / "indexes/github-1/index").write_bytes(bytes(6_000_000))
    await require_space(Service(service), 3_000_000)
    await service.storage("job:1").put_blob("commit/a", os.urandom(3_000_000))
    await require_space(Service(service), 1_000_000)  # The write-ahead log's copy of it does not count twice.
    with pytest.raises(Refusal, match=r"may keep 0\.005 GB.*AUTODEV_MAX_DISK_GB"):
        await require_space(Service(service), 3_000_000)
    await disk.harness.start(AUTODEV_MIN_FREE_GB="1000000")
    with pytest.raises(Refusal, match="AUTODEV_MIN_FREE_GB"):
        await require_space(Service(disk.harness.service))


async def test_over_the_cap_everything_goes_that_no_step_is_using(disk):
    await disk.harness.start(**TINY)
    await disk.left("busy", "PLANNING_DONE", 0)
    await disk.left("failed", "FAILED", 0)
    for path in ("indexes/github-1", "indexes/github-2"):
        disk.cached(path, HOUR)
    async with disk.workspaces.using("busy", disk.mirror):
        removed, kept = await disk.sweep()
    assert list(removed) == ["checkouts/failed.run", "indexes/github-2"]
    assert list(kept) == ["checkouts/busy.run", "indexes/github-1", "mirrors/github-1.git"]
    disk.cached("mirrors/github-1.git", HOUR)
    assert [list(paths) for paths in await disk.sweep()] == [list(kept), []]
    assert b"+work of busy" in await disk.saved("busy")


async def test_a_checkout_that_git_cannot_read_stays(disk):
    await disk.left("broken", "FAILED", 8 * DAY)
    shutil.rmtree(disk.mirror.path)
    removed, kept = await disk.sweep()
    assert (removed, "stored nowhere else" in kept["checkouts/broken.run"]) == ({}, True)


async def test_repacking_keeps_what_a_checkout_borrows(disk, monkeypatch):
    await disk.left("live", "PAUSED", 0)
    await disk.mirror.repack()
    (disk.mirror.path / "packed-refs").unlink()  # As after a force-push, no ref leads to the checkout's commit.
    other = make_repository(disk.origin.with_name("other"), {"b.txt": "b\n"})
    await disk.mirror.fetch(str(other), [commit(other, {"b.txt": "c\n"})])
    monkeypatch.setattr("autodev.agents.workspace.mirror._MOST_PACKS", -1)
    await disk.sweep()
    assert len(list(disk.mirror.path.glob("objects/pack/*.pack"))) == 1
    assert list(disk.mirror.path.glob("objects/??/*")) == []
    assert b"-a\n+work of live" in await disk.workspaces.unsaved("live")


@pytest.mark.faults
async def test_gc_beside_a_working_service_disturbs_no_task(world, tmp_path):
    gate = Gate()
    world.model.script(CODER, write("hello\n"), gate, done())
    issue = world.labelled()
    await gate.reached.wait()
    ran = await beside(world.harness, "gc", cwd=tmp_path, **TINY)
    assert (ran.code, "Deleted" in ran.out, "Keeping checkouts/" in ran.out) == (0, False, True), ran
    gate.release()
    await world.until(issue, "WAITING_HUMAN_REVIEW")

    await world.restart(**TINY)
    data = world.harness.service.settings.data_dir
    while list(data.glob("mirrors/*")):  # Now it is idle, and the service makes room by itself.
        await world.wait(1000)
        await asyncio.sleep(0.05)
    issue.repo.pulls[0].merge()
    await world.until(issue, "COMPLETED")


PLUGIN = """
from autodev.app import Router
router = Router()

@router.on("star")
async def note(ctx):
    with open("handled", "a") as file:
        print(ctx.delivery_id, file=file)
"""


@pytest.mark.needs_tools
async def test_a_full_disk_means_503_and_nothing_acknowledged_is_lost(harness, tmp_path):
    (tmp_path / "noting.py").write_text(PLUGIN)
    (data := tmp_path / "small").mkdir()
    environ = harness.environ | {"AUTODEV_DATA_DIR": str(data), "AUTODEV_DATABASE_URL": "", "AUTODEV_SANDBOX": "none"}
    mounted = ("-Urm", "sh", "-c", 'mount -t tmpfs -o size=12m tmpfs "$0" && exec "$@"', data)
    command = (*mounted, AUTODEV, "serve", "--plugin", "noting.py")
    served = Serving(await spawn(*command, cwd=tmp_path, environ=environ, program=need("unshare", "util-linux")))
    body, answers = json.dumps({"action": "created", "padding": "x" * 30_000}).encode(), {}
    signature = "sha256=" + hmac.new(harness.github.webhook_secret.encode(), body, "sha256").hexdigest()

    async def send(name):
        headers = {"X-GitHub-Event": "star", "X-GitHub-Delivery": name, "X-Hub-Signature-256": signature}
        async with session.post("/webhooks/github", data=body, headers=headers) as response:
            answers[name] = response.status

    try:
        async with aiohttp.ClientSession((await served.logged(event="listening"))["url"]) as session:
            ballast = Path(f"/proc/{served.process.pid}/root{data}/ballast")
            ballast.write_bytes(bytes(shutil.disk_usage(ballast.parent).free - 2_000_000))
            names = map(str, itertools.count())
            while list(answers.values()).count(503) < 20:
                await asyncio.gather(*(send(next(names)) for _ in range(8)))
            assert (set(answers.values()), shutil.disk_usage(ballast.parent).free) == ({202, 503}, 0)

            ballast.unlink()
            await send(refused := next(name for name, status in answers.items() if status == 503))
            assert answers[refused] == 202
            acknowledged = {name for name, status in answers.items() if status == 202}
            for name in acknowledged:
                await served.logged(event="handled", delivery_id=name)
            assert set((tmp_path / "handled").read_text().split()) == acknowledged
    finally:
        served.process.kill()
        await served.ended()
