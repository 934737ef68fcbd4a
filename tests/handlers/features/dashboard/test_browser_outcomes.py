"""In Chromium: pages say what became of a delivery or a job, and hold still while they are read."""

import subprocess

import pytest

from autodev.app import Router
from autodev.app.github.api import Unavailable
from autodev.app.testing.model import Gate, http_error
from autodev.handlers.pipeline.steps import plan as planning
from support.api import Api
from support.browser import PHONE, expect, sign_in, sign_in_as_admin
from support.dashboard import enable_sign_in
from support.git import make_repository
from support.world import CODER, FILES, PLANNER, done, plan, write

pytestmark = pytest.mark.needs_tools


async def fits(page):
    return await page.evaluate("document.documentElement.scrollWidth <= innerWidth")


async def test_two_people_run_a_delivery_now_while_github_is_down_and_it_runs_once(harness, page, other_page, audit):
    router, down, ran = harness.routers.setdefault("greeter", Router()), [True], []

    @router.on("issues.opened")
    async def greet(ctx):
        if down:
            raise Unavailable("GitHub answered 502.")
        ran.append(ctx.number)

    await enable_sign_in(harness)
    harness.github.create_repository().open_issue("Hello")
    await harness.settle()
    await sign_in(page, f"{harness.server.url}/deliveries?show=waiting")
    await expect(page.locator(".row")).to_contain_text(["Next attempt in"])
    await audit(page)
    await page.get_by_role("link", name="issues.opened").click()
    await expect(page.locator("#state")).to_have_text("Retrying")
    await audit(page)
    await other_page.route("**/live.js*", lambda route: route.abort())  # So that it still shows the button.
    await sign_in_as_admin(other_page, harness, page.url.removeprefix(harness.server.url))

    down.clear()
    await page.get_by_role("button", name="Run now").click()
    await expect(page.locator("#state")).to_have_text("Processed")
    await other_page.get_by_role("button", name="Run now").click()
    await expect(other_page.locator(".banner.bad")).to_contain_text("has been handled meanwhile")
    await harness.settle()
    assert ran == [1]


@pytest.mark.no_test_command
async def test_on_a_phone_an_ignored_delivery_is_found_and_a_dead_step_retried(world, page, audit, monkeypatch):
    async def broken(*_, **__):
        raise RuntimeError("no luck")

    await enable_sign_in(world.harness, AUTODEV_JOB_ATTEMPTS="1")
    world.labelled(config="aproval: plan")
    with monkeypatch.context() as patched:
        patched.setattr(planning, "run_role", broken)
        issue = world.labelled(name="shop", config="approval: plan")
        await world.settle()
    await page.set_viewport_size(PHONE)
    await sign_in(page, f"{world.harness.server.url}/deliveries")
    ignored = page.locator(".row", has_text="issues.labeled").filter(has_text="configuration is wrong")
    await expect(ignored.locator(".pill")).to_have_text("Ignored")
    await audit(page)
    assert await fits(page)

    await page.get_by_label("Search tasks").fill((await ignored.get_attribute("id")).removeprefix("delivery-")[:8])
    await page.keyboard.press("Enter")
    await expect(page.locator(".banner")).to_contain_text("It was ignored")
    await audit(page)
    await page.get_by_role("link", name="issues.labeled").click()
    await expect(page.locator("#reason")).to_contain_text("aproval")
    await audit(page)
    assert await fits(page)

    await page.goto(f"{world.harness.server.url}/dead-letters")
    await audit(page)
    await page.get_by_role("button", name="Retry the task").click()
    await expect(page.get_by_text("No dead letters")).to_be_visible()
    assert await world.state(issue) == "PAUSED"

    assert (await page.goto(f"{world.harness.server.url}/nowhere")).status == 404
    await expect(page.get_by_role("link", name="Go to the overview")).to_be_visible()
    await audit(page)


@pytest.mark.parametrize("ending", ["Tests still fail", "Failed"])
async def test_a_failed_job_leads_to_a_patch_that_its_command_applies(world, page, audit, tmp_path, ending):
    world.repository(files={"tests/check.sh": "grep -q four other.txt\n"})
    world.model.script(CODER, write("hello\n"), *[http_error(400)] * (ending == "Failed"), done())
    api = Api(world.harness)
    job = await api.stopped(await api.post("/api/cifix/jobs", repository="acme/project", task="Fix the greeting"))
    await sign_in_as_admin(page, world.harness, "/tasks")
    await expect(page.locator(".row .pill")).to_have_text(ending)
    await page.get_by_role("link", name="Fix the greeting").click()
    async with page.expect_download() as downloading:
        await page.get_by_role("link", name="Download the patch").click()
    download, clone = await downloading.value, tmp_path / "clone"
    assert download.suggested_filename.startswith(f"fix-the-greeting-{job['id'][:7]}")
    make_repository(clone, FILES)
    await download.save_as(clone / download.suggested_filename)
    subprocess.run(["sh", "-c", await page.locator("#result pre").text_content()], cwd=clone, check=True)
    assert (clone / "greeting.txt").read_text() == "hello\n"
    await audit(page)


@pytest.mark.no_test_command
async def test_a_job_with_a_pull_request_leads_to_its_branch(world, page):
    world.repository()
    api, fields = Api(world.harness), {"repository": "acme/project", "task": "Fix the greeting", "pull_request": True}
    job = await api.stopped(await api.post("/api/cifix/jobs", **fields))
    await sign_in_as_admin(page, world.harness, f"/tasks/{job['id']}")
    link = page.locator("#result").get_by_role("link", name=(branch := job["pull_request"]["branch"]))
    assert (await link.get_attribute("href")).endswith(f"/acme/project/tree/{branch}")


@pytest.mark.no_test_command
async def test_a_live_update_keeps_what_is_open_and_the_line_under_the_eye(world, page, audit):
    def lines(name, count):
        return "".join(f"{name} {number}\n\n" for number in range(count))

    world.model.script(PLANNER, plan(files=["a.txt", "m.txt", "z.txt"], complexity="S"))
    first, second = write(lines("m", 5), "m.txt") + write(lines("z", 60), "z.txt"), write(lines("a", 20), "a.txt")
    second += write(lines("above", 10) + lines("z", 60), "z.txt")
    world.model.script(CODER, first, one := Gate(), second, two := Gate(), done())
    issue = world.labelled()
    await one.reached.wait()
    await sign_in_as_admin(page, world.harness, f"/tasks/{(await world.task(issue)).id}/changes")
    await page.locator("summary", has_text="m.txt").click()
    line = page.get_by_text("z 30", exact=True)
    await line.evaluate("line => { line.scrollIntoView({block: 'center'}); getSelection().selectAllChildren(line) }")
    await page.evaluate("document.body.style.overflowAnchor = 'none'")  # Not every browser helps.
    height = (await line.bounding_box())["y"]

    for gate, shown in ((one, "a.txt"), (two, "fix: correct the greeting")):
        gate.release()
        await expect(page.get_by_text(shown)).to_be_attached()
        assert await page.locator(".file[open] summary code").all_text_contents() == ["a.txt", "z.txt"]
        assert (await line.bounding_box())["y"] == pytest.approx(height, abs=1)
        assert await page.evaluate("getSelection().toString()") == "z 30"
    await expect(page.locator("summary", has_text="m.txt")).to_be_focused()
    await audit(page)
