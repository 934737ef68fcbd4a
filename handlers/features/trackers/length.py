"""Cutting a comment to the length that every tracker takes."""

import json
from collections.abc import Sequence

from autodev.handlers.views.spans import Block, Span

# Jira takes 32,767 characters of JSON. A span's text is counted as JSON, with this much for what surrounds it.
MAX_SIZE, SPAN_SIZE = 30_000, 130
CUT = "This is too long for a comment, and is cut short. Read the whole of it on the dashboard before you approve it."


def shortened(blocks: Sequence[Block]) -> list[Block]:
    """As much as fits. If that is not all, a last block says so."""
    room = MAX_SIZE
    for position, block in enumerate(blocks):
        kept = []
        for span in block.spans:
            text = _within(span.text, room - SPAN_SIZE)
            kept += [span._replace(text=text)] if text else []
            room -= len(json.dumps(text)) + len(span.url) + SPAN_SIZE
            if text != span.text:
                return [*blocks[:position], *([Block(tuple(kept))] if kept else []), Block((Span(CUT, "bold"),))]
    return list(blocks)


def _within(text: str, room: int) -> str:
    while text and (size := len(json.dumps(text))) > room:
        text = text[: max(len(text) * room // size - 1, 0)]
    return text
