"""Taking, rotating, checking and restoring backups."""

import json
import zipfile

import pytest

from autodev.app import Router
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings
from autodev.app.core.spending import Charge, Cost
from autodev.app.core.task import RepositoryRef, State
from autodev.app.ops.housekeeping import backups
from autodev.app.ops.housekeeping.archive import BackupFailed
from autodev.app.ops.housekeeping.backup_stores import Folder, open_store
from autodev.app.ops.housekeeping.settings import DAY, HousekeepingSettings
from autodev.app.store import kill_switch, ledger, schema, tasks
from autodev.app.store.schema import sessions
from support.process import autodev

HOUR = 3600


async def insert(harness, table, **row):
    await harness.service.database.write(lambda db: db.execute(table.insert().values(row)).rowcount)


async def add_task(harness, state="FAILED"):
    row = {"id": "one", "kind": "resolve", "subject": "s", "state": state, "reason": "", "run": 1, "epoch": 1}
    row |= dict.fromkeys(("created_at", "started_at", "changed_at"), harness.clock.now())
    await insert(harness, schema.tasks, authorised_by="ada", data={}, **row)
    await harness.service.storage("one").put_blob("1/code", b"\0the patch")


@pytest.fixture
async def taken(harness, tmp_path):
    await harness.start()
    await add_task(harness)
    session = {"id": "a", "token": "sealed-user-token", "repositories": [], "checked_at": 1, "expires_at": 2**40}
    await insert(harness, sessions, **session)
    await backups.back_up(harness.service.settings, Folder(tmp_path / "backups"), harness.clock.now())
    [file] = (tmp_path / "backups").iterdir()
    return file


async def restore(place, data, **options):
    settings = ServiceSettings.load({"AUTODEV_DATA_DIR": str(data)})
    return await backups.restore(settings, HousekeepingSettings(), str(place), 0, **options)


def rewrite(file, **changes):
    with zipfile.ZipFile(file) as zipped:
        members = {name: zipped.read(name) for name in zipped.namelist()}
    members["manifest.json"] = json.dumps(json.loads(members["manifest.json"]) | changes)
    with zipfile.ZipFile(file, "w") as zipped:
        for name, content in members.items():
            zipped.writestr(name, content)


async def test_a_backup_holds_patches_and_no_sign_in_and_overwrites_nothing(harness, taken, tmp_path):
    assert taken.stat().st_mode & 0o077 == 0
    with zipfile.ZipFile(taken) as zipped:
        assert b"sealed-user-token" not in zipped.read("autodev.db")
    await restore(taken.parent, tmp_path / "new")
    with pytest.raises(SetupError, match="not empty"):
        await restore(taken, tmp_path / "new")
    await harness.start(AUTODEV_DATA_DIR=str(tmp_path / "new"), AUTODEV_DATABASE_URL="")
    assert await harness.service.storage("one").blob("1/code") == b"\0the patch"


@pytest.mark.needs_tools
@pytest.mark.sqlite
async def test_a_backup_goes_into_postgresql_and_comes_out_again(harness, taken, tmp_path, postgres_url):
    settings = ServiceSettings.load(harness.environ | {"AUTODEV_DATABASE_URL": postgres_url})
    await backups.restore(settings, HousekeepingSettings(), str(taken), 0)
    await harness.start(AUTODEV_DATABASE_URL=postgres_url)
    await harness.service.storage("one").append("1/plan", {"said": "later"})
    address, _ = await backups.back_up(settings, Folder(tmp_path / "second"), harness.clock.now())
    with pytest.raises(SetupError, match="not empty"):
        await backups.restore(settings, HousekeepingSettings(), address, 0)

    await restore(address, tmp_path / "new")
    await harness.start(AUTODEV_DATA_DIR=str(tmp_path / "new"), AUTODEV_DATABASE_URL="")
    storage = harness.service.storage("one")
    assert (await storage.blob("1/code"), await storage.transcript("1/plan")) == (b"\0the patch", [{"said": "later"}])


async def spend(harness, usd):
    storage = harness.service.storage("one")
    return await storage.reserve(Charge("coder", "model", usd), {"day": 100})


async def state_of(harness):
    read = harness.service.database.read
    return (
        await read(ledger.totals, ["day", "owner:one"]),
        await read(kill_switch.paused),
        (await read(tasks.get, "one")).state,
    )


@pytest.mark.parametrize("where", ["over it", "into a new folder"])
async def test_a_restore_is_paused_and_takes_what_the_old_database_knows(harness, tmp_path, where):
    await harness.start()
    await add_task(harness, "PAUSED")
    service, kept = harness.service, HousekeepingSettings()
    await service.storage("one").settle(await spend(harness, 5), Cost(1))
    under_way = await spend(harness, 5)
    local = Folder(service.settings.data_dir / "backups")
    address, _ = await backups.back_up(service.settings, local, harness.clock.now())
    await service.storage("one").settle(under_way, Cost(2))
    await service.storage("one").settle(await spend(harness, 5), Cost(4))
    await service.database.write(kill_switch.pause, RepositoryRef(1, 7, "acme/x"), 0)
    cancelled = schema.tasks.update().values(state="CANCELLED", changed_at=harness.clock.now())
    await service.database.write(lambda db: db.execute(cancelled).rowcount)
    with pytest.raises(SetupError, match=r"Stop (it|every node) before you restore"):
        await backups.restore(service.settings, kept, None, harness.clock.now(), replace=True)
    await harness.stop()
    with pytest.raises(SetupError, match=r"not empty.*--replace"):
        await backups.restore(service.settings, kept, None, harness.clock.now())

    if over := where == "over it" or service.database.shared:
        address = None
    else:
        harness.environ["AUTODEV_DATA_DIR"] = str(tmp_path / "new")
    *_, installed = await backups.restore(
        ServiceSettings.load(harness.environ), kept, address, harness.clock.now(), replace=over
    )
    assert (installed.carried.whole, installed.carried.usd, installed.carried.cancelled) == (True, 4, ("one",))
    assert bool(installed.set_aside and (installed.set_aside / "autodev.db").stat().st_size) == over
    await harness.start()
    assert await state_of(harness) == ({"day": 7, "owner:one": 7}, {0: "", 7: "acme/x"}, State.CANCELLED)


@pytest.mark.sqlite
async def test_with_no_setting_a_damaged_database_comes_back_from_last_night(harness, tmp_path):
    await harness.start(AUTODEV_CATCH_UP_SECONDS="100000000")
    await add_task(harness)
    await spend(harness, 1)
    data = harness.service.settings.data_dir
    await harness.wait(DAY)
    await harness.stop()
    (data / "autodev.db").write_bytes(b"not a database" * 1000)
    with pytest.raises(SetupError, match="--replace"):
        await backups.restore(ServiceSettings.load(harness.environ), HousekeepingSettings(), None, 0)

    ran = await autodev("restore", "--replace", cwd=tmp_path, environ=harness.environ)
    assert (ran.code, "Carried over" in ran.out) == (0, False), ran
    assert all(said in ran.out for said in ("- spending: ", "- pauses, ", "Everything is paused", "`autodev resume`"))
    assert [file.stat().st_size for file in data.glob("backups/replaced-*/autodev.db")] == [14_000]
    await harness.start()
    assert await state_of(harness) == ({"day": 1, "owner:one": 1}, {0: ""}, State.FAILED)


@pytest.mark.sqlite
async def test_a_database_that_was_started_empty_after_the_loss_does_not_pass_for_the_old_one(harness, taken, tmp_path):
    await harness.start(AUTODEV_DATA_DIR=str(tmp_path / "new"))
    await spend(harness, 3)
    await harness.stop()
    *_, installed = await restore(taken, tmp_path / "new", replace=True)
    assert (installed.carried.whole, installed.carried.usd) == (False, 3)


@pytest.mark.parametrize(("kept", "on_sqlite"), [("2", 2), ("0", 0)])
async def test_local_backups_are_bounded_and_only_of_sqlite(harness, kept, on_sqlite):
    await harness.start(AUTODEV_CATCH_UP_SECONDS="100000000", AUTODEV_BACKUPS_KEPT=kept)
    await add_task(harness)
    for _ in range(3):
        await harness.wait(DAY)
    found = list(harness.service.settings.data_dir.glob("backups/*"))
    assert len(found) == (0 if harness.service.database.shared else on_sqlite)


async def test_a_damaged_or_newer_backup_is_refused(taken, tmp_path):
    whole, new = taken.read_bytes(), tmp_path / "new"
    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], whole[:middle] + bytes(20) + whole[middle + 20 :]):
        taken.write_bytes(damaged)
        with pytest.raises(BackupFailed, match="damaged"):
            await restore(taken, new)
    for change, refusal in ({"sha256": "0"}, "checksum"), ({"release": "10.0.0"}, "newer"), ({"format": 2}, "newer"):
        taken.write_bytes(whole)
        rewrite(taken, **change)
        with pytest.raises((BackupFailed, SetupError), match=refusal):
            await restore(taken, new)
    taken.write_bytes(whole)
    assert (await restore(taken, new, check=True))[1].tasks == 1
    assert list(new.iterdir()) == []


async def test_a_schedule_keeps_a_number_and_leaves_the_rest_alone(harness, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    others = {"autodev-20200101T000000Z.zip", "holiday-scheduled.zip"}
    for name in others:
        (folder / name).touch()

    async def after(seconds):
        await harness.wait(seconds)
        names = {file.name for file in folder.iterdir()}
        assert others <= names
        return sorted(names - others)

    await harness.start(AUTODEV_BACKUP_TO=str(folder), AUTODEV_BACKUP_HOURS="2", AUTODEV_BACKUPS_KEPT="2")
    assert await after(HOUR) == []  # There is nothing to lose yet.
    await add_task(harness)
    [first] = await after(HOUR)
    await harness.start()
    assert await after(HOUR) == [first]
    [_, second] = await after(HOUR)
    assert (await after(2 * HOUR))[:-1] == [second]


@pytest.mark.faults
async def test_a_failing_schedule_raises_one_alert_a_day_until_it_is_mended(harness, tmp_path):
    harness.routers["listener"], heard = Router(), []

    @harness.routers["listener"].on("autodev.alert")
    async def hear(ctx):
        heard.append(ctx.payload)

    async def alerts_after(*waits):
        for seconds in waits:
            await harness.wait(seconds)
        return len(heard)

    await harness.start(AUTODEV_BACKUP_TO=str(tmp_path / "disk/backups"))
    assert await alerts_after(DAY - harness.clock.now() % DAY + HOUR) == 0
    (tmp_path / "disk").touch()
    await add_task(harness)
    assert [await alerts_after(HOUR, HOUR, HOUR), await alerts_after(DAY)] == [1, 2]
    assert heard[0]["name"] == "backup" and "Not a directory" in heard[0]["text"]
    (tmp_path / "disk").unlink()
    assert await alerts_after(DAY) == 2
    assert list(tmp_path.glob("disk/backups/*-scheduled.zip"))


@pytest.mark.parametrize(("place", "cause"), [("s3://", "no bucket"), ("https://127.0.0.1/b", "S3_ENDPOINT")])
def test_a_wrong_place_is_explained(place, cause):
    with pytest.raises(SetupError, match=cause):
        open_store(place, HousekeepingSettings())
