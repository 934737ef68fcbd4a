"""How a refusal that a person has been told of also becomes the reason why the delivery was ignored."""

import re
from collections.abc import Awaitable, Iterable

from autodev.app.core.errors import Ignored

LONGEST_REASON = 600


class RefusalText(str):
    """A reply which says that nothing was done, and why."""


def ignore_if_refused(reply: str | None) -> None:
    """Call this once the reply has been sent."""
    if isinstance(reply, RefusalText):
        raise Ignored(reply)


async def each_in_turn(parts: Iterable[Awaitable[None]]) -> None:
    """Handle the parts of one event, such as a review's comments. The event is ignored only if all of them are."""
    reasons, acted = [], False
    for part in parts:
        try:
            await part
            acted = True
        except Ignored as ignored:
            reasons.append(str(ignored))
    if not acted:
        raise Ignored(" ".join(filter(None, dict.fromkeys(reasons))))


def on_one_line(reason: str) -> str:
    """A reason as it is stored. It may have been a reply, with paragraphs and blocks of code."""
    unfenced = re.sub(r"(?m)^`{3,}\w*$", "", reason).strip()
    line = " ".join(re.sub(r"(?<![\s.:!?])\n\n", ". ", unfenced).split())
    return line if len(line) <= LONGEST_REASON else f"{line[: LONGEST_REASON - 1]}…"
