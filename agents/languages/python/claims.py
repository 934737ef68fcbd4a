"""What a Python expression or assertion claims."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from autodev.agents.languages.base import outline
from autodev.agents.languages.base.outline import CALL, LITERAL, LOCAL, NONE, TRUE, Claim, Tokens, comparing

# By operator, and by what follows `assert` in the name of unittest's method.
_RELATIONS: dict[object, str] = {
    **dict.fromkeys((ast.Eq, ast.Is, "is", "equal", "equals", "almostequal", "multilineequal"), "equal"),
    **dict.fromkeys(("listequal", "dictequal", "tupleequal", "setequal", "sequenceequal"), "equal"),
    **dict.fromkeys((ast.NotEq, ast.IsNot, "isnot", "notequal"), "not equal"),
    **dict.fromkeys((ast.In, "in"), "in"),
    **dict.fromkeys((ast.NotIn, "notin"), "not in"),
    **dict.fromkeys((ast.Lt, "less"), "<"),
    **dict.fromkeys((ast.LtE, "lessequal"), "<="),
    **dict.fromkeys((ast.Gt, "greater"), ">"),
    **dict.fromkeys((ast.GtE, "greaterequal"), ">="),
}
_INEXACT = re.compile(r"approx|(assert_)?(is|all)_?close|assertAlmostEquals?")
_RAISES = re.compile(r"raises|warns|assert(Raises|Warns)(Regexp?|Message)?")


def called(node: ast.AST) -> str:
    """The last name in `a.b`, `a.b(...)` or `b`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def bindings(nodes: list[ast.AST]) -> dict[str, ast.expr | None]:
    """The variables that `nodes` set, each with its value if it only ever has one."""
    stores = Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    values: dict[str, ast.expr | None] = dict.fromkeys(stores)
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and stores[target.id] == 1:
                values[target.id] = node.value
    return values


class Scope:
    """Reads expressions with the variables that are in sight."""

    def __init__(self, values: Mapping[str, ast.expr | None]) -> None:
        self.values = values
        self._known: dict[str, Tokens] = {}

    def resolve(self, node: ast.expr) -> ast.expr:
        return (self.values.get(node.id) if isinstance(node, ast.Name) else None) or node

    def tokens(self, *nodes: ast.AST) -> Tokens:
        return tuple(token for node in nodes for token in self._tokens(node))

    def _tokens(self, node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Constant):
            yield LITERAL + (str(node.value).lower() if isinstance(node.value, bool | None) else str(node.value))
        elif isinstance(node, ast.Name):
            yield from self._variable(node.id)
        elif isinstance(node, ast.operator | ast.unaryop | ast.cmpop | ast.boolop):
            yield f"<{type(node).__name__}>"
        elif isinstance(node, ast.List | ast.Tuple | ast.Dict) and not self._children(node):
            yield LITERAL
        else:
            yield from self.tokens(*self._children(node))
            if isinstance(node, ast.Attribute | ast.Call):
                yield node.attr if isinstance(node, ast.Attribute) else CALL

    def _children(self, node: ast.AST) -> list[ast.AST]:
        if isinstance(node, ast.Dict):
            pairs = sorted(zip(node.keys, node.values, strict=True), key=lambda pair: ast.dump(pair[0] or pair[1]))
            return [part for pair in pairs for part in pair if part]
        return [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr_context)]

    def _variable(self, name: str) -> Tokens:
        if name in ("self", "cls"):
            return ()
        if name not in self.values:
            return (name,)
        if name not in self._known:
            self._known[name] = (LOCAL,)  # Ends a definition in terms of itself.
            if (value := self.values[name]) and len(tokens := self.tokens(value)) <= outline.MOST_TOKENS:
                self._known[name] = tokens
        return self._known[name]

    def slack(self, node: ast.expr) -> tuple[float, float]:
        """The relative and the absolute tolerance that an assertion states."""
        relative, absolute = outline.USUAL_SLACK
        for call in (self.resolve(inner) for inner in ast.walk(node) if isinstance(inner, ast.expr)):
            if not isinstance(call, ast.Call) or not _INEXACT.fullmatch(called(call)):
                continue
            order = {"approx": ("rel", "abs"), "assertAlmostEqual": ("", "places")}.get(called(call), ())
            given = dict(zip(order, call.args[1:], strict=False)) | {k.arg or "": k.value for k in call.keywords}
            for name, value in given.items():
                match self.resolve(value):
                    case ast.Constant(value=int(amount) | float(amount)) if amount < 1e300:
                        if name in ("rel", "rel_tol", "rtol"):
                            relative = amount
                        elif name in ("abs", "abs_tol", "atol", "delta", "places"):
                            absolute = 10.0**-amount if name == "places" else amount
        return relative, absolute

    def claims(self, node: ast.expr) -> list[Claim]:
        """What must hold for `node` to be true."""
        node = self.resolve(node) if isinstance(self.resolve(node), ast.Compare) else node
        match node:
            case ast.BoolOp(op=ast.And()):
                return [claim for value in node.values for claim in self.claims(value)]
            case ast.BoolOp() if any(isinstance(value, ast.Constant) and value.value for value in node.values):
                return [Claim("true", (TRUE,))]
            case ast.BoolOp():
                return [Claim("either", self.tokens(*node.values))]
            case ast.Tuple(elts=[_, *_]):
                return [Claim("true", (TRUE,))]
            case ast.UnaryOp(op=ast.Not()) if len(inner := self.claims(node.operand)) == 1:
                return [inner[0].negated()]
            case ast.Compare(left=ast.Call(func=ast.Name(id="type"), args=[value]), ops=[ast.Is() | ast.Eq()]):
                return [Claim("isinstance", self.tokens(value), self.tokens(*node.comparators))]
            case ast.Compare():
                sides = [self.tokens(side) for side in (node.left, *node.comparators)]
                return [comparing(_RELATIONS[type(op)], *sides[at : at + 2]) for at, op in enumerate(node.ops)]
            case ast.Call(func=ast.Name(id="isinstance"), args=[value, kind]):
                return [Claim("isinstance", self.tokens(value), self.tokens(kind))]
        return [Claim("true", self.tokens(node))]

    def call_claims(self, call: ast.Call) -> list[Claim]:
        """What a call of one of unittest's, mock's or pytest's own assertions claims. Nothing for any other call."""
        name, args = called(call), call.args
        if name in ("raises", "assertRaises") and len(args) > 1:  # Given a function to call, not a block.
            return [Claim("raises", self.tokens(*args[1:], *call.keywords), self.tokens(args[0]))]
        if _RAISES.fullmatch(name):
            return [Claim("raises", (), self.tokens(*args, *call.keywords))]
        if name == "fail" and ast.unparse(call.func) in ("fail", "self.fail", "pytest.fail"):
            return [Claim("fail")]
        if name.startswith(("assert_called", "assert_awaited", "assert_not_", "assert_any_", "assert_has_")):
            mock = self.tokens(*self._children(call.func))
            return [Claim("equal" if name.endswith("with") else name, mock, self.tokens(*args, *call.keywords))]
        method = name.removeprefix("assert").lower() if re.match("assert[A-Z]", name) and args else ""
        method = "true" if name == "assert_" and args else method
        if method in ("true", "false"):
            return self.claims(args[0] if method == "true" else ast.UnaryOp(ast.Not(), args[0]))
        if method in ("isnone", "isnotnone"):
            return [Claim("equal" if method == "isnone" else "not equal", self.tokens(args[0]), (NONE,))]
        if method == "isinstance":
            return [Claim(method, self.tokens(args[0]), self.tokens(*args[1:2]))]
        if method in _RELATIONS:
            return [comparing(_RELATIONS[method], self.tokens(args[0]), self.tokens(*args[1:2]))]
        return []
