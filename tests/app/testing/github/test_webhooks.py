import hmac
import json

from aiohttp import web


def actions(received):
    return [json.loads(body)["action"] for _, body in received]


async def test_events_arrive_signed_and_in_order(github, repo, received):
    repo.open_issue("Hello", labels=["bug"]).close()
    await github.idle()
    assert actions(received) == ["opened", "labeled", "closed"]
    headers, body = received[0]
    assert (
        headers["X-Hub-Signature-256"] == "sha256=" + hmac.digest(github.webhook_secret.encode(), body, "sha256").hex()
    )
    assert headers["X-GitHub-Event"] == "issues"


async def test_unsubscribed_events_are_not_sent(github, repo):
    github.events.remove("issues")
    repo.open_issue("Hello").comment("Anyone?")
    assert [event.name for event in github.webhooks.events] == ["issue_comment.created"]


async def test_the_apps_own_writes_come_back(api, github):
    await api("POST", "issues", {"title": "Hello"})
    sender = github.webhooks.events[0].payload["sender"]
    assert (sender["login"], sender["type"]) == ("autodev[bot]", "Bot")


async def test_held_events_are_released_in_any_order(github, repo, received):
    github.webhooks.hold("issues")
    repo.open_issue("Hello", labels=["bug"]).close()
    await github.idle()
    assert received == []
    github.webhooks.release(github.webhooks.held[-1])
    github.webhooks.resume()
    await github.idle()
    assert actions(received) == ["closed", "opened", "labeled"]


async def test_a_repeat_keeps_its_id(github, repo, received):
    github.webhooks.fate = lambda event: "repeat"
    repo.open_issue("Hello")
    await github.idle()
    assert [headers["X-GitHub-Delivery"] for headers, _ in received] == [github.webhooks.events[0].guid] * 2


async def test_a_dropped_event_can_be_read_from_the_log(api, github, repo, received):
    github.webhooks.drop("issues.opened")
    repo.open_issue("Hello").close()
    await github.idle()
    newest = await api.as_app("GET", "/app/hook/deliveries?per_page=1")
    [lost] = (await api.as_app("GET", newest.headers["Link"].partition(">")[0][1:])).json
    assert (newest.json[0]["status"], lost["status"]) == ("OK", "timed out")
    assert (await api.as_app("GET", "/app/hook/deliveries?status=failure")).json == []
    detail = (await api.as_app("GET", f"/app/hook/deliveries/{lost['id']}")).json
    assert detail["request"]["payload"]["issue"]["title"] == "Hello"
    assert actions(received) == ["closed"]


async def test_an_unreachable_receiver_is_logged_for_three_days(api, github, repo, clock, aiohttp_server):
    server = await aiohttp_server(web.Application())
    github.webhook_url = str(server.make_url("/"))
    await server.close()
    repo.open_issue("Hello")
    await github.idle()
    assert (await api.as_app("GET", "/app/hook/deliveries")).json[0]["status"] == "failed to connect to host"
    clock.advance(73 * 3600)
    assert (await api.as_app("GET", "/app/hook/deliveries")).json == []
