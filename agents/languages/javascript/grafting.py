"""Add a module's new names to its old code, so that a test which imports them loads and meets the old behaviour."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from autodev.agents.languages.base.syntax import field, parts, text, walk
from autodev.agents.languages.javascript.outline import parse

_FUNCTIONS = ("arrow_function", "function_expression", "generator_function", "class")
_CALLED_BY_THE_LANGUAGE = re.compile(r"constructor|toString|toJSON|valueOf|then|\[.*")
_BOUND = ("identifier", "shorthand_property_identifier_pattern")


class _Definition(NamedTuple):
    name: str  # `a` in the module's scope, `export a` or `exports.a` outside it, or `A.prototype.b`.
    code: str  # A statement that defines it.

    @property
    def is_local(self) -> bool:
        return not re.search("[ .]", self.name)


def with_new_names(old: bytes, new: bytes) -> bytes:
    """The old file with the exports and methods that only the new one has, and with what those need."""
    before, after = _parse(old), _parse(new)
    if not before or not after:
        return old
    known = {each.name for node in parts(before) for each in _definitions(node)}
    fresh = [each for node in parts(after) for each in _definitions(node) if each.name not in known]
    members = sorted(_new_members(before, after), key=lambda member: -member[0])

    # A type checker may refuse what is unused.
    wanted = {each.code for each in fresh if not each.is_local}
    while True:
        words = set(re.findall(r"[\w$]+", " ".join([*wanted, *(code for _, code in members)])))
        if not (needed := {each.code for each in fresh if each.name in words} - wanted):
            break
        wanted |= needed

    for at, code in members:
        old = old[:at] + f"\n{code}\n".encode() + old[at:]
    added = dict.fromkeys(each.code for each in fresh if each.code in wanted)
    return old + "".join(f"\n{code}\n" for code in added).encode()


def _parse(source: bytes) -> Node | None:
    return next((root for kind in ("ts", "tsx", "js") if not (root := parse(kind, source)).has_error), None)


def _definitions(node: Node) -> Iterator[_Definition]:
    if node.type == "import_statement":
        yield from _imports(node)
    elif node.type == "export_statement":
        yield from _exports(node)
    elif node.type in ("lexical_declaration", "variable_declaration"):
        for variable in parts(node):
            yield from _variables(text(node.child(0)), variable)
    elif node.type == "expression_statement" and parts(node)[0].type == "assignment_expression":
        yield from _assignments(parts(node)[0])
    elif name := field(node, "name"):
        yield _Definition(text(name), text(node))


def _imports(node: Node) -> Iterator[_Definition]:
    keyword = "import type" if text(node.child(1)) == "type" else "import"
    source = node.child_by_field_name("source")
    origin = text(node)[text(node).rfind(text(source)) :]
    for clause in parts(parts(node)[0]) if source and parts(node)[0].type == "import_clause" else ():
        for each in parts(clause) if clause.type == "named_imports" else [clause]:
            binding = text(each) if each == clause else f"{{ {text(each)} }}"
            yield _Definition(text(each).split()[-1], f"{keyword} {binding} from {origin}")


def _exports(node: Node) -> Iterator[_Definition]:
    declared = [each for inner in node.children_by_field_name("declaration") for each in _definitions(inner)]
    clause = next((part for part in parts(node) if part.type == "export_clause"), None)
    yield from declared
    if any(child.type == "default" for child in node.children):
        yield _Definition("export default", f"export default {declared[0].name};" if declared else text(node))
    elif clause:
        for each in parts(clause):
            yield _Definition(
                f"export {text(each).split()[-1]}", text(node).replace(text(clause), f"{{ {text(each)} }}")
            )
    elif declared:
        is_type = re.match(r"export (type|interface) ", text(node))
        for name, _ in declared:
            yield _Definition(f"export {name}", f"export {'type ' if is_type else ''}{{ {name} }};")
    elif source := node.child_by_field_name("source"):
        yield _Definition(f"export * {text(source)[1:-1]}", text(node))


def _variables(keyword: str, variable: Node) -> Iterator[_Definition]:
    target = field(variable, "name") or variable
    for each in parts(target) if target.type == "object_pattern" else [target]:
        code = text(variable) if each == target else f"{{ {text(each)} }} = {text(field(variable, 'value'))}"
        names = (inner for inner in walk(field(each, "left") or each) if inner.type in _BOUND)
        yield from (_Definition(text(name), f"{keyword} {code};") for name in names)


def _assignments(node: Node) -> Iterator[_Definition]:
    """CommonJS exports, and methods. Any other value that is set on an object is behaviour, not a name."""
    target, value = text(field(node, "left")).removeprefix("module."), field(node, "right") or node
    if target == "exports":
        for each in parts(value) if value.type == "object" else ():
            key = text(field(each, "key", "name") or each)
            if re.fullmatch(r"[\w$]+", key):
                given = f"({{ {text(each)} }}).{key}" if field(each, "name") else text(field(each, "value") or each)
                yield _Definition(f"exports.{key}", f"module.exports.{key} = {given};")
    elif re.fullmatch(r"exports\.[\w$]+", target):
        yield _Definition(target, f"module.{target} = {text(value)};")
    elif "." in target and value.type in _FUNCTIONS:
        yield _Definition(target, f"{text(node)};")


def _new_members(before: Node, after: Node) -> Iterator[tuple[int, str]]:
    """For each class that both have, where its old body ends, and the members to add there."""
    bodies = _classes(before)
    for name, body in _classes(after).items():
        if name in bodies:
            known = {_member_name(member) for member in parts(bodies[name])}
            known.update(re.findall(r"\bthis\.([\w$]+)", text(bodies[name])))  # To add it is to mend the old code.
            if added := [text(each) for each in parts(body) if _member_name(each) not in known and _is_name(each)]:
                yield bodies[name].end_byte - 1, ";" + ";\n".join(added)


def _classes(root: Node) -> dict[str, Node]:
    return {text(field(node.parent, "name")): node for node in walk(root) if node.type == "class_body" and node.parent}


def _member_name(member: Node) -> str:
    return text(field(member, "name", "property"))


def _is_name(member: Node) -> bool:
    """A special method, an override or a public field's first value changes what the old code does."""
    name, value = _member_name(member), field(member, "value")
    if not name or _CALLED_BY_THE_LANGUAGE.fullmatch(name) or f"super.{name}" in text(member):
        return False
    return not value or value.type in _FUNCTIONS or text(member).startswith(("#", "static ", "private "))
