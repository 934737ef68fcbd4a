"""A message for any chat service, and its pages. It holds no markup, so no text can become a link or a mention."""

from itertools import groupby

from pydantic import BaseModel

from autodev.agents.prompts import encodable
from autodev.app.core.logs import Redactor
from autodev.handlers.views.spans import Span, blocks_of

MOST_PAGES = 4
CUT = "\n… (cut short)"
# Covers any service's markup around a span, and keeps a page under Telegram's 100 entities.
SPAN_COST = 40


class ChatMessage(BaseModel):
    spans: list[Span]
    # "TASK VERSION", if the note has buttons to approve and reject.
    decision: str = ""

    @property
    def text(self) -> str:
        return "".join(f"{span.text} <{span.url}>" if span.url else span.text for span in self.spans)


def message(*parts: str | Span, decision: str = "") -> ChatMessage:
    spans: list[Span] = []
    for part in parts:
        span = Span(part) if isinstance(part, str) else part
        if spans and spans[-1][1:] == span[1:] == ("plain", ""):
            span = Span(spans.pop().text + span.text)
        if span.text:
            spans.append(span._replace(text=encodable(span.text)))
    return ChatMessage(spans=spans, decision=decision)


def bold(text: str) -> Span:
    return Span(text, "bold")


def link(text: str, url: str | None) -> Span:
    return Span(text, url=url or "")


def line(redact: Redactor, text: str, most: int = 150) -> str:
    """Make one short line of a text. Secrets go first, since the part of one that a cut leaves is not recognised."""
    return shortened(redact(text), most)


def shortened(text: str, most: int = 150) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def utf16_length(text: str) -> int:
    """Length in UTF-16, the strictest way in which the services count."""
    return len(text.encode("utf-16-le")) // 2


def pages(whole: ChatMessage, max_length: int, most: int = MOST_PAGES) -> list[ChatMessage]:
    """Split a message into pages that fit. The last has the buttons, or else says that there was more."""
    found: list[list[Span]] = []
    rest = whole.spans
    while rest and len(found) < most:
        page, rest = fill(rest, max_length - len(CUT))
        found += [page] if any(span.text.strip() for span in page) else []
    ending, decision = (CUT, "") if rest else ("", whole.decision)
    return [message(*page, ending, decision=decision) if page is found[-1] else message(*page) for page in found]


def fill(spans: list[Span], max_length: int) -> tuple[list[Span], list[Span]]:
    """Split spans into as much as fits, broken at the end of a line if there is one, and the rest."""
    for position, span in enumerate(spans):
        max_length -= len(span.url) + (0 if span[1:] == ("plain", "") else SPAN_COST)
        if (size := utf16_length(span.text)) > max_length:
            if position and (span.url or span.style == "bold"):
                return spans[:position], spans[position:]
            head = span.text.encode("utf-16-le")[: 2 * max(max_length, 0 if position else 2)].decode(
                "utf-16-le", "ignore"
            )
            head = head[: head.rfind("\n") + 1 or head.rfind(" ") + 1 or None]
            tail = span._replace(text=span.text[len(head) :])
            return [*spans[:position], span._replace(text=head)], [tail, *spans[position + 1 :]]
        max_length -= size
    return spans, []


def from_markdown(markdown: str) -> list[Span]:
    """What AutoDev would say on GitHub, as it reads there. A link shows its address, so that none is disguised."""
    parts: list[str | Span] = []
    for block in blocks_of(markdown):
        parts += ["\n" if block.tight else "\n\n"] if parts else []
        for url, spans in groupby(block.spans, lambda span: span.url):
            parts += [span.text if span.style == "inline_code" else span._replace(url="") for span in spans]
            parts += [f" ({url})"] if url else []
    return message(*parts).spans
