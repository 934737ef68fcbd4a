"""A bug's failing test comes before its fix: on the way to a plan, on command, and for new reports."""

import pytest

from autodev.app.testing.model import call, finish
from support.features import needs_feature
from support.world import CODER, PLANNER, REVIEWER, approve, done, plan, write

pytestmark = pytest.mark.needs_tools

REPRODUCER = "You are AutoDev's reproducer"
CHECK = "for test in tests/test_*.sh; do [ ! -f $test ] || sh $test || exit 1; done\n"
FAILING = write(
    'grep -q hello greeting.txt || { echo "it says $(cat greeting.txt)"; exit 1; }\n', "tests/test_hello.sh"
)
TEST = {"files": ["tests/test_hello.sh"], "name": "test_hello", "symptom": "says helo"}


def regressed(world, config="", branch="main"):
    """A repository, and the commit that misspelt its greeting."""
    repo = world.repository(files={"greeting.txt": "hello\n", "tests/check.sh": CHECK}, config=config)
    culprit = repo.push(branch, {"greeting.txt": "helo\n"}, "Shorten the greeting")
    repo.push(branch, {"other.txt": "four\n"})
    return repo, culprit.sha[:12]


async def test_the_coder_starts_with_the_planners_test_and_knows_the_commit_that_broke_it(world):
    repo, culprit = regressed(world, branch="side")
    merge = repo.open_pull("side").merge().sha[:12]
    experiments = (
        write("hello\n") + write("exit 1\n", "tests/test_scratch.sh") + call("shell", command="git log -Shelo")
    )
    wrong = plan(kind="bug", failing_test=TEST | {"symptom": "segmentation fault"})
    world.model.script(PLANNER, FAILING + experiments, wrong, plan(kind="bug", failing_test=TEST))
    world.model.script(REVIEWER, call("shell", command="echo spoilt > greeting.txt; git log --oneline"), approve())
    issue, pull = await world.handed_over(repo)

    assert "Shorten the greeting" in world.asked(PLANNER)[1].latest
    assert "without the words given as its symptom" in world.asked(PLANNER)[2].latest
    told = world.asked(CODER)[0].opening
    assert "is in the checkout already" in told and f"fails since {culprit}: Shorten" in told and "1\thelo" in told
    assert "Shorten the greeting" in world.asked(REVIEWER)[1].latest
    assert sorted(file.path for file in pull.files) == ["greeting.txt", "tests/test_hello.sh"]
    assert repo.read(pull.head, "greeting.txt") == "hello\n"
    assert "✔ Reproduced" in world.status(issue) and f"It broke in {culprit}" in pull.body
    assert f"The merge {merge} brought it here." in pull.body
    assert "`test_hello` showed the bug. The diff has it as it was." in world.asked(REVIEWER)[0].opening


async def test_a_coder_that_softens_the_planners_test_is_sent_back(world):
    world.model.script(PLANNER, FAILING, plan(kind="bug", failing_test=TEST))
    softened = write("grep -q hell greeting.txt\n", "tests/test_hello.sh")
    world.model.script(CODER, write("hello\n") + softened, done(), FAILING, done())
    _, pull = await world.handed_over(world.repository(files={"greeting.txt": "helo\n", "tests/check.sh": CHECK}))
    assert "This test had reproduced the bug." in world.asked(CODER)[2].latest
    assert "it says" in pull.repo.read(pull.head, "tests/test_hello.sh")
    assert "I found no older commit on which it passes." in pull.body


async def test_a_bug_that_no_test_shows_brings_one_question_and_no_fix_before_the_answer(world):
    passing = [write("true\n", "tests/test_hello.sh"), *[plan(kind="bug", failing_test=TEST)] * 3]
    world.model.script(PLANNER, *passing)
    world.model.script(PLANNER, plan(kind="bug", failing_test=None), about="Go on anyway")
    await world.until(issue := world.labelled(config="approval: plan\n"), "PAUSED")
    assert "I have not begun a fix" in world.said(issue)[-1] and "It passes." in world.said(issue)[-1]

    await world.command(issue, "Go on anyway.")
    assert ((await world.data(issue)).pause.kind, world.asked(CODER)) == ("plan", [])
    assert "No test reproduced the bug" in world.status(issue)


@pytest.mark.faults
async def test_the_test_alone_is_no_fix(world):
    world.model.script(PLANNER, FAILING, plan(kind="bug", failing_test=TEST))
    world.model.script(CODER, done(notes="It cannot be mended."))
    await world.until(issue := world.labelled(files={"tests/check.sh": CHECK}), "FAILED")
    assert ("It cannot be mended." in world.status(issue), issue.repo.pulls) == (True, [])


@needs_feature("reproduce")
@pytest.mark.settings(AUTODEV_MAX_DAILY_REPRODUCTIONS="1")
async def test_a_strangers_report_gets_only_what_code_measured_and_a_writer_gets_the_test(world):
    repo, culprit = regressed(world, "reproduce_reports: true\n")
    world.model.script(REPRODUCER, FAILING, finish(failing_test=TEST, tried="I read the greeting."), repeat=True)
    wish = repo.open_issue("Greet in French", by="stranger")
    repo.open_issue("Asked for, and so not tried unasked as well", "/autodev help", labels=["bug"])
    await world.settle()
    report = repo.open_issue("It says helo", labels=["bug"], by="stranger")
    assert await world.state(report) == "COMPLETED"
    [said] = world.said(report)
    assert said.count("**Reproduced.**") == said.count(f"It broke in {culprit}") == 1
    assert not any(words in said for words in ("test_hello", "says helo", "I read"))

    over_the_cap = repo.open_issue("It still says helo", labels=["bug"], by="stranger")
    await world.command(report, "/autodev reproduce", by="stranger")
    assert (await world.task(wish), await world.task(over_the_cap), len(world.asked(REPRODUCER))) == (None, None, 2)
    whole = await world.command(report, "/autodev reproduce")
    assert all(words in whole for words in ("+grep -q hello", "it says helo", f"It broke in {culprit}"))
    assert (repo.pulls, list(repo.branches)) == ([], ["main"])


@needs_feature("reproduce")
@pytest.mark.faults
@pytest.mark.settings(AUTODEV_MAX_REPRODUCTION_USD="0.001")
async def test_an_unasked_reproduction_stops_silently_at_its_cap_and_a_commanded_one_says_what_it_tried(world):
    report = world.repository(config="reproduce_reports: true\nbug_labels: []\n").open_issue("It fails", by="stranger")
    assert (await world.state(report), world.said(report), world.model.requests) == ("CANCELLED", [], [])

    world.model.script(REPRODUCER, finish(tried="The greeting prints.", question="Which locale, @everyone?"))
    said = await world.command(report, "/autodev reproduce")
    assert "**Not reproduced**" in said and "The greeting prints." in said and "Which locale" in said
    assert "@everyone" not in said
