"""A metric names every value of its labels, so its series are few and all of them start at zero."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

# By series: a metric's name and its labels' values, joined by `|`. Counts add up, and can be stored as JSON.
Counts = dict[str, float]

OTHER = "other"
# In place of a label's values: the loaded plugins decide them.
FROM_PLUGINS = ()


@dataclass(frozen=True)
class Metric:
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    help: str
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    buckets: Sequence[float] = ()
    # How many counts make one of the unit that is shown.
    scale: int = 1

    def of(self, amount: float, *labels: str) -> Counts:
        """An increase, a reading or an observation."""
        series = "|".join((self.name, *(label.replace("|", " ") for label in labels)))
        if self.kind != "histogram":
            return {series: amount}
        bound = (*self.buckets, math.inf)[bisect.bisect_left(self.buckets, amount)]
        return {f"{series}|{bound}": 1, f"{series}|sum": max(amount, 0)}


@dataclass(frozen=True)
class Measures:
    """Supplied by a plugin: the names of its agents, and what it counts in its tasks' events."""

    agents: Sequence[str]
    metrics: Sequence[Metric]
    # Given an event, and the event by which the task entered the state that it was then in.
    count: Callable[[Any, Any], Iterable[Counts]]


def add(total: Counts, *parts: Counts) -> Counts:
    for part in parts:
        for series, amount in part.items():
            total[series] = total.get(series, 0) + amount
    return total


def exposition(metrics: Iterable[Metric], counts: Counts, from_plugins: Mapping[str, Sequence[str]]) -> bytes:
    """Prometheus's text format."""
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
