"""What to do next and how an ending is graded. Each row changes a few facts of a task whose commits are pushed."""

from operator import attrgetter

import pytest

from autodev.agents.evidence import Evidence
from autodev.agents.evidence import Finding as Weakening
from autodev.agents.roles.coder import Change
from autodev.agents.roles.planner import Plan
from autodev.agents.roles.reviewer import Finding, Review
from autodev.agents.workspace import Diff, FileChange
from autodev.app.core.task import State, Subject, Task
from autodev.app.github.models import Issue, Label, Pull
from autodev.handlers.task import decisions, endings, policy, timing
from autodev.handlers.task.change import Cursor, Proof
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.data import AuthorisedRequest, PlacedFinding, PullRef, TaskData
from autodev.handlers.task.decisions import DAY, Move, PullSnapshot
from autodev.handlers.task.foreign import ForeignPull
from autodev.handlers.task.governance import Pause, Ruling
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.task.verdict import Check, CiVerdict

SETTINGS = BotSettings()
SETTLE, TIMEOUT = SETTINGS.ci_settle_seconds, SETTINGS.ci_timeout_seconds
TESTING, PAUSED, HANDED_OVER = State.WAITING_TESTS, State.PAUSED, State.WAITING_HUMAN_REVIEW


def table(rows):
    return pytest.mark.parametrize(("facts", "expected"), rows.values(), ids=list(rows))


def data(**changes):
    """`ci__since=5` sets `data.ci.since`."""
    made = TaskData(request=AuthorisedRequest(title="Fix it", label="auto-dev"), config=Config())
    for path, value in changes.items():
        *parents, name = path.split("__")
        setattr(attrgetter(".".join(parents))(made) if parents else made, name, value)
    return made


def verdict(status, **results):
    return CiVerdict(status=status, checks=[Check(name=name, result=result) for name, result in results.items()])


def pause(kind, **fields):
    return Pause(kind=kind, number=1, text="", resume=TESTING, **fields)


def cursor(purpose="code", **fields):
    return Cursor(purpose=purpose, name="c", start="a", **fields)


def weakening(test="test_a", kind="expectation", line=1):
    return Weakening(file="t.py", line=line, test=test, kind=kind, description="less")


def proof(*weakened, total=0, **fields):
    totals = {"weakened": total or len(weakened)}
    return Proof(evidence=Evidence(weakened=list(weakened), totals=totals, **fields), suites=[])


def plan(kind):
    return Plan(summary="s", kind=kind, done=["d"], steps=[{"title": "t"}], complexity="S", files=["a.py"])


GREEN, RED = verdict("passed", lint="passed"), verdict("failed", lint="failed")
RUNNING, STUCK = verdict("pending", lint="running"), verdict("pending", lint="cancelled")
CHANGE = Change(message="fix: it")
WEAK, KEY = proof(weakening()), "t.py:test_a:less"
IN_REVIEW = {"state": HANDED_OVER, "review__handed_over": True, "ci__verdict": GREEN}
WAITS_FOR_CI = {"ci": STUCK, "now": SETTLE, "ci__verdict": STUCK, "pause": pause("ci")}


@table(
    {
        "green": ({}, Move(HANDED_OVER)),
        "no CI at all": ({"ci": verdict("none")}, Move(HANDED_OVER)),
        "green and unreviewed": ({"review__due": True}, Move(State.READY_FOR_REVIEW)),
        "running and unreviewed": ({"ci": RUNNING, "review__due": True}, Move(TESTING)),
        "red": ({"ci": RED, "review__due": True}, Move(State.TESTS_FAILED)),
        "red after the hand-over": (IN_REVIEW | {"ci": RED}, Move(State.TESTS_FAILED)),
        "red as a person was told": (
            {"ci": RED, "pause": pause("failure", fingerprint=RED.fingerprint)},
            Move(PAUSED),
        ),
        "red in a new way": ({"ci": RED, "pause": pause("failure", fingerprint=["x:"])}, Move(State.TESTS_FAILED)),
        "feedback comes before red": ({"ci": RED, "review__feedback": ["Rename it"]}, Move(State.CHANGES_REQUESTED)),
        "a conflict comes before red": ({"ci": RED, "conflict": "tip"}, Move(State.CHANGES_REQUESTED)),
        "an undelivered revision": ({"cursor": cursor("revise", stage="gate")}, Move(State.CHANGES_REQUESTED)),
        "a refused revision": ({"cursor": cursor("revise", stage="gate", refused=True)}, Move(HANDED_OVER)),
        "an undelivered fix, now needless": ({"cursor": cursor("fix", stage="gate")}, Move(HANDED_OVER)),
        "running, just in time": ({"ci": RUNNING, "now": TIMEOUT - 1}, Move(TESTING)),
        "running for too long": ({"ci": RUNNING, "now": TIMEOUT}, Move(PAUSED, pause="ci")),
        "cancelled, but may start again": ({"ci": STUCK, "now": SETTLE - 1}, Move(TESTING)),
        "cancelled for good": ({"ci": STUCK, "now": SETTLE}, Move(PAUSED, pause="ci")),
        "cancelled while another runs": (
            {"ci": verdict("pending", lint="cancelled", test="running"), "now": SETTLE},
            Move(TESTING),
        ),
        "stuck as announced": (WAITS_FOR_CI, Move(PAUSED)),
        "stuck in a new way": (WAITS_FOR_CI | {"ci__verdict": RUNNING}, Move(PAUSED, pause="ci")),
        "stuck after an answer": (WAITS_FOR_CI | {"pause": pause("ci", answered=True)}, Move(PAUSED, pause="ci")),
        "a re-run after the hand-over": (IN_REVIEW | {"ci": RUNNING}, Move(HANDED_OVER)),
        "a push after the hand-over": (IN_REVIEW | {"ci": RUNNING, "ci__verdict": None}, Move(TESTING)),
        "a review is due after the hand-over": (IN_REVIEW | {"review__due": True}, Move(TESTING)),
        "a weakened test": ({"proof": WEAK}, Move(PAUSED, pause="weakened")),
        "weakened as announced": ({"proof": WEAK, "pause": pause("weakened", approvable=[KEY])}, Move(PAUSED)),
        "weakened further": (
            {"proof": proof(weakening(), weakening("test_b")), "pause": pause("weakened", approvable=[KEY])},
            Move(PAUSED, pause="weakened"),
        ),
        "accepted, though its line moved": (
            {"proof": proof(weakening(line=9)), "governance__accepted_weakenings": [KEY]},
            Move(HANDED_OVER),
        ),
        "more weakened than listed": (
            {"proof": proof(weakening(), total=2), "governance__accepted_weakenings": [KEY]},
            Move(PAUSED, pause="weakened"),
        ),
    }
)
def test_next_move(facts, expected):
    def move(state=TESTING, ci=GREEN, conflict=None, now=0, **changes):
        return decisions.next_move(state, data(**changes), PullSnapshot("head", conflict=conflict), ci, SETTINGS, now)

    assert move(**facts) == expected


def issue(state="open", labels=("auto-dev",), **fields):
    return Issue.model_construct(state=state, labels=[Label(name=name) for name in labels], **fields)


OPEN, CLOSED = Pull.model_construct(state="open"), Pull.model_construct(state="closed")
MERGED = Pull.model_construct(state="closed", merged_at="2026-01-01T00:00:00Z")


@table(
    {
        "all is open": ({}, None),
        "no pull request yet": ({"pull": None}, None),
        "merged": ({"pull": MERGED}, ("COMPLETED", "merged")),
        "merged, which closed the issue": ({"pull": MERGED, "issue": issue("closed")}, ("COMPLETED", "merged")),
        "merged, and the issue is gone": ({"pull": MERGED, "issue": None}, ("COMPLETED", "merged")),
        "the pull request is closed": ({"pull": CLOSED}, ("CANCELLED", "pull_closed")),
        "the issue is gone": ({"issue": None}, ("CANCELLED", "issue_gone")),
        "the issue is closed": ({"issue": issue("closed")}, ("CANCELLED", "issue_closed")),
        "a person's pull request is closed": (
            {"issue": issue("closed", pull_request={"url": ""}), "pull": None},
            ("CANCELLED", "pull_closed"),
        ),
        "what a revert undoes is closed": ({"kind": "revert", "issue": issue("closed")}, None),
        "the label is off": ({"issue": issue(labels=["bug"])}, ("CANCELLED", "label_removed")),
        "the label in another case": ({"issue": issue(labels=["Auto-Dev"])}, None),
        "started with no label": ({"issue": issue(labels=[]), "request__label": None}, None),
    }
)
def test_ending(facts, expected):
    def ending(kind, issue, pull, **changes):
        return decisions.ending(kind, data(**changes), issue, pull)

    assert ending(**{"kind": "resolve", "issue": issue(), "pull": OPEN} | facts) == (expected and Move(*expected))


def ruling(approved):
    return Ruling(about="plan", version="1", approved=approved, by="maintainer", at=0)


WON = {"state": "COMPLETED", "code": "merged", "review__handed_over": True}
LOST = {"state": "FAILED", "code": "gave_up", "branch__base": "a"}


@table(
    {
        "merged as handed over": (WON, "success"),
        "merged after an approval": (WON | {"governance__rulings": [ruling(True)]}, "success"),
        "merged after a rejection": (WON | {"governance__rulings": [ruling(False), ruling(True)]}, "partial"),
        "merged with a person's help": (WON | {"review__helped": True}, "partial"),
        "merged before the hand-over": (WON | {"review__handed_over": False}, "partial"),
        "the pull request was closed": ({"state": "CANCELLED", "code": "pull_closed"}, "failure"),
        "the label came off": (LOST | {"state": "CANCELLED", "code": "label_removed"}, None),
        "it gave up": (LOST, "failure"),
        "it ran out of money": (LOST | {"code": "over_budget"}, "failure"),
        "it gave up on a plan that was let through": (
            LOST | {"plan": plan("bug"), "governance__cleared": 1},
            "failure",
        ),
        "its plan was refused": (LOST | {"plan": plan("bug")}, None),
        "it never began": (LOST | {"branch__base": ""}, None),
        "the service broke down": (LOST | {"code": "error"}, None),
        "a dry run": (LOST | {"state": "COMPLETED", "code": "done"}, None),
    }
)
@pytest.mark.parametrize("wording", ["Merged.", "Anything else."])
def test_grade(facts, expected, wording):
    def grade(state, code, **changes):
        task = Task("t", "resolve", Subject("s"), State(state), wording, 1, 1, "maintainer", None, {}, 0, 0, code)
        return endings.grade(task, data(**changes))

    assert grade(**facts) == expected


RAN = {"ran": True, "head_passed": True}


@table(
    {
        "a proven fix": ({"now": proof(fixed=["a"], **RAN)}, []),
        "an unproven fix": ({"now": proof(**RAN)}, ["proof"]),
        "docs need no proof": ({"now": proof(**RAN), "plan": plan("docs")}, []),
        "nor does a fix of CI": ({"now": proof(**RAN), "purpose": "fix"}, []),
        "nor a change whose tests did not run": ({"now": proof()}, []),
        "nor one where no test passes": ({"now": proof(ran=True)}, []),
        "a new test fails": ({"now": proof(new_failing=["b"], fixed=["a"], **RAN)}, ["tests"]),
        "gravest first": ({"now": proof(weakening(), broken=["b"], **RAN)}, ["tests", "weakened", "proof"]),
        "an earlier commit weakened it": ({"now": WEAK, "proof": WEAK}, []),
    }
)
def test_faults(facts, expected):
    def faults(now, purpose="code", **changes):
        return decisions.faults(data(**{"plan": plan("bug")} | changes), cursor(purpose, proof=now))

    assert faults(**facts) == expected


@table(
    {
        "free": ({}, None),
        "queued, even if work was asked for": ({"queued": True, "run__work_requested": True}, "in_merge_queue"),
        "approved": ({"approved": True}, "approved"),
        "approved, and work was asked for": ({"approved": True, "run__work_requested": True}, None),
        "nearly idle": ({"now": 14 * DAY - 1}, None),
        "idle": ({"now": 14 * DAY}, "idle"),
        "a person wrote meanwhile": ({"now": 14 * DAY, "work__active_at": DAY}, None),
    }
)
def test_hold(facts, expected):
    def hold(queued=False, approved=False, now=0, **changes):
        return decisions.hold(data(**changes), queued=queued, approved=approved, now=now)

    assert hold(**facts) == expected


@pytest.mark.parametrize(
    ("state", "ci", "now", "seconds"),
    [
        (TESTING, RUNNING, 0, SETTINGS.ci_poll_seconds),
        (TESTING, RUNNING, TIMEOUT + 1, 3600),
        (PAUSED, RUNNING, 0, 3600),
        (HANDED_OVER, GREEN, 0, 3600),
        (HANDED_OVER, GREEN, 14 * DAY, DAY),
    ],
)
def test_seconds_to_next_look(state, ci, now, seconds):
    assert timing.seconds_to_next_look(state, data(), ci, SETTINGS, now) == seconds


@pytest.mark.parametrize(("closed_at", "deleted", "seconds"), [(None, False, 0), (10, False, DAY - 5), (10, True, 0)])
def test_a_closed_pull_requests_branch_is_kept_for_a_day(closed_at, deleted, seconds):
    closed = data(pull=PullRef(number=1, closed_at=closed_at), branch__deleted=deleted)
    assert decisions.branch_kept_for(closed, 15) == seconds


@pytest.mark.parametrize(
    ("said", "times", "expected"), [("APPROVE", 0, False), ("REQUEST_CHANGES", 1, True), ("REQUEST_CHANGES", 2, False)]
)
def test_a_review_sends_a_change_back_twice_at_most(said, times, expected):
    assert decisions.sends_back(Review(verdict=said, summary="s"), data(run__sent_back=times)) == expected


@pytest.mark.parametrize(
    ("path", "place", "text", "expected"),
    [
        ("a.py", "elsewhere", "the LOOP never ends!", True),
        ("a.py", "while x:", "This loop never stops", True),
        ("a.py", "elsewhere", "This loop never stops", False),
        ("a.py", "while x:", "Rename x", False),
        ("b.py", "while x:", "The loop never ends.", False),
    ],
)
def test_a_finding_is_posted_once(path, place, text, expected):
    old = Finding(path="a.py", severity="major", text="The loop never ends.")
    new = Finding(path=path, severity="major", text=text)
    assert decisions.was_posted(new, place, [PlacedFinding(finding=old, in_diff=True, place="while x:")]) == expected


@pytest.mark.parametrize(("path", "removed", "expected"), [("a.py", 13, True), ("a.py", 14, False), ("b.py", 1, False)])
def test_a_formatter_must_keep_near_the_change(path, removed, expected):
    change, formatted = FileChange("a.py", added=2, removed=1), FileChange(path, removed=removed)
    assert decisions.only_tidies(Diff(files=[change]), Diff(files=[formatted])) == expected


@pytest.mark.parametrize(
    ("number", "title", "run", "expected"),
    [
        (7, "Fix: the *greeting*..", 1, "autodev/7-fix-the-greeting-abcdef"),
        (7, "挨拶", 2, "autodev/7-abcdef-2"),
        (None, "a" * 39 + " b", 1, f"autodev/{'a' * 39}-abcdef"),
    ],
)
def test_branch_name(number, title, run, expected):
    assert decisions.branch_name(number, title, "abcdef123456", run) == expected


@pytest.mark.parametrize(
    ("message", "template", "expected"),
    [
        ("fix(ui): mend it", None, "fix(ui): mend it"),
        ("fix(ui): mend it\n\nWhy.", "[{scope}] {subject} (#{issue})", "[ui] mend it (#7)\n\nWhy."),
        ("fix: mend it", "[{scope}] {subject}", "mend it"),
        ("fix!: mend {type}", "{type}({scope}): {subject}", "fix: mend {type}"),
        ("Mend it", "{type}: {subject}", "Mend it"),
    ],
)
def test_format_message(message, template, expected):
    assert decisions.format_message(message, template, 7) == expected


def scored(**facts):
    usual = {"profile": "balanced", "size": "S", "files": 1, "protected": [], "record": "stable", "budget_usd": 5}
    return policy.decide(policy.RiskFacts(**usual | facts))


SAFE, RISKY, COSTLY = scored(), scored(protected=["schema.sql"]), scored(estimate_usd=5)


@table(
    {
        "safe": ({}, []),
        "asked for": ({"terms__show_plan": True, "terms__approval": "never"}, ["plan_asked_for"]),
        "risky": ({"governance__planned": RISKY}, ["risky"]),
        "costly": ({"governance__planned": COSTLY}, ["costly"]),
        "every plan": ({"governance__planned": RISKY, "terms__approval": "plan"}, ["every_plan", "risky"]),
        "risky, but the diff is read": ({"governance__planned": RISKY, "terms__approval": "diff"}, []),
        "risky, but nobody is asked": ({"governance__planned": RISKY, "terms__approval": "never"}, []),
    }
)
def test_why_a_plan_needs_approval(facts, expected):
    task = data(**{"governance__planned": SAFE} | facts)
    assert decisions.grounds_for_plan(task, oversize=False) == expected
    assert decisions.grounds_for_plan(task, oversize=True) == [*expected, "oversize"]


@table(
    {
        "risky as planned": ({}, []),
        "riskier": ({"governance__cleared": SAFE.facts}, ["riskier"]),
        "riskier, but nobody is asked": ({"governance__cleared": SAFE.facts, "terms__approval": "never"}, []),
        "no plan": ({"governance__cleared": None, "terms__approval": "plan"}, ["unplanned", "riskier"]),
        "after a rejection": ({"terms__show_diff": True}, ["diff_rejected"]),
        "every diff": ({"terms__approval": "diff"}, ["every_diff"]),
        "an outsider's": ({"terms__approval": "diff", "terms__outsider": True}, ["outsider"]),
    }
)
def test_why_a_diff_needs_approval(facts, expected):
    task = data(**{"governance__cleared": RISKY.facts} | facts)
    assert decisions.grounds_for_diff(task, RISKY, oversize=False, pushes=True) == expected
    assert decisions.grounds_for_diff(task, RISKY, oversize=True, pushes=False) == ["oversize"]
    assert decisions.grounds_for_diff(task, None, oversize=False, pushes=True) == []


@table(
    {
        "none": ((proof(), []), []),
        "one": ((WEAK, []), [KEY]),
        "accepted, and on another line since": ((proof(weakening(line=9)), [KEY]), []),
        "more than are listed": ((proof(weakening(), total=3), [KEY]), ["2 more"]),
        "more than were accepted": ((proof(weakening(), total=4), [KEY, "2 more"]), ["3 more"]),
    }
)
def test_unaccepted_weakenings(facts, expected):
    assert decisions.unaccepted(data(governance__accepted_weakenings=facts[1]), facts[0]) == expected


@table(
    {
        "a new expected value": ((weakening(), None), True),
        "one that a fix for red CI changed": ((weakening(), WEAK), False),
        "a fix changed another test's": ((weakening("test_b"), WEAK), True),
        "a skipped test": ((weakening(kind="skipped"), None), False),
    }
)
def test_forgive_new_expectations(facts, expected):
    evidence = decisions.forgive_new_expectations(proof(facts[0], ran=True, fixed=["t"]).evidence, facts[1])
    assert (evidence.proven, not evidence.weakened, not evidence.totals["weakened"]) == (expected,) * 3


@table(
    {
        "nothing": ({}, None),
        "a change that was never handed in": ({"cursor": cursor()}, None),
        "a finished change": ({"cursor": cursor(stage="gate", change=CHANGE)}, ("gate", False)),
        "one that was back with the agent": ({"cursor": cursor(change=CHANGE)}, ("produce", True)),
        "one that the guards refused": ({"cursor": cursor(stage="gate", change=CHANGE, refused=True)}, None),
    }
)
def test_which_change_a_retry_takes_up(facts, expected):
    earlier = data(run__fixes=3, pause=pause("diff"), **facts)
    resumed = earlier.resumed(earlier.request)
    assert (resumed.cursor and (resumed.cursor.stage, resumed.cursor.orphaned)) == expected
    assert (earlier.undelivered, resumed.run.fixes, resumed.pause) == (bool(expected), 0, None)


def test_starting_again_keeps_who_asked_and_forgets_every_approval():
    earlier = data(terms__outsider=True, governance__approved=["a"], governance__raised=True, setup__approved="b")
    assert earlier.afresh(earlier.request) == data(terms__outsider=True)


@pytest.mark.parametrize(("route", "expected"), [("push", ["weakens"]), ("pull", [])])
def test_weakened_tests_wait_before_they_reach_somebody_elses_branch(route, expected):
    foreign = ForeignPull(number=1, author="ann", route=route, fork_point="0")
    weakening = data(foreign=foreign, cursor=cursor(proof=WEAK))
    assert decisions.grounds_for_diff(weakening, scored(), oversize=False, pushes=True) == expected
