"""Each way from a label to an ending."""

import pytest

from autodev.app.testing.model import Gate, call
from autodev.handlers.pipeline.per_repository import history_of
from support.world import (
    CODER,
    FIXER,
    PLANNER,
    REVIEWER,
    done,
    plan,
    send_back,
    write,
)

pytestmark = pytest.mark.no_test_command


async def test_straight_through(world):
    world.model.script(PLANNER, plan(risks=["Scripts match it."]))
    world.model.script(CODER, write("hello\n"), done(cause="It was misspelt.", notes="One more l.", risks=["So do I."]))
    repo = world.repository(ci=False, tested=True)
    repo.add_workflow("CI", {"test": "sh tests/check.sh && grep hello greeting.txt"})
    issue, pull = await world.drafted(repo)
    assert (pull.draft, world.commit_status(pull), issue.labels) == (True, None, ["auto-dev", "autodev:working"])

    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (pull.author, pull.draft, pull.title) == (world.github.bot, False, "fix: correct the greeting")
    assert pull.head.startswith("autodev/1-fix-the-greeting-")
    assert "Closes #1. Requested by @maintainer." in pull.body
    assert (
        "**Why.** It was misspelt.\n\n**Change.** One more l.\n\n**Risks**\n- Scripts match it.\n- So do" in pull.body
    )
    assert [commit.verified for commit in pull.commits] == [True]
    assert repo.read(pull.head, "greeting.txt") == "hello\n"
    assert repo.read("main", "greeting.txt") == "helo\n"
    assert issue.labels == ["auto-dev", "autodev:review"]
    assert "✔ CI green" in world.status(issue)
    assert " of $5.00" in world.status(issue)
    assert world.commit_status(pull) == "success"
    [reviewed] = [run for run in repo.check_runs if run.name == "AutoDev review"]
    assert (world.reviews(pull), reviewed.conclusion, "Scripts match it." in reviewed.summary) == ([], "success", True)

    pull.merge()
    assert await world.state(issue) == "COMPLETED"
    assert (issue.state, issue.labels, list(repo.branches)) == ("closed", ["auto-dev"], ["main"])
    assert len(world.said(issue)) == 1
    assert world.checkouts() == []


async def test_red_ci_is_fixed_and_the_record_of_that_reaches_the_next_plan(world):
    world.model.script(CODER, write("hello!\n"), done())
    world.model.script(FIXER, call("read_file", path="greeting.txt"), write("hello\n"), done("style: do not shout"))
    issue, pull = await world.handed_over()

    opening, after_reading, _ = world.asked(FIXER)
    assert "greeting.txt:1: error: no shouting" in opening.opening
    assert "hello!" in after_reading.latest
    assert [commit.message.strip() for commit in pull.commits] == ["fix: correct the greeting", "style: do not shout"]
    assert "CI green after 1 fix" in world.status(issue)
    assert "No estimate of the cost yet" in world.status(issue)

    pull.merge()
    await world.until(issue, "COMPLETED")
    record = await history_of(world.harness.service, (await world.task(issue)).subject.repository)
    assert [entry.grade for entry in record.entries] == ["success"]
    second = issue.repo.open_issue("Fix the greeting")
    await world.command(second, "/autodev plan")
    assert "lint failed; style: do not shout" in world.conversations(PLANNER)[1].opening
    assert "Estimated cost: about \\$0." in world.status(second)


@pytest.mark.settings(AUTODEV_LIGHT_MODEL="claude-haiku-5-5")
async def test_three_failed_fixes_move_up_the_tiers_and_end_the_run_until_a_retry(world):
    world.model.script(CODER, write("hello!\n"), done())
    for attempt in range(3):
        world.model.script(FIXER, write(f"hello {attempt}!\n"), done(f"fix: attempt {attempt}"))
    issue = world.labelled()
    await world.until(issue, "FAILED")
    [pull] = issue.repo.pulls
    assert "still fail after 3 attempts at a fix: `lint`" in world.said(issue)[-1]
    assert "attempt 1" in world.conversations(FIXER)[2].opening
    assert (len(pull.commits), pull.draft, world.commit_status(pull)) == (4, True, "failure")
    assert issue.labels == ["auto-dev", "autodev:failed"]
    models = [request.body["model"] for role in (CODER, FIXER) for request in world.conversations(role)]
    assert models == ["claude-haiku-5-5", "claude-sonnet-5-5", "claude-opus-5-5", "claude-opus-5-5"]

    world.model.script(FIXER, write("hello\n"), done("fix: at last"))
    assert await world.command(pull, "/autodev retry") == ""
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (issue.repo.pulls, len(pull.commits), (await world.task(issue)).run) == ([pull], 5, 2)
    assert len(world.conversations(PLANNER)) == 1


async def test_a_violation_and_failing_tests_go_back_to_the_coder_before_any_push(world):
    stray = write("broken\n") + write("x\n", "stray.txt") + write("four\n", "other.txt")
    amended = done(amendments=[{"path": "other.txt", "reason": "It greets too"}])
    world.model.script(CODER, stray, amended, call("shell", command="rm stray.txt"), amended, write("hello\n"), amended)
    _, pull = await world.drafted(tested=True)
    assert "`stray.txt` is not in the plan" in world.asked(CODER)[2].latest
    assert "the greeting is broken" in world.asked(CODER)[4].latest
    assert "`other.txt`: It greets too" in pull.body
    assert ("stray.txt" in pull.repo.modes(pull.head), len(pull.commits)) == (False, 1)


async def test_a_review_sends_the_change_back_twice_and_then_it_is_handed_over(world):
    for number in range(3):
        world.model.script(REVIEWER, send_back("Greet the world too."))
        world.model.script(CODER, write(f"hello {number}\n"), done(), about="Greet the world too." if number else "")
    issue, pull = await world.handed_over()
    assert (len(world.conversations(CODER)), pull.repo.read(pull.head, "greeting.txt")) == (3, "hello 2\n")
    assert [(comment.path, comment.body.split("\n")[-1]) for comment in pull.review_comments] == [
        ("greeting.txt", "Greet the world too.")
    ]
    assert "Reviewed, with open points" in world.status(issue)

    await world.command(pull, "/autodev review")
    assert ["changes needed" in review.body for review in world.reviews(pull)] == [True, True, True, False]


async def test_a_plan_that_is_too_large_is_not_coded_and_its_checkout_is_kept_for_a_week(world):
    world.model.script(PLANNER, plan(complexity="L"))
    issue = world.labelled()
    await world.until(issue, "FAILED")
    assert "The plan is of size L, and the limit is M." in world.said(issue)[-1]
    assert "`/autodev split`" in world.said(issue)[-1]
    assert (world.asked(CODER), list(issue.repo.branches)) == ([], ["main"])

    await world.wait(6 * 86400)
    assert len(world.checkouts()) == 1
    await world.wait(86400)
    assert world.checkouts() == []


async def test_a_diff_that_stays_too_large_is_not_pushed(world):
    world.model.script(CODER, write("hello\n" * 1600), done(), done(), done(), done())
    issue = world.labelled()
    await world.until(issue, "FAILED")
    assert "1,601 lines, and the limit is 300" in world.asked(CODER)[2].latest
    assert "1,601 lines, and the limit is 1,500" in world.said(issue)[-1]
    assert list(issue.repo.branches) == ["main"]


async def test_a_blocked_path_is_never_pushed(world):
    command = (
        "mkdir .github/workflows && echo 'on: push' > .github/workflows/x.yml && "
        "mv .github/autodev.yml settings.yml && ln -s .github/autodev.yml link"
    )
    amended = done(amendments=[{"path": path, "reason": "Needed"} for path in ("settings.yml", "link")])
    world.model.script(CODER, call("shell", command=command), amended, amended, amended, amended)
    issue = world.labelled(config="max_files: 9\n")
    await world.until(issue, "FAILED")
    refused = world.said(issue)[-1].partition("Limits are set in")[0]
    assert all(f"`.github/{path}` is blocked" in refused for path in ("workflows/x.yml", "autodev.yml")), refused
    assert "links `link` with the blocked path `.github" in refused
    assert not [write for write in world.github.writes if "/git/" in write.path]


@pytest.mark.parametrize("how", ["command", "unlabel", "close"])
async def test_cancelled_in_mid_step(world, how):
    gate = Gate()
    world.model.script(CODER, write("half done\n"), gate, done())
    issue = world.labelled()
    await gate.reached.wait()
    {
        "command": lambda: issue.comment("/autodev cancel"),
        "unlabel": lambda: issue.unlabel("auto-dev"),
        "close": issue.close,
    }[how]()

    assert await world.state(issue) == "CANCELLED"
    gate.release()
    assert "**AutoDev · cancelled**" in world.status(issue)
    assert (list(issue.repo.branches), world.checkouts()) == (["main"], [])
    storage = world.harness.service.storage((await world.task(issue)).id)
    assert b"+half done" in await storage.blob("1/left-in-checkout")


@pytest.mark.settings(AUTODEV_ALLOWED_REPOS="acme/*,Globex/*")
async def test_two_installations_at_once(world):
    gates = [Gate(), Gate()]
    for gate, word in zip(gates, ("acme", "globex"), strict=True):
        world.model.script(CODER, write(f"hello {word}\n"), gate, done(), about=word)
    issues = [world.labelled(world.repository(owner=owner), body=f"Greet {owner}") for owner in ("acme", "globex")]
    for gate in gates:
        await gate.reached.wait()
    for gate in gates:
        gate.release()

    for issue, word in zip(issues, ("acme", "globex"), strict=True):
        await world.until(issue, "WAITING_TESTS")
        assert issue.repo.read(issue.repo.pulls[0].head, "greeting.txt") == f"hello {word}\n"


@pytest.mark.settings(AUTODEV_SANDBOX="none")
async def test_with_no_sandbox_nothing_is_executed_and_the_pull_request_says_so(world):
    _, pull = await world.drafted(tested=True)
    assert "shell" not in world.asked(CODER)[0].tools
    assert "executed nothing" in pull.body
