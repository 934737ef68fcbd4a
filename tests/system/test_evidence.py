"""Pull requests that prove themselves: proof, weakened tests, blame, set-up, local checks and steps."""

import pytest

from autodev.agents.workspace import Diff, FileChange
from autodev.app.testing.model import Gate, call
from autodev.handlers.task.decisions import only_tidies
from support.containers import containers, imported_image
from support.world import CODER, FIXER, PLANNER, REVIEWER, answered, done, plan, send_back, write

TESTS = """import unittest
from calc import add


class T(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(add(0, 0), 0)
"""
REGRESSION = TESTS + "\n    def test_two(self):\n        self.assertEqual(add(1, 1), 2)\n"
FIXED = write("def add(a, b):\n    return a + b\n", "calc.py")
BUG = plan(kind="bug", files=["calc.py", "test_calc.py"])
NOT_RUN = "local_tests: no\n"  # Weakening is found by reading the tests.
CI_ALONE = "Only the repository's CI tests this change."
INTACT = "No test was removed, skipped or loosened."
FAILED_TEST = "FAIL: test_two (test_calc.T.test_two)\nAssertionError: 3 != 2"


def calculator(world, config="test_command: python3 -m unittest\n", **options):
    files = {
        "calc.py": "def add(a, b):\n    return a - b\n",
        "test_calc.py": TESTS,
        ".github/autodev.yml": "setup: []\n" + config,
    }
    world.model.script(PLANNER, BUG)
    return world.repository(files=files, **options)


def evidence_checks(repo):
    return [(run.head_sha, run.title) for run in repo.check_runs if run.name == "AutoDev evidence"]


async def test_a_bug_fix_without_proof_goes_back_once_and_the_evidence_is_renewed_on_each_push(world):
    world.model.script(CODER, FIXED, done(), write(REGRESSION, "test_calc.py"), done())
    issue, pull = await world.handed_over(calculator(world))
    assert "calc.py" in world.asked(PLANNER)[0].opening
    assert "no test that `python3 -m unittest` runs fails on the old code" in world.asked(CODER)[2].latest
    assert "test_two` | fails: `AssertionError: 0 != 2` | passes |\n| 1 existing test | passes | passes |" in pull.body
    assert f"head {pull.head_sha[:7]}" in pull.body
    assert ("✔ Proven" in world.status(issue), "Proven" in world.asked(REVIEWER)[0].opening) == (True, True)

    first = pull.head_sha
    pull.push({"test_calc.py": TESTS})
    await world.wait(60)
    assert ("**Unproven.**" in pull.body, f"head {pull.head_sha[:7]}" in pull.body) == (True, True)
    assert evidence_checks(issue.repo) == [(first, "Proven"), (pull.head_sha, "Unproven")]


async def test_changed_behaviour_that_is_explained_and_shown_with_the_diff_is_approved_once(world):
    flipped = write(TESTS.replace("(0, 0), 0)", "(0, 0), 1)"), "test_calc.py")
    change = write("def add(a, b):\n    return a + b + 1\n", "calc.py")
    world.model.script(CODER, change, flipped, done(notes="The request asks for one more."))
    issue = world.labelled(calculator(world, "test_command: python3 -m unittest\napproval: diff\n"))
    await world.settle()
    assert "Behaviour changed" in world.said(issue)[-1]
    await world.command(issue, "/autodev approve")
    await world.wait(600)
    assert (await world.state(issue), len(world.asked(CODER))) == ("WAITING_HUMAN_REVIEW", 3)


async def test_a_weakened_test_keeps_the_pull_request_a_draft_until_a_writer_accepts_it(world):
    skipped = write(
        REGRESSION.replace("    def test_zero", '    @unittest.skip("no")\n    def test_zero'), "test_calc.py"
    )
    world.model.script(CODER, FIXED + skipped, done(), done())
    issue = world.labelled(calculator(world, NOT_RUN, private=False))
    await world.until(issue, "PAUSED")
    [pull] = issue.repo.pulls
    assert "weakens the tests" in world.asked(CODER)[2].latest
    assert all("`test_calc.py:6`" in shown for shown in (pull.body, world.said(issue)[-1]))
    assert all(text in pull.body for text in ("**Not run.**", "`local_tests` is off", CI_ALONE))
    pull.comment("/autodev approve", by="stranger")
    await world.wait(3600)
    assert (pull.draft, world.commit_status(pull), len(world.said(issue))) == (True, "pending", 2)

    await world.command(pull, "/autodev approve")
    assert (await world.state(issue), pull.draft, "(accepted)" in pull.body) == ("WAITING_HUMAN_REVIEW", False, True)
    assert "Nothing here is waiting" in await world.command(pull, "/autodev approve")


async def test_a_changed_expectation_is_weakening_only_when_made_for_red_ci(world):
    repo = calculator(world, NOT_RUN, ci=False)
    bent = REGRESSION.replace("0), 0)", "0), 1)")
    repo.add_workflow(
        "CI", {"odd": lambda files: ("odd" not in files or "1), 3)" in files["test_calc.py"], "error: 2")}
    )
    world.model.script(CODER, FIXED + write(bent, "test_calc.py"), done())
    issue, pull = await world.handed_over(repo)
    assert "**Changed expectations**\n- `test_calc.py:7`" in pull.body
    assert "**Weakened tests**" not in pull.body and INTACT not in pull.body

    world.model.script(FIXER, write(bent.replace("1), 2)", "1), 3)"), "test_calc.py"), done(), done())
    pull.push({"odd": "One and one make three.\n"})
    await world.until(issue, "PAUSED")
    assert "**Weakened tests**" in pull.body and INTACT not in pull.body


def failing_with(logs):
    """A CI job that fails with each of the logs in turn, and passes when none is left."""
    return lambda _: (False, logs.pop(0)) if logs else (True, "")


def allow_reruns(repo):
    repo.installation.accept_permissions({**repo.installation.permissions, "actions": "write"})


async def test_an_infrastructure_or_flaky_failure_is_re_run_for_free_and_a_test_that_fails_again_is_ours(world):
    report = '<testsuite name="s"><testcase name="test_two"/></testsuite>'
    repo = world.repository(files={"tests/check.sh": f"echo '{report}' > /tmp/report.xml"}, ci=False)
    allow_reruns(repo)
    builds, tests = ["Error: No space left on device"], [FAILED_TEST]
    repo.add_workflow("CI", {"build": failing_with(builds), "test": failing_with(tests)})
    issue, pull = await world.handed_over(repo)
    assert (builds, tests, world.asked(FIXER), "✔ CI green &" in world.status(issue)) == ([], [], [], True)

    tests += [FAILED_TEST] * 2
    world.model.script(FIXER, write("hello, world\n"), done())
    pull.push({"other.txt": "A person's.\n"})
    await world.until(issue, "WAITING_TESTS")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (tests, "CI green after 1 fix" in world.status(issue)) == ([], True)


async def test_infrastructure_that_stays_down_is_for_a_person_and_is_re_run_once_if_that_is_permitted(world):
    def reruns():
        return sum("rerun" in sent.path and sent.status == 201 for sent in world.github.writes)

    repo = world.repository(config=NOT_RUN, ci=False)
    repo.add_workflow("CI", {"test": lambda _: (False, "npm error ECONNRESET")})
    await world.until(issue := world.labelled(repo), "PAUSED")
    assert ("not on this change. Re-run it" in world.said(issue)[-1], reruns()) == (True, 0)

    allow_reruns(repo)
    await world.wait(3600)
    await world.until(issue, "PAUSED")
    assert ("not on this change. Re-run it" in world.said(issue)[-1], reruns()) == (True, 1)
    assert world.asked(FIXER) == []


async def test_a_job_that_already_fails_on_the_base_is_ours_only_if_it_says_more(world):
    repo, old = world.repository(config=NOT_RUN, ci=False), "old.py:12:1: error: unused import (0.4s)"
    repo.add_workflow("CI", {"test": failing_with([f"{old}\ngreeting.txt:1:1: error: a new complaint", old])})
    repo.add_run("main", "CI", {"test": "failure"}, log="old.py:9:1: error: unused import (0.2s)", event="push")
    world.model.script(FIXER, write("hello, world\n"), done())
    issue, _ = await world.handed_over(repo)
    assert len(world.conversations(FIXER)) == 1
    assert "Already failing on the base: `test`" in world.status(issue)


async def test_the_repositorys_checks_get_four_rounds_and_proof_gets_one_and_what_is_left_is_shown(world):
    config = "checks: ['! grep -Hn TODO greeting.txt', 'echo old.txt:1: error; false']"
    attempts = [turn for number in range(5) for turn in (write(f"hello TODO {number}\n"), done())]
    world.model.script(PLANNER, plan(kind="bug"))
    world.model.script(CODER, *attempts)
    _, pull = await world.handed_over(config=config)
    said = [request.latest for request in world.asked(CODER) if "checks fail" in request.latest]
    assert [f"hello TODO {number}" in text and "old.txt" not in text for number, text in enumerate(said)] == [True] * 4
    assert "Checks that ran: `! grep -Hn TODO greeting.txt`, `echo old.txt:1: error; false`." in pull.body
    assert "Still failing: `! grep -Hn TODO greeting.txt`." in pull.body
    assert ["fails on the old code" in text for text in said] == [True, False, False, False]
    assert "**Unproven.** No test fails on the base" in pull.body


@pytest.mark.faults
async def test_a_plan_of_three_steps_runs_all_three_and_resumes_at_the_right_one(world):
    steps = [{"title": f"Write part {number}"} for number in (1, 2, 3)]
    world.model.script(PLANNER, plan(steps=steps, files=["1.txt", "2.txt", "3.txt"]))
    gate = Gate()
    world.model.script(CODER, write("1\n", "1.txt"), done("feat: one"), about="step 1 of 3")
    world.model.script(
        CODER, write("?\n", "2.txt"), done(), gate, write("2\n", "2.txt"), done("feat: two"), about="step 2 of"
    )
    world.model.script(CODER, write("3\n", "3.txt"), done("feat: three"), about="step 3 of 3")
    world.model.script(REVIEWER, send_back("Not a number."), about="+?")
    issue = world.labelled()
    await gate.reached.wait()
    await world.harness.stop()
    gate.release()
    await world.restart()
    await world.until(issue, "WAITING_HUMAN_REVIEW")

    [pull] = issue.repo.pulls
    assert [commit.message.strip() for commit in pull.commits] == ["feat: one", "feat: two", "feat: three"]
    assert (pull.title, issue.repo.read(pull.head, "2.txt")) == ("Fix the greeting", "2\n")
    assert (len(world.conversations(CODER)), len(world.conversations(REVIEWER))) == (3, 5)


async def test_each_step_that_changes_something_is_a_commit_and_is_refined_for_three_rounds_at_most(world):
    steps = [{"title": title} for title in ("One", "Needless", "Three")]
    world.model.script(PLANNER, plan(steps=steps, files=["greeting.txt", "3.txt"]))
    tries = [turn for n in range(9) for turn in (write(f"try {n}\n"), done("feat: one"))]
    world.model.script(CODER, *tries, about="step 1 of")
    world.model.script(CODER, done(), about="step 2 of")
    world.model.script(CODER, write("3\n", "3.txt"), done("feat: three"), about="step 3 of")
    for _ in range(3):
        world.model.script(REVIEWER, send_back("No."), about="step 1 of")
    _, pull = await world.handed_over(config=NOT_RUN)
    assert [commit.message.strip() for commit in pull.commits] == ["feat: one", "feat: three"]
    assert (pull.title, pull.repo.read(pull.head, "greeting.txt")) == ("Fix the greeting", "try 2\n")


# Not Python's manifest: its set-up would take seconds to make a virtual environment.
SET_UP = {
    ".github/autodev.yml": "setup: cp Gemfile installed.txt\n"
    "test_command: grep -f greeting.txt installed.txt\n"
    "risk_profile: bold\n",  # Or the plan would have to be approved first.
    ".gitignore": "installed.txt\n",
    "Gemfile": "helo\n",
    "greeting.txt": "helo\n",
}


async def test_changed_dependencies_are_installed_only_after_approval(world):
    world.model.script(PLANNER, plan(files=["greeting.txt", "Gemfile"]))
    look = call("shell", command="cat installed.txt")
    world.model.script(CODER, look, write("hello\n") + write("hello\n", "Gemfile"), done())
    issue = world.labelled(files=SET_UP)
    await world.until(issue, "PAUSED")
    assert "helo" in world.asked(CODER)[1].latest
    assert all(text in world.said(issue)[-1] for text in ("edits `Gemfile`", "+hello", "/autodev approve"))
    await world.wait(86400)
    assert (await world.state(issue), list(issue.repo.branches)) == ("PAUSED", ["main"])

    issue.comment("/autodev approve")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    [pull] = issue.repo.pulls
    assert (await world.data(issue)).proof.evidence.head_passed
    assert "installed.txt" not in issue.repo.modes(pull.head)
    world.model.script(CODER, look, answered)
    await world.command(pull, "/autodev fix What is installed?")
    assert "hello" in world.asked(CODER)[-1].latest


async def test_without_a_working_environment_it_goes_on_with_ci_alone_and_says_so(world):
    _, pull = await world.handed_over(config="setup: exit 3")
    assert all(text in pull.body for text in ("**Not run.**", "dependencies could not be installed", CI_ALONE))


async def test_in_a_monorepo_only_the_affected_packages_are_tested_and_docs_need_no_proof(world):
    config = """
packages:
  core: {test_command: "test -e core.txt", instructions: Keep it small.}
  web: {test_command: "test -e ../core/core.txt", depends_on: core}
  tools: {test_command: "false"}
"""
    files = {".github/autodev.yml": config, "core/core.txt": "a\n", "web/web.txt": "a\n", "tools/tool.txt": "a\n"}
    world.model.script(PLANNER, plan(files=["core/core.txt"]))
    world.model.script(CODER, write("b\n", "core/core.txt"), done())
    _, pull = await world.handed_over(files=files)
    assert "Run in the sandbox: `core: test -e core.txt`, `web: test -e ../core/core.txt`." in pull.body
    assert "In core/: Keep it small." in world.asked(CODER)[0].system
    assert "**No proof needed.** A change to the docs" in pull.body and INTACT in pull.body


@pytest.mark.faults
async def test_weakening_after_the_hand_over_makes_a_draft_again_and_an_earlier_approval_does_not_cover_it(world):
    world.model.script(CODER, FIXED + write(REGRESSION, "test_calc.py"), done())
    issue, pull = await world.handed_over(calculator(world))
    world.github.webhooks.hold("issue_comment.created")
    pull.comment("/autodev approve")
    pull.push({"test_calc.py": REGRESSION.replace("self.assertEqual(add(0, 0), 0)", "pass")})
    await world.until(issue, "PAUSED")
    world.github.webhooks.resume()
    pull.approve()
    issue.repo.push("main", {"calc.py": "conflicting\n"})
    await world.wait(3600)
    assert "not the latest version" in world.said(pull)[0]
    assert (await world.state(issue), pull.draft, world.commit_status(pull)) == ("PAUSED", True, "pending")


async def test_a_change_to_the_dependencies_can_be_turned_down_and_a_persons_is_not_tested_with_the_old_ones(world):
    world.model.script(PLANNER, plan(files=["greeting.txt", "Gemfile"]))
    without = write("helo\n", "Gemfile") + write("hel\n")
    world.model.script(CODER, write("new\n", "Gemfile"), done(), without, done())
    issue = world.labelled(files=SET_UP)
    await world.until(issue, "PAUSED")
    await world.command(issue, "/autodev fix Add no dependency")
    assert "Add no dependency" in world.asked(CODER)[2].latest
    [pull] = issue.repo.pulls
    assert [file.path for file in pull.files] == ["greeting.txt"]

    pull.push({"greeting.txt": "hi\n", "Gemfile": "hi\n"})
    await world.wait(60)
    assert ("A push changed the dependencies" in pull.body, world.asked(FIXER)) == (True, [])


def test_a_formatter_may_tidy_the_change_but_not_the_rest():
    def diff(**removed):
        return Diff(files=[FileChange(path, added=lines + 1, removed=lines) for path, lines in removed.items()])

    assert [only_tidies(diff(a=1), after) for after in (diff(a=4), diff(a=200), diff(a=1, b=1))] == [True, False, False]


@pytest.mark.needs_tools
async def test_a_task_runs_in_the_repositorys_own_container_image(world, tmp_path):
    with imported_image(tmp_path) as default, imported_image(tmp_path) as own:
        await world.restart(AUTODEV_SANDBOX="podman", AUTODEV_SANDBOX_IMAGE=default)
        world.model.script(CODER, call("shell", command="readlink /bin/ls; echo hello > greeting.txt"), done())
        _, pull = await world.handed_over(config=f"image: {own}")
        assert "busybox" in world.asked(CODER)[1].latest
        assert "| the test command | passes | passes |" in pull.body, pull.body
        assert containers(own) == []
        _, other = await world.handed_over(name="other", config="image: localhost/absent")
        assert "localhost/absent" in other.body
