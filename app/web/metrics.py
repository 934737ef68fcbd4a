"""`GET /metrics`, for Prometheus."""

import asyncio
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from aiohttp import web

from autodev.app.core.logs import logger
from autodev.app.core.metrics import OTHER, Counts, Measures, Metric, add
from autodev.app.core.scope import Scope
from autodev.app.framework.endpoints import Refusal
from autodev.app.ops import alerts, rollup
from autodev.app.runtime.node import Node
from autodev.app.runtime.telemetry import catalogue
from autodev.app.store import activity, totals
from autodev.app.web import access, bodies, sessions

log = logger(__name__)

HEADERS = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8", "Cache-Control": "no-store"}
REFUSAL = "Send AUTODEV_METRICS_TOKEN or the admin token as `Authorization: Bearer TOKEN`."
# Prometheus gives up after ten.
DATABASE_SECONDS = 8


def route(node: Node) -> web.RouteDef:
    token = node.settings.metrics_token

    async def respond(request: web.Request) -> web.Response:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        try:
            has_token = token and scheme.lower() == "bearer" and sessions.same(given.strip(), token.get_secret_value())
            if not has_token and (await access.identify(node, request)).login is not None:
                raise Refusal(401, REFUSAL)
        except Refusal as refusal:
            return bodies.refused(Refusal(401, REFUSAL) if refusal.status == 401 else refusal)
        return web.Response(body=await scrape(node), headers=HEADERS)

    return web.route("GET", "/metrics", respond)


async def scrape(node: Node) -> bytes:
    """All metrics as text. Without the database, the node's own are still given."""
    measures = node.plugins.supplied(Measures)
    metrics = list(catalogue.OF_A_NODE)
    try:
        async with asyncio.timeout(DATABASE_SECONDS):
            counts = await _stored(node) | catalogue.DATABASE_UP.of(1)
        metrics += [*catalogue.OF_THE_DATABASE, *(metric for each in measures for metric in each.metrics)]
    except Exception as error:
        log.warning("cannot read the metrics from the database", cause=repr(error))
        counts = catalogue.DATABASE_UP.of(0)
    add(counts, node.telemetry.counts, node.github.transport.usage.counts(node.clock.now()))
    agents = [agent for each in measures for agent in each.agents]
    return exposition(metrics, counts, {"source": node.telemetry.sources, "agent": agents})


async def _stored(node: Node) -> Counts:
    await rollup.bring_up_to_date(node)
    read, now = node.database.read, node.clock.now()
    queue, live = await read(activity.queue, Scope(), now), await read(activity.live_tasks)
    readings = await alerts.readings(node)
    return add(
        await read(totals.read),
        *(catalogue.QUEUE.of(queue[status], status) for status in catalogue.QUEUE_STATUSES),
        catalogue.QUEUE_AGE.of(now - (queue["oldest"] or now)),
        *(catalogue.TASKS.of(live.get(state, 0), state) for state in catalogue.LIVE),
        catalogue.AGENTS.of(len(await read(activity.agents_at_work, Scope()))),
        *(each.condition.gauge.of(each.value) for each in readings if each.condition.gauge),
    )


def exposition(metrics: Iterable[Metric], counts: Counts, from_plugins: Mapping[str, Sequence[str]]) -> bytes:
    """Every series of these metrics. `from_plugins` has the values of the labels that plugins decide."""
    from prometheus_client import generate_latest
    from prometheus_client.registry import Collector

    class Families(Collector):
        def collect(self) -> list[Any]:
            return [_family(metric, counts, from_plugins) for metric in metrics]

    return generate_latest(Families())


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
            bounds = [float(bound) for bound in (*metric.buckets, math.inf)]
            below = {bound: sum(number for at, number in amounts.items() if float(at) <= bound) for bound in bounds}
            buckets = [(str(bound).replace("inf", "+Inf"), number) for bound, number in below.items()]
            family.add_metric(labels, buckets, total)
        elif amounts or metric.kind == "counter":  # A gauge that was not read is unknown, which is not zero.
            family.add_metric(labels, amounts.get("", 0) / metric.scale)
    return family
