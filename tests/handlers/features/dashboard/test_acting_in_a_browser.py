"""Answering, approving and cancelling in Chromium: two people at once, with workers busy and GitHub down or slow."""

import pytest

from autodev.app.testing.model import Gate
from support.browser import PHONE, expect, sign_in, sign_in_as_admin
from support.busy import all_workers_busy
from support.dashboard import enable_sign_in
from support.features import needs_feature
from support.world import PLANNER, plan

pytestmark = [pytest.mark.needs_tools, pytest.mark.no_test_command]

FIRST, SECOND = "Keep the old file?", "May I delete the customer table?"


async def paused(world, *questions, **settings):
    await enable_sign_in(world.harness, AUTODEV_CONCURRENCY="1", **settings)
    for question in questions:
        world.model.script(PLANNER, plan(question=question), about="Fix the greeting")
    issue = world.labelled(config="approval: plan")
    issue.repo.set_role("ann", "write")
    await world.until(issue, "PAUSED")
    return issue, f"{world.harness.server.url}/tasks/{(await world.task(issue)).id}"


async def fill(page, box, text):
    await page.locator("summary", has_text=box).click()
    await page.locator(".menu[open]").get_by_role("textbox").fill(text)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def without_updates(page):
    """So that the page stays as stale as one in a tab that was not looked at."""
    await page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")


async def test_a_queued_answer_shows_to_all_and_a_draft_stays_with_its_question(world, page, other_page, audit):
    issue, url = await paused(world, FIRST, SECOND)
    await sign_in(page, url)
    await sign_in(other_page, url, "ann")
    await fill(other_page, "Answer", "Yes, of course")
    async with all_workers_busy(world, issue.repo):
        await fill(page, "Answer", "No <b>way</b>")
        await button(page, "Answer").click()
        for each in (page, other_page):
            await expect(each.locator("#queued")).to_contain_text("Answered by maintainer")
            await expect(each.locator("summary", has_text="Answer")).to_have_count(0)
        await expect(page.locator("[data-draft]")).to_have_count(0)
        await expect(other_page.get_by_label("This was not sent")).to_have_value("Yes, of course")
        await audit(other_page)
        await page.goto(f"{world.harness.server.url}/tasks")
        await expect(page.get_by_text("Reply queued")).to_be_visible()

    await other_page.reload()
    await other_page.locator("summary", has_text="Answer").click()
    await expect(other_page.get_by_label("Your answer")).to_have_value("")
    await expect(other_page.get_by_label("Your answer")).to_have_accessible_description(SECOND)
    await button(other_page, "Discard").click()
    await other_page.reload()
    await expect(other_page.locator("[data-draft]")).to_have_count(0)
    await page.goto(f"{url}/timeline")
    await expect(page.locator("blockquote")).to_have_text([FIRST, "No <b>way</b>"])
    await audit(page)


async def test_when_approve_and_reject_cross_the_loser_is_told_and_keeps_their_words(world, page, other_page, audit):
    issue, url = await paused(world)
    await sign_in(page, url)
    await sign_in(other_page, url, "ann")
    await without_updates(other_page)
    await fill(other_page, "Reject", "Not like that")
    async with all_workers_busy(world, issue.repo):
        await button(page, "Approve").click()
        await expect(page.locator(".notice .good")).to_have_text("Approved.")
        await button(other_page, "Reject").click()
        await expect(other_page.get_by_role("alert")).to_contain_text("Approved by maintainer: plan. Nothing was")
        await expect(other_page.get_by_label("What you wrote")).to_have_value("Not like that")
        await expect(button(other_page, "Send again")).to_have_count(0)
        await audit(other_page)
    assert [(each.by, each.approved) for each in (await world.data(issue)).governance.rulings] == [("maintainer", True)]


async def test_on_a_phone_the_question_stays_in_sight_boxes_close_and_ending_asks_first(world, new_page, audit):
    issue, url = await paused(world, f"{FIRST} {'It is read by the nightly export, and by nothing else. ' * 12}")
    await sign_in(page := await new_page(viewport=PHONE), url)
    await fill(page, "Answer", "Half a thought")
    await audit(page)
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    await page.set_viewport_size(PHONE | {"height": 360})  # What a keyboard leaves.
    await page.get_by_label("Your answer").evaluate("box => box.scrollIntoView(false)")
    await expect(page.locator(".menu[open] .about")).to_be_in_viewport(ratio=1)
    await expect(page.locator("summary", has_text="Cancel")).to_be_hidden()
    await page.get_by_role("link", name="Close").click()
    await expect(page.get_by_label("Your answer")).to_be_hidden()
    await page.reload()
    await expect(page.get_by_label("Your answer")).to_have_value("Half a thought")
    await page.keyboard.press("Escape")

    await page.locator("summary", has_text="Cancel").click()
    await audit(page)
    await page.get_by_role("link", name="Keep it going").click()
    assert await world.state(issue) == "PAUSED"
    await page.locator("summary", has_text="Cancel").click()
    await button(page, "End the task").click()
    await expect(page.locator("#state")).to_have_text("Cancelled")
    await expect(page.get_by_label("This was not sent")).to_have_value("Half a thought")


async def test_words_outlast_an_outage_and_a_sign_in_and_a_slow_answer_counts_once(world, page, audit):
    issue, url = await paused(world)
    await sign_in(page, url)
    await without_updates(page)
    await fill(page, "Reject", "Say howdy")
    world.github.down = True
    await button(page, "Reject").click()
    await expect(page.get_by_role("alert")).to_contain_text("Nothing was changed.")
    await audit(page)
    world.github.down = False
    await page.get_by_label("What you wrote").fill("Say howdy, please")
    world.clock.advance(8 * 3600 + 1)
    await button(page, "Send again").click()
    await expect(page.get_by_role("alert")).to_contain_text("Your session has ended")
    await page.get_by_role("link", name="Sign in again").click()
    await page.get_by_role("link", name="Sign in with GitHub").click()
    await button(page, "Authorize").click()
    await expect(page.get_by_label("What should be different?")).to_have_value("Say howdy, please")

    await world.settle()
    slow = Gate()

    async def dawdle(exchange):
        if exchange.path == "/user":
            slow.reached.set()
            await slow.released.wait()

    world.github.before.append(dawdle)
    shown = await page.evaluate(
        "() => { document.querySelector('.menu[open] form').requestSubmit(); return !sending.hidden }"
    )
    await slow.reached.wait()
    slow.release()
    await expect(page.locator(".notice .good")).to_have_text("Rejected.")
    await expect(page.locator("[data-draft]")).to_have_count(0)
    await world.settle()
    assert (shown, [each.reason for each in (await world.data(issue)).governance.rulings]) == (
        True,
        ["Say howdy, please"],
    )


async def test_without_scripts_a_budget_is_corrected_and_sent_after_a_sign_in(world, new_page):
    _, url = await paused(world, AUTODEV_MAX_AGENT_USD="0.01")
    context = await (await new_page()).context.browser.new_context(java_script_enabled=False)
    await sign_in(page := await context.new_page(), url)
    await fill(page, "Raise the budget", "ten")
    await button(page, "Raise the budget").click()
    await expect(page.get_by_role("alert")).to_contain_text("The budget must be an amount in dollars")
    await page.get_by_label("Budget in dollars").fill("$10")
    await context.clear_cookies()
    await button(page, "Send again").click()
    await sign_in(await context.new_page(), url)
    await button(page, "Send again").click()
    await expect(page.get_by_role("alert")).to_contain_text("present session")
    await button(page, "Send again").click()
    await expect(page.locator(".notice .good")).to_have_text("The budget is set.")
    await page.get_by_role("link", name="Timeline").click()
    await expect(page.get_by_text("Budget set to $10.00 by maintainer").last).to_be_visible()


@needs_feature("jobs")
async def test_the_form_for_a_job_keeps_its_text_through_a_wrong_field_and_a_rate_limit(world, page, audit):
    world.repository()
    await sign_in_as_admin(page, world.harness, "/jobs/new")
    await page.get_by_label("Repository", exact=True).fill("acme/project")
    await page.get_by_label("Task", exact=True).fill("Fix the greeting")
    world.github.limits.exhaust(50)
    for commit, said in (
        ("main", "The commit must be a commit's hash"),
        ("", "Nothing was changed. Try again"),
    ):
        await page.locator("[name=commit]").fill(commit)
        await button(page, "Start the job").click()
        await expect(page.get_by_role("alert")).to_contain_text(said)
        await expect(page.locator("[name=task]")).to_have_value("Fix the greeting")
    await audit(page)
    world.clock.advance(60)
    await button(page, "Start the job").click()
    await expect(page.locator("#state")).to_be_visible()
    await page.get_by_role("link", name="New job").click()
    await expect(page.locator("[name=task]")).to_have_value("")
