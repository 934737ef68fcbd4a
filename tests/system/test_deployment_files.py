"""The deployment files agree with each other and with the service."""

import re
import shlex
import subprocess
import tomllib

import aiohttp
import pytest
import yaml

from autodev.app.core.settings import FromEnvironment
from support import ROOT
from support.process import AUTODEV, autodev, serving
from support.programs import need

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


async def test_the_procfile_starts_on_sqlite(harness, tmp_path):
    [(process, program, command, *arguments)] = map(shlex.split, (ROOT / "Procfile").read_text().splitlines())
    assert (process, program, command, arguments) == ("web:", "autodev", "serve", ["--host", "0.0.0.0"])
    on_sqlite = {"AUTODEV_DATABASE_URL": f"sqlite:///{tmp_path}/procfile.db", "PORT": "0"}
    async with serving(harness, tmp_path, *arguments, **on_sqlite) as served, aiohttp.ClientSession() as session:
        assert (await session.get(f"{served.url.replace('0.0.0.0', '127.0.0.1')}/api/health")).status == 200


async def test_compose_checks_the_sandbox_once_and_the_error_names_the_profile_that_ships(tmp_path):
    check, service = yaml.safe_load(COMPOSE)["services"].values()
    assert service["depends_on"] == {"check-sandbox": {"condition": "service_completed_successfully"}}
    assert ("restart" in check, check["security_opt"]) == (False, service["security_opt"])

    (bwrap := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied'; exit 1")
    bwrap.chmod(0o755)
    ran = await autodev(*check["command"], cwd=tmp_path, environ={"PATH": str(tmp_path)})
    assert (ran.code, "uid map" in ran.err) == (2, True)
    variable, name = re.search(r"add (\w+)=(\w+) to \.env", ran.err).groups()
    assert f"apparmor=${{{variable}:-unconfined}}" in service["security_opt"]
    assert f"profile {name} " in (ROOT / re.search(r"deploy/\S+", ran.err)[0]).read_text()


@pytest.mark.needs_tools
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    (unit := tmp_path / "autodev.service").write_text(UNIT.replace("/opt/autodev/bin/autodev", AUTODEV))
    verified = subprocess.run([need("systemd-analyze", "systemd"), "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, "autodev.service" in verified.stderr) == (0, False), verified.stderr
