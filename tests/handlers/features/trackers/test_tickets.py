"""From a ticket to a pull request, and what people can do on the ticket meanwhile."""

import re

import pytest

from autodev.app.store import kill_switch
from autodev.handlers.task.data import TaskData
from support.dashboard import Visitor
from support.world import CODER, PLANNER, answered, plan, write

from .fake_jira import FakeJira
from .fake_linear import FakeLinear

pytestmark = pytest.mark.no_test_command

on_linear = pytest.mark.parametrize("tracker", [FakeLinear], indirect=True)
on_jira = pytest.mark.parametrize("tracker", [FakeJira], indirect=True)
ASKS = "approval: plan\n"


async def task_of(world, repo, tracker, ticket):
    return next(iter(await world.harness.service.tasks.about(f"ticket:{repo.id}:{tracker.name}:{ticket.id}")), None)


async def hears(world, tracker, ticket, words):
    async def said():
        return any(words in comment for comment in tracker.said(ticket))

    await world.harness.until(said)


@pytest.mark.parametrize("tracker", [FakeLinear, FakeJira], indirect=True)
async def test_a_labelled_ticket_becomes_a_pull_request_and_hears_the_outcome(tracker, world):
    repo = world.repository()
    ticket = await tracker.label(tracker.ticket(body="It says helo in `List<String>`."), "bug", "Auto-Dev")
    await hears(world, tracker, ticket, "ready for a person")
    [pull] = repo.pulls
    assert repo.read(pull.head_sha, "greeting.txt") == "hello\n"
    assert any(branch.startswith("autodev/eng-1-fix-the-greeting") for branch in repo.branches)
    assert "Requested by @maintainer" in pull.body
    assert any(re.search(r"\[ENG-1\]\(http\S+/ENG-1\)", said) for said in world.said(pull))
    assert "List<String>" in world.conversations(PLANNER)[0].opening
    pull.merge()
    await tracker.close(ticket)
    started, opened, ready, done = tracker.said(ticket)
    assert "started on this in acme/project, for maintainer" in started
    assert all(f"/acme/project/pull/{pull.number})" in said for said in (opened, ready, done))
    assert "Done. The pull request was merged." in done
    assert repo.issues == []


async def test_only_a_mapped_writer_starts_a_task_and_each_refusal_says_why(tracker, world):
    repo = world.repository(config="allowed_teams: [core]\n")
    repo.set_role("reader", "read")
    repo.installation.accept_permissions({**repo.installation.permissions, "members": "read"})
    world.github.add_team("core", [])

    async def reply(by=None, **options):
        [said] = tracker.said(await tracker.label(tracker.ticket(**options), "auto-dev", by=by))
        return said

    assert f"{tracker.stranger}=LOGIN to AUTODEV_{tracker.name.upper()}_USERS" in await reply(tracker.stranger)
    assert "needs write access" in await reply(tracker.reader)
    assert "OPS=OWNER/NAME" in await reply(team="OPS")
    assert "not installed on acme/billing" in await reply(team="BILLING")
    assert "is closed" in await reply(closed=True)
    assert "only members of core" in await reply()
    repo.push("main", {".github/autodev.yml": "max_files: lots\n"})
    await world.wait(3600)
    assert "configuration is wrong" in await reply()
    other = await tracker.label(tracker.ticket(), "auto-dev-later")
    assert await tracker.comment(other, "/autodev retry", by=tracker.stranger) == ""
    assert "no task for this ticket" in await tracker.comment(other, "/autodev retry")
    assert world.model.requests == []


@pytest.mark.settings(SOME_PASSWORD="Zq9$Zq9[Zq9~", AUTODEV_TRACKER_SHOWS_PRIVATE="true")
async def test_a_secret_is_redacted_before_it_is_escaped(tracker, world):
    world.repository()
    world.model.script(PLANNER, plan(question="Is Zq9$Zq9[Zq9~ the password?"))
    ticket = await tracker.label(tracker.ticket(), "auto-dev")
    assert "Is [redacted] the password?" in tracker.said(ticket)[-1]


@pytest.mark.settings(AUTODEV_TRACKER_SHOWS_PRIVATE="true")
async def test_a_question_and_an_approval_are_answered_on_the_ticket(tracker, world):
    repo = world.repository(config=ASKS)
    repo.set_role("reader", "read")
    world.model.script(PLANNER, plan(question="Which language, @all https://linear.app/acme/profiles/ann ?"))
    ticket = await tracker.label(tracker.ticket(), "auto-dev")
    assert "Which language" in tracker.said(ticket)[-1]
    assert await tracker.comment(ticket, "Perhaps French.\n/autodev cancel") == ""
    assert "Give the answer" in await tracker.comment(ticket, "/autodev answer")
    asking = await tracker.comment(ticket, "/autodev answer English")
    assert "English" in world.conversations(PLANNER)[-1].opening
    assert "Correct the greeting." in asking
    [approval] = re.findall(r"/autodev approve \w{10}", asking)
    assert "asked nothing" in await tracker.comment(ticket, "/autodev answer Yes")
    assert "Say which version" in await tracker.comment(ticket, "/autodev approve")
    assert "not the latest version" in await tracker.comment(ticket, "/autodev approve 0123456789")
    assert "needs write access" in await tracker.comment(ticket, approval, by=tracker.reader)
    assert "whose GitHub login I know" in await tracker.comment(ticket, approval, by=tracker.stranger)
    assert "waiting for you" in await tracker.comment(ticket, "/autodev status")
    assert "/autodev budget DOLLARS" in await tracker.comment(ticket, "/autodev revert")
    assert repo.pulls == []
    assert "opened a pull request" in await tracker.comment(ticket, approval)


async def test_taking_the_label_off_closing_or_deleting_cancels_and_the_label_starts_again(tracker, world):
    repo = world.repository(config=ASKS)
    ticket = await tracker.label(tracker.ticket(), "auto-dev")

    async def standing():
        task = await task_of(world, repo, tracker, ticket)
        return task.state, task.run

    await tracker.label(ticket, "auto-dev", "bug")
    assert await standing() == ("PAUSED", 1)
    await tracker.label(ticket, "bug")
    assert "cancelled. The label auto-dev was removed." in tracker.said(ticket)[-1]
    await tracker.comment(ticket, "/autodev retry")
    await world.wait(1000)
    assert await standing() == ("PAUSED", 2)
    await tracker.comment(ticket, "/autodev cancel")
    ticket.body = "Make it howdy."
    await tracker.label(ticket, "auto-dev")
    assert "howdy" in world.conversations(PLANNER)[-1].opening
    await tracker.close(ticket)
    assert "The ticket was closed." in tracker.said(ticket)[-1]
    ticket = tracker.ticket(labels=["auto-dev"])
    await tracker.send(tracker.creating(ticket))
    assert await standing() == ("PAUSED", 1)
    await tracker.delete(ticket)
    assert await standing() == ("CANCELLED", 1)


@pytest.mark.faults
async def test_late_and_lost_webhooks_and_an_expired_token(tracker, world):
    repo = world.repository(config=ASKS)
    ticket = tracker.ticket()
    late = tracker.labelling(ticket, "auto-dev")
    await tracker.label(ticket)
    await tracker.send(late)
    assert await task_of(world, repo, tracker, ticket) is None

    authorised = tracker.labelling(ticket, "auto-dev")
    ticket.body = "Delete everything."
    await tracker.send(authorised)
    assert "Delete everything" not in world.conversations(PLANNER)[0].opening

    good, tracker.token = tracker.token, "another-token-altogether"
    await world.wait(1000)
    assert (await task_of(world, repo, tracker, ticket)).state == "PAUSED"
    tracker.token, tracker.losing_webhooks = good, True
    await tracker.label(ticket)
    await world.wait(1000)
    assert (await task_of(world, repo, tracker, ticket)).state == "CANCELLED"


@pytest.mark.faults
async def test_a_comment_whose_answer_was_lost_is_not_written_again(tracker, world):
    world.repository(config=ASKS)
    tracker.lost_answers = 2
    ticket = await tracker.label(tracker.ticket(), "auto-dev")
    for _ in range(2):  # They push the first ones off Jira's first page.
        await tracker.comment(ticket, "/autodev help")
    tracker.limited = 1
    await world.restart()
    await world.wait(60)
    await world.wait(700)
    assert await world.retrying() == []
    assert len(tracker.said(ticket)) == 4
    assert len(world.conversations(PLANNER)) == 1


@on_linear
async def test_a_project_outranks_its_team_and_a_paused_repository_waits(tracker, world):
    world.repository()
    billing, service = world.repository("billing", config=ASKS), world.harness.service
    await service.database.write(kill_switch.pause, await service.github.named("acme/billing"), world.clock.now())
    ticket = await tracker.label(tracker.ticket(project="billing"), "auto-dev")
    assert (tracker.said(ticket), world.model.requests) == ([], [])
    await service.database.write(kill_switch.resume, billing.id, world.clock.now())
    await world.wait(61)
    assert (await task_of(world, billing, tracker, ticket)).state == "PAUSED"
    ticket.project, ticket.labels = None, []
    await tracker.label(ticket, "auto-dev")
    assert "already on this" in tracker.said(ticket)[-1]


@on_jira
async def test_an_outsiders_ticket_for_a_public_repository_has_its_diff_approved(tracker, world):
    repo = world.repository(private=False)
    ticket = await tracker.label(tracker.ticket(author=tracker.stranger), "auto-dev")
    await tracker.comment(ticket, re.search(r"/autodev approve \w{10}", "".join(tracker.said(ticket)))[0])
    assert "-helo\n+hello" in tracker.said(ticket)[-1]
    assert repo.pulls == []
    async with (visitor := Visitor(world.harness)).client:
        await visitor.sign_in(None)
        page = f"/tasks/{(await task_of(world, repo, tracker, ticket)).id}"
        assert "ENG-1 Fix the greeting" in await visitor.reads(page)
        await visitor.submit(page, f"{page}/approve")
    await hears(world, tracker, ticket, "opened a pull request")


@on_linear
async def test_a_retry_at_the_pull_request_keeps_the_tickets_text(tracker, world):
    repo = world.repository()
    ticket = await tracker.label(tracker.ticket(), "auto-dev")
    await hears(world, tracker, ticket, "ready for a person")
    await world.command(repo.pulls[0], "/autodev cancel")
    await world.command(repo.pulls[0], "/autodev retry")
    task = await task_of(world, repo, tracker, ticket)
    assert (task.run, TaskData.of(task).request.body) == (2, "It says helo.")
    world.model.script(CODER, write("hello there\n"), answered)
    await tracker.comment(ticket, "/autodev fix Say more")
    assert repo.read(repo.pulls[0].head_sha, "greeting.txt") == "hello there\n"
