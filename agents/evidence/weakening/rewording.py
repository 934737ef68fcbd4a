"""Find the lost checks that may only be put in other words, however many checks those make.

Words cannot show that nothing was lost, so such a loss is let off only once its old test has passed on the head.
"""

from collections import defaultdict
from collections.abc import Iterator, Set

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.code_lines import code_lines
from autodev.agents.evidence.results import Finding
from autodev.agents.evidence.weakening.assertions import Gains, is_vague
from autodev.agents.evidence.weakening.rewrites import Check, subject_terms
from autodev.agents.languages.base.outline import LITERAL, Claim, Unit, literals

_SOME, _HALF, _NEARLY_ALL = 0.4, 0.5, 0.8
_DOCS = (".md", ".rst")


def reworded(change: ChangedFiles, before: list[Unit], pairs: dict[Unit, Unit], gains: Gains) -> set[Finding]:
    """The findings of the tests that were rewritten in place, moved into tables or data, or outgrown by new ones."""
    losses, lost = defaultdict(list), [*gains.losses, *gains.guesses]
    for loss in lost:
        if loss.finding and loss.test.file in change.tests:  # A test inside the product cannot be put back.
            losses[loss.test].append(loss)
    if not losses or not _old_tests_count(change):
        return set()
    earlier = {new: old for old, new in pairs.items()}
    kinds = {(loss.relation, loss.rank): loss for own in losses.values() for loss in own}.values()
    fresh = [gain for gain in _new_checks(before, earlier, gains) if any(_is_as_strict(gain, loss) for loss in kinds)]
    homes = {gain.test for gain in fresh}
    added = set(subject_terms(*_new_text(change, list(gains.left))))
    added.update(*(gain.own_terms for gain in fresh), *(_terms(home) - _terms(earlier.get(home)) for home in homes))
    has_grown = len(fresh) > len(lost)
    grown = set[str]().union(*map(_terms, homes)) if has_grown else set()
    found = set()
    for test, own in losses.items():
        home = pairs.get(test)
        gained = [gain for gain in fresh if gain.test is home]
        is_gutted = home and not gained and 2 * len(own) > len(test.checks)
        is_outgrown = not is_gutted and _share(_terms(test), grown) >= _SOME
        if is_outgrown or _is_rewritten(test, own, home, gained) or _is_elsewhere(test, own, home, added):
            found |= {loss.finding for loss in own if loss.finding}
    return found


def _old_tests_count(change: ChangedFiles) -> bool:
    """Whether a break would show. The old tests run against a changed product, but not against settings alone."""
    others = {*change.before, *change.after}.difference(change.tests)
    return bool(change.product) or all(path.endswith(_DOCS) for path in others)


def _is_rewritten(test: Unit, losses: list[Check], home: Unit | None, gained: list[Check]) -> bool:
    """Whether a test keeps its subject, and has a new check on that which is as strict as each that it lost."""
    said = _terms(test)
    related = [gain for gain in gained if gain.own_terms & said]
    is_met = all(any(_is_as_strict(gain, loss) for gain in related) for loss in losses)
    restated = {term for gain in related for term in gain.own_terms}
    is_gutted = len(related) < len(losses) and _share(_lost_terms(losses), restated) < _HALF
    return is_met and not is_gutted and _share(said, _terms(home)) >= _HALF


def _is_elsewhere(test: Unit, losses: list[Check], home: Unit | None, added: Set[str]) -> bool:
    """Whether a change adds nearly all values of a test's lost checks, and half of what the test said is somewhere."""
    said = _terms(test)
    values = subject_terms(*(v for loss in losses if loss.assertion for v in literals(loss.assertion.claim.tokens)))
    is_kept = _share(said, (said & added) | _terms(home)) >= _HALF
    return is_kept and _share(values or _lost_terms(losses) or said, added) >= _NEARLY_ALL


def _lost_terms(losses: list[Check]) -> set[str]:
    return {term for loss in losses for term in loss.own_terms}


def _is_as_strict(gain: Check, loss: Check) -> bool:
    return gain.rank <= loss.rank and (is_vague(loss.relation) or not is_vague(gain.relation))


def _new_checks(before: list[Unit], earlier: dict[Unit, Unit], gains: Gains) -> Iterator[Check]:
    """The checks that run and did not before. One that only expects another value is not new."""

    def question(claim: Claim) -> object:
        return (claim.relation, claim.subject, len(claim.expected)) if claim.subject else claim

    known = {question(check.claim) for unit in before if not unit.skips for check in unit.checks}
    for unit in filter(gains.runs, gains.left):
        old = earlier.get(unit)
        asked = {question(check.claim) for check in old.checks} if old and len(old.skips) <= len(unit.skips) else known
        yield from (Check(unit, check) for check in unit.checks if question(check.claim) not in asked)


def _new_text(change: ChangedFiles, units: list[Unit]) -> Iterator[str]:
    """What the tests' side gains outside its functions: tables, data and snapshots. Comments do not count."""
    inside = {(unit.file, number) for unit in units for number in unit.lines}
    for path in change.after.keys() & set(change.tests) - change.moves.keys():
        known = {line.tokens for line in code_lines(path, change.before.get(path, b""))}
        for line in code_lines(path, change.after[path]):
            if line.tokens not in known and (path, line.number) not in inside:
                yield from line.tokens


def _terms(unit: Unit | None) -> frozenset[str]:
    """What a test says, without its title."""
    if not unit:
        return frozenset()
    checked = (token for check in unit.checks for token in check.claim.tokens)
    return subject_terms(*unit.words - {unit.leaf, LITERAL + unit.leaf}, *checked)


def _share(part: Set[str], whole: Set[str]) -> float:
    return len(part & whole) / (len(part) or 1)
