"""SQLite is refused where the next restart would wipe it."""

from pathlib import Path

import pytest

from autodev.app.core.errors import SetupError
from autodev.app.ops.housekeeping.hosts import require_lasting_database, wiping_host

MOUNTS = {Path(name) for name in ("/", "/app", "/tmp", "/data", "/app/storage")}


@pytest.mark.parametrize(
    ("environ", "folder", "host"),
    [
        ({}, "/srv/data", ""),
        ({"DYNO": ""}, "/app/data", ""),
        ({"DYNO": "web.1"}, "/app/data", "Heroku"),
        ({"DYNO": "web.1"}, "/app/storage/autodev", ""),
        ({"K_SERVICE": "autodev"}, "/tmp/data", "Cloud Run"),
        ({"FLY_MACHINE_ID": "1781"}, "/data/restored", ""),
        ({"FLY_MACHINE_ID": "1781"}, "/database", "Fly.io"),
        ({"RENDER_SERVICE_ID": "srv-1"}, "/opt/render/project/src/data", "Render"),
        ({"RENDER_SERVICE_ID": "srv-1"}, "/data", ""),
        ({"RAILWAY_REPLICA_ID": "1", "RAILWAY_VOLUME_MOUNT_PATH": "/app"}, "/app/data", ""),
        ({"RAILWAY_REPLICA_ID": "1", "RAILWAY_VOLUME_MOUNT_PATH": "/data"}, "/app/data", "Railway"),
        ({"AWS_EXECUTION_ENV": "AWS_ECS_FARGATE"}, "/srv", "AWS Fargate"),
        ({"AWS_EXECUTION_ENV": "AWS_ECS_EC2"}, "/srv", ""),
    ],
)
def test_a_host_is_told_by_its_variable_and_a_volume_by_its_mount(environ, folder, host):
    found = wiping_host(environ, Path(folder, "autodev.db"), MOUNTS.__contains__)
    assert (found.startswith(host), bool(found)) == (True, bool(host))


async def test_the_service_stops_with_the_cure_before_it_stores_anything(harness, tmp_path):
    wiped = Path("/tmp", f"autodev-{tmp_path.name}")
    with pytest.raises(SetupError, match=r"Heroku.*DYNO.*AUTODEV_DATABASE_URL"):
        await harness.start(DYNO="web.1", AUTODEV_DATABASE_URL="", AUTODEV_DATA_DIR=str(wiped))
    assert not wiped.exists()
    require_lasting_database({"DYNO": "web.1", "AUTODEV_DATABASE_URL": "postgres://db/autodev"})
