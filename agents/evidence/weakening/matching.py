"""Pair the tests and the checks before a change with those after it, through renames, moves and rewrites."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Set
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import takewhile
from typing import TypeVar

from autodev.agents.languages.base.outline import LITERAL, LOCAL, Assertion, Claim, Tokens, Unit, literals

T = TypeVar("T")

_MOST_COMPARED = 300
_TERM = re.compile(r"[A-Z]?[a-z]+|[^\W_a-z]+(?![a-z])")
# What any test or assertion may say, whatever it is about.
_FILLER = re.compile(
    r"tests?|should|assert|expect(ed)?|self|this|t|to|be|is|it|a|an|the|that|if|not|equals?|strict|deep|true|false|none"
)
_ERROR = {"e", "ex", "exc", "excinfo", "exception", "err", "error", "exit"}
_CONVERSION = re.compile(r"(?i)(to|as)_?(h|hash|dict|json|object|a|array|list)|model_dump")
# Each makes results alike that were different.
_NORMALISING = re.compile(
    r"(?i)(to_?)?(lower|upper)_?(case)?(invariant)?|casefold|(down|up)case|strto(lower|upper)|[lr]?strip|trim\w*"
    r"|sort(ed)?|(frozen)?set|uniq|abs|round|floor|ceil|normalize|replace(all)?|g?sub"
)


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
    gone = [unit for unit in before if unit.is_test and unit not in pairs]
    return pairs | _best_first(gone, [unit for unit in after if unit.is_test and unit not in taken], _resemblance)


def pair_checks(lost: list[Assertion], gained: list[Assertion], *, same_subject: bool) -> dict[Assertion, Assertion]:
    """Pair lost checks with gained ones, and remove those from `gained`."""
    pairs = _best_first(lost, gained, _same_subject if same_subject else _likeness)
    gained[:] = [check for check in gained if check not in pairs.values()]
    return pairs


def _best_first(old: list[T], new: list[T], score: Callable[[T, T], float]) -> dict[T, T]:
    scores = [(score(a, b), a, b) for a in old[:_MOST_COMPARED] for b in new[:_MOST_COMPARED]]
    pairs: dict[T, T] = {}
    for _, a, b in sorted((entry for entry in scores if entry[0] > 0), key=lambda entry: -entry[0]):
        if a not in pairs and b not in pairs.values():
            pairs[a] = b
    return pairs


def _resemblance(old: Unit, new: Unit) -> float:
    """How sure it is that a test was both renamed and edited: by its title, its text and the values in it."""
    title, text = _overlap(terms(old.leaf), terms(new.leaf)), _overlap(old.words, new.words)
    was, now = (terms(" ".join(literals(tuple(unit.words))).replace(unit.leaf, "")) for unit in (old, new))
    values = _overlap(was, now) if was else 0
    is_near = old.file == new.file and title > 0.3 and title + text > 0.75
    is_alike = (
        is_near or title + text > 1.1 or (text > 0.5 and (title > 0.3) + (values > 0.5) + (old.file == new.file) > 1)
    )
    return title + text + values if is_alike else 0


def _same_subject(old: Assertion, new: Assertion) -> float:
    a, b = old.claim, new.claim
    is_general = new.looped and not old.looped
    is_same = a == b or (a.subject and a.subject == b.subject and not is_general) or normalises(a, b)
    return _shared(old, new) if is_same else 0


def _likeness(old: Assertion, new: Assertion) -> float:
    """How sure it is that a check was rewritten as another."""
    a, b, score = old.claim, new.claim, _shared(old, new)
    if "row" in (a.relation, b.relation):
        if a.relation != b.relation:
            return 0
        values = _overlap(*(set(literals(claim.tokens)) for claim in (a, b)))
        edited = max(_spelling(old.source, new.source), values if values > 0.5 else 0)
        return score + 1 if old.inputs == new.inputs else edited
    said = [terms(" ".join((check.source, *check.claim.tokens))) for check in (old, new)]
    related = bare(a.subject) & bare(b.tokens) or a.relation == b.relation == "raises" or score > 0.5
    is_rewritten = related or _overlap(*said) > 0.25 or not bare(a.tokens) or new.obstacle.rank == 2
    if is_rewritten:
        return score + _overlap(*said) + 0.01
    return 0.001 if a.relation == "raises" and b.relation == "equal" else 0  # What was refused has a result now.


def is_part_of_rewrite(lost: Assertion, pairs: dict[Assertion, Assertion]) -> bool:
    """Whether a check went because another, on the same thing or the same error, is now written in a new form."""
    for old, new in pairs.items():
        relations = {old.claim.relation, new.claim.relation}
        if len(relations) == 2 and not relations & {"row", "helper"}:
            is_on_error = "raises" in relations and _ERROR & terms(lost.source)
            if is_on_error or (bare(lost.claim.subject) and bare(lost.claim.subject) <= bare(new.claim.tokens)):
                return True
    return False


def takes_in(lost: Assertion, old: Assertion, new: Assertion) -> bool:
    """Whether `old` grew into a loop that `lost` is a turn of, or a comparison of the whole or of both values."""
    if new.obstacle.rank > lost.obstacle.rank or "row" in (lost.claim.relation, new.claim.relation):
        return False
    if (
        new.looped
        and _shape(new.claim) == _shape(lost.claim)
        and len(literals(new.claim.tokens)) < len(literals(lost.claim.tokens))
    ):
        return True
    whole = tuple(takewhile(lambda token: not _CONVERSION.fullmatch(token), new.claim.subject))
    is_new_comparison = new.claim.relation == "equal" and new.claim.subject != old.claim.subject
    if is_new_comparison and bare(whole) and around(whole, lost.claim.subject):
        return True
    own, was, now = (set(literals(check.claim.tokens)) for check in (lost, old, new))
    return new.claim.relation in ("equal", "true") and was < own | was <= now


def _shape(claim: Claim) -> Tokens:
    return (claim.relation, *(LOCAL if token.startswith(LITERAL) else token for token in claim.tokens))


def is_handed_to(lost: Assertion, call: Assertion) -> bool:
    """Whether a helper is called with most of what a check was about."""
    was, now = (terms(" ".join(check.claim.tokens)) for check in (lost, call))
    return call.obstacle.rank <= lost.obstacle.rank and 2 * len(was & now) > min(len(was), len(now))


def _shared(old: Assertion, new: Assertion) -> float:
    return _overlap(bare(old.claim.tokens), bare(new.claim.tokens)) + (old.claim.relation == new.claim.relation) / 10


def _spelling(old: str, new: str) -> float:
    """How alike two rows are written. Nothing, unless one may be an edit of the other."""
    rows = SequenceMatcher(None, old[:200], new[:200], autojunk=False)
    return ratio if rows.quick_ratio() > 0.5 and (ratio := rows.ratio()) > 0.5 else 0


@lru_cache(maxsize=4 * _MOST_COMPARED)
def terms(text: str) -> frozenset[str]:
    """The words in names, titles and strings, however they are joined."""
    return frozenset(term for term in map(str.lower, _TERM.findall(text)) if not _FILLER.fullmatch(term))


def _overlap(a: Set[str], b: Set[str]) -> float:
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


def bare(tokens: tuple[str, ...] | set[str]) -> set[str]:
    """The names and values among tokens, made alike, since `a.x == 1` may turn into `a == {"x": 1}`."""
    words = (token for token in tokens if token[0] == LITERAL or token[0].isalpha() or token[0] == "_")
    return {word.removeprefix(LITERAL) for word in words} - {LOCAL}


def normalises(old: Claim, new: Claim) -> bool:
    """Whether a call was put on the actual value that lets more results through."""
    if "any" in old.expected and new.expected == old.subject:  # The call is on the value that is now expected.
        return False
    return old.relation == new.relation and any(map(_NORMALISING.fullmatch, around(old.subject, new.subject)))


def around(inner: Tokens, outer: Tokens) -> Tokens:
    """The tokens that `outer` puts around `inner`. Empty if it does not hold it."""
    starts = (at for at in range(len(outer)) if inner and outer[at : at + len(inner)] == inner)
    return next((outer[:at] + outer[at + len(inner) :] for at in starts), ())
