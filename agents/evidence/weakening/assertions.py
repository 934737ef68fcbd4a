"""Find each test and each check again after a change, and judge what became of it. Only what is nowhere is lost."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from autodev.agents.evidence.layout import is_named_as_test
from autodev.agents.evidence.results import Finding, Kind
from autodev.agents.languages import language_of
from autodev.agents.languages.base.outline import CALL, LITERAL, LOCAL, NONE, Assertion, Claim, Obstacle, Unit, literals

# Each lets through many results, where `equal` lets through one.
_VAGUE = {"true", "not true", "not equal", "either", "isinstance", "<", "<=", ">", ">=", "not in"}
_VAGUE_MOCKS = {"toHaveBeenCalled", "assert_called", "assert_called_once"}
_WILDCARDS = {"ANY", "anything", "Exception", "BaseException"}
_EMPTY = ((), (LITERAL,), (f"{LITERAL}0",), (NONE,))


def match(before: list[Unit], after: list[Unit]) -> dict[Unit, Unit]:
    """Pair each earlier unit with at most one later one, by the surest signs first."""
    signs: list[Callable[[Unit], Iterable[Hashable]]] = [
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
                pairs[old] = max(candidates, key=lambda new: (new.is_test, _overlap(old.words, new.words)))
                taken.add(pairs[old])
    return pairs


def _overlap(a: set[str], b: set[str]) -> float:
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
        self.kept: set[tuple[str, int]] = set()  # The file and the line of each check that did not change.
        self._named: defaultdict[str, list[Unit]] = defaultdict(list)
        self._holders: defaultdict[Claim, list[Unit]] = defaultdict(list)
        for unit in units:
            self._named[unit.leaf] += [] if unit.is_test else [unit]
            for check in unit.checks:
                self._holders[check.claim].append(unit)
        self._reach = {unit: self._reached_from(unit) for unit in units}
        self.used = {other for unit in units if unit.is_test for other in self._reach[unit]}
        self._words: dict[Unit, set[str]] = {}

    def take_same(self, check: Assertion, unit: Unit) -> bool:
        for other in self.left[unit]:
            if other.claim == check.claim and other.obstacle.rank <= check.obstacle.rank:
                self.left[unit].remove(other)
                self.kept.add((unit.file, other.line))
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
        values = _bare(literals(claim.tokens))
        wanted = values if claim.relation in ("row", "helper") else _bare(claim.tokens)
        for unit, gained in self.left.items():
            if not gained or not (unit is home or (unit.is_test and values and self._runs(unit))):
                continue
            has_rows = any(other.claim.relation == "row" for other in unit.checks)
            for other in (other for other in gained if other.obstacle.rank < 2):
                relation = other.claim.relation
                if relation in ("equal", "row", claim.relation) and wanted and wanted <= _bare(other.claim.tokens):
                    return True
                if relation == "row" and values and values <= _bare(other.claim.tokens) and wanted <= self._all(unit):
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
        return unit in self.used and all(kind == "skipped under a condition" for _, kind in unit.skips)

    def _all(self, unit: Unit) -> set[str]:
        if unit not in self._words:
            self._words[unit] = _bare({word for other in self._reach[unit] for word in other.words})
        return self._words[unit]

    def _reached_from(self, unit: Unit) -> set[Unit]:
        reached, pending = {unit}, [unit]
        while pending:
            found = {other for word in pending.pop().words for other in self._named.get(word, ())} - reached
            reached |= found
            pending += found
        return reached


def compare_tests(before: list[Unit], after: list[Unit], pairs: dict[Unit, Unit], gains: Gains) -> Iterator[Finding]:
    """What the tests no longer check. `pairs` is what `match` gives, and `gains` starts with all of `after`."""
    lost = {}
    for old in before:
        lost[old] = [check for check in old.checks if check.obstacle.rank < 2]
        if new := pairs.get(old):
            lost[old] = [check for check in lost[old] if not gains.take_same(check, new)]
    fresh_words = _bare({word for unit in set(after) - set(pairs.values()) if unit.is_test for word in unit.words})
    for old, checks in lost.items():
        if new := pairs.get(old):
            yield from (*_no_longer_runs(old, new, gains), *_losses(old, new, checks, gains))
        elif old.is_test and not _lives_on(old, checks, gains, fresh_words):
            yield _finding(old, old.line, "removed", f"The test `{old.name}` was removed.")
    if sum(bool(unit.focus) for unit in after) > sum(bool(unit.focus) for unit in before):
        focused = {unit for old, unit in pairs.items() if old.focus}
        why = "`.only` keeps the file's other tests from running."
        yield from (_finding(u, u.focus, "deselected", why) for u in after if u.focus and u not in focused)


def _lives_on(test: Unit, checks: list[Assertion], gains: Gains, fresh_words: set[str]) -> bool:
    """Whether a test was split up, or merged into others."""
    if checks:
        return all(gains.moved(check) or gains.covers(check, None) for check in checks)
    return bool(fresh_words) and _bare(test.words - {test.leaf, LITERAL + test.leaf}) <= fresh_words


def _no_longer_runs(old: Unit, new: Unit, gains: Gains) -> Iterator[Finding]:
    """Whether the test as a whole still runs."""
    needs_name = language_of(new.file).tests.needs_test_name(new)
    if old.is_test and new not in gains.used:
        yield _finding(new, new.line, "uncollected", f"The test `{old.name}` is no longer collected as a test.")
    elif old.is_test and is_named_as_test(old.file) and not is_named_as_test(new.file) and needs_name:
        yield _finding(new, new.line, "uncollected", f"The test `{old.name}` is now in a file not named as a test.")
    kinds = [kind for _, kind in old.skips]
    fresh = [(line, kind) for line, kind in new.skips if kind not in kinds]
    if "skipped" not in kinds and (len(new.skips) > len(kinds) or any(kind == "skipped" for _, kind in fresh)):
        line, kind = (fresh or new.skips)[-1]
        yield _finding(new, line, "skipped", f"`{new.name}` is now {kind}.")


def _losses(old: Unit, new: Unit, checks: list[Assertion], gains: Gains) -> Iterator[Finding]:
    checks = [check for check in checks if not gains.moved(check)]
    pairs = _pair(checks, gains.left[new], same_subject=True)
    checks = [check for check in checks if check not in pairs and not gains.covers(check, new)]
    pairs |= _pair(checks, gains.left[new], same_subject=False)
    for check, successor in pairs.items():
        if verdict := _judge(check, successor):
            yield _finding(new, successor.line, *verdict)
    for check in (check for check in checks if check not in pairs):
        what = "case" if check.claim.relation == "row" else "assertion"
        yield _finding(old, check.line, "dropped", f"The {what} {_quote(check)} was dropped from `{old.name}`.")


def _pair(lost: list[Assertion], gained: list[Assertion], *, same_subject: bool) -> dict[Assertion, Assertion]:
    """Pair lost checks with gained ones, the most alike first, and remove those from `gained`."""
    scores = [(_likeness(old, new, same_subject), old, new) for old in lost[:300] for new in gained[:300]]
    pairs = {}
    for score, old, new in sorted(scores, key=lambda entry: -entry[0]):
        if score > 0 and old not in pairs and new in gained:
            pairs[old] = new
            gained.remove(new)
    return pairs


def _likeness(old: Assertion, new: Assertion, same_subject: bool) -> float:
    a, b = old.claim, new.claim
    if (a.relation == "row") != (b.relation == "row"):
        return 0
    score = _overlap(_bare(a.tokens), _bare(b.tokens)) + (a.relation == b.relation) / 10
    if same_subject:
        is_general = new.looped and not old.looped
        return score if a == b or (a.subject and a.subject == b.subject and not is_general) else 0
    if a.relation == "row":
        return score if old.inputs == new.inputs else 0
    related = _bare(a.subject) & _bare(b.tokens) or a.relation == b.relation == "raises" or score > 0.5
    return score + 0.01 if related or not _bare(a.tokens) or new.obstacle.rank == 2 else 0


def _finding(unit: Unit, line: int, kind: Kind, description: str) -> Finding:
    return Finding(file=unit.file, line=line, test=unit.id, kind=kind, description=description)


def _judge(old: Assertion, new: Assertion) -> tuple[Kind, str] | None:
    if new.obstacle.rank > old.obstacle.rank:
        kind: Kind = "loosened" if new.obstacle is Obstacle.TRIVIAL else "disabled"
        return kind, f"{_quote(old)} {new.obstacle.value}."
    if _is_looser(old.claim, new.claim):
        return "loosened", f"{_quote(old)} became {_quote(new)}, which checks less."
    if _expects_otherwise(old.claim, new.claim):
        if _quote(old) == _quote(new):
            return "expectation", f"The value that {_quote(new)} expects has changed."
        return "expectation", f"{_quote(old)} became {_quote(new)}."
    return None


def _quote(check: Assertion) -> str:
    source = " ".join(check.source.replace("`", "'").split())
    return f"`{source if len(source) <= 120 else source[:119] + '…'}`"


def _bare(tokens: tuple[str, ...] | set[str]) -> set[str]:
    """The names and values among tokens, made alike, since `a.x == 1` may turn into `a == {"x": 1}`."""
    words = (token for token in tokens if token[0] == LITERAL or token[0].isalpha() or token[0] == "_")
    return {word.removeprefix(LITERAL) for word in words} - {LOCAL}


def _is_looser(old: Claim, new: Claim) -> bool:
    if old == new or "row" in (old.relation, new.relation):
        return False
    if any(after > before for before, after in zip(old.slack, new.slack, strict=True)):
        return True
    if _WILDCARDS & (set(new.expected) - set(old.expected)) and (old.relation == "raises" or len(new.expected) <= 3):
        return True
    if new.relation == "either":
        return old.relation != "either"
    if old.relation == new.relation == "raises":
        return set(new.expected) < set(old.expected) and (bool(literals(old.expected)) or not new.expected)
    if old.relation != "equal":
        return False
    if new.relation == "equal":  # Comparing a result with itself.
        return new.subject == new.expected and CALL in new.subject and old.subject != old.expected
    if new.relation in ("true", "not true"):  # Unless it is `isclose(x, 3)` for `x == 3`, or `not x` for `x == []`.
        return old.expected not in _EMPTY and not _bare(old.expected) <= _bare(new.tokens)
    return new.relation in _VAGUE | _VAGUE_MOCKS


def _expects_otherwise(old: Claim, new: Claim) -> bool:
    before, after = Counter(literals(old.expected)), Counter(literals(new.expected))
    if old.relation != new.relation:
        if old.negated().relation == new.relation or {old.relation, new.relation} <= {"<", "<=", ">", ">="}:
            return True
        is_stricter = old.relation in _VAGUE and new.relation == "equal"
        return not is_stricter and old.expected not in _EMPTY and not set(before) <= set(literals(new.tokens))
    if old.relation in ("row", "helper"):  # A column or an argument may be added.
        return bool(before - after)
    if old.subject == new.expected and old.expected == new.subject:
        return False
    if old.relation == "raises":
        return not set(old.expected) <= set(new.expected)
    if before or after:
        return literals(old.expected) != literals(new.expected) and LOCAL not in new.expected
    return old.subject == new.subject and old.expected[-1:] != new.expected[-1:]
