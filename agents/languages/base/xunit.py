"""Outline tests that are methods of a class, or blocks with a title. A `Dialect` says how a language writes them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from autodev.agents.languages.base import assertions, syntax
from autodev.agents.languages.base.outline import LITERAL, Assertion, Claim, SkipKind, Unit
from autodev.agents.languages.base.syntax import Grammar, Scope, field, line, parts, text, walk

if TYPE_CHECKING:
    from tree_sitter import Node

_CONDITIONAL = re.compile("^(if|unless)(_|$)|catch|rescue|switch|^case$")
_NEVER = "(?!)"


class Dialect(NamedTuple):
    """Patterns see a *heading*: all that stands before the body, annotations included, on one line."""

    grammar: Grammar
    classes: Collection[str]
    methods: Collection[str]
    test: str  # For the heading of the class, a line break, and that of the method.
    skip_marks: Mapping[str, SkipKind]  # For the heading of a test, or of what holds it.
    skip_calls: Mapping[str, SkipKind]  # For a call's names, joined by dots.
    is_row: Callable[[Node], bool]  # Whether a node is one case in a table.
    raises_mark: str = _NEVER  # For a heading that expects an exception, which is the first group.
    has_docblocks: bool = False  # The comment above belongs to the heading.
    group_calls: str = _NEVER  # For the names of calls that take a title and a block.
    test_calls: str = _NEVER
    focus_marks: str = _NEVER
    separator: str = "::"


class _Group(NamedTuple):
    names: tuple[str, ...] = ()
    heading: str = ""
    skips: tuple[tuple[int, SkipKind], ...] = ()
    focus: int | None = None


def outline(dialect: Dialect, path: str, root: Node) -> list[Unit]:
    """The tests, helpers and constants of a parsed file."""
    grammar = dialect.grammar
    methods = [node for node in walk(root) if node.type in dialect.methods]
    claims_of = partial(assertions.claims, {text(field(method, "name")) for method in methods if _asserts(method)})
    constants = Scope(grammar).with_variables(_outside_functions(root, grammar))

    def unit(node: Node, body: Node, group: _Group, is_test: bool) -> Unit:
        scope, inside = constants.with_variables(walk(body)), list(walk(node))
        name = dialect.separator.join(group.names)
        found = Unit(path, line(node), name, group.names[-1], is_test, focus=group.focus, lines=syntax.span(node))
        found.checks = syntax.find_checks(body, scope, claims_of, lambda _node, _scope: [])
        found.checks += syntax.as_rows(list(filter(dialect.is_row, inside)), scope)
        if raises := re.search(dialect.raises_mark, group.heading):
            found.checks.append(Assertion(Claim("raises", (), (raises[1],)), line(node), raises[0]))
        found.skips = [*group.skips, *(skip for inner in inside for skip in _skips(dialect, inner, body))]
        found.words = scope.words(body) | set(re.findall(r"\w+", group.heading))  # A heading may name a table.
        return found

    def visit(node: Node, outer: _Group) -> Iterator[Unit]:
        name, body = text(field(node, "name")).rpartition("::")[2], field(node, "body")
        if node.type in dialect.methods and body:
            group = _enter(dialect, outer, node, name, _heading(dialect, node, body))
            yield unit(node, body, group, bool(re.search(dialect.test, f"{outer.heading}\n{group.heading}")))
            return
        if node.type in dialect.classes and body:
            outer = _enter(dialect, outer, node, name, _heading(dialect, node, body))
        elif titled := _titled(dialect, node):
            link, body = titled
            title = "".join(Scope(grammar).tokens(*link.arguments[:1])).replace(LITERAL, "")
            heading = " ".join(text(node).replace(text(body), "").replace(title, "", 1).split())
            outer = _enter(dialect, outer, node, title, heading)
            if re.fullmatch(dialect.test_calls, link.name):
                yield unit(node, body, outer, True)
                return
            node = body
        for child in parts(node):
            yield from visit(child, outer)

    return [*constants.constants(path), *visit(root, _Group())]


def _asserts(method: Node) -> bool:
    """Whether it is there to check. One that returns a value is set-up or a table."""
    body = field(method, "body")
    returns = any(re.match(r"(return|yield) ", text(statement)) for statement in parts(body))
    return not returns and bool(re.search(r"(?i)\b(assert|refute|expect)", text(body)))


def _heading(dialect: Dialect, node: Node, body: Node) -> str:
    before = [child for child in node.children if child.end_byte <= body.start_byte]
    pieces = [inner for child in before for inner in (child.children if child.type == "modifiers" else [child])]
    above = text(node.prev_sibling) if dialect.has_docblocks else ""
    words = [above if above.startswith("/**") else "", *(text(each) for each in pieces if "comment" not in each.type)]
    return " ".join(" ".join(words).split())


def _enter(dialect: Dialect, outer: _Group, node: Node, name: str, heading: str) -> _Group:
    skips = [(line(node), kind) for mark, kind in dialect.skip_marks.items() if re.search(mark, heading)]
    focus = line(node) if re.search(dialect.focus_marks, heading) else outer.focus
    return _Group((*outer.names, name), heading, (*outer.skips, *skips[:1]), focus)


def _titled(dialect: Dialect, node: Node) -> tuple[assertions.Link, Node] | None:
    """The call that declares a group or a test, and its block."""
    links = assertions.chain(node, dialect.grammar.calls) if node.type in dialect.grammar.calls else []
    for link in links[: 2 if links and links[0].name == "RSpec" else 1]:
        blocks = [each for each in link.given if each.type in dialect.grammar.functions]
        if blocks and re.fullmatch(f"{dialect.group_calls}|{dialect.test_calls}", link.name):
            return link, field(blocks[-1], "body") or blocks[-1]
    return None


def _skips(dialect: Dialect, node: Node, body: Node) -> Iterator[tuple[int, SkipKind]]:
    # Ruby calls a method by its bare name.
    is_bare = node.type == "identifier" and node.parent and re.search("body|then|else|_modifier", node.parent.type)
    if not is_bare and node.type not in dialect.grammar.calls:
        return
    called = ".".join(link.name for link in assertions.chain(node, dialect.grammar.calls))
    for kind in (kind for pattern, kind in dialect.skip_calls.items() if re.fullmatch(pattern, called)):
        outer = node.parent
        while outer and outer != body and not _CONDITIONAL.search(outer.type):
            outer = outer.parent
        yield line(node), "skipped under a condition" if outer and outer != body else kind


def _outside_functions(node: Node, grammar: Grammar) -> Iterator[Node]:
    if node.type not in grammar.functions:
        yield node
        yield from (inner for child in parts(node) for inner in _outside_functions(child, grammar))
