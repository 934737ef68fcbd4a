"""Outline a Python test file."""

import ast
from collections.abc import Iterator, Sequence
from typing import cast

from autodev.agents.languages.base.outline import SkipKind, Unit
from autodev.agents.languages.python.assertions import AssertionFinder, Function
from autodev.agents.languages.python.claims import Scope, bindings, called
from autodev.agents.languages.python.source import parse

_SKIPS: dict[str, SkipKind] = {
    **dict.fromkeys(("skip", "skipTest", "SkipTest"), "skipped"),
    **dict.fromkeys(("skipif", "skipIf", "skipUnless", "importorskip"), "skipped under a condition"),
    **dict.fromkeys(("xfail", "expectedFailure"), "expected to fail"),
}
_OWNERS = ("pytest", "unittest", "self", "mark")

Skips = list[tuple[int, SkipKind]]


def outline(path: str, source: bytes) -> list[Unit]:
    module = parse(source)
    plain = [node for node in module.body if not isinstance(node, Function | ast.ClassDef)]
    constants = Scope(bindings([inner for node in plain for inner in ast.walk(node)]))
    inherited = {called(base) for node in ast.walk(module) if isinstance(node, ast.ClassDef) for base in node.bases}
    # By name, because a later definition replaces an earlier one.
    functions = {
        "::".join(node.name for node in (*classes, function)): (function, classes, skips)
        for function, classes, skips in _functions(module.body, (), [], constants)
    }
    helpers = {function.name for function, *_ in functions.values() if _asserts(function)}
    units = [
        Unit(path, value.lineno, name, name, words=set(constants.tokens(value)))
        for name, value in constants.values.items()
        if value
    ]
    for name, (function, classes, skips) in functions.items():
        scope = Scope({**constants.values, **bindings(list(ast.walk(function)))})
        is_fixture = any(called(decorator) == "fixture" for decorator in function.decorator_list)
        is_test = function.name.startswith("test") and all(_is_collected(node, inherited) for node in classes)
        unit = Unit(path, function.lineno, name, function.name, is_test and not is_fixture)
        unit.checks = AssertionFinder(function, scope, helpers).found
        unit.skips = [*skips, *_skips([*function.decorator_list, *function.body], constants)]
        unit.words = {*Scope({}).tokens(function), *(node.arg for node in function.args.args)}
        units.append(unit)
    return units if any(unit.is_test for unit in units) else [*units, *_script(path, plain, constants, helpers)]


def _script(path: str, body: list[ast.stmt], constants: Scope, helpers: set[str]) -> list[Unit]:
    """A file that checks as it is run from top to bottom is one test."""
    function = cast("Function", parse(b"def script(): pass").body[0])
    function.body = body
    checks, name = AssertionFinder(function, constants, helpers).found, path.rpartition("/")[2]
    return [Unit(path, 1, name, name, True, checks, words=set(Scope({}).tokens(*body)))] if checks else []


def _functions(
    body: list[ast.stmt], classes: tuple[ast.ClassDef, ...], skips: Skips, constants: Scope
) -> Iterator[tuple[Function, tuple[ast.ClassDef, ...], Skips]]:
    """Each function, with the classes around it and the skips that it inherits."""
    skips = [*skips, *(skip for node in body for skip in _block_skips(node, constants))]
    for node in body:
        if isinstance(node, Function):
            yield node, classes, skips
        elif isinstance(node, ast.ClassDef):
            marked = [*skips, *_skips(node.decorator_list, constants)]
            yield from _functions(node.body, (*classes, node), marked, constants)
        elif isinstance(node, ast.If):
            yield from _functions(node.orelse, classes, skips, constants)
            yield from _functions(node.body, classes, [*skips, (node.lineno, "skipped under a condition")], constants)
        elif isinstance(node, ast.Try | ast.With):
            yield from _functions(node.body, classes, skips, constants)


def _block_skips(node: ast.stmt, constants: Scope) -> Skips:
    """How a statement in a module or a class skips all of its tests."""
    match node:
        case ast.Assign(targets=[ast.Name(id="__test__")], value=ast.Constant(value=False)):
            return [(node.lineno, "skipped")]
        case ast.Assign(targets=[ast.Name(id=name)]) if name != "pytestmark" and called(node.value) != "importorskip":
            return []  # A mark that is only given a name.
        case ast.Assign() | ast.Expr() | ast.Raise():
            return _skips([node], constants)
        case ast.If():
            return _skips([inner for inner in node.body if isinstance(inner, ast.Expr | ast.Raise)], constants)
    return []


def _skips(nodes: Sequence[ast.AST], constants: Scope) -> Skips:
    found: Skips = []
    for outer in nodes:
        line = getattr(outer, "lineno", 1)
        resolved = constants.resolve(outer) if isinstance(outer, ast.Name) else outer
        callees = {node.func for node in ast.walk(resolved) if isinstance(node, ast.Call)}
        for node in ast.walk(resolved):
            if isinstance(node, ast.Attribute):
                is_mark = called(node.value) in _OWNERS
            else:  # Otherwise a variable that happens to be called `skip`.
                is_mark = isinstance(node, ast.Name) and (node is outer or node in callees)
            if is_mark and (kind := _SKIPS.get(called(node))):
                conditional = kind == "skipped" and isinstance(outer, ast.If | ast.Try)
                at = getattr(node, "lineno", line) if resolved is outer else line
                found.append((at, "skipped under a condition" if conditional else kind))
    return found


def _is_collected(node: ast.ClassDef, inherited: set[str]) -> bool:
    if any(called(base) != "object" for base in node.bases):
        return True
    return node.name.startswith("Test") or node.name in inherited or "Mixin" in node.name or "Base" in node.name


def _asserts(function: Function) -> bool:
    """Whether it is there to check. One that returns a value and asserts on the way is set-up."""
    nodes = list(ast.walk(function))
    if any(isinstance(node, ast.Return | ast.Yield) and node.value for node in nodes):
        return False
    return any(isinstance(node, ast.Assert) or called(node).startswith(("assert", "raises")) for node in nodes)
