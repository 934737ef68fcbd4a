"""What a reader of an issue or comment can see. Instructions hidden from the reader must not reach a model."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from html.parser import HTMLParser
from itertools import groupby
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from autodev.app.github.invisible import strip_invisible

# GitHub draws these as pictures, which need not show all that their source says.
_DRAWN = ("mermaid", "math", "geojson", "topojson", "stl")
# What stands in their place, and in an image's.
DRAWING = re.compile(rf"\[a (?:{'|'.join(_DRAWN)}) picture\]", re.IGNORECASE)
IMAGE = "[image]"

_FOOTNOTE = re.compile(r"^ {0,3}\[\^([^\]\s]{1,100})\]:.*(?:\n.*\S.*|\n\s*\n {4}.*)*+", re.MULTILINE)
# An opening that is never closed matches too, so that no text is scanned twice.
_FORMULA = re.compile(
    r"(\$\$(?:\\\$|[^$])++\$\$|(?<![A-Za-z0-9])\$(?=\S)(?:\\\$|[^$\n]|\n(?!\n))++(?:(?<=\S)\$(?![A-Za-z0-9]))?)"
)
_PHANTOM = re.compile(r"\\[hv]?phantom\s*\{[^$]*")
# Stands for a dollar sign in code, which opens no formula.
_DOLLAR = "\x01"
_ALWAYS_VISIBLE = {"text", "softbreak", "hardbreak", "code_inline", "em", "strong", "s"}
_FOLDING = ("details", "rp")
# Inside one of these, a browser ignores the end tag of an element that began outside it.
_SCOPES = ("table", "object", "marquee", "applet", "template", "select", "svg", "math", "noscript")


class Passage(NamedTuple):
    text: str
    # It is on the page, but a reader sees it only by opening a section or a formula's source.
    folded: bool


class _Reader(HTMLParser):
    """Keeps text. Comments and attributes fall away, as does whatever follows one that is never closed.

    Where markup is broken, a section is taken to be folded for at least as long as a browser would keep it so.
    """

    # GitHub shows <script> and <style> as text, so what follows them is ordinary HTML.
    CDATA_CONTENT_ELEMENTS = RCDATA_CONTENT_ELEMENTS = ()  # type: ignore[misc]

    def __init__(self, markup: str) -> None:
        super().__init__()
        self.passages: list[Passage] = []
        self.images: list[str] = []
        self._open = [("", False)]
        # Browsers end a comment in three more ways than this parser does.
        self.feed(re.sub("<!---?>", "<!---->", markup).replace("--!>", "-->") + "<br>")

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        return self.parse_bogus_comment(i)  # As browsers do; the inherited method raises.

    def handle_data(self, data: str) -> None:
        self.passages.append(Passage(data, self._open[-1][1]))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        named = dict(attrs)
        if tag == "img":
            self.handle_data(IMAGE)
            if named.get("src") and "emoji" not in (named.get("class") or ""):
                self.images.append(named["src"] or "")
        elif tag in (*_FOLDING, *_SCOPES):
            # Of several sections with one name, only one is open.
            shown = tag in _SCOPES or (tag == "details" and "open" in named and "name" not in named)
            self._open.append((tag, self._open[-1][1] or not shown))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)  # The slash in `<details/>` closes nothing.

    def handle_endtag(self, tag: str) -> None:
        if tag == self._open[-1][0]:
            self._open.pop()


def visible(markdown: str) -> str:
    """The source without comments, link definitions and titles, alternative text and invisible characters."""
    return strip_invisible("".join(passage.text for passage in _read(markdown)))


def passages(markdown: str) -> list[Passage]:
    """What `visible` gives, divided where it is folded away. A section's summary counts as part of the section."""
    return [Passage(text, folded) for raw, folded in _read(markdown) if (text := strip_invisible(raw))]


def _read(markdown: str) -> Iterator[Passage]:
    source = _without_unused_footnotes(re.sub(r"\r\n?", "\n", markdown.removeprefix("\ufeff").replace(_DOLLAR, "")))
    read = _Reader("".join(_blocks(_parse(source), source.split("\n")))).passages
    for folded, run in groupby(read, lambda passage: passage.folded):
        text = "".join(passage.text for passage in run)
        for index, part in enumerate([text] if folded else _FORMULA.split(text)):
            # A formula's commands and comments can hide its text in more ways than could be listed.
            coded = bool(index % 2 and part.count("$") > 1 and re.search(r"[\\%]", part))
            yield Passage((_PHANTOM.sub("", part) if coded else part).replace(_DOLLAR, "$"), folded or coded)


def _parse(markdown: str) -> list[Token]:
    return MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)


def _without_unused_footnotes(markdown: str) -> str:
    if not _FOOTNOTE.search(markdown):
        return markdown
    mentions = Counter(re.findall(r"\[\^([^\]\s]{1,100})\](?!:)", markdown))
    code = {line for token in _parse(markdown) if token.type == "fence" and token.map for line in range(*token.map)}

    def kept(note: re.Match[str]) -> str:
        if markdown.count("\n", 0, note.start()) in code:
            return note[0]
        # GitHub moves a footnote to the end, so it closes nothing where it is written.
        return re.sub("(?i)<(?=/(details|rp))", "&lt;", note[0]) if mentions[note[1]] else ""

    return _FOOTNOTE.sub(kept, markdown)


def image_links(body_html: str) -> list[str]:
    return list(dict.fromkeys(_Reader(body_html).images))


def _blocks(tokens: list[Token], lines: list[str]) -> Iterator[str]:
    """Render as HTML, in which all but the author's own HTML is escaped source."""
    end, in_table = 0, False
    for token in tokens:
        if token.type in ("table_open", "table_close"):
            in_table = token.nesting > 0
            yield "<table>" if in_table else "</table>"
        if in_table:
            yield {"inline": f"| {_inline(token)} ", "tr_close": "|\n"}.get(token.type, "")
        elif token.map and token.type in ("inline", "fence", "code_block", "html_block"):
            leaf = _leaf(token, lines[slice(*token.map)])
            leaf = leaf if _may_hold_formula(token) else leaf.replace("$", _DOLLAR)
            yield "\n" * (token.map[0] > end) + leaf + "\n"
            end = token.map[1]


def _may_hold_formula(token: Token) -> bool:
    prose = (child.content for child in token.children or [] if child.type != "code_inline")
    return token.type == "html_block" or any("$" in text for text in prose)


def _leaf(token: Token, source: list[str]) -> str:
    if token.type == "html_block":
        return token.content.rstrip("\n")
    if token.type == "fence":  # Of the line that opens it, nothing is shown.
        language = re.match(r"[\w+#-]{0,16}", token.info.strip())
        if language and language[0].lower() in _DRAWN:
            return f"[a {language[0]} picture]"
        return html.escape(f"{token.markup}{language[0] if language else ''}\n{token.content}{token.markup}")
    kinds = {re.sub("_(open|close)$", "", child.type) for child in token.children or []}
    return html.escape("\n".join(source)) if kinds <= _ALWAYS_VISIBLE else _inline(token)


def _inline(token: Token) -> str:
    parts, target = [], ""
    for child in token.children or []:
        if child.type == "html_inline":
            parts.append(child.content)
        elif child.type == "image":
            parts.append("<img>")
        elif child.type == "link_open":
            target = "" if child.markup == "autolink" else str(child.attrs["href"])
            opened_at = len(parts)
        elif child.type == "link_close":
            # A reader sees where a link leads, provided that there is something to point at.
            if re.match("https?://", target) and strip_invisible("".join(parts[opened_at:])):
                parts.append(html.escape(f" ({target[:200]})"))
        elif child.type in ("softbreak", "hardbreak"):
            parts.append("\n")
        else:
            around = child.markup if child.type == "code_inline" else ""
            parts.append(html.escape(around + child.content + around if child.content else child.markup))
    return "".join(parts)
