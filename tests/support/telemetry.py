"""Reading a service's metrics, and a collector for its traces."""

import contextlib
from types import SimpleNamespace

import aiohttp
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from autodev.app.web.server import listening

ADMIN = "stand-in-admin-token"


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        self.series = {(each.name, *sorted(each.labels.items())): each.value for each in self.samples}

    def __call__(self, name, **labels):
        """The sum of the series with these labels, of which there must be one."""
        found = [s.value for s in self.samples if s.name == f"autodev_{name}" and labels.items() <= s.labels.items()]
        assert found, f"no series {name} {labels}"
        return sum(found)

    @property
    def lasting(self):
        """The counters that are kept in the database."""
        counters = {key: value for key, value in self.series.items() if key[0].endswith(("total", "count", "sum"))}
        return {key: value for key, value in counters.items() if not key[0].startswith("autodev_node_")}


async def get_metrics(url, token=ADMIN):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with aiohttp.request("GET", f"{url}/metrics", headers=headers) as response:
        return response.status, await response.text()


async def scrape(url):
    status, text = await get_metrics(url)
    assert status == 200, text
    return Scrape(text)


def _attributes(item):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in item.attributes}


@contextlib.asynccontextmanager
async def collecting():
    """Takes OTLP over HTTP, on loopback."""
    collector = SimpleNamespace(spans=[], headers=[], raw=b"")

    async def take(request):
        collector.headers.append(request.headers)
        collector.raw += (body := await request.read())
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            collector.spans += [
                SimpleNamespace(
                    name=span.name,
                    trace=span.trace_id.hex(),
                    id=span.span_id.hex(),
                    parent=span.parent_span_id.hex(),
                    links=[link.trace_id.hex() for link in span.links],
                    error=span.status.message if span.status.code == 2 else None,
                    attributes=_attributes(span),
                    service=_attributes(batch.resource)["service.name"],
                )
                for scope in batch.scope_spans
                for span in scope.spans
            ]
        return web.Response(content_type="application/x-protobuf")

    application = web.Application()
    application.router.add_post("/v1/traces", take)
    async with listening(application, "127.0.0.1", 0) as collector.url:
        yield collector
