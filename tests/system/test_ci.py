"""CI as it really reports, end to end. test_verdict.py has the rule by itself."""

import pytest

from support.world import (
    FIXER,
    REVIEWER,
    done,
    write,
)

pytestmark = pytest.mark.no_test_command


async def opened(world, **options):
    issue, pull = await world.drafted(ci=False, **options)
    return issue, issue.repo, pull


async def test_a_fast_check_does_not_decide_and_a_slow_one_pauses_the_task_until_it_ends(world):
    issue, repo, pull = await opened(world)
    repo.add_status(pull.head, "fast", "success")
    await world.wait(30)
    slow = repo.add_check(pull.head, "slow")
    await world.wait(600)
    assert await world.state(issue) == "WAITING_TESTS"

    await world.wait(3 * 3600)
    assert (await world.state(issue), "`slow` has not finished" in world.said(issue)[-1]) == ("PAUSED", True)
    await world.wait(3600)
    slow.finish("success")
    assert (await world.state(issue), len(world.said(issue))) == ("WAITING_HUMAN_REVIEW", 2)


async def test_neither_an_older_commits_result_nor_a_policy_check_holds_up_the_hand_over(world):
    issue, repo, pull = await opened(world, config="ignore_checks: ['coverage/*']")
    repo.require_checks("license/cla")
    old = repo.add_check(pull.head, "test")
    pull.push({"other.txt": "newer\n"})
    repo.add_check(pull.head, "test", "success")
    old.finish("failure")
    repo.add_check(pull.head, "DCO", "action_required")
    repo.add_status(pull.head, "license/cla", "pending")
    repo.add_status(pull.head, "coverage/patch", "failure")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert "CI green" in world.status(issue)
    assert "must settle these checks: `DCO`, `license/cla`" in world.status(issue)


async def test_a_workflow_that_never_ran_its_jobs_is_for_a_person(world):
    issue, repo, pull = await opened(world)
    advice = {"cancelled": "Re-run it", "action_required": "approves the run", "startup_failure": "not guess"}
    for conclusion, words in advice.items():
        before = len(world.said(issue))
        repo.add_run(pull.head, "CI", {}, conclusion=conclusion)
        await world.wait(60)
        await world.until(issue, "PAUSED")
        await world.wait(7200)
        assert [words in said for said in world.said(issue)[before:]] == [True], conclusion
    repo.add_run(pull.head, "CI", {"test": "success"})
    assert (await world.state(issue), world.asked(FIXER)) == ("WAITING_HUMAN_REVIEW", [])


async def test_a_required_job_that_never_ran_is_not_called_green_and_a_stuck_check_can_be_ignored(world):
    issue, repo, pull = await opened(world, config="draft: false")
    repo.require_checks("integration", classic=True)
    repo.add_check(pull.head, "unit", "success")
    await world.wait(3 * 3600)
    assert "`integration` is required, but has not run" in world.said(issue)[-1]
    assert world.asked(REVIEWER) == []

    repo.add_check(pull.head, "stuck", "cancelled")
    repo.add_check(pull.head, "integration", "success")
    assert await world.state(issue) == "PAUSED"
    repo.push("main", {".github/autodev.yml": "ignore_checks: stuck\n"})
    await world.wait(3600)
    assert await world.state(issue) == "WAITING_HUMAN_REVIEW"


async def test_ci_that_skips_drafts_and_goes_red_once_ready(world):
    repo = world.repository(ci=False)
    repo.require_checks("lint")
    repo.add_workflow("CI", {"lint": lambda files: ("hi" in files["greeting.txt"], "error: say hi")}, skip_drafts=True)
    world.model.script(FIXER, write("hi\n"), done("fix: say hi"))
    issue = world.labelled(repo)

    async def fixed():
        return repo.pulls and len(repo.pulls[0].commits) == 2

    await world.harness.until(fixed)
    assert any("CI did not run" in body for body in issue.comments[0].earlier_bodies)
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert "CI green after 1 fix" in world.status(issue)


async def test_a_failure_is_fixed_from_its_output_or_a_local_run_and_never_blind(world):
    issue, repo, pull = await opened(world, tested=True)
    repo.add_status(pull.head, "jenkins", "failure", "Build failed")
    await world.until(issue, "PAUSED")
    assert ("`jenkins` failed with no log" in world.said(issue)[-1], world.asked(FIXER)) == (True, [])

    pull.push({"greeting.txt": "broken\n"})
    repo.add_run(pull.head, "CI", {"test": "failure"}).logs_expired = True
    world.model.script(FIXER, write("hello\n"), done("fix: mend it"), about="the greeting is broken")
    await world.wait(60)
    assert repo.read(pull.head, "greeting.txt") == "hello\n"

    repo.add_check(pull.head, "style", "failure", summary="One problem", text="greeting.txt:1 wants a capital")
    world.model.script(FIXER, write("Hello\n"), done("style: a capital"), about="wants a capital")
    await world.wait(60)
    assert (repo.read(pull.head, "greeting.txt"), len(pull.commits)) == ("Hello\n", 4)


async def test_fix_overrules_the_blame_and_retry_does_not(world):
    repo = world.repository(ci=False)
    repo.add_workflow("CI", {"test": lambda files: ("hi" in files["greeting.txt"], "npm error ECONNRESET")})
    world.model.script(FIXER, write("hi\n"), done())
    issue = world.labelled(repo)
    for command, fixes in (("retry", 0), ("fix", 1)):
        await world.until(issue, "PAUSED")
        issue.comment(f"/autodev {command}")
        await world.wait(60)
        assert len(world.conversations(FIXER)) == fixes
