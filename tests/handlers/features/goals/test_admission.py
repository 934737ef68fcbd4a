"""Which proposals become work."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodev.agents.roles.director import Proposal
from autodev.handlers.features.goals.admission import Capacity, admit, issue_key, places, repeats, score
from autodev.handlers.features.goals.data import PieceOfWork
from autodev.handlers.task.history import History, HistoryEntry

AMPLE = Capacity(places=3, usd=100, task_usd=5)


def proposal(title="Cache the index", **changes):
    fields = {"goal": 1, "worker": "coder", "body": "Do it.", "paths": [title], "size": "S"}
    return Proposal(**fields | {"title": title, "impact": 3, "cost": 2, "risk": 2} | changes)


def piece(title, result="open", **changes):
    fields = proposal(title, **changes).model_dump()
    return PieceOfWork(key=title, scores="", usd=5, result=result, closed=result != "open", **fields)


def record(grade, usd=1):
    return History(entries=[HistoryEntry(key=str(number), grade=grade, size="S", usd=usd) for number in range(4)])


def fates(proposals, pieces=(), others=(), history=None, room=AMPLE):
    return {s.proposal.title: s.refused for s in admit(proposals, pieces, others, history or History(), room)}


def test_the_best_three_are_admitted():
    offered = [proposal(title, impact=n) for title, n in {"a1": 3, "b2": 5, "c3": 2, "d4": 4, "e5": 4}.items()]
    assert list(fates(offered).items()) == [("b2", ""), ("d4", ""), ("e5", ""), ("a1", "room"), ("c3", "weak")]


def test_without_history_each_is_priced_at_a_whole_budget():
    offered, room = [proposal("first"), proposal("second")], Capacity(3, 9, 5)
    assert fates(offered, room=room) == {"first": "", "second": "budget"}
    assert fates(offered, room=room, history=record("success")) == {"first": "", "second": ""}


def test_past_outcomes_move_the_scores():
    def scores(pieces=(), history=None):
        scored = score(proposal(), pieces, history or History(), 5)
        return scored.impact, scored.cost, scored.risk

    assert scores() == scores([piece("x", "declined", worker="researcher"), piece("y")]) == (3, 2, 2)
    assert scores([piece("x", "taken")] * 3) == (3.9, 2, 2)
    assert scores([piece("x", "declined")] * 3) == (2.1, 2, 2)
    assert scores([piece("x", "failed", paths=["Cache the index"])]) == (2.5, 2, 3)
    assert scores(history=record("failure")) == (3, 2, 3)
    assert scores(history=record("success", usd=4.5)) == (3, 3.5, 2)
    assert fates([proposal()], [piece("x", "declined")] * 5) == {"Cache the index": "weak"}


@pytest.mark.parametrize(
    ("title", "changes", "same"),
    [
        ("CACHING of the index!", {}, True),
        ("Indexings cached", {}, True),
        ("Cache the index on disk", {"paths": ["Cache the index"]}, True),
        ("Cache the index on disk", {}, False),
        ("Cache the templates", {}, False),
        ("Cache the index", {"worker": "researcher"}, False),
    ],
)
def test_the_same_work_in_other_words(title, changes, same):
    assert repeats(proposal(title, **changes), piece("Cache the index")) == same


def test_a_persons_open_issue_is_not_proposed_again():
    assert fates([proposal()], others=["cache index"]) == {"Cache the index": "repeat"}


TITLES = st.lists(st.sampled_from(["cache", "caches", "index", "the", "test", "索引", "?"]), min_size=1, max_size=3)
PROPOSALS = st.builds(proposal, TITLES.map(" ".join), impact=st.integers(1, 5), risk=st.integers(1, 5))


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.lists(PROPOSALS, max_size=6), max_size=4), st.floats(-5, 30), st.integers(0, 8))
def test_over_any_cycles_nothing_is_admitted_twice_or_beyond_the_room(cycles, usd, most_open):
    pieces, keys = [], []
    for offered in cycles:
        taken = [
            s
            for s in admit(offered, pieces, [], History(), Capacity(places(pieces, most_open), usd, 5))
            if not s.refused
        ]
        assert len(taken) <= 3
        assert sum(scored.usd for scored in taken) <= max(usd, 0)
        pieces += [piece(scored.proposal.title) for scored in taken]
        keys += [issue_key(scored.proposal) for scored in taken]
    assert len(set(keys)) == len(keys) <= most_open
