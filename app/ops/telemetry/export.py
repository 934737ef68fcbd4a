"""Setting up OpenTelemetry's SDK from the standard variables."""

import asyncio
import contextlib
import functools
import os
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from autodev.app.core.errors import SetupError
from autodev.app.core.logs import keep_secret
from autodev.app.core.tracing import TRACING
from autodev.app.ops.telemetry.tracing import SCOPE, Ids, Stamps, Tracing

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
