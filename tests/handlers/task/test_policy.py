"""The decisions that govern a task, as pure functions."""

import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodev.agents.guards import Rules, check_path
from autodev.agents.roles import planner
from autodev.agents.roles.planner import Plan
from autodev.agents.roles.registry import ROLES
from autodev.agents.roles.splitter import Split
from autodev.agents.workspace import Diff, FileChange
from autodev.handlers.pipeline.per_repository import Slots
from autodev.handlers.task import risk
from autodev.handlers.task.budget import shared_caps, task_budget
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.history import KEPT, History, HistoryEntry
from autodev.handlers.task.policy import TIERS, RiskFacts, decide, escalates, moved_up
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views import asking

quickly = settings(derandomize=True, max_examples=60, deadline=None)


def facts(**changes):
    usual = {"profile": "balanced", "size": "S", "files": 2, "protected": [], "record": "moderate", "budget_usd": 5}
    return RiskFacts(**usual | changes)


def plan(files=("a.py",), **changes):
    fields = {"summary": "s", "kind": "bug", "done": ["d"], "steps": [{"title": "t"}], "complexity": "S"}
    return Plan(files=list(files), **fields | changes)


def record(*grades, **fields):
    return History(
        entries=[HistoryEntry(key=str(number), grade=grade, **fields) for number, grade in enumerate(grades)]
    )


@pytest.mark.parametrize(
    ("changes", "tier", "research", "challenge", "risky"),
    [
        ({"size": "XS"}, "light", False, False, []),
        ({}, "standard", False, False, []),
        ({"size": "M"}, "strong", True, True, []),
        ({"protected": ["go.mod"]}, "standard", False, True, ["risk"]),
        ({"protected": ["go.mod"], "profile": "bold"}, "standard", False, False, []),
        ({"files": 4, "profile": "cautious"}, "standard", True, True, ["risk"]),
        ({"record": "unstable"}, "strong", True, True, []),
        ({"estimate_usd": 4.5}, "standard", False, False, ["cost"]),
        ({"size": "XS", "lines": 400, "deleted_files": 4}, "strong", True, True, ["risk"]),
    ],
)
def test_the_policy_table(changes, tier, research, challenge, risky):
    decision = decide(facts(**changes))
    assert (decision.tier, decision.research, decision.challenge, decision.risky) == (tier, research, challenge, risky)


any_facts = st.builds(
    facts,
    size=st.sampled_from(["XS", "S", "M", "L", "XL"]),
    files=st.integers(0, 30),
    protected=st.lists(st.just("x.sql"), max_size=1),
    lines=st.none() | st.integers(0, 3000),
    deleted_files=st.integers(0, 5),
    estimate_usd=st.none() | st.floats(0, 50),
    record=st.sampled_from(["stable", "moderate", "unstable"]),
)


@quickly
@given(any_facts)
def test_scores_stay_in_range_and_neither_boldness_nor_a_good_record_is_ever_more_careful(known):
    def care(**changes):
        decision = decide(known.model_copy(update=changes))
        assert all(1 <= score <= 5 for _, score in decision.scores)
        return TIERS.index(decision.tier), decision.research, decision.challenge, set(decision.risky)

    for less, more in [("bold", "balanced"), ("balanced", "cautious")]:
        assert all(one <= other for one, other in zip(care(profile=less), care(profile=more), strict=True))
    assert care(record="stable")[3] == care(record="unstable")[3]


def test_a_diff_escalates_when_it_is_riskier_than_what_was_let_through():
    migration = facts(protected=["migrations/1.py"])
    assert escalates(decide(migration), facts())
    assert not escalates(decide(migration), migration)
    assert escalates(decide(facts(protected=["go.mod"])), migration)
    assert not escalates(decide(facts(files=4)), facts())


def test_protected_paths_are_found_at_any_depth_and_in_any_case():
    files = ["shop/Migrations/0002.py", "web/package.json", "billing/tax.py", "src/app.py"]
    found = risk.facts_of_plan(plan(files), Config(protected_paths=["billing/"]), History(), 5)
    assert found.protected == sorted(files[:3])


def test_the_cautious_profile_narrows_the_paths_and_no_approval_widens_them():
    rules = Config(risk_profile="Cautious", allowed_paths=["*.py"], blocked_paths=[".env*"]).rules(
        BotSettings(), raised=True
    )
    allowed = ["src/a.py", "packages/ui/__tests__/a.py"]
    assert [
        path for path in [*allowed, "src/a.js", "setup.py", "src/.env.py"] if not check_path(path, rules)
    ] == allowed
    assert (rules.max_files, rules.max_diff_lines, rules.max_complexity) == (25, 1500, "M")


def test_tiers_never_leave_the_vendor_that_the_operator_chose():
    assert [moved_up("light", failed) for failed in range(4)] == ["light", "standard", "strong", "strong"]
    assert BotSettings().model_for("coder", "strong") == "claude-opus-5-5"
    assert {BotSettings(AUTODEV_CODER_MODEL="local:x").model_for("coder", tier) for tier in TIERS} == {"local:x"}
    assert BotSettings(AUTODEV_LIGHT_MODEL="small").model_for("coder", "light") == "small"


def test_every_role_has_its_own_model_and_effort():
    agents = Path(planner.__file__).parent.glob("*.py")
    written = [name for file in agents for name in re.findall(r'Role\(\s*"(\w+)"', file.read_text())]
    assert sorted(ROLES) == sorted(written), "each role needs its own name, and a line in registry.py"
    for role in ROLES:
        own = BotSettings.load({f"AUTODEV_{role.upper()}_MODEL": "own", f"AUTODEV_{role.upper()}_EFFORT": "none"})
        chosen = {name: (own.agent_options(name).model, own.agent_options(name).effort) for name in ROLES}
        assert [name for name in ROLES if chosen[name][0] == "own" or chosen[name][1] is None] == [role]
        assert chosen[role] == ("own", None)


def test_time_limits_go_by_the_kind_of_work():
    plans = [plan(complexity="XS"), plan(), plan(kind="refactor")]
    assert [BotSettings().agent_options("coder", plan=each).max_seconds for each in plans] == [300, 600, 900]
    assert BotSettings(AUTODEV_REFACTOR_SECONDS=70).agent_options("coder", plan=plans[2]).max_seconds == 70


def test_a_record_grades_the_latest_outcomes():
    assert record("failure", "failure").stability == "moderate"
    assert record("failure", "failure", "success").stability == "unstable"
    assert record("partial", "success", "failure").stability == "moderate"
    assert record(*["failure"] * 20, *["success"] * 10).stability == "stable"


def test_an_estimate_comes_from_merged_tasks_only():
    assert record("failure", size="S", usd=5).estimate("S") is None
    assert [record("success", size="S", usd=0.5).estimate(size) for size in ("XS", "S", "M")] == [0.25, 0.5, 1]


def test_the_digest_names_only_what_recurs_and_stays_short():
    once = HistoryEntry(
        key="a", grade="partial", requests=["Please add a changelog entry", "Rename it"], fixes=["lint: tabs"]
    )
    again = HistoryEntry(key="b", grade="partial", requests=["add a changelog entry"])
    assert History(entries=[once, again]).digest().splitlines()[1:] == [
        "Fixes that worked:",
        "- lint: tabs",
        "What reviewers keep asking for:",
        "- add a changelog entry",
    ]
    long = History()
    for number in range(100):
        said = f"word{number % 9} " * 99
        grade = "failure" if number % 2 else "partial"
        long = long.with_entry(HistoryEntry(key=str(number), grade=grade, failure=said, fixes=[said], requests=[said]))
    assert len(long.entries) == KEPT
    assert 2000 < len(long.digest()) < 3000


@quickly
@given(st.lists(st.tuples(st.booleans(), st.sampled_from("abcdef"))))
def test_slots_are_never_overfilled_and_nobody_jumps_the_line(moves):
    slots = Slots()
    for asks, task in moves:
        ahead = slots.waiting[: slots.waiting.index(task)] if task in slots.waiting else slots.waiting
        room, held = 2 - len(slots.holders), task in slots.holders
        slots = slots.asked_for(task, 2) if asks else slots.without(task)
        assert len(slots.holders) <= 2
        assert (task in slots.holders) == (asks and (held or len(ahead) < room))


def test_days_and_months_renew_at_midnight_in_utc():
    month, day, repository = shared_caps(BotSettings(), 7, datetime(2028, 12, 31, 23, 59, tzinfo=UTC).timestamp())
    assert (month.usd, day.usd, repository.usd) == (500, 50, 25)
    assert month.renews_at == day.renews_at == datetime(2029, 1, 1, tzinfo=UTC).timestamp()


def test_a_split_must_be_in_dependency_order():
    part = {"title": "t", "body": "b", "size": "S"}
    with pytest.raises(ValueError, match="part 1 may come only after"):
        Split(parts=[part | {"after": [2]}, part])


def test_a_lock_file_cannot_push_the_rest_of_a_diff_out_of_the_comment():
    pieces = {"package-lock.json": "+x\n" * 40_000, "package.json": '+"postinstall"\n', "logo.png": ""}
    change = Diff(
        "".join(f"diff --git a/{path} b/{path}\n{lines}" for path, lines in pieces.items()),
        [FileChange(path, binary=not lines, binary_content=b"\x89\xff" * 9) for path, lines in pieces.items()],
    )
    comment = asking.diff(asking.in_full(change, Rules()), beside="")
    assert all(part in comment for part in ("postinstall", asking.CUT, "not shown: logo.png"))


@pytest.mark.parametrize(
    ("content", "status", "warns"),
    [(b"\x89\xff" * 9, "added", True), (b"", "added", True), (b"run()\0", "added", False), (b"", "deleted", False)],
)
def test_a_request_for_approval_warns_of_a_binary_file_that_cannot_be_shown(content, status, warns):
    change = Diff("", [FileChange("a.bin", status, binary=True, binary_content=content)])
    assert (asking.BINARY in asking.warned("Approve it.", change)) == warns


@pytest.mark.parametrize(
    ("operator", "granted", "expected"),
    [
        ({}, None, 5),
        ({}, 2, 2),
        ({}, 99, 25),
        ({"AUTODEV_MAX_COST_USD": "40"}, 99, 40),
        ({"AUTODEV_MAX_COST_USD_CEILING": "3"}, None, 3),
    ],
)
def test_a_tasks_budget_never_passes_the_ceiling(operator, granted, expected):
    assert task_budget(BotSettings.load(operator), granted) == expected


@pytest.mark.parametrize(
    ("file", "earlier", "expected"),
    [
        (FileChange("a.py", removed=7), [], {"files": 1, "lines": 9, "removed_lines": 7, "protected": []}),
        (FileChange("uv.lock", removed=900), [], {"lines": 9, "removed_lines": 0}),
        (FileChange("a.py", "deleted"), [], {"deleted_files": 1}),
        (FileChange("a.py", "renamed", "migrations/a.py"), [], {"protected": ["migrations/a.py"]}),
        (FileChange("a.py"), ["db.sql"], {"protected": ["db.sql"]}),
    ],
)
def test_a_diff_corrects_the_facts_of_its_plan(file, earlier, expected):
    found = risk.facts_of_diff(facts(files=9), Diff("", [file]), {"a.py": 9}, earlier, Config())
    assert found.model_dump(include=set(expected)) == expected
