"""Read assertions in the styles that JUnit, minitest, PHPUnit, xUnit and their kin share.

Classic: `assertEquals(1, x)`, `refute_nil x`, `Assert.Equal(1, x)`. Fluent: `assertThat(x).isEqualTo(1)`,
`x.Should().Be(1)`, `_(x).must_equal 1`. With a matcher: `expect(x).to eq 1`, `Assert.That(x, Is.EqualTo(1))`.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from autodev.agents.languages.base.outline import NONE, Claim, comparing, helper_claim
from autodev.agents.languages.base.syntax import Scope, field, parts, text

if TYPE_CHECKING:
    from tree_sitter import Node

_MEMBERS = ("member_access_expression",)
_TAKES_SUBJECT = r"assertThat\w*|assertWithMessage|That|that|expect|_|value"
_TAKES_MATCHER = ("to", "not_to", "to_not", "should", "should_not")
_REMARKS = ("as", "describedAs", "withFailMessage", "that", "And", "Which", "not", "Not", "Is", "Does", "Has")
_MOCK_CHECKS = ("expects", "shouldReceive", "Verify", "Received", "andExpect")
_CLASSIC = re.compile(r"(assert|refute)\w*|expect(?=Exception)\w*")
_FILLER = re.compile(r"(?:assert|expect|must|should|to|is|are|be|does|have|has|an?(?=instance|kind)|(not|refute|wont))")
# By a name in lower case, without its fillers.
_RELATIONS = {
    "equal": r"|equals?(to|withdelta)?|eql?|(array|iterable|strict)equals?|same(as)?|equivalent(to)?|indelta|closeto",
    "true": "true|truthy|ok",
    "not true": "false|falsey|falsy",
    "none": "null|nil|nullvalue",
    "raises": r"(throws?|raises?)(error|exception|exactly|async|any|withmessage)?|exception|thrownby",
    "isinstance": "instanceof|kindof|type|oftype|a|an",
    ">": "greater(than)?",
    "<": "less(than)?",
    ">=": "greater(than)?orequal(to)?",
    "<=": "less(than)?orequal(to)?",
}


class Link(NamedTuple):
    """One name in a chain such as `expect(a).to eq b`, with what it is called with."""

    name: str
    arguments: Sequence[Node] = ()
    receiver: Node | None = None
    block: Node | None = None

    @property
    def given(self) -> list[Node]:
        return [*self.arguments, *filter(None, [self.block])]


def chain(node: Node | None, calls: Collection[str]) -> list[Link]:
    """The links of a chain, first to last. What it starts from is one too, unless that is the test case itself."""
    links = []
    while node and node.type in (*calls, *_MEMBERS):
        function = field(node, "function") or node
        receiver = field(function, "object", "receiver", "scope", "expression")
        name = text(field(function, "name", "method") or (function if function != node else None))
        given = parts(field(node, "arguments"))
        arguments = [parts(each)[-1] if each.type == "argument" and parts(each) else each for each in given]
        links.append(Link(name.partition("<")[0], arguments, receiver, field(node, "block")))
        node = receiver
    if node and not re.fullmatch(r"\$?this|self|static", text(node)):
        links.append(Link(text(node)))
    return links[::-1]


def claims(helpers: Collection[str], node: Node, scope: Scope) -> list[Claim]:
    """What a node asserts. `helpers` names the file's own functions that assert."""
    if node.type == "assert_statement":
        return scope.claims(parts(node)[0])
    if node.type == "binary" and re.search(r"\.should(_not)?$", text(left := field(node, "left"))) and left:
        claim = _match(text(field(node, "operator")), parts(left)[:1], parts(node)[1:], scope)
        return [claim.negated() if text(left).endswith("not") else claim]
    links = chain(node, scope.grammar.calls) if node.type in scope.grammar.calls else []
    if not links:
        return []
    first, last = links[0], links[-1]
    if fluent := _fluent(links, scope):
        return fluent
    if len(links) == 1 and first.name in helpers:
        return [helper_claim(first.name, scope.tokens(*first.arguments))]
    is_qualified = len(links) > 1 and re.search(r"Assert(ions)?$", links[-2].name)
    if len(links) == 1 or is_qualified:
        if last.name.lower() in ("fail", "flunk"):
            return [Claim("fail")]
        if is_qualified or _CLASSIC.fullmatch(last.name):
            return _classic(last, node, scope)
    is_mock = first.name.startswith("verify") or any(link.name in _MOCK_CHECKS for link in links)
    return [helper_claim(first.name, scope.tokens(node))] if is_mock and last.receiver else []


def _fluent(links: list[Link], scope: Scope) -> list[Claim]:
    for at, link in reversed(list(enumerate(links))):
        rest = links[at + 1 :]
        if re.fullmatch(_TAKES_SUBJECT, link.name) and link.given and rest and (at == 0 or link.name != "value"):
            return _matches(link.given[:1], rest, scope)
        if link.name == "is_expected" or (link.name == "Should" and link.receiver):
            return _matches(list(filter(None, [link.receiver])), rest, scope)
    last = links[-1]
    is_on_subject = re.match(r"(must|wont)_|Should[A-Z]|should(_not)?$", last.name)
    return _matches(list(filter(None, [last.receiver])), [last], scope) if is_on_subject else []


def _matches(subject: list[Node], links: list[Link], scope: Scope) -> list[Claim]:
    found, is_negated = [], False
    for link in links:
        if link.name in _TAKES_MATCHER and link.arguments:
            inner = _matcher(subject, link.arguments[0], scope)
            found += [claim.negated() if "not" in link.name else claim for claim in inner]
        elif link.name not in _REMARKS:
            claim = _match(link.name, subject, link.arguments, scope)
            found.append(claim.negated() if is_negated else claim)
        is_negated = link.name.lower() == "not"
    return found


def _matcher(subject: list[Node], matcher: Node, scope: Scope) -> list[Claim]:
    if matcher.type == "binary":  # `be > 3`
        return [_match(text(field(matcher, "operator")), subject, parts(matcher)[1:], scope)]
    links = chain(matcher, scope.grammar.calls)
    if [link.name for link in links] == ["be_within", "of"]:
        return [_within(_match("equal", subject, links[1].arguments, scope), links[0].arguments)]
    return _matches(subject, [link._replace(arguments=link.given) for link in links], scope)


def _classic(call: Link, node: Node, scope: Scope) -> list[Claim]:
    arguments = list(call.arguments)
    relation, is_negated = _relation(call.name)
    if re.fullmatch("assert|refute|assert_not", call.name) or (call.name == "That" and len(arguments) == 1):
        relation = "true"
    elif call.name in ("assertThat", "That") and len(arguments) > 1:
        at = len(arguments) > 2 and arguments[0].type in scope.grammar.strings
        return _matcher([arguments[at]], arguments[at + 1], scope)
    is_text = [argument.type in scope.grammar.strings for argument in arguments]
    needed = 1 if relation in ("true", "not true", "none") else 2
    if node.type == "method_invocation" and len(arguments) > needed and is_text[0] and not is_text[-1]:
        del arguments[0]  # JUnit 4 takes a message first.
    if relation == "raises":
        actions = [each for each in call.given if each.type in scope.grammar.functions]
        types = re.findall(r"<([\w.]+)>", text(field(node, "function")))
        expected = (*types, *scope.tokens(*(each for each in arguments if each not in actions)))
        found = [Claim("raises", scope.tokens(*actions), expected)]
    elif not arguments:
        return []
    elif relation in ("true", "not true"):
        return scope.claims(arguments[0], (relation == "true") != is_negated)
    elif needed == 1 or len(arguments) == 1:
        return [_match(call.name, arguments[:1], [], scope)]
    elif relation == "equal":
        return [_within(_match(call.name, arguments[1:2], arguments[:1], scope), arguments[2:])]
    else:
        return [_match(call.name, arguments[1:], arguments[:1], scope)]
    return [claim.negated() if is_negated else claim for claim in found]


def _match(name: str, subject: Sequence[Node], arguments: Sequence[Node], scope: Scope) -> Claim:
    relation, is_negated = _relation(name)
    actual, expected = scope.tokens(*subject), scope.tokens(*arguments)
    if relation in ("true", "not true", "raises"):
        claim = Claim(relation, actual, expected if relation == "raises" else ())
    elif relation == "none":
        claim = Claim("equal", actual, (NONE,))
    elif relation == "equal" and not arguments:  # RSpec's bare `be`.
        claim = Claim("true", actual)
    else:
        claim = comparing(relation, actual, expected) if relation == "equal" else Claim(relation, actual, expected)
    return claim.negated() if is_negated else claim


def _relation(name: str) -> tuple[str, bool]:
    """What a name such as `assertNotNull` or `be_nil` says, and whether it is denied."""
    word, is_negated = name.replace("_", "").lower().replace("==", "equal"), False
    while (filler := _FILLER.match(word)) and not word.startswith("between"):
        word, is_negated = word[filler.end() :], is_negated != bool(filler[1])
    known = (relation for relation, pattern in _RELATIONS.items() if re.fullmatch(pattern, word))
    return next(known, word), is_negated


def _within(claim: Claim, tolerance: Sequence[Node]) -> Claim:
    number = re.fullmatch(r"(\d*\.\d+(?:e-?\d+)?|\d+e-\d+)[dfm]?", text(tolerance[0])) if tolerance else None
    return claim._replace(slack=(claim.slack[0], float(number[1]))) if number else claim
