"""Signing in with GitHub: the App's web flow, and the tokens that it gives for a person."""

import base64
import hashlib
import html
import secrets
from dataclasses import dataclass
from urllib.parse import urlencode

from aiohttp import web
from yarl import URL

from autodev.app.testing.github.faults import HOUR, MINUTE
from autodev.app.testing.github.host import MAINTAINER
from autodev.app.testing.github.refusals import Json, Refusal
from autodev.app.testing.github.repository import World

_CONSENT = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Stand-in for GitHub</title>
<h1>Authorize {slug}</h1><p>This stands in for GitHub, and asks for no password.</p>
<form method="post"><label>Username <input name="login" value="{login}"></label>
<button name="authorize" value="1">Authorize</button> <button>Cancel</button></form></html>"""


@dataclass(frozen=True)
class _Grant:
    login: str
    expires_at: float
    redirect_uri: str = ""
    challenge: str = ""


class People:
    def __init__(self, github: World) -> None:
        self.client_secret = secrets.token_hex(20)
        self.callback_urls: list[str] = []
        self._github = github
        self._codes: dict[str, _Grant] = {}
        self._tokens: dict[str, _Grant] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/login/oauth/authorize", self._ask),
            web.post("/login/oauth/authorize", self._decide),
            web.post("/login/oauth/access_token", self._exchange),
        ]

    def token_for(self, login: str) -> str:
        token = f"ghu_{secrets.token_hex(18)}"
        self._tokens[token] = _Grant(login, self._github.clock.now() + 8 * HOUR)
        return token

    def revoke(self, login: str) -> None:
        self._tokens = {token: grant for token, grant in self._tokens.items() if grant.login != login}

    def holder(self, token: str) -> str:
        grant = self._tokens.get(token)
        if grant is None or grant.expires_at <= self._github.clock.now():
            raise Refusal(401, "Bad credentials")
        return grant.login

    def _callback(self, request: web.Request) -> str:
        """A GitHub App's `redirect_uri` must be one of its callback URLs, exactly."""
        if request.query.get("client_id") != self._github.client_id:
            raise web.HTTPNotFound
        wanted = request.query.get("redirect_uri") or next(iter(self.callback_urls), "")
        if wanted not in self.callback_urls:
            raise web.HTTPBadRequest(text="The redirect_uri is not associated with this application.")
        if "code_challenge" in request.query and request.query.get("code_challenge_method") != "S256":
            raise web.HTTPBadRequest(text="code_challenge_method must be S256.")
        return wanted

    async def _ask(self, request: web.Request) -> web.Response:
        self._callback(request)
        page = _CONSENT.format(slug=html.escape(self._github.slug), login=MAINTAINER)
        return web.Response(text=page, content_type="text/html")

    async def _decide(self, request: web.Request) -> web.Response:
        callback, form = self._callback(request), await request.post()
        answer = {"error": "access_denied", "error_description": "The user has denied your application access."}
        if form.get("authorize"):
            answer = {"code": secrets.token_hex(10)}
            login, challenge = self._github.account(str(form["login"])).login, request.query.get("code_challenge", "")
            self._codes[answer["code"]] = _Grant(login, self._github.clock.now() + 10 * MINUTE, callback, challenge)
        state = {"state": request.query["state"]} if "state" in request.query else {}
        raise web.HTTPFound(URL(callback).update_query(answer | state))

    async def _exchange(self, request: web.Request) -> web.Response:
        """A refusal also has status 200, and JSON must be asked for."""
        if self._github.down:
            raise web.HTTPServiceUnavailable
        body = await request.json() if request.content_type == "application/json" else await request.post()
        answer = self._redeem({**request.query, **body})
        if "application/json" in request.headers.get("Accept", ""):
            return web.json_response(answer)
        return web.Response(text=urlencode(answer), content_type="application/x-www-form-urlencoded")

    def _redeem(self, sent: Json) -> Json:
        if (sent.get("client_id"), sent.get("client_secret")) != (self._github.client_id, self.client_secret):
            return {"error": "incorrect_client_credentials"}
        grant = self._codes.pop(sent.get("code", ""), None)
        digest = hashlib.sha256(sent.get("code_verifier", "").encode()).digest()
        proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        if grant is None or grant.expires_at <= self._github.clock.now() or grant.challenge not in ("", proof):
            return {"error": "bad_verification_code"}
        if sent.get("redirect_uri", grant.redirect_uri) != grant.redirect_uri:
            return {"error": "redirect_uri_mismatch"}
        return {
            "access_token": self.token_for(grant.login),
            "expires_in": 8 * HOUR,
            "token_type": "bearer",
            "scope": "",
        }
