"""Find each test again after a change, wherever it went and whatever it is called now."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from autodev.agents.languages.base.outline import Unit, literals

_Keys = Callable[[Unit], Iterable[Hashable]]


def match(before: list[Unit], after: list[Unit]) -> dict[Unit, Unit]:
    """Pair each earlier unit with at most one later one, by the surest signs first."""
    signs: list[_Keys] = [
        lambda unit: [(unit.id, _claims(unit))],  # Titles in JavaScript may repeat.
        lambda unit: [unit.id],
        lambda unit: [(unit.leaf, _claims(unit))],
        lambda unit: [_claims(unit) or frozenset(unit.words - {unit.leaf})] if unit.checks or unit.is_test else [],
        lambda unit: [unit.leaf] if unit.is_test else [],
        _inputs,
    ]
    pairs: dict[Unit, Unit] = {}
    taken: set[Unit] = set()
    for keys in signs:
        index = defaultdict(list)
        for unit in after:
            for key in keys(unit) if unit not in taken else ():
                index[key].append(unit)
        for old in (unit for unit in before if unit not in pairs):
            if candidates := [new for key in keys(old) for new in index[key][:200] if new not in taken]:
                pairs[old] = max(candidates, key=lambda new: (new.is_test, overlap(old.words, new.words)))
                taken.add(pairs[old])
    return pairs


def overlap(a: set[str], b: set[str]) -> float:
    return 2 * len(a & b) / (len(a) + len(b)) if a or b else 1


def _claims(unit: Unit) -> Hashable:
    return tuple(check.claim for check in unit.checks)


def _inputs(unit: Unit) -> Iterable[Hashable]:
    """What a test examines and the values that it uses, which outlast a new name and an edit."""
    if not unit.is_test:
        return []
    values = tuple(value for check in unit.checks for value in literals(check.claim.tokens))
    subjects = [check.claim.subject for check in unit.checks if check.claim.subject]
    return [*subjects, *([values] if len(values) > 1 else [])]
