"""The JSON client tells a call that had no effect from one that may have had."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from autodev.app.core.errors import Refused, RetryLater
from autodev.app.core.http import open_session
from autodev.app.framework.outbound import Api, Uncertain

TOKEN = "bot1:a-token-in-the-address"


async def serve(request):
    if "hang" in request.query:
        await asyncio.Event().wait()
    text = "1" * 9_000_000 if "huge" in request.query else f"No {request.path}"
    headers = {"Location": "/elsewhere", "Retry-After": "nan"}
    return web.Response(status=int(request.query.get("status", 200)), text=text, headers=headers)


@pytest.mark.parametrize(
    ("query", "error", "cause"),
    [
        ({"status": "429"}, RetryLater, "fewer requests"),
        ({"status": "404"}, Refused, "404: No /.redacted."),
        ({"status": "307"}, Refused, "307"),
        ({"status": "502"}, Uncertain, "502"),
        ({}, Uncertain, "not JSON"),
        ({"huge": ""}, Uncertain, "over 8 MB"),
        ({"hang": ""}, Uncertain, "did not answer"),
    ],
)
async def test_each_failure_has_its_kind_and_holds_no_token(query, error, cause):
    app = web.Application()
    app.router.add_post("/{path:.*}", serve)
    async with TestServer(app, host="127.0.0.1", handler_cancellation=True) as server, open_session() as http:
        api = Api(http, "Service", str(server.make_url(f"/{TOKEN}")))
        with pytest.raises(error, match=cause) as raised:
            await api.call("POST", "/send", {}, query=query, seconds=0.2 if "hang" in query else 60)
    assert TOKEN not in str(raised.value) + repr(api)


async def test_calls_share_githubs_connections_and_no_cookie(harness):
    async def remember(request):
        answer = web.json_response([dict(request.cookies), request.transport.get_extra_info("peername")])
        answer.set_cookie("visitor", "1")
        return answer

    await harness.start()
    app, http = web.Application(), harness.service.http
    app.router.add_get("/", remember)
    async with TestServer(app, host="127.0.0.1") as server:
        first, second = [await Api(http, name, f"http://localhost:{server.port}").call("GET", "/") for name in "AB"]
    assert first == second
    assert http is harness.service.github.transport.session
