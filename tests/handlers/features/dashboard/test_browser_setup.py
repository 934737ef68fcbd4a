"""A newcomer's way through the set-up, in Chromium."""

import pytest

from autodev.app.web.setup_steps import FAULT_SECONDS
from support.browser import PHONE, expect, sign_in, sign_in_as_admin
from support.dashboard import enable_sign_in, redeliver_before_answering
from support.forking import fork

pytestmark = pytest.mark.needs_tools


async def fits_a_phone(page):
    return await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


async def test_the_page_that_registers_the_app_fits_a_phone(harness, new_page, audit, tmp_path):
    page, options = await new_page(viewport=PHONE, is_mobile=True), ["--github-url", harness.github.api_url]
    process = await fork("setup", "--no-browser", "--url", f"https://{'long' * 15}.example", *options, cwd=tmp_path)
    await process.stderr.readline()
    await page.goto((await process.stderr.readline()).decode().strip())
    assert await fits_a_phone(page)
    await audit(page)
    await page.get_by_role("button", name="Register the App on GitHub").click()
    assert await process.wait() == 0


@pytest.mark.settings(ANTHROPIC_API_KEY="")
async def test_the_steps_lead_a_newcomer_go_and_come_back(world, page, other_page, audit):
    github, harness, steps = world.github, world.harness, page.locator("#setup")
    redeliver_before_answering(github)
    await sign_in_as_admin(page, harness)
    await expect(steps).to_contain_text("2 to do")
    await expect(page.get_by_text("Label an issue")).to_have_count(0)
    installing = f"{github.url}/github-apps/autodev/installations/new"
    await expect(steps.get_by_role("link", name="Go to GitHub")).to_have_attribute("href", installing)
    await audit(page)
    await page.set_viewport_size(PHONE)
    assert await fits_a_phone(page)

    repo = world.repository()
    world.clock.advance(FAULT_SECONDS)
    await expect(steps).to_contain_text("1 to do")  # With no reload.
    await enable_sign_in(harness, ANTHROPIC_API_KEY="a new key")
    await page.goto(harness.server.url)
    await expect(page.get_by_text("Label an issue")).to_be_visible()
    await expect(steps).to_have_count(0)

    secret, github.webhook_secret = github.webhook_secret, "another"
    repo.open_issue("Hello")
    await world.wait(60)
    await sign_in(other_page, harness.server.url)
    await expect(steps).to_contain_text("webhook secret differs")
    await expect(other_page.locator("#setup-notice")).to_contain_text("needs attention: Webhook.")
    await audit(other_page)

    github.down = True
    await page.get_by_role("button", name="Check again").click()
    await expect(steps).to_contain_text("If GitHub is down")
    await audit(page)
    github.down, github.webhook_secret = False, secret
    await page.get_by_role("button", name="Check again").click()
    await expect(page.get_by_text("nothing is left to set up")).to_be_visible()
    await expect(steps).to_have_count(0)
