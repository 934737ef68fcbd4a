"""Stopping and understanding spend, in Chromium."""

import csv

import pytest

from autodev.app.testing.model import Gate
from support.browser import PHONE, expect, sign_in, sign_in_as_admin
from support.dashboard import enable_sign_in
from support.world import CODER, done, write

pytestmark = [pytest.mark.needs_tools, pytest.mark.no_test_command]


async def test_a_writer_stops_a_running_task_and_the_admin_overrules_them(world, page, other_page, audit):
    await enable_sign_in(world.harness)
    repo, admin = world.repository(), other_page
    world.repository("other")
    world.model.script(CODER, gate := Gate(), write("hello\n"), done())
    issue = world.labelled(repo)
    await gate.reached.wait()
    here = f"/tasks/{(await world.task(issue)).id}"
    await page.set_viewport_size(PHONE)
    await sign_in(page, world.harness.server.url)
    await sign_in_as_admin(admin, world.harness, here)
    await expect(admin.locator("#state")).to_have_text("Coding")

    await page.get_by_text("Pause a repository").click()
    await page.get_by_label("Repository to pause").select_option("acme/project")
    await audit(page)
    await page.get_by_role("button", name="Pause", exact=True).click()
    await expect(page.locator(".row .pill")).to_have_text("Paused")
    await expect(admin.locator("#state")).to_have_text("Paused")  # With no reload.
    await expect(admin.locator(".icon.busy")).to_have_count(0)
    asked = len(world.model.requests)
    gate.release()
    await world.settle()
    assert len(world.model.requests) == asked
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    await audit(page)
    await audit(admin)

    await page.goto(f"{world.harness.server.url}/jobs/new")  # A form does not update, so its Resume goes stale.
    await admin.goto(f"{world.harness.server.url}/?repository=acme/project")
    await admin.get_by_role("button", name="Make the pause the admin's").click()
    await expect(admin.locator("#pauses")).to_contain_text("by the admin")
    await page.get_by_role("button", name="Resume").click()
    await expect(page.locator(".banner.bad")).to_contain_text("only they can resume it")
    await expect(page.get_by_role("button", name="Resume")).to_have_count(0)

    await admin.get_by_role("button", name="Resume").click()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    await expect(admin.locator("#pauses")).to_have_count(0)


async def test_each_plot_has_its_table_and_its_csv(world, page, audit):
    await enable_sign_in(world.harness)
    repo = world.repository()
    await sign_in(page, f"{world.harness.server.url}/spending")
    await expect(page.get_by_text("Nothing was spent")).to_be_visible()
    await audit(page)
    issue, pull = await world.handed_over(repo)
    pull.merge()
    await world.settle()

    await page.get_by_label("Period").select_option("week")
    await page.get_by_role("button", name="Show").click()
    for plot in await page.locator(".chart").all():
        await plot.get_by_text("Table").click()
        await expect(plot.get_by_role("columnheader", name="acme/project")).to_be_visible()
    await audit(page)
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Cost per merge as CSV").click()
    [row] = csv.DictReader((await (await download.value).path()).read_text().splitlines())
    assert ("week" in row, row["repository"], row["merged"]) == (True, "acme/project", "1")
    assert float(row["cost_per_merge_usd"]) == pytest.approx(await world.spent(issue), abs=1e-6)

    await page.set_viewport_size(PHONE)
    await page.get_by_role("link", name="acme/project").click()
    await expect(page.get_by_role("heading", name="Totals by model")).to_be_visible()
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
