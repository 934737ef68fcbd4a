"""Compare the outlines of the changed test files. A check is lost only if it turns up nowhere."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from autodev.agents.evidence.layout import is_named_as_test
from autodev.agents.evidence.results import Finding, Kind
from autodev.agents.evidence.weakening.judging import bare, judge, quote
from autodev.agents.evidence.weakening.matching import Gains, match, overlap
from autodev.agents.languages import language_of
from autodev.agents.languages.base.outline import LITERAL, Assertion, Unit


@dataclass
class Comparison:
    findings: list[Finding] = field(default_factory=list)
    successors: dict[Unit, Unit | None] = field(default_factory=dict)  # For each earlier test; None if it is gone.
    kept: set[tuple[str, int]] = field(default_factory=set)  # Where the checks that did not change are now.


def compare_tests(before: list[Unit], after: list[Unit]) -> Comparison:
    pairs = match(before, after)
    report = Comparison(successors={unit: pairs.get(unit) for unit in before if unit.is_test})
    gains = Gains(after)
    lost = {}
    for old in before:
        lost[old] = [check for check in old.checks if check.obstacle.rank < 2]
        if new := pairs.get(old):
            lost[old] = [check for check in lost[old] if not gains.take_same(check, new, report.kept)]
    fresh_words = bare({word for unit in set(after) - set(pairs.values()) if unit.is_test for word in unit.words})
    for old, checks in lost.items():
        if new := pairs.get(old):
            report.findings += [*_no_longer_runs(old, new, gains), *_losses(old, new, checks, gains)]
        elif old.is_test and not _lives_on(old, checks, gains, fresh_words):
            report.findings.append(_finding(old, old.line, "removed", f"The test `{old.name}` was removed."))
    if sum(bool(unit.focus) for unit in after) > sum(bool(unit.focus) for unit in before):
        focused = {unit for old, unit in pairs.items() if old.focus}
        why = "`.only` keeps the file's other tests from running."
        report.findings += [_finding(u, u.focus, "deselected", why) for u in after if u.focus and u not in focused]
    return report


def _lives_on(test: Unit, checks: list[Assertion], gains: Gains, fresh_words: set[str]) -> bool:
    """Whether a test was split up, or merged into others."""
    if checks:
        return all(gains.moved(check) or gains.covers(check, None) for check in checks)
    return bool(fresh_words) and bare(test.words - {test.leaf, LITERAL + test.leaf}) <= fresh_words


def _no_longer_runs(old: Unit, new: Unit, gains: Gains) -> Iterator[Finding]:
    """Whether the test as a whole still runs."""
    needs_name = language_of(new.file).tests.needs_test_name(new)
    if old.is_test and not gains.is_used(new):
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
        if verdict := judge(check, successor):
            yield _finding(new, successor.line, *verdict)
    for check in (check for check in checks if check not in pairs):
        what = "case" if check.claim.relation == "row" else "assertion"
        yield _finding(old, check.line, "dropped", f"The {what} {quote(check)} was dropped from `{old.name}`.")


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
    score = overlap(bare(a.tokens), bare(b.tokens)) + (a.relation == b.relation) / 10
    if same_subject:
        is_general = new.looped and not old.looped
        return score if a == b or (a.subject and a.subject == b.subject and not is_general) else 0
    if a.relation == "row":
        return score if old.inputs == new.inputs else 0
    related = bare(a.subject) & bare(b.tokens) or a.relation == b.relation == "raises" or score > 0.5
    return score + 0.01 if related or not bare(a.tokens) or new.obstacle.rank == 2 else 0


def _finding(unit: Unit, line: int, kind: Kind, description: str) -> Finding:
    return Finding(file=unit.file, line=line, test=unit.id, kind=kind, description=description)
