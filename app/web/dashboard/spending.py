"""The page on spending: four plots, each with its table and its CSV."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

from aiohttp import web

from autodev.app.core.task import Json
from autodev.app.framework import endpoints
from autodev.app.framework.service import Service
from autodev.app.web.dashboard import charts, formatting
from autodev.app.web.dashboard.context import PageContext, missing
from autodev.app.web.spending import NO_MODEL, Filter, summed

COLOURS = ("accent", "good", "violet", "waiting", "pink")
OTHERS, ALL = ("The others", "idle"), ("All", "ink")


@dataclass(frozen=True)
class Measure:
    title: str
    figure: str
    show: Callable[[float], str]
    note: Callable[[Json], str]
    # For a ratio, the figures that it is worked out from. It is drawn as lines, since ratios do not stack.
    parts: Sequence[str] = ()

    def said(self, figures: Json) -> str:
        return "n/a" if figures[self.figure] is None else self.show(figures[self.figure])


MEASURES = {
    "spend": Measure("Spend", "spent_usd", formatting.usd, lambda _: "on all model calls"),
    "merges": Measure(
        "Merges", "merged", "{:,.0f}".format, lambda total: f"of {total['merged'] + total['unmerged']:,} that ended"
    ),
    "cost-per-merge": Measure(
        "Cost per merge",
        "cost_per_merge_usd",
        formatting.usd,
        lambda _: "unmerged work included",
        ("runs_usd", "merged"),
    ),
    "proven": Measure(
        "Share proven",
        "share_proven",
        "{:.0%}".format,
        lambda total: f"{total['proven']:,} of {formatting.plural(total['judged'], 'merge')}",
        ("proven", "judged"),
    ),
}


@dataclass(frozen=True)
class Plot:
    chart: charts.Chart
    head: Sequence[str]
    rows: Sequence[Sequence[str]]


def plots_of(report: Json) -> dict[str, Plot]:
    """Each measure's chart and table. The dearest groups have a colour each, and the rest share one."""
    series = {group["name"]: (group["name"], colour) for group, colour in zip(report["groups"], COLOURS, strict=False)}
    shown = [*series.values(), *[OTHERS] * (len(report["groups"]) > len(series))]
    cells = defaultdict(list)
    for row in report["rows"]:
        cells[row["period"], series.get(row["name"], OTHERS)].append(row)
    grid = {_label(period): [summed(cells[period, each]) for each in shown] for period in report["periods"]}
    with_all = {label: [summed(figures), *figures] for label, figures in grid.items()}

    def plot(measure: Measure) -> Plot:
        heading = (measure.title, measure.said(report["total"]), measure.note(report["total"]))
        # A stack shows its total by itself.
        drawn, columns = ([ALL, *shown], with_all) if measure.parts and len(shown) > 1 else (shown, grid)
        values = {label: [each[measure.figure] for each in figures] for label, figures in columns.items()}
        chart = charts.chart_of(heading, values, drawn, measure.show, lines=bool(measure.parts))
        rows = [[label, *map(measure.said, figures)] for label, figures in reversed(with_all.items())]
        return Plot(chart, [name for name, _ in (ALL, *shown)], rows)

    return {name: plot(measure) for name, measure in MEASURES.items()}


def _label(period: str) -> str:
    day = date.fromisoformat(period)
    return f"{day.day} {day:%b}"


def as_text(name: str) -> str:
    """A name that a spreadsheet takes for no formula, number or date, even one that splits cells at semicolons."""
    guarded = re.sub(r"""([;,\t\r\n][\s"]*)(?=[=+@-])""", r"\1'", name)
    return guarded if name[:1].isalpha() else f"'{guarded}"


def csv_of(report: Json, measure: Measure, per: str, by: str) -> str:
    figures, written = (measure.figure, *measure.parts), io.StringIO()
    writer = csv.writer(written)
    writer.writerow((per, by, *figures))
    writer.writerows((row["period"], as_text(row["name"]), *(row[name] for name in figures)) for row in report["rows"])
    return written.getvalue()


async def _report(ctx: PageContext) -> tuple[Json, Filter]:
    fields = {name: value for name in Filter.model_fields if (value := ctx.query(name))}
    return await endpoints.call(Service(ctx.node), ctx.viewer, "get_spending", fields), Filter.model_validate(fields)


async def page(ctx: PageContext) -> web.Response:
    report, wanted = await _report(ctx)
    unknown = sum(group["merged"] for group in report["groups"] if wanted.by == "model" and group["name"] == NO_MODEL)
    return ctx.render(
        "spending.html",
        report=report,
        wanted=wanted,
        plots=plots_of(report),
        measures=MEASURES,
        without_model=unknown,
        since=_label(report["periods"][0]),
        repositories=await ctx.repositories(),
    )


async def download(ctx: PageContext) -> web.Response:
    if (name := ctx.request.match_info["measure"]) not in MEASURES:
        raise missing("table")
    report, wanted = await _report(ctx)
    saved = {"Content-Disposition": f'attachment; filename="autodev-{name}-by-{wanted.by}.csv"'}
    return web.Response(
        text=csv_of(report, MEASURES[name], wanted.per, wanted.by), content_type="text/csv", headers=saved
    )
