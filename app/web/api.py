"""The API over HTTP: authorise, read the body, call the endpoint."""

import functools
import json

from aiohttp import web

from autodev.app.core.delivery import Rejected
from autodev.app.core.logs import logger
from autodev.app.core.scope import Viewer
from autodev.app.framework import endpoints
from autodev.app.framework.endpoints import Endpoint, Refusal
from autodev.app.framework.service import Service
from autodev.app.ops.housekeeping.disk import require_space
from autodev.app.runtime.node import Node
from autodev.app.web import bodies, metrics
from autodev.app.web.access import viewer_of
from autodev.app.web.bodies import HEADERS

log = logger(__name__)

# Stands for the caller of an open route. No login has a space, so it sees nothing.
NOBODY = Viewer("not signed in")


def routes(node: Node) -> list[web.RouteDef]:
    return [
        web.route(endpoint.method, endpoint.path, functools.partial(_respond, node, endpoint))
        for endpoint in node.plugins.supplied(Endpoint)
    ] + [metrics.route(node)]


async def _respond(node: Node, endpoint: Endpoint, request: web.Request) -> web.Response:
    try:
        answer = await _answer(node, endpoint, request)
    except Rejected as refusal:
        return bodies.refused(refusal)
    except web.HTTPException:
        raise
    except Exception:
        log.exception("API request failed", operation=endpoint.name)
        message = "The request could not be carried out now; the service's log has the cause. Try again."
        return bodies.refused(Refusal(503, message))
    if isinstance(answer, endpoints.Download):
        download = {"Content-Disposition": f'attachment; filename="{answer.name}"'}
        return web.Response(body=answer.content, content_type="text/x-diff", headers=HEADERS | download)
    return web.json_response(text=json.dumps(answer), status=endpoint.status, headers=HEADERS)


async def _answer(node: Node, endpoint: Endpoint, request: web.Request) -> object:
    viewer = NOBODY if endpoint.open else await viewer_of(node, request)
    endpoint.admits(viewer)
    service, target, key = Service(node), request.match_info.get("id", ""), request.headers.get("Idempotency-Key")
    call = functools.partial(endpoints.call, service, viewer, endpoint.name, id=target, key=key)
    if endpoint.method == "GET":  # Probes and browsers add parameters of their own.
        return await call({name: request.query.get(name) for name in endpoint.takes.model_fields})
    if endpoint.upload_bytes:
        # Before the body is read. With a key, it may be the repetition of a job that has its room already.
        if key is None:
            await require_space(service)
        async with bodies.multipart(request, endpoint.upload_bytes(service)) as (fields, file):
            return await call(fields, file=file)
    return await call(await bodies.json_object(request))
