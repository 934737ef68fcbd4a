"""A test file reduced to what it checks, the same way for every language and blind to layout and local names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Literal, NamedTuple

# Names and operators in order. A literal starts with LITERAL, and a call adds CALL.
Tokens = tuple[str, ...]
Examples = list[tuple[str, str]]  # Of a doctest: the code, and the output that it expects.
LITERAL, CALL, LOCAL = "\0", "()", "_"
TRUE, FALSE, NONE = f"{LITERAL}true", f"{LITERAL}false", f"{LITERAL}none"
MOST_TOKENS = 400  # A longer value is not put in its variable's place.

SkipKind = Literal["skipped", "skipped under a condition", "expected to fail"]
USUAL_SLACK = (1e-6, 1e-7)  # What `approx` and `assertAlmostEqual` allow unasked.
_EXPECTED = r"(?i)want|expect|^exp$|^(result|out|output|err|error)$"
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}
_OPPOSITE = {"<": ">=", ">=": "<", ">": "<=", "<=": ">"}


class Obstacle(Enum):
    """What stands between a check and a failing test, mildest first. The value ends a sentence."""

    NONE = ""
    CONDITION = "now runs only under a condition"
    EARLY_RETURN = "can now be bypassed by an early return"
    UNREACHABLE = "is never reached now"
    CAUGHT = "now has its failure caught"
    TRIVIAL = "can no longer fail"

    @property
    def rank(self) -> int:
        return 0 if self is Obstacle.NONE else 1 if self in (Obstacle.CONDITION, Obstacle.EARLY_RETURN) else 2


class Claim(NamedTuple):
    """What an assertion says of its subject.

    `relation` is `equal`, `true`, `either`, `raises`, an operator or a matcher's name, perhaps after `not `.
    Two are special: `row` is one case in a table, and `helper` is a call of a function that may do the checking.
    """

    relation: str
    subject: Tokens = ()
    expected: Tokens = ()
    slack: tuple[float, float] = USUAL_SLACK  # The relative and the absolute tolerance.

    @property
    def tokens(self) -> Tokens:
        return self.subject + self.expected

    def negated(self) -> "Claim":
        if self.relation.startswith("not "):
            return self._replace(relation=self.relation.removeprefix("not "))
        return self._replace(relation=_OPPOSITE.get(self.relation, f"not {self.relation}"))


@dataclass(frozen=True, eq=False)
class Assertion:
    """One check in a test: a claim, where it stands, and what may keep it from failing."""

    claim: Claim
    line: int
    source: str
    obstacle: Obstacle = Obstacle.NONE
    looped: bool = False
    inputs: Tokens = ()  # Of a row.
    branch: tuple[int, bool] | None = None  # The line of the nearest `if` around it, and whether it is in the `else`.


@dataclass(eq=False)
class Unit:
    """A test, a helper or a constant."""

    file: str
    line: int
    name: str  # As in a test's id, after the file.
    leaf: str  # Without its class, module or group.
    is_test: bool = False
    checks: list[Assertion] = field(default_factory=list)
    skips: list[tuple[int, SkipKind]] = field(default_factory=list)
    focus: int | None = None  # The line of an `.only`.
    words: set[str] = field(default_factory=set)
    lines: range = range(0)  # All of a function's text, with its decorators.

    @property
    def id(self) -> str:
        return f"{self.file}::{self.name}"


def worse(a: Obstacle, b: Obstacle) -> Obstacle:
    return b if b.rank > a.rank else a


def in_branches(line: int, taken: list[Assertion], other: list[Assertion]) -> list[Assertion]:
    """The checks of an `if` and its `else`. They are under a condition unless both sides check."""
    obstacle = Obstacle.NONE if taken and other else Obstacle.CONDITION
    return [
        replace(check, obstacle=worse(check.obstacle, obstacle), branch=check.branch or (line, is_else))
        for is_else, checks in ((False, taken), (True, other))
        for check in checks
    ]


def literals(tokens: Tokens) -> Tokens:
    return tuple(token for token in tokens if token.startswith(LITERAL))


def row_inputs(columns: Sequence[tuple[str, Tokens]]) -> Tokens:
    """A row without its expected values: the columns that are named as such, or else the last."""
    given = [column for column in columns if not re.search(_EXPECTED, column[0])]
    if len(given) == len(columns) > 1:
        given.pop()
    tokens = tuple(token for _, column in given for token in column)
    return tuple(token for token in tokens if token.startswith(LITERAL) or token in ("-", "<USub>")) or tokens


def comparing(relation: str, left: Tokens, right: Tokens) -> Claim:
    """The claim of a comparison. Whichever way round it is written, the plainer side is the expected one."""
    if relation.startswith("not "):
        return comparing(relation.removeprefix("not "), left, right).negated()
    if _intricacy(right) > _intricacy(left):
        left, right, relation = right, left, _MIRRORED.get(relation, relation)
    if relation == "equal" and right in ((TRUE,), (FALSE,)):
        return Claim("true" if right == (TRUE,) else "not true", left)
    return Claim(relation, left, right)


def helper_claim(name: str, arguments: Tokens) -> Claim:
    return Claim("helper", (name, *arguments), literals(arguments))


def cannot_fail(claim: Claim) -> bool:
    """Whether a claim, with its variables as written, only relates constants, or a name to itself."""
    if claim.relation in ("row", "helper", "raises", "either") or not claim.tokens:
        return False
    if claim.relation in ("true", "not true") and claim.subject in ((TRUE,), (FALSE,), (f"{LITERAL}0",)):
        return (claim.subject == (TRUE,)) == (claim.relation == "true")  # `assert False` is a way to fail.
    if claim.relation == "equal" and claim.subject == claim.expected:
        return CALL not in claim.subject
    return not any(token[0].isalpha() or token[0] in "_$@" for token in claim.tokens)


def _intricacy(tokens: Tokens) -> tuple[bool, int]:
    names = [token for token in tokens if not token.startswith(LITERAL)]
    wraps_value = bool({"approx", "anything", "any", "vec", "Some", "Ok", "Err", "from"} & set(tokens[:2]))
    return (False, 0) if wraps_value else (CALL in names, len(names))
