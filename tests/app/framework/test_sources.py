"""A plugin's own webhook sources and polls, and the limits on all of them."""

import asyncio
import hmac
import json
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest

from autodev.app import Event, Rejected, Response
from autodev.app.core.errors import SetupError
from autodev.app.framework.polling import polling
from autodev.app.framework.router import Poll
from autodev.app.web import webhooks

SECRET = "the shop's secret"


@pytest.fixture
async def handled(autodev, router):
    handled = []

    @router.source("shop", secret="SHOP_SIGNING")
    async def shop(ctx, request):
        if request.method == "GET":
            return Response(body=request.query["challenge"])
        sent = request.headers.get("x-sent", "")
        request.verify(request.headers.get("x-signature"), f"{sent}.".encode() + request.body)
        if abs(ctx.now.timestamp() - int(sent)) > 300:
            raise Rejected(401, "Too old.")
        form = request.body.startswith(b"id=")
        order = {name: value for name, [value] in parse_qs(request.body.decode()).items()} if form else request.json()
        return Response([Event(order["id"], order["type"], order)], 201, {"thanks": True})

    @router.on("shop:order")
    async def order(ctx):
        with pytest.raises(LookupError):
            _ = ctx.github
        handled.append((ctx.event, ctx.delivery_id, ctx.sender))

    @router.on("issues")
    async def issue(ctx):
        handled.append(ctx.event)

    await autodev.start({"test": router}, SHOP_SIGNING=SECRET)
    return handled


@pytest.fixture
def send(autodev):
    async def send(body, *, age=0, secret=SECRET):
        body = body if isinstance(body, bytes) else json.dumps({"type": "order.paid"} | body).encode()
        sent = str(int(autodev.now.timestamp() - age))
        signature = hmac.new(secret.encode(), f"{sent}.".encode() + body, "sha256").hexdigest()
        return await autodev.request("shop", body, headers={"X-Sent": sent, "X-Signature": signature})

    return send


async def test_valid_forged_stale_repeated_and_malformed_requests(autodev, handled, send):
    assert await send({"id": "1"}) == await send({"id": "1"}) == (201, '{"thanks": true}')
    assert (await send(b"id=2&type=order.sent"))[0] == 201
    assert (await send({"id": "3"}, secret="a guess"))[0] == (await send({"id": "3"}, age=400))[0] == 401
    assert (await autodev.request("shop", b"{}", headers={"X-Signature": "é"}))[0] == 401
    for malformed in (b"{", b"[]", b"\xff", {}, {"id": 4}, {"id": "\0"}, {"id": "4", "type": "a b"}):
        assert (await send(malformed))[0] == 400
    assert await autodev.request("shop", method="GET", query={"challenge": "<b>"}) == (200, "<b>")
    await autodev.settle()
    assert sorted(handled) == [("shop:order.paid", "shop:1", None), ("shop:order.sent", "shop:2", None)]


async def test_a_source_cannot_pose_as_github(autodev, handled, send, repo):
    posing = {"repository": {"id": repo.id, "full_name": repo.full_name}, "installation": {"id": repo.installation.id}}
    await send({"id": "1", "sender": {"login": "maintainer", "type": "User"}} | posing)
    await send({"id": "2", "type": "issues.opened"})
    await autodev.settle()
    assert handled == [("shop:order.paid", "shop:1", None)]


async def test_a_source_is_off_until_its_secret_is_set(autodev, handled, send):
    await autodev.start(SHOP_SIGNING=" ")
    assert (await send({"id": "1"}, secret=""))[0] == 404


async def test_each_source_has_its_own_rate_and_forgeries_use_none_of_it(autodev, handled, send, repo):
    with pytest.raises(SetupError, match="source shoq"):
        await autodev.start(AUTODEV_WEBHOOK_RATES="shoq=1")
    await autodev.start(AUTODEV_WEBHOOK_RATES="Shop=0.01, github=0.01")
    for _ in range(100):
        assert (await send({"id": "0"}, secret="a guess"))[0] == (await autodev.request("github", b"{}"))[0] == 401
    assert [(await send({"id": name}))[0] for name in "12"] == [201, 429]
    repo.open_issue("One")
    await autodev.wait(timedelta(seconds=101))
    assert (await send({"id": "2"}))[0] == 201
    await autodev.settle()
    assert len(handled) == 3


def test_a_bucket_lets_a_burst_through_and_then_its_rate():
    bucket, start = webhooks.TokenBucket(50), 1_800_000_000
    assert sum(not bucket.wait(start) for _ in range(1000)) == 500
    assert sum(not bucket.wait(start + 2) for _ in range(1000)) == 100


async def test_stalled_unsigned_uploads_do_not_crowd_out_a_signed_delivery(autodev, harness, handled, send, repo):
    url, stalled = urlsplit(harness.server.url), []
    for _ in range(3 * webhooks.LARGE_AT_ONCE):
        _, writer = await asyncio.open_connection(url.hostname, url.port)
        writer.write(b"POST /webhooks/github HTTP/1.1\r\nHost: x\r\nX-Hub-Signature-256: sha256=0\r\n")
        writer.write(b"Content-Length: 20000000\r\n\r\n" + b"x" * (webhooks.SMALL_BYTES + 10))
        await writer.drain()
        stalled.append(writer)
    repo.open_issue("One", "Long. " * 10_000)
    assert (await send({"id": "1"}))[0] == 201
    await autodev.settle()
    assert len(handled) == 2
    for writer in stalled:
        writer.close()


@pytest.mark.faults
async def test_a_poll_resumes_after_faults_and_restarts(autodev, router):
    updates, asked, handled = ["1", "2"], [], []

    @router.poll("feed")
    async def fetch(ctx, after):
        asked.append(after)
        if len(asked) == 2:
            raise ConnectionError
        return [Event(update, "update", {}) for update in updates if update >= (after or "")]

    @router.poll("off", when=lambda ctx: False)
    async def never(ctx, after):
        handled.append("never")

    @router.on("feed:*")
    async def handle(ctx):
        handled.append(ctx.delivery_id)

    await autodev.start({"test": router})
    await autodev.until(lambda: len(asked) > 3)
    await autodev.start()
    updates.append("3")
    await autodev.until(lambda: len(handled) == 3)
    assert (sorted(handled), asked.count(None)) == (["feed:1", "feed:2", "feed:3"], 1)


@pytest.mark.needs_tools
async def test_one_node_polls_and_another_takes_over(autodev, harness):
    polled = []

    def node(name):
        async def fetch(ctx, after):
            polled.append(name)
            return []

        return polling(harness.service, Poll("feed", None, fetch, "test:fetch"))

    await autodev.start()
    first = node("first")
    await first.__aenter__()
    await autodev.until(lambda: polled)
    async with node("second"):
        await autodev.until(lambda: len(polled) > 30)
        assert set(polled) == {"first"}
        await first.__aexit__(None, None, None)
        await autodev.until(lambda: "second" in polled)
