"""`autodev serve`, as an operator starts and stops it."""

import asyncio
import json
import signal

import pytest

from autodev.app.testing.model import Gate
from support.process import autodev, serving
from support.programs import only_programs
from support.world import CODER, create_repository, done, script_defaults, write

PLUGIN = """
from autodev.app import Context
from autodev.app import Router

router = Router()


@router.on("issues.opened")
async def greet(ctx: Context) -> None:
    ctx.log.info("greeting", **ctx.service.variables("AUTODEV_WEBHOOK_SECRET"))
    await ctx.comment("Thanks for the report.")
"""


@pytest.mark.sqlite  # On PostgreSQL a second service is welcome.
@pytest.mark.faults
async def test_it_serves_a_plugin_beside_the_bot_and_stops_cleanly_in_mid_step(harness, tmp_path):
    harness.environ["PATH"] = only_programs(tmp_path / "bin", "git", "bwrap")
    (tmp_path / "greeter.py").write_text(PLUGIN)
    gate = Gate()
    script_defaults(harness.model)
    harness.model.script(CODER, write("hello\n"), gate, done())
    async with serving(harness, tmp_path, "--plugin", "greeter.py") as served:
        issue = create_repository(harness.github).open_issue("Fix the greeting", labels=["auto-dev"])
        await asyncio.gather(gate.reached.wait(), served.logged(event="handled", handler="greeter:greet"))
        second = await autodev("serve", cwd=tmp_path, environ=harness.environ)
        served.process.send_signal(signal.SIGTERM)
        assert await served.ended() == 0

    assert (second.code, "Another AutoDev process is using" in second.err) == (2, True)
    assert any("Thanks for the report." in comment.body for comment in issue.comments)
    moved = await served.logged(event="task moved")
    assert moved["task_id"]
    assert moved["delivery_id"] == harness.github.webhooks.named("issues.labeled")[0].guid
    assert served.log[-1]["event"] == "stopped"
    assert not any(secret in json.dumps(served.log) for secret in (harness.github.webhook_secret, "ghs_", "PRIVATE"))


async def test_it_refuses_wrong_settings_and_says_which(harness, tmp_path):
    (tmp_path / "empty.py").write_text("")
    cases = {
        "AUTODEV_WEBHOOK_SECRET": ([], {"AUTODEV_WEBHOOK_SECRET": " "}),
        "PORT": ([], {"PORT": "eighty"}),
        "private key": ([], {"AUTODEV_PRIVATE_KEY": "nonsense"}),
        "AUTODEV_SANDBOX=none": ([], {"PATH": str(tmp_path)}),
        "needs `router = Router()`": (["--plugin", "empty"], {}),
    }
    for cause, (arguments, changed) in cases.items():
        ran = await autodev("serve", *arguments, cwd=tmp_path, environ=harness.environ | changed)
        assert (ran.code, cause in ran.err, "Traceback" in ran.err) == (2, True, False), ran.err


async def test_settings_come_from_a_dot_env_as_windows_saves_it(tmp_path):
    (tmp_path / ".env").write_bytes("autodev_max_files=7\r\n\r\nAUTODEV_MAX_ATTEMPTS = '1'\r\n".encode("utf-8-sig"))
    (tmp_path / "autodev.yml").write_text("max_diff_lines: 99999\n")
    ran = await autodev("check-config", "autodev.yml", "--json", cwd=tmp_path)
    assert [json.loads(ran.out)[key] for key in ("max_files", "max_attempts", "max_diff_lines")] == [7, 1, 1500]
    assert "ceiling" in ran.err

    (tmp_path / "autodev.yml").write_text("lable: x\n")
    ran = await autodev("check-config", "autodev.yml", cwd=tmp_path)
    assert (ran.code, ran.out, "line 1" in ran.err) == (2, "", True)
