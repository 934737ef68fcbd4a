"""Outline a Python test file: its tests, their skips and their checks."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import cast

from autodev.agents.languages.base.outline import (
    Assertion,
    Claim,
    Obstacle,
    SkipKind,
    Unit,
    cannot_fail,
    in_branches,
    literals,
    row_inputs,
    worse,
)
from autodev.agents.languages.python.claims import Scope, bindings, called
from autodev.agents.languages.python.source import parse

_SKIPS: dict[str, SkipKind] = {
    **dict.fromkeys(("skip", "skipTest", "SkipTest"), "skipped"),
    **dict.fromkeys(("skipif", "skipIf", "skipUnless", "importorskip"), "skipped under a condition"),
    **dict.fromkeys(("xfail", "expectedFailure"), "expected to fail"),
}
_OWNERS = ("pytest", "unittest", "self", "mark")

Skips = list[tuple[int, SkipKind]]

Function = ast.FunctionDef | ast.AsyncFunctionDef

_HELPER = re.compile(r"_*(assert|check|verify|expect)(?!_output$|_call$|out$)")
_CATCH_ALL = {"AssertionError", "Exception", "BaseException"}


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
    values = constants.values.items()
    units = [Unit(path, node.lineno, name, name, words=set(constants.tokens(node))) for name, node in values if node]
    for name, (function, classes, skips) in functions.items():
        scope = Scope({**constants.values, **bindings(list(ast.walk(function)))})
        is_fixture = any(called(decorator) == "fixture" for decorator in function.decorator_list)
        is_test = function.name.startswith("test") and all(_is_collected(node, inherited) for node in classes)
        unit = Unit(path, function.lineno, name, function.name, is_test and not is_fixture)
        unit.checks = _AssertionFinder(function, scope, helpers).found
        unit.skips = [*(skips if is_test else []), *_skips([*function.decorator_list, *function.body], constants)]
        unit.words = {*Scope({}).tokens(function), *(node.arg for node in function.args.args)}
        unit.lines = range([*function.decorator_list, function][0].lineno, (function.end_lineno or 0) + 1)
        units.append(unit)
    return units if any(unit.is_test for unit in units) else [*units, *_script(path, plain, constants, helpers)]


def _script(path: str, body: list[ast.stmt], constants: Scope, helpers: set[str]) -> list[Unit]:
    """A file that checks as it is run from top to bottom is one test."""
    function = cast("Function", parse(b"def script(): pass").body[0])
    function.body = body
    checks, name = _AssertionFinder(function, constants, helpers).found, path.rpartition("/")[2]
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
        inside = list(ast.walk(resolved))
        callees = {node.func for node in inside if isinstance(node, ast.Call)}
        for node in inside:
            if isinstance(node, ast.Attribute):
                is_mark = called(node.value) in _OWNERS
            else:  # Otherwise a variable that happens to be called `skip`.
                is_mark = isinstance(node, ast.Name) and (node is outer or node in callees or node.id == "SkipTest")
            if is_mark and (kind := _SKIPS.get(called(node))):
                branches = (branch for branch in inside if isinstance(branch, ast.If | ast.Try))
                conditional = kind == "skipped" and any(node in ast.walk(branch) for branch in branches)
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
        return any(isinstance(node, ast.Raise) and _fails(node) for node in nodes)
    return any(isinstance(node, ast.Assert) or called(node).startswith(("assert", "raises")) for node in nodes)


class _AssertionFinder:
    """Finds the checks in one function, each with what may keep it from failing the test."""

    def __init__(self, function: Function, scope: Scope, helpers: set[str]) -> None:
        self._scope, self._as_written, self._helpers = scope, Scope({}), helpers - {function.name}
        self._used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
        calls = [node for node in function.decorator_list if isinstance(node, ast.Call)]
        tables = [call.args[:2] for call in calls if called(call) == "parametrize" and len(call.args) > 1]
        self.found = [row for names, table in tables for row in self._rows(names, table)]
        self.found += self._block(function.body, Obstacle.NONE, bool(tables))

    def _block(self, body: list[ast.stmt], obstacle: Obstacle, looped: bool) -> Iterator[Assertion]:
        for statement in body:
            checks = list(self._statement(statement, obstacle, looped))
            yield from checks
            if isinstance(statement, ast.Return | ast.Continue | ast.Break):
                obstacle = worse(obstacle, Obstacle.UNREACHABLE)
            elif not checks and _leaves(statement):
                obstacle = worse(obstacle, Obstacle.EARLY_RETURN)

    def _statement(self, node: ast.stmt, obstacle: Obstacle, looped: bool) -> Iterator[Assertion]:
        match node:
            case ast.Assert():
                yield from self._claimed(node, node.test, obstacle, looped)
            case ast.If(body=[only], orelse=[]) if _fails(only):
                yield from self._claimed(node, ast.UnaryOp(ast.Not(), node.test), obstacle, looped)
            case ast.If() | ast.While():
                yield from self._branches(node, obstacle, looped)
            case ast.For() | ast.AsyncFor():
                empty = re.fullmatch(r"\[\]|\(\)|range\(0\)", ast.unparse(node.iter))
                if checks := list(self._block(node.body, Obstacle.UNREACHABLE if empty else obstacle, True)):
                    yield from (*self._rows(node.target, node.iter), *checks)
                yield from self._block(node.orelse, obstacle, looped)
            case ast.Try() | ast.TryStar():
                caught = any(map(_swallows, node.handlers))
                yield from self._block(node.body, Obstacle.CAUGHT if caught else obstacle, looped)
                for block in (*(handler.body for handler in node.handlers), node.orelse, node.finalbody):
                    yield from self._block(block, obstacle, looped)
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    yield from self._calls(item, obstacle, looped)
                caught = any(_suppresses(item.context_expr) for item in node.items)
                live = list(takewhile(lambda inner: not _reads_error(inner, node), node.body))
                yield from self._block(live, Obstacle.CAUGHT if caught else obstacle, looped)
                yield from self._block(node.body[len(live) :], Obstacle.UNREACHABLE, looped)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                is_used = node.name in self._used or node.decorator_list
                yield from self._block(node.body, obstacle if is_used else Obstacle.UNREACHABLE, True)
            case ast.Match():
                yield from (check for case in node.cases for check in self._block(case.body, obstacle, looped))
            case _:
                yield from self._calls(node, obstacle, looped)

    def _branches(self, node: ast.If | ast.While, obstacle: Obstacle, looped: bool) -> Iterator[Assertion]:
        test = self._scope.resolve(node.test) if isinstance(node, ast.If) else node.test
        if isinstance(test, ast.Constant):
            taken, other = (node.body, node.orelse) if test.value else (node.orelse, node.body)
            yield from (*self._block(taken, obstacle, looped), *self._block(other, Obstacle.UNREACHABLE, looped))
            return
        branches = (list(self._block(block, obstacle, looped)) for block in (node.body, node.orelse))
        yield from in_branches(node.lineno, *branches)

    def _claimed(self, node: ast.stmt, test: ast.expr, obstacle: Obstacle, looped: bool) -> Iterator[Assertion]:
        trivial = all(map(cannot_fail, self._as_written.claims(test)))
        source = ast.unparse(node).partition("\n")[0]
        for claim in (claim._replace(slack=self._scope.slack(test)) for claim in self._scope.claims(test)):
            yield Assertion(claim, node.lineno, source, Obstacle.TRIVIAL if trivial else obstacle, looped)

    def _calls(self, node: ast.AST, obstacle: Obstacle, looped: bool) -> Iterator[Assertion]:
        whole = node.value if isinstance(node, ast.Expr) else None
        whole = whole.value if isinstance(whole, ast.Await) else whole
        for call in (inner for inner in ast.walk(node) if isinstance(inner, ast.Call)):
            name, claims = called(call), self._scope.call_claims(call)
            trivial = bool(claims) and all(map(cannot_fail, self._as_written.call_claims(call)))
            stands_alone = isinstance(node, ast.withitem) or call is whole
            if name == "AssertionError":
                claims = [Claim("fail")]
            elif not claims and (name in self._helpers or (stands_alone and _HELPER.match(name))):
                tokens = self._scope.tokens(*call.args, *call.keywords)
                claims = [Claim("helper", (name, *tokens), literals(tokens) if stands_alone else ())]
            worst = Obstacle.TRIVIAL if trivial else obstacle
            for claim in (claim._replace(slack=self._scope.slack(call)) for claim in claims):
                yield Assertion(claim, call.lineno, ast.unparse(call), worst, looped)

    def _rows(self, header: ast.expr, table: ast.expr) -> Iterator[Assertion]:
        names = dict(enumerate(re.findall(r"\w+", ast.unparse(header))))
        table = self._scope.resolve(table)
        for row in table.elts if isinstance(table, ast.List | ast.Tuple) else []:
            parts = row.args if isinstance(row, ast.Call) and called(row) == "param" else [row]
            cells = parts[0].elts if len(parts) == 1 and isinstance(parts[0], ast.Tuple | ast.List) else parts
            columns = [(names.get(at, ""), self._scope.tokens(cell)) for at, cell in enumerate(cells)]
            if isinstance(row, ast.Dict | ast.Call) and (fields := _fields(row)):
                columns = [(name, self._scope.tokens(value)) for name, value in fields]
            claim = Claim("row", (), self._scope.tokens(*parts))
            yield Assertion(claim, row.lineno, ast.unparse(row), inputs=row_inputs(columns))


def _fields(row: ast.Dict | ast.Call) -> list[tuple[str, ast.expr]]:
    if isinstance(row, ast.Dict):
        return [(ast.unparse(key or value).strip("'"), value) for key, value in zip(row.keys, row.values, strict=True)]
    named = [(keyword.arg or "", keyword.value) for keyword in row.keywords]
    return [] if called(row) == "param" else [*(("", value) for value in row.args), *named]


def _fails(node: ast.AST) -> bool:
    if isinstance(node, ast.Raise):
        return node.exc is not None and called(node.exc) == "AssertionError"
    return isinstance(node, ast.Expr) and called(node.value) == "fail"


def _leaves(node: ast.AST) -> bool:
    """Whether a statement can end its function, or its turn of the loop around it."""
    if isinstance(node, Function | ast.ClassDef):
        return False
    if isinstance(node, ast.For | ast.While | ast.AsyncFor):
        return any(isinstance(inner, ast.Return) for inner in ast.walk(node))
    return isinstance(node, ast.Return | ast.Continue | ast.Break) or any(map(_leaves, ast.iter_child_nodes(node)))


def _swallows(handler: ast.ExceptHandler) -> bool:
    catches = handler.type is None or any(called(node) in _CATCH_ALL for node in ast.walk(handler.type))
    return catches and not any(isinstance(node, ast.Raise | ast.Assert) or _fails(node) for node in ast.walk(handler))


def _reads_error(node: ast.stmt, block: ast.With | ast.AsyncWith) -> bool:
    """Whether a statement looks at an expected error inside the block that the error ends."""
    raising = (item for item in block.items if called(item.context_expr) in ("raises", "assertRaises"))
    names = {called(item.optional_vars) for item in raising if item.optional_vars}
    return bool(names) and any(isinstance(inner, ast.Name) and inner.id in names for inner in ast.walk(node))


def _suppresses(node: ast.expr) -> bool:
    if not isinstance(node, ast.Call) or called(node) not in ("suppress", "raises", "assertRaises"):
        return False
    return any(called(argument) in _CATCH_ALL for argument in node.args)
