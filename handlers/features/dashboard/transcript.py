"""A stored transcript as lines that open: the briefing, what the agent said, and each tool call with its result."""

import difflib
import json

from pydantic import TypeAdapter

from autodev.agents.loop.transcript import Answered, Entry, Noted, Opened, Replied
from autodev.agents.models import ToolCall
from autodev.app.core.task import Json
from autodev.app.framework.page import Block, Code, Diff, Fold, Text, Tone

MOST_CHARACTERS = 30_000
# The first of these that a call has says what it is about.
SUBJECTS = ("command", "pattern", "path", "log", "message", "summary", "question")


def _cut(text: str) -> str:
    left_out = len(text) - MOST_CHARACTERS
    return text if left_out <= 0 else f"{text[:MOST_CHARACTERS]}\n[{left_out:,} more characters]"


def read(stored: list[Json]) -> list[Block]:
    entries = TypeAdapter(list[Entry]).validate_python(stored)
    blocks: list[Block] = []
    # Where each call's line is, since its result comes in a later entry.
    waiting: dict[str, tuple[int, ToolCall]] = {}
    for index, entry in enumerate(entries):
        if isinstance(entry, Opened):
            shown = [Code(_cut(entry.message.text), "Message"), Code(_cut(entry.system), "Instructions")]
            blocks.append(Fold("Briefing", "", shown))
        elif isinstance(entry, Noted) and entry.text:
            blocks.append(Fold("Note to the agent", entry.text[:200], [Code(_cut(entry.text))]))
        elif isinstance(entry, Replied):
            blocks += [Text(_cut(entry.reply.text))] if entry.reply.text.strip() else []
            for call in entry.reply.calls:
                waiting[call.id] = (len(blocks), call)
                blocks.append(_line(call, "idle"))
        elif isinstance(entry, Answered) and entry.result.call_id in waiting:
            place, call = waiting.pop(entry.result.call_id)
            tone: Tone = "bad" if entry.result.is_error or entry.objection else "good"
            blocks[place] = _line(call, tone, entry.result.text, entry.seconds - entries[index - 1].seconds)
    return blocks


def _line(call: ToolCall, tone: Tone, result: str = "", seconds: float | None = None) -> Fold:
    subject = next((str(call.input[name]) for name in SUBJECTS if call.input.get(name)), "")
    shown = [*_input(call), *([Code(_cut(result), "Result")] if result else [])]
    return Fold(call.name, subject[:200], shown, tone, seconds)


def _input(call: ToolCall) -> list[Block]:
    given = call.input
    if call.name == "edit_file" and all(isinstance(given.get(name), str) for name in ("path", "old", "new")):
        old, new = (_cut(given[name]).splitlines() for name in ("old", "new"))
        lines = difflib.unified_diff(old, new, f"a/{given['path']}", f"b/{given['path']}", lineterm="")
        return [Diff("\n".join(lines) + "\n", numbered=False)]
    long = {name: value for name, value in given.items() if isinstance(value, str) and "\n" in value}
    short = {name: value for name, value in given.items() if name not in long}
    listed = [Code(_cut(json.dumps(short, indent=2, ensure_ascii=False)), "Input")] if short else []
    return [*listed, *(Code(_cut(value), name.capitalize()) for name, value in long.items())]
