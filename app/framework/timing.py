"""The rules that say when a schedule is next due, given the time of its last run."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from autodev.app.framework.context import Context


@dataclass(frozen=True)
class Every:
    """Once in each period, counted from the first start."""

    period: timedelta

    def __post_init__(self) -> None:
        if not isinstance(self.period, timedelta) or self.period < timedelta(seconds=1):
            raise ValueError(f"The period is a timedelta of a second or more, not {self.period!r}")

    def first(self, now: float) -> float:
        """The last run to assume, for a schedule that has had none."""
        return now - self.period.total_seconds()

    def after(self, last: float) -> float:
        return last + self.period.total_seconds()


class Aligned(Every):
    """At each multiple of the period in Unix time: with a day, at midnight UTC."""

    def after(self, last: float) -> float:
        seconds = self.period.total_seconds()
        return (last // seconds + 1) * seconds


@dataclass(frozen=True)
class Daily:
    """At a time of day. One that the clocks skip comes an hour later, and one that they repeat comes once."""

    at: time
    zone: ZoneInfo

    def first(self, now: float) -> float:
        return now

    def after(self, last: float) -> float:
        day = datetime.fromtimestamp(last, self.zone).date()
        times = (datetime.combine(day + timedelta(days), self.at, self.zone).timestamp() for days in range(-1, 3))
        return next(due for due in times if due > last)


Rule = Every | Daily


def every(period: timedelta | Aligned) -> Every:
    return period if isinstance(period, Aligned) else Every(period)


def chosen(value: Any, make: Callable[[Any], Any]) -> Callable[[Context], Any]:
    """A function that gives the rule for a value, or for what a function chooses. A value is checked at once."""
    if callable(value):
        return lambda ctx: None if (given := value(ctx)) is None else make(given)
    made = make(value)
    return lambda _ctx: made


def daily(at: Any, zone: str | None) -> Callable[[Context], Daily | None]:
    choose, fixed = chosen(at, _time_of_day), ZoneInfo(zone) if zone else None
    return lambda ctx: None if (when := choose(ctx)) is None else Daily(when, fixed or ctx._zone)


def _time_of_day(text: str) -> time:
    if not (isinstance(text, str) and (found := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text))):
        raise ValueError(f'The time of day is written as in "08:30", not {text!r}')
    return time(int(found[1]), int(found[2]))
