"""What a pull request, its review and a request for approval say."""

from types import SimpleNamespace

import pytest

from autodev.agents.evidence import Evidence
from autodev.agents.roles.coder import Change, TemplateAnswer
from autodev.agents.roles.planner import Plan
from autodev.agents.roles.reproducer import FailingTest
from autodev.agents.roles.reviewer import Finding, Review
from autodev.app.core.task import State
from autodev.app.github import text
from autodev.handlers.pipeline.steps.review import adds_nothing
from autodev.handlers.task.budget import Spending
from autodev.handlers.task.change import Commit, Cursor, Proof, Regression, ReproducedBug
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.data import AuthorisedRequest, Branch, PlacedFinding, PostedReview, TaskData
from autodev.handlers.task.decisions import Ground
from autodev.handlers.task.exposure import Exposure
from autodev.handlers.task.foreign import ForeignPull
from autodev.handlers.task.governance import Pause
from autodev.handlers.task.verdict import CiVerdict
from autodev.handlers.views import asking, evidence, objections, pull, status, story

TASK = SimpleNamespace(kind="resolve", authorised_by="ada", subject=SimpleNamespace(number=7), state=State.PAUSED)
PROOF = Proof(evidence=Evidence(ran=True), suites=["pytest"], checks=["ruff check"])


def commit(name="a", purpose="code", **fields):
    return Commit(purpose=purpose, id=name * 40, patch="", message="fix: round", **fields)


def task_data(*commits, head=None):
    fields = {"done": ["It rounds"], "steps": [{"title": "Round"}], "files": ["a.py"], "complexity": "XS"}
    plan = Plan(summary="Planned.", kind="bug", risks=["Totals change."], **fields)
    branch = Branch(commits=list(commits), head=head or (commits[-1].id if commits else ""))
    return TaskData(request=AuthorisedRequest(title="Round"), config=Config(), plan=plan, proof=PROOF, branch=branch)


def in_order(shown, *parts):
    places = [shown.index(part) for part in parts]
    return places == sorted(places)


def test_the_body_goes_from_the_cause_to_how_to_ask_for_changes():
    later = commit("b", "revise", cause="Asked for.", risks=["Totals change.", "Tell @all."])
    shown = pull.section(TASK, task_data(commit(cause="It cut.", notes="It rounds now."), later), "https://d/tasks/1")
    parts = ["**Cause.** It cut.", "**Change.** It rounds now.", "**Risks**\n- Totals change.\n- Tell @\u200ball."]
    assert in_order(shown, *parts, "`ruff check`", "Closes #7.", "(https://d/tasks/1)", "`/autodev fix`")
    assert ("Planned." in shown, "Asked for." in shown) == (False, False)
    assert "Transcript" not in pull.section(TASK, task_data(commit()), None)


@pytest.mark.parametrize("told", [{}, {"cause": "It cut.", "notes": "It rounds."}])
def test_the_cause_names_the_reproduction_and_the_commit_that_broke_it(told):
    data, test = task_data(), FailingTest(files=["t.py"], name="test_sum", symptom="3 != 4")
    broke = Regression(commit="c" * 40, subject="Speed up", last_good="d" * 40)
    data.bug = ReproducedBug(test=test, commit="", patch="", diff="", failure="", regression=broke)
    second = story.opening(data, [commit(**told)]).split("\n\n")[1]
    assert second.startswith("The test `test_sum` reproduced it before the fix. It broke in cccccccccccc (Speed up)")


@pytest.mark.parametrize(
    ("told", "expected"),
    [
        ({}, "Planned."),
        ({"notes": "Done."}, "Planned.\n\nDone."),
        ({"notes": "Planned."}, "Planned."),
        ({"cause": "It cut."}, "It cut."),
        ({"cause": "`f` cut.", "notes": "- a\n- b"}, "**Cause.** `f` cut.\n\n**Change.**\n\n- a\n- b"),
        ({"cause": "```\n<b>\n```", "notes": "x"}, "**Cause.**\n\n```\n<b>\n```\n\n**Change.** x"),
    ],
)
def test_the_opening_says_nothing_twice_and_keeps_code_as_code(told, expected):
    assert story.opening(task_data(), [commit(**told), commit("b", **told)]) == expected


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("", "SECTION"),
        ("<!-- Hi -->\n## Description\n## Why", "<!-- Hi -->\n## Description\n\nSECTION\n\n## Why\n\nBecause.\n"),
        ("- [x] CLA\n**Description**", "SECTION\n\n- [ ] CLA\n**Description**\n\nSee above.\n"),
        ("<!--\n## Description\n-->", "SECTION\n\n<!--\n## Description\n-->"),
        ("# What does this PR do?", "# What does this PR do?\n\nSECTION\n"),
    ],
)
def test_the_description_is_given_once(template, expected):
    answers = [TemplateAnswer(heading="Description", text="Again."), TemplateAnswer(heading="why", text="Because.")]
    assert pull.body("SECTION", template, answers) == expected


@pytest.mark.parametrize(
    ("approvers", "head", "expected"),
    [
        ([""], None, ""),
        (["ada", "bo"], None, "ada and bo approved this diff before it was pushed."),
        (["ada", ""], None, "ada approved aaaaaaa before the push; the rest is new."),
        (["ada"], "a person's", "ada approved aaaaaaa before the push; the rest is new."),
    ],
)
def test_only_what_was_approved_is_called_so(approvers, head, expected):
    commits = [commit(name, approved_by=by) for name, by in zip("ab", approvers, strict=False)]
    assert pull.already_approved(task_data(*commits, head=head)) == expected


@pytest.mark.parametrize("padding", ["", "<" * 50_000], ids=["short", "padded"])
def test_a_request_to_approve_a_diff_tells_the_same_story_and_always_has_room_for_the_diff(padding):
    data = task_data()
    risks = [f"{number}{padding}" for number in range(30)]
    change = Change(message="fix: round", cause=f"It cut.{padding}", notes=f"It rounds.{padding}", risks=risks)
    data.cursor = Cursor(purpose="code", name="", start="", change=change, proof=PROOF)
    data.pause = Pause(kind="diff", number=1, text="Approve?", resume=State.PLANNING_DONE, shown="+round\n" * 20_000)
    shown = status.pause_text(TASK, data, data.pause)
    assert in_order(shown, "It cut.", "It rounds.", "Totals change.", "and 21 more", "`ruff check`", asking.CUT)
    assert (len(shown.encode()) < text.MAX_BODY, shown.count("+round") > 2000) == (True, True)


@pytest.mark.parametrize(
    ("grounds", "advised"),
    [([], True), ([Ground.WEAKENS], True), ([Ground.OUTSIDER], False), ([Ground.EVERY_DIFF], False)],
)
def test_ci_secrets_is_advised_only_where_it_can_spare_a_wait(grounds, advised):
    reached = [Exposure(kind="secret", what="KEY", where="ci.yml")]
    asked = asking.approve_diff(task_data(), grounds, [], reached, whole=False, approved_by="")
    assert ("the secret `KEY`" in asked, "ci_secrets: [KEY]" in asked) == (True, advised)


@pytest.mark.parametrize(("head", "column"), [("a" * 40, "| head aaaaaaa |"), ("b" * 40, "| with the change |")])
def test_the_evidence_names_only_a_commit_that_is_pushed(head, column):
    proof = Proof(evidence=Evidence(ran=True, fixed=["t"], head=head), suites=[])
    assert column in evidence.markdown(task_data(commit()), proof)


@pytest.mark.parametrize(("state", "settled"), [(State.WAITING_HUMAN_REVIEW, True), (State.CHANGES_REQUESTED, False)])
def test_the_status_says_nothing_that_the_work_under_way_makes_stale(state, settled):
    data = task_data(commit())
    data.ci.verdict = CiVerdict(status="passed")
    task = SimpleNamespace(state=state, reason="", started_at=0, changed_at=300)
    shown = status.comment(task, data, Spending(0, 5, None))
    assert ("CI green" in shown, "after 5 min" in shown, "`a.py`" in shown) == (settled, settled, True)

    data.foreign = ForeignPull(number=7, author="ada", route="push", fork_point="")
    assert "a.py" not in status.comment(task, data, Spending(0, 5, None))


@pytest.mark.parametrize(
    ("diff", "quoted"), [("+fix()\n+++ b/t.py\n+assert f() == 1\n", False), ("+assert f() == 10\n", True)]
)
def test_the_reviewer_is_shown_the_bugs_test_again_only_if_it_has_changed(diff, quoted):
    test = FailingTest(files=["t.py"], name="test_f", symptom="0")
    bug = ReproducedBug(test=test, commit="", patch="", diff="+++ b/t.py\n+assert f() == 1\n", failure="")
    assert ("assert f()" in objections.first_test(bug, diff)) == quoted


def test_a_later_outcome_replaces_the_first_and_keeps_what_was_asked():
    request = "Approve?\n\nVersion `1`"
    assert asking.with_outcome("No.", asking.with_outcome("Yes.", request)) == asking.with_outcome("No.", request)
    assert request in asking.with_outcome("No.", request)


@pytest.mark.parametrize(
    ("verdicts", "repeated", "quiet"),
    [
        (["APPROVE"], [], True),
        (["APPROVE"], [False], False),
        (["APPROVE", "APPROVE"], [True], True),
        (["NEEDS_DISCUSSION"], [], False),
        (["REQUEST_CHANGES", "APPROVE"], [], False),
        (["REQUEST_CHANGES", "APPROVE", "APPROVE"], [], True),
    ],
)
def test_a_review_is_posted_only_if_it_is_news(verdicts, repeated, quiet):
    finding = Finding(path="a.py", severity="minor", text="Hm.")
    placed = [PlacedFinding(finding=finding, in_diff=True, place="", repeated=each) for each in repeated]
    reviews = [Review(verdict=verdict, summary="So.") for verdict in verdicts]
    assert adds_nothing([PostedReview(key="", commit="", review=each, findings=placed) for each in reviews]) == quiet
