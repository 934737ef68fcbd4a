"""Running with no isolation looks, to a command and to its caller, like running in the sandbox."""

import asyncio
import os
import sys
from pathlib import Path

import pytest

from autodev.agents.sandbox import Mount
from autodev.agents.sandbox.unconfined import Unconfined
from support.environments import until
from support.git import make_checkout, write_files


async def test_folders_are_lent_at_stable_paths_and_come_back_also_after_a_time_out(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setenv("GITHUB_OUTPUT", "the job's")
    checkout, sandbox = await make_checkout(tmp_path, {"a": ""}), Unconfined(tmp_path / "root", [], {})
    write_files(tmp_path, {"deps/hidden": "copy\n", "deps/lib": "lib\n", "modules/m": "module\n"})
    mounts = [
        Mount(tmp_path / "deps", "/deps"),
        Mount(Path(os.devnull), "/deps/hidden"),
        Mount(tmp_path / "modules", "/workspace/node_modules"),
    ]
    command = "pwd -P | tee .autodev-report; git ls-files; cat /deps/* node_modules/m; echo $HOME $GITHUB_OUTPUT; "
    ran = await sandbox.run(checkout, f"{command}sleep 60 & exit 3", timeout=30, mounts=mounts)
    assert (ran.exit_code, ran.output.split()) == (3, ["/workspace", "a", "lib", "module", "/tmp/home"])
    assert sandbox.as_seen_inside((checkout.path / ".autodev-report").read_bytes()) == b"/workspace\n"

    assert (await sandbox.run(checkout, "sleep 60", timeout=0.01, mounts=mounts)).timed_out
    assert [(tmp_path / name).read_text() for name in ("deps/hidden", "modules/m")] == ["copy\n", "module\n"]
    assert "a" in await checkout.files()


async def test_python_gets_the_variables_that_it_needs_to_start_and_the_command_only_its_own(tmp_path, monkeypatch):
    write_files(tmp_path, {"python": f'#!/bin/sh\n[ "$JOBS_LIBRARIES" ] && exec {sys.executable} "$@"\n'})
    (tmp_path / "python").chmod(0o755)
    checkout, sandbox = await make_checkout(tmp_path, {"a": ""}), Unconfined(tmp_path / "root", [], {"LANG": "C"})
    monkeypatch.setenv("JOBS_LIBRARIES", "there")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    ran = await sandbox.run(checkout, "echo $LANG $LC_CTYPE $JOBS_LIBRARIES; cat", timeout=30)
    assert (ran.exit_code, ran.output) == (0, "C\n")


async def test_a_command_that_calls_itself_is_stopped_at_every_depth_at_once(tmp_path):
    # The innermost holds a pipe that only the outermost writes to, so it sees whether it outlives that one.
    script = f"if [ $1 -lt 60 ]; then sh self $(($1 + 1)); else : >{tmp_path}/deep; read _; : >{tmp_path}/late; fi; :"
    checkout, sandbox = await make_checkout(tmp_path, {"self": script}), Unconfined(tmp_path / "root", [], {})
    running = asyncio.create_task(sandbox.run(checkout, "sh self 0 < <(exec sleep 60); :", timeout=30))
    await until((tmp_path / "deep").exists)
    running.cancel()
    await asyncio.wait([running])
    assert not (tmp_path / "late").exists()


@pytest.mark.parametrize(("then", "code"), [("exit 3", 3), ("kill 0", 143)])
async def test_a_server_that_detaches_ends_with_its_command(tmp_path, then, code):
    checkout, sandbox = await make_checkout(tmp_path, {"a": ""}), Unconfined(tmp_path / "root", [], {})
    ran = await sandbox.run(checkout, f"{detaching(tmp_path)}; {then}", timeout=30)
    assert (ran.exit_code, ran.timed_out) == (code, False)
    assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()


async def test_and_with_one_that_times_out(tmp_path):
    checkout, sandbox = await make_checkout(tmp_path, {"a": ""}), Unconfined(tmp_path / "root", [], {})
    (tmp_path / "pid").touch()
    for seconds in (0.5, 2, 20):  # A busy machine may not have started the server by then.
        ran = await sandbox.run(checkout, f"{detaching(tmp_path)}; sleep 60", timeout=seconds)
        if server := (tmp_path / "pid").read_text().strip():
            break
    assert (ran.exit_code, ran.timed_out) == (137, True)
    assert not Path("/proc", server).exists()


async def test_and_with_one_that_is_cancelled(tmp_path):
    checkout, sandbox = await make_checkout(tmp_path, {"a": ""}), Unconfined(tmp_path / "root", [], {})
    running = asyncio.create_task(sandbox.run(checkout, f"{detaching(tmp_path)}; sleep 60", timeout=30))
    await until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    running.cancel()
    await asyncio.wait([running])
    assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()


def detaching(folder):
    """Starts a server in a session of its own, with no variable to know it by, and notes the id of its worker."""
    return f"(setsid env -i sh -c 'sleep 60 & echo $! >{folder}/pid; wait' &); until [ -s {folder}/pid ]; do :; done"
