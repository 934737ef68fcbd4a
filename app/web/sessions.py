"""Sessions. The cookie is one secret, from which come the row's id, the key to its token, and the CSRF token."""

import base64
import contextlib
import hmac
import secrets
from collections.abc import Mapping
from dataclasses import replace

from aiohttp import web
from cryptography.fernet import Fernet
from yarl import URL

from autodev.app.core.errors import Refused, RetryLater
from autodev.app.core.settings import DashboardSettings
from autodev.app.framework.endpoints import outage
from autodev.app.github import sign_in
from autodev.app.github.api import Unavailable
from autodev.app.runtime.node import Node
from autodev.app.store import sessions
from autodev.app.store.sessions import Session

SESSION = "autodev-session"
# As long as GitHub's token for a person lasts.
LIFE_SECONDS = 8 * 3600
RECHECK_SECONDS = 60
LOOPBACK = ("127.0.0.1", "localhost", "::1")


def derive(secret: str, purpose: str) -> str:
    return hmac.new(secret.encode(errors="replace"), purpose.encode(), "sha256").hexdigest()


def same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def is_admin_token(node: Node, given: str) -> bool:
    token = node.settings.admin_token
    return token is not None and same(given.strip(), token.get_secret_value())


def _cipher(secret: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(bytes.fromhex(derive(secret, "key"))))


class Cookies:
    """Reads and sets cookies. They are `Secure` unless a browser talks plain HTTP to its own machine."""

    def __init__(self, node: Node, request: web.Request) -> None:
        self._request = request
        self.origin = URL("https://unnamed.invalid")
        with contextlib.suppress(ValueError):  # The Host header may be anything.
            self.origin = URL(node.settings_of(DashboardSettings).dashboard_url or request.url).origin()
        self.secure = self.origin.scheme == "https" or self.origin.host not in LOOPBACK
        if self.secure:
            self.origin = self.origin.with_scheme("https")

    def _name(self, name: str) -> str:
        # The prefix keeps a neighbouring subdomain from planting the cookie.
        return f"__Host-{name}" if self.secure else name

    def get(self, name: str) -> str:
        return self._request.cookies.get(self._name(name), "")

    def put(self, response: web.StreamResponse, name: str, value: str, seconds: int) -> None:
        response.set_cookie(self._name(name), value, max_age=seconds, secure=self.secure, httponly=True, samesite="Lax")


def _stored(repositories: Mapping[int, str]) -> dict[str, str]:
    return {str(number): name for number, name in repositories.items()}


async def begin(node: Node, login: str | None, token: str, repositories: Mapping[int, str]) -> str:
    """Store a session, and return its cookie's value. With no `login`, `token` is the admin token."""
    secret, now = secrets.token_urlsafe(32), node.clock.now()
    sealed = _cipher(secret).encrypt(token.encode()).decode()
    session = Session(derive(secret, "id"), login, sealed, _stored(repositories), now, now + LIFE_SECONDS)
    await node.database.write(sessions.add, session)
    return secret


async def end(node: Node, secret: str) -> None:
    await node.database.write(sessions.remove, derive(secret, "id"))


async def resume(node: Node, secret: str, *, max_age: float) -> Session | None:
    """The cookie's session, if it is valid. GitHub is asked again unless its answer is under `max_age` old."""
    now = node.clock.now()
    session = await node.database.read(sessions.get, derive(secret, "id"), now)
    if session is None:
        return None
    token = _cipher(secret).decrypt(session.token).decode()
    if session.login is None:
        return session if is_admin_token(node, token) else None
    if 0 <= now - session.checked_at < max_age:
        return session
    try:
        login, repositories = await sign_in.look_up(node.github, token)
    except sign_in.Revoked:
        login, repositories = session.login, {}
    except (Unavailable, Refused, RetryLater) as error:
        raise outage(error, f"GitHub cannot confirm which repositories you can write to. {error}") from error
    if not repositories:
        await end(node, secret)
        return None
    session = replace(session, login=login, repositories=_stored(repositories), checked_at=now)
    await node.database.write(sessions.update, session)
    return session
