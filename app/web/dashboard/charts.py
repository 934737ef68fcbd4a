"""From daily counts to charts."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from operator import itemgetter

from autodev.app.core.metrics import Counts, add
from autodev.app.ops.rollup import BUCKET_RATIO, MOST_ATTEMPTS
from autodev.app.store.figures import DAY
from autodev.app.web.dashboard import formatting

DAYS = 30
Day = Counter[str]


@dataclass(frozen=True)
class Bar:
    label: str
    # Stacked from the bottom: each colour with its share of the chart's height, out of 100.
    parts: Sequence[tuple[str, float]]


@dataclass(frozen=True)
class Line:
    colour: str
    # Each as `x y`.
    points: Sequence[str]


@dataclass(frozen=True)
class Chart:
    title: str
    headline: str
    note: str
    bars: Sequence[Bar]
    top: str
    ticks: Sequence[str]
    legend: Sequence[tuple[str, str]]
    lines: Sequence[Line] = ()


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0


def _round_up(value: float) -> float:
    step = 10.0 ** math.floor(math.log10(value))
    return next(step * times for times in (1, 2, 3, 4, 5, 6, 8, 10) if step * times >= value - 1e-9)


def chart_of(
    heading: tuple[str, str, str],
    values: Mapping[str, Sequence[float | None]],
    series: Sequence[tuple[str, str]],
    show: Callable[[float], str],
    *,
    lines: bool = False,
) -> Chart:
    """Stacked bars, or lines. `values` has an amount for each series, a name and a colour, under each label."""
    columns = {
        label: {each: amount for each, amount in zip(series, amounts, strict=True) if amount is not None}
        for label, amounts in values.items()
    }
    most = max(max(column.values(), default=0) if lines else sum(column.values()) for column in columns.values())
    if not (any(columns.values()) if lines else most):
        return Chart(*heading, [], "", [], [])
    top, bars = _round_up(most or 1), []
    points: dict[str, list[str]] = {}
    for x, (label, column) in enumerate(columns.items()):
        listed = ", ".join(f"{show(amount)} {name}" for (name, _), amount in column.items())
        heights = [(colour, 100 * amount / top) for (_, colour), amount in column.items()]
        bars.append(Bar(f"{label}: {listed or 'none'}", [part for part in heights if part[1] > 0 and not lines]))
        for colour, height in heights if lines else ():
            points.setdefault(colour, []).append(f"{x}.5 {100 - height:.1f}")
    labels = list(columns)
    ticks = labels if len(labels) <= MOST_ATTEMPTS else [labels[0], labels[-1]]
    return Chart(*heading, bars, show(top), ticks, series if len(series) > 1 else [], [*starmap(Line, points.items())])


def _chart(
    heading: tuple[str, str, str],
    columns: Mapping[str, Day],
    series: Mapping[tuple[str, str], Callable[[Day], float]],
    show: Callable[[float], str] = formatting.compact,
) -> Chart:
    values = {label: [max(measure(counts), 0) for measure in series.values()] for label, counts in columns.items()}
    return chart_of(heading, values, list(series), show)


def total_of(days: Mapping[int, Counts]) -> Day:
    return Counter(add({}, *days.values()))


def charts_of(counted: Mapping[int, Counts], total: Day, today: int) -> list[Chart]:
    span = range(today - (DAYS - 1) * DAY, today + 1, DAY)
    days = {formatting.day(at): Counter(counted.get(at, {})) for at in span}
    merged, ended = total["merged"], total["merged"] + total["unmerged"]
    runs = sum(total[f"agent:{ending}"] for ending in formatting.ENDINGS)
    lost = total["agent:FAILED"] + total["agent:TIMED_OUT"]
    attempts = {
        f"{n}{'+' * (n == MOST_ATTEMPTS)}": Counter(merged=total[f"attempts:{n}"]) for n in range(1, MOST_ATTEMPTS + 1)
    }
    received, processed, ignored = (formatting.compact(total[name]) for name in ("received", "processed", "ignored"))

    def share(part: float, whole: float, digits: int = 0) -> str:
        return f"{part / whole:.{digits}%}" if whole else "n/a"

    def per_merge(title: str, name: str, show: Callable[[float], str]) -> Chart:
        heading = (title, show(total[name] / merged) if merged else "n/a", "unmerged work included")
        return _chart(heading, days, {("per merge", "violet"): lambda day: ratio(day[name], day["merged"])}, show)

    return [
        _chart(
            ("Deliveries", received, f"received, {processed} processed, {ignored} ignored"),
            days,
            {
                ("processed", "accent"): itemgetter("processed"),
                ("ignored", "idle"): itemgetter("ignored"),
                ("unfinished", "waiting"): lambda day: day["received"] - day["processed"] - day["ignored"],
            },
        ),
        _chart(
            ("Tasks a day", f"{total['started'] / DAYS:,.1f}", f"{total['started']:,.0f} started"),
            days,
            {("started", "accent"): itemgetter("started")},
        ),
        _chart(
            ("Merge rate", share(merged, ended), f"{merged:,.0f} of {ended:,.0f} that ended"),
            days,
            {("merged", "good"): lambda day: ratio(day["merged"], day["merged"] + day["unmerged"])},
            "{:.0%}".format,
        ),
        per_merge("Cost per merged PR", "usd", formatting.usd),
        per_merge("Tokens per merged PR", "tokens", formatting.compact),
        _chart(
            ("Attempts to success", share(total["attempts:1"], merged), "at the first"),
            attempts,
            {("merged", "good"): itemgetter("merged")},
        ),
        _chart(
            ("Failures and time-outs", share(lost, runs, 1), f"of {formatting.plural(runs, 'agent run')}"),
            days,
            {("failed", "bad"): itemgetter("agent:FAILED"), ("timed out", "waiting"): itemgetter("agent:TIMED_OUT")},
        ),
    ]


def percentile(buckets: Mapping[int, float], share: float) -> float:
    """A percentile of bucketed durations, by nearest rank."""
    left = math.ceil(round(share * sum(buckets.values()), 6))
    for bucket in sorted(buckets):
        if (left := left - int(buckets[bucket])) <= 0:
            break
    return float(BUCKET_RATIO**bucket)


def spreads_of(total: Day) -> list[tuple[str, float, list[float]]]:
    """Each state with its number of stays, and the 50th, 95th and 99th percentile of their lengths."""
    by_state: dict[str, dict[int, float]] = {state: {} for state in formatting.STATES}
    for name, count in total.items():
        if name.startswith("t:"):
            _, state, bucket = name.split(":")
            by_state[state][int(bucket)] = count
    return [
        (state, sum(buckets.values()), [percentile(buckets, share) for share in (0.5, 0.95, 0.99)])
        for state, buckets in by_state.items()
        if buckets
    ]
