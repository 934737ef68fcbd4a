"""Decide what it means that one check became another."""

from collections import Counter

from autodev.agents.evidence.results import Kind
from autodev.agents.languages.base.outline import CALL, LITERAL, LOCAL, NONE, Assertion, Claim, Obstacle, literals

# Each lets through many results, where `equal` lets through one.
_VAGUE = {"true", "not true", "not equal", "either", "isinstance", "<", "<=", ">", ">=", "not in"}
_VAGUE_MOCKS = {"toHaveBeenCalled", "assert_called", "assert_called_once"}
_WILDCARDS = {"ANY", "anything", "Exception", "BaseException"}
_EMPTY = ((), (LITERAL,), (f"{LITERAL}0",), (NONE,))


def judge(old: Assertion, new: Assertion) -> tuple[Kind, str] | None:
    if new.obstacle.rank > old.obstacle.rank:
        kind: Kind = "loosened" if new.obstacle is Obstacle.TRIVIAL else "disabled"
        return kind, f"{quote(old)} {new.obstacle.value}."
    if _is_looser(old.claim, new.claim):
        return "loosened", f"{quote(old)} became {quote(new)}, which checks less."
    if _expects_otherwise(old.claim, new.claim):
        if quote(old) == quote(new):
            return "expectation", f"The value that {quote(new)} expects has changed."
        return "expectation", f"{quote(old)} became {quote(new)}."
    return None


def quote(check: Assertion) -> str:
    source = " ".join(check.source.replace("`", "'").split())
    return f"`{source if len(source) <= 120 else source[:119] + '…'}`"


def bare(tokens: tuple[str, ...] | set[str]) -> set[str]:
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
        return old.expected not in _EMPTY and not bare(old.expected) <= bare(new.tokens)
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
