"""Spans for deliveries and jobs, exported as OpenTelemetry's standard variables say.

A trace's ids are hashes of the delivery id, so any node can add to it.
"""

import asyncio
import contextlib
import functools
import hashlib
import os
import threading
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import Link, Span, SpanContext, SpanKind, StatusCode, TraceFlags
from structlog.contextvars import bind_contextvars, get_contextvars

from autodev.app.core.delivery import Delivery
from autodev.app.core.errors import SetupError
from autodev.app.core.logs import keep_secret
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
            names = filter(bound.get, ("delivery_id", "task_id"))
            span.set_attributes({f"autodev.{name}": bound[name] for name in names})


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


# How long a collector that is down may hold up the service's end.
FLUSH_SECONDS = 5


@contextlib.asynccontextmanager
async def open_tracing(environ: Mapping[str, str]) -> AsyncIterator[Tracing]:
    provider = _provider({name: value.strip() for name, value in environ.items() if name.startswith("OTEL_")})
    _route_spans()
    try:
        yield Tracing(provider)
    finally:
        flushing = threading.Thread(target=provider.shutdown, daemon=True)
        flushing.start()
        await asyncio.to_thread(flushing.join, FLUSH_SECONDS)


def _provider(variables: Mapping[str, str]) -> TracerProvider:
    _check(variables)
    for name in ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"):
        headers = variables.get(name, "").split(",")
        keep_secret(*headers, *(unquote(header.partition("=")[2]) for header in headers))
    with _in_os_environ(variables):
        resource = Resource.create()
        if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = resource.merge(Resource({SERVICE_NAME: "autodev"}))
        try:
            provider = TracerProvider(resource=resource, id_generator=Ids(), shutdown_on_exit=False)
            provider.add_span_processor(Stamps())
            provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        except ValueError as error:
            raise SetupError(f"An OTEL_ variable is wrong: {error}") from error
    return provider


def _check(variables: Mapping[str, str]) -> None:
    def in_force(setting: str) -> tuple[str, str]:
        names = (f"OTEL_EXPORTER_OTLP_TRACES_{setting}", f"OTEL_EXPORTER_OTLP_{setting}")
        return next(((name, variables[name].lower()) for name in names if variables.get(name)), ("", ""))

    name, protocol = in_force("PROTOCOL")
    if name and protocol != "http/protobuf":
        raise SetupError(f"{name} must be http/protobuf. Collectors take it on port 4318.")
    name, endpoint = in_force("ENDPOINT")
    if name and not endpoint.startswith(("http://", "https://")):
        raise SetupError(f"{name} must begin with http:// or https://.")


@contextlib.contextmanager
def _in_os_environ(variables: Mapping[str, str]) -> Iterator[None]:
    """Lend variables to `os.environ`, the only place that the SDK reads. Child processes must not inherit them."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


@functools.cache
def _route_spans() -> None:
    """Install the process's one provider, which hands each span to the node whose job is running."""
    trace.set_tracer_provider(_Routing())


class _Routing(trace.TracerProvider):
    def get_tracer(self, instrumenting_module_name: str, *_: Any, **__: Any) -> trace.Tracer:
        # Libraries put error messages into their spans, and can be told to add whole prompts.
        ours = instrumenting_module_name.partition(".")[0] == SCOPE
        return _RoutingTracer(instrumenting_module_name) if ours else trace.NoOpTracer()


class _RoutingTracer(trace.Tracer):
    def __init__(self, scope: str) -> None:
        self._scope = scope

    def _tracer(self) -> trace.Tracer:
        return tracing.provider.get_tracer(self._scope) if (tracing := TRACING.get()) else trace.NoOpTracer()

    def start_span(self, *arguments: Any, **options: Any) -> trace.Span:
        return self._tracer().start_span(*arguments, **options)

    def start_as_current_span(self, *arguments: Any, **options: Any) -> Any:
        return self._tracer().start_as_current_span(*arguments, **options)
