"""Spans for deliveries and jobs. A trace's ids are hashes of the delivery id, so any node can add to it."""

import contextlib
import hashlib
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import Link, Span, SpanContext, SpanKind, StatusCode, TraceFlags
from structlog.contextvars import bind_contextvars, get_contextvars

from autodev.app.core.delivery import Delivery
from autodev.app.core.task import Task
from autodev.app.core.tracing import TRACING, outcome_of
from autodev.app.store.jobs import Job, JobKind

SCOPE = "autodev"

_ROOT: ContextVar[SpanContext | None] = ContextVar("root", default=None)


class Ids(RandomIdGenerator):
    def generate_trace_id(self) -> int:
        return root.trace_id if (root := _ROOT.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return root.span_id if (root := _ROOT.get()) else super().generate_span_id()


class Stamps(SpanProcessor):
    """Gives every span the ids that the log lines around it have."""

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if _ROOT.get() is None:
            bound = get_contextvars()
            span.set_attributes(
                {f"autodev.{name}": bound[name] for name in ("delivery_id", "task_id") if bound.get(name)}
            )


def _origin(task: Task) -> str:
    return task.delivery_id or f"{task.id}:{task.run}"


class Tracing:
    def __init__(self, provider: TracerProvider) -> None:
        self.provider = provider
        self._tracer = provider.get_tracer(SCOPE)

    def received(self, event: Delivery, outcome: str, seconds: float) -> None:
        """Record a delivery's span. Only afterwards is it known whether this was its first arrival."""
        attributes = {"autodev.delivery_id": event.id, "autodev.event": event.name, "autodev.outcome": outcome}
        cause = trace.get_current_span().get_span_context()
        options: dict[str, Any] = {
            "kind": SpanKind.SERVER,
            "attributes": attributes,
            "links": [Link(cause)] if cause.is_valid else [],
            "start_time": time.time_ns() - int(seconds * 1e9),
        }
        if outcome in ("stored", "ignored"):
            return self._emit_root(event.id, f"receive {event.source}", **options)
        span = self._tracer.start_span(f"receive {event.source}", self._under(event.id), **options)
        span.set_status(StatusCode.ERROR if outcome == "failed" else StatusCode.UNSET)
        return span.end()

    def started(self, task: Task) -> None:
        """Give a task from the API or the command line a root span, since it has no delivery."""
        if task.delivery_id is None:
            self._emit_root(_origin(task), f"start {task.kind}", attributes={"autodev.task_id": task.id})

    def link(self, tasks: Iterable[Task]) -> None:
        span = trace.get_current_span()
        for task in tasks if span.is_recording() else ():
            if (root := self._root(_origin(task))).trace_id != span.get_span_context().trace_id:
                span.add_link(root, {"autodev.task_id": task.id})

    @contextlib.contextmanager
    def job(self, job: Job, task: Task | None) -> Iterator[Span]:
        name, origin = f"handle {job.name}", job.delivery_id or ""
        attributes: dict[str, str | int] = {"autodev.job.attempt": job.attempts + 1}
        if task:
            name, origin = f"step {task.state}" if job.kind == JobKind.ADVANCE else "publish", _origin(task)
            attributes |= {"autodev.task.kind": task.kind, "autodev.task.run": task.run}
            if repository := task.subject.repository:
                attributes["autodev.repository"] = repository.name
            bind_contextvars(task_id=task.id, delivery_id=task.delivery_id)
        bind_contextvars(trace_id=trace.format_trace_id(self._root(origin).trace_id))
        token = TRACING.set(self)
        try:
            with self._span(name, context=self._under(origin), kind=SpanKind.CONSUMER, attributes=attributes) as span:
                yield span
        finally:
            TRACING.reset(token)

    def request(self, name: str) -> contextlib.AbstractContextManager[Span]:
        return self._span(name, kind=SpanKind.CLIENT)

    @contextlib.contextmanager
    def _span(self, name: str, **options: Any) -> Iterator[Span]:
        """Open a span that holds only the type of an error, whose text can quote anything."""
        start = self._tracer.start_as_current_span
        with start(name, record_exception=False, set_status_on_exception=False, **options) as span:
            try:
                yield span
            except Exception as error:
                if outcome_of(error) == "failed":
                    span.set_status(StatusCode.ERROR, type(error).__name__)
                raise

    def _root(self, origin: str) -> SpanContext:
        digest = hashlib.sha256(origin.encode(errors="replace")).digest()
        trace_id, span_id = int.from_bytes(digest[:16]), int.from_bytes(digest[16:24])
        # A ratio is applied to the id, so every node decides alike and a trace is kept or dropped whole.
        kept = self.provider.sampler.should_sample(Context(), trace_id, "").decision is Decision.RECORD_AND_SAMPLE
        return SpanContext(trace_id, span_id, True, TraceFlags(TraceFlags.SAMPLED if kept else TraceFlags.DEFAULT))

    def _under(self, origin: str) -> Context:
        return trace.set_span_in_context(trace.NonRecordingSpan(self._root(origin)), Context())

    def _emit_root(self, origin: str, name: str, **options: Any) -> None:
        token = _ROOT.set(self._root(origin))
        try:
            self._tracer.start_span(name, Context(), **options).end()
        finally:
            _ROOT.reset(token)
