"""Ask a model within a budget, and ride out short faults.

Where no API has counted the tokens, a call is reserved by an upper bound and charged by an estimate.
"""

import asyncio
import contextlib
import json
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Protocol

from opentelemetry import trace

from autodev.agents.models import (
    AccountSpent,
    Conversation,
    Effort,
    Model,
    ModelError,
    ModelRequest,
    ModelUnavailable,
    Progress,
    Reply,
    Usage,
    UserTurn,
    split_id,
)

RETRY_WAITS = (1.0, 4.0, 15.0)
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


class OverBudget(Exception):
    """Raised by a meter that cannot afford a call."""


class Meter(Protocol):
    async def reserve(self, model: str, usd: float) -> int:
        """Charge a call's worst case, or raise `OverBudget`. The charge stands unless it is settled."""

    async def settle(self, reservation: int, usage: Usage) -> None:
        """Replace the charge with what the call really cost."""


async def ask(
    model: Model,
    meter: Meter,
    model_id: str,
    conversation: Conversation,
    *,
    max_tokens: int,
    least_tokens: int | None = None,
    effort: Effort | None = None,
    retry_waits: Sequence[float] = RETRY_WAITS,
) -> Reply:
    """Get a reply, reserving the cost of each attempt. Waiting longer than `retry_waits` is left to the caller.

    Near a cap the reply's limit shrinks, as far as `least_tokens`.
    """
    call, waits = _Call(model, meter, model_id, conversation, effort), list(retry_waits)
    while True:
        try:
            return await call.attempt(*await call.reserve(max_tokens, least_tokens or max_tokens))
        except ModelUnavailable as fault:
            asked = fault.retry_after or 0
            if not waits or asked > max(waits) or isinstance(fault, AccountSpent):
                raise
            await asyncio.sleep(max(waits.pop(0), asked))


@dataclass(frozen=True)
class _Call:
    model: Model
    meter: Meter
    model_id: str
    conversation: Conversation
    effort: Effort | None

    async def reserve(self, most: int, least: int) -> tuple[int, int]:
        """The reservation, and the limit on the reply that it covers."""
        tokens = input_tokens(self.conversation, self.model_id)
        while most > least:
            with contextlib.suppress(OverBudget):
                return await self.meter.reserve(self.model_id, self._dearest(Usage(tokens, most))), most
            most = max(most // 2, least)
        return await self.meter.reserve(self.model_id, self._dearest(Usage(tokens, most))), most

    async def attempt(self, reservation: int, max_tokens: int) -> Reply:
        progress = Progress()
        try:
            reply = await self._respond(max_tokens, progress)
        # A time limit, a cancelled task and a shutdown all break a reply off too.
        except (ModelError, ModelUnavailable, asyncio.CancelledError) as fault:
            started = fault.started if isinstance(fault, ModelUnavailable) else not isinstance(fault, ModelError)
            await self.meter.settle(reservation, self._so_far(progress, max_tokens) if started else Usage())
            raise
        await self.meter.settle(reservation, reply.usage)
        return reply

    async def _respond(self, max_tokens: int, progress: Progress) -> Reply:
        request = ModelRequest(self.model_id, self.conversation, max_tokens, self.effort, progress)
        with span("model") as traced:
            traced.set_attribute("model", self.model_id)
            try:
                reply = await self.model.respond(request)
            except Exception as error:
                traced.set_status(trace.StatusCode.ERROR, type(error).__name__)
                raise
            if not _is_counted(reply):  # Its tokens stay 0, or the next reservation would take them for a count.
                reply = replace(reply, usage=Usage(usd=self._so_far(progress, max_tokens).usd))
            traced.set_attributes(asdict(reply.usage) | {"stop": reply.stop.value})
            return reply

    def _so_far(self, progress: Progress, max_tokens: int) -> Usage:
        usage = estimated_usage(progress, self.conversation, self.model_id, max_tokens)
        exact = progress.reported.total_input_tokens
        return replace(usage, usd=self.model.price(self.model_id, usage) if exact else self._dearest(usage))

    def _dearest(self, usage: Usage) -> float:
        """The most that a call can cost: the cache may have expired, so nothing is read from it and all is written."""
        written = Usage(output_tokens=usage.output_tokens, cache_write_tokens=usage.input_tokens)
        return max(self.model.price(self.model_id, each) for each in (usage, written))


def span(name: str) -> contextlib.AbstractContextManager[trace.Span]:
    """Start a tracing span that records no exception, since its text may quote a prompt or a file."""
    tracer = trace.get_tracer("autodev")
    return tracer.start_as_current_span(name, record_exception=False, set_status_on_exception=False)


def _is_counted(reply: Reply) -> bool:
    """Whether usage was reported. Some servers and gateways give none, or zeros."""
    return reply.usage.total_input_tokens > 0 and (reply.usage.output_tokens > 0 or not reply.is_whole)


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
