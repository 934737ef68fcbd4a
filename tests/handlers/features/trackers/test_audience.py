"""A ticket gets links to what is private, and a public repository gets nothing of a ticket unconfirmed."""

import re

import pytest

from autodev.app.core.task import ERROR, Reason, State, Subject, Task
from autodev.handlers.features.trackers import wording
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.data import AuthorisedRequest, TaskData
from autodev.handlers.task.governance import Pause
from support.world import PLANNER, plan

from .fake_linear import FakeLinear

pytestmark = pytest.mark.no_test_command

on_linear = pytest.mark.parametrize("tracker", [FakeLinear], indirect=True)
TYPED = "Use <h1> and not <div>. می\u200cشود 👩\u200d💻"


def version_in(said):
    return re.findall(r"/autodev approve (\w{10})", "".join(said))[-1]


@pytest.mark.parametrize(("url", "quoting"), [(None, False), ("https://example.com/1", False), (None, True)])
def test_a_version_is_given_only_with_what_it_names_or_a_link(url, quoting):
    pause = Pause(kind="dependencies", number=1, text="A secret", resume=State.NEW, approvable=["a"], version="v1")
    data = TaskData.model_construct(
        request=AuthorisedRequest(title="ENG-1"), config=Config.model_construct(), pause=pause
    )
    task = Task("0123456789ab", "resolve", Subject("ticket:1"), State.PAUSED, "", 1, 1, "maintainer", None, {}, 0, 0)
    said = wording.pause(task, data, url, quoting=quoting)
    assert ("A secret" in said, "approve v1" in said) == (quoting, bool(url or quoting))


@pytest.mark.settings(AUTODEV_DASHBOARD_URL="https://autodev.example")
async def test_a_private_repositorys_content_stays_behind_a_link(tracker, world):
    repo = world.repository(config="approval: diff\n")
    world.model.script(PLANNER, plan(question="Is the margin in `rates.py` right?"))
    ticket = await tracker.label(tracker.ticket(body=TYPED), "auto-dev")
    [task] = await world.harness.service.tasks.live()
    assert TYPED in world.conversations(PLANNER)[0].opening
    asking = await tracker.comment(ticket, f"/autodev answer Yes. {TYPED}")
    assert f"Yes. {TYPED}" in world.conversations(PLANNER)[1].opening
    assert f"https://autodev.example/tasks/{task.id}" in asking
    assert "waiting for you" in await tracker.comment(ticket, "/autodev status")
    assert "needs read access" in await tracker.comment(ticket, "/autodev status", by=tracker.reader)
    await tracker.comment(ticket, f"/autodev approve {version_in([asking])}")
    assert len(repo.pulls) == 1

    await world.harness.service.tasks.end(task, State.FAILED, Reason(ERROR, "margin == 0.4"))
    repo.push("main", {".github/autodev.yml": "margin: 0.4\n"})
    await world.wait(3600)
    assert "configuration is wrong" in await tracker.comment(ticket, "/autodev retry")
    assert not re.search(r"margin|rates|\+hello|Correct the greeting|\$", "".join(tracker.said(ticket)))


@on_linear
async def test_a_tickets_text_is_confirmed_before_any_of_it_is_public(tracker, world):
    repo = world.repository(private=False)
    ticket = await tracker.label(tracker.ticket("Initech is leaving", "Over a typo."), "auto-dev")
    [asking] = [said for said in tracker.said(ticket) if "is public" in said]
    assert "ENG-1 Initech is leaving\n\nOver a typo." in asking
    assert "cancelled" in await tracker.comment(ticket, f"/autodev reject {version_in([asking])} No names")

    await tracker.label(ticket)
    ticket.title = "Fix the greeting"
    await tracker.label(ticket, "auto-dev")
    await tracker.comment(ticket, f"/autodev approve {version_in([asking])}")
    assert (list(repo.branches), world.model.requests) == (["main"], [])
    await tracker.comment(ticket, f"/autodev approve {version_in(tracker.said(ticket))}")
    assert len(repo.pulls) == 1 and "Initech" not in world.conversations(PLANNER)[0].opening
