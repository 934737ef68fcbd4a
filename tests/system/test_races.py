"""Two things at once: events that change places, and people who act while a step is running."""

import pytest

from autodev.app.testing.model import Gate, finish, refusal
from support.world import (
    CODER,
    FIXER,
    PLANNER,
    answered,
    done,
    plan,
    write,
)

pytestmark = pytest.mark.faults


async def test_a_stale_label_event_starts_nothing(world):
    world.github.webhooks.hold()
    issue = world.labelled()
    world.clock.advance(2)
    issue.unlabel("auto-dev")
    world.github.webhooks.release(*reversed(world.github.webhooks.held))
    assert await world.state(issue) is None


@pytest.mark.parametrize(
    ("commands", "state"), [(("run", "cancel"), None), (("cancel", "run"), "WAITING_HUMAN_REVIEW")]
)
async def test_the_later_of_run_and_cancel_counts_though_it_arrives_first(world, commands, state):
    issue = world.repository().open_issue("Fix the greeting")
    await world.settle()
    world.github.webhooks.hold("issue_comment.created")
    for command in commands:
        issue.comment(f"/autodev {command}")
    for event in reversed(list(world.github.webhooks.held)):
        world.github.webhooks.release(event)
        await (world.until(issue, state) if state else world.settle())
    assert await world.state(issue) == state


async def test_commands_that_change_places_keep_their_meaning(world):
    repo = world.repository()
    called_off, started = repo.open_issue("One"), repo.open_issue("Two")
    world.github.webhooks.hold("issue_comment.created")
    for issue, commands in ((called_off, ("run", "cancel")), (started, ("cancel", "run"))):
        for command in commands:
            issue.comment(f"/autodev {command}")
    for event in reversed(list(world.github.webhooks.held)):
        world.github.webhooks.release(event)
        await world.settle()
    assert (await world.state(called_off), await world.state(started)) == (None, "WAITING_TESTS")


async def test_an_approval_that_is_handled_late_does_not_cover_a_newer_plan(world):
    issue = world.labelled(config="approval: plan")
    await world.until(issue, "PAUSED")
    world.github.webhooks.hold()
    issue.comment("/autodev approve")
    issue.comment("/autodev reject On second thoughts")
    approval, rejection = world.github.webhooks.named("issue_comment.created")[-2:]
    world.github.webhooks.release(rejection)
    await world.settle()
    world.github.webhooks.release(approval)
    assert await world.state(issue) == "PAUSED"
    assert (len(world.conversations(PLANNER)), world.asked(CODER)) == (2, [])


@pytest.mark.parametrize("order", [("issues.closed", "pull_request.closed"), ("pull_request.closed", "issues.closed")])
async def test_a_merge_completes_whichever_event_comes_first(world, order):
    issue, pull = await world.handed_over()
    world.github.webhooks.hold()
    pull.merge()
    for name in order:
        world.github.webhooks.release(*world.github.webhooks.named(name))
        assert await world.state(issue) == "COMPLETED"


async def test_two_quick_answers_both_reach_the_planner(world):
    world.model.script(PLANNER, finish(question="Which?"))
    await world.restart(AUTODEV_CONCURRENCY="1")
    issue = world.labelled()
    await world.until(issue, "PAUSED")
    gate = Gate()
    world.model.script(PLANNER, gate, plan(complexity="XL"), about="Another")
    world.labelled(issue.repo, title="Another")
    await gate.reached.wait()
    issue.comment("English.")
    issue.comment("And in lower case.")
    await world.heard()
    gate.release()
    await world.until(issue, "WAITING_TESTS")
    assert "And in lower case." in world.conversations(PLANNER)[-1].opening


async def test_feedback_sent_during_a_step_that_fails_is_kept_for_the_retry(world):
    issue, pull = await world.handed_over()
    gate = Gate()
    world.model.script(CODER, gate, write("x\n"), refusal(), done())
    pull.comment("/autodev fix First")
    await gate.reached.wait()
    pull.request_changes("Second")
    await world.heard()
    gate.release()
    await world.until(issue, "FAILED")
    world.model.script(CODER, write("both\n"), answered, about="Second")
    await world.command(pull, "/autodev retry")
    assert pull.repo.read(pull.head, "greeting.txt") == "both\n"


async def test_a_fix_that_was_held_back_is_not_pushed_for_another_failure(world):
    issue, pull = await world.handed_over()
    gate = Gate()
    world.model.script(FIXER, write("for the first\n"), gate, done(), about="first fault")
    world.model.script(FIXER, write("for the second\n"), done(), about="second fault")
    issue.repo.add_run(pull.head, "Extra", {"job": "failure"}, log="error: first fault")
    await gate.reached.wait()
    pull.approve()
    gate.release()
    await world.settle()
    issue.repo.add_run(pull.head, "Extra", {"job": "failure"}, log="error: second fault")
    await world.command(pull, "/autodev fix")
    assert issue.repo.read(pull.head, "greeting.txt") == "for the second\n"


async def revising(world, *turns):
    """A handed-over pull request whose coder is held in the middle of a revision."""
    issue, pull = await world.handed_over()
    gate = Gate()
    world.model.script(CODER, *turns, gate, answered)
    pull.comment("/autodev fix A capital")
    await gate.reached.wait()
    return issue, pull, gate


async def test_a_persons_push_in_mid_step_is_built_on(world):
    issue, pull, gate = await revising(world, write("Hello\n"))
    pull.push({"other.txt": "theirs\n"}, "A person's work")
    gate.release()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert [commit.message.strip() for commit in pull.commits][1:] == ["A person's work", "fix: revise"]
    assert [pull.repo.read(pull.head, path) for path in ("greeting.txt", "other.txt")] == ["Hello\n", "theirs\n"]


async def test_a_push_to_the_same_lines_has_the_revision_made_again(world):
    issue, pull, gate = await revising(world, write("Hello\n"))
    pull.push({"greeting.txt": "hello there\n"}, "A person's work")
    world.model.script(CODER, write("Hello there\n"), answered, about="+hello there")
    gate.release()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (pull.repo.read(pull.head, "greeting.txt"), len(pull.commits)) == ("Hello there\n", 3)


@pytest.mark.parametrize("how", ["close", "delete the branch"])
@pytest.mark.parametrize("heard", [True, False])
async def test_a_closed_pull_request_or_a_deleted_branch_stops_the_work(world, how, heard):
    issue, pull, gate = await revising(world, write("Hello\n"))
    if not heard:
        world.github.webhooks.drop()
    pull.close() if how == "close" else pull.repo.delete_branch(pull.head)
    gate.release()
    assert await world.state(issue) == "CANCELLED"
    await world.wait(86400)  # For so long it can be reopened.
    assert (len(pull.commits), list(pull.repo.branches)) == (1, ["main"])


async def test_nothing_is_pushed_into_the_merge_queue_even_in_mid_step(world):
    issue, pull, gate = await revising(world, write("Hello\n"))
    pull.enqueue()
    gate.release()
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (len(pull.commits), "in the merge queue" in world.said(pull)[0]) == (1, True)

    pull.dequeue()
    await world.settle()
    assert (len(pull.commits), len(world.conversations(CODER))) == (2, 2)
