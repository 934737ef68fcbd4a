"""Verify, store, acknowledge. The work comes later."""

from aiohttp import web

from autodev.app.logs import logger
from autodev.app.service import Service
from autodev.app.sources import github
from autodev.app.sources.event import Rejected

log = logger(__name__)

MAX_BYTES = 25 * 1024 * 1024


def routes(service: Service) -> list[web.RouteDef]:
    assert service.settings.webhook_secret
    secret = service.settings.webhook_secret.get_secret_value()

    async def receive(request: web.Request) -> web.Response:
        try:
            if request.match_info["source"] != "github":
                raise Rejected(404, "No such source. GitHub's webhooks go to /webhooks/github.")
            event = github.verify(request.headers, await _body(request), secret)
        except Rejected as rejection:
            log.warning("webhook rejected", status=rejection.status, cause=str(rejection))
            return web.json_response({"error": str(rejection)}, status=rejection.status)
        try:
            status = await service.receive(event)
        except Exception:
            log.exception("webhook not stored", delivery_id=event.id)
            return web.json_response({"error": "The delivery could not be stored."}, status=503)
        log.info("webhook received", delivery_id=event.id, name=event.name, status=status)
        return web.json_response({"delivery_id": event.id, "status": status}, status=202)

    return [web.post("/webhooks/{source}", receive)]


async def _body(request: web.Request) -> bytes:
    try:
        if (request.content_length or 0) <= MAX_BYTES and len(body := await request.read()) <= MAX_BYTES:
            return body
    except web.HTTPRequestEntityTooLarge:
        pass
    raise Rejected(413, "The body is over 25 MB.")
