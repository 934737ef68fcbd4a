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
FAILURES_THROUGH_A_PROXY = 100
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
    forwarded = ",".join(request.headers.getall("X-Forwarded-For", ()))
    limits = guess_limits(request.remote or "", forwarded, node.settings_of(DashboardSettings).proxies)
    failures = {sender: node.resource(sign_ins).wrong_tokens.setdefault(sender, []) for sender in limits}
    limited = any(len(failures[sender]) >= most for sender, most in limits.items())
    if sessions.is_admin_token(node, given) and (len(given) >= UNGUESSABLE or not limited):
        return True
    if limited:
        raise TooMany("Too many wrong tokens came from this address. Wait a minute.", 60)
    for times in failures.values():
        times.append(node.clock.now())
    return False


def guess_limits(peer: str, forwarded: str, proxies: int | None) -> dict[str, int]:
    """Whom a wrong token counts against, and how many each may send in a minute.

    Each proxy adds the address that it heard from; any before those, the client made up. Unless the operator says
    otherwise, a peer on this machine or its private network is taken for one proxy. It may be none, or pass on what
    the client wrote, so all that comes through it has a limit too, and counts against nobody who comes another way.
    """
    hops = [*filter(None, map(str.strip, forwarded.split(","))), peer]
    if proxies is None and len(hops) > 1 and _is_near(peer):
        through = f"through {_customer(peer)}"
        return {f"{_customer(hops[-2])[:50]} {through}": FAILURES_A_MINUTE, through: FAILURES_THROUGH_A_PROXY}
    return {_customer(hops[-1 - (proxies or 0) :][0]): FAILURES_A_MINUTE}


def _is_near(address: str) -> bool:
    with contextlib.suppress(ValueError):
        return not ipaddress.ip_address(address.removeprefix("::ffff:")).is_global
    return False


def _customer(address: str) -> str:
    """One IPv6 customer has a whole /64."""
    with contextlib.suppress(ValueError):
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
