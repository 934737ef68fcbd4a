"""Tell a rewrite from a net loss: whether a change gains about as many checks on the subject of those that it loses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from autodev.agents.evidence.results import Finding
from autodev.agents.evidence.weakening.matching import terms
from autodev.agents.languages.base.outline import Assertion, Unit

_ENOUGH = 2 / 3  # Of a test's lost checks, the share that must be made up for.
_ALIKE = 0.5  # Of the terms in the shorter of two tests, the share that the other must have.
_ALIKE_IF_SPLIT = 0.25  # A test that stays is about more than the cases that it hands to a new table beside it.
_FEWEST = 2  # One name in common is no more than the file's subject.
_MOST_COMPARED = 250_000
_KEYWORDS = {"async", "await", "const", "do", "done", "end", "for", "function", "in", "new", "return", "var", "with"}


@dataclass(eq=False)
class Check:
    """A check that was lost or gained. A test that only has to run to its end, or a data file, counts as one."""

    test: Unit
    assertion: Assertion | None = None
    finding: Finding | None = None  # Of its loss, unless it was found again in another form.

    @cached_property
    def own_terms(self) -> frozenset[str]:
        return subject_terms(self.assertion.source, *self.assertion.claim.tokens) if self.assertion else frozenset()

    @cached_property
    def all_terms(self) -> frozenset[str]:
        return self.own_terms | subject_terms(self.test.leaf, *self.test.words)

    @property
    def relation(self) -> str:
        return self.assertion.claim.relation if self.assertion else ""

    @property
    def rank(self) -> int:
        """How much may keep it from failing."""
        return max(self.assertion.obstacle.rank if self.assertion else 0, bool(self.test.skips))


def made_up_for(losses: Sequence[Check], gains: Sequence[Check], pairs: dict[Unit, Unit]) -> set[Finding]:
    """The findings of the tests whose losses are made up for. A gain stands for one loss at most."""
    if len(losses) * len(gains) > _MOST_COMPARED or not any(loss.finding for loss in losses):
        return set()
    known = set(pairs.values())
    scores = [(_likeness(loss, gain, pairs.get(loss.test), known), loss, gain) for loss in losses for gain in gains]
    used: set[Check] = set()
    for score, loss, gain in sorted(scores, key=lambda entry: -entry[0]):
        if score and used.isdisjoint((loss, gain)):
            used |= {loss, gain}
    outcomes = defaultdict(list)
    for loss in (loss for loss in losses if loss.finding):
        outcomes[loss.test].append(loss in used)
    rewritten = {test for test, met in outcomes.items() if sum(met) >= _ENOUGH * len(met)}
    return {loss.finding for loss in losses if loss.finding and loss.test in rewritten}


def _likeness(loss: Check, gain: Check, home: Unit | None, known: set[Unit]) -> float:
    """How sure it is that a gain is on the subject of a loss.

    `home` is what became of the loss's test, and `known` has all the tests that are not new.
    """
    if gain.rank > loss.rank or (loss.finding and loss.finding.kind == "loosened" and gain.relation != "equal"):
        return 0
    own = _share(loss.own_terms, gain.all_terms)
    if gain.test is home:
        is_as_strict = gain.relation in (loss.relation, "helper")
        return 2 + own if (loss.all_terms if is_as_strict else loss.own_terms) & gain.own_terms else 0
    whole = _share(loss.all_terms, gain.all_terms)
    is_split = home and gain.relation == "row" and gain.test.file == home.file and gain.test not in known
    is_alike = whole >= (_ALIKE_IF_SPLIT if is_split else _ALIKE)
    return whole + own if is_alike and len(loss.all_terms & gain.all_terms) >= _FEWEST else 0


def subject_terms(*words: str) -> frozenset[str]:
    """The terms among words, without the language's own. An operator is written as `<Add>`."""
    return terms(" ".join(word for word in words if not word.startswith("<"))) - _KEYWORDS


def _share(a: frozenset[str], b: frozenset[str]) -> float:
    return len(a & b) / (min(len(a), len(b)) or 1)
