"""Spans within the running job. They cost nothing unless it is being traced."""

import asyncio
import contextlib
from contextvars import ContextVar
from typing import TYPE_CHECKING

from autodev.app.core.errors import Held, RetryLater, Superseded
from autodev.app.store.lease import TakenOver

if TYPE_CHECKING:
    from opentelemetry.trace import Span

    from autodev.app.ops.telemetry.tracing import Tracing

# A process may hold several services, each with its own.
TRACING: ContextVar["Tracing | None"] = ContextVar("tracing", default=None)


def request_span(name: str) -> "contextlib.AbstractContextManager[Span | None]":
    return tracing.request(name) if (tracing := TRACING.get()) else contextlib.nullcontext()


def outcome_of(error: BaseException) -> str:
    if isinstance(error, Held | RetryLater):
        return "postponed"
    return "interrupted" if isinstance(error, Superseded | TakenOver | asyncio.CancelledError) else "failed"
