"""Signing in, with GitHub or with the admin token, and out."""

import re
import secrets
from urllib.parse import quote, unquote

from aiohttp import web

from autodev.app.core.errors import Refused, RetryLater
from autodev.app.core.settings import DashboardSettings
from autodev.app.github import sign_in
from autodev.app.github.api import Unavailable
from autodev.app.github.manifest import CALLBACK_PATH
from autodev.app.web import sessions
from autodev.app.web.access import admits_token, sign_ins
from autodev.app.web.dashboard.context import PageContext

FLOW = "autodev-sign-in"
FLOW_SECONDS = 600


def local(path: str) -> str:
    """Where to go after signing in: only ever a page of this site."""
    return path if re.fullmatch(r"/(?!/)[\w/?&=%.+~:@,-]{0,1000}", path, re.ASCII) else "/"


def _flow(ctx: PageContext) -> sign_in.WebFlow | None:
    settings = ctx.node.settings_of(DashboardSettings)
    if not (settings.client_id and settings.client_secret):
        return None
    callback = str(ctx.cookies.origin.with_path(CALLBACK_PATH))
    return sign_in.WebFlow(ctx.node.github, settings.client_id, settings.client_secret.get_secret_value(), callback)


async def form(ctx: PageContext, status: int = 200, error: str = "") -> web.Response:
    ways = {"by_github": _flow(ctx) is not None, "by_token": ctx.node.settings.admin_token is not None}
    back = local(ctx.form.get("next") or ctx.query("next"))
    return ctx.render("sign_in.html", status, error=error, next=back, secure=ctx.cookies.secure, **ways)


async def to_github(ctx: PageContext) -> web.Response:
    if (flow := _flow(ctx)) is None:
        return await form(ctx, 404)
    secret = secrets.token_urlsafe(32)
    consent = flow.consent_url(sessions.derive(secret, "state"), sessions.derive(secret, "verifier"))
    response = ctx.redirect(str(consent))
    ctx.cookies.put(response, FLOW, f"{secret}.{quote(local(ctx.query('next')), safe='')}", FLOW_SECONDS)
    return response


async def from_github(ctx: PageContext) -> web.Response:
    secret, _, back = ctx.cookies.get(FLOW).partition(".")
    flow, code = _flow(ctx), ctx.query("code")
    if not (secret and flow and sessions.same(ctx.query("state"), sessions.derive(secret, "state"))):
        return await form(ctx, 400, "This sign-in was begun in another browser, or over ten minutes ago. Try again.")
    if not code:
        return await form(ctx, 400, "GitHub did not authorise the sign-in.")
    try:
        async with ctx.node.resource(sign_ins).asking_github:
            token = await flow.token(code, sessions.derive(secret, "verifier"))
            login, repositories = await sign_in.look_up(ctx.node.github, token)
    except Refused as error:
        return await form(ctx, error.status, str(error))
    except (Unavailable, RetryLater, sign_in.Revoked):
        return await form(ctx, 502, "GitHub did not answer. Try again.")
    if not repositories:  # Otherwise anyone with a GitHub account could spend the operator's money on uploads.
        return await form(ctx, 403, f"{login} cannot write to any repository that AutoDev works on.")
    response = _enter(ctx, await sessions.begin(ctx.node, login, token, repositories), unquote(back))
    ctx.cookies.put(response, FLOW, "", 0)
    return response


async def with_token(ctx: PageContext) -> web.Response:
    token = ctx.form.get("token", "")
    if not admits_token(ctx.node, ctx.request, token):
        return await form(ctx, 401, "That is not the admin token.")
    return _enter(ctx, await sessions.begin(ctx.node, None, token, {}), ctx.form.get("next", ""))


def _enter(ctx: PageContext, secret: str, back: str) -> web.Response:
    response = ctx.redirect(local(back))
    ctx.cookies.put(response, sessions.SESSION, secret, sessions.LIFE_SECONDS)
    return response


async def sign_out(ctx: PageContext) -> web.Response:
    await sessions.end(ctx.node, ctx.cookies.get(sessions.SESSION))
    response = ctx.redirect("/sign-in")
    ctx.cookies.put(response, sessions.SESSION, "", 0)
    return response
