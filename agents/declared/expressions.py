"""The `${{ }}` expressions of workflows: which secrets they name, and which values they can have."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping

# Every value that an expression can have. None stands for any other.
Values = frozenset[str | bool | None]
# By a dotted name in lower case. Of any other name nothing is known.
Known = Mapping[str, Values]

ANYTHING: Values = frozenset([None])
MOST_VALUES = 1000
_EXPRESSION = re.compile(r"\$\{\{((?:'[^']*+'|(?!\}\}).)*+)(?:\}\}|\Z)", re.DOTALL)
_TOKEN = re.compile(r"'(?:[^']|'')*+'|[\w-]++(?:\s*+\.\s*+[\w*-]++)*+|&&|\|\||[=!<>]=|\S")
_TESTS: dict[str, Callable[[str, str], bool]] = {
    "==": str.__eq__,
    "!=": str.__ne__,
    "startswith": str.startswith,
    "endswith": str.endswith,
    "contains": str.__contains__,
}


def _tokens(expression: str) -> list[str]:
    """All but quoted text in lower case, which makes no difference to GitHub."""
    return [token if token[0] == "'" else "".join(token.lower().split()) for token in _TOKEN.findall(expression)]


def secrets_in(text: str) -> Iterator[str | None]:
    """None where they are all handed over, or one is chosen at run time."""
    for expression in _EXPRESSION.findall(text):
        tokens = _tokens(expression)
        for at, token in enumerate(tokens):
            context, *path = token.split(".")
            if context == "secrets" and tokens[at - 1 : at] != ["."]:
                index = re.fullmatch(r"\['([\w-]+)'\]", "".join(tokens[at + 1 : at + 4]))
                name = path[0] if path else index[1] if index else "*"
                yield None if name == "*" else name.upper()


def may_hold(condition: str, known: Known) -> bool:
    """For an `if`, whose braces are optional. With anything around them it is a text, and so true."""
    if whole := _EXPRESSION.fullmatch(condition):
        condition = whole[1]
    return "${{" in condition or bool(_true(evaluate(condition, known)))


def expand(template: str, known: Known) -> Values:
    """Every text that the template can become, where an expression that can be other than empty is so."""
    parts = [
        evaluate(part, known) - {""} or {""} if index % 2 else {part}
        for index, part in enumerate(_EXPRESSION.split(template))
    ]
    ways = list(itertools.islice(itertools.product(*parts), MOST_VALUES))
    if len(ways) == MOST_VALUES:
        return ANYTHING
    return frozenset("".join(map(str, way)) if all(isinstance(part, str) for part in way) else None for way in ways)


def _true(values: Values) -> Values:
    return values - {"", False}


def _may_be_false(values: Values) -> bool:
    return not values.isdisjoint({"", False, None})


def _test(name: str, left: Values, right: Values) -> Values:
    """GitHub compares values of two types as numbers, which is not followed here."""
    outcomes: set[bool] = set()
    for a, b in itertools.product(left, right):
        comparable = a is not None and type(a) is type(b)
        outcomes |= {_TESTS[name](str(a).lower(), str(b).lower())} if comparable else {True, False}
    return frozenset(outcomes)


def _format(arguments: list[Values]) -> Values:
    """Followed only where each argument is one short text, and the only braces are those of `{0}` and its like."""
    texts = [value for values in arguments for value in values if len(values) == 1 and isinstance(value, str)]
    if len(texts) < len(arguments) or sum(map(len, texts)) > 200 or not re.fullmatch(r"(?:[^{}]|\{\d\})*", texts[0]):
        return ANYTHING
    return frozenset([texts[0].format(*texts[1:])])


def evaluate(expression: str, known: Known) -> Values:
    reader = _Reader(_tokens(expression)[::-1], known)
    try:
        values = reader.either()
    except (IndexError, RecursionError):
        return ANYTHING
    return ANYTHING if reader.stack else values


class _Reader:
    """A method for each level of precedence. What it does not know stays on the stack, or raises `IndexError`."""

    def __init__(self, stack: list[str], known: Known) -> None:
        self.stack, self._known = stack, known

    def _take(self, *tokens: str) -> str | None:
        return self.stack.pop() if self.stack and self.stack[-1] in tokens else None

    def either(self) -> Values:
        left = self._both()
        while self._take("||"):
            right = self._both()
            left = _true(left) | right if _may_be_false(left) else left
        return left

    def _both(self) -> Values:
        left = self._comparison()
        while self._take("&&"):
            right = self._comparison()
            # Which false value an unknown one was stays unknown, but it is none that counts as true.
            false: Values = frozenset(["", False] if _may_be_false(left) else [])
            left = false | right if _true(left) else left
        return left

    def _comparison(self) -> Values:
        left = self._operand()
        while operator := self._take("==", "!="):
            left = _test(operator, left, self._operand())
        return left

    def _operand(self) -> Values:
        token = self.stack.pop()
        if token == "!":
            values = self._operand()
            return frozenset([True] * _may_be_false(values) + [False] * bool(_true(values)))
        if token == "(":
            [values, *_] = self._arguments()
            return values
        if token[0] == "'":
            return frozenset([token[1:-1].replace("''", "'")])
        if self._take("("):
            arguments = self._arguments()
            if token == "format":
                return _format(arguments)
            return _test(token, *arguments) if token in _TESTS and len(arguments) == 2 else ANYTHING
        return frozenset([token == "true"]) if token in ("true", "false") else self._known.get(token, ANYTHING)

    def _arguments(self) -> list[Values]:
        arguments: list[Values] = []
        while not self._take(")"):
            if arguments and not self._take(","):
                raise IndexError
            arguments.append(self.either())
        return arguments or [ANYTHING]
