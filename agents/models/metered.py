"""Ask a model within a budget, and ride out short faults."""

import asyncio
from collections.abc import Sequence
from typing import Protocol

from autodev.agents.models.conversation import Conversation, Reply, Usage, UserTurn
from autodev.agents.models.interface import Effort, Model, ModelError, ModelUnavailable

RETRY_WAITS = (1.0, 4.0, 15.0)
BYTES_PER_TOKEN = 2  # Code and prose take three to four.
TOKENS_PER_IMAGE = 5_000
FRAMING_TOKENS = 600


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
    tokens = _most_input_tokens(conversation)
    # The cache may have expired, so the worst case reads nothing from it.
    worst = max(
        model.price(model_id, Usage(output_tokens=max_tokens, cache_write_tokens=tokens)),
        model.price(model_id, Usage(output_tokens=max_tokens, input_tokens=tokens)),
    )
    waits = list(retry_waits)
    while True:
        reservation = await meter.reserve(model_id, worst)
        try:
            reply = await model.respond(model_id, conversation, max_tokens=max_tokens, effort=effort)
        except ModelError:
            await meter.settle(reservation, Usage())
            raise
        except ModelUnavailable as fault:
            if not fault.started:
                await meter.settle(reservation, Usage())
            asked = fault.retry_after or 0
            if not waits or asked > max(waits):
                raise
            await asyncio.sleep(max(waits.pop(0), asked))
        else:
            await meter.settle(reservation, reply.usage)
            return reply


def _most_input_tokens(conversation: Conversation) -> int:
    """The model's own count up to its last reply, and a generous estimate of what came after."""
    tokens = FRAMING_TOKENS + _estimate(conversation.system + repr(conversation.tools))
    for turn in conversation.turns:
        if isinstance(turn, UserTurn):
            tokens += _estimate(turn.text + "".join(result.text for result in turn.results))
            tokens += TOKENS_PER_IMAGE * len(turn.images)
        elif turn.usage.total_input_tokens:
            tokens = FRAMING_TOKENS + turn.usage.total_input_tokens + turn.usage.output_tokens
    return tokens


def _estimate(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN
