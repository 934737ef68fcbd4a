"""Receives webhooks: verify, store, acknowledge. Rates and sizes limit what a stranger's request may take."""

import asyncio
from dataclasses import dataclass

from aiohttp import web

from autodev.app.core.delivery import Delivery, Rejected
from autodev.app.core.errors import SetupError
from autodev.app.core.logs import logger
from autodev.app.framework.context import background
from autodev.app.framework.endpoints import TooMany
from autodev.app.framework.webhooks import Request, Response, to_store
from autodev.app.runtime.node import Node
from autodev.app.runtime.registry import Source
from autodev.app.sources import github
from autodev.app.web import bodies

log = logger(__name__)

MAX_BYTES = 25 * 1024 * 1024
SMALL_BYTES = 1024 * 1024
LARGE_AT_ONCE = 4
READ_SECONDS = 30
BURST_SECONDS = 10
PLUGIN_RATE = 50.0
VERIFY_SECONDS = 10


@dataclass
class TokenBucket:
    """Lets `rate` through each second, and ten seconds' worth at once."""

    rate: float
    _full_at: float = 0

    def wait(self, now: float) -> float:
        """Zero if a request may pass now, or else the seconds until one may."""
        full_at = max(self._full_at, now) + 1 / self.rate
        if (over := full_at - now - max(BURST_SECONDS, 1 / self.rate)) > 0.001:
            return over
        self._full_at = full_at
        return 0


def routes(node: Node) -> list[web.RouteDef]:
    ingress = _Ingress(node)
    path = "/webhooks/{source}"
    return [web.post(path, ingress.receive), web.get(path, ingress.receive, allow_head=False)]


class _Ingress:
    def __init__(self, node: Node) -> None:
        assert node.settings.webhook_secret
        self._node = node
        self._secret = node.settings.webhook_secret.get_secret_value()
        self._large = asyncio.Semaphore(LARGE_AT_ONCE)
        # GitHub never sends again by itself, so it has no limit unless the operator sets one.
        rates = dict.fromkeys(node.plugins.named(Source), PLUGIN_RATE) | node.settings.webhook_rates
        if unknown := rates.keys() - {"github", *node.plugins.named(Source)}:
            raise SetupError(f"AUTODEV_WEBHOOK_RATES: no loaded plugin has the source {min(unknown)}.")
        # Only what was verified is counted. A handshake by GET is often unsigned, so it is counted apart.
        self._buckets = {
            (name, method): TokenBucket(rate) for name, rate in rates.items() for method in ("GET", "POST")
        }
        self._log_rate = TokenBucket(2)
        self._unlogged = 0

    async def receive(self, request: web.Request) -> web.Response:
        source = request.match_info["source"]
        try:
            if source != "github":
                return await self._from_plugin(source, request)
            if request.method != "POST":
                raise Rejected(405, "GitHub's webhooks come by POST.")
            github.signature_of(request.headers)
            event = github.verify(request.headers, await self._read(request), self._secret)
            self._admit(source, request)
            # A verified id has nothing that JSON would escape.
            answer = f'{{"delivery_id": "{event.id}", "status": "{await self._store(event)}"}}'
            return web.Response(body=answer.encode(), status=202, content_type="application/json")
        except Rejected as rejection:
            self._node.telemetry.rejected(source, rejection.status)
            self._log_rejection(source, rejection)
            return bodies.refused(rejection)

    async def _read(self, request: web.Request) -> bytes:
        """Read the body. Small ones never wait; large ones take turns, so they cannot fill the memory."""
        if (request.content_length or 0) > MAX_BYTES:
            raise Rejected(413, "The body is over 25 MB.")
        if request.content.is_eof():
            return request.content.read_nowait()
        body = bytearray()
        async with bodies.in_time(READ_SECONDS):
            if not await bodies.copy(request.content.read, body.extend, SMALL_BYTES):
                async with self._large:
                    if not await bodies.copy(request.content.read, body.extend, MAX_BYTES - len(body)):
                        raise Rejected(413, "The body is over 25 MB.")
        return bytes(body)

    async def _from_plugin(self, name: str, request: web.Request) -> web.Response:
        source = self._node.plugins.named(Source).get(name)
        if source is None or not (secret := self._node.environ.get(source.secret, "").strip()):
            raise Rejected(404, "No such source, or its secret is not set. GitHub's webhooks go to /webhooks/github.")
        body = await self._read(request)
        given = Request(method=request.method, headers=request.headers, query=request.query, body=body, secret=secret)
        try:
            async with asyncio.timeout(VERIFY_SECONDS):
                response = await source.run(background(self._node, source.handler), given)
            events, answer = [to_store(name, event) for event in response.events], _answer(response)
        except Rejected:
            raise
        except (LookupError, ValueError, RecursionError) as error:
            raise Rejected(400, "The request is malformed.") from error
        except Exception as error:
            raise Rejected(500, "The source failed; the service's log says why.") from error
        if events:
            self._admit(name, request)
        for event in events:
            await self._store(event)
        return answer

    def _admit(self, source: str, request: web.Request) -> None:
        if (bucket := self._buckets.get((source, request.method))) and (wait := bucket.wait(self._node.clock.now())):
            raise TooMany("This source is over its rate in AUTODEV_WEBHOOK_RATES.", wait)

    async def _store(self, event: Delivery) -> str:
        try:
            status = await self._node.receive(event)
        except Exception:
            log.exception("webhook not stored", delivery_id=event.id)
            raise Rejected(503, "The delivery could not be stored.") from None
        if status != "stored":  # A stored one is logged as it is handled.
            log.info("webhook received", delivery_id=event.id, name=event.name, status=status)
        return status

    def _log_rejection(self, source: str, rejection: Rejected) -> None:
        """Log a few rejections a second, so that a flood cannot fill the disk."""
        if self._log_rate.wait(self._node.clock.now()):
            self._unlogged += 1
            return
        details = {"source": source[:40], "status": rejection.status, "cause": str(rejection)}
        log.warning("webhook rejected", **details, unlogged=self._unlogged, exc_info=rejection.__cause__)
        self._unlogged = 0


def _answer(response: Response) -> web.Response:
    # A handshake echoes what the caller sent, which a browser must not take for a page.
    headers = {"X-Content-Type-Options": "nosniff"}
    if isinstance(response.body, str):
        return web.Response(text=response.body, status=response.status, headers=headers)
    return web.json_response(dict(response.body), status=response.status, headers=headers)
