"""What a reader of an issue or comment can see. Instructions hidden from the reader must not reach a model."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from html.parser import HTMLParser

from markdown_it import MarkdownIt
from markdown_it.token import Token

_VARIATION_SELECTORS = re.compile("[\ufe00-\ufe0e\U000e0100-\U000e01ef]")
_FOOTNOTE = re.compile(r"^ {0,3}\[\^([^\]\s]{1,100})\]:.*(?:\n.*\S.*|\n\s*\n {4}.*)*+", re.MULTILINE)
_PHANTOM = re.compile(r"\\[hv]?phantom\s*\{[^$]*")
# GitHub draws these as pictures, which need not show all that their source says.
_DRAWN = {"mermaid", "math", "geojson", "topojson", "stl"}
_ALWAYS_VISIBLE = {"text", "softbreak", "hardbreak", "code_inline", "em", "strong", "s"}


class _Reader(HTMLParser):
    """Keeps text. Comments and attributes fall away, as does whatever follows one that is never closed."""

    # GitHub shows <script> and <style> as text, so what follows them is ordinary HTML.
    CDATA_CONTENT_ELEMENTS = RCDATA_CONTENT_ELEMENTS = ()  # type: ignore[misc]

    def __init__(self, markup: str) -> None:
        super().__init__()
        self.text: list[str] = []
        self.images: list[str] = []
        self.feed(f"{markup}<br>")

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        return self.parse_bogus_comment(i)  # As browsers do; the inherited method raises.

    def handle_data(self, data: str) -> None:
        self.text.append(data)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "img":
            self.text.append("[image]")
            named = dict(attrs)
            if named.get("src") and "emoji" not in (named.get("class") or ""):
                self.images.append(named["src"] or "")


def visible(markdown: str) -> str:
    """The source without comments, link definitions and titles, alternative text and invisible characters."""
    lines = re.split(r"\r\n?|\n", _without_unused_footnotes(markdown.removeprefix("\ufeff")))
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse("\n".join(lines))
    return legible(_PHANTOM.sub("", "".join(_Reader("".join(_blocks(tokens, lines))).text)))


def _without_unused_footnotes(markdown: str) -> str:
    mentions = Counter(re.findall(r"\[\^([^\]\s]{1,100})\](?!:)", markdown))
    return _FOOTNOTE.sub(lambda note: note[0] if mentions[note[1]] else "", markdown)


def legible(text: str) -> str:
    text = "".join(
        letter for letter in text if letter in "\n\t" or unicodedata.category(letter) not in ("Cf", "Cc", "Cs")
    )
    return _VARIATION_SELECTORS.sub("", text).strip()


def image_links(body_html: str) -> list[str]:
    return list(dict.fromkeys(_Reader(body_html).images))


def _blocks(tokens: list[Token], lines: list[str]) -> Iterator[str]:
    """As HTML, in which all but the author's own HTML is escaped source."""
    end, in_table = 0, False
    for token in tokens:
        if token.type in ("table_open", "table_close"):
            in_table = token.nesting > 0
        if in_table:
            yield {"inline": f"| {_inline(token)} ", "tr_close": "|\n"}.get(token.type, "")
        elif token.map and token.type in ("inline", "fence", "code_block", "html_block"):
            yield "\n" * (token.map[0] > end) + _leaf(token, lines[slice(*token.map)]) + "\n"
            end = token.map[1]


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
            if re.match("https?://", target) and legible("".join(parts[opened_at:])):
                parts.append(html.escape(f" ({target[:200]})"))
        elif child.type in ("softbreak", "hardbreak"):
            parts.append("\n")
        else:
            around = child.markup if child.type == "code_inline" else ""
            parts.append(html.escape(around + child.content + around if child.content else child.markup))
    return "".join(parts)
