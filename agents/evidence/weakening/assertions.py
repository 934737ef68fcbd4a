"""Judge what became of each test and each check in a change. Only what is nowhere is lost."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from autodev.agents.evidence.layout import is_named_as_test
from autodev.agents.evidence.results import Finding, Kind
from autodev.agents.evidence.weakening.matching import (
    around,
    bare,
    is_handed_to,
    is_part_of_rewrite,
    normalises,
    pair_checks,
    takes_in,
)
from autodev.agents.evidence.weakening.rewrites import Check
from autodev.agents.languages import language_of
from autodev.agents.languages.base.outline import (
    CALL,
    LITERAL,
    LOCAL,
    NONE,
    Assertion,
    Claim,
    Obstacle,
    Unit,
    literals,
)

# Each lets through many results, where `equal` lets through one.
_VAGUE = {"true", "not true", "not equal", "either", "isinstance", "<", "<=", ">", ">=", "not in"}
_VAGUE_MOCKS = {"toHaveBeenCalled", "assert_called", "assert_called_once"}
_WILDCARDS = {"ANY", "anything", "Exception", "BaseException"}
_SIZES = {"len", "length", "size"}
_SET_UP = re.compile(r"(?i)set_?up")
_VERSION = re.compile(r"\w*VERSION\w*|_*version\w*|(?i:(is_)?py[23]\w*)")
_EMPTY = ((), (LITERAL,), (f"{LITERAL}0",), (NONE,))


class Gains:
    """The checks after the change that no earlier check has yet accounted for."""

    def __init__(self, units: list[Unit]) -> None:
        self.left = {unit: list(unit.checks) for unit in units}
        self.kept: set[tuple[str, int]] = set()  # The file and the line of each check that did not change.
        self.losses: list[Check] = []  # Those that are not back as they were, for `made_up_for`.
        self.guesses: list[Check] = []  # Weaker only if another check, on another subject, is their successor.
        self.excuses: dict[Finding, str] = {}  # Why a loss is only listed, whatever else the change adds.
        self._moved: set[Claim] = set()  # What was looked for elsewhere, and so is not new there.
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
        self._moved.add(check.claim)
        return any(
            other.claim == check.claim and other.obstacle.rank <= check.obstacle.rank
            for unit in self._holders[check.claim]
            if self.runs(unit)
            for other in self.left[unit]
        )

    def spare(self, known: Collection[Unit]) -> Iterator[Check]:
        """What is left that runs, and the new tests that only have to run to their end."""
        for unit in filter(self.runs, self.left):
            rows = [check for check in self.left[unit] if check.claim.relation == "row"]  # A table counts by its cases.
            yield from (Check(unit, check) for check in rows or self.left[unit] if check.claim not in self._moved)
            if unit.is_test and not unit.checks and unit not in known:
                yield Check(unit)

    def is_held(self, check: Assertion) -> bool:
        return any(map(self.runs, self._holders[check.claim]))

    def is_foreign(self, claim: Claim) -> bool:
        """Whether it calls a helper that the change does not touch."""
        return claim.relation == "helper" and not self._named[claim.subject[0]]

    def covers(self, check: Assertion, home: Unit | None) -> bool:
        """Whether a table, a loop, a helper or one larger comparison now does what `check` did."""
        claim = check.claim
        values = bare(literals(claim.tokens))
        wanted = values if claim.relation in ("row", "helper") else bare(claim.tokens)
        for unit, gained in self.left.items():
            if not gained or not (unit is home or (unit.is_test and values and self.runs(unit))):
                continue
            has_rows = any(other.claim.relation == "row" for other in unit.checks)
            for other in (other for other in gained if other.obstacle.rank < 2):
                relation = other.claim.relation
                is_as_strict = relation in ("equal", "row", claim.relation) or (claim.relation, relation) == (
                    "row",
                    "in",
                )
                if is_as_strict and wanted and wanted <= bare(other.claim.tokens):
                    return True
                if relation == "row" and values and values <= bare(other.claim.tokens) and wanted <= self._all(unit):
                    return True
                is_general = relation == "helper" or (relation != "row" and (other.looped or has_rows))
                is_foreign = self.is_foreign(other.claim)
                fits = relation in ("equal", "helper", claim.relation) and not (has_rows and claim.relation == "row")
                if is_general and fits and (values if is_foreign and values else wanted) <= self._all(unit):
                    return True
        # The table may have gone to another file.
        no_table = home is not None and all(other.claim.relation != "row" for other in home.checks)
        return home is not None and claim.relation == "row" and no_table and values <= self._all(home)

    def runs(self, unit: Unit) -> bool:
        return unit in self.used and all(kind == "skipped under a condition" for _, kind in unit.skips)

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


def compare_tests(before: list[Unit], after: list[Unit], pairs: dict[Unit, Unit], gains: Gains) -> Iterator[Finding]:
    """What the tests no longer check. `pairs` is what `match` gives, and `gains` starts with all of `after`."""
    lost = {}
    for old in before:
        lost[old] = [check for check in old.checks if check.obstacle.rank < 2]
        if new := pairs.get(old):
            lost[old] = [check for check in lost[old] if not gains.take_same(check, new)]
    fresh_words = bare({word for unit in set(after) - set(pairs.values()) if unit.is_test for word in unit.words})
    set_ups = [unit for unit in before if _SET_UP.match(unit.leaf) and not (unit in pairs and pairs[unit].skips)]
    for old, checks in sorted(
        lost.items(), key=lambda entry: entry[0] in pairs
    ):  # A merged test finds its checks first.
        if new := pairs.get(old):
            skips = [skip for unit in set_ups if _group(unit) == _group(old) for skip in unit.skips]
            if _SET_UP.match(old.leaf):  # A skip may move here from all of its tests, or from their class.
                tests = [unit for unit in before if unit.is_test and _group(unit) == _group(old)]
                given_up = [[] if pairs.get(test, test).skips else test.skips for test in tests]
                skips = skips + min(given_up or [[]], key=len)
            yield from (
                *_no_longer_runs(replace(old, skips=old.skips + skips), new, gains),
                *_losses(old, new, checks, gains),
            )
        elif _counted(old) and not _is_inherited(old, before, after):
            is_gone = not _lives_on(old, checks, gains, fresh_words)
            finding = _finding(old, old.line, "removed", f"The test `{old.name}` was removed.") if is_gone else None
            missing = [Check(old, check, finding) for check in checks if not gains.moved(check)]
            gains.losses += missing if checks else [Check(old, None, finding)]
            yield from filter(None, [finding])
    if sum(bool(unit.focus) for unit in after) > sum(bool(unit.focus) for unit in before):
        focused = {unit for old, unit in pairs.items() if old.focus}
        why = "`.only` keeps the file's other tests from running."
        yield from (_finding(u, u.focus, "deselected", why) for u in after if u.focus and u not in focused)


def _group(unit: Unit) -> str:
    return unit.id.removesuffix(unit.leaf)


def _counted(unit: Unit) -> bool:
    """Whether it is a test that ran. One that checks nothing, in a file that no runner takes, is a helper."""
    is_helper = (
        not unit.checks and not is_named_as_test(unit.file) and language_of(unit.file).tests.needs_test_name(unit)
    )
    return unit.is_test and not is_helper and all(kind != "skipped" for _, kind in unit.skips)


def _is_inherited(test: Unit, before: list[Unit], after: list[Unit]) -> bool:
    """Whether a test's class is still there, and a test of its name is now in a new mixin or base class."""
    known = {unit.id for unit in before}
    shared = (unit for unit in after if unit.leaf == test.leaf and unit.is_test and unit.id not in known)
    is_shared = any(re.search("Mixin|Base|Abstract", unit.name.removesuffix(unit.leaf)) for unit in shared)
    return is_shared and any(unit.id.startswith(_group(test)) for unit in after)


def _lives_on(test: Unit, checks: list[Assertion], gains: Gains, fresh_words: set[str]) -> bool:
    """Whether a test was split up, or merged into others."""
    rows = [check for check in checks if check.claim.relation == "row"]
    if rows and all(map(gains.moved, rows)):  # To a table whose test need not have gained a check.
        checks = [check for check in checks if not gains.is_held(check)] or rows
    if checks:
        return all(gains.moved(check) or gains.covers(check, None) for check in checks)
    return bool(fresh_words) and bare(test.words - {test.leaf, LITERAL + test.leaf}) <= fresh_words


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
    pairs = pair_checks(checks, gains.left[new], same_subject=True)
    covered = [check for check in checks if check not in pairs and gains.covers(check, new)]
    gains.losses += [Check(old, check) for check in covered]
    checks = [check for check in checks if check not in pairs and check not in covered]
    pairs |= pair_checks(checks, gains.left[new], same_subject=False)
    for check, successor in pairs.items():
        beside = {word for other in new.checks if other is not successor for word in bare(other.claim.tokens)}
        if verdict := _judge(check, successor, beside):
            finding = _finding(new, successor.line, *verdict)
            if finding.kind == "loosened" and _is_replacement(check, successor):
                gains.losses.append(Check(old, check, finding))
            elif finding.kind != "expectation" and _is_guess(check, successor):
                gains.guesses.append(Check(old, check, finding))
            yield finding
    for check in (check for check in checks if check not in pairs and not _is_implied(check, old, new)):
        what = "case" if check.claim.relation == "row" else "assertion"
        if is_part_of_rewrite(check, pairs):
            yield _finding(new, new.line, "expectation", f"{_quote(check)} went with a rewrite of `{old.name}`.")
        else:
            finding = _finding(old, check.line, "dropped", f"The {what} {_quote(check)} was dropped from `{old.name}`.")
            if why := _excuse(check, old, new, pairs, gains):
                gains.excuses[finding] = why
            else:
                gains.losses.append(Check(old, check, finding))
            yield finding


def _excuse(lost: Assertion, old: Unit, new: Unit, pairs: dict[Assertion, Assertion], gains: Gains) -> str:
    """What in its own test stands for a dropped check, as a sentence. Empty if nothing."""
    if any(takes_in(lost, *pair) for pair in pairs.items()):
        return "One larger check takes it in."
    calls = (check for check in new.checks if gains.is_foreign(check.claim) and check.claim.subject[0] not in old.words)
    if lost.claim.relation != "row" and any(is_handed_to(lost, call) for call in calls):
        return "The test now hands its values to a helper."
    if old.is_test and not _counted(old) and len(new.checks) >= len(old.checks):
        return "The test was skipped before, and has as many checks."
    return "Its branch for another version went, and the other stays." if _is_for_other_version(lost, old, new) else ""


def _is_replacement(old: Assertion, new: Assertion) -> bool:
    """Whether a working check on something else took a check's place, which is no worse than dropping it."""
    was, now = bare(old.claim.subject), bare(new.claim.subject)
    return not (new.obstacle.rank or was <= now or now <= was)


def _is_guess(old: Assertion, new: Assertion) -> bool:
    """Whether two checks were paired only for their likeness, so that the later one may well be new."""
    was, now = old.claim.subject, new.claim.subject
    return new.obstacle.rank < 2 and bool(was and now) and was != now and not around(was, now)


def _is_for_other_version(lost: Assertion, old: Unit, new: Unit) -> bool:
    """Whether a test no longer asks for a version, and checks what the other branch did."""
    fork, side = lost.branch or (0, False)
    others = {check.claim for check in old.checks if check.branch == (fork, not side)}
    kept = {check.claim for check in new.checks if check.obstacle.rank <= lost.obstacle.rank}
    return bool(others) and others <= kept and any(map(_VERSION.fullmatch, old.words - new.words))


def _is_implied(lost: Assertion, old: Unit, new: Unit) -> bool:
    """Whether a row stood twice, or a check twice in a row, or a value that had to be there is still examined."""
    claim, others = lost.claim, [check.claim for check in new.checks if not check.obstacle.rank]
    if claim.relation == "row":
        has_remark = len(claim.tokens) > 2 and claim.tokens[-1].count(" ") > 1  # A last column in words.
        return claim in others or (has_remark and any(other.tokens[:-1] == claim.tokens[:-1] for other in others))
    if any(check.claim == claim and check.line == lost.line - 1 for check in old.checks):
        return claim in others
    exists = (claim.relation, claim.expected) == ("not equal", (NONE,))
    return exists and any(other.relation == "equal" and around(claim.subject, other.subject) for other in others)


def _finding(unit: Unit, line: int, kind: Kind, description: str) -> Finding:
    return Finding(file=unit.file, line=line, test=unit.id, kind=kind, description=description)


def _judge(old: Assertion, new: Assertion, beside: set[str]) -> tuple[Kind, str] | None:
    """What a rewritten check comes to. `beside` has the names and values in its test's other checks."""
    if new.obstacle.rank > old.obstacle.rank:
        kind: Kind = "loosened" if new.obstacle is Obstacle.TRIVIAL else "disabled"
        return kind, f"{_quote(old)} {new.obstacle.value}."
    lost = bare(old.claim.expected) - bare(new.claim.tokens)
    is_same_error = (
        old.claim.relation == new.claim.relation == "raises" and old.claim.expected[:1] == new.claim.expected[:1]
    )
    if is_same_error and lost and lost <= beside:  # The message has a check of its own.
        return None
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


def _is_looser(old: Claim, new: Claim) -> bool:
    if old == new or "row" in (old.relation, new.relation) or (old.negated() == new and old.expected == (NONE,)):
        return False
    if any(after > before for before, after in zip(old.slack, new.slack, strict=True)):
        return True
    if normalises(old, new):
        return True
    if _WILDCARDS & (set(new.expected) - set(old.tokens)) and (old.relation == "raises" or len(new.expected) <= 3):
        return (old.relation, new.relation) != ("true", "raises")  # A flag that a `catch` had set.
    if new.relation == "either":
        return old.relation != "either"
    if old.relation == new.relation == "raises":
        return set(new.expected) < set(old.expected) and (bool(literals(old.expected)) or not new.expected)
    if old.relation != "equal":
        return False
    if new.relation == "equal":  # Comparing a result with itself.
        return new.subject == new.expected and CALL in new.subject and old.subject != old.expected
    if new.relation in ("true", "not true"):  # Unless it is `isclose(x, 3)` for `x == 3`, or `not x` for `x == []`.
        return old.expected not in _EMPTY and not bare(old.expected) <= bare(new.tokens)
    return is_vague(new.relation)


def is_vague(relation: str) -> bool:
    return relation in _VAGUE | _VAGUE_MOCKS


def _expects_otherwise(old: Claim, new: Claim) -> bool:
    if new.relation == "equal" and _SIZES & set(around(new.subject, old.subject)):  # The value, for its length.
        return False
    before, after = Counter(literals(old.expected)), Counter(literals(new.expected))
    if old.relation != new.relation:
        if (old.relation, new.relation) == ("raises", "equal"):
            return True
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
