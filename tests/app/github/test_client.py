"""The GitHub client against servers that are not GitHub."""

import pytest
from aiohttp import web

from autodev.app.core.errors import Refused, RetryLater
from autodev.app.core.settings import ServiceSettings
from autodev.app.github.api import Unavailable
from autodev.app.github.app import TokenScope, open_app


@pytest.fixture
def serve(aiohttp_raw_server):
    async def start(respond):
        async def handle(request):
            server.seen.append(request.path)
            return respond()

        server = await aiohttp_raw_server(handle)
        server.seen = []
        return server

    return start


def app_at(harness, server):
    return open_app(
        ServiceSettings.load(harness.environ | {"AUTODEV_GITHUB_URL": str(server.make_url("/api/v3"))}), harness.clock
    )


async def test_a_credential_goes_to_no_other_host(harness, serve):
    other = await serve(web.Response)
    elsewhere = str(other.make_url("/app"))
    async with app_at(harness, await serve(lambda: web.Response(status=301, headers={"Location": elsewhere}))) as app:
        with pytest.raises(Refused, match="301"):
            await app.identity()
        with pytest.raises(ValueError, match="never sent"):
            await app.installation(1).getitem(elsewhere)
    assert other.seen == []


async def test_a_web_page_in_place_of_the_api_is_explained(harness, serve):
    async with app_at(harness, await serve(lambda: web.Response(text="<html>", content_type="text/html"))) as app:
        with pytest.raises(Unavailable, match="is not GitHub's API"):
            await app.identity()


async def test_reading_the_delivery_log_leaves_a_share_of_the_apps_requests_for_tokens(harness, serve):
    def respond():
        quota = {"limit": 10, "remaining": 10 - len(server.seen), "reset": int(harness.clock.now()) + 3600}
        headers = {f"x-ratelimit-{name}": str(figure) for name, figure in quota.items()}
        return web.json_response({"token": "minted", "expires_at": "2100-01-01T00:00:00Z"}, headers=headers)

    async with app_at(harness, server := await serve(respond)) as app:
        for _ in range(9):
            await app.delivery_log.get("/1")
        with pytest.raises(RetryLater):
            await app.delivery_log.get("/1")
        assert (await app.token(TokenScope(1)), len(server.seen)) == ("minted", 10)
