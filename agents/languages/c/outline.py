"""The outline of a test file for GoogleTest, Catch2, doctest, Unity or plain `assert`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from autodev.agents.languages.base import syntax
from autodev.agents.languages.base.outline import NONE, Claim, SkipKind, Unit, comparing, helper_claim
from autodev.agents.languages.base.syntax import Grammar, Scope, callee, line, parts, text, walk

if TYPE_CHECKING:
    from tree_sitter import Node

_GRAMMAR = Grammar(
    functions=("lambda_expression",),
    strings=("string_literal",),
    values=("number_literal", "char_literal", "raw_string_literal"),
    declarations={"init_declarator": ("declarator", "value"), "assignment_expression": ("left", "right")},
    loops=("for_statement", "for_range_loop", "while_statement", "do_statement"),
    compounds=("initializer_list",),
    wrappers=("condition_clause",),
    catches_failures=r"catch ?\(\.\.\.\)",
)
# Macros that open a block, which no grammar can parse. Their arguments may hold strings and one level of brackets.
_HEAD = re.compile(
    rb"(?m)^[ \t]*+(?:((?:TYPED_)?TEST(?:_[FP])?|(?:TEMPLATE_)?TEST_CASE\w*+|SCENARIO|START_TEST|BOOST_\w+_TEST_CASE)"
    rb"|TEST_SUITE|SECTION|SUBCASE|(?:AND_)?(?:GIVEN|WHEN|THEN)) ?"
    rb'\(((?:"(?:[^"\\\n]|\\.){0,500}+"|\([^()]{0,200}+\)|[^()";]){0,500}+)\)(?=\s{0,200}+\{)'
)
_ASSERTION = re.compile(
    r"(?:EXPECT|ASSERT|REQUIRE|CHECK|TEST_ASSERT|BOOST_(?:CHECK|REQUIRE|TEST)|(?:static_|g_|ck_)?assert)(?:_(\w+?))??"
    r"(?:_MESSAGE)?"
)
_OWN_ASSERTION = r"assert_(?!.*(true|false|null|eq))"  # A project's helper, and not cmocka's.
_FAILS = r"(ADD_|TEST_|GTEST_)?FAIL(URE|_CHECK|_MESSAGE)?|fail\w*|abort"
_SKIPS = r"GTEST_SKIP|SKIP|TEST_IGNORE(_MESSAGE)?"
_HELPER = r"(?i).*(assert|check|expect|verify|test).*"
_RELATIONS = {
    r"(STR|FLOAT_|DOUBLE_)?EQ|EQUAL(_(?!MEMORY|.*ARRAY|.*LEN)\w+)?": "equal",
    r"(STR)?NE|NOT_EQUAL\w*": "not equal",
    "LT": "<",
    "LE": "<=",
    "GT": ">",
    "GE": ">=",
}
_MARKS: dict[str, SkipKind] = {
    r"\bDISABLED_|\[(\.|!hide)|doctest::skip": "skipped",
    r"\[!(may|should)fail|doctest::(may|should)_fail": "expected to fail",
}


def read(path: str, source: bytes) -> list[Unit]:
    import tree_sitter_cpp

    heads: list[str] = []

    def as_code(found: re.Match[bytes]) -> bytes:
        """A function in a test's place, and a bare block in a section's, on as many lines."""
        heads.append(found[2].decode(errors="replace"))
        code = b"namespace" if b"TEST_SUITE" in found[0][:40] else b""
        return (b"void case__%d()" % (len(heads) - 1) if found[1] else code) + b"\n" * found[0].count(b"\n")

    root = syntax.parse(tree_sitter_cpp.language(), _HEAD.sub(as_code, source))
    top = list(_definitions(root))
    constants = Scope(_GRAMMAR).with_variables(p for node in top if node.type == "declaration" for p in parts(node))
    registered = {name.decode() for name in re.findall(rb"(?:RUN_TEST|unit_test)\( ?(\w+)", source)}
    units = constants.constants(path)
    for node in top:
        if not (body := node.child_by_field_name("body")):
            continue
        name = "".join(re.findall(r"[\w:~]+", text(node.child_by_field_name("declarator")).partition("(")[0])[-1:])
        is_test = name.startswith("test") and "," not in text(node.child_by_field_name("declarator"))
        unit = Unit(path, line(node), name, name, is_test or name in registered or name == "main")
        if (number := re.fullmatch(r"case__(\d{1,6})", name)) and int(number[1]) < len(heads):
            unit = _of_macro(path, line(node), heads[int(number[1])])
        unit.words, unit.lines = constants.words(body), syntax.span(node)
        unit.checks = syntax.find_checks(body, constants.with_variables(walk(body)), _claims, _rows)
        unit.skips += [
            (line(outer), _kind(outer)) for outer in _around(node, "preproc_(if|el)") if not _is_guard(outer)
        ]
        for call in (inner for inner in walk(body) if re.fullmatch(_SKIPS, callee(inner))):
            is_conditional = any(_around(call, "if_statement|preproc_"))
            unit.skips.append((line(call), "skipped under a condition" if is_conditional else "skipped"))
        units.append(unit)
    return units


def _definitions(node: Node) -> Iterator[Node]:
    """Functions and variables, also inside namespaces, classes and `#if`."""
    for part in parts(node):
        yield from [part] if part.type in ("function_definition", "declaration") else _definitions(part)


def _of_macro(path: str, at: int, arguments: str) -> Unit:
    title = re.search(r'"((?:[^"\\]|\\.)*)"', arguments)
    names = [title[1]] if title else re.findall(r"(?:DISABLED_)?(\w+)", arguments) or [""]
    skips = [(at, kind) for mark, kind in _MARKS.items() if re.search(mark, arguments)]
    return Unit(path, at, "::".join(names), names[-1], True, skips=skips)


def _around(node: Node, types: str) -> Iterator[Node]:
    outer = node.parent
    while outer:
        if re.match(types, outer.type):
            yield outer
        outer = outer.parent


def _is_guard(condition: Node) -> bool:
    """Whether it is the `#ifndef` that keeps a header from being read twice."""
    return bool(re.match(r"#ifndef (\w+)\s+#define \1\b", text(condition)[:400]))


def _kind(condition: Node) -> SkipKind:
    return "skipped" if text(condition.child_by_field_name("condition")) == "0" else "skipped under a condition"


def _claims(node: Node, scope: Scope) -> list[Claim]:
    if node.type == "if_statement":
        condition, block = node.child_by_field_name("condition"), node.child_by_field_name("consequence")
        statements = parts(block) if block and block.type == "compound_statement" else [block]
        fails = any(re.fullmatch(_FAILS, callee(call)) for statement in statements for call in parts(statement)[:1])
        return scope.claims(parts(condition)[-1], holds=False) if fails and parts(condition) else []
    called, arguments = callee(node), parts(node.child_by_field_name("arguments"))
    if re.fullmatch(_FAILS, called):
        return [Claim("fail")]
    if (macro := _ASSERTION.fullmatch(called)) and arguments and not re.match(_OWN_ASSERTION, called):
        has_message = called.endswith("_MESSAGE") and len(arguments) > 1
        return _assertion((macro[1] or "TRUE").upper(), arguments[:-1] if has_message else arguments, scope)
    if re.fullmatch(r"\w{1,80}", called) and re.fullmatch(_HELPER, called) and not re.fullmatch(_SKIPS, called):
        return [helper_claim(called, scope.tokens(*arguments))]
    return []


def _assertion(kind: str, arguments: list[Node], scope: Scope) -> list[Claim]:
    first, rest = scope.tokens(arguments[0]), scope.tokens(*arguments[1:])
    if kind in ("TRUE", "FALSE", "MESSAGE"):
        return scope.claims(arguments[0], kind != "FALSE")
    if kind in ("NULL", "NOT_NULL"):
        return [Claim("equal" if kind == "NULL" else "not equal", first, (NONE,))]
    if re.fullmatch(r"(ANY_)?THROW\w*", kind):
        return [Claim("raises", first, rest)]
    if kind == "NEAR" and len(arguments) == 3 and re.fullmatch(r"\d*\.?\d+(e-?\d+)?", text(arguments[2])):
        return [comparing("equal", first, scope.tokens(arguments[1]))._replace(slack=(0, float(text(arguments[2]))))]
    relation = next((relation for pattern, relation in _RELATIONS.items() if re.fullmatch(pattern, kind)), None)
    return [comparing(relation, first, rest) if relation else Claim(kind.lower(), first, rest)]


def _rows(node: Node, scope: Scope) -> list[Node]:
    table = node.child_by_field_name("right") if node.type == "for_range_loop" else None
    return parts(scope.resolve(table)) if table and scope.resolve(table).type == "initializer_list" else []
