"""Read a noxfile's sessions as plain commands. The file is parsed, never run, so what it computes stays unknown."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from autodev.agents.languages.base.folder import Folder
from autodev.agents.languages.python.steps import LONGEST, UNKNOWN, Environment, Step, options

# A value is a list of words, in which a string is one word, or a dictionary of strings.
Value = list[str] | dict[str, str]
Names = dict[str, Value]

_FILE = "noxfile.py"
_MOST_WORDS, _MOST_CALLS = 100, 50
_USUAL_NAMES = r"(?:run_|unit_?|py)?tests?|unit"


async def environments(folder: Folder, call: Step) -> list[Environment]:
    """What a call of nox may run: the sessions that it names, then those that are named as tests."""
    given = options(call.words[1:], ("-s", "-e", "--session", "--sessions"))
    asked = [value for option, value in given if option in ("-s", "-e", "--session", "--sessions")]
    named = [re.split(r"-\d|-pypy|\(", name)[0].replace("-", "_") for name in asked]
    try:
        module = ast.parse(await folder.text(_FILE))
        functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
        usual = [name for name in functions if re.fullmatch(_USUAL_NAMES, name)]
        at = call._replace(source=folder.path(_FILE), folder=folder.name)
        chosen = [functions[name] for name in dict.fromkeys([*named[:5], *usual]) if name in functions]
        return [_Session(functions, at).read(module, function) for function in chosen]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


@dataclass
class _Session:
    functions: dict[str, ast.FunctionDef]
    at: Step
    steps: list[Step] = field(default_factory=list)
    constants: Names = field(default_factory=dict)
    calls: int = 0

    def read(self, module: ast.Module, function: ast.FunctionDef) -> Environment:
        self._follow([node for node in module.body if isinstance(node, ast.Assign | ast.AnnAssign)], self.constants)
        self._follow(function.body, dict(self.constants))
        keywords = [each for node in function.decorator_list if isinstance(node, ast.Call) for each in node.keywords]
        pythons = [word for each in keywords if each.arg == "python" for word in _value(each.value, self.constants)]
        return Environment(self.steps, () if UNKNOWN in pythons else pythons)

    def _follow(self, body: Sequence[ast.stmt], names: Names) -> None:
        """Go through statements in order. Of an `if`, what stands in `else` comes first, as the ordinary case."""
        for statement in body:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    names[name] = _value(value, names)
                case ast.Assign([ast.Subscript(ast.Attribute(attr="env"), ast.Constant(str(name)))], value):
                    self.at = self.at.having({name: "".join(_value(value, names))})
                case ast.Expr(ast.Call() as call) | ast.Return(ast.Call() as call):
                    self._call(call, names)
                case ast.If(_, then, otherwise):
                    self._follow(otherwise or then, names)
                case ast.With(body=inner) | ast.Try(body=inner):
                    self._follow(inner, names)

    def _call(self, call: ast.Call, names: Names) -> None:
        words = _words(call.args, names)
        keywords = {each.arg or "": _value(each.value, names) for each in call.keywords}
        match call.func:
            case ast.Attribute(attr="install"):
                self.steps.append(self.at.running("pip", "install", *words))
            case ast.Attribute(attr="run" | "run_always" | "run_install"):
                variables = keywords.get("env")
                self.steps.append(self.at.having(variables if isinstance(variables, dict) else {}).running(*words))
            case ast.Attribute(attr="chdir" | "cd") if len(words) == 1 and UNKNOWN not in words[0]:
                self.at = self.at._replace(folder=self.at.path(words[0]))
            case ast.Name(name) if name in self.functions and self.calls < _MOST_CALLS:
                self.calls += 1
                parameters = self.functions[name].args
                order = [parameter.arg for parameter in parameters.args]
                defaults = zip(reversed(order), reversed(parameters.defaults), strict=False)
                pairs = (*defaults, *zip(order, call.args, strict=False))
                bound = {parameter: _value(node, names) for parameter, node in pairs}
                self._follow(self.functions[name].body, self.constants | bound | keywords)


def _words(nodes: Sequence[ast.expr], names: Names) -> list[str]:
    return [word[:LONGEST] for node in nodes[:_MOST_WORDS] for word in _value(node, names)][:_MOST_WORDS]


def _value(node: ast.expr, names: Names) -> Value:
    match node:
        case ast.Constant(str(text)):
            return [text]
        case ast.Name(name) if name in names:
            return names[name]
        case ast.Attribute(attr="posargs"):
            return []
        case ast.List(items) | ast.Tuple(items):
            return _words(items, names)
        case ast.Starred(inner) | ast.FormattedValue(inner) | ast.IfExp(orelse=inner):
            return _value(inner, names)
        case ast.BoolOp(ast.Or(), choices):
            return next(filter(None, (_value(choice, names) for choice in choices)), [])
        case ast.JoinedStr(parts):
            return ["".join(_words(parts, names))[:LONGEST]]
        case ast.Dict(keys, values):
            return dict(_pairs(keys, values, names))
        case ast.Call(ast.Attribute(attr="dependency_groups"), [_, *groups]):
            return [f"--group={group}" for group in _words(groups, names)]
    return [UNKNOWN]


def _pairs(keys: Sequence[ast.expr | None], values: Sequence[ast.expr], names: Names) -> Iterator[tuple[str, str]]:
    for key, value in zip(keys, values, strict=True):
        if isinstance(key, ast.Constant) and isinstance(key.value, str):
            yield key.value, "".join(_value(value, names))[:LONGEST]
