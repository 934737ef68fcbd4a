import asyncio
import contextlib
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from autodev.agents.sandbox import Limits, SandboxUnavailable
from autodev.agents.sandbox.selection import open_sandbox
from support.git import Executable, make_checkout, write_files
from support.programs import need

MIB = 2**20


@pytest.fixture
async def checkout(tmp_path):
    return await make_checkout(tmp_path, {"a.txt": "one\n"})


@pytest.fixture
def marker():
    return f"marker-{uuid.uuid4().hex}"


def daemon(marker):
    """A command that leaves a detached process behind, named `marker`."""
    return f"setsid bash -c 'touch started; exec -a {marker} sleep 60' &>/dev/null & until [ -e started ]; do :; done"


def is_alive(marker):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if path.read_bytes().startswith(marker.encode()):
                return True
    return False


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def test_a_command_runs_in_the_checkout_at_the_fixed_path(sandbox, checkout):
    result = await sandbox.run(checkout, r"pwd; echo two > a.txt; cat; printf '\xff' >&2; exit 3", timeout=30)
    assert (result.exit_code, result.output, result.timed_out) == (3, "/workspace\n\ufffd", False)
    assert (checkout.path / "a.txt").read_text() == "two\n"


async def test_git_reads_inside_and_cannot_write(sandbox, checkout):
    reads = "echo two > a.txt; git status --short && git diff --stat && git log --format=%s && git grep two"
    result = await sandbox.run(checkout, reads, timeout=30)
    assert result.exit_code == 0
    assert all(text in result.output for text in (" M a.txt", "1 file changed", "Start", "a.txt:two"))
    for command in ("git add a.txt", "git config a.b c", "rm .git", "echo > .git", "ln /git/config here"):
        assert (await sandbox.run(checkout, command, timeout=30)).exit_code, command


async def test_only_the_checkout_and_private_scratch_space_are_writable(sandbox, checkout):
    places = "/ /usr /etc /dev /git /mirror /proc/sys/kernel/core_pattern /tmp /dev/shm $HOME /workspace"
    result = await sandbox.run(checkout, f"touch /tmp/a; for p in {places}; do test -w $p && echo $p; done", timeout=30)
    assert result.output.split() == ["/tmp", "/dev/shm", "/tmp/home", "/workspace"]
    assert (await sandbox.run(checkout, "test -e /tmp/a", timeout=30)).exit_code == 1
    assert (await sandbox.run(checkout, "grep CapEff /proc/self/status", timeout=30)).output.split()[1] == "0" * 16


@pytest.mark.usefixtures("sandbox")
async def test_the_services_secrets_are_out_of_sight(checkout, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-value")
    write_files(tmp_path, {"key": "dummy-value"})
    sandbox = await open_sandbox("bubblewrap", env={"CHOSEN": "yes"})
    result = await sandbox.run(checkout, f"env; cat /proc/[0-9]*/environ {tmp_path}/key", timeout=30)
    assert "CHOSEN=yes" in result.output
    assert "dummy-value" not in result.output


async def test_it_has_its_own_loopback_and_not_the_hosts(sandbox, checkout):
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1") as server:
        result = await sandbox.run(checkout, f": </dev/tcp/127.0.0.1/{server.sockets[0].getsockname()[1]}", timeout=30)
    assert "refused" in result.output
    own = "import socket as s; server = s.create_server(('localhost', 0)); s.create_connection(server.getsockname())"
    assert (await sandbox.run(checkout, f'python3 -c "{own}"', timeout=30)).exit_code == 0


async def test_long_output_keeps_its_head_and_tail(sandbox, checkout):
    result = await sandbox.run(checkout, "echo first; yes | head -c 5000000; echo last", timeout=30, max_output=300)
    assert result.output.startswith("first\n")
    assert result.output.endswith("last\n")
    assert "4,999,711 bytes of output cut" in result.output
    assert len(result.output) < 350


async def test_nothing_outlives_the_command(sandbox, checkout, marker):
    assert (await sandbox.run(checkout, daemon(marker), timeout=30)).exit_code == 0
    assert not is_alive(marker)


async def test_nothing_outlives_the_time_limit(sandbox, checkout, marker):
    result = await sandbox.run(checkout, f"{daemon(marker)}; yes", timeout=0.3)
    assert (result.timed_out, result.exit_code) == (True, 137)
    assert not is_alive(marker)


async def test_git_waits_for_a_command_and_nothing_outlives_its_cancellation(sandbox, checkout, marker):
    running = asyncio.create_task(sandbox.run(checkout, f"{daemon(marker)}; sleep 60", timeout=60))
    patch = asyncio.create_task(checkout.patch())
    await until(lambda: is_alive(marker))
    assert not patch.done()
    running.cancel()
    assert b"started" in await patch
    assert running.cancelled()
    assert not is_alive(marker)


@pytest.mark.faults
@pytest.mark.usefixtures("sandbox")
async def test_nothing_outlives_a_killed_service(checkout, tmp_path, marker):
    program = """if True:
        import asyncio, sys
        from autodev.agents.sandbox.selection import open_sandbox
        from autodev.agents.workspace import Workspaces
        sandbox = asyncio.run(open_sandbox("bubblewrap"))
        asyncio.run(sandbox.run(Workspaces(sys.argv[1]).existing("run"), sys.argv[2], timeout=60))"""
    command = f"{daemon(marker)}; sleep 60"
    with subprocess.Popen([sys.executable, "-c", program, tmp_path / "workspaces", command]) as service:
        try:
            await until(lambda: is_alive(marker))
        finally:
            service.kill()
    await until(lambda: not is_alive(marker))
    assert service.returncode == -9


@pytest.mark.usefixtures("sandbox")
async def test_limits_hold(checkout):
    sandbox = await open_sandbox("bubblewrap", limits=Limits(memory=100 * MIB, processes=20, file_size=MIB))
    assert "MemoryError" in (await sandbox.run(checkout, "python3 -c 'bytearray(200 * 2**20)'", timeout=30)).output
    assert (await sandbox.run(checkout, "head -c 2M /dev/zero > big", timeout=30)).exit_code
    assert (checkout.path / "big").stat().st_size == MIB
    result = await sandbox.run(checkout, "exec sh -c 'for n in $(seq 40); do sleep 60 & done; wait'", timeout=30)
    assert "fork" in result.output or "more than 20 processes" in result.output


@pytest.mark.usefixtures("sandbox")
async def test_a_mounted_virtual_environment_brings_its_python(checkout, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    sandbox = await open_sandbox("bubblewrap", mounts=[tmp_path / "venv"])
    command = f"python -c 'import getpass, ssl, sys; print(sys.prefix, sys.base_prefix)' && ! test -w {tmp_path}/venv"
    result = await sandbox.run(checkout, command, timeout=30)
    assert result.exit_code == 0
    assert [Path(p).resolve() for p in result.output.split()] == [tmp_path / "venv", Path(sys.base_prefix).resolve()]


@pytest.mark.usefixtures("sandbox")
@pytest.mark.parametrize(("prefix", "mounted"), [(".nvm/v1", True), (".local", False), (".", False)])
async def test_a_version_managers_prefix_is_mounted_but_never_home(checkout, tmp_path, monkeypatch, prefix, mounted):
    home = tmp_path / "home"
    write_files(home, {f"{prefix}/bin/node": Executable(f"#!/bin/sh\necho {home / prefix}\n"), "diary": "private"})
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{home / prefix}/bin:{Path(need('bwrap')).parent}")
    result = await (await open_sandbox("bubblewrap")).run(checkout, f"command -v node; cat {home}/diary", timeout=30)
    assert (f"{home / prefix}/bin/node" in result.output) == mounted
    assert "private" not in result.output


@pytest.mark.usefixtures("sandbox")
@pytest.mark.parametrize(
    ("mount", "cause"), [("home", "home folder"), ("srv", "AutoDev's data"), ("app", ".env"), ("absent", "not exist")]
)
async def test_a_mount_that_would_expose_secrets_is_refused(tmp_path, monkeypatch, mount, cause):
    write_files(tmp_path, {"home/a": "", "srv/data/a": "", "app/.env": ""})
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    with pytest.raises(SandboxUnavailable, match=cause):
        await open_sandbox("bubblewrap", mounts=[tmp_path / mount], private=[tmp_path / "srv/data"])


@pytest.mark.usefixtures("sandbox")
async def test_a_private_path_inside_the_system_folders_is_covered(checkout):
    sandbox = await open_sandbox("bubblewrap", private=[Path("/usr/share"), Path(shutil.which("tac")).resolve()])
    assert (
        await sandbox.run(checkout, "ls /usr/share; test -s /usr/bin/tac || echo empty", timeout=30)
    ).output == "empty\n"


@pytest.mark.usefixtures("sandbox")
async def test_an_older_bubblewrap_gets_only_the_flags_that_it_knows(checkout, tmp_path, monkeypatch):
    older = f"""#!/bin/sh
        case "$*" in --help) exit;; *--disable-userns*|*--size*) exit 1;; esac
        exec {need("bwrap")} "$@"
    """
    write_files(tmp_path, {"bin/bwrap": Executable(older)})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert (await (await open_sandbox("bubblewrap")).run(checkout, "cat a.txt", timeout=30)).output == "one\n"


@pytest.mark.usefixtures("sandbox")
async def test_a_sandbox_that_cannot_start_gives_the_cure(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxUnavailable, match="apt install bubblewrap"):
        await open_sandbox("bubblewrap")
    write_files(tmp_path, {"bwrap": Executable("#!/bin/sh\necho 'bwrap: setting up uid map: denied'; exit 1\n")})
    with pytest.raises(SandboxUnavailable, match=r"(?s)uid map.*Docker.*AppArmor.*AUTODEV_SANDBOX=none"):
        await open_sandbox("bubblewrap")


async def test_mode_none_executes_nothing(checkout):
    sandbox = await open_sandbox("none")
    assert not sandbox.executes
    with pytest.raises(SandboxUnavailable):
        await sandbox.run(checkout, "touch ran", timeout=30)
    assert not (checkout.path / "ran").exists()
