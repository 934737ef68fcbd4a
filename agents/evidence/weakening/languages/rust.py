"""Outline the tests in a Rust file, where they may sit beside the product."""

import re
from collections.abc import Iterator
from dataclasses import replace

import tree_sitter_rust
from tree_sitter import Node

from autodev.agents.evidence.weakening.languages import syntax
from autodev.agents.evidence.weakening.languages.syntax import Dialect, Scope, line, parts, text, walk
from autodev.agents.evidence.weakening.outline import Claim, SkipKind, Unit, comparing, literals

_TEST = re.compile(r"#\[(\w+::)*(test|rstest|test_case|quickcheck)\b")
_FOR_TESTS = re.compile(r"#\[cfg\((all\()?test\b")
_SKIPS: dict[str, SkipKind] = {
    r"#\[ignore": "skipped",
    r"#\[should_panic": "expected to fail",
    r"#!?\[cfg\((?!test\))|#\[cfg_attr\(.*\bignore\b": "skipped under a condition",
}


def outline(path: str, source: bytes) -> list[Unit]:
    all_tests = bool(re.search(r"(^|/)tests?(/|\.rs$)", path))
    return list(_units(syntax.parse(tree_sitter_rust.language(), source), Unit(path, 1, "", ""), all_tests))


def with_tests_of(old: bytes, new: bytes) -> bytes:
    """The product code of `old` with the inline tests of `new`."""
    old_spans, new_spans = _test_spans(old), _test_spans(new)
    tests = [new[start:end] for start, end in new_spans]
    if tests == [old[start:end] for start, end in old_spans]:
        return old
    for start, end in reversed(old_spans):
        old = old[:start] + old[end:]
    return b"\n".join([old, *tests, b""])


def _test_spans(source: bytes) -> list[tuple[int, int]]:
    return [
        (attributes[0].start_byte, item.end_byte)
        for item, attributes in _items(syntax.parse(tree_sitter_rust.language(), source))
        if any(_FOR_TESTS.match(text(node)) or _TEST.match(text(node)) for node in attributes)
    ]


def _items(block: Node | None) -> Iterator[tuple[Node, list[Node]]]:
    attributes = []
    for node in parts(block):
        if node.type == "attribute_item":
            attributes.append(node)
        else:
            yield node, attributes
            attributes = []


def _units(block: Node, module: Unit, in_tests: bool) -> Iterator[Unit]:
    constants = syntax.bindings(node for node in parts(block) if node.type == "const_item")
    inner = [node for node in parts(block) if node.type == "inner_attribute_item"]
    for item, attributes in _items(block):
        leaf, body = text(item.child_by_field_name("name")), item.child_by_field_name("body")
        if not body or item.type not in ("mod_item", "function_item"):
            continue
        unit = Unit(module.file, line(item), f"{module.name}::{leaf}".removeprefix("::"), leaf)
        marks = [
            (line(a), kind) for a in inner + attributes for sign, kind in _SKIPS.items() if re.match(sign, text(a))
        ]
        unit.skips = module.skips + marks
        unit.is_test = any(_TEST.match(text(node)) for node in attributes)
        for_tests = in_tests or unit.is_test or any(_FOR_TESTS.match(text(node)) for node in attributes)
        if item.type == "mod_item":
            yield from _units(body, unit, for_tests)
        elif for_tests:
            scope = Scope(constants | syntax.bindings(walk(body)))
            cases = [node for node in attributes if re.match(r"#\[(test_)?case\b", text(node))]
            checks = syntax.find_checks(body, scope, Dialect(_claims, _rows))
            unit.checks = syntax.as_rows(cases, scope) + checks
            yield replace(unit, words={*Scope({}).tokens(body, *cases), *scope.tokens(body)})


def _claims(node: Node, scope: Scope) -> list[Claim]:
    callee = text(node.child_by_field_name("function")) if node.type == "call_expression" else ""
    if re.match(r"(assert|check|verify|expect)\w*$", callee):
        tokens = scope.tokens(node.child_by_field_name("arguments"))
        return [Claim("helper", (callee, *tokens), literals(tokens))]
    macro = text(node.child_by_field_name("macro")).rpartition("::")[2].removeprefix("debug_")
    if macro == "panic":
        return [Claim("fail")]
    if not macro.startswith("assert"):
        return []
    # A macro's arguments are bare tokens to the grammar, so they are parsed again as those of a call.
    call = syntax.parse(tree_sitter_rust.language(), f"fn f() {{ f({text(parts(node)[-1])[1:-1]}); }}".encode())
    arguments = next((parts(inner) for inner in walk(call) if inner.type == "arguments"), [])
    if macro == "assert" and arguments:
        return scope.claims(arguments[0])
    claim = comparing("equal", scope.tokens(*arguments[:1]), scope.tokens(*arguments[1:2]))
    return [claim.negated() if macro == "assert_ne" else claim]


def _rows(node: Node, scope: Scope) -> list[Node]:
    table = node.child_by_field_name("value") if node.type == "for_expression" else None
    return parts(scope.resolve(table)) if table and scope.resolve(table).type == "array_expression" else []
