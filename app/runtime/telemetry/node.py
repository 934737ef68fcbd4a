"""What one process counts and traces as it receives events and runs jobs."""

import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping
from typing import TYPE_CHECKING

from autodev.app.core.delivery import Delivery
from autodev.app.core.errors import SetupError
from autodev.app.core.metrics import OTHER, Counts, add
from autodev.app.core.task import Task
from autodev.app.core.tracing import outcome_of
from autodev.app.runtime.telemetry import catalogue
from autodev.app.store import tasks
from autodev.app.store.database import Database
from autodev.app.store.jobs import Job, JobKind

if TYPE_CHECKING:
    from opentelemetry.trace import Span

    from autodev.app.runtime.telemetry.tracing import Tracing


class Telemetry:
    def __init__(self, environ: Mapping[str, str], database: Database, sources: Iterable[str]) -> None:
        self._environ = environ
        self._database = database
        self._tracing: Tracing | None = None
        self.sources = ("github", *sources)
        self.counts: Counts = {}

    @contextlib.asynccontextmanager
    async def exporting(self) -> AsyncIterator[None]:
        if not wants_traces(self._environ):
            yield
            return
        try:
            from autodev.app.runtime.telemetry.tracing import open_tracing
        except ImportError as error:
            raise SetupError("Exporting traces needs autodev-bot[otlp]. Or set OTEL_SDK_DISABLED=true.") from error
        async with open_tracing(self._environ) as self._tracing:
            yield

    async def received(self, event: Delivery, storing: Awaitable[str]) -> str:
        began, outcome = time.perf_counter(), "failed"
        try:
            outcome = await storing
        finally:
            seconds, from_outside = time.perf_counter() - began, event.source in self.sources
            if from_outside:
                add(self.counts, catalogue.WEBHOOKS.of(1, event.source, outcome))
                if outcome == "stored":
                    add(self.counts, catalogue.STORING.of(seconds))
            # The service repeats its own announcements freely.
            if self._tracing and (from_outside or outcome == "stored"):
                self._tracing.received(event, outcome, seconds)
        return outcome

    def rejected(self, source: str, status: int) -> None:
        """Count a refused webhook. A 503 is a failure to store, which `received` has counted."""
        if status != 503:
            outcome = "limited" if status == 429 else "failed" if status >= 500 else "rejected"
            add(self.counts, catalogue.WEBHOOKS.of(1, source if source in self.sources else OTHER, outcome))

    def started(self, task: Task) -> None:
        if self._tracing:
            self._tracing.started(task)

    def touched(self, *touched: Task) -> None:
        """Links the running job's span to the traces of these tasks."""
        if self._tracing:
            self._tracing.link(touched)

    @contextlib.asynccontextmanager
    async def running(self, job: Job) -> AsyncIterator[None]:
        with await self._span(job) as traced:
            outcome = "done"
            try:
                yield
            except BaseException as error:
                outcome = outcome_of(error)
                raise
            finally:
                add(self.counts, catalogue.JOBS.of(1, job.kind, outcome))
                if traced:
                    traced.set_attribute("autodev.job.outcome", outcome)

    async def _span(self, job: Job) -> "contextlib.AbstractContextManager[Span | None]":
        if self._tracing is None or job.kind == JobKind.SCHEDULE:
            return contextlib.nullcontext()
        task = None if job.kind == JobKind.HANDLE else await self._database.read(tasks.get, job.name)
        return self._tracing.job(job, task)


def wants_traces(environ: Mapping[str, str]) -> bool:
    def value(name: str) -> str:
        return environ.get(f"OTEL_{name}", "").strip().lower()

    exporter = value("TRACES_EXPORTER")
    if value("SDK_DISABLED") == "true" or exporter == "none":
        return False
    if exporter not in ("", "otlp"):
        raise SetupError("OTEL_TRACES_EXPORTER must be `otlp` or `none`.")
    return bool(exporter or value("EXPORTER_OTLP_ENDPOINT") or value("EXPORTER_OTLP_TRACES_ENDPOINT"))
