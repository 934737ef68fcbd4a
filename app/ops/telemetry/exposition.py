"""Counts as Prometheus's text format."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from autodev.app.core.metrics import OTHER, Counts, Metric, add


def exposition(metrics: Iterable[Metric], counts: Counts, from_plugins: Mapping[str, Sequence[str]]) -> bytes:
    """Every series of these metrics. `from_plugins` has the values of the labels that plugins decide."""
    from prometheus_client import CollectorRegistry, generate_latest
    from prometheus_client.registry import Collector

    class Families(Collector):
        def collect(self) -> list[Any]:
            return [_family(metric, counts, from_plugins) for metric in metrics]

    registry = CollectorRegistry()
    registry.register(Families())
    return generate_latest(registry)


def _family(metric: Metric, counts: Counts, from_plugins: Mapping[str, Sequence[str]]) -> Any:
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

    known = [values or [*dict.fromkeys([*from_plugins[label], OTHER])] for label, values in metric.labels.items()]
    found: dict[tuple[str, ...], Counts] = defaultdict(dict)
    for series, amount in counts.items():
        name, *parts = series.split("|")
        if name == metric.name:
            labels = tuple(part if part in values else OTHER for part, values in zip(parts, known, strict=False))
            add(found[labels], {"".join(parts[len(known) :]): amount})
    kinds = {"counter": CounterMetricFamily, "gauge": GaugeMetricFamily, "histogram": HistogramMetricFamily}
    family: Any = kinds[metric.kind](metric.name, metric.help, labels=list(metric.labels))
    for labels in itertools.product(*known):
        amounts = found[labels]
        if metric.kind == "histogram":
            total = amounts.pop("sum", 0)
            buckets = [
                (
                    str(float(bound)).replace("inf", "+Inf"),
                    sum(number for at, number in amounts.items() if float(at) <= bound),
                )
                for bound in (*metric.buckets, math.inf)
            ]
            family.add_metric(labels, buckets, total)
        elif amounts or metric.kind == "counter":  # A gauge that was not read is unknown, which is not zero.
            family.add_metric(labels, amounts.get("", 0) / metric.scale)
    return family
