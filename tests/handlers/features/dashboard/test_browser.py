"""The dashboard in Chromium."""

import io
import re
import signal
import zipfile

import pytest

from autodev.app.testing.model import Gate, call, say
from support.browser import expect, sign_in
from support.dashboard import enable_sign_in
from support.process import spawn
from support.world import CODER, FILES, done, write

pytestmark = pytest.mark.needs_tools

MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script>'


async def test_a_person_signs_in_watches_a_task_fail_and_retries_it(world, page):
    await enable_sign_in(world.harness)
    repo, url = world.repository(), world.harness.server.url
    vault = world.repository("vault")
    vault.roles |= {"maintainer": "read", "keeper": "write"}
    world.model.script(CODER, say(MARKUP) + call("shell", command=f"echo '{MARKUP}'"), gate := Gate(), done())
    world.model.script(CODER, write(f"{MARKUP}\n"), done())
    await sign_in(page, url)
    await expect(page.get_by_text("No agent is running")).to_be_visible()

    issue = world.labelled(repo, title=MARKUP)
    await page.get_by_role("link", name=MARKUP).click()  # It appears with no reload.
    await expect(page.locator("#state")).to_have_text("Coding")
    await gate.reached.wait()
    await page.get_by_role("link", name="Coder").click()
    await page.locator("summary", has_text="shell").press("Enter")
    output = page.locator("details[open] pre").last
    await expect(output).to_contain_text(MARKUP)
    gate.release()
    await expect(page.get_by_role("button", name="Retry")).to_be_visible()
    await expect(output).to_be_visible()  # The update has left it open, and the focus where it was.
    await expect(page.locator("summary", has_text="shell")).to_be_focused()
    await expect(page.locator("main img, main script")).to_have_count(0)

    await page.get_by_role("button", name="Retry").click()
    await expect(page.get_by_text("The task will be tried again.")).to_be_visible()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    await expect(page.locator("#state")).to_have_text("Waiting for review")
    await page.get_by_role("link", name="Changes").click()
    await expect(page.locator("tr.added td").last).to_have_text(MARKUP)
    await expect(page.locator("main img, main script")).to_have_count(0)

    await page.keyboard.press("/")
    await page.keyboard.type("onerror\n")
    await expect(page.locator(".row")).to_have_count(1)

    theirs = vault.open_issue("Rotate the keys", by="keeper")
    theirs.label("auto-dev", by="keeper")
    await world.settle()
    assert (await page.goto(f"{url}/tasks/{(await world.task(theirs)).id}")).status == 404


async def test_a_zip_is_uploaded_and_its_patch_downloaded(world, page, audit):
    await enable_sign_in(world.harness)
    world.repository()
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        for name, content in FILES.items():
            packed.writestr(name, content)
    await sign_in(page, f"{world.harness.server.url}/jobs/upload")
    await page.get_by_label("Task", exact=True).fill("Fix the greeting")
    await page.get_by_label("Test command").fill("sh tests/check.sh")
    for content in (b"no archive", archive.getvalue()):
        await page.get_by_label("ZIP archive").set_input_files(
            {"name": "a.zip", "mimeType": "application/zip", "buffer": content}
        )
        await page.get_by_role("button", name="Start the job").click()
        if content == b"no archive":  # What was typed is kept for the next try.
            await expect(page.get_by_role("alert")).to_contain_text("ZIP")
            await audit(page)
    await expect(page.locator("#state")).to_have_text("Tests pass")
    await page.get_by_role("link", name="Changes").click()
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download the patch").click()
    assert "-helo\n+hello\n" in (await (await download.value).path()).read_text()


async def test_the_demo_stays_up_and_every_page_fits_a_phone_and_passes_the_audit(page, audit, tmp_path):
    process = await spawn("demo", "--serve", cwd=tmp_path)
    try:
        async for line in process.stdout:
            if url := re.match(r"The dashboard is at (\S+)", line.decode()):
                break
        await page.set_viewport_size({"width": 360, "height": 740})
        await page.goto(url[1])
        await audit(page)
        await sign_in(page, url[1])
        await expect(page.locator(".row")).to_have_count(4)
        waiting, kinds = ["/", "/dead-letters"], set()
        while waiting:
            path = waiting.pop()
            is_page = not re.search(r"/changes/|\.csv", path)
            if (kind := re.sub(r"[0-9a-f-]{12,}|\?.*", "", path)) not in kinds and is_page:
                kinds.add(kind)
                assert (await page.goto(url[1] + path)).status == 200, path
                assert await page.evaluate("document.documentElement.scrollWidth") == 360, path
                await audit(page)
                waiting += await page.locator("a[href^='/']").evaluate_all(
                    "all => all.map(a => a.getAttribute('href'))"
                )
        assert {"/tasks//changes", "/deliveries/", "/jobs/upload"} <= kinds
    finally:
        process.send_signal(signal.SIGINT)
        await process.communicate()
    assert process.returncode == 0
