"""Outline a Go test file."""

import re

import tree_sitter_go
from tree_sitter import Node

from autodev.agents.evidence.weakening.languages import syntax
from autodev.agents.evidence.weakening.languages.syntax import Dialect, Scope, line, parts, text, walk
from autodev.agents.evidence.weakening.outline import NONE, Claim, SkipKind, Unit, comparing, literals

_TEST = re.compile(r"(Test|Fuzz|Example)(?![a-z]|Main$)")
_FAILS = re.compile(r"(t|tb|tt|b|f)\.(Errorf?|Fatalf?|Fail(Now)?)")
_SKIPS = re.compile(r"(t|tb|tt|b|f|\w+\.T\(\))\.Skip(f|Now)?")
_TESTIFY = re.compile(r"(?:assert|require)\.(Not?(?=[A-Z]))?(\w+?)f?")
_RELATIONS = {"Equal": "equal", "EqualValues": "equal", "Exactly": "equal", "Greater": ">", "Less": "<"}


def outline(path: str, source: bytes) -> list[Unit]:
    root = syntax.parse(tree_sitter_go.language(), source)
    top = [node for node in parts(root) if node.type in ("var_declaration", "const_declaration")]
    constants = syntax.bindings(inner for node in top for inner in walk(node))
    units = [Unit(path, line(v), name, name, words=set(Scope({}).tokens(v))) for name, v in constants.items() if v]
    constraints = [node for node in root.children if re.match(r"//(go:| \+)build ", text(node))]
    for node in parts(root):
        body = node.child_by_field_name("body")
        if node.type not in ("function_declaration", "method_declaration") or not body:
            continue
        name = text(node.child_by_field_name("name"))
        unit = Unit(path, line(node), name, name, bool(_TEST.match(name)), words=set(Scope({}).tokens(body)))
        unit.checks = syntax.find_checks(body, Scope(constants | syntax.bindings(walk(body))), Dialect(_claims, _rows))
        unit.skips = [(line(comment), "skipped under a condition") for comment in constraints[:1]]
        unit.skips += [(line(call), _skip_kind(call)) for call in walk(body) if _SKIPS.fullmatch(_callee(call))]
        units.append(unit)
    return units


def _callee(node: Node) -> str:
    return text(node.child_by_field_name("function")) if node.type == "call_expression" else ""


def _skip_kind(call: Node) -> SkipKind:
    outer = call.parent
    while outer and outer.type != "if_statement":
        outer = outer.parent
    return "skipped under a condition" if outer else "skipped"


def _claims(node: Node, scope: Scope) -> list[Claim]:
    if node.type == "if_statement":
        condition, block = node.child_by_field_name("condition"), node.child_by_field_name("consequence")
        statements = [inner for part in parts(block) for inner in (parts(part) if "list" in part.type else [part])]
        fails = any(_FAILS.fullmatch(_callee(call)) for statement in statements for call in parts(statement)[:1])
        return _unless(condition, scope) if condition and fails else []
    callee, arguments = _callee(node), parts(node.child_by_field_name("arguments"))
    if _FAILS.fullmatch(callee):
        return [Claim("fail")]
    if (method := _TESTIFY.fullmatch(callee)) and len(arguments) > 1:
        claims = _testify(method[2], arguments[1:], scope)
        return [claim.negated() for claim in claims] if method[1] else claims
    if arguments and text(arguments[0]) == "t" and re.match(r"(\w+\.)?(assert|check|verify|expect|test|run)", callee):
        tokens = scope.tokens(*arguments[1:])
        return [Claim("helper", (callee, *tokens), literals(tokens))]
    return []


def _unless(condition: Node, scope: Scope) -> list[Claim]:
    """`!reflect.DeepEqual(a, b)` and `cmp.Diff(a, b) != ""` are how Go spells `a != b` for most types."""
    for call in walk(scope.resolve(parts(condition)[0]) if parts(condition) else condition):
        arguments = parts(call.child_by_field_name("arguments"))
        if re.fullmatch(r"\w+\.(DeepEqual|Equal|Diff)", _callee(call)) and len(arguments) > 1:
            claim = comparing("equal", scope.tokens(arguments[0]), scope.tokens(arguments[1]))
            if re.fullmatch(r'![^&|]*|[^&|]* != ""', text(condition)):
                return [claim]
    return scope.claims(condition, holds=False)


def _testify(method: str, arguments: list[Node], scope: Scope) -> list[Claim]:
    first, second = scope.tokens(arguments[0]), scope.tokens(*arguments[1:2])
    if method in ("True", "False"):
        return scope.claims(arguments[0], method == "True")
    if method in ("Nil", "Error"):
        return [Claim("equal" if method == "Nil" else "not equal", first, (NONE,))]
    if method == "Empty":
        return [Claim("not true", first)]
    if _RELATIONS.get(method) == "equal":
        first, second = second, first  # testify takes the expected value first.
    return [comparing(_RELATIONS.get(method, method), first, second)]


def _rows(node: Node, scope: Scope) -> list[Node]:
    clauses = [part for part in parts(node) if part.type == "range_clause"] if node.type == "for_statement" else []
    tables = [scope.resolve(table) for clause in clauses if (table := clause.child_by_field_name("right"))]
    return [row for t in tables if t.type == "composite_literal" for row in parts(t.child_by_field_name("body"))]
