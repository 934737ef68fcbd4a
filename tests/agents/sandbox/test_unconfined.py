"""Running with no isolation looks, to a command and to its caller, like running in the sandbox."""

import os
from pathlib import Path

from autodev.agents.sandbox import Mount
from autodev.agents.sandbox.unconfined import Unconfined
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
