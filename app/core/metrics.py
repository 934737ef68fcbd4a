"""The one way of counting: amounts by name, which add up. Metrics, totals and daily figures are all `Counts`.

A metric names every value of its labels, so its series are few and all of them start at zero.
"""

import bisect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

# A metric's key is its name and its labels' values, joined by `|`.
Counts = dict[str, float]

OTHER = "other"
# In place of a label's values: the loaded plugins decide them.
FROM_PLUGINS = ()
# Buckets of seconds. Waits go from ten seconds to a week.
WAITS = (10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14_400, 28_800, 86_400, 259_200, 604_800)
QUICK = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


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
    """What a plugin supplies to count things in its tasks' events, with the names of its agents."""

    agents: Sequence[str]
    metrics: Sequence[Metric]
    # Given an event, and the event by which the task entered the state that it was then in.
    count: Callable[[Any, Any], Iterable[Counts]]


def add(total: Counts, *parts: Mapping[str, float]) -> Counts:
    """Add to `total` in place, and return it."""
    for part in parts:
        for series, amount in part.items():
            total[series] = total.get(series, 0) + amount
    return total
