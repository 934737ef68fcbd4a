"""The count of findings, for `/metrics`."""

from collections.abc import Iterator
from typing import Any

from autodev.app.core.metrics import Counts, Measures, Metric

FINDINGS = Metric(
    "autodev_findings_total",
    "counter",
    "Faults that the challenger or browser QA claimed.",
    {"examiner": ("challenge", "qa"), "outcome": ("reproduced", "dismissed")},
)


def count(event: Any, entered: Any) -> Iterator[Counts]:
    details = event.details
    if examiner := details.get("examiner"):
        yield from (FINDINGS.of(details[outcome], examiner, outcome) for outcome in FINDINGS.labels["outcome"])


MEASURES = Measures((), (FINDINGS,), count)
