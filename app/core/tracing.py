"""Spans within the running job. They cost nothing unless it is being traced."""

import asyncio
import contextlib
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from autodev.app.core.errors import Held, RetryLater, Superseded

if TYPE_CHECKING:
    from opentelemetry.trace import Span, TracerProvider


class JobTracing(Protocol):
    @property
    def provider(self) -> "TracerProvider": ...
    def request(self, name: str) -> "contextlib.AbstractContextManager[Span]": ...


# A process may hold several nodes, each with its own.
TRACING: ContextVar[JobTracing | None] = ContextVar("tracing", default=None)


def request_span(name: str) -> "contextlib.AbstractContextManager[Span | None]":
    return tracing.request(name) if (tracing := TRACING.get()) else contextlib.nullcontext()


def outcome_of(error: BaseException) -> str:
    """How metrics and spans name the end of a job that raised this."""
    if isinstance(error, Held | RetryLater):
        return "postponed"
    return "interrupted" if isinstance(error, Superseded | asyncio.CancelledError) else "failed"
