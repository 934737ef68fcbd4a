"""Who may ask, and how."""

import asyncio

import pytest

from autodev.app import Router
from autodev.app.testing.model import Gate, finish
from autodev.handlers.pipeline.per_repository import history_of
from support.world import (
    CODER,
    PLANNER,
    answered,
    done,
    plan,
    write,
)

pytestmark = pytest.mark.no_test_command


async def test_run_status_cancel_and_help(world):
    issue = world.repository().open_issue("Fix the greeting")
    assert "no task here" in await world.command(issue, "/autodev status")
    assert "nothing to cancel" in await world.command(issue, "/autodev cancel")
    assert "- `/autodev retry`: Try again" in await world.command(issue, "/autodev help")
    await world.command(issue, "Thanks.\n\n/AutoDev RUN")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    [pull] = issue.repo.pulls

    assert "already on this (waiting for your review)" in await world.command(issue, "/autodev run")
    assert "**AutoDev · waiting for your review**" in await world.command(pull, "/autodev status")
    await world.command(pull, "/autodev cancel")
    assert await world.state(issue) == "CANCELLED"
    pull.request_changes("Meant for whoever took this over.")
    assert (await world.state(issue), pull.state, world.commit_status(pull)) == ("CANCELLED", "open", "success")
    pull.close()
    await world.wait(86_400)  # Until then it could be reopened.
    assert list(issue.repo.branches) == ["main"]


async def test_a_reopened_pull_request_is_taken_up_again_and_after_a_closed_one_a_retry_starts_afresh(world):
    repo = world.repository()
    repo.set_role("leaver", "write")
    issue = repo.open_issue("Fix the greeting")
    await world.command(issue, "/autodev run", by="leaver")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    [first] = repo.pulls
    first.close()
    await world.wait(3600)
    assert await world.state(issue) == "CANCELLED"

    repo.set_role("leaver", "read")  # Whoever reopens it need not be the one who asked for it.
    first.reopen()
    await world.delivered_once(issue)
    await world.wait(2 * 86400)
    assert (first.state, first.head in repo.branches) == ("open", True)
    assert (await history_of(world.harness.service, (await world.task(issue)).subject.repository)).entries == []

    first.close()
    assert await world.state(issue) == "CANCELLED"
    await world.command(issue, "/autodev retry")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    second = repo.pulls[1]
    assert (second.head, second.draft) == (first.head + "-3", False)
    assert f"#{second.number}" in world.status(issue)


async def test_a_mistyped_command_gets_the_nearest(world):
    issue = world.repository().open_issue("Hello")
    assert "Did you mean `/autodev retry`?" in await world.command(issue, "/autodev rerty")
    assert "`/autodev help` lists" in await world.command(issue, "/autodev @everyone")


async def test_people_who_cannot_write_start_nothing(world):
    repo = world.repository()
    for role in ("read", "triage"):
        repo.set_role(person := f"may-{role}", role)
        issue = repo.open_issue("Fix the greeting")
        issue.label("auto-dev", by=person)
        await world.settle()
        assert "only for people with write access" in world.said(issue)[0]
        assert "needs write access" in await world.command(issue, "/autodev run", by=person)
        assert await world.state(issue) is None


async def test_strangers_get_no_reply_on_a_public_repository(world):
    issue = world.repository(private=False).open_issue("Hello", by="stranger", labels=["auto-dev"])
    for command in ("/autodev run", "/autodev help", "/autodev nonsense"):
        assert await world.command(issue, command, by="stranger") == ""
    assert (await world.state(issue), world.github.writes) == (None, [])


async def test_bots_and_quoted_commands_trigger_nothing(world):
    repo = world.repository()
    repo.set_role("helper[bot]", "admin")
    issue = repo.open_issue("Fix the greeting")
    issue.label("auto-dev", by="helper[bot]")
    issue.comment("/autodev run", by="helper[bot]")
    issue.comment("> /autodev run\n\n```\n/autodev run\n```")
    issue.label("bug")
    assert (await world.state(issue), world.said(issue)) == (None, [])


async def test_only_the_owners_repositories_are_served_by_default(world):
    issue = world.labelled(world.repository(owner="globex"))
    assert await world.command(issue, "/autodev help") == ""
    assert await world.state(issue) is None


async def test_a_slip_in_the_allowed_repositories_cancels_nothing(world):
    issue, pull = await world.drafted()
    await world.restart(AUTODEV_ALLOWED_REPOS="acne/*")
    await world.wait(7200)
    await world.restart(AUTODEV_ALLOWED_REPOS="acme/*")
    pull.mark_ready()
    pull.merge()
    assert await world.state(issue) == "COMPLETED"


async def test_a_models_text_cannot_act_on_github(world):
    repo = world.repository()
    other = repo.open_issue("Unrelated")
    hostile = "@acme/everyone fixes #1 ![x](https://tracker.example/x.png) <img src=x> <!-- autodev:end -->"
    world.model.script(PLANNER, plan(summary=hostile, done=[hostile], risks=[hostile]))
    world.model.script(CODER, write("hello\n"), done("fix: closes #1 for @someone [skip ci]", notes=hostile))
    issue, pull = await world.handed_over(repo)
    pull.merge("squash")
    await world.settle()

    assert (other.state, issue.state) == ("open", "closed")
    for shown in (pull.title, pull.body, world.status(issue), pull.commits[0].message):
        assert not any(text in shown for text in ("@acme", "@someone", "![", "<img", "[skip ci]", "closes #1"))
    assert pull.body.count("<!-- autodev:end -->") == 1


async def test_cancel_is_not_held_up_by_a_plugins_command_nor_shown_in_a_forged_status_comment(world):
    plugin, cancelled = Router(), asyncio.Event()

    @plugin.command("hang", role="write")
    async def hang(ctx, arguments):
        await cancelled.wait()

    @plugin.on("autodev.task_cancelled")
    async def release(ctx):
        cancelled.set()

    world.harness.routers["test"] = plugin
    await world.harness.start()
    issue = world.labelled(config="approval: plan")
    await world.until(issue, "PAUSED")
    own, _ = issue.comments
    forged = issue.comment(own.body, by="stranger")
    own.delete()
    issue.comment("/autodev hang")
    await world.command(issue, "/autodev cancel")
    assert (await world.state(issue), forged.earlier_bodies) == ("CANCELLED", [])
    assert "cancelled" in world.status(issue)


async def test_an_unclear_issue_gets_one_question_and_a_writers_answer_resumes_it(world):
    world.model.script(PLANNER, finish(question="Which language should it greet in?"))
    issue = world.labelled(config="approval: plan")
    await world.until(issue, "PAUSED")
    assert "@maintainer I need one answer" in world.said(issue)[-1]
    assert "autodev:needs-you" in issue.labels

    issue.comment("Klingon!", by="stranger")
    await world.wait(3 * 86400)
    assert (await world.state(issue), len(world.said(issue))) == ("PAUSED", 2)
    answer = issue.comment("English.")
    await world.settle()
    assert (await world.data(issue)).pause.kind == "plan"
    opening = world.conversations(PLANNER)[1].opening
    assert ("Which language" in opening, "English." in opening, "Klingon" in opening) == (True, True, False)
    assert answer.reactions


async def test_a_command_in_mid_step_gets_a_reaction_at_once_and_waits_its_turn(world):
    gate, reacted = Gate(), Gate()
    world.model.script(CODER, write("hello\n"), gate, done())
    world.model.script(CODER, write("hello there\n"), answered, about="Add there")

    async def notice(exchange):
        if exchange.matches("POST", "/reactions"):
            reacted.release()

    world.github.after.append(notice)
    issue = world.labelled()
    await gate.reached.wait()
    issue.comment("/autodev fix Add there")
    await reacted.released.wait()
    assert (await world.task(issue)).state == "PLANNING_DONE"
    gate.release()
    await world.until(issue, "WAITING_TESTS")
    assert issue.repo.read(issue.repo.pulls[0].head, "greeting.txt") == "hello there\n"


async def test_a_command_asks_for_the_persons_permission_once(world):
    issue = world.repository(private=False).open_issue("Hello")
    for command in ("budget 3", "retry", "status", "help"):
        issue.repo.set_role(person := command.split()[0], "write")
        assert await world.command(issue, f"/autodev {command}", by=person)
        assert sum(sent.matches("GET", f"/{person}/permission$") for sent in world.github.requests) == 1


async def test_a_plugins_command_for_readers_acknowledges_and_answers_a_stranger(world):
    plugin = Router()

    @plugin.command("ping", role="read")
    async def ping(ctx, arguments):
        return "pong"

    world.harness.routers["test"] = plugin
    await world.harness.start()
    issue = world.repository(private=False).open_issue("Hello")
    assert "pong" in await world.command(issue, "/autodev ping", by="stranger")
    assert any(sent.matches("POST", "/reactions$") for sent in world.github.requests)
