"""A finished change outlives whatever keeps it from reaching GitHub, and is paid for once."""

import pytest

from autodev.app.github.rate_limits import rate_limit_wait
from autodev.app.testing.github import Refusal
from autodev.app.testing.model import refusal
from autodev.handlers.pipeline.steps.deliver import PATIENCE, Cause, next_wait
from support.world import (
    CODER,
    FIXER,
    PLANNER,
    answered,
    done,
    plan,
    write,
)

pytestmark = pytest.mark.no_test_command


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("Repository rule violations found\n\nCannot create ref due to creations being restricted.", Cause.RULE),
        ("Protected branch update failed for refs/heads/x.", Cause.RULE),
        ("Repository rule violations found\n\nSecret detected in content", Cause.SECRET),
        ("refusing to allow a GitHub App to update workflow `x` without `workflows` permission", Cause.WORKFLOW),
        ("Validation Failed: 'Draft pull requests are not supported in this repository.'", Cause.NO_DRAFTS),
        ("Unable to determine if workflow can be created or updated due to timeout", Cause.UNKNOWN),
        ("Reference update failed", Cause.UNKNOWN),
        ("Resource not accessible by integration", Cause.UNKNOWN),
    ],
)
def test_a_refusal_is_understood(words, cause):
    assert Cause.of(Exception(words)) == cause


def test_a_refusal_is_waited_out_for_half_an_hour_in_few_tries():
    waits = []
    while wait := next_wait(sum(waits)):
        waits.append(wait)
    assert (sum(waits), waits[0], len(waits)) == (PATIENCE, 15, 8)


@pytest.mark.parametrize(
    ("body", "wait"),
    [
        (b'{"errors":[{"resource":"PullRequest","code":"abuse"}]}', 120),
        (b'{"errors":[{"code":"custom","message":"was submitted too quickly"}]}', 120),
        (b'{"errors":[{"code":"custom","message":"No commits between main and rate limit"}]}', None),
    ],
)
def test_the_content_throttle_is_told_from_other_422s(body, wait):
    assert rate_limit_wait(422, {}, body, now=0, strikes=1) == wait


async def test_a_retry_keeps_a_change_that_had_gone_back_to_the_coder(world):
    world.model.script(PLANNER, plan(files=["greeting.txt", "other.txt"]))
    world.model.script(CODER, write("broken\n") + write("paid for\n", "other.txt"), done(), refusal())
    issue = world.labelled(tested=True)
    await world.until(issue, "FAILED")
    assert "The finished work is kept" in world.said(issue)[-1]

    await world.command(issue, "/autodev retry")
    await world.until(issue, "WAITING_TESTS")
    told = world.conversations(CODER)[-1].opening
    assert "already in your working tree" in told and "the greeting is broken" in told
    [pull] = issue.repo.pulls
    assert [issue.repo.read(pull.head, path) for path in ("greeting.txt", "other.txt")] == ["hello\n", "paid for\n"]
    assert len(world.conversations(PLANNER)) == 1


async def test_a_finished_step_stays_on_its_branch_when_the_next_one_fails(world):
    steps = [{"title": "Greet"}, {"title": "Count"}]
    world.model.script(PLANNER, plan(steps=steps, files=["greeting.txt", "other.txt"], complexity="S"))
    world.model.script(CODER, write("hello\n"), done())
    world.model.script(CODER, refusal())
    issue = world.labelled()
    await world.until(issue, "FAILED")
    [branch] = set(issue.repo.branches) - {"main"}
    assert f"on the branch `{branch}`" in world.said(issue)[-1]
    world.model.script(CODER, write("1\n", "other.txt"), done())
    issue.comment("/autodev retry")
    await world.until(issue, "WAITING_TESTS")
    assert [issue.repo.read(branch, path) for path in ("greeting.txt", "other.txt")] == ["hello\n", "1\n"]


async def retried(world, issue):
    """Once a rule has stopped the push, lift it and retry. Returns the greeting that then arrives."""
    repo, paid = issue.repo, len(world.model.requests)
    assert "exempt the branches" in world.said(issue)[-1]
    repo.rulesets.clear()
    before = dict(repo.branches)
    issue.comment("/autodev retry")

    async def pushed():
        return repo.branches != before

    await world.harness.until(pushed)
    assert len(world.model.requests) == paid
    [pull] = repo.pulls
    return repo.read(pull.head, "greeting.txt")


async def test_a_rule_stops_each_push_at_once_and_a_retry_delivers_it_with_no_model_call(world):
    repo = world.repository()
    repo.add_ruleset("autodev/*", "creation")
    world.model.script(CODER, write("hello!\n"), done())
    issue = world.labelled(repo)
    assert await world.state(issue) == "FAILED"
    assert await retried(world, issue) == "hello!\n"

    repo.add_ruleset("autodev/*", "update")
    world.model.script(FIXER, write("hello\n"), done())
    await world.until(issue, "FAILED")
    assert await retried(world, issue) == "hello\n"

    [pull] = repo.pulls
    repo.add_ruleset("autodev/*", "update")
    world.model.script(CODER, write("Hello\n"), answered)
    pull.comment("/autodev fix A capital")
    await world.until(issue, "FAILED")
    repo.rulesets.clear()
    pull.push({"other.txt": "theirs\n"})  # The revision that waits is moved onto this.
    assert await retried(world, issue) == "Hello\n"
    assert (repo.read(pull.head, "other.txt"), len(pull.commits)) == ("theirs\n", 4)
    await world.until(issue, "WAITING_HUMAN_REVIEW")


async def test_stored_work_is_not_delivered_for_another_request(world):
    repo = world.repository()
    repo.add_ruleset("autodev/*", "creation")
    issue = world.labelled(repo)
    await world.until(issue, "FAILED")
    await world.command(issue, "/autodev run")
    assert (await world.state(issue), len(world.conversations(CODER))) == ("FAILED", 2)

    repo.rulesets.clear()
    world.model.script(CODER, write("Hi\n"), done())
    issue.edit(body="It should say Hi.")
    await world.command(issue, "/autodev retry")
    assert repo.read(repo.pulls[0].head, "greeting.txt") == "Hi\n"


async def test_neither_a_branch_called_autodev_nor_a_repository_without_drafts_is_an_obstacle(world):
    async def no_drafts(exchange):
        if exchange.matches("POST", "/pulls$") and exchange.body["draft"]:
            raise Refusal(422, "Draft pull requests are not supported in this repository.")

    world.github.before.append(no_drafts)
    repo = world.repository()
    repo.push("autodev", {"other.txt": "x\n"})
    assert (await world.delivered_once(world.labelled(repo))).head.startswith("autodev-1-")


async def test_a_non_writers_issue_is_not_pushed_unread_even_in_a_private_repository_that_asks_only_about_risk(world):
    repo = world.repository(config="approval: risky")
    repo.set_role("reporter", "read")
    issue = repo.open_issue("Fix the greeting", by="reporter")
    issue.label("auto-dev")
    assert (await world.state(issue), list(repo.branches)) == ("PAUSED", ["main"])
    assert "outsider" in world.said(issue)[-1]
