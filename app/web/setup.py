"""The page behind `autodev setup`. It sends the browser to GitHub with the manifest, and takes the answer once."""

import asyncio
import html
import json
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from aiohttp import web
from dotenv import set_key

from autodev.app.core.clock import Clock
from autodev.app.core.errors import Refused
from autodev.app.core.settings import ServiceSettings
from autodev.app.core.task import Json
from autodev.app.github.api import Client, Rest, Unavailable, segment
from autodev.app.github.app import open_transport
from autodev.app.github.manifest import CALLBACK_PATH, NOWHERE, WEBHOOK_PATH, read_manifest
from autodev.app.github.rate_limits import RateLimits
from autodev.app.web.server import listening
from autodev.app.web.sessions import same

POLL_SECONDS = 15
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark"><title>Set up AutoDev</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<body style="font: 18px system-ui; max-width: 34em; margin: 15vh auto; padding: 0 1em; overflow-wrap: anywhere">
<main><h1>Set up AutoDev</h1>
<p>GitHub will ask you to confirm a new App for {owner}, and then where to install it.
Its credentials are saved on this machine only.</p>
<p>Then go back to the terminal. Once the service runs, its dashboard will be at <b>{dashboard}</b>.</p>
<form method="post" action="{action}"><input type="hidden" name="manifest" value="{manifest}">
<button autofocus style="font: inherit; padding: .5em 1em; border: 0; border-radius: 6px; color: #fff;
background: #3b5bdb; outline-offset: 2px">Register the App on GitHub</button></form>
</main></body></html>"""


@dataclass(frozen=True)
class Registration:
    settings: ServiceSettings
    folder: Path
    organisation: str | None
    public_url: str | None
    # Where people will sign in, the usual place first.
    dashboards: list[str]
    teams: bool
    public: bool
    # The variables that are set already.
    known: set[str]

    def manifest(self, github: str, redirect_url: str) -> Json:
        manifest, url = read_manifest(), self.public_url
        if self.teams:
            manifest["default_permissions"]["members"] = "read"
        return manifest | {
            # Names are unique across all of GitHub. This one can be changed on the next page.
            "name": f"AutoDev {self.organisation or secrets.token_hex(3)}"[:34],
            "public": self.public,
            "url": url or github,
            "hook_attributes": {"url": (url or NOWHERE) + WEBHOOK_PATH, "active": True},
            "redirect_url": redirect_url,
            "callback_urls": [each + CALLBACK_PATH for each in self.dashboards],
        }

    def save(self, app: Json) -> None:
        """Write the credentials to `.env` and a key file, which only their owner can read. Other lines are kept."""
        key_file, env_file = self.folder / f"autodev-{app['id']}.pem", self.folder / ".env"
        for file in (key_file, env_file):
            os.close(os.open(file, os.O_CREAT | os.O_WRONLY, 0o600))
            file.chmod(0o600)
        key_file.write_text(app["pem"])
        values = {
            "AUTODEV_APP_ID": str(app["id"]),
            "AUTODEV_PRIVATE_KEY_FILE": str(key_file.resolve()),
            "AUTODEV_WEBHOOK_SECRET": app["webhook_secret"] or secrets.token_hex(32),
            "AUTODEV_GITHUB_URL": self.settings.github_url,
            "AUTODEV_CLIENT_ID": app["client_id"],
            "AUTODEV_CLIENT_SECRET": app["client_secret"],
        }
        optional = {"AUTODEV_ADMIN_TOKEN": secrets.token_urlsafe(32)}
        if self.public_url == self.dashboards[0]:
            optional["AUTODEV_DASHBOARD_URL"] = self.dashboards[0]
        if not self.public_url:
            optional["AUTODEV_CATCH_UP_SECONDS"] = str(POLL_SECONDS)
        values |= {name: value for name, value in optional.items() if name not in self.known}
        for name, value in values.items():
            set_key(env_file, name, value, quote_mode="auto")


class _Page:
    def __init__(self, wanted: Registration, github: Rest) -> None:
        self._wanted = wanted
        self._github = github
        self._one_at_a_time = asyncio.Lock()
        self.state = secrets.token_urlsafe(24)
        self.registered: asyncio.Future[Json] = asyncio.get_running_loop().create_future()

    def _admit(self, request: web.Request) -> None:
        if not same(request.query.get("state", ""), self.state):
            raise web.HTTPForbidden(text="This link is not the one that `autodev setup` printed.")
        if self.registered.done():
            raise web.HTTPGone(text="The App is already registered. This page works once.")

    async def form(self, request: web.Request) -> web.Response:
        self._admit(request)
        wanted, site = self._wanted, self._github.client.transport.hosts.web
        owner = f"/organizations/{quote(wanted.organisation, safe='')}" if wanted.organisation else ""
        fields = {
            "owner": wanted.organisation or "your account",
            "dashboard": wanted.dashboards[0],
            "action": f"{site}{owner}/settings/apps/new?state={self.state}",
            "manifest": json.dumps(wanted.manifest(site, str(request.url.origin() / "registered"))),
        }
        page = _PAGE.format_map({name: html.escape(value) for name, value in fields.items()})
        return web.Response(text=page, content_type="text/html", headers={"Cache-Control": "no-store"})

    async def answer(self, request: web.Request) -> web.Response:
        async with self._one_at_a_time:
            self._admit(request)
            try:
                app = await self._github.post(f"/app-manifests/{segment(request.query.get('code', '-'))}/conversions")
            except (Refused, Unavailable) as error:
                raise web.HTTPBadGateway(text=f"{error}\nReload to try again; the code lasts an hour.") from error
            self._wanted.save(app)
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
