from types import SimpleNamespace

import pytest

from autodev.agents.evidence import Evidence, Finding, Verdict
from autodev.app.github.checks import Annotation
from autodev.handlers.task.change import Proof
from autodev.handlers.views import verdict
from autodev.handlers.views.evidence import conclusion


def found(kind, file="slug.py", **fields):
    return [Finding(file=file, line=3, test="", kind=kind, description="Look here.", **fields)]


@pytest.mark.parametrize(
    ("kind", "fields", "headline", "outcome"),
    [
        ("bug", {"ran": False}, "Not run", "neutral"),
        ("docs", {"broken": ["a"]}, "Tests fail", "failure"),
        ("bug", {"fixed": ["a"], "behaviour": found("behaviour")}, "Behaviour changed", None),
        ("docs", {"weakened": found("skipped")}, "Tests weakened", "neutral"),
        ("bug", {"fixed": ["a"]}, "Proven", "success"),
        ("chore", {"fixed": ["a"], "test_aware": found("test_aware")}, "Unproven", "neutral"),
        ("feature", {"new": ["a"], "tested": ["a"]}, "Tested", "success"),
        ("bug", {"new": ["a"], "tested": ["a"]}, "Tested", "neutral"),
        ("feature", {"new": ["a"]}, "Unproven", "neutral"),
        ("docs", {}, "No proof needed", "success"),
    ],
)
def test_what_is_enough_depends_on_the_kind_of_work(kind, fields, headline, outcome):
    data = SimpleNamespace(plan=SimpleNamespace(kind=kind), governance=SimpleNamespace(accepted_weakenings=[]))
    said = conclusion(data, Proof(evidence=Evidence(**{"ran": True, **fields}), suites=[]))
    assert (said.headline, said.outcome) == (headline, outcome or said.outcome)
    assert verdict.CONCLUSIONS.keys() == set(Verdict)


@pytest.mark.parametrize(
    ("output", "blamed"),
    [
        ("getaddrinfo ENOTFOUND db", True),
        ("Connection refused", True),
        ("ModuleNotFoundError: No module named x", False),
    ],
)
def test_the_network_is_blamed_only_for_its_own_errors(output, blamed):
    assert ("need the network" in verdict.conclusion(Evidence(ran=True, excerpt=output)).sentence) == blamed


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"hunks": 0, "fixed": ["a"]}, ""),
        ({"fixed": ["a"]}, "It is not known which changed lines the tests execute."),
        ({}, "It is not known which changed lines the tests execute."),
        ({"traced": True, "unexecuted": found("unexecuted")}, "No test executes the changed lines in 1 place."),
        (
            {"traced": True, "fixed": ["a"], "hunks_tried": 3, "unneeded": found("unneeded")},
            "With each edit to the code undone in turn, the tests noticed 2 of 3. Time ran out before the other 1. "
            "The tests execute every changed line that could be followed.",
        ),
    ],
)
def test_it_says_how_much_is_proven(fields, expected):
    assert verdict.extent(Evidence(**{"ran": True, "hunks": 4, **fields})) == expected


def test_each_form_shows_failures_and_findings_and_keeps_them_text():
    evidence = Evidence(
        ran=True,
        fixed=["a"],
        failures={"a": "assert 1 | 2\n@everyone"},
        new=["b", "c"],
        tested=["b"],
        behaviour=found("behaviour", "test_slug.py", before="x == 1", after="x == 2"),
        changed=found("expectation", "test_slug.py"),
        edited=found("edited", "test_slug.py"),
        unneeded=found("unneeded", last_line=5),
        totals={"edited": 3},
    )
    shown, words = verdict.markdown(evidence, held="waiting"), verdict.in_words(evidence)
    assert "| `a` | fails: <code>assert 1 &#124; 2 @\u200beveryone</code> | passes |\n" in shown
    assert "| `b` | cannot run | passes, and executes the change |\n| `c` | cannot run | passes |\n\n" in shown
    assert "**Changed behaviour** (waiting)\n- `test_slug.py:3`: Look here. Before: `x == 1` Now: `x == 2`" in shown
    assert "<summary>Edits to existing tests</summary>\n\n- `test_slug.py:3`: Look here.\n- and 2 more" in shown
    assert "Changed expectations" not in shown + words and verdict.INTACT not in shown + words
    assert "  a\n    on the base: assert 1 | 2 @everyone\n" in words and "  slug.py:3-5: Look here." in words
    assert verdict.annotations(evidence) == [
        Annotation("test_slug.py", 3, "warning", "Changed behaviour", "Look here. Before: `x == 1` Now: `x == 2`"),
        Annotation("slug.py", 3, "notice", "No proving test needs this", "Look here.", 5),
    ]
