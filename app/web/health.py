"""Live: the process answers. Ready: it can also take work."""

from autodev.app.framework.endpoints import ApiRequest, Endpoint, Fields, Refusal
from autodev.app.framework.service import node_of
from autodev.app.store import jobs
from autodev.app.web import shapes


async def health(request: ApiRequest[Fields]) -> object:
    """The number of queued jobs that are due, running and dead."""
    service = node_of(request.service)
    counts = await service.database.read(jobs.count_by_status, service.clock.now())
    return {"status": "ok", "jobs": counts | {"running": service.dispatcher.running}}


async def live(_request: ApiRequest[Fields]) -> object:
    """Whether the process answers. It touches nothing else, so a failure calls for a restart."""
    return {"status": "ok"}


async def ready(request: ApiRequest[Fields]) -> object:
    """Whether this node can take deliveries. If not, a 503 gives the causes."""
    if causes := await node_of(request.service).unready():
        raise Refusal(503, " ".join(causes))
    return {"status": "ok"}


ENDPOINTS = [
    Endpoint("GET", "/api/health", health, shapes.Health, open=True),
    Endpoint("GET", "/api/health/live", live, shapes.Ok, open=True),
    Endpoint("GET", "/api/health/ready", ready, shapes.Ok, open=True),
]
