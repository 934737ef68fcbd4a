"""The README's commands as they are printed, from an installed wheel and behind the manual's proxy, up to a merge."""

import asyncio
import contextlib
import os
import re
import socket
import ssl
import subprocess
import sys

import aiohttp
import pytest
from dotenv import dotenv_values

from autodev.app.testing.clock import keeping_time
from autodev.app.testing.model import Gate
from support import ROOT
from support.browser import PHONE, expect, playwright, sign_in
from support.process import Serving, autodev, spawn
from support.programs import need
from support.world import CODER, create_repository, done, script_defaults, write

pytestmark = [pytest.mark.slow, pytest.mark.needs_tools, pytest.mark.timeout(900)]

HOST = "autodev.acme.test"
# With these Caddy stays on loopback, signs its own certificate and changes nothing on the machine.
ON_LOOPBACK = """{
	admin off
	local_certs
	skip_install_trust
	auto_https disable_redirects
	default_bind 127.0.0.1
	storage file_system certificates
}
"""


class Loopback(aiohttp.ThreadedResolver):
    async def resolve(self, _host, port=0, family=socket.AF_INET):
        return await super().resolve("127.0.0.1", port, family)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def block_of(document, after):
    return re.search(r"```\w+\n(.*?)```", (ROOT / document).read_text().partition(after)[2], re.DOTALL)[1]


async def until(condition):
    """For what another process does."""
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.05)


def shows(locator):
    return expect(locator).to_be_visible(timeout=120_000)


@pytest.fixture
def installed(tmp_path):
    """The folder of programs in a new virtual environment, which has the wheel."""
    programs, wheels = tmp_path / "venv/bin", tmp_path / "wheels"
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "wheel", "-q", "--no-deps", "-w", wheels, tmp_path / "clone"], check=True)
    subprocess.run([programs / "pip", "install", "-q", "-c", ROOT / "requirements.txt", *wheels.iterdir()], check=True)
    return programs


@contextlib.asynccontextmanager
async def proxy(folder, port, to_port):
    """Caddy with the manual's file. Yields what makes a client that trusts it, at an address of loopback."""
    folder.mkdir()
    site = block_of("docs/run/setup.md", "## TLS").replace("autodev.example.com", f"{HOST}:{port}")
    (folder / "Caddyfile").write_text(ON_LOOPBACK + site.replace(":3000", f":{to_port}"))
    caddy = await spawn("run", cwd=folder, program=need("caddy"))
    log = asyncio.create_task(caddy.stderr.read())

    def client(address="127.0.0.1"):
        trust = ssl.create_default_context(cafile=folder / "certificates/pki/authorities/local/root.crt")
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(resolver=Loopback(), ssl=trust, local_addr=(address, 0))
        )

    try:
        await until(lambda: log.done() or any(folder.rglob(f"{HOST}.json")))
        assert not log.done(), log.result()
        yield client
    finally:
        await end(caddy)


async def end(process):
    if process.returncode is None:
        process.kill()
    await process.wait()


@pytest.fixture
async def open_page():
    """Opens pages that share no cookies, in a browser that can reach only loopback."""
    async with playwright.async_playwright() as driver:
        flags = ["--no-proxy-server", f"--host-resolver-rules=MAP {HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = await driver.chromium.launch(executable_path=need("chromium"), args=flags)
        yield lambda: browser.new_page(ignore_https_errors=True, viewport=PHONE)
        await browser.close()


async def test_the_readme_leads_to_a_merged_pull_request(harness, installed, open_page, tmp_path):
    need("bwrap", "bubblewrap")
    github, (tls_port, port) = harness.github, free_ports(2)
    url, home = f"https://{HOST}:{tls_port}", tmp_path / "home"
    home.mkdir()
    readme = block_of("README.md", "## Put it to work").replace("https://YOUR_HOST", url).replace("YOUR_ORG", "acme")
    _install, setup, add_key, doctor, serve = (f"exec {line}" for line in readme.splitlines())
    environ = {
        "PATH": f"{installed}{os.pathsep}{os.environ['PATH']}",
        "PORT": str(port),
        "BROWSER": "true",
        "AUTODEV_GITHUB_URL": github.api_url,
        "AUTODEV_TOOLCHAIN_CHANNEL": "off",
        "ANTHROPIC_BASE_URL": harness.model.url,
    }
    shell = {"program": "/bin/sh", "cwd": home, "environ": environ}
    repo, admin, maintainer = create_repository(github, installed=False), await open_page(), await open_page()
    script_defaults(harness.model)
    harness.model.script(CODER, write("hello\n"), coding := Gate(), done())

    async def succeeds(line):
        ran = await autodev("-c", line, start=spawn, **shell)
        assert ran.code == 0, ran.out + ran.err
        return ran.out

    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(keeping_time(harness.clock))
        client = await stack.enter_async_context(proxy(tmp_path / "caddy", tls_port, port))

        # The App is registered and installed, and its first webhook finds no service.
        stack.push_async_callback(end, registering := await spawn("-c", setup, **shell))
        await registering.stderr.readline()
        await admin.goto((await registering.stderr.readline()).decode().strip())
        await admin.get_by_role("button", name="Register the App on GitHub").click()
        said, _ = await registering.communicate()
        assert (registering.returncode, f"dashboard will be at {url}," in said.decode()) == (0, True)
        github.webhook_url, github.webhooks.session = github.manifest["hook_attributes"]["url"], client()
        installation = github.install("acme")
        await github.idle()
        assert [each.status for each in github.webhooks.deliveries] == ["Invalid HTTP Response: 502"]
        await succeeds(add_key)
        assert "has not run here" in await succeeds(doctor)
        served = Serving(await spawn("-c", serve, **shell))
        stack.push_async_callback(end, served.process)
        await served.logged(event="listening")
        assert f"arrived at {url}/webhooks/github" in await succeeds(doctor)

        # Somebody's wrong guesses keep nobody else out.
        stranger, colleague = [await stack.enter_async_context(client(each)) for each in ("127.0.0.2", "127.0.0.3")]
        guesses = [await each.post(f"{url}/sign-in", data={"token": "guess"}) for each in [*[stranger] * 11, colleague]]
        assert [guess.status for guess in guesses] == [*[401] * 10, 429, 401]
        await admin.goto(url)
        await admin.get_by_label("Admin token").fill(token := dotenv_values(home / ".env")["AUTODEV_ADMIN_TOKEN"])
        await admin.get_by_role("button", name="Sign in as admin").click()
        await shows(admin.get_by_text("Label an issue"))
        await sign_in(maintainer, url)

        # In the middle of the task the App loses its access, and with it the maintainer.
        issue = repo.open_issue("Fix the greeting", "It says helo.")
        issue.label("auto-dev")
        task_page = url + await maintainer.get_by_role("link", name="Fix the greeting").get_attribute("href")
        await coding.reached.wait()
        installation.suspend()
        coding.release()
        await served.logged(event="job postponed")
        await maintainer.goto(f"{url}/api/health")
        assert await maintainer.evaluate("fetch('/api/tasks/any/retry', {method: 'POST'}).then(r => r.status)") == 401
        await colleague.post(f"{url}/api/setup/check", headers={"Authorization": f"Bearer {token}"})
        await shows(admin.get_by_text("installation on acme: suspended"))

        # The access comes back, and the pull request meets a rate limit.
        limit = github.throttle("POST", "/pulls$", retry_after=3)
        installation.unsuspend()
        await admin.get_by_role("button", name="Check again").click()
        await shows(admin.get_by_text("nothing is left to set up"))
        await sign_in(maintainer, task_page)
        await until(lambda: repo.pulls and not repo.pulls[0].draft and "autodev:review" in issue.labels)
        [pull] = repo.pulls
        assert (limit.times, len(pull.commits), url in pull.body) == (0, 1, True)
        pull.merge()
        await shows(maintainer.locator("#state", has_text=re.compile("Merged|Completed")))
        assert (repo.read("main", "greeting.txt"), issue.state) == ("hello\n", "closed")

        served.process.terminate()
        assert await served.ended() == 0
    assert [line for line in served.log if line["level"] == "error"] == []
