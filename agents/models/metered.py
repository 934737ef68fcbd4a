"""Ask a model within a budget, and ride out short faults."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Protocol

from autodev.agents.models.conversation import Conversation, Reply, Usage
from autodev.agents.models.counting import estimated_usage, input_tokens
from autodev.agents.models.interface import AccountSpent, Effort, Model, ModelError, ModelUnavailable, Progress

RETRY_WAITS = (1.0, 4.0, 15.0)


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
        from opentelemetry import trace

        # An error's message can quote the conversation, so the span holds only its type.
        tracer = trace.get_tracer("autodev")
        with tracer.start_as_current_span("model", record_exception=False, set_status_on_exception=False) as span:
            span.set_attribute("model", self.model_id)
            try:
                reply = await self.model.respond(
                    self.model_id, self.conversation, max_tokens=max_tokens, effort=self.effort, progress=progress
                )
            except Exception as error:
                span.set_status(trace.StatusCode.ERROR, type(error).__name__)
                raise
            if not _is_counted(reply):  # Its tokens stay 0, or the next reservation would take them for a count.
                reply = replace(reply, usage=Usage(usd=self._so_far(progress, max_tokens).usd))
            span.set_attributes(asdict(reply.usage) | {"stop": reply.stop.value})
            return reply

    def _so_far(self, progress: Progress, max_tokens: int) -> Usage:
        usage = estimated_usage(progress, self.conversation, self.model_id, max_tokens)
        exact = progress.reported.total_input_tokens
        return replace(usage, usd=self.model.price(self.model_id, usage) if exact else self._dearest(usage))

    def _dearest(self, usage: Usage) -> float:
        """The most that a call can cost: the cache may have expired, so nothing is read from it and all is written."""
        written = Usage(output_tokens=usage.output_tokens, cache_write_tokens=usage.input_tokens)
        return max(self.model.price(self.model_id, each) for each in (usage, written))


def _is_counted(reply: Reply) -> bool:
    """Whether usage was reported. Some servers and gateways give none, or zeros."""
    return reply.usage.total_input_tokens > 0 and (reply.usage.output_tokens > 0 or not reply.is_whole)
