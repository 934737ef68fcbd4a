"""Convert GitHub's Markdown to runs of styled text, which a chat service or a tracker then writes in its own format."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

# `code` is a block of code.
Style = Literal["plain", "bold", "inline_code", "code"]


class Span(NamedTuple):
    text: str
    style: Style = "plain"
    url: str = ""


class Block(NamedTuple):
    """A paragraph, an item of a list, a row of a table, or a block of code, which has one span."""

    spans: tuple[Span, ...]
    # It belongs right under the block before, with no empty line.
    tight: bool = False

    @property
    def is_code(self) -> bool:
        return self.spans[0].style == "code"


def blocks_of(markdown: str) -> list[Block]:
    """Headings become bold, images are dropped, and of HTML only the text is kept. No block or span is empty."""
    blocks = _blocks(MarkdownIt().enable("table").parse(markdown))
    return [Block(spans, tight) for found, tight in blocks if (spans := tuple(span for span in found if span.text))]


def is_link(url: str) -> bool:
    """Whether the address can stand in a Markdown link as it is."""
    return bool(re.fullmatch(r"https?://[^\s<>()\\\[\]`]{1,500}", url))


def _blocks(tokens: Sequence[Token]) -> Iterator[tuple[list[Span], bool]]:
    bullet: list[Span] = []
    row: list[Span] | None = None
    for position, token in enumerate(tokens):
        if token.type == "list_item_open":
            bullet = [Span(f"{token.info}. " if token.info else "- ")]
        elif token.type in ("fence", "code_block") and token.content.strip():
            yield [Span(token.content.rstrip("\n"), "code")], True
        elif token.type == "html_block":
            text = html.unescape(re.sub(r"(?s)<!--.*?(-->|\Z)|<[^<>]*>", "", token.content))
            yield [Span(text.strip(), "bold" if "<summary" in token.content else "plain")], False
        elif token.type == "tr_open":
            row = []
        elif token.type == "tr_close":
            yield row or [], tokens[position - 1].type == "td_close"
            row = None
        elif token.type == "inline" and token.content:
            spans = list(_spans(token.children or [], heading=tokens[position - 1].type == "heading_open"))
            if row is None:
                yield [*bullet, *spans], bool(bullet)
            else:
                row += [Span(" · "), *spans] if row else spans
            bullet = []


def _spans(tokens: Sequence[Token], *, heading: bool) -> Iterator[Span]:
    bold, code, url = False, False, ""
    for token in tokens:
        if token.type in ("strong_open", "strong_close"):
            bold = token.nesting > 0
        elif token.type in ("link_open", "link_close"):
            url = target if is_link(target := str(token.attrs.get("href", ""))) else ""
        elif token.type in ("softbreak", "hardbreak") or (token.type, token.content[:3]) == ("html_inline", "<br"):
            yield Span("\n")
        elif token.type == "html_inline" and token.content in ("<code>", "</code>"):
            code = token.content == "<code>"
        elif token.type == "code_inline" or (token.type == "text" and code):
            yield Span(token.content, "inline_code", url)
        elif token.type == "text":
            yield Span(token.content, "bold" if bold or heading else "plain", url)
