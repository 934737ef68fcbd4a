"""The steps of the set-up on the overview, and in the API."""

import asyncio

import pytest

from autodev.app.framework.diagnosis import Diagnosis
from autodev.app.web import setup_steps
from autodev.handlers.features.dashboard import setup_checks
from autodev.handlers.pipeline.spending import SPENT
from support.dashboard import enable_sign_in, redeliver_before_answering


async def checked(admin):
    """The steps that do not hold, each with its cures and links."""
    token = {"Authorization": f"Bearer {admin.harness.environ['AUTODEV_ADMIN_TOKEN']}"}
    steps = await (await admin.send("POST", "/api/setup/check", headers=token)).json()
    return {
        step["title"]: " ".join(f"{each['cure']} {each['link']}" for each in step["findings"] if each["cure"])
        for step in steps
        if step["state"] not in ("holds", "untried")
    }


@pytest.mark.settings(ANTHROPIC_API_KEY="", AUTODEV_SANDBOX="none")
async def test_a_newcomer_is_led_and_a_maintainer_is_only_told(world, visitor):
    github, admin, maintainer = world.github, visitor(), visitor()
    await enable_sign_in(world.harness)
    steps = await checked(admin)
    assert list(steps) == ["Installation", "Model key"]
    assert steps["Installation"].endswith("/installations/new") and "ANTHROPIC_API_KEY" in steps["Model key"]
    asked = len(github.requests)
    overview = (await admin.sign_in(None)).says
    assert ("2 to do" in overview, "Label an issue" in overview, len(github.requests)) == (True, False, asked)
    states = {step["title"]: step["state"] for step in await (await admin.get("/api/setup")).json()}
    assert (states["App"], states["Webhook"], states["Model credit"]) == ("holds", "untried", "untried")
    assert "Nothing to plot" in overview  # The service's own events are no deliveries to plot.

    github.create_repository("theirs", owner="stranger").installation.suspend()
    assert "AUTODEV_ALLOWED_REPOS" in (await checked(admin))["Installation"]
    github.create_repository("shop")
    assert "Still to do: Model key." in (await admin.submit("/", "/setup/check")).says

    overview = (await maintainer.sign_in()).says
    assert ("needs attention: Model key." in overview, "ANTHROPIC" in overview) == (True, False)
    assert not any(step["findings"] for step in await (await maintainer.get("/api/setup")).json())
    assert (await maintainer.send("POST", "/setup/check", data={"csrf": await maintainer.csrf()})).status == 403


@pytest.mark.faults
async def test_each_thing_that_breaks_is_named_until_it_is_mended(world, visitor):
    github, admin, repo = world.github, visitor(), world.repository()
    redeliver_before_answering(github)
    assert await checked(admin) == {}
    overview = (await admin.sign_in(None)).says
    assert ("Label an issue" in overview, "Check again" in overview) == (True, False)
    secret, github.webhook_secret = github.webhook_secret, "another"
    repo.open_issue("Hello")
    await world.settle()
    assert "webhook secret differs" in (await checked(admin))["Webhook"]
    github.webhook_secret = secret  # With no new event to show it.
    assert await checked(admin) == {}
    await world.settle()

    github.permissions["contents"] = "read"
    assert (await checked(admin))["App"].endswith("/organizations/acme/settings/apps/autodev/permissions")
    github.permissions["contents"] = "write"
    await world.harness.service.storage(SPENT).put("anthropic", 1)
    assert "Add credit" in (await checked(admin))["Model credit"]
    await world.harness.service.storage(SPENT).delete("anthropic")

    github.exhaust_rate_limit()
    assert await checked(admin) == {}
    github.down = True
    steps = await checked(admin)
    assert ("If GitHub is down" in steps["App"], steps["Installation"], steps["Webhook"]) == (True, "", "")


@pytest.mark.faults
async def test_a_slow_github_holds_up_no_page_and_is_asked_once(world, visitor, monkeypatch):
    monkeypatch.setattr(setup_steps, "FIRST_SECONDS", 0)
    admin, asked, reached, answer = visitor(), [], asyncio.Event(), asyncio.Event()

    async def slow(exchange):
        if exchange.path == "/app":
            asked.append(exchange)
            reached.set()
            await answer.wait()

    world.github.before.append(slow)
    await admin.sign_in(None)
    await reached.wait()
    overviews = [await admin.reads("/") for _ in range(3)]
    assert all("Checking the set-up" in each and "Label an issue" not in each for each in overviews)
    assert len(asked) == 1
    answer.set()
    assert list(await checked(admin)) == ["Installation"]


@pytest.mark.settings(AUTODEV_SANDBOX="none")
async def test_looking_does_not_keep_paying_for_a_check_of_the_key_and_a_pause_leaves_it_out(
    world, visitor, monkeypatch
):
    admin, asked = visitor(), []

    async def one_is_refused(_variables):
        asked.append(True)
        return [Diagnosis("model a", "answers"), Diagnosis("model b", "cannot be used", "Choose another.")]

    monkeypatch.setattr(setup_checks, "diagnose_models", one_is_refused)
    world.repository()
    assert list(await checked(admin)) == ["Model key"]
    world.clock.advance(setup_steps.FAULT_SECONDS)
    await admin.sign_in(None)
    await admin.submit("/", "/pause?next=%2F")
    assert ("Left out: Model key." in (await admin.submit("/", "/setup/check")).says, len(asked)) == (True, 1)
