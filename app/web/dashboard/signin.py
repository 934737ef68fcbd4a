"""Signing in, with GitHub or with the admin token, and out."""

import re
import secrets
from urllib.parse import quote, unquote

from aiohttp import web

from autodev.app.core.dashboard_settings import DashboardSettings
from autodev.app.core.errors import Refused, RetryLater
from autodev.app.github import people
from autodev.app.github.api import Unavailable
from autodev.app.github.manifest import CALLBACK_PATH
from autodev.app.web import sessions
from autodev.app.web.access import admits_token, sign_ins
from autodev.app.web.dashboard.visit import Visit

FLOW = "autodev-sign-in"
FLOW_SECONDS = 600


def local(path: str) -> str:
    """Where to go after signing in: only ever a page of this site."""
    return path if re.fullmatch(r"/(?!/)[\w/?&=%.+~:@,-]{0,1000}", path, re.ASCII) else "/"


def _flow(visit: Visit) -> people.WebFlow | None:
    settings = visit.service.settings_of(DashboardSettings)
    if not (settings.client_id and settings.client_secret):
        return None
    callback = str(visit.cookies.origin.with_path(CALLBACK_PATH))
    return people.WebFlow(visit.service.github, settings.client_id, settings.client_secret.get_secret_value(), callback)


async def form(visit: Visit, status: int = 200, error: str = "") -> web.Response:
    ways = {"by_github": _flow(visit) is not None, "by_token": visit.service.settings.admin_token is not None}
    back = local(visit.form.get("next") or visit.asked("next"))
    return visit.render("sign_in.html", status, error=error, next=back, secure=visit.cookies.secure, **ways)


async def to_github(visit: Visit) -> web.Response:
    if (flow := _flow(visit)) is None:
        return await form(visit, 404)
    secret = secrets.token_urlsafe(32)
    response = visit.go(str(flow.consent_url(sessions.derive(secret, "state"), sessions.derive(secret, "verifier"))))
    visit.cookies.put(response, FLOW, f"{secret}.{quote(local(visit.asked('next')), safe='')}", FLOW_SECONDS)
    return response


async def from_github(visit: Visit) -> web.Response:
    secret, _, back = visit.cookies.get(FLOW).partition(".")
    flow, code = _flow(visit), visit.asked("code")
    if not (secret and flow and sessions.same(visit.asked("state"), sessions.derive(secret, "state"))):
        return await form(visit, 400, "This sign-in was begun in another browser, or over ten minutes ago. Try again.")
    if not code:
        return await form(visit, 400, "GitHub did not authorise the sign-in.")
    try:
        async with visit.service.resource(sign_ins).asking_github:
            token = await flow.token(code, sessions.derive(secret, "verifier"))
            login, repositories = await people.look_up(visit.service.github, token)
    except Refused as error:
        return await form(visit, error.status, str(error))
    except (Unavailable, RetryLater, people.Revoked):
        return await form(visit, 502, "GitHub did not answer. Try again.")
    if not repositories:  # Otherwise anyone with a GitHub account could spend the operator's money on uploads.
        return await form(visit, 403, f"{login} cannot write to any repository that AutoDev works on.")
    response = _enter(visit, await sessions.begin(visit.service, login, token, repositories), unquote(back))
    visit.cookies.put(response, FLOW, "", 0)
    return response


async def with_token(visit: Visit) -> web.Response:
    token = visit.form.get("token", "")
    if not admits_token(visit.service, visit.request, token):
        return await form(visit, 401, "That is not the admin token.")
    return _enter(visit, await sessions.begin(visit.service, None, token, {}), visit.form.get("next", ""))


def _enter(visit: Visit, secret: str, back: str) -> web.Response:
    response = visit.go(local(back))
    visit.cookies.put(response, sessions.SESSION, secret, sessions.LIFE_SECONDS)
    return response


async def sign_out(visit: Visit) -> web.Response:
    await sessions.end(visit.service, visit.cookies.get(sessions.SESSION))
    response = visit.go("/sign-in")
    visit.cookies.put(response, sessions.SESSION, "", 0)
    return response
