"""Finds out who sent a request, from the admin token or a session's cookie."""

import asyncio
import contextlib
import ipaddress
from collections.abc import AsyncIterator
from dataclasses import dataclass

from aiohttp import web
from cachetools import TTLCache

from autodev.app.core.scope import Viewer
from autodev.app.core.settings import UNGUESSABLE, DashboardSettings
from autodev.app.framework.endpoints import Refusal, TooMany
from autodev.app.framework.service import Service
from autodev.app.runtime.node import Node
from autodev.app.web import sessions

CSRF_HEADER = "X-CSRF-Token"
SAFE_METHODS = ("GET", "HEAD")
FAILURES_A_MINUTE = 10
SIGN_INS_AT_ONCE = 8


@dataclass(frozen=True)
class SignIns:
    """What a node remembers of tries at signing in. In memory, so that a stranger cannot make the database write."""

    # The times of the last minute's wrong tokens, by address.
    wrong_tokens: TTLCache[str, list[float]]
    # Anybody can make the node ask GitHub about a sign-in, which must leave connections for the tasks.
    asking_github: asyncio.Semaphore


@contextlib.asynccontextmanager
async def sign_ins(service: Service) -> AsyncIterator[SignIns]:
    yield SignIns(TTLCache(10_000, 60, service.clock.now), asyncio.Semaphore(SIGN_INS_AT_ONCE))


def admits_token(node: Node, request: web.Request, given: str) -> bool:
    """Whether this is the admin token. Raises a 429 for an address that has sent too many wrong ones.

    A token too long to guess is never refused, since strangers may share its holder's address.
    """
    failures = node.resource(sign_ins).wrong_tokens.setdefault(_address_of(node, request), [])
    limited = len(failures) >= FAILURES_A_MINUTE
    if sessions.is_admin_token(node, given) and (len(given) >= UNGUESSABLE or not limited):
        return True
    if limited:
        raise TooMany("Too many wrong tokens came from this address. Wait a minute.", 60)
    failures.append(node.clock.now())
    return False


def _address_of(node: Node, request: web.Request) -> str:
    """The client's address. Each proxy adds the one that it heard from; any before those, the client made up."""
    forwarded = ",".join(request.headers.getall("X-Forwarded-For", ())).split(",")
    hops = [*filter(None, map(str.strip, forwarded)), request.remote or ""]
    address = hops[-1 - node.settings_of(DashboardSettings).proxies :][0]
    with contextlib.suppress(ValueError):  # One IPv6 customer has a whole /64.
        if not ipaddress.IPv6Address(address).ipv4_mapped:
            return str(ipaddress.IPv6Network((address, 64), strict=False))
    return address


async def viewer_of(node: Node, request: web.Request) -> Viewer:
    """Who calls the API. Raises a 401, 403, 429 or 503 without reading the body."""
    viewer = await identify(node, request)
    if request.method not in SAFE_METHODS:
        require_own_page(viewer, request, request.headers.get(CSRF_HEADER, ""))
    return viewer


async def identify(node: Node, request: web.Request, *, leaving: bool = False) -> Viewer:
    """Who sent a request. For one that changes anything, GitHub is asked afresh; `require_own_page` must follow.

    Somebody who is `leaving` can sign out while GitHub is down.
    """
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    bearer = scheme.lower() == "bearer"  # Any other is for a proxy in front.
    if not bearer and (secret := sessions.Cookies(node, request).get(sessions.SESSION)):
        max_age = sessions.RECHECK_SECONDS if request.method in SAFE_METHODS else 0
        return await _signed_in(node, secret, max_age=sessions.LIFE_SECONDS if leaving else max_age)
    if node.settings.admin_token is None:
        raise Refusal(401, "This route is off until AUTODEV_ADMIN_TOKEN is set.")
    if not (bearer and admits_token(node, request, given)):
        raise Refusal(401, "Send the admin token as `Authorization: Bearer TOKEN`.")
    return Viewer()


async def _signed_in(node: Node, secret: str, *, max_age: float) -> Viewer:
    if (session := await sessions.resume(node, secret, max_age=max_age)) is None:
        raise Refusal(401, "Your session has ended. Sign in again.")
    names = {int(number): name for number, name in session.repositories.items()}
    return Viewer(session.login, frozenset(names), names, sessions.derive(secret, "csrf"))


def require_own_page(viewer: Viewer, request: web.Request, token: str) -> None:
    foreign = request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
    if viewer.csrf and (foreign or not sessions.same(token, viewer.csrf)):
        raise Refusal(403, "This did not come from a page of your present session. Check it, and send it again.")
