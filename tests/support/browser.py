"""What the tests in a real browser share. Importing it skips them where Playwright is missing."""

import pytest

playwright = pytest.importorskip("playwright.async_api")
expect = playwright.expect
expect.set_options(timeout=60_000)

PHONE = {"width": 375, "height": 740}


async def sign_in(page, url, login="maintainer"):
    """Open `url`, and sign in through the stand-in for GitHub."""
    await page.goto(url)
    await page.get_by_role("link", name="Sign in with GitHub").click()
    await page.get_by_label("Username").fill(login)
    await page.get_by_role("button", name="Authorize").click()
    await expect(page.get_by_role("button", name="Sign out")).to_be_visible()


async def sign_in_as_admin(page, harness, path="/"):
    await page.goto(harness.server.dashboard_url + path)
    await page.locator("[name=token]").fill(harness.environ["AUTODEV_ADMIN_TOKEN"])
    await page.locator("[name=token]").press("Enter")
    await expect(page.get_by_role("button", name="Sign out")).to_be_visible()
