"""The way of every API request: log, faults, credentials, limits, redirects, permissions, endpoint, ETag."""

import functools
import hashlib
import json
import re
from email.utils import formatdate
from urllib.parse import unquote, urlencode

import jwt
from aiohttp import web

from autodev.app.testing.github.api import actions, apps, checks, gitdata, graphql, issues, pulls, repos
from autodev.app.testing.github.api.call import ANYONE, APP, INSTALLATION, PERSON, Call, Reply, Route
from autodev.app.testing.github.faults import NO_ANSWER, Exchange, Hook
from autodev.app.testing.github.host import app_key
from autodev.app.testing.github.people import People
from autodev.app.testing.github.refusals import Refusal, not_accessible, not_found
from autodev.app.testing.github.repository import World
from autodev.app.testing.github.site import Site

VERSION = "2022-11-28"
LONGEST_JWT_LIFE = 600
BY_ID = re.compile(r"/repositories/(\d+)")
NEVER_PUBLIC = ("/permission", "/logs")


def all_routes() -> list[Route]:
    areas = (apps, repos, issues, pulls, gitdata, checks, actions, graphql)
    return [route for area in areas for route in area.routes]


@functools.cache
def _compiled_routes() -> list[tuple[Route, re.Pattern[str]]]:
    return [(route, route.compile()) for route in all_routes()]


class Gateway:
    def __init__(self, github: World, site: Site, people: People) -> None:
        self._github, self._site, self._people = github, site, people

    async def serve(self, request: web.Request) -> web.Response:
        path = request.rel_url.raw_path
        # Enterprise Server has nothing at /api/v3/graphql, and nothing but GraphQL beside /api/v3.
        misplaced = path == "/api/v3/graphql" or not (path == "/api/graphql" or path.startswith("/api/v3/"))
        path = path if misplaced else path.removeprefix("/api").removeprefix("/v3")
        body, readable = _parse(await request.read())
        exchange = Exchange(request.method, path, dict(request.query), request.headers, body, self._github.clock.now())
        self._github.requests.append(exchange)
        call = Call(self._github, self._site, self._people, exchange)
        try:
            reply = await self._interfere(self._github.before, exchange)
            if not reply:
                reply = self._answer(call, readable)
                exchange.status, exchange.response = reply.status, reply.body
                reply = await self._interfere(self._github.after, exchange) or reply
        except Exception as error:
            self._github.crashed(error)
            reply = Reply(500, {"message": f"The stand-in or a hook crashed: {error!r}"})
        if reply.status == NO_ANSWER and request.transport:
            request.transport.abort()
        return self._respond(call, reply)

    async def _interfere(self, hooks: list[Hook], exchange: Exchange) -> Reply | None:
        try:
            if self._github.down:
                raise Refusal(503, "No server is currently available to service your request.")
            for hook in list(hooks):
                await hook(exchange)
        except Refusal as refusal:
            exchange.injected = True
            return Reply(refusal.status, refusal.body, refusal.headers)
        return None

    def _answer(self, call: Call, readable: bool) -> Reply:
        """Nothing here awaits, so each request takes effect as a whole."""
        try:
            if call.exchange.headers.get("X-GitHub-Api-Version", VERSION) != VERSION:
                raise Refusal(400, f"The only API version that is supported is {VERSION}.")
            route = self._route(call)
            self._authenticate(call, route)
            if not readable:
                raise Refusal(400, "Problems parsing JSON")
            if "repo" in call.params:
                self._enter_repository(call, route)
            result = route.endpoint(call)
        except Refusal as refusal:
            return Reply(refusal.status, refusal.body, refusal.headers)
        return result if isinstance(result, Reply) else Reply(200, result)

    def _route(self, call: Call) -> Route:
        path = call.exchange.path
        if by_id := BY_ID.match(path):
            names = {str(repo.id): repo.full_name for repo in self._github.repositories}
            path = f"/repos/{names.get(by_id[1], '-/-')}{path[by_id.end() :]}"
        for route, pattern in _compiled_routes():
            if route.method == call.exchange.method and (match := pattern.fullmatch(path)):
                call.params = {name: unquote(value) for name, value in match.groupdict().items()}
                return route
        raise not_found()

    def _authenticate(self, call: Call, route: Route) -> None:
        exchange, endpoint = call.exchange, (route.method, route.template)
        authorization = exchange.headers.get("Authorization", "")
        if route.needs == APP:
            _check_jwt(self._github, authorization)
            self._github.limits.admit_points(self._github.app_id, endpoint, exchange)
        elif route.needs == PERSON:
            call.params[PERSON] = self._people.holder(authorization.partition(" ")[2])
        elif authorization:
            scheme, _, secret = authorization.partition(" ")
            call.token = self._github.token(secret if scheme.lower() in ("bearer", "token") else "")
            self._github.limits.admit(call.token.installation.id, endpoint, exchange)
        elif route.needs == INSTALLATION or (route.needs != ANYONE and exchange.method != "GET"):
            raise Refusal(401, "Requires authentication")

    def _enter_repository(self, call: Call, route: Route) -> None:
        exchange, name = call.exchange, "{owner}/{repo}".format_map(call.params)
        repo = self._github.find_repository(name)
        covered = bool(repo and call.token and call.token.covers(repo))
        if not repo or (repo.private and not covered and route.needs != APP):
            raise not_found()
        call.repo = repo
        if repo.full_name.lower() != name.lower():
            rest = "/".join(["", "repositories", str(repo.id), *exchange.path.split("/")[4:]])
            query = f"?{urlencode(exchange.query)}" if exchange.query else ""
            raise call.moved(f"{self._github.api_url}{rest}{query}")
        reading = exchange.method == "GET"
        if route.needs == APP or (reading and not repo.private and not route.template.endswith(NEVER_PUBLIC)):
            return
        if not covered or not any(call.may(name, "read" if reading else "write") for name in route.needs.split()):
            raise not_accessible()
        if repo.archived and not reading:
            raise Refusal(403, "Repository was archived so is read-only.")

    def _respond(self, call: Call, reply: Reply) -> web.Response:
        exchange, limits = call.exchange, self._github.limits
        data = None if reply.body is None else json.dumps(reply.body).encode()
        headers = {"X-GitHub-Api-Version-Selected": VERSION, "Date": formatdate(self._github.clock.now(), usegmt=True)}
        if data and exchange.method == "GET" and reply.status == 200:
            # An ETag holds only for the token that got it.
            tagged = exchange.headers.get("Authorization", "").encode() + data
            headers["ETag"] = f'W/"{hashlib.sha256(tagged).hexdigest()}"'
            if exchange.headers.get("If-None-Match") == headers["ETag"]:
                reply, data = Reply(304), None
        if call.token:
            if reply.status == 304:
                limits.charge(call.token.installation.id, exchange.resource, -1)
            headers |= limits.headers(call.token.installation.id, exchange.resource)
        if data:
            headers["Content-Type"] = "application/json; charset=utf-8"
        exchange.status, exchange.response = reply.status, reply.body
        return web.Response(status=reply.status or 502, body=data, headers=headers | reply.headers)


def _parse(data: bytes) -> tuple[object, bool]:
    try:
        return json.loads(data) if data else None, True
    except ValueError:
        return None, False


def _check_jwt(github: World, authorization: str) -> None:
    scheme, _, encoded = authorization.partition(" ")
    try:
        # PyJWT would judge the times by the real clock.
        claims = jwt.decode(
            encoded if scheme.lower() == "bearer" else "",
            app_key().public_key(),
            algorithms=["RS256"],
            options={"verify_exp": False, "verify_iat": False},
        )
    except jwt.InvalidTokenError:
        raise Refusal(401, "A JSON web token could not be decoded") from None
    now, issued, expires = github.clock.now(), claims.get("iat"), claims.get("exp")
    if str(claims.get("iss")) not in (str(github.app_id), github.client_id):
        raise Refusal(401, "'Issuer' claim ('iss') must be the App's id or client id")
    if not isinstance(issued, int) or issued > now:
        raise Refusal(401, "'Issued at' claim ('iat') must be an Integer representing a time in the past")
    if not isinstance(expires, int) or expires <= now:
        raise Refusal(401, "'Expiration time' claim ('exp') must be a numeric value representing a future time")
    if expires > now + LONGEST_JWT_LIFE:
        raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")
