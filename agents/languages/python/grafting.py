"""Give a module's old code the names that a change adds, so that the change's tests can be loaded without its fix."""

import ast
import re
from collections.abc import Iterator

from autodev.agents.languages.python.source import parse

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Scope = _Function | ast.ClassDef | ast.Lambda | ast.comprehension


def with_new_names(old: bytes, new: bytes) -> bytes:
    """The old module with the imports, definitions, constants and methods that only the new one has.

    What the old code already asks for is left out, as are special methods and overrides: to add those is to change it.
    """
    try:
        module, later = parse(old), parse(new)
        before = ast.dump(module)
        _export(module, later, _add_globals(module, later))
        _add_methods(module, later)
        shebang = old.partition(b"\n")[0] + b"\n" if old.startswith(b"#!") else b""
        return old if ast.dump(module) == before else shebang + ast.unparse(module).encode() + b"\n"
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return old


def _bound(node: ast.AST) -> Iterator[str]:
    """The names that a statement binds in its own scope."""
    if isinstance(node, _Function | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, _Scope):
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)


def _needed(node: ast.AST) -> Iterator[str]:
    """The names that a statement looks up as it runs, without those in the bodies of its functions."""
    if isinstance(node, ast.Name):
        yield node.id
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, _Function) and child in node.body):
            yield from _needed(child)


def _undefined(module: ast.Module) -> set[str]:
    nodes = list(ast.walk(module))
    defined = {node.arg for node in nodes if isinstance(node, ast.arg)}
    defined.update(*(_bound(node) for node in nodes if isinstance(node, _Scope | ast.alias | ast.Name)))
    return {node.id for node in nodes if isinstance(node, ast.Name)} - defined


def _guarded(statement: ast.stmt) -> ast.stmt:
    """A statement that may fail, as it does if it needs more of the change than its names."""
    return ast.Try([statement], [ast.ExceptHandler(ast.Name("Exception"), None, [ast.Pass()])], [], [])


def _add_globals(module: ast.Module, later: ast.Module) -> set[str]:
    """Put each new statement where the new module has it, or else after what it needs. Return the new names."""
    taken, added = {*_bound(module), *_undefined(module)}, set[str]()
    places: dict[str, int] = {}  # Before which of the old statements each name is there.
    for place, statement in reversed(list(enumerate(module.body, 1))):
        places |= dict.fromkeys(_bound(statement), place)
    futures = (at for at, each in enumerate(module.body, 1) if getattr(each, "module", "") == "__future__")
    anchor = max(futures, default=int(ast.get_docstring(module) is not None))
    grafts: list[tuple[int, ast.stmt]] = []
    for statement in later.body:
        known = [places[name] for name in _bound(statement) if name in places and name not in added]
        if isinstance(statement, ast.Import | ast.ImportFrom):
            statement.names = [alias for alias in statement.names if taken.isdisjoint(_bound(alias))]
        names = set(_bound(statement))
        if names and taken.isdisjoint(names) and getattr(statement, "module", "") != "__future__":
            place = max([anchor, *(places.get(name, 0) for name in _needed(statement))])
            grafts.append((place, _guarded(statement)))
            places |= dict.fromkeys(names, place)
            added |= names
        anchor = max([anchor, *known])
    for place, statement in sorted(grafts, key=lambda graft: graft[0])[::-1]:
        module.body.insert(place, statement)
    return added


def _add_methods(old: ast.Module | ast.ClassDef, new: ast.Module | ast.ClassDef) -> None:
    """Add methods, and constants such as an enum's members, to the classes that both have."""
    classes = {node.name: node for node in new.body if isinstance(node, ast.ClassDef)}
    for node in old.body:
        if isinstance(node, ast.ClassDef) and (later := classes.get(node.name)):
            _add_methods(node, later)
            attributes = (each for each in ast.walk(node) if isinstance(each, ast.Attribute))
            taken = {each.attr for each in attributes if getattr(each.value, "id", "") in ("self", "cls")}
            taken.update(*map(_bound, node.body))
            node.body += [_guarded(each) for each in later.body if _is_member(each) and taken.isdisjoint(_bound(each))]


def _is_member(statement: ast.stmt) -> bool:
    if isinstance(statement, _Function | ast.ClassDef):
        overrides = re.search(rf"\bsuper\([^()]*\)\.{statement.name}\b", ast.unparse(statement))
        return not (overrides or statement.name.endswith("__"))
    return isinstance(statement, ast.Assign) and "".join(_bound(statement)).isupper()


def _export(module: ast.Module, later: ast.Module, added: set[str]) -> None:
    """Extend `__all__`, through which a package may take the new names from this module."""
    lists = (node for statement in later.body if "__all__" in _bound(statement) for node in ast.walk(statement))
    names = [node.value for node in lists if isinstance(node, ast.Constant) and node.value in added]
    if names and "__all__" not in added:
        module.body += ast.parse(f"__all__ = [*__all__, *filter(globals().__contains__, {names})]").body
