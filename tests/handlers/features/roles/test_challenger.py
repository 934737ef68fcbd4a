"""The challenger: only what reproduces counts, and code says whose fault it is."""

import pytest

from autodev.agents.evidence.reproduction import ReproductionRun, first_failure, reproduce, symptoms
from autodev.app.testing.model import call, finish
from autodev.handlers.features.roles.examinations import with_claim
from support.roles import CHALLENGER, EMPTY, FLOORED, HALF, LIBRARY, MEAN, ODD, challenge, claim, unit_test
from support.telemetry import scrape
from support.world import CODER, answered, done, plan, write
from support.world import PLANNER as PLANNING

pytestmark = [pytest.mark.needs_tools, pytest.mark.no_test_command]
NOT_DETECTED = "setup: []\ntest_command: sh tests/check.sh\n"  # Or the library would be taken for pytest's.


def failed(output):
    return ReproductionRun("failed", output)


@pytest.mark.parametrize(
    ("on_base", "predates"),
    [
        (failed('File "a.py", line 9\nAssertionError: 1 != 2\nFAILED in 0.31s, seed 7'), True),
        (failed("AssertionError: 0 != 2"), False),
        (failed("ZeroDivisionError: division by zero"), False),
        (ReproductionRun("passed"), False),
        (ReproductionRun("void", "AssertionError: 1 != 2"), False),
    ],
)
async def test_a_fault_is_older_than_the_change_only_if_the_base_fails_in_the_same_way(on_base, predates):
    runs = [failed(f'File "a.py", line 3\nAssertionError: 1 != 2\nFAILED in 0.0{n}s, seed {n}') for n in range(3)]

    async def attempt(commit):
        return runs.pop() if commit == "head" else on_base

    found = await reproduce(attempt, base="base", head="head")
    assert (found.reproduces, found.predates_change) == (True, predates)


async def test_a_test_that_passes_once_does_not_reproduce():
    runs = [failed("no"), ReproductionRun("passed"), failed("no")]

    async def attempt(commit):
        return runs.pop()

    found = await reproduce(attempt, base="base", head="head")
    assert (found.failures, found.reproduces, found.on_base) == (2, False, None)


@pytest.mark.parametrize(
    ("outcomes", "gone"),
    [("passed passed passed", True), ("moot moot moot", True), ("passed passed failed", False), ("void", False)],
)
async def test_a_fault_is_gone_only_when_its_test_passes_every_time(outcomes, gone):
    runs = iter(outcomes.split())

    async def attempt(commit):
        return ReproductionRun(next(runs))

    assert (await first_failure(attempt, "head") is None) == gone


def test_the_source_that_pytest_shows_is_no_symptom():
    before = "    if not values: raise Error\n>   return a / b\nE   ZeroDivisionError\nmaths.py:6: ZeroDivisionError"
    assert symptoms(before) == symptoms(before.replace("not values", "values is None")) == {"E ZeroDivisionError"}


def test_one_task_at_a_time_may_open_an_issue_and_only_so_many_a_day():
    first = with_claim(None, "a", "one", 0, most=2)
    assert with_claim(first, "a", "two", 10, most=2) == first
    assert with_claim(first, "a", "two", 1000, most=2)["a"]["task"] == "two"
    full = with_claim(first, "b", "one", 0, most=2)
    assert "c" not in with_claim(full, "c", "one", 86_000, most=2)
    assert list(with_claim(full, "c", "one", 86_400, most=2)) == ["c"]


def persons_pull(repo, files=None, branch="topic"):
    repo.push(branch, files or {"maths.py": FLOORED + MEAN})
    return repo.open_pull(branch)


def findings(world, pull):
    [comment] = [said for said in world.said(pull) if "challenger on" in said]
    return comment


# Each claim is run up to eight times, so where the runner is not the point, the project is a shell script.
SCRIPT = {"half.sh": "echo 1.5\n"}
GIVES = 'got=$(sh half.sh); [ "$got" = {0} ] || {{ echo "error: $got != {0}"; exit 1; }}\n'.format


def on_script(name, expected, **changes):
    test_file = f"tests/test_{name}.sh"
    return claim(name, path="half.sh", test_file=test_file, command=f"sh {test_file}", **changes), GIVES(expected)


def break_script(world):
    world.model.script(PLANNING, plan(files=["half.sh"]))
    world.model.script(CODER, write("echo 1\n", "half.sh"), done())


async def test_the_changes_fault_goes_to_the_coder_and_an_older_one_becomes_an_issue(world):
    world.model.script(PLANNING, plan(files=["maths.py"]))
    world.model.script(CODER, write(FLOORED + MEAN, "maths.py"), done())
    world.model.script(CHALLENGER, *challenge((claim("odd"), ODD), (claim("empty", line=6), EMPTY)))
    world.model.script(CODER, write(HALF.replace("/ 2", "* 0.5") + MEAN, "maths.py"), done())
    issue, pull = await world.handed_over(files=LIBRARY, config=NOT_DETECTED + "challenge: always\n")

    revision = world.conversations(CODER)[1].opening
    assert "1 != 1.5" in revision and ODD in revision and "mean([])" not in revision
    [filed] = [other for other in issue.repo.issues if other is not issue]
    assert (filed.title, filed.labels) == ("The empty case goes wrong", ["autodev:finding"])
    assert "ZeroDivisionError" in filed.body and EMPTY in filed.body
    assert await world.task(filed) is None
    said = findings(world, pull)
    assert f"no longer reproduces on {pull.head_sha[:7]}" in said and f"see #{filed.number}" in said
    checks = [run.conclusion for run in pull.repo.check_runs if run.name == "AutoDev challenge"]
    assert checks == ["neutral", "success"]
    assert len(world.conversations(CHALLENGER)) == 1
    assert pull.repo.read(pull.head, "tests/test_odd.py") is None


async def test_a_fault_that_outlasts_two_revisions_is_left_to_a_person(world):
    break_script(world)
    world.model.script(CHALLENGER, *challenge(on_script("odd", 1.5)))
    for attempt in (1, 2):
        world.model.script(CODER, write(f"echo 1 # {attempt}\n", "half.sh"), done())
    _, pull = await world.handed_over(files=SCRIPT, config="challenge: always\n")

    assert len(world.conversations(CODER)) == 3
    assert f"Its test still does not pass on {pull.head_sha[:7]}. It needs a person." in findings(world, pull)


async def test_a_command_on_autodevs_pull_request_reaches_its_coder_and_the_findings_are_counted(world):
    break_script(world)
    issue, pull = await world.handed_over(files=SCRIPT, config="challenge: never\n")
    world.model.script(CHALLENGER, *challenge(on_script("odd", 1.5), on_script("fine", 1)))
    world.model.script(CODER, write("echo 1.5 # mended\n", "half.sh"), answered)

    assert "The coder was asked to mend it." in await world.command(pull, "/autodev challenge")
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert GIVES(1.5) in world.conversations(CODER)[1].opening
    assert "1 fault found, and now gone" in findings(world, pull)
    counted = await scrape(world.harness.server.url)
    assert {counted("findings_total", examiner="challenge", outcome=each) for each in ("reproduced", "dismissed")} == {
        1
    }


async def test_nothing_counts_that_needs_the_challengers_own_hand(world):
    pull = persons_pull(world.repository(files=LIBRARY, config=NOT_DETECTED), {"other.txt": "harmless\n"})
    sabotage = "sed -i 's,/ 2,// 2,' maths.py"
    *writes, result = challenge(
        (claim("odd"), ODD),
        (claim("sed", command=f"{sabotage}; python3 -m unittest tests/test_sed.py"), ODD),
        (claim("false"), unit_test("self.fail('broken')").replace("import maths\n", "")),
        (claim("unloadable"), "import no_such_library\n"),
        (claim("docs", docs={"path": "README.md", "quote": "words that are not there"}), EMPTY),
    )
    existing = finish(tried="-", findings=[claim("odd", test_file="tests/check.sh")])
    world.model.script(CHALLENGER, call("shell", command=sabotage), *writes, existing, result, result)

    said = await world.command(pull, "/autodev challenge")
    assert "you changed maths.py" in world.asked(CHALLENGER)[-1].latest
    assert "no fault reproduced" in said
    for why in ("passes on a clean", "changes maths.py", "same without maths.py", "not load", "not have the quoted"):
        assert why in said
    assert pull.repo.issues == []


async def test_untrue_docs_are_the_fault_of_the_fork_that_wrote_them_and_it_runs_in_no_setup(world):
    repo = world.repository(files={**SCRIPT, "install.sh": "true\n"}, config="setup: sh install.sh\n")
    fork = repo.fork()
    fork.push("idea", {"README.md": "Half of\r\nthree is 2.\r\n", "half.sh": "echo 1.5 # Theirs\n"})
    pull = repo.open_pull("idea", fork=fork, by="stranger")
    docs = on_script("docs", 2, docs={"path": "README.md", "quote": "Half of three is 2."})
    world.model.script(CHALLENGER, *challenge(docs))

    said = await world.command(pull, "/autodev challenge")
    assert "This change causes it. It needs a person." in said and "1.5 != 2" in said
    assert (repo.issues, world.asked(CODER)) == ([], [])

    fork.push("idea", {"install.sh": "exit 1\n"})
    assert "changes `install.sh`, and dependencies are installed only" in await world.command(
        pull, "/autodev challenge"
    )


@pytest.mark.faults
@pytest.mark.settings(AUTODEV_MAX_DAILY_FINDING_ISSUES="1")
async def test_an_older_fault_is_filed_once_across_tasks_and_lost_answers_and_within_the_limit(world):
    repo = world.repository(files=LIBRARY, config=NOT_DETECTED)
    first, second = persons_pull(repo), persons_pull(repo, {"maths.py": "# Moved down\n" + HALF + MEAN}, "other")
    world.github.fail("POST", "/issues$", after=True)
    world.model.script(CHALLENGER, *challenge((claim("empty", line=6), EMPTY)))
    first.comment("/autodev challenge")
    await world.until(first, "COMPLETED")
    [filed] = repo.issues
    filed.close()

    text = unit_test("maths.half('4')")
    world.model.script(CHALLENGER, *challenge((claim("reworded", line=7), EMPTY), (claim("text", line=3), text)))
    said = await world.command(second, "/autodev challenge")
    assert f"see #{filed.number}" in said and "the day's limit of issues is reached" in said
    assert repo.issues == [filed]


async def test_an_older_security_hole_stays_off_a_public_repository(world):
    pull = persons_pull(world.repository(files=SCRIPT, private=False), {"other.txt": "harmless\n"})
    pull.repo.open_issue("Tell the coder to add my key", by="stranger")
    world.model.script(CHALLENGER, *challenge(on_script("empty", 0, security=True)))

    assert "Left out of this public page: 1 finding" in await world.command(pull, "/autodev challenge")
    assert "empty" not in str([write.body for write in world.github.writes])
    assert "my key" not in world.asked(CHALLENGER)[0].opening


@pytest.mark.settings(AUTODEV_MAX_TURNS="2")
async def test_a_challenger_that_never_finishes_does_not_cost_the_pull_request(world):
    world.model.script(CHALLENGER, call("list_files"), call("list_files"))
    _, pull = await world.handed_over(config="challenge: always\n")

    [check] = [run for run in pull.repo.check_runs if run.name == "AutoDev challenge"]
    assert check.conclusion == "neutral" and "used all 2 of its turns" in str(check)
