"""People who change their minds, speak twice, or speak at an awkward moment."""

import pytest

from autodev.app.testing.model import Gate, finish, refusal
from support.world import CODER, FIXER, PLANNER, REVIEWER, answered, done, plan, write


async def test_a_review_does_not_bring_back_a_cancelled_task(world):
    issue, pull = await world.handed_over()
    await world.command(pull, "/autodev cancel")
    pull.request_changes("Meant for whoever took this over.")
    assert (await world.state(issue), world.commit_status(pull)) == ("CANCELLED", "success")


@pytest.mark.long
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


@pytest.mark.long
async def test_ignoring_a_stuck_check_lets_a_paused_task_go_on(world):
    issue = world.labelled()
    await world.until(issue, "WAITING_TESTS")
    issue.repo.add_check(issue.repo.pulls[0].head, "stuck", "cancelled")
    await world.until(issue, "PAUSED")
    issue.repo.push("main", {".github/autodev.yml": "ignore_checks: stuck\n"})
    await world.wait(3600)
    assert await world.state(issue) == "WAITING_HUMAN_REVIEW"


@pytest.mark.long
@pytest.mark.parametrize(("command", "fixes"), [("fix", 1), ("retry", 0)])
async def test_fix_overrules_the_blame_and_retry_does_not(world, command, fixes):
    repo = world.repository(ci=False)
    repo.add_workflow("CI", {"test": lambda files: ("hi" in files["greeting.txt"], "npm error ECONNRESET")})
    world.model.script(FIXER, write("hi\n"), done())
    issue = world.labelled(repo)
    await world.until(issue, "PAUSED")
    issue.comment(f"/autodev {command}")
    await world.wait(60)
    assert len(world.conversations(FIXER)) == fixes


@pytest.mark.long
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


@pytest.mark.long
async def test_a_repair_keeps_its_instruction_through_a_retry(world):
    repo = world.repository()
    repo.push("feature", {"greeting.txt": "hi\n"})
    theirs = repo.open_pull("feature")
    world.model.script(CODER, refusal(), done())
    await world.command(theirs, "/autodev fix Say it in full")
    assert await world.state(theirs) == "FAILED"
    world.model.script(CODER, write("hello\n"), done(), about="Say it in full")
    await world.command(theirs, "/autodev retry")
    assert repo.pulls[1].base == "feature"


@pytest.mark.long
async def test_a_failed_review_says_how_to_ask_again(world):
    _, pull = await world.handed_over()
    world.model.script(REVIEWER, refusal(), done())
    assert "`/autodev review` tries again" in await world.command(pull, "/autodev review")


@pytest.mark.long
async def test_whoever_dictates_a_change_cannot_be_its_independent_approver(world):
    repo = world.repository(config="independent_approval: true\n")
    repo.set_role("lead", "write")
    _, pull = await world.handed_over(repo)
    world.model.script(CODER, write("Hello\n"), answered)
    await world.command(pull, "/autodev fix A capital", by="lead")
    pull.approve(by="lead")
    await world.settle()
    assert world.commit_status(pull, "autodev/approval") == "pending"
