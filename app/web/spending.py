"""Spend, merges and proof over time, for the API and the dashboard. The endpoint's docstring is published."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from autodev.app.core.metrics import Counts
from autodev.app.core.scope import Scope
from autodev.app.core.task import Json
from autodev.app.framework.endpoints import ApiRequest, Endpoint, Fields
from autodev.app.framework.service import node_of
from autodev.app.ops import rollup
from autodev.app.ops.housekeeping.settings import HousekeepingSettings
from autodev.app.store import activity, spending
from autodev.app.store.figures import DAY, day_of

NO_REPOSITORY, NO_MODEL = "No repository", "Not recorded"


class Filter(Fields):
    by: Literal["repository", "model"] = Field("repository", description="`repository` or `model`.")
    per: Literal["day", "week"] = Field("day", description="`day` or `week`.")
    days: int = Field(30, ge=1, le=365, description="How many days, with today.")
    repository: str | None = Field(None, description="OWNER/NAME.")


class Figures(BaseModel):
    spent_usd: float = Field(description="All model calls. One that is under way counts at its worst case.")
    merged: int
    unmerged: int = Field(description="Runs that aimed at a pull request, and ended without a merge.")
    runs_usd: float = Field(description="What the merged and the unmerged runs cost, whenever they spent it.")
    judged: int = Field(description="The merges whose verdict is recorded.")
    proven: int
    cost_per_merge_usd: float | None
    share_proven: float | None = Field(description="Of `judged`, from 0 to 1.")


class Group(Figures):
    name: str = Field(description="The repository or the model.")


class Row(Group):
    period: str


class Spending(BaseModel):
    periods: list[str] = Field(description="The first day of each period in UTC, as far back as figures are kept.")
    total: Figures
    groups: list[Group] = Field(description="The dearest first.")
    rows: list[Row] = Field(description="Each group in each period in which it has anything.")


def summed(parts: Iterable[Mapping[str, Any]]) -> Json:
    """The `Figures` of several together. Ratios are worked out afresh, never averaged."""
    parts = list(parts)
    total: Json = {name: round(sum(part[name] for part in parts), 9) for name in ("spent_usd", "runs_usd")}
    total |= {name: round(sum(part[name] for part in parts)) for name in ("merged", "unmerged", "judged", "proven")}
    return total | {
        "cost_per_merge_usd": round(total["runs_usd"] / total["merged"], 6) if total["merged"] else None,
        "share_proven": round(total["proven"] / total["judged"], 6) if total["judged"] else None,
    }


def periods_of(since: int, today: int, per: str) -> dict[int, str]:
    """Each day's period. A week begins on Monday, but none before `since`."""
    periods, start = {}, ""
    for at in range(since, today + 1, DAY):
        date = datetime.fromtimestamp(at, UTC).date()
        if at == since or per == "day" or date.weekday() == 0:
            start = date.isoformat()
        periods[at] = start
    return periods


def report(amounts: Iterable[tuple[int, str, Counts]], periods: Mapping[int, str]) -> Json:
    """The `Spending` of stored amounts, each with its day and its group's name."""
    cells, named = defaultdict(list), defaultdict(list)
    for at, name, counts in amounts:
        if at in periods:  # Another node's clock may be in the next day already.
            stored = dict.fromkeys(spending.AMOUNTS, 0.0) | counts
            cells[periods[at], name].append(stored | {"spent_usd": stored["spent"], "runs_usd": stored["usd"]})
    rows: list[Json] = [
        {"period": period, "name": name} | summed(cells[period, name]) for period, name in sorted(cells)
    ]
    for row in rows:
        named[row["name"]].append(row)
    groups: list[Json] = [{"name": name} | summed(parts) for name, parts in named.items()]
    groups.sort(key=lambda group: (-group["spent_usd"], group["name"]))
    return {"periods": sorted(set(periods.values())), "total": summed(groups), "groups": groups, "rows": rows}


async def get_spending(request: ApiRequest[Filter]) -> object:
    """Spend, merges, the cost of each merge and the share proven, over time, in the repositories that you see."""
    node, viewer, wanted = node_of(request.service), request.viewer, request.fields
    known = viewer.names if viewer.login else await node.database.read(activity.repositories)
    scope = viewer.scope
    if wanted.repository:
        scope = Scope([number for number, name in known.items() if name.lower() == wanted.repository.lower()])
    today, kept = day_of(node.clock.now()), math.ceil(node.settings_of(HousekeepingSettings).keep_figures_days)
    since = today - (min(wanted.days, kept) - 1) * DAY

    def name_of(group: str) -> str:
        if wanted.by == "model":
            return group or NO_MODEL
        return known.get(int(group), f"Repository {group}") if group.isdecimal() else NO_REPOSITORY

    await rollup.bring_up_to_date(node)
    found = await node.database.read(spending.read, scope, since, "model" if wanted.by == "model" else "scope")
    amounts = ((at, name_of(group), counts) for (at, group), counts in found.items())
    return report(amounts, periods_of(since, today, wanted.per))


ENDPOINT = Endpoint("GET", "/api/spending", get_spending, Spending, Filter)
