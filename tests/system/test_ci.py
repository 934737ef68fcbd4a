"""CI as it really reports, end to end. test_verdict.py has the rule by itself."""

import pytest

from support.world import FIXER, REVIEWER, done, lint, write


async def opened(world, **options):
    issue = world.labelled(world.repository(ci=False, **options))
    await world.until(issue, "WAITING_TESTS")
    return issue, issue.repo, issue.repo.pulls[0]


async def test_a_fast_check_does_not_decide_before_a_slow_one_has_appeared(world):
    issue, repo, pull = await opened(world)
    repo.add_status(pull.head, "fast", "success")
    await world.wait(30)
    slow = repo.add_check(pull.head, "slow")
    await world.wait(600)
    assert await world.state(issue) == "WAITING_TESTS"
    slow.finish("success")
    assert await world.state(issue) == "WAITING_HUMAN_REVIEW"


async def test_a_result_for_an_older_commit_is_ignored(world):
    issue, repo, pull = await opened(world)
    old = repo.add_check(pull.head, "test")
    pull.push({"other.txt": "newer\n"})
    repo.add_check(pull.head, "test", "success")
    old.finish("failure")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert "CI green" in world.status(issue)


async def test_ci_that_never_ends_pauses_and_goes_on_when_it_does(world):
    issue, repo, pull = await opened(world)
    stuck = repo.add_check(pull.head, "stuck")
    await world.wait(3 * 3600)
    assert (await world.state(issue), "`stuck` has not finished" in world.said(issue)[-1]) == ("PAUSED", True)
    await world.wait(3600)
    stuck.finish("success")
    assert (await world.state(issue), len(world.said(issue))) == ("WAITING_HUMAN_REVIEW", 2)


@pytest.mark.long
@pytest.mark.parametrize(
    ("conclusion", "advice"),
    [("action_required", "approves the run"), ("cancelled", "Re-run it"), ("startup_failure", "not guess")],
)
async def test_a_workflow_that_never_ran_its_jobs_is_for_a_person(world, conclusion, advice):
    issue, repo, pull = await opened(world)
    repo.add_run(pull.head, "CI", {}, conclusion=conclusion)
    await world.until(issue, "PAUSED")
    await world.wait(7200)
    assert [advice in said for said in world.said(issue)[1:]] == [True]
    repo.add_run(pull.head, "CI", {"test": "success"})
    assert (await world.state(issue), world.asked(FIXER)) == ("WAITING_HUMAN_REVIEW", [])


async def test_a_required_job_that_never_ran_is_not_called_green(world):
    issue, repo, pull = await opened(world, config="draft: false")
    repo.require_checks("integration", classic=True)
    repo.add_check(pull.head, "unit", "success")
    await world.wait(3 * 3600)
    assert "`integration` is required, but has not run" in world.said(issue)[-1]
    assert world.asked(REVIEWER) == []


@pytest.mark.long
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


@pytest.mark.long
async def test_policy_checks_spend_no_attempt_and_do_not_hold_up_the_hand_over(world):
    issue, repo, pull = await opened(world, config="ignore_checks: ['coverage/*']")
    repo.require_checks("license/cla")
    repo.add_check(pull.head, "test", "success")
    repo.add_check(pull.head, "DCO", "action_required")
    repo.add_status(pull.head, "license/cla", "pending")
    repo.add_status(pull.head, "coverage/patch", "failure")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert "must settle these checks: `DCO`, `license/cla`" in world.status(issue)


async def test_another_apps_failure_is_fixed_from_its_output(world):
    _, repo, pull = await opened(world)
    repo.add_check(pull.head, "style", "failure", summary="One problem", text="greeting.txt:1 wants a capital")
    world.model.script(FIXER, write("Hello\n"), done("style: a capital"), about="wants a capital")
    await world.wait(60)
    assert len(pull.commits) == 2


@pytest.mark.long
async def test_a_failure_with_no_log_is_reproduced_locally(world):
    issue, repo, pull = await opened(world)
    pull.push({"greeting.txt": "broken\n"})
    repo.add_run(pull.head, "CI", {"test": "failure"}).logs_expired = True
    world.model.script(FIXER, write("hello\n"), done("fix: mend it"), about="the greeting is broken")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert repo.read(pull.head, "greeting.txt") == "hello\n"


async def test_a_failure_that_cannot_be_read_or_reproduced_is_not_fixed_blind(world):
    issue, repo, pull = await opened(world)
    repo.add_status(pull.head, "jenkins", "failure", "Build failed")
    await world.until(issue, "PAUSED")
    assert ("`jenkins` failed with no log" in world.said(issue)[-1], world.asked(FIXER)) == (True, [])


async def test_ci_is_polled_when_its_events_are_lost(world):
    repo = world.repository(ci=False)
    workflow = repo.add_workflow("CI", {"lint": lint})
    workflow.hold()
    issue = world.labelled(repo)
    await world.wait(90)
    world.github.webhooks.drop()
    workflow.release()
    assert await world.state(issue) == "WAITING_TESTS"
    await world.wait(60)
    assert await world.state(issue) == "WAITING_HUMAN_REVIEW"
