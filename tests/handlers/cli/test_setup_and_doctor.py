"""Five minutes to the first pull request: `autodev setup` and `autodev doctor`."""

import html
import json
import re
import subprocess
from unittest.mock import ANY

import aiohttp
import pytest
from dotenv import dotenv_values

from autodev.app.testing.harness import open_harness
from autodev.handlers.cli.doctor.repositories import check_repositories
from autodev.handlers.cli.doctor.service import check_service
from support.forking import fork
from support.process import autodev
from support.programs import only_programs
from support.world import create_repository


@pytest.mark.parametrize("options", [[], ["--org", "acme", "--teams", "--public", "--url", "https://bot.example"]])
async def test_setup_registers_the_app_and_saves_credentials_that_work(harness, tmp_path, options):
    github = harness.github
    (tmp_path / ".env").write_text("ANTHROPIC_API_KEY=kept\nPORT=8123")
    process = await fork("setup", "--no-browser", "--github-url", github.api_url, *options, cwd=tmp_path)
    await process.stderr.readline()
    page = (await process.stderr.readline()).decode().strip()

    async with aiohttp.ClientSession() as browser:
        assert (await browser.get(page.partition("?")[0])).status == 403
        form = await (await browser.get(page)).text()
        action, manifest = (html.unescape(re.search(f'{name}="([^"]*)"', form)[1]) for name in ("action", "value"))
        assert ("/organizations/acme/" in action) == bool(options)
        back = (await browser.post(action, data={"manifest": manifest}, allow_redirects=False)).headers["Location"]
        assert (await browser.get(re.sub("state=[^&]*", "state=forged", back))).status == 403
        onward = await browser.get(back, allow_redirects=False)
        assert onward.headers["Location"].endswith("/installations/new")
        assert await process.wait() == 0
        with pytest.raises(aiohttp.ClientConnectionError):
            await browser.get(back)

    saved = dotenv_values(tmp_path / ".env")
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / ".env", *tmp_path.glob("*.pem"))} == {0o600}
    assert (saved["ANTHROPIC_API_KEY"], saved["AUTODEV_WEBHOOK_SECRET"]) == ("kept", github.webhook_secret)
    assert ("AUTODEV_CATCH_UP_SECONDS" in saved, "members" in manifest) == (not options, bool(options))
    assert github.manifest["public"] is bool(options)
    dashboard, said = "https://bot.example" if options else "http://127.0.0.1:8123", await process.stdout.read()
    assert github.manifest["callback_urls"][0] == f"{dashboard}/sign-in/github/callback"
    assert f"dashboard will be at {dashboard}," in said.decode() and b"AUTODEV_ADMIN_TOKEN" in said
    environ = {"ANTHROPIC_BASE_URL": harness.model.url, "PATH": only_programs(tmp_path / "bin", "git")}
    ran = await autodev("doctor", "--json", cwd=tmp_path, environ=environ)
    assert [finding["cure"] for finding in json.loads(ran.out) if finding["subject"] == "credentials"] == [""]
    assert (await autodev("setup", cwd=tmp_path)).code == 2


async def test_setup_refuses_a_dot_env_that_git_tracks(harness, tmp_path):
    (tmp_path / ".env").touch()
    for command in (["init", "--quiet"], ["add", ".env"]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True)
    ran = await autodev("setup", "--no-browser", "--github-url", harness.github.api_url, cwd=tmp_path)
    assert (ran.code, "git rm --cached .env" in ran.err) == (2, True)


def faults(findings):
    return {finding.subject: f"{finding.detail} {finding.cure}" for finding in findings if finding.cure}


async def test_doctor_finds_nothing_wrong_with_a_sound_installation(world):
    world.repository().open_issue("Hello")
    await world.settle()
    world.github.events -= {"pull_request_review_comment"}  # As for an App that an earlier version registered.
    findings = await check_service(world.harness.environ)
    assert faults(findings) == {}
    assert any("add pull_request_review_comment" in finding.detail for finding in findings)


async def test_doctor_gives_the_cure_for_each_fault(tmp_path):
    (tmp_path / "file").touch()
    async with open_harness(tmp_path, {}, permissions={"metadata": "read", "issues": "read"}, events=["issues"]) as lab:
        await lab.start(AUTODEV_WEBHOOK_SECRET="not the App's")
        lab.github.create_repository().open_issue("Hello")
        await lab.settle()
        wrong = {"AUTODEV_DATA_DIR": str(tmp_path / "file/data"), "ANTHROPIC_API_KEY": ""}
        found = faults(await check_service(lab.environ | wrong | {"AUTODEV_SANDBOX_MOUNTS": str(tmp_path / "absent")}))
        assert "contents: write" in found["permissions"]
        assert "must accept" in found["installation on acme"]
        assert "check_run" in found["events"]
        assert "webhook secret differs" in found["deliveries"]
        assert {"model claude-sonnet-5-5", "sandbox", "disk"} <= set(found)
        assert "AUTODEV_APP_ID" in faults(await check_service(lab.environ | {"AUTODEV_APP_ID": "1"}))["credentials"]


async def test_doctor_reports_on_each_repository_with_no_model_call(harness, own_cache):
    github = harness.github
    github.create_repository(".github", {".github/autodev.yml": "max_files: 3\n"})
    create_repository(github, "shop").add_ruleset("autodev/*", "creation")
    github.create_repository("site", {"Makefile": "test:\n\tnonesuch\n"})
    github.create_repository("typo", {".github/autodev.yml": "lable: x\n"})
    found = {finding.subject: finding for finding in await check_repositories(harness.environ, "ACME")}

    assert found["acme/shop"].detail.split("\n") == [
        "from acme/.github:.github/autodev.yml: max_files=3",
        "from .github/autodev.yml: test_command=sh tests/check.sh",
        "test command: sh tests/check.sh",
        "  test_command  sh tests/check.sh  [autodev.yml]",
        "The test command passes, but gives no result for each test.",
        ANY,  # How long that took.
        "a ruleset blocks AutoDev's branches: creation",
    ]
    assert ("test command: make test" in found["acme/site"].detail, found["acme/site"].cure) == (True, "")
    assert "Set `test_command`" in found["acme/site"].detail and "nonesuch" in found["acme/site"].detail
    untried = {finding.subject: finding for finding in await check_repositories(harness.environ, "acme", run=False)}
    assert untried["acme/site"].detail.endswith("test_command  make test  [convention]")
    assert "line 1" in found["acme/typo"].detail
    assert harness.model.requests == []
