"""Outline a test file for Jest, Vitest, mocha with chai, AVA, tape, tap or node's runner."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import tree_sitter_javascript
import tree_sitter_typescript
from tree_sitter import Node

from autodev.agents.languages.base import syntax
from autodev.agents.languages.base.folder import first_match
from autodev.agents.languages.base.outline import LITERAL, NONE, Claim, SkipKind, Unit, comparing, helper_claim
from autodev.agents.languages.base.syntax import Grammar, Scope, callee, line, parts, text, walk

_GRAMMAR = Grammar(
    functions=("arrow_function", "function_expression", "function_declaration", "method_definition"),
    strings=("string", "template_string"),
    values=("number", "regex"),
    declarations={
        "variable_declarator": ("name", "value"),
        "assignment_expression": ("left", "right"),
        "for_in_statement": ("left", ""),
    },
    loops=("for_statement", "for_in_statement", "while_statement"),
    compounds=("array", "object"),
    wrappers=("as_expression",),
)
_DECLARES = re.compile(r"([xf]?)(test|it|describe|suite|context)")
_VARIANT = re.compile(
    r"only|skip(If)?|runIf|todo|fixme|fail(s|ing)?|each|for|concurrent|sequential|serial|parallel|shuffle|cb|prop"
    r"|test|it|describe|suite|(before|after)\w*|always|extend|use|step|macro"
)
_CHECKS = r"\b(expect|assert|should|t\.(is|ok|true|same|equal|deepEqual|throws))\b"
_SKIP_CALL = re.compile(r"(t|ctx|context|this|test)\.(skip|todo)")
_MODIFIERS: dict[str, SkipKind] = {
    **dict.fromkeys(("x", "skip", "todo"), "skipped"),
    **dict.fromkeys(("skipIf", "runIf"), "skipped under a condition"),
    **dict.fromkeys(("failing", "fails"), "expected to fail"),
}
_EQUAL = re.compile(
    r"toBe|to(Strict)?Equal|toBeCloseTo|toHaveBeenCalledWith|(deep|is)?(strict|loose)?(equals?|same)|eql?|is", re.I
)
_TRUE = ("assert", "ok", "strict", "true", "truthy", "isTrue", "isOk")
_FALSE = ("notOk", "false", "falsy", "isFalse", "isNotOk")
_CLAIMS = {
    **dict.fromkeys(("toBeTruthy", *_TRUE), Claim("true")),
    **dict.fromkeys(("toBeFalsy", *_FALSE), Claim("not true")),
    **dict.fromkeys(("toBeDefined", "exist", "exists", "isDefined"), Claim("not equal", (), (NONE,))),
    **dict.fromkeys(("toBeNull", "toBeUndefined", "null", "undefined"), Claim("equal", (), (NONE,))),
    **dict.fromkeys(("isNull", "isUndefined"), Claim("equal", (), (NONE,))),
}
_RELATIONS = {
    **dict.fromkeys(("toBeGreaterThan", "above", "greaterThan", "isAbove"), ">"),
    **dict.fromkeys(("toBeGreaterThanOrEqual", "least", "isAtLeast"), ">="),
    **dict.fromkeys(("toBeLessThan", "below", "lessThan", "isBelow"), "<"),
    **dict.fromkeys(("toBeLessThanOrEqual", "most", "isAtMost"), "<="),
    **dict.fromkeys(("toThrow", "toThrowError", "throws", "throwsAsync", "throw", "rejects"), "raises"),
    **dict.fromkeys(("toBeInstanceOf", "toBeTypeOf", "instanceOf", "instanceof", "a", "an", "type"), "isinstance"),
}
# What AVA, tape and tap give a test's `t`, and what is imported by name from node:assert.
_ASSERTS = re.compile(
    r"(not|doesNot|strictNot)?((deep|is)?(strict|loose)?(equals?|same)|is|ok|throws?(Async)?|rejects?|match\w*|regex)"
    r"|not|true|truthy|false|falsy|assert|fail|like|has(Strict)?|type|error|ifError|resolve(s|Match)|snapshot",
    re.I,
)
_IMPORTED = re.compile(r"(not)?(deep)?(strict)?equal|ok|throws|rejects", re.I)


def parse(path: str, source: bytes) -> Node:
    if path.endswith("ts"):
        return syntax.parse(tree_sitter_typescript.language_typescript(), source)
    is_tsx = path.endswith("tsx")
    return syntax.parse(tree_sitter_typescript.language_tsx() if is_tsx else tree_sitter_javascript.language(), source)


def outline(path: str, source: bytes) -> list[Unit]:
    root = parse(path, source)
    functions = {name: node for node in walk(root) if (name := _function_name(node))}
    helpers = {name for name, node in functions.items() if re.search(_CHECKS, text(node))}
    helpers -= {name for name in helpers if re.search(r"\breturn\b(?! expect)", text(functions[name]))}
    values = Scope(_GRAMMAR).with_variables(_outside_tests(root)).values.items()
    constants = Scope(_GRAMMAR, {n: v for n, v in values if n not in functions and not text(v).startswith("require(")})

    contexts = {"t", "tap", *filter(None, map(_context_name, walk(root)))}

    def filled(unit: Unit, node: Node, tables: list[Node], subtests: Sequence[Node] = ()) -> Unit:
        def own_claims(inner: Node, scope: Scope) -> list[Claim]:
            is_theirs = any(each.start_byte <= inner.start_byte < each.end_byte for each in subtests)
            return [] if is_theirs else _claims(helpers, contexts, inner, scope)

        scope = constants.with_variables(walk(node))
        rows = [row for table in tables for row in _elements(table, scope)]
        checks = syntax.find_checks(node, scope, own_claims, _rows)
        unit.checks = [*syntax.as_rows(rows, scope), *checks]
        unit.words, unit.lines = scope.words(node, *tables), range(unit.line, syntax.span(node).stop)
        unit.skips += [(line(n), "skipped under a condition") for n in walk(node) if _SKIP_CALL.fullmatch(callee(n))]
        return unit

    def visit(node: Node, group: Unit, tables: list[Node]) -> Iterator[Unit]:
        names, calls = _chain(node)
        arguments = _arguments(node)
        names = names[1:] if _is_subtest(node, contexts) else names
        is_variant = all(map(_VARIANT.fullmatch, names[1:]))  # Not `test.set(...)` on a variable of that name.
        if not (arguments and names and is_variant and (kind := _DECLARES.fullmatch(names[0]))):
            if not group.is_test and (name := _function_name(node)):
                yield filled(Unit(path, line(node), name, name), node, [])
            tables = [*tables, *filter(None, [_table(node)])]
            yield from (unit for child in parts(node) for unit in visit(child, group, tables))
            return
        options = [text(p.child(0)) for a in arguments[1:] if a.type == "object" for p in parts(a) if _is_on(p)]
        modifiers = [kind[1], *names[1:], *options]
        tokens = Scope(_GRAMMAR).tokens(arguments[0])
        is_plain = len(tokens) == 1  # A computed title is shown as it is written.
        title = tokens[0].replace(LITERAL, "") if is_plain else " ".join(text(arguments[0]).split())
        unit = Unit(path, line(node), f"{group.name} > {title}" if group.name else title, title, True)
        unit.skips = group.skips + [(line(node), _MODIFIERS[word]) for word in modifiers if word in _MODIFIERS]
        unit.focus = line(node) if {"only", "f"} & set(modifiers) else group.focus
        tables = [*tables, *(table for name in ("each", "for") for table in calls.get(name, [])[:1])]
        if kind[2] not in ("test", "it"):
            inside = replace(unit, is_test=False)
            yield from (inner for child in arguments[1:] for inner in visit(child, inside, tables))
        elif not any(re.match("before|after|(extend|use|step|macro)$", name) for name in names):
            body = node.child_by_field_name("arguments") or node
            subtests = [inner for inner in walk(body) if _is_subtest(inner, contexts)]
            yield filled(unit, body, tables, subtests)
            yield from visit(body, unit, tables) if subtests else ()

    return [*constants.constants(path), *visit(root, Unit(path, 1, "", ""), [])]


def _context_name(node: Node) -> str:
    """What a test calls the object that it is given, as `t` in `test("adds", (t) => {})`."""
    body = _arguments(node)[-1:] if re.fullmatch(r"(\w+\.)?test(\.\w+)?", callee(node)[:60]) else []
    given = body[0].child_by_field_name("parameter") or body[0].child_by_field_name("parameters") if body else None
    return first_match(r"^\(?(\w+)", text(given))


def _is_subtest(node: Node, contexts: set[str]) -> bool:
    context, _, method = callee(node).partition(".")
    return method == "test" and context in contexts and len(_arguments(node)) > 1


def _chain(node: Node | None) -> tuple[list[str], dict[str, list[Node]]]:
    """The names in a chain such as `expect(a).not.toBe(b)`, and the arguments of each that is called."""
    if node is None or node.type not in ("identifier", "this", "member_expression", "call_expression"):
        return [], {}
    if not node.named_children:
        return [text(node)], {}
    names, calls = _chain(node.child_by_field_name("object") or node.child_by_field_name("function"))
    if node.type == "member_expression":
        return [*(names or [""]), text(node.child_by_field_name("property"))], calls
    return names, {names[-1]: _arguments(node), **calls} if names else {}


def _arguments(node: Node) -> list[Node]:
    arguments = node.child_by_field_name("arguments")
    return [arguments] if arguments and arguments.type == "template_string" else parts(arguments)


def _claims(helpers: set[str], contexts: set[str], node: Node, scope: Scope) -> list[Claim]:
    is_statement = node.parent is not None and node.parent.type in ("expression_statement", "await_expression")
    if node.type != "call_expression" and not (node.type == "member_expression" and is_statement):
        return []
    names, calls = _chain(node)
    if len(names) > 2 and names[0] in contexts and names[1] in ("assert", "expect"):
        names = names[1:]
    if not names:
        return []
    arguments, subject = calls.get(names[-1], []), calls.get("expect") or calls.get("soft")
    if names[0] == "expect" and subject and names[-1] not in ("expect", "soft"):
        claim = _matcher(names[-1], subject[0], arguments, scope)
        return [claim.negated() if "not" in names else claim]
    if "should" in names[1:-1] and (asked := _before_should(node)):
        claim = _matcher(names[-1], asked, arguments, scope)
        return [claim.negated() if "not" in names else claim]
    is_on_context = len(names) == 2 and names[0] in contexts and _ASSERTS.fullmatch(names[1])
    is_imported = len(names) == 1 and names[0] not in helpers and is_statement and _IMPORTED.fullmatch(names[0])
    if (names[0] == "assert" or is_on_context or is_imported) and (arguments or names[-1] == "fail"):
        return _assertion(names[-1], arguments, scope)
    is_named_so = is_statement and len(names) == 1 and re.match(r"(assert|check|verify|expect)[A-Z]", names[0])
    if is_named_so or (len(names) == 1 and names[0] in helpers):
        return [helper_claim(names[0], scope.tokens(*arguments))]
    return []


def _before_should(node: Node | None) -> Node | None:
    while node and text(node.child_by_field_name("property")) != "should":
        node = node.child_by_field_name("object") or node.child_by_field_name("function")
    return node.child_by_field_name("object") if node else None


def _assertion(name: str, arguments: list[Node], scope: Scope) -> list[Claim]:
    if name in (*_TRUE, *_FALSE):
        return scope.claims(arguments[0], name in _TRUE)
    if name == "fail":
        return [Claim("fail")]
    claim = _matcher(name.removeprefix("not") or "is", arguments[0], arguments[1:2], scope)
    return [claim.negated() if name.startswith("not") else claim]


def _matcher(name: str, subject: Node, arguments: list[Node], scope: Scope) -> Claim:
    actual, expected = scope.tokens(subject), scope.tokens(*arguments)
    if name in _CLAIMS:
        return _CLAIMS[name]._replace(subject=actual)
    if _EQUAL.fullmatch(name):
        claims = scope.claims(subject) if [text(node) for node in arguments] == ["true"] else []
        return claims[0] if len(claims) == 1 else comparing("equal", actual, expected)
    if name in ("toHaveLength", "lengthOf"):
        return Claim("equal", (*actual, "length"), expected)
    return Claim(_RELATIONS.get(name, name), actual, expected)


def _table(node: Node) -> Node | None:
    """What a `for … of` or a `forEach` runs through."""
    if node.type == "for_in_statement":
        return node.child_by_field_name("right")
    function = node.child_by_field_name("function")
    is_loop = function and text(function.child_by_field_name("property")) == "forEach"
    return function.child_by_field_name("object") if function and is_loop else None


def _rows(node: Node, scope: Scope) -> list[Node]:
    return _elements(table, scope) if (table := _table(node)) else []


def _elements(table: Node, scope: Scope) -> list[Node]:
    table = scope.resolve(table)
    if table.type == "identifier":
        table = scope.resolve(_nearest_constant(table) or table)
    return parts(table) if table.type == "array" else []


def _nearest_constant(name: Node) -> Node | None:
    """The value of the `const` that is in sight of a name, since each group may call its own table the same."""
    block: Node | None = name
    while block and (block := block.parent):
        for declaration in (part for part in parts(block) if part.type == "lexical_declaration"):
            for each in parts(declaration):
                if text(each.child_by_field_name("name")) == text(name):
                    return each.child_by_field_name("value") if text(declaration.child(0)) == "const" else None
    return None


def _function_name(node: Node) -> str:
    value = node.child_by_field_name("value") if node.type == "variable_declarator" else None
    is_function = node.type == "function_declaration" or (value is not None and value.type in _GRAMMAR.functions)
    return text(node.child_by_field_name("name")) if is_function else ""


def _outside_tests(node: Node) -> Iterator[Node]:
    is_test = _chain(node)[0][:1] in (["test"], ["it"]) or _is_subtest(node, {"t", "tap"})
    if not is_test and node.type != "function_declaration":
        yield node
        yield from (inner for child in parts(node) for inner in _outside_tests(child))


def _is_on(option: Node) -> bool:
    return option.type == "pair" and text(option.child_by_field_name("value")) != "false"
