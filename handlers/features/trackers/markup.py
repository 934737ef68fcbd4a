"""AutoDev's GitHub Markdown as plain runs of text and code, which each tracker then writes in its own format."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt
from markdown_it.token import Token

# Jira takes 32,767 characters of JSON. A span's text is counted as JSON, with this much for what surrounds it.
MAX_SIZE, SPAN_SIZE = 30_000, 130
CUT = "This is too long for a comment, and is cut short. Read the whole of it on the dashboard before you approve it."


@dataclass(frozen=True)
class Span:
    text: str
    code: bool = False
    strong: bool = False
    link: str | None = None


@dataclass(frozen=True)
class Block:
    spans: tuple[Span, ...]
    # A block of code has one span.
    fenced: bool = False


def blocks_of(markdown: str) -> list[Block]:
    """Each item of a list or row of a table becomes a paragraph, and HTML is dropped. No span is empty."""
    blocks: list[Block] = []
    room = MAX_SIZE
    for block in _blocks(MarkdownIt().enable("table").parse(markdown)):
        kept = []
        for span in block.spans:
            text = _within(span.text, room - SPAN_SIZE)
            kept += [replace(span, text=text)] if text else []
            room -= len(json.dumps(text)) + len(span.link or "") + SPAN_SIZE
            if text != span.text:
                return [
                    *blocks,
                    *([Block(tuple(kept), block.fenced)] if kept else []),
                    Block((Span(CUT, strong=True),)),
                ]
        blocks += [block] if kept else []
    return blocks


def _within(text: str, room: int) -> str:
    while text and (size := len(json.dumps(text))) > room:
        text = text[: max(len(text) * room // size - 1, 0)]
    return text


def _blocks(tokens: Sequence[Token]) -> Iterator[Block]:
    bullet: tuple[Span, ...] = ()
    row: list[Span] | None = None
    for token in tokens:
        if token.type == "list_item_open":
            bullet = (Span(f"{token.info}. " if token.info else "• "),)
        elif token.type in ("fence", "code_block") and token.content.strip():
            yield Block((Span(token.content.rstrip("\n")),), fenced=True)
        elif token.type in ("tr_open", "tr_close"):
            yield Block(tuple(row or ()))
            row = [] if token.nesting > 0 else None
        elif token.type == "inline" and (spans := [span for span in _spans(token.children or []) if span.text]):
            if row is None:
                yield Block((*bullet, *spans))
            else:
                row += [Span(": "), *spans] if row else spans
            bullet = ()


def _spans(tokens: Sequence[Token]) -> Iterator[Span]:
    strong, link = False, None
    for token in tokens:
        if token.type in ("strong_open", "strong_close"):
            strong = token.nesting > 0
        elif token.type in ("link_open", "link_close"):
            link = target if is_link(target := str(token.attrs.get("href", ""))) else None
        elif token.type in ("softbreak", "hardbreak"):
            yield Span("\n")
        elif token.type == "code_inline":
            yield Span(token.content, code=True)
        elif token.type == "text":
            yield Span(token.content, strong=strong, link=link)


def is_link(url: str) -> bool:
    """Whether it can stand in a Markdown link as it is."""
    return bool(re.fullmatch(r"https?://[^\s<>()\\\[\]`]{1,500}", url))
