"""The page behind `autodev setup`. It sends the browser to GitHub with the manifest, and takes the answer once."""

import asyncio
import hmac
import html
import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from autodev.app.core.clock import Clock
from autodev.app.core.errors import Refused
from autodev.app.core.settings import ServiceSettings
from autodev.app.core.task import Json
from autodev.app.github.api import Client, Unavailable
from autodev.app.github.app import open_transport
from autodev.app.github.manifest import complete_manifest, save_credentials
from autodev.app.github.rate_limits import RateLimits
from autodev.app.github.rest import Rest, segment
from autodev.app.web.server import listening

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark"><title>Set up AutoDev</title>
<body style="font: 18px system-ui; max-width: 34em; margin: 15vh auto; padding: 0 1em">
<h1>Set up AutoDev</h1>
<p>GitHub will ask you to confirm a new App for {owner}, and then where to install it.
Its credentials are saved on this machine only.</p>
<form method="post" action="{action}"><input type="hidden" name="manifest" value="{manifest}">
<button autofocus style="font: inherit; padding: .5em 1em">Register the App on GitHub</button></form>
</body></html>"""


@dataclass(frozen=True)
class Registration:
    settings: ServiceSettings
    folder: Path
    organisation: str | None
    public_url: str | None
    teams: bool
    public: bool
    # The variables that are set already.
    known: set[str]


class _Page:
    def __init__(self, wanted: Registration, github: Rest) -> None:
        self._wanted = wanted
        self._github = github
        self._one_at_a_time = asyncio.Lock()
        self.state = secrets.token_urlsafe(24)
        self.registered: asyncio.Future[Json] = asyncio.get_running_loop().create_future()

    def _admit(self, request: web.Request) -> None:
        if not hmac.compare_digest(request.query.get("state", "").encode(errors="replace"), self.state.encode()):
            raise web.HTTPForbidden(text="This link is not the one that `autodev setup` printed.")
        if self.registered.done():
            raise web.HTTPGone(text="The App is already registered. This page works once.")

    async def form(self, request: web.Request) -> web.Response:
        self._admit(request)
        wanted, site = self._wanted, self._github.client.transport.hosts.web
        owner = f"/organizations/{quote(wanted.organisation, safe='')}" if wanted.organisation else ""
        manifest = complete_manifest(
            # Names are unique across all of GitHub. This one can be changed on the next page.
            name=f"AutoDev {wanted.organisation or secrets.token_hex(3)}"[:34],
            homepage=wanted.public_url or site,
            public_url=wanted.public_url,
            redirect_url=str(request.url.origin() / "registered"),
            teams=wanted.teams,
            public=wanted.public,
        )
        fields = {
            "owner": wanted.organisation or "your account",
            "action": f"{site}{owner}/settings/apps/new?state={self.state}",
            "manifest": json.dumps(manifest),
        }
        page = _PAGE.format_map({name: html.escape(value) for name, value in fields.items()})
        return web.Response(text=page, content_type="text/html", headers={"Cache-Control": "no-store"})

    async def answer(self, request: web.Request) -> web.Response:
        wanted = self._wanted
        async with self._one_at_a_time:
            self._admit(request)
            try:
                app = await self._github.post(f"/app-manifests/{segment(request.query.get('code', '-'))}/conversions")
            except (Refused, Unavailable) as error:
                raise web.HTTPBadGateway(text=f"{error}\nReload to try again; the code lasts an hour.") from error
            api_url = wanted.settings.github_url
            save_credentials(wanted.folder, app, api_url=api_url, public_url=wanted.public_url, known=wanted.known)
            self.registered.set_result(app)
        raise web.HTTPSeeOther(install_url(app))


def install_url(app: Json) -> str:
    return f"{app['html_url']}/installations/new"


async def register(wanted: Registration, port: int, announce: Callable[[str], object]) -> Json:
    """Serve the page on loopback, tell `announce` its address, and return the App once it is saved."""
    async with open_transport(wanted.settings) as transport:
        page = _Page(wanted, Rest(Client(transport, None, RateLimits(wanted.settings, Clock()))))
        application = web.Application()
        application.add_routes([web.get("/", page.form), web.get("/registered", page.answer)])
        async with listening(application, "127.0.0.1", port) as url:
            await asyncio.to_thread(announce, f"{url}/?state={page.state}")
            return await page.registered
