"""Token counts that no API has given: a bound to reserve by, and an estimate to charge by."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import replace

from autodev.agents.models.conversation import Conversation, Usage, UserTurn
from autodev.agents.models.interface import Progress, split_id

# What an API or a chat template puts around the whole request, and around each message, tool, call and result.
FRAMING_TOKENS = 600
TOKENS_PER_PART = 40
# The most for one image, by the first pattern that fits BACK_END:NAME. Each vendor scales a larger image down.
IMAGE_TOKENS = {
    "openai:.*gpt-4o-mini": 2_833 + 8 * 5_667,
    "openai:": 6_200,  # 2,500 patches, at the highest multiplier.
    "local:": 16_384,  # Any model may be there. This is the most that Qwen's take.
    "": 4_800,
}
# Faster than hosted models reason.
REASONING_TOKENS_PER_SECOND = 300

_PIECE = re.compile(rb" ?[a-z]{1,3}| {1,4}|.", re.DOTALL)


def estimated_usage(progress: Progress, conversation: Conversation, model_id: str, max_tokens: int) -> Usage:
    """What a broken call used: as reported, or else estimated. Hidden reasoning is counted by the time that it took."""
    seconds = time.monotonic() - progress.reasoning_since if progress.reasoning_since else 0
    written = max(likely_tokens("".join(progress.streamed)), int(seconds * REASONING_TOKENS_PER_SECOND))
    usage = replace(progress.reported, output_tokens=progress.reported.output_tokens or min(written, max_tokens))
    if usage.total_input_tokens:
        return usage
    return replace(usage, input_tokens=input_tokens(conversation, model_id, likely_tokens))


def most_tokens(text: str) -> int:
    """An upper bound on a text's tokens: no tokenizer makes more than one of a byte."""
    return len(text.encode(errors="replace"))


def likely_tokens(text: str) -> int:
    """An estimate of a text's tokens that errs high: only lower-case letters and spaces share one."""
    return len(_PIECE.findall(text.encode(errors="replace")))


def image_tokens(model_id: str) -> int:
    name = ":".join(split_id(model_id))
    return next(tokens for pattern, tokens in IMAGE_TOKENS.items() if re.match(pattern, name))


def input_tokens(conversation: Conversation, model_id: str, count: Callable[[str], int] = most_tokens) -> int:
    """This model's own count up to its last reply, and `count` for the rest."""

    def total(*parts: str) -> int:
        return sum(TOKENS_PER_PART + count(part) for part in parts)

    tools = (tool.name + tool.description + json.dumps(tool.schema) for tool in conversation.tools)
    tokens = total(conversation.system, *tools)
    for turn in conversation.turns:
        if isinstance(turn, UserTurn):
            tokens += total(turn.text, *(result.call_id + result.text for result in turn.results))
            tokens += image_tokens(model_id) * len(turn.images)
            continue
        if turn.model == model_id:  # Its reasoning goes back to it, and shows only in the count.
            tokens = (turn.usage.total_input_tokens or tokens + total(repr(turn.native))) + turn.usage.output_tokens
        tokens += total(turn.text, *(call.id + call.name + json.dumps(call.input) for call in turn.calls))
    return FRAMING_TOKENS + tokens
