"""Ask a model within a budget, and ride out short faults."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Protocol

from autodev.agents.models.conversation import Conversation, Reply, Usage, UserTurn
from autodev.agents.models.interface import Effort, Model, ModelError, ModelUnavailable

RETRY_WAITS = (1.0, 4.0, 15.0)
TOKENS_PER_IMAGE = 8_000  # The vendors scale a larger image down.
# What an API or a chat template puts around the whole request, and around each message, tool, call and result.
FRAMING_TOKENS = 600
TOKENS_PER_PART = 40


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
    effort: Effort | None = None,
    retry_waits: Sequence[float] = RETRY_WAITS,
) -> Reply:
    """Each attempt is reserved by itself. Waiting longer than `retry_waits` is left to the caller's queue."""
    tokens = most_input_tokens(conversation, model_id)
    # The cache may have expired, so the worst case reads nothing from it.
    worst = max(
        model.price(model_id, Usage(output_tokens=max_tokens, cache_write_tokens=tokens)),
        model.price(model_id, Usage(output_tokens=max_tokens, input_tokens=tokens)),
    )
    waits = list(retry_waits)
    while True:
        reservation = await meter.reserve(model_id, worst)
        try:
            reply = await _attempt(model, model_id, conversation, max_tokens, effort, worst)
        except ModelError:
            await meter.settle(reservation, Usage())
            raise
        except ModelUnavailable as fault:
            await meter.settle(reservation, Usage(usd=worst if fault.started else 0))
            asked = fault.retry_after or 0
            if not waits or asked > max(waits):
                raise
            await asyncio.sleep(max(waits.pop(0), asked))
        else:
            await meter.settle(reservation, reply.usage)
            return reply


async def _attempt(
    model: Model, model_id: str, conversation: Conversation, max_tokens: int, effort: Effort | None, worst: float
) -> Reply:
    from opentelemetry import trace

    # An error's message can quote the conversation, so the span holds only its type.
    tracer = trace.get_tracer("autodev")
    with tracer.start_as_current_span("model", record_exception=False, set_status_on_exception=False) as span:
        span.set_attribute("model", model_id)
        try:
            reply = await model.respond(model_id, conversation, max_tokens=max_tokens, effort=effort)
        except Exception as error:
            span.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise
        if not _is_counted(reply):
            reply = replace(reply, usage=Usage(usd=worst))
        span.set_attributes(asdict(reply.usage) | {"stop": reply.stop.value})
        return reply


def _is_counted(reply: Reply) -> bool:
    """Some servers and gateways report no usage, or zeros."""
    return reply.usage.total_input_tokens > 0 and (reply.usage.output_tokens > 0 or not reply.is_whole)


def most_input_tokens(conversation: Conversation, model_id: str) -> int:
    """This model's own count up to its last reply, and a token a byte for the rest: no tokenizer makes more."""
    tools = (tool.name + tool.description + json.dumps(tool.schema) for tool in conversation.tools)
    tokens = _most(conversation.system, *tools)
    for turn in conversation.turns:
        if isinstance(turn, UserTurn):
            tokens += _most(turn.text, *(result.call_id + result.text for result in turn.results))
            tokens += TOKENS_PER_IMAGE * len(turn.images)
            continue
        if turn.model == model_id:  # Its reasoning goes back to it, and shows only in the count.
            tokens = (turn.usage.total_input_tokens or tokens + _most(repr(turn.native))) + turn.usage.output_tokens
        tokens += _most(turn.text, *(call.id + call.name + json.dumps(call.input) for call in turn.calls))
    return FRAMING_TOKENS + tokens


def _most(*parts: str) -> int:
    return sum(TOKENS_PER_PART + len(part.encode(errors="replace")) for part in parts)
