"""Find each test and each check again after a change, wherever it went and whatever it is called now."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from autodev.agents.evidence.weakening.judging import bare
from autodev.agents.languages.base.outline import Assertion, Claim, Unit, literals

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


class Gains:
    """The checks after the change that no earlier check has yet accounted for."""

    def __init__(self, units: list[Unit]) -> None:
        self.left = {unit: list(unit.checks) for unit in units}
        self._named: defaultdict[str, list[Unit]] = defaultdict(list)
        self._holders: defaultdict[Claim, list[Unit]] = defaultdict(list)
        for unit in units:
            self._named[unit.leaf] += [] if unit.is_test else [unit]
            for check in unit.checks:
                self._holders[check.claim].append(unit)
        self._reach = {unit: self._reached_from(unit) for unit in units}
        self._used = {other for unit in units if unit.is_test for other in self._reach[unit]}
        self._words: dict[Unit, set[str]] = {}

    def is_used(self, unit: Unit) -> bool:
        return unit in self._used

    def take_same(self, check: Assertion, unit: Unit, kept: set[tuple[str, int]]) -> bool:
        for other in self.left[unit]:
            if other.claim == check.claim and other.obstacle.rank <= check.obstacle.rank:
                self.left[unit].remove(other)
                kept.add((unit.file, other.line))
                return True
        return False

    def moved(self, check: Assertion) -> bool:
        """Whether a check is now in another unit that runs. It is not used up: one helper can replace many copies."""
        return any(
            other.claim == check.claim and other.obstacle.rank <= check.obstacle.rank
            for unit in self._holders[check.claim]
            if self._runs(unit)
            for other in self.left[unit]
        )

    def covers(self, check: Assertion, home: Unit | None) -> bool:
        """Whether a table, a loop, a helper or one larger comparison now does what `check` did."""
        claim = check.claim
        values = bare(literals(claim.tokens))
        wanted = values if claim.relation in ("row", "helper") else bare(claim.tokens)
        for unit, gained in self.left.items():
            if not gained or not (unit is home or (unit.is_test and values and self._runs(unit))):
                continue
            has_rows = any(other.claim.relation == "row" for other in unit.checks)
            for other in (other for other in gained if other.obstacle.rank < 2):
                relation = other.claim.relation
                if relation in ("equal", "row", claim.relation) and wanted and wanted <= bare(other.claim.tokens):
                    return True
                if relation == "row" and values and values <= bare(other.claim.tokens) and wanted <= self._all(unit):
                    return True
                is_general = relation == "helper" or (relation != "row" and (other.looped or has_rows))
                is_foreign = relation == "helper" and not self._named[other.claim.subject[0]]
                fits = relation in ("equal", "helper", claim.relation) and not (has_rows and claim.relation == "row")
                if is_general and fits and (values if is_foreign and values else wanted) <= self._all(unit):
                    return True
        # The table may have gone to another file.
        no_table = home is not None and all(other.claim.relation != "row" for other in home.checks)
        return home is not None and claim.relation == "row" and no_table and values <= self._all(home)

    def _runs(self, unit: Unit) -> bool:
        return unit in self._used and all(kind == "skipped under a condition" for _, kind in unit.skips)

    def _all(self, unit: Unit) -> set[str]:
        if unit not in self._words:
            self._words[unit] = bare({word for other in self._reach[unit] for word in other.words})
        return self._words[unit]

    def _reached_from(self, unit: Unit) -> set[Unit]:
        reached, pending = {unit}, [unit]
        while pending:
            found = {other for word in pending.pop().words for other in self._named.get(word, ())} - reached
            reached |= found
            pending += found
        return reached
