"""Browser QA, with Chromium and the app together in the real sandbox."""

import pytest

from autodev.app.testing.model import call, finish
from autodev.handlers.features.roles.data import RolesData
from support.programs import need
from support.roles import ADDING, BUGGY_PAGE, QA, WEB_CONFIG, WORKING_PAGE, scenario
from support.world import CODER, PLANNER, done, plan, write

pytestmark = [pytest.mark.needs_tools, pytest.mark.timeout(600)]  # One test starts Chromium thirteen times.


@pytest.fixture(autouse=True)
def chromium():
    need("chromium", "chromium")


async def test_a_planted_bug_is_found_reported_and_sent_back_until_it_is_gone(world):
    world.model.script(PLANNER, plan(files=["index.html"]))
    world.model.script(CODER, write(BUGGY_PAGE, "index.html"), done())
    world.model.script(CODER, write(WORKING_PAGE.replace("Cart", "Your cart"), "index.html"), done())
    heading = scenario("No heading", "expect(page.get_by_role('heading')).to_be_visible()")
    clumsy = scenario("A wrong locator", "page.get_by_text('Remove').click(timeout=100)")
    world.model.script(
        QA,
        call("browse", code=ADDING["code"]),
        finish(tried="The cart.", tests=[heading] * 6),
        finish(tried="The cart.", tests=[ADDING, heading, clumsy]),
    )
    issue, pull = await world.handed_over(files={"index.html": WORKING_PAGE}, config=WEB_CONFIG)

    first, second, _ = world.asked(QA)
    assert 'button "Add"' in first.opening
    assert "Actual value: 01" in second.latest
    assert "Actual value: 01" in world.conversations(CODER)[1].opening
    [report] = [said for said in world.said(pull) if "browser QA on" in said]
    for part in ("1. Click Add", "**Expected:** 1", "Actual value: 01", "major", "3 of 3 runs", "the count is now 01"):
        assert part in report
    assert "Passed: 1 test." in report and "TimeoutError" in report
    assert f"no longer reproduces on {pull.head_sha[:7]}" in report
    [fault] = (await world.data(issue)).feature(RolesData).examinations["qa"].faults
    screenshot = await world.harness.service.storage((await world.task(issue)).id).blob(fault.screenshot)
    assert screenshot.startswith(b"\x89PNG") and len(screenshot) > 2000


async def test_a_bug_that_the_base_has_too_becomes_an_issue(world):
    repo = world.repository(files={"index.html": BUGGY_PAGE}, config=WEB_CONFIG + "setup: touch installed\n")
    repo.push("topic", {"index.html": BUGGY_PAGE.replace("Cart", "Basket")})
    world.model.script(QA, finish(tried="The cart.", tests=[ADDING]))

    said = await world.command(repo.open_pull("topic"), "/autodev qa")
    [filed] = repo.issues
    assert f"this change is not the cause: see #{filed.number}" in said
    assert filed.title == ADDING["title"] and "Actual value: 01" in filed.body


async def test_an_app_that_does_not_start_costs_nothing_and_says_why(world):
    repo = world.repository()
    repo.push("topic", {"other.txt": ""})
    pull = repo.open_pull("topic")
    assert "Set `app_command` and `app_port`" in await world.command(pull, "/autodev qa")

    repo.push("main", {".github/autodev.yml": "app_command: python3 server.py\n"})
    said = await world.command(pull, "/autodev qa")
    assert "ended with status 2" in said and "can't open file" in said
    assert world.model.requests == []
