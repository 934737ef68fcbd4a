"""Outline tests from tree-sitter's trees. A `Grammar` names the node types in which a language differs."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from autodev.agents.languages.base import outline
from autodev.agents.languages.base.outline import (
    Assertion,
    Claim,
    Obstacle,
    Tokens,
    Unit,
    comparing,
    in_branches,
    worse,
)

if TYPE_CHECKING:
    from tree_sitter import Node

T = TypeVar("T")
NodeReader = Callable[["Node", "Scope"], list[T]]

_PUNCTUATION = {*"()[]{},;:.", "::", "=>", "await", "async", "const", "let", "?.", "this", "array"}
_OPERATORS = {"==": "equal", "===": "equal", "!=": "equal", "!==": "equal", "<": "<", ">": ">", "<=": "<=", ">=": ">="}
_EXITS = ("return_statement", "return_expression", "continue_statement", "continue_expression", "return", "next")
_HANDLERS = ("catch_clause", "rescue")
_BRANCHES = ("if_statement", "if_expression", "if", "unless", "if_modifier", "unless_modifier")


class Grammar(NamedTuple):
    functions: Collection[str]
    strings: Collection[str]
    values: Collection[str]  # Other literals.
    # What sets a variable: the fields with its name and its value, or their places among the parts.
    declarations: Mapping[str, tuple[str | int, str | int]]
    loops: Collection[str]
    compounds: Collection[str] = ()  # Rows of a table that have columns.
    wrappers: Collection[str] = ()  # Stand for their first child.
    row_wrappers: Collection[str] = ()  # Hold a row as their last child.
    macro_arguments: Collection[str] = ()
    calls: Collection[str] = ("call_expression",)
    variables: Collection[str] = ("identifier",)
    catches_failures: str = ""  # A pattern for the start of a handler that a failed assertion lands in.


def parse(language: object, source: bytes) -> Node:
    from tree_sitter import Language, Parser

    return Parser(Language(language)).parse(source).root_node


def text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def line(node: Node) -> int:
    return node.start_point[0] + 1


def span(*nodes: Node) -> range:
    """The lines from the first node's start to the last one's end."""
    return range(line(nodes[0]), nodes[-1].end_point[0] + 2)


def parts(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if "comment" not in child.type] if node else []


def walk(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending += reversed(current.named_children)


def field(node: Node, *names: str | int) -> Node | None:
    """The first of these that a node has: a field by its name, or a part by its place."""
    for name in names:
        found = [node.child_by_field_name(name)] if isinstance(name, str) else parts(node)[name : name + 1]
        if found and found[0]:
            return found[0]
    return None


def callee(node: Node) -> str:
    return text(node.child_by_field_name("function")) if node.type == "call_expression" else ""


class Scope:
    """Reads expressions with the variables that are in sight, each with its value if it only ever has one."""

    def __init__(self, grammar: Grammar, values: Mapping[str, Node | None] | None = None) -> None:
        self.grammar, self.values = grammar, values or {}
        self._known: dict[str, Tokens] = {}

    def with_variables(self, nodes: Iterable[Node]) -> Scope:
        """This scope, and the variables that `nodes` set."""
        values: dict[str, Node | None] = {}
        for node in nodes:
            if fields := self.grammar.declarations.get(node.type):
                target, value = field(node, fields[0]), field(node, fields[1] or "none")
                is_plain = target and not re.search("member|selector|field_|subscript|index|element|call", target.type)
                inside = walk(target) if target and is_plain else ()
                for name in (text(inner) for inner in inside if inner.type in self.grammar.variables):
                    is_only = name not in values and value and value.type not in self.grammar.functions
                    values[name] = value if is_only else None
        return Scope(self.grammar, {**self.values, **values})

    def words(self, *nodes: Node) -> set[str]:
        """The tokens as they are written, with no variable replaced."""
        return set(Scope(self.grammar).tokens(*nodes))

    def constants(self, path: str) -> list[Unit]:
        return [Unit(path, line(v), name, name, words=self.words(v)) for name, v in self.values.items() if v]

    def resolve(self, node: Node) -> Node:
        node = (self.values.get(text(node)) if node.type in self.grammar.variables else None) or node
        while node.type in ("parenthesized_expression", *self.grammar.wrappers) and parts(node):
            node = parts(node)[0]
        return node

    def tokens(self, *nodes: Node | None) -> Tokens:
        return tuple(token for node in nodes if node for token in self._tokens(node))

    def _tokens(self, node: Node) -> Iterator[str]:
        if node.type in self.grammar.strings and all(part.type != "template_substitution" for part in node.children):
            yield outline.LITERAL + re.sub(r"""\\(['"`])""", r"\1", text(node).lstrip("br").strip("#")[1:-1])
        elif node.type in ("true", "false", *self.grammar.values):
            yield outline.LITERAL + text(node)
        elif node.type in ("null", "null_literal", "undefined", "nil"):
            yield outline.NONE
        elif node.type in self.grammar.variables and text(node) in self.values:
            yield from self._variable(text(node))
        elif node.type in ("array", "object") and node.is_named and not parts(node):
            yield outline.LITERAL
        elif "comment" in node.type or node.type == "type_annotation":
            return
        elif node.children:
            yield from self.tokens(*node.children)
            after_name = node.prev_sibling is not None and node.prev_sibling.type == "identifier"
            is_macro = node.type in self.grammar.macro_arguments and after_name and text(node)[0] == "("
            if node.type in self.grammar.calls or is_macro:
                yield outline.CALL
        elif (word := text(node)) and word not in _PUNCTUATION:
            yield word

    def _variable(self, name: str) -> Tokens:
        if name not in self._known:
            self._known[name] = (outline.LOCAL,)  # Ends a definition in terms of itself.
            if 0 < len(tokens := self.tokens(self.values[name])) <= outline.MOST_TOKENS:
                self._known[name] = tokens
        return self._known[name]

    def claims(self, node: Node, holds: bool = True) -> list[Claim]:
        """What must be so for `node` to be true, or false."""
        operator = text(node.child_by_field_name("operator")) or text(node.child(0) if node.children else None)
        if node.type == "parenthesized_expression" and parts(node):
            return self.claims(parts(node)[0], holds)
        if "unary" in node.type and operator == "!":
            return self.claims(parts(node)[0], not holds)
        sides = parts(node) if node.type in ("binary_expression", "binary") else []
        if len(sides) == 2 and operator == ("&&" if holds else "||"):
            return [claim for side in sides for claim in self.claims(side, holds)]
        if len(sides) == 2 and operator in ("&&", "||"):
            settled = str(holds).lower() in map(text, sides)
            return [Claim("true", (outline.TRUE,)) if settled else Claim("either", self.tokens(*sides))]
        if len(sides) == 2 and operator in _OPERATORS:
            claim = comparing(_OPERATORS[operator], self.tokens(sides[0]), self.tokens(sides[1]))
            return [claim if holds != operator.startswith("!") else claim.negated()]
        return [Claim("true" if holds else "not true", self.tokens(node))]


def as_rows(rows: list[Node], scope: Scope) -> Iterator[Assertion]:
    """Each row of a table of cases, as a check."""
    for row in rows:
        claim, inner = Claim("row", (), scope.tokens(row)), row
        while inner.type in scope.grammar.row_wrappers and parts(inner):
            inner = parts(inner)[-1]
        cells = parts(inner) if inner.type in scope.grammar.compounds else [inner]
        columns = [(text(cell).partition(":")[0] if ":" in text(cell) else "", scope.tokens(cell)) for cell in cells]
        yield Assertion(claim, line(row), text(row), inputs=outline.row_inputs(columns))


def find_checks(body: Node, scope: Scope, claims_of: NodeReader[Claim], rows_of: NodeReader[Node]) -> list[Assertion]:
    """The assertions in `body`. `claims_of` reads a node that asserts, and `rows_of` one that runs through a table."""
    grammar = scope.grammar

    def visit(node: Node) -> list[Assertion]:
        if claims := claims_of(node, scope):
            trivial = all(map(outline.cannot_fail, claims_of(node, Scope(grammar))))
            source = text(node).partition("{\n")[0] if node.type.startswith("if_") else text(node)
            own = [Assertion(c, line(node), source, Obstacle.TRIVIAL if trivial else Obstacle.NONE) for c in claims]
            return own + [check for inner in _nested(node, grammar) for check in visit(inner)]
        if node.type in _BRANCHES:
            return _branches(node, visit)
        checks, obstacle = [], Obstacle.NONE
        handlers = [p for p in parts(node) if p.type in _HANDLERS and re.match(grammar.catches_failures, text(p))]
        for child in parts(node):
            found = visit(child)
            checks += _behind(found, Obstacle.CAUGHT if _is_caught(child, handlers, visit) else obstacle)
            is_plain = not re.search("block|compound|modifier|then|else", child.type)
            if is_plain and any(inner.type in _EXITS for inner in (child, *parts(child)[:1])):
                obstacle = Obstacle.UNREACHABLE
            elif not found and _leaves(child, grammar):
                obstacle = worse(obstacle, Obstacle.EARLY_RETURN)
        rows = list(as_rows(rows_of(node, scope), scope)) if checks else []
        is_loop = bool(rows) or node.type in grammar.loops
        return rows + [replace(check, looped=check.looped or is_loop) for check in checks]

    return visit(body)


def _nested(assertion: Node, grammar: Grammar) -> list[Node]:
    """The parts of an assertion that may hold more of them."""
    if assertion.type.startswith("if_"):
        return list(filter(None, [assertion.child_by_field_name("alternative")]))
    given = [*parts(assertion.child_by_field_name("arguments")), *assertion.children_by_field_name("block")]
    return [node for node in given if node.type in grammar.functions]


def _branches(node: Node, visit: Callable[[Node], list[Assertion]]) -> list[Assertion]:
    condition = text(node.child_by_field_name("condition")).strip("() ")
    taken, other = (visit(b) if b else [] for b in (field(node, "consequence", "body"), field(node, "alternative")))
    if node.type.startswith("unless"):
        taken, other = other, taken
    if condition in ("true", "false", "0"):
        taken, other = (taken, other) if condition == "true" else (other, taken)
        return taken + _behind(other, Obstacle.UNREACHABLE)
    return in_branches(line(node), taken, other)


def _behind(checks: list[Assertion], obstacle: Obstacle) -> list[Assertion]:
    return [replace(check, obstacle=worse(check.obstacle, obstacle)) for check in checks]


def _is_caught(node: Node, handlers: list[Node], visit: Callable[[Node], list[Assertion]]) -> bool:
    later = [handler for handler in handlers if handler.start_byte > node.start_byte and node.type not in _HANDLERS]
    return any(not visit(each) and not re.search(r"\b(throw|raise|done|reject)\b", text(each)) for each in later)


def _leaves(node: Node, grammar: Grammar) -> bool:
    if node.type in grammar.functions:
        return False
    if node.type in grammar.loops:
        return any(inner.type.startswith("return_") for inner in walk(node))
    # Go's tests return after a skip, and the skip is reported by itself.
    return node.type in _EXITS or (".Skip" not in text(node) and any(_leaves(part, grammar) for part in parts(node)))
