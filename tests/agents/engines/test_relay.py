import asyncio
import json

import pytest

from autodev.agents.engines.relay import MAX_BODY, MAX_REFUSALS, Relay

BODY = {"model": "m", "system": [], "tools": [], "messages": [{"role": "user", "content": "Go on."}]}
SEARCH = {"type": "web_search_20250305", "name": "web_search", "description": "", "input_schema": {}}


@pytest.fixture
async def relay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # The path of a socket must be short.
    async with (relay := Relay("m")).serving("socket"):
        yield relay


async def post(body=BODY, route="POST /v1/messages?beta=true", length=None):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    reader, writer = await asyncio.open_unix_connection("socket")
    writer.write(f"{route} HTTP/1.1\r\nHost: relay\r\nContent-Length: {length or len(data)}\r\n\r\n".encode() + data)
    try:
        return (await reader.read()).decode()
    finally:
        writer.close()


@pytest.mark.parametrize(
    "change",
    [
        {"route": "GET /v1/models"},
        {"route": "POST /v1/messages/batches"},
        {"body": BODY | {"model": "dearer"}},
        {"body": BODY | {"tools": [SEARCH]}},
        {"body": b"\xff"},
        {"body": b"[" * 50_000},
        {"length": MAX_BODY + 1},
        {"length": "0\r\nTransfer-Encoding: chunked"},
    ],
    ids=range(8),
)
async def test_refuses(relay, change):
    assert (await post(**change)).startswith("HTTP/1.1 403")
    assert not relay.request.done()


async def test_takes_only_the_request_that_it_waits_for(relay):
    first = asyncio.create_task(post())
    await relay.request
    assert "403" in await post()
    call_id = relay.reply(("Read", {"file_path": "a"}))
    assert call_id in await first
    assert "403" in await post()
    result = {"type": "tool_result", "tool_use_id": call_id, "content": "text"}
    second = asyncio.create_task(post(BODY | {"messages": [{"role": "user", "content": [result]}]}))
    assert (await relay.request).result(call_id).content == "text"
    relay.reply(None)
    assert "end_turn" in await second


async def test_stops_listening_when_pestered(relay):
    for _ in range(MAX_REFUSALS):
        assert "403" in await post(b"{}")
    with pytest.raises(OSError):
        await post()
        await post()
