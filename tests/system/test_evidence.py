"""Pull requests that prove themselves: proof, weakened tests, blame, set-up, local checks and steps."""

import pytest

from autodev.agents.workspace import Diff, FileChange
from autodev.app.testing.model import Gate, call
from autodev.handlers.task.decisions import only_tidies
from support.containers import containers, imported_image
from support.world import CODER, FIXER, PLANNER, REVIEWER, answered, approve, done, plan, send_back, write

TESTS = """import unittest
from calc import add


class T(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(add(0, 0), 0)
"""
REGRESSION = TESTS + "\n    def test_two(self):\n        self.assertEqual(add(1, 1), 2)\n"
FIXED = write("def add(a, b):\n    return a + b\n", "calc.py")
BUG = plan(kind="bug", files=["calc.py", "test_calc.py"])
FAILED_TEST = "FAIL: test_two (test_calc.T.test_two)\nAssertionError: 3 != 2"


def calculator(world, config="", **options):
    files = {
        "calc.py": "def add(a, b):\n    return a - b\n",
        "test_calc.py": TESTS,
        ".github/autodev.yml": "setup: []\ntest_command: python3 -m unittest\n" + config,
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
    assert "test_two` | fails | passes |\n| 1 existing test | passes | passes |" in pull.body
    assert f"head {pull.head_sha[:7]}" in pull.body
    assert ("✔ Proven" in world.status(issue), "Proven" in world.asked(REVIEWER)[0].opening) == (True, True)

    first = pull.head_sha
    pull.push({"test_calc.py": TESTS})
    await world.wait(60)
    assert ("**Unproven.**" in pull.body, f"head {pull.head_sha[:7]}" in pull.body) == (True, True)
    assert evidence_checks(issue.repo) == [(first, "Proven"), (pull.head_sha, "Unproven")]


@pytest.mark.long
async def test_a_fix_that_stays_without_proof_is_shown_as_unproven(world):
    world.model.script(CODER, FIXED, done(), done())
    _, pull = await world.handed_over(calculator(world))
    assert "**Unproven.** No test fails on the base" in pull.body


async def test_a_docs_change_needs_no_proof_and_says_so(world):
    _, pull = await world.handed_over()
    assert "**No proof needed.** A change to the docs" in pull.body
    assert "No test was removed, skipped or loosened." in pull.body


async def test_a_weakened_test_keeps_the_pull_request_a_draft_until_a_writer_accepts_it(world):
    skipped = write(
        REGRESSION.replace("    def test_zero", '    @unittest.skip("no")\n    def test_zero'), "test_calc.py"
    )
    world.model.script(CODER, FIXED + skipped, done(), done())
    issue = world.labelled(calculator(world, private=False))
    await world.until(issue, "PAUSED")
    [pull] = issue.repo.pulls
    assert "weakens the tests" in world.asked(CODER)[2].latest
    assert all("`test_calc.py:6`" in shown for shown in (pull.body, world.said(issue)[-1]))
    pull.comment("/autodev approve", by="stranger")
    await world.wait(3600)
    assert (pull.draft, world.commit_status(pull), len(world.said(issue))) == (True, "pending", 2)

    await world.command(pull, "/autodev approve")
    assert (await world.state(issue), pull.draft, "(accepted)" in pull.body) == ("WAITING_HUMAN_REVIEW", False, True)
    assert "Nothing here is waiting" in await world.command(pull, "/autodev approve")


@pytest.mark.long
@pytest.mark.parametrize("for_ci", [False, True])
async def test_a_changed_expectation_is_weakening_only_when_made_for_red_ci(world, for_ci):
    repo = calculator(world, ci=False)
    bent = write("def add(a, b):\n    return a + b or 1\n", "calc.py")
    bent += write(REGRESSION.replace("0), 0)", "0), 1)"), "test_calc.py")
    repo.add_workflow("CI", {"odd": lambda files: ("or 1" in files["calc.py"], "error: zero must give one")})
    world.model.script(CODER, FIXED + write(REGRESSION, "test_calc.py") if for_ci else bent, done())
    world.model.script(FIXER, bent, done(), done())
    await world.until(world.labelled(repo), "PAUSED" if for_ci else "WAITING_HUMAN_REVIEW")
    assert ("**Weakened tests**" in repo.pulls[0].body) == for_ci
    assert for_ci or "**Changed expectations**, for you to judge\n- `test_calc.py:7`" in repo.pulls[0].body
    assert "No test was removed, skipped or loosened." not in repo.pulls[0].body


async def red(world, *logs, may_rerun=True):
    """A proven fix whose CI job fails with each log in turn, and then passes."""
    repo, remaining = calculator(world, ci=False), list(logs)
    if may_rerun:
        repo.installation.accept_permissions({**repo.installation.permissions, "actions": "write"})
    repo.add_workflow("CI", {"test": lambda _: (False, remaining.pop(0)) if remaining else (True, "")})
    world.model.script(CODER, FIXED + write(REGRESSION, "test_calc.py"), done())
    world.model.script(FIXER, write("def add(a, b):\n    return b + a\n", "calc.py"), done())
    return world.labelled(repo)


@pytest.mark.long
@pytest.mark.parametrize("log", ["Error: No space left on device", FAILED_TEST])
async def test_an_infrastructure_or_flaky_failure_is_re_run_and_spends_no_attempt(world, log):
    issue = await red(world, log)
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert (world.asked(FIXER), "✔ CI green &" in world.status(issue)) == ([], True)


@pytest.mark.long
async def test_a_test_that_fails_again_is_ours(world):
    issue = await red(world, FAILED_TEST, FAILED_TEST)
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert "CI green after 1 fix" in world.status(issue)


@pytest.mark.long
@pytest.mark.parametrize("may_rerun", [True, False])
async def test_infrastructure_that_stays_down_is_for_a_person(world, may_rerun):
    issue = await red(world, *["npm error ECONNRESET"] * 5, may_rerun=may_rerun)
    await world.until(issue, "PAUSED")
    reruns = [sent for sent in world.github.writes if "rerun" in sent.path and sent.status == 201]
    assert ("not on this change. Re-run it" in world.said(issue)[-1], len(reruns)) == (True, may_rerun)
    assert world.asked(FIXER) == []


@pytest.mark.long
@pytest.mark.parametrize("more", ["", "\ncalc.py:2:1: error: a new complaint"])
async def test_a_job_that_already_fails_on_the_base_is_ours_only_if_it_says_more(world, more):
    issue = await red(world, "old.py:12:1: error: unused import (0.4s)" + more)
    issue.repo.add_run("main", "CI", {"test": "failure"}, log="old.py:9:1: error: unused import (0.2s)", event="push")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert bool(world.asked(FIXER)) == bool(more)
    assert ("Already failing on the base: `test`" in world.status(issue)) != bool(more)


@pytest.mark.long
async def test_the_repositorys_checks_get_four_rounds_on_the_files_as_they_now_are(world):
    config = "checks: ['! grep -Hn TODO greeting.txt', 'echo old.txt:1: error; false']"
    attempts = [turn for number in range(5) for turn in (write(f"hello TODO {number}\n"), done())]
    world.model.script(CODER, *attempts)
    _, pull = await world.handed_over(config=config)
    said = [request.latest for request in world.asked(CODER) if "checks fail" in request.latest]
    assert [f"hello TODO {number}" in text and "old.txt" not in text for number, text in enumerate(said)] == [True] * 4
    assert "Still failing: `! grep -Hn TODO greeting.txt`." in pull.body


@pytest.mark.long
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


@pytest.mark.long
async def test_a_step_is_refined_for_three_rounds_at_most(world):
    world.model.script(PLANNER, plan(steps=[{"title": "One"}, {"title": "Needless"}]))
    world.model.script(CODER, *[turn for n in range(9) for turn in (write(f"try {n}\n"), done())], about="step 1 of")
    world.model.script(CODER, done(), about="step 2 of")
    for _ in range(3):
        world.model.script(REVIEWER, send_back("No."), about="step 1 of")
    world.model.script(REVIEWER, approve())
    _, pull = await world.handed_over()
    assert (pull.repo.read(pull.head, "greeting.txt"), len(pull.commits)) == ("try 2\n", 1)


SET_UP = {
    ".github/autodev.yml": "setup: cp requirements.txt installed.txt\n"
    "test_command: grep -f greeting.txt installed.txt\n"
    "risk_profile: bold\n",  # Or the plan would have to be approved first.
    ".gitignore": "installed.txt\n",
    "requirements.txt": "helo\n",
    "greeting.txt": "helo\n",
}


@pytest.mark.long
async def test_changed_dependencies_are_installed_only_after_approval(world):
    world.model.script(PLANNER, plan(files=["greeting.txt", "requirements.txt"]))
    look = call("shell", command="cat installed.txt")
    world.model.script(CODER, look, write("hello\n") + write("hello\n", "requirements.txt"), done())
    issue = world.labelled(files=SET_UP)
    await world.until(issue, "PAUSED")
    assert "helo" in world.asked(CODER)[1].latest
    assert all(text in world.said(issue)[-1] for text in ("edits `requirements.txt`", "+hello", "/autodev approve"))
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


@pytest.mark.long
@pytest.mark.parametrize(
    ("config", "said"),
    [("setup: exit 3", "dependencies could not be installed"), ("local_tests: no", "`local_tests` is off")],
)
async def test_without_a_working_environment_it_goes_on_with_ci_alone_and_says_so(world, config, said):
    _, pull = await world.handed_over(config=config)
    assert all(text in pull.body for text in ("**Not run.**", said, "Only the repository's CI tests this change."))


@pytest.mark.long
async def test_in_a_monorepo_only_the_affected_packages_are_tested(world):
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


@pytest.mark.long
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


@pytest.mark.long
async def test_a_change_to_the_dependencies_can_be_turned_down(world):
    world.model.script(PLANNER, plan(files=["greeting.txt", "requirements.txt"]))
    without = write("helo\n", "requirements.txt") + write("hel\n")
    world.model.script(CODER, write("new\n", "requirements.txt"), done(), without, done())
    issue = world.labelled(files=SET_UP)
    await world.until(issue, "PAUSED")
    await world.command(issue, "/autodev fix Add no dependency")
    assert "Add no dependency" in world.asked(CODER)[2].latest
    assert [file.path for file in issue.repo.pulls[0].files] == ["greeting.txt"]


@pytest.mark.long
async def test_a_persons_change_to_the_dependencies_is_not_tested_with_the_old_ones(world):
    _, pull = await world.handed_over(files=SET_UP | {"requirements.txt": "helo\nhello\n"})
    pull.push({"greeting.txt": "hi\n", "requirements.txt": "hi\n"})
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
