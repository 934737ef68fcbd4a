import os
from pathlib import Path

import pytest

from support.dashboard import Visitor
from support.programs import missing, need

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
AXE = CACHE / "autodev-ci/axe-core/node_modules/axe-core/axe.min.js"
SERIOUS_VIOLATIONS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(rule => ["serious", "critical"].includes(rule.impact))
    .flatMap(rule => rule.nodes.map(node => `${rule.id} at ${node.target}: ${node.failureSummary}`))"""


@pytest.fixture
async def visitor(harness):
    """Makes visitors, each with cookies of its own."""
    made = []
    yield lambda: made.append(Visitor(harness)) or made[-1]
    for each in made:
        await each.client.close()


@pytest.fixture
async def new_page():
    """Opens pages in Chromium, each with cookies of its own. The options are those of Playwright's `new_page`.

    A script's error, a breach of the security policy or a request to another host fails the test.
    """
    playwright, faults = pytest.importorskip("playwright.async_api"), []

    async def open_page(**options):
        page = await browser.new_page(**options)
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        return page

    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=need("chromium"))
        yield open_page
        await browser.close()
    assert faults == []


@pytest.fixture
async def page(new_page):
    return await new_page()


@pytest.fixture
async def other_page(new_page):
    """A second person's page."""
    return await new_page()


@pytest.fixture
def audit():
    """`await audit(page)` fails if axe-core finds a serious violation on the page as it stands, light or dark."""
    if not AXE.exists():
        missing(f"axe-core is not at {AXE}: .ci/run installs it")

    async def check(page):
        if not await page.evaluate("'axe' in window"):
            await page.evaluate(AXE.read_text())
        for scheme in ("dark", "light"):
            await page.emulate_media(color_scheme=scheme)
            found = await page.evaluate(SERIOUS_VIOLATIONS)
            assert not found, f"{page.url}, {scheme}:\n" + "\n".join(found)

    return check
