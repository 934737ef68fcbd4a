"""Polling GitHub's delivery log, as a service with no public address does."""

import dataclasses
import math

import pytest

from autodev.app import Router
from autodev.app.framework.router import OnlyIf
from autodev.app.ops.catch_up import OVERLAP_SECONDS, SWEEP_SECONDS

POLL = 15


class Polled:
    def __init__(self, harness):
        self.harness, self.github, self.heard = harness, harness.github, []
        self.log = harness.github.webhooks.deliveries
        self.repo = harness.github.create_repository()

    def chatter(self, count):
        """Events that no handler wants."""
        for _ in range(count):
            self.github.webhooks.send("status", {})

    async def poll(self, seconds=POLL):
        for _ in range(seconds // POLL):
            await self.harness.wait(POLL)

    def asked(self, path):
        return sum(request.matches("GET", f"/app/hook/deliveries{path}$") for request in self.github.requests)


@pytest.fixture
async def polled(harness, migrated):
    router, polled = Router(), Polled(harness)

    @router.on("issues.opened")
    async def opened(ctx):
        polled.heard.append(ctx.payload["issue"]["title"])

    @router.on("issues.labeled")
    async def labelled(ctx):
        polled.heard.append(ctx.payload["label"]["name"])

    router.supply(OnlyIf(labelled, lambda delivery: delivery.payload["label"]["name"] == "wanted"))
    harness.routers["test"] = router
    harness.github.webhooks.drop()
    await harness.start(AUTODEV_CATCH_UP_SECONDS=str(POLL))
    harness.github.requests.clear()
    return polled


async def test_the_cost_follows_new_deliveries_and_not_how_often_it_polls(polled):
    polls, each = 42, 20
    for number in range(polls):
        polled.chatter(each - 2)
        polled.repo.open_issue(str(number)).label("other")
        await polled.poll()
    assert polled.heard == [str(number) for number in range(polls)]
    assert polled.asked(r"/\d+") == 2 * polls
    assert polled.asked("") <= polls + 3 * math.ceil(polls * each / 100)


async def test_of_all_that_it_reads_only_the_newest_page_is_kept_in_memory(polled):
    polled.repo.open_issue("One")
    polled.chatter(250)
    await polled.poll(SWEEP_SECONDS)
    kept = [url.rpartition("/app")[2] for _, url, _ in polled.harness.service.github.transport.seen if "/hook/" in url]
    assert (polled.heard, kept) == (["One"], ["/hook/deliveries?per_page=100"])


async def test_a_quiet_log_costs_one_request_a_poll_across_a_restart(polled):
    polled.chatter(250)
    polled.repo.open_issue("One").label("other")
    await polled.poll()
    polled.github.requests.clear()
    await polled.harness.start()
    await polled.poll(4 * POLL)
    assert (polled.heard, polled.asked(r"/\d+"), polled.asked("")) == (["One"], 0, 5)


@pytest.mark.faults
@pytest.mark.parametrize(("below", "within"), [(50, POLL), (250, SWEEP_SECONDS)])
async def test_an_entry_that_reaches_the_log_late_below_newer_ones_is_found(polled, below, within):
    polled.repo.open_issue("Late")
    late, place = polled.log.pop(), len(polled.log)
    polled.chatter(below)
    await polled.harness.wait(OVERLAP_SECONDS - 2 * POLL)
    await polled.poll()
    polled.log.insert(place, late)
    await polled.harness.start()
    await polled.poll(within)
    assert polled.heard == ["Late"]


@pytest.mark.faults
async def test_an_old_entry_among_new_ones_hides_none_of_them(polled):
    polled.repo.open_issue("Below")
    polled.chatter(200)
    polled.log[-100] = dataclasses.replace(polled.log[-100], at=polled.log[-100].at - 3600)
    await polled.poll()
    await polled.harness.wait(SWEEP_SECONDS)
    assert polled.heard == ["Below"]


@pytest.mark.faults
async def test_an_entry_that_cannot_be_fetched_is_tried_ever_more_seldom_and_holds_up_no_other(polled):
    polled.repo.open_issue("Stuck")
    stuck = f"/{polled.log[-1].id}"
    fault = polled.github.fail("GET", stuck, 404, times=math.inf)
    polled.repo.open_issue("Next")
    await polled.poll(600)
    assert (polled.heard, polled.asked(stuck) <= 8) == (["Next"], True)
    fault.clear()
    await polled.harness.start()
    await polled.harness.wait(600)
    assert polled.heard == ["Next", "Stuck"]


@pytest.mark.faults
async def test_a_backlog_that_meets_a_rate_limit_is_fetched_once_and_tokens_are_still_minted(polled):
    polled.github.limits.points_per_minute = 10
    issue = polled.repo.open_issue("First")
    issue.label(*(f"other {number}" for number in range(25)), "wanted")
    await polled.poll()
    assert [each for each in polled.github.requests if each.matches("GET", "/app/hook/")][-1].status == 403
    assert await polled.harness.service.github.repositories(polled.repo.installation.id)
    await polled.poll(180)
    assert (polled.heard, polled.asked(r"/\d+")) == (["First", "wanted"], 27 + 2)
