"""Who is asking."""

import contextlib
import ipaddress
import json
from collections.abc import AsyncIterator, Callable, Iterator

from aiohttp import web
from cachetools import TTLCache

from autodev.app.core.dashboard_settings import DashboardSettings
from autodev.app.framework.endpoints import Viewer
from autodev.app.framework.service import Service
from autodev.app.runtime.node import Node
from autodev.app.web import sessions

CSRF_HEADER = "X-CSRF-Token"
SAFE_METHODS = ("GET", "HEAD")
FAILURES_A_MINUTE = 10


@contextlib.asynccontextmanager
async def failed_sign_ins(service: Service) -> AsyncIterator[TTLCache[str, list[float]]]:
    """By address. Kept in memory, so that a stranger cannot make the database write."""
    yield TTLCache(10_000, 60, service.clock.now)


@contextlib.contextmanager
def attempt(service: Node, request: web.Request) -> Iterator[None]:
    """One try at signing in. Unless the block ends without an exception, it counts against the address."""
    failures = service.resource(failed_sign_ins).setdefault(_source(service, request), [])
    if len(failures) >= FAILURES_A_MINUTE:
        refused = _refusal(web.HTTPTooManyRequests, "Too many failed sign-ins. Try again in a minute.")
        refused.headers["Retry-After"] = "60"
        raise refused
    failures.append(service.clock.now())
    yield
    failures.pop()


def _source(service: Node, request: web.Request) -> str:
    """Each proxy adds the address that it heard from. Whatever stands before those, the client made up."""
    forwarded = ",".join(request.headers.getall("X-Forwarded-For", ())).split(",")
    hops = [*filter(None, map(str.strip, forwarded)), request.remote or ""]
    address = hops[-1 - service.settings_of(DashboardSettings).proxies :][0]
    with contextlib.suppress(ValueError):  # One IPv6 customer has a whole /64.
        if not ipaddress.IPv6Address(address).ipv4_mapped:
            return str(ipaddress.IPv6Network((address, 64), strict=False))
    return address


async def viewer_of(service: Node, request: web.Request) -> Viewer:
    """Raises a 401, 403, 429 or 503 with a JSON body. The request's own body is not read."""
    viewer = await identify(service, request)
    if request.method not in SAFE_METHODS:
        require_own_page(viewer, request, request.headers.get(CSRF_HEADER, ""))
    return viewer


async def identify(service: Node, request: web.Request, *, leaving: bool = False) -> Viewer:
    """For a request that changes anything, GitHub is asked afresh, and `require_own_page` must follow.

    Somebody who is `leaving` can sign out while GitHub is down.
    """
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    bearer = scheme.lower() == "bearer"  # Any other is for a proxy in front.
    if not bearer and (secret := sessions.Cookies(service, request).get(sessions.SESSION)):
        max_age = sessions.RECHECK_SECONDS if request.method in SAFE_METHODS else 0
        return await _signed_in(service, secret, max_age=sessions.LIFE_SECONDS if leaving else max_age)
    if service.settings.admin_token is None:
        raise _refusal(web.HTTPUnauthorized, "This route is off until AUTODEV_ADMIN_TOKEN is set.")
    wrong = _refusal(web.HTTPUnauthorized, "Send the admin token as `Authorization: Bearer TOKEN`.")
    if not bearer:
        raise wrong
    with attempt(service, request):
        if not sessions.is_admin_token(service, given):
            raise wrong
    return Viewer()


async def _signed_in(service: Node, secret: str, *, max_age: float) -> Viewer:
    try:
        session = await sessions.resume(service, secret, max_age=max_age)
    except sessions.Unverified as error:
        raise _refusal(web.HTTPServiceUnavailable, str(error)) from error
    if session is None:
        raise _refusal(web.HTTPUnauthorized, "Your session has ended. Sign in again.")
    names = {int(number): name for number, name in session.repositories.items()}
    return Viewer(session.login, frozenset(names), names, sessions.derive(secret, "csrf"))


def require_own_page(viewer: Viewer, request: web.Request, token: str) -> None:
    foreign = request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
    if viewer.csrf and (foreign or not sessions.same(token, viewer.csrf)):
        raise _refusal(web.HTTPForbidden, "This did not come from a page of your session. Reload and try again.")


def _refusal(kind: Callable[..., web.HTTPException], message: str) -> web.HTTPException:
    return kind(text=json.dumps({"error": message}), content_type="application/json")
