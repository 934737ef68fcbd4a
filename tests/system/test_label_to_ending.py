"""Each way from a label to an ending."""

import pytest

from autodev.app.testing.model import Gate, call, finish
from support.world import CODER, FIXER, PLANNER, REVIEWER, answered, approve, done, plan, send_back, write


async def test_straight_through(world):
    repo = world.repository(ci=False)
    repo.add_workflow("CI", {"test": "sh tests/check.sh && grep hello greeting.txt"})
    issue, pull = await world.handed_over(repo)

    assert (pull.author, pull.draft, pull.title) == (world.github.bot, False, "fix: correct the greeting")
    assert pull.head.startswith("autodev/1-fix-the-greeting-")
    assert "Closes #1. Requested by @maintainer." in pull.body
    assert "It says hello" in pull.body
    assert [commit.verified for commit in pull.commits] == [True]
    assert repo.read(pull.head, "greeting.txt") == "hello\n"
    assert repo.read("main", "greeting.txt") == "helo\n"
    assert issue.labels == ["auto-dev", "autodev:review"]
    assert "✔ CI green" in world.status(issue)
    assert " of $5.00" in world.status(issue)
    assert world.commit_status(pull) == "success"
    assert [review.state for review in world.reviews(pull)] == ["COMMENTED"]

    pull.merge()
    assert await world.state(issue) == "COMPLETED"
    assert (issue.state, issue.labels, list(repo.branches)) == ("closed", ["auto-dev"], ["main"])
    assert len(world.said(issue)) == 1
    assert world.checkouts() == []


async def test_the_pull_request_is_a_draft_until_the_hand_over(world):
    repo = world.repository()
    issue = world.labelled(repo)
    await world.until(issue, "WAITING_TESTS")
    assert repo.pulls[0].draft
    assert (world.commit_status(repo.pulls[0]), issue.labels) == ("pending", ["auto-dev", "autodev:working"])


async def test_red_ci_then_fixed(world):
    world.model.script(CODER, write("hello!\n"), done())
    world.model.script(FIXER, call("read_file", path="greeting.txt"), write("hello\n"), done("style: do not shout"))
    issue, pull = await world.handed_over()

    opening, after_reading, _ = world.asked(FIXER)
    assert "greeting.txt:1: error: no shouting" in opening.opening
    assert "hello!" in after_reading.latest
    assert [commit.message.strip() for commit in pull.commits] == ["fix: correct the greeting", "style: do not shout"]
    assert "CI green after 1 fix" in world.status(issue)


@pytest.mark.long
async def test_three_failed_fixes_then_retry(world):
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

    world.model.script(FIXER, write("hello\n"), done("fix: at last"))
    assert await world.command(pull, "/autodev retry") == ""
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (issue.repo.pulls, len(pull.commits), (await world.task(issue)).run) == ([pull], 5, 2)
    assert len(world.conversations(PLANNER)) == 1


async def test_failing_tests_go_back_to_the_coder_before_any_push(world):
    world.model.script(CODER, write("broken\n"), done(), write("hello\n"), done())
    _, pull = await world.handed_over()
    assert "the greeting is broken" in world.asked(CODER)[2].latest
    assert len(pull.commits) == 1


async def test_review_sent_back(world):
    world.model.script(REVIEWER, send_back("Greet the world too."))
    world.model.script(CODER, write("hello world\n"), done("fix: greet the world"), about="Greet the world too.")
    _, pull = await world.handed_over()

    assert pull.repo.read(pull.head, "greeting.txt") == "hello world\n"
    assert ["changes needed" in review.body for review in world.reviews(pull)] == [True, False]
    assert [(comment.path, comment.body.split("\n")[-1]) for comment in pull.review_comments] == [
        ("greeting.txt", "Greet the world too.")
    ]


@pytest.mark.long
async def test_a_reviewer_that_is_never_content_hands_over_after_two_rounds(world):
    for number in range(3):
        world.model.script(REVIEWER, send_back("Still not right."))
        world.model.script(CODER, write(f"hello {number}\n"), done())
    issue, pull = await world.handed_over()
    assert (len(world.conversations(CODER)), len(world.reviews(pull))) == (3, 3)
    assert len(pull.review_comments) == 1
    assert "Reviewed, with open points" in world.status(issue)


async def test_findings_become_annotations_and_one_outside_the_diff_moves_to_the_body(world):
    inside = {"path": "greeting.txt", "line": 1, "severity": "minor", "text": "No capital."}
    outside = {"path": "other.txt", "line": 2, "severity": "suggestion", "text": "Count in words?"}
    world.model.script(REVIEWER, finish(verdict="NEEDS_DISCUSSION", summary="Which tone?", findings=[inside, outside]))
    _, pull = await world.handed_over()

    [review] = world.reviews(pull)
    assert "needs a person's decision" in review.body
    assert "`other.txt:2`: Count in words?" in review.body
    assert [(comment.path, comment.line) for comment in review.comments] == [("greeting.txt", 1)]
    [check] = [run for run in pull.repo.check_runs if run.name == "AutoDev review"]
    assert [(note["path"], note["annotation_level"]) for note in check.annotations] == [
        ("greeting.txt", "warning"),
        ("other.txt", "notice"),
    ]


async def test_a_plan_that_is_too_large_is_not_coded(world):
    world.model.script(PLANNER, plan(complexity="L"))
    issue = world.labelled()
    await world.until(issue, "FAILED")
    assert "The plan is of size L, and the limit is M." in world.said(issue)[-1]
    assert "`/autodev split`" in world.said(issue)[-1]
    assert (world.asked(CODER), list(issue.repo.branches)) == ([], ["main"])


async def test_a_diff_that_stays_too_large_is_not_pushed(world):
    world.model.script(CODER, write("hello\n" * 1600), done(), done(), done(), done())
    issue = world.labelled()
    await world.until(issue, "FAILED")
    assert "1,601 lines, and the limit is 300" in world.asked(CODER)[2].latest
    assert "1,601 lines, and the limit is 1,500" in world.said(issue)[-1]
    assert list(issue.repo.branches) == ["main"]


@pytest.mark.long
async def test_the_limits_count_every_commit_of_autodevs_and_none_of_a_persons(world):
    _, pull = await world.handed_over(config="max_diff_lines: 10")
    pull.push({"big.txt": "line\n" * 500, ".github/workflows/ci.yml": "on: push\n"})
    world.model.script(CODER, write("hi\n" * 8), answered, write("hi\n"), answered)
    await world.command(pull, "/autodev fix Say hi")
    assert "11 lines, and the limit is 10" in world.asked(CODER)[-2].latest
    assert pull.repo.read(pull.head, "greeting.txt") == "hi\n"


@pytest.mark.parametrize(
    "command",
    [
        "mkdir -p .github/workflows && echo 'on: push' > .github/workflows/x.yml",
        "mv .github/autodev.yml settings.yml",
        "ln -s .github/autodev.yml link",
    ],
)
async def test_a_blocked_path_is_never_pushed(world, command):
    amended = done(amendments=[{"path": path, "reason": "Needed"} for path in ("settings.yml", "link")])
    world.model.script(CODER, call("shell", command=command), amended, amended, amended, amended)
    issue = world.labelled()
    await world.until(issue, "FAILED")
    assert ".github/" in world.said(issue)[-1]
    assert not [write for write in world.github.writes if "/git/" in write.path]


async def test_an_agent_that_is_told_of_a_violation_can_correct_it(world):
    stray = write("hello\n") + write("x\n", "stray.txt") + write("four\n", "other.txt")
    amended = done(amendments=[{"path": "other.txt", "reason": "It greets too"}])
    world.model.script(CODER, stray, amended, call("shell", command="rm stray.txt"), amended)
    _, pull = await world.handed_over()
    assert "`stray.txt` is not in the plan" in world.asked(CODER)[2].latest
    assert "`other.txt`: It greets too" in pull.body
    assert "stray.txt" not in pull.repo.modes(pull.head)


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


async def test_a_failed_runs_checkout_is_kept_for_a_week(world):
    world.model.script(PLANNER, plan(complexity="XL"))
    await world.until(world.labelled(), "FAILED")
    await world.wait(6 * 86400)
    assert len(world.checkouts()) == 1
    await world.wait(86400)
    assert world.checkouts() == []


@pytest.mark.long
@pytest.mark.parametrize("order", [("issues.closed", "pull_request.closed"), ("pull_request.closed", "issues.closed")])
async def test_a_merge_completes_whichever_event_comes_first(world, order):
    issue, pull = await world.handed_over()
    world.github.webhooks.hold()
    pull.merge()
    for name in order:
        world.github.webhooks.release(*world.github.webhooks.named(name))
        assert await world.state(issue) == "COMPLETED"


@pytest.mark.long
async def test_two_installations_at_once(world):
    await world.restart(AUTODEV_ALLOWED_REPOS="acme/*,Globex/*")
    gates = [Gate(), Gate()]
    for gate, word in zip(gates, ("acme", "globex"), strict=True):
        world.model.script(CODER, write(f"hello {word}\n"), gate, done(), about=word)
    issues = [world.labelled(world.repository(owner=owner), body=f"Greet {owner}") for owner in ("acme", "globex")]
    for gate in gates:
        await gate.reached.wait()
    for gate in gates:
        gate.release()

    for issue, word in zip(issues, ("acme", "globex"), strict=True):
        await world.until(issue, "WAITING_HUMAN_REVIEW")
        assert issue.repo.read(issue.repo.pulls[0].head, "greeting.txt") == f"hello {word}\n"


@pytest.mark.long
async def test_a_restart_in_each_state(world):
    gates = {
        state: Gate() for state in ("NEW", "PLANNING_DONE", "TESTS_FAILED", "READY_FOR_REVIEW", "CHANGES_REQUESTED")
    }
    read = call("read_file", path="greeting.txt")
    world.model.script(PLANNER, finish(question="Which greeting?"))
    world.model.script(PLANNER, read, gates["NEW"], plan())
    world.model.script(CODER, write("hello!\n"), gates["PLANNING_DONE"], done())
    world.model.script(FIXER, write("hello.\n"), gates["TESTS_FAILED"], done())
    world.model.script(REVIEWER, read, gates["READY_FOR_REVIEW"], send_back("No full stop."))
    world.model.script(CODER, write("hello\n"), gates["CHANGES_REQUESTED"], done())
    world.model.script(REVIEWER, approve())
    issue = world.labelled()

    async def restart_in(state):
        if state in gates:
            await gates[state].reached.wait()
        else:
            await world.until(issue, state)
        assert (await world.task(issue)).state == state
        await world.harness.stop()
        if state in gates:
            gates[state].release()
        await world.restart()

    await restart_in("PAUSED")
    issue.comment("The first one.")
    for state in ("NEW", "PLANNING_DONE", "WAITING_TESTS"):
        await restart_in(state)
    for state in ("TESTS_FAILED", "READY_FOR_REVIEW"):
        await world.settle()
        world.clock.advance(61)
        await restart_in(state)
    for state in ("CHANGES_REQUESTED", "WAITING_HUMAN_REVIEW"):
        await restart_in(state)
    [pull] = issue.repo.pulls
    pull.merge()
    await restart_in("COMPLETED")

    assert issue.repo.read("main", "greeting.txt") == "hello\n"
    assert (len(pull.commits), len(world.reviews(pull))) == (3, 2)
    assert "**AutoDev · done**" in world.status(issue)
    first_turns = [str(request.body) for request in world.model.requests if request.turn == 0]
    assert len(first_turns) == len(set(first_turns)) == 7


async def test_with_no_sandbox_nothing_is_executed_and_the_pull_request_says_so(world):
    await world.restart(AUTODEV_SANDBOX="none")
    _, pull = await world.handed_over()
    assert "shell" not in world.asked(CODER)[0].tools
    assert "executed nothing" in pull.body


async def test_a_straight_task_takes_at_most_22_writes_and_50_requests(world):
    """The agents are held until each state is published, so that no write is saved by coalescing."""
    gates = {"planning": Gate(), "coding": Gate(), "reviewing": Gate()}
    world.model.script(PLANNER, gates["planning"], plan())
    world.model.script(CODER, gates["coding"], write("hello\n"), done())
    world.model.script(REVIEWER, gates["reviewing"], approve())

    async def open_gate(exchange):
        for headline, gate in gates.items():
            if exchange.is_write and f"AutoDev · {headline}" in str(exchange.body):
                gate.release()

    issue = world.repository().open_issue("Fix the greeting")
    await world.settle()
    await world.restart()  # So that the tokens are counted too.
    world.github.after.append(open_gate)
    world.github.requests.clear()
    issue.label("auto-dev")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    issue.repo.pulls[0].merge()
    await world.until(issue, "COMPLETED")

    polls = r"/actions/runs$|/status$|/rules/branches/|/branches/main$|/app/hook/deliveries"
    counted = [
        request
        for request in world.github.requests
        if not request.matches("GET", polls) and request.query.get("filter") != "latest"
    ]
    print(f"{len(world.github.writes)} writes, {len(counted)} requests")
    assert len(issue.comments[0].earlier_bodies) == 5
    assert len(world.github.writes) <= 22
    assert len(counted) <= 50
