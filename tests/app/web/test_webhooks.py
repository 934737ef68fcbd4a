"""Verify, store, acknowledge; and the routes that show what was stored."""

import asyncio
import hmac
import io
import json
from urllib.parse import urlencode

import aiohttp
import pytest

from autodev.app import Router
from autodev.app.sources import github
from support.world import PLANNER, plan

PAYLOAD = json.dumps({"action": "opened", "issue": {"number": 1}}).encode()
ADMIN = {"Authorization": "Bearer stand-in-admin-token"}


@pytest.fixture
async def client(harness, migrated):
    router = harness.routers["test"] = Router()
    handled = []

    @router.on("issues.opened")
    async def remember(ctx):
        handled.append(ctx.payload)

    await harness.start()
    async with aiohttp.ClientSession(harness.server.url) as session:

        class Client:
            seen, get = handled, session.get

            async def send(self, body=PAYLOAD, path="/webhooks/github", **changed):
                signature = "sha256=" + hmac.new(harness.github.webhook_secret.encode(), body, "sha256").hexdigest()
                headers = {"X_GitHub_Event": "issues", "X_GitHub_Delivery": "one", "X_Hub_Signature_256": signature}
                headers = {name.replace("_", "-"): value for name, value in (headers | changed).items() if value}
                async with session.post(path, data=io.BytesIO(body), headers=headers) as response:
                    await harness.settle()
                    return response.status, await response.json()

        yield Client()


async def test_a_delivery_is_stored_and_handled_once(client):
    assert await client.send() == (202, {"delivery_id": "one", "status": "stored"})
    assert await client.send() == (202, {"delivery_id": "one", "status": "duplicate"})
    stored = await (await client.get("/api/deliveries/one", headers=ADMIN)).json()
    assert (stored["event"], stored["status"], [stored["payload"]]) == ("issues.opened", "done", client.seen)


async def test_copies_that_share_a_commit_are_stored_once(client, harness):
    events = [github.parse(name, "issues", PAYLOAD) for name in ["a", "b", "a", *map(str, range(40)), "b"]]
    answers = await asyncio.gather(*map(harness.service.receive, events))
    assert answers == ["stored", "stored", "duplicate", *["stored"] * 40, "duplicate"]
    await harness.settle()
    assert len(client.seen) == 42


async def test_a_flood_is_all_handled_with_its_whole_payloads(client, harness):
    bodies = [{"action": "opened", "issue": {"number": number, "title": "Hello"}} for number in range(1, 201)]
    events = [github.parse(str(id(body)), "issues", json.dumps(body).encode()) for body in bodies]
    await asyncio.gather(*map(harness.service.receive, events))
    assert (await client.send(json.dumps(last := bodies[0] | {"sender": {"login": "a"}}).encode()))[0] == 202
    assert sorted(client.seen, key=lambda body: ("sender" in body, body["issue"]["number"])) == [*bodies, last]


async def test_an_event_that_no_handler_wants_is_acknowledged_and_dropped(client):
    assert await client.send(X_GitHub_Event="star") == (202, {"delivery_id": "one", "status": "ignored"})
    assert (await client.get("/api/deliveries/one", headers=ADMIN)).status == 404


async def test_a_form_body_is_read(client):
    form = urlencode({"payload": PAYLOAD}).encode()
    assert (await client.send(form, Content_Type="application/x-www-form-urlencoded"))[0] == 202
    assert client.seen == [json.loads(PAYLOAD)]


@pytest.mark.parametrize("signature", [None, "sha256=" + "0" * 64, "sha256=é", "sha1=" + "0" * 40, "nonsense"])
async def test_a_bad_or_missing_signature_is_401(client, signature):
    assert (await client.send(X_Hub_Signature_256=signature))[0] == 401
    assert client.seen == []


async def test_malformed_requests_are_400(client):
    for body in (b"", b"{", b"[]", b"null", b"\xff\xfe\xfd", b"[" * 100_000):
        assert (await client.send(body))[0] == 400
    for header in ("X_GitHub_Event", "X_GitHub_Delivery"):
        status, answer = await client.send(**{header: None})
        assert (status, header.replace("_", "-") in answer["error"]) == (400, True)
    assert (await client.send(path="/webhooks/gitlab"))[0] == 404


async def test_a_signed_payload_of_an_odd_shape_is_no_crash(client):
    odd = {"action": "opened", "installation": [], "repository": {"id": 2**80, "full_name": "a/b"}, "issue": 3}
    assert (await client.send(json.dumps(odd).encode()))[0] == 202


async def test_25_mb_is_accepted_and_more_is_413(client):
    assert (await client.send(PAYLOAD.ljust(25 * 2**20)))[0] == 202
    assert (await client.send(PAYLOAD.ljust(25 * 2**20 + 1)))[0] == 413


async def test_all_but_health_need_the_admin_token(client, harness):
    assert (await (await client.get("/api/health")).json())["status"] == "ok"
    for path in ("/api/tasks", "/api/tasks/x", "/api/deliveries/x"):
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "stand-in-admin-token"}):
            assert (await client.get(path, headers=headers)).status == 401
    await harness.start(AUTODEV_ADMIN_TOKEN="")
    async with aiohttp.request("GET", f"{harness.server.url}/api/tasks", headers={"Authorization": "Bearer "}) as off:
        assert off.status == 401


@pytest.mark.no_test_command
async def test_the_task_routes(world):
    first, _ = await world.handed_over()
    world.model.script(PLANNER, plan(question="Which one?"))
    second = world.labelled(first.repo)
    await world.settle()

    async def get(path):
        async with aiohttp.request("GET", world.harness.server.url + path, headers=ADMIN) as response:
            return await response.json()

    newest, oldest = await get("/api/tasks")
    assert (newest["number"], oldest["number"], oldest["repository"]) == (second.number, first.number, "acme/project")
    assert await get("/api/tasks?state=waiting_human_review") == [oldest]
    assert await get(f"/api/tasks?limit=1&before={newest['id']}") == [oldest]
    assert "must be" in (await get("/api/tasks?limit=0"))["error"]
    agents = [event for event in (await get(f"/api/tasks/{oldest['id']}"))["events"] if event["agent"]]
    assert [event["agent"] for event in agents] == ["planner", "coder", "reviewer"]
    assert sum(event["details"]["usd"] for event in agents) == pytest.approx(oldest["cost_usd"], abs=1e-6)
