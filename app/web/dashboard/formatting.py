"""How states, times and amounts are put on a page."""

import re
from datetime import UTC, datetime

from markupsafe import Markup, escape

from autodev.app.core.task import State
from autodev.app.framework.page import Tone

STATES: dict[str, tuple[str, Tone]] = {
    State.NEW: ("Planning", "busy"),
    State.PLANNING_DONE: ("Coding", "busy"),
    State.WAITING_TESTS: ("Waiting for CI", "busy"),
    State.TESTS_FAILED: ("Fixing CI", "busy"),
    State.READY_FOR_REVIEW: ("Reviewing", "busy"),
    State.CHANGES_REQUESTED: ("Revising", "busy"),
    State.RUNNING: ("Working", "busy"),
    State.WAITING_HUMAN_REVIEW: ("Waiting for review", "waiting"),
    State.PAUSED: ("Waiting for a person", "waiting"),
    State.COMPLETED: ("Completed", "good"),
    State.FAILED: ("Failed", "bad"),
    State.CANCELLED: ("Cancelled", "stopped"),
}
HELD: tuple[str, Tone] = ("Paused", "waiting")
ENDINGS: dict[str, Tone] = {"COMPLETED": "good", "FAILED": "bad", "TIMED_OUT": "bad"}
JOBS: dict[str, tuple[str, Tone]] = {
    "dead": ("Dead letter", "bad"),
    "held": ("Held", "waiting"),
    "waiting": ("Queued", "busy"),
    "retrying": ("Retrying", "waiting"),
    "done": ("Processed", "good"),
    "ignored": ("Ignored", "stopped"),
}


def duration(seconds: float) -> str:
    whole = max(round(seconds), 0)
    for size, unit, part, small in ((86_400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= size:
            rest = whole % size // part
            return f"{whole // size}{unit}" + (f" {rest}{small}" if rest else "")
    return f"{whole}s"


def moment(at: float, now: float) -> Markup:
    date, ago = datetime.fromtimestamp(at, UTC), now - at
    if ago < 60:
        said = "just now"
    elif ago < 14 * 86_400:
        size, unit = next(pair for pair in ((86_400, "day"), (3600, "hour"), (60, "minute")) if ago >= pair[0])
        said = f"{plural(int(ago // size), unit)} ago"
    else:
        said = f"{date.day} {date:%b %Y}"
    element = Markup('<time datetime="{0:%Y-%m-%dT%H:%M:%SZ}" title="{0:%Y-%m-%d %H:%M:%S} UTC">{1}</time>')
    return element.format(date, said)


def day(at: float) -> str:
    date = datetime.fromtimestamp(at, UTC)
    return f"{date.day} {date:%b}"


def plural(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'s' * (number != 1)}"


def usd(amount: float) -> str:
    return f"${amount:.3f}" if 0 < amount < 0.0095 else f"${amount:,.2f}"


def compact(number: float) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{float(f'{float(number) / size:.3g}'):g}{unit}"
    return f"{number:.0f}"


def shortened(delivery_id: str) -> str:
    """GitHub's ids begin with enough to tell them apart. Those of other sources begin alike."""
    return delivery_id[:8] if re.match("[0-9a-f]{8}", delivery_id) else delivery_id


def prose(text: str) -> Markup:
    """Text with `code` and **stress**. No link, image or HTML in it takes effect."""
    pieces = re.split(r"`([^`\n]{1,500})`|\*\*([^*\n]{1,500})\*\*", text)
    shapes = (Markup("{}"), Markup("<code>{}</code>"), Markup("<b>{}</b>"))
    return Markup().join(shapes[index % 3].format(escape(piece)) for index, piece in enumerate(pieces) if piece)
