"""The deployment files agree with each other and with the service."""

import re
import subprocess
import tomllib
from pathlib import Path

import aiohttp
import pytest
import yaml

from autodev.app.settings import FromEnvironment
from support.process import AUTODEV
from support.programs import need

ROOT = Path(__file__).parents[2]
IMAGE, COMPOSE, FLY, UNIT = (
    (ROOT / name).read_text() for name in ("Dockerfile", "compose.yaml", "fly.toml", "deploy/autodev.service")
)


async def test_they_name_real_settings_extras_and_routes(harness):
    known = {field.alias for kind in FromEnvironment.__subclasses__() for field in kind.model_fields.values()}
    assert set(re.findall(r"AUTODEV_\w+", IMAGE + COMPOSE + FLY + UNIT)) <= known
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.search(r'EXTRAS="(.*)"', IMAGE)[1].split(",")) <= extras.keys()
    await harness.start()
    async with aiohttp.ClientSession(harness.server.url) as session:
        assert {(await session.get(path)).status for path in re.findall(r"/api/[\w/]+", IMAGE + FLY)} == {200}


def test_the_data_folder_is_on_the_volume_and_the_port_is_the_image_s():
    data, port = (re.search(rf"\b{name}=(\S+)", IMAGE)[1] for name in ("AUTODEV_DATA_DIR", "PORT"))
    fly, compose = tomllib.loads(FLY), yaml.safe_load(COMPOSE)["services"]["autodev"]
    assert f"\nVOLUME {data}\n" in IMAGE
    assert (fly["mounts"]["destination"], fly["http_service"]["internal_port"]) == (data, int(port))
    assert (compose["volumes"], compose["ports"]) == ([f"data:{data}"], [f"127.0.0.1:{port}:{port}"])


@pytest.mark.sweep
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    (unit := tmp_path / "autodev.service").write_text(UNIT.replace("/opt/autodev/bin/autodev", AUTODEV))
    verified = subprocess.run([need("systemd-analyze", "systemd"), "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, "autodev.service" in verified.stderr) == (0, False), verified.stderr
