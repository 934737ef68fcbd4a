"""Commands: (person, subject, arguments) in, a reply out. Where they are typed only parses and renders."""

import difflib
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from markdown_it import MarkdownIt
from markdown_it.token import Token

from autodev.app.tasks.task import Subject

if TYPE_CHECKING:
    from autodev.app.context import Context
    from autodev.app.github.models import Issue
    from autodev.app.service import Service

_COMMAND = re.compile(r"[\s\ufeff]*/autodev(?:$|\s+)([^\s]*)\s*(.*)", re.IGNORECASE | re.DOTALL)
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code|q|kbd|samp|tt)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Call:
    service: "Service"
    person: str
    subject: Subject
    arguments: str
    # Names the comment or click, so that handling it again has no second effect.
    cause: str
    # The issue or pull request as the person saw it.
    issue: "Issue"
    private: bool

    @classmethod
    def of(cls, ctx: "Context", cause: str, issue: "Issue", arguments: str = "") -> "Call":
        assert ctx.sender
        return cls(
            ctx.service, ctx.sender, Subject.issue(ctx.repo.ref, issue.number), arguments, cause, issue, ctx.private
        )


CommandFunction = Callable[[Call], Awaitable[str | None]]


@dataclass(frozen=True)
class Command:
    usage: str
    help: str
    writers_only: bool
    run: CommandFunction

    @property
    def name(self) -> str:
        return self.usage.split()[0]


def parse_command(comment: str) -> tuple[str, str] | None:
    """The first command that starts a line of plain text, and all the text after its name."""
    lines = re.split(r"\r\n?|\n", comment.removeprefix("\ufeff"))
    quoting = 0
    for token in MarkdownIt().parse("\n".join(lines)):
        if token.type == "html_block":
            quoting = _nest(quoting, token)
        elif token.type == "inline" and token.map:
            starts, quoting = _plain_line_starts(token, quoting)
            # Level 1 is the text of a paragraph that is in no quote or list.
            for start in starts if token.level == 1 else []:
                for number in range(*token.map):
                    if lines[number].strip().startswith(start) and (match := _COMMAND.match(lines[number])):
                        arguments = "\n".join([match[2], *lines[number + 1 :]]).strip()
                        return match[1].lower().rstrip(".,:!") or "help", arguments
    return None


def _nest(depth: int, html: Token) -> int:
    for closing in _QUOTING_TAG.findall(html.content):
        depth = max(depth - 1, 0) if closing else depth + 1
    return depth


def _plain_line_starts(paragraph: Token, quoting: int) -> tuple[list[str], int]:
    """The commands that begin a line outside any code span or HTML quote."""
    starts, at_start = [], True
    for child in paragraph.children or []:
        if child.type == "html_inline":
            quoting = _nest(quoting, child)
        elif child.type == "text" and at_start and not quoting and _COMMAND.match(child.content):
            starts.append(" ".join(child.content.split(" ")[:2]).strip())
        at_start = child.type in ("softbreak", "hardbreak")
    return starts[:1], quoting


def nearest(word: str, known: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word, list(known), n=1)), None)
