"""The list of repositories and the page of one, with a plain client and in Chromium."""

import asyncio
import math

import pytest

from autodev.app.core.task import Reason, State
from autodev.app.framework import readings
from autodev.app.store import kill_switch
from autodev.app.testing.model import Gate
from support.browser import PHONE, expect, sign_in, sign_in_as_admin
from support.dashboard import enable_sign_in
from support.features import needs_feature
from support.world import CODER, FILES, done, write

pytestmark = [needs_feature("repositories"), needs_feature("backtest")]

MARKUP = "<img src=x onerror=alert(1)>"
WORKFLOW = "on: push\npermissions: {}\njobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n"
WORKFLOW += "      - run: npm test\n        env: {TOKEN: '${{ secrets.NPM_TOKEN }}'}\n"


async def looks_right(page, audit):
    await audit(page)
    size = page.viewport_size
    await page.set_viewport_size(PHONE)
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    await page.set_viewport_size(size)


async def test_a_person_sees_and_touches_only_their_own_repositories(world, visitor):
    await enable_sign_in(world.harness)
    world.repository(config="max_files: many")
    world.repository("guarded", config="allowed_teams: [core]")
    vault = world.repository("vault")
    vault.roles |= {"maintainer": "read"}
    issue = vault.open_issue("Rotate the keys")
    await (person := visitor()).sign_in()
    listed = await person.reads("/repositories")
    assert ("acme/project" in listed, "vault" in listed) == (True, False)
    assert "`max_files` cannot be 'many'" in await person.reads("/repositories/acme/project")
    for path in ("/repositories/acme/vault", f"/api/repositories/{vault.id}"):
        assert (await person.get(path)).status == 404
    forms = {"issues": {"number": issue.number}, "backtests": {"usd": 5}, "trials": {}, "configuration": {}}
    signed = {"csrf": await person.csrf()}
    for name, status in (("vault", 404), ("guarded", 403)):
        for path, fields in forms.items():
            sent = await person.send("POST", f"/repositories/acme/{name}/{path}", data=fields | signed)
            assert sent.status == status, (name, path)


@pytest.mark.needs_tools
async def test_two_newcomers_configure_a_repository_and_start_its_issue_once(world, page, new_page, audit):
    other_page = await new_page(java_script_enabled=False)  # So it stays as it was read.
    await enable_sign_in(world.harness)
    files = {".github/workflows/ci.yml": WORKFLOW, "package.json": '{"scripts": {"test": "node --test"}}'}
    repo, url = world.github.create_repository("project", FILES | files), world.harness.server.url
    repo.roles["colleague"] = "write"
    issue = repo.open_issue(MARKUP, "It says helo.")
    await world.harness.service.database.write(kill_switch.pause, None, 0)  # No worker takes the task up.
    for each, login in ((page, "maintainer"), (other_page, "colleague")):
        await sign_in(each, url, login)
        await each.get_by_role("link", name="Repositories").click()
        await each.get_by_role("link", name="acme/project").click()
        await each.locator("summary", has_text=MARKUP).click()
    await expect(page.locator("#ci-and-secrets")).to_contain_text("ci_secrets: [NPM_TOKEN]")
    await expect(page.locator("#tests")).to_contain_text("npm test from .github/workflows/ci.yml")
    await expect(page.locator("main img")).to_have_count(0)
    await page.get_by_text("Limits and defaults").click()
    await looks_right(page, audit)

    for each, said in ((page, "AutoDev has taken on #1."), (other_page, "AutoDev is already on #1")):
        await each.get_by_role("button", name="Start #1").click()
        await expect(each.get_by_text(said)).to_be_visible()
    task = await world.task(issue)
    await world.harness.service.tasks.end(task, State.CANCELLED, Reason("test", "Enough."))
    await world.harness.service.database.write(kill_switch.resume, kill_switch.EVERYTHING, 0)

    await page.goto(f"{url}/repositories/acme/project")
    for each, said in ((page, "has the starting configuration"), (other_page, "was offered already")):
        await each.get_by_role("button", name="Open a pull request").click()
        await expect(each.get_by_text(said)).to_be_visible()
        await expect(each.get_by_role("link", name="with a starting configuration, is open")).to_be_visible()
    assert len(repo.pulls) == 1


@pytest.mark.needs_tools
async def test_a_trial_and_a_backtest_show_their_results(world, page, audit):
    repo = world.repository(ci=False)
    repo.push("main", {"greeting.txt": "hello\n", "tests/check.sh": "grep -q hello greeting.txt\n"}, "Greet well")
    world.model.script(CODER, gate := Gate(), write("hello\n"), done())
    await sign_in_as_admin(page, world.harness, "/repositories/acme/project")
    await page.get_by_role("button", name="Try the tests now").click()
    await expect(page.locator("#state")).to_have_text("Completed")
    await page.get_by_role("link", name="acme/project").click()
    await expect(page.locator("#tests")).to_contain_text("The test command passes")

    await page.get_by_label("Budget in dollars").fill("a lot")
    await page.get_by_role("button", name="Run a back-test").click()
    await expect(page.get_by_role("alert")).to_contain_text("The budget must be an amount in dollars")
    await page.get_by_label("Budget in dollars").fill("$8")
    await page.get_by_role("button", name="Send again").click()
    await gate.reached.wait()
    await expect(page.locator("#results")).to_contain_text("Under way")
    gate.release()
    await expect(page.locator("#results")).to_contain_text("Solved 1 of 1 graded.")
    await looks_right(page, audit)
    await page.get_by_role("link", name="Greet well").click()
    await looks_right(page, audit)
    await page.get_by_role("link", name="acme/project").click()
    await expect(page.locator("#back-test")).to_contain_text("of $8.00 spent")
    await looks_right(page, audit)


@pytest.mark.needs_tools
async def test_the_pages_say_when_github_is_slow_or_down_and_fill_in_later(world, page, audit, monkeypatch):
    monkeypatch.setattr(readings, "PATIENCE_SECONDS", 1)
    world.repository().open_issue("Fix the greeting")
    await sign_in_as_admin(page, world.harness, "/repositories")
    answering = asyncio.Event()
    world.github.before.append(lambda _: answering.wait())
    await page.get_by_role("link", name="acme/project").click()
    await expect(page.locator("#github-trouble")).to_contain_text("GitHub is slow to answer")
    await expect(page.locator("#figures")).to_contain_text("Merge rate")
    await looks_right(page, audit)
    answering.set()
    await page.locator("summary", has_text="Fix the greeting").click()  # It appears with no reload.
    await expect(page.locator("#github-trouble")).to_have_count(0)

    outage = world.github.fail("*", "", times=math.inf)
    await page.get_by_role("button", name="Start #1").click()
    await expect(page.get_by_role("alert")).to_contain_text("Nothing was changed")
    world.clock.advance(120)
    for path in ("/repositories", "/repositories/acme/project"):
        await page.goto(world.harness.server.url + path)
        await expect(page.locator("#github-trouble")).to_contain_text("GitHub is down")
        await expect(page.locator("#github-trouble")).to_contain_text("was read 2 minutes ago")
        await looks_right(page, audit)
    outage.clear()
    world.clock.advance(readings.FRESH_SECONDS)
    await expect(page.locator("#github-trouble")).to_have_count(0)
