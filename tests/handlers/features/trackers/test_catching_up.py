"""What a lost webhook would have said is read from the tracker, and handled once."""

import pytest

from autodev.app.core.errors import Refused
from autodev.app.core.task import ERROR, Reason
from autodev.handlers.features.trackers.catch_up import not_superseded
from autodev.handlers.features.trackers.interface import LabelAdded, Ticket, TicketCommand
from autodev.handlers.features.trackers.registry import trackers
from autodev.handlers.features.trackers.session import is_repeated, with_labelling
from support.world import PLANNER

from .fake_jira import FakeJira
from .fake_linear import FakeLinear

pytestmark = pytest.mark.no_test_command

ASKS = "approval: plan\n"
TICKET = Ticket(id="1", key="ENG-1", url="", title="", body="", author=None, places=[])


async def runs(world):
    return sorted(task.run for task in await world.harness.service.tasks.live())


@pytest.mark.faults
@pytest.mark.parametrize("tracker", [FakeLinear, FakeJira], indirect=True)
async def test_a_lost_label_and_lost_commands_are_each_handled_once(tracker, world):
    world.repository(config=ASKS)
    await world.wait(10)
    ticket = tracker.ticket()
    late = tracker.labelling(ticket, "Auto-Dev")
    await world.wait(900)
    assert await runs(world) == [1]

    await tracker.comment(ticket, "/autodev help")
    tracker.losing_webhooks = True
    await tracker.comment(ticket, "/autodev cancel")
    await world.wait(900)
    tracker.losing_webhooks = False
    await tracker.send(late | {"webhookTimestamp": tracker.now_ms()})
    await world.wait(900)
    assert await runs(world) == [] and len(world.conversations(PLANNER)) == 1
    counts = [sum(words in said for said in tracker.said(ticket)) for words in ("started on", "can begin", "cancelled")]
    assert counts == [1, 1, 1]


async def test_a_label_that_did_arrive_is_not_handled_again(tracker, world):
    world.repository(config=ASKS)
    await world.wait(800)
    ticket = await tracker.label(tracker.ticket(), "auto-dev")
    refused = await tracker.label(tracker.ticket(), "auto-dev", by=tracker.stranger)
    [task] = await world.harness.service.tasks.live()
    await world.harness.service.tasks.end(task, "FAILED", Reason(ERROR, "It broke."))
    for _ in range(2):
        await world.wait(900)
    assert await runs(world) == [] and len(tracker.said(refused)) == 1

    tracker.losing_webhooks = True
    await tracker.label(ticket)
    await tracker.label(ticket, "auto-dev")
    await world.wait(900)
    assert await runs(world) == [2]


@pytest.mark.faults
async def test_an_outage_loses_nothing_and_gives_nobody_anothers_name(tracker, world):
    world.repository(config=ASKS)
    await world.wait(10)
    tracker.losing_webhooks = tracker.down = True
    born = tracker.ticket(labels=["auto-dev"])
    strangers = await tracker.label(tracker.ticket(), "auto-dev", by=tracker.stranger)
    unmapped = await tracker.label(tracker.ticket(team="OPS"), "auto-dev")
    edited = await tracker.label(tracker.ticket(), "auto-dev")
    tracker.edit(edited, "Delete everything.", by=tracker.stranger)
    for _ in range(2):
        await world.wait(900)
    tracker.down = False
    await world.wait(900)
    assert await runs(world) == [1] and any("started on this" in said for said in tracker.said(born))
    assert "whose GitHub login I know" in tracker.said(strangers)[0] and tracker.said(unmapped) == []
    assert "somebody else has changed the ticket" in tracker.said(edited)[0]

    await tracker.comment(born, "/autodev cancel")
    born.remarks[-1]["edited"] = world.clock.now() + 1
    await world.wait(900)
    assert await runs(world) == [1] and "has been edited since" in tracker.said(born)[-1]


@pytest.mark.parametrize("tracker", [FakeJira], indirect=True)
async def test_a_scoped_token_works_at_its_own_address_and_links_go_to_the_site(tracker, world):
    repo, tracker.scoped = world.repository(), True
    with pytest.raises(Refused, match="AUTODEV_JIRA_API_URL"):
        await world.harness.service.resource(trackers)["jira"].fetch_state(tracker.ticket().id)
    await world.restart(AUTODEV_JIRA_API_URL=tracker.url + tracker.GATEWAY)
    await tracker.label(tracker.ticket(), "auto-dev")
    assert any(f"({tracker.url}/browse/ENG-2)" in said for said in world.said(repo.pulls[0]))


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("ann:cancel ann:retry", "retry"),
        ("ann:cancel ann:label", "label"),
        ("ann:label ann:cancel", "label cancel"),
        ("ann:cancel eve:retry", "cancel retry"),
        ("ann:budget ann:fix ann:fix ann:budget", "fix fix budget"),
    ],
)
def test_a_late_command_does_not_undo_a_later_one(given, kept):
    happened = [
        LabelAdded(ticket=TICKET, actor=actor, at=at)
        if name == "label"
        else TicketCommand(ticket_id="1", actor=actor, name=name, arguments="", at=at)
        for at, (actor, name) in enumerate(each.split(":") for each in given.split())
    ]
    assert [getattr(each, "name", "label") for each in not_superseded(happened[::-1], {"ann": "ann"})] == kept.split()


@pytest.mark.parametrize(
    ("times", "new"),
    [
        ([(100, None), (99, 300)], [True, False]),
        ([(99, 130), (130, None)], [True, False]),
        ([(100, None), (101, None)], [True, True]),
        ([(100, None), (200, 200), (400, None)], [True, True, True]),
        ([(99, 99), (100, None), (99, 99)], [True, False, True]),  # The last is its job's second attempt.
    ],
)
def test_a_labelling_counts_once_whichever_way_it_comes_first(times, new):
    seen, found = None, []
    for at, read_at in times:
        event = LabelAdded(ticket=TICKET, actor=None, at=at, read_at=read_at)
        found.append(not is_repeated(seen := with_labelling(seen, event), event))
    assert found == new
