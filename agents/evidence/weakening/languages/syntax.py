"""What JavaScript, Go and Rust have in common, read from tree-sitter's trees."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from tree_sitter import Language, Node, Parser

from autodev.agents.evidence.weakening.outline import (
    CALL,
    LITERAL,
    LOCAL,
    MOST_TOKENS,
    NONE,
    TRUE,
    Check,
    Claim,
    Obstacle,
    Tokens,
    cannot_fail,
    comparing,
    row_inputs,
    worse,
)

FUNCTIONS = ("arrow_function", "function_expression", "function_declaration", "func_literal", "closure_expression")
_STRINGS = ("string", "interpreted_string_literal", "raw_string_literal", "string_literal", "template_string")
_VALUES = re.compile(r"number|regex|true|false|(int|float|rune|integer|boolean|char)_literal")
_PUNCTUATION = {*"()[]{},;:.", "::", "=>", "await", "async", "const", "let", "?.", "this"}
_DECLARATIONS = {
    "variable_declarator": ("name", "value"),
    "let_declaration": ("pattern", "value"),
    **dict.fromkeys(("var_spec", "const_spec", "const_item"), ("name", "value")),
    **dict.fromkeys(("short_var_declaration", "assignment_statement", "assignment_expression"), ("left", "right")),
    "range_clause": ("left", ""),
    "for_in_statement": ("left", ""),
    "for_expression": ("pattern", ""),
}
_OPERATORS = {"==": "equal", "===": "equal", "!=": "equal", "!==": "equal", "<": "<", ">": ">", "<=": "<=", ">=": ">="}
_LOOPS = ("for_statement", "for_in_statement", "for_expression", "while_statement", "while_expression")
_EXITS = ("return_statement", "return_expression", "continue_statement", "continue_expression")


def parse(grammar: object, source: bytes) -> Node:
    return Parser(Language(grammar)).parse(source).root_node


def text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def line(node: Node) -> int:
    return node.start_point[0] + 1


def parts(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if "comment" not in child.type] if node else []


def walk(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending += reversed(current.named_children)


def bindings(nodes: Iterator[Node]) -> dict[str, Node | None]:
    """The variables that `nodes` set, each with its value if it only ever has one."""
    values: dict[str, Node | None] = {}
    stores = Counter[str]()
    for node in nodes:
        if fields := _DECLARATIONS.get(node.type):
            target, value = node.child_by_field_name(fields[0]), node.child_by_field_name(fields[1] or "none")
            is_plain = target and not re.search("member|selector|field_exp|subscript|index", target.type)
            for name in (text(n) for n in walk(target) if n.type == "identifier") if target and is_plain else ():
                stores[name] += 1
                values[name] = value if stores[name] == 1 and value and value.type not in FUNCTIONS else None
    return values


class Scope:
    def __init__(self, values: Mapping[str, Node | None]) -> None:
        self.values = values
        self._known: dict[str, Tokens] = {}

    def resolve(self, node: Node) -> Node:
        node = (self.values.get(text(node)) if node.type == "identifier" else None) or node
        while node.type in ("expression_list", "parenthesized_expression", "as_expression") and parts(node):
            node = parts(node)[0]
        return node

    def tokens(self, *nodes: Node | None) -> Tokens:
        return tuple(token for node in nodes if node for token in self._tokens(node))

    def _tokens(self, node: Node) -> Iterator[str]:
        if node.type in _STRINGS and not any(child.type == "template_substitution" for child in node.children):
            yield LITERAL + re.sub(r"""\\(['"`])""", r"\1", text(node).lstrip("br").strip("#")[1:-1])
        elif _VALUES.fullmatch(node.type):
            yield LITERAL + text(node)
        elif node.type in ("null", "undefined", "nil"):
            yield NONE
        elif node.type == "identifier" and text(node) in self.values:
            yield from self._variable(text(node))
        elif node.type in ("array", "object") and not parts(node):
            yield LITERAL
        elif "comment" in node.type or node.type == "type_annotation":
            return
        elif node.children:
            yield from self.tokens(*node.children)
            after_name = node.prev_sibling is not None and node.prev_sibling.type == "identifier"
            if node.type == "call_expression" or (node.type == "token_tree" and after_name and text(node)[0] == "("):
                yield CALL
        elif (word := text(node)) and word not in _PUNCTUATION:
            yield word

    def _variable(self, name: str) -> Tokens:
        if name not in self._known:
            self._known[name] = (LOCAL,)  # Ends a definition in terms of itself.
            if 0 < len(tokens := self.tokens(self.values[name])) <= MOST_TOKENS:
                self._known[name] = tokens
        return self._known[name]

    def claims(self, node: Node, holds: bool = True) -> list[Claim]:
        """What must be so for `node` to be true, or false."""
        operator = text(node.child_by_field_name("operator")) or text(node.child(0) if node.children else None)
        if node.type == "parenthesized_expression" and parts(node):
            return self.claims(parts(node)[0], holds)
        if node.type == "unary_expression" and operator == "!":
            return self.claims(parts(node)[0], not holds)
        sides = parts(node) if node.type == "binary_expression" else []
        if len(sides) == 2 and operator == ("&&" if holds else "||"):
            return [claim for side in sides for claim in self.claims(side, holds)]
        if len(sides) == 2 and operator in ("&&", "||"):
            settled = str(holds).lower() in map(text, sides)
            return [Claim("true", (TRUE,)) if settled else Claim("either", self.tokens(*sides))]
        if len(sides) == 2 and operator in _OPERATORS:
            claim = comparing(_OPERATORS[operator], self.tokens(sides[0]), self.tokens(sides[1]))
            return [claim if holds != operator.startswith("!") else claim.negated()]
        return [Claim("true" if holds else "not true", self.tokens(node))]


@dataclass(frozen=True)
class Dialect:
    claims: Callable[[Node, Scope], list[Claim]]  # Nothing unless the node is an assertion.
    rows: Callable[[Node, Scope], list[Node]]  # The cases, if the node runs through a table of them.


def as_rows(rows: list[Node], scope: Scope) -> list[Check]:
    return [
        Check(Claim("row", (), scope.tokens(row)), line(row), text(row), inputs=_inputs(row, scope)) for row in rows
    ]


def _inputs(row: Node, scope: Scope) -> Tokens:
    # Go wraps a row's values in a key, a type or an element.
    while row.type in ("keyed_element", "literal_element", "composite_literal") and parts(row):
        row = parts(row)[-1]
    is_compound = row.type in ("literal_value", "array", "object", "tuple_expression", "array_expression", "token_tree")
    columns = parts(row) if is_compound else [row]
    return row_inputs([(text(c).partition(":")[0] if ":" in text(c) else "", scope.tokens(c)) for c in columns])


def find_checks(body: Node, scope: Scope, dialect: Dialect) -> list[Check]:
    def visit(node: Node) -> list[Check]:
        if claims := dialect.claims(node, scope):
            trivial = all(map(cannot_fail, dialect.claims(node, Scope({}))))
            source = text(node).partition("{\n")[0] if node.type.startswith("if_") else text(node)
            own = [Check(c, line(node), source, Obstacle.TRIVIAL if trivial else Obstacle.NONE) for c in claims]
            return own + [check for inner in _nested(node) for check in visit(inner)]
        if node.type in ("if_statement", "if_expression"):
            return _branches(node, visit)
        checks, obstacle = [], Obstacle.NONE
        for child in parts(node):
            found = visit(child)
            checks += _behind(found, Obstacle.CAUGHT if _is_caught(child, visit) else obstacle)
            if any(inner.type in _EXITS for inner in (child, *parts(child)[:1])) and "block" not in child.type:
                obstacle = Obstacle.UNREACHABLE
            elif not found and _leaves(child):
                obstacle = worse(obstacle, Obstacle.EARLY_RETURN)
        rows = as_rows(dialect.rows(node, scope), scope) if checks else []
        return rows + [replace(check, looped=check.looped or bool(rows) or node.type in _LOOPS) for check in checks]

    return visit(body)


def _nested(assertion: Node) -> list[Node]:
    """The parts of an assertion that may hold more of them."""
    if assertion.type.startswith("if_"):
        return list(filter(None, [assertion.child_by_field_name("alternative")]))
    return [node for node in parts(assertion.child_by_field_name("arguments")) if node.type in FUNCTIONS]


def _branches(node: Node, visit: Callable[[Node], list[Check]]) -> list[Check]:
    condition = text(node.child_by_field_name("condition")).strip("() ")
    taken, other = (visit(b) if b else [] for b in map(node.child_by_field_name, ("consequence", "alternative")))
    if condition in ("true", "false", "0"):
        taken, other = (taken, other) if condition == "true" else (other, taken)
        return taken + _behind(other, Obstacle.UNREACHABLE)
    return _behind(taken + other, Obstacle.NONE if taken and other else Obstacle.CONDITION)


def _behind(checks: list[Check], obstacle: Obstacle) -> list[Check]:
    return [replace(check, obstacle=worse(check.obstacle, obstacle)) for check in checks]


def _is_caught(node: Node, visit: Callable[[Node], list[Check]]) -> bool:
    if not node.parent or node.parent.type != "try_statement" or node != node.parent.child_by_field_name("body"):
        return False
    handler = node.parent.child_by_field_name("handler")
    return handler is not None and not visit(handler) and not re.search(r"\b(throw|done|reject)\b", text(handler))


def _leaves(node: Node) -> bool:
    if node.type in (*FUNCTIONS, "method_definition", "function_item"):
        return False
    if node.type in _LOOPS:
        return any(inner.type.startswith("return_") for inner in walk(node))
    # Go's tests return after a skip, and the skip is reported by itself.
    return node.type in _EXITS or (".Skip" not in text(node) and any(map(_leaves, parts(node))))
