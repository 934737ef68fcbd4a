"""The container sandbox on real podman, with an image made from this machine's files."""

import asyncio
import subprocess
import sys

import pytest

from autodev.agents.environment import Network
from autodev.agents.languages.base.package import Service
from autodev.agents.projects import Overrides
from autodev.agents.sandbox import Limits, SandboxUnavailable
from autodev.agents.sandbox.selection import open_sandbox
from support.conda import channel, nodejs, package
from support.containers import containers, imported_image
from support.environments import Site, serve, until
from support.git import make_checkout

pytestmark = pytest.mark.needs_tools

SLOW = "setsid sleep 60 & touch started; sleep 60"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    with imported_image(tmp_path_factory.mktemp("image")) as name:
        yield name


@pytest.fixture
async def podman(image):
    return await open_sandbox("podman", image=image, env={"CHOSEN": "yes"}, limits=Limits(file_size=2**23))


@pytest.fixture
async def checkout(tmp_path):
    return await make_checkout(tmp_path, {"a.txt": "one\n"})


async def test_a_command_runs_in_the_checkout_and_is_confined(podman, checkout, image, monkeypatch):
    async def run(command):
        return await podman.run(checkout, command, timeout=60)

    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-value")
    result = await run("pwd; echo two > a.txt; cat; echo $CHOSEN >&2; sleep 60 & exit 3")
    assert (result.exit_code, result.output, result.timed_out) == (3, "/workspace\nyes\n", False)
    assert (checkout.path / "a.txt").read_text() == "two\n"
    writable = await run("for p in / /bin /etc /run /git /mirror /tmp $HOME .; do touch $p/x 2>&- && echo $p; done")
    assert writable.output.split() == ["/tmp", "/tmp/home", "."]
    facts = (await run("env; grep CapEff /proc/self/status; echo net: $(ls /sys/class/net).")).output
    assert "0" * 16 in facts and "net: lo." in facts and "dummy-value" not in facts
    assert (await run("rm .git")).exit_code
    assert (await run("head -c 9000000 /dev/zero > big")).exit_code
    assert not containers(image)


async def test_a_time_out_leaves_no_container(podman, checkout, image):
    for timeout in (0.01, 2):
        result = await podman.run(checkout, SLOW, timeout=timeout)
        assert (result.timed_out, result.exit_code) == (True, 137)
        assert not containers(image)


async def test_cancelling_leaves_no_container(podman, checkout, image):
    running = asyncio.create_task(podman.run(checkout, SLOW, timeout=60))
    await until((checkout.path / "started").exists)
    assert containers(image)
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled()
    assert not containers(image)


async def test_a_killed_service_leaves_no_container(checkout, image, tmp_path):
    program = """if True:
        import asyncio, sys
        from autodev.agents.sandbox.selection import open_sandbox
        from autodev.agents.workspace import Workspaces
        sandbox = asyncio.run(open_sandbox("podman", image=sys.argv[1]))
        asyncio.run(sandbox.run(Workspaces("workspaces").existing("run"), sys.argv[2], timeout=600))"""
    command = "touch started; while sleep 0.1; do echo alive; done"
    with subprocess.Popen([sys.executable, "-c", program, image, command], cwd=tmp_path) as service:
        try:
            await until((checkout.path / "started").exists)
            assert containers(image)
        finally:
            service.kill()
    await until(lambda: not containers(image))


@pytest.mark.parametrize("overlays", [True, False])
async def test_set_up_works_through_the_proxy(tmp_path, image, overlays):
    sandbox = await open_sandbox("podman", image=image, overlays=overlays)
    async with serve({"/dep": b"fetched"}) as server:
        fetch = f"wget -q -O node_modules/dep http://127.0.0.1:{server.port}/dep"
        site = Site(tmp_path, sandbox, {"a.txt": ""}, ['[ "$TOKEN" ]', "mkdir node_modules", fetch])
        options = {"network": Network(["127.0.0.1"]), "credentials": {"TOKEN": "dummy-value"}}
        assert await site.prepare(image=image, **options) is None
        assert not (await site.run("echo changed > node_modules/dep; touch node_modules/.vite/a")).exit_code
        assert (await site.run("cat node_modules/dep; echo $TOKEN")).output == "fetched\n"
    assert await site.changed() == []


async def test_a_fetched_toolchain_is_mounted_and_a_fetched_server_starts(podman, tmp_path):
    site = Site(tmp_path, podman, {"package.json": "{}", ".nvmrc": "4"})
    site.configured = {"": Overrides(services=[Service("redis")])}
    redis = {"bin/redis-server": "#!/bin/sh\necho up >/tmp/redis; echo Ready to accept connections; sleep 60"}
    async with serve(channel(nodejs("4.2.9"), package("redis-server", "7.0", redis))) as server:
        assert await site.prepare(channel=f"http://127.0.0.1:{server.port}/forge") is None
    ran = await site.run("node; cat /tmp/redis")
    assert ran.output.split() == ["4.2.9", str(site.environment.toolchains[0].mount), "up"]


async def test_an_absent_image_is_named_and_never_pulled(podman, tmp_path):
    site = Site(tmp_path, podman, {"a.txt": "one"})
    assert "podman pull localhost/absent" in await site.prepare(image="localhost/absent")
    assert (await site.run("cat a.txt")).output == "one"
    with pytest.raises(SandboxUnavailable, match="default image"):
        await open_sandbox("podman")
