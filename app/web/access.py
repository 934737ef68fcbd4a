"""Who is asking."""

import hmac
import json
from dataclasses import dataclass

from aiohttp import web

from autodev.app.service import Service


@dataclass(frozen=True)
class Viewer:
    # None for the holder of the admin token.
    login: str | None = None
    # The ids of the repositories that the person can write to.
    repositories: frozenset[int] = frozenset()

    def may_see(self, repository_id: int | None, authorised_by: str = "") -> bool:
        """What belongs to no repository is seen by the person who asked for it."""
        if self.login is None:
            return True
        return repository_id in self.repositories if repository_id else authorised_by == self.login


async def viewer_of(service: Service, request: web.Request) -> Viewer:
    """Raises a 401 or a 403 with a JSON body."""
    token = service.settings.admin_token
    if token is None:
        raise _unauthorised("This route is off until AUTODEV_ADMIN_TOKEN is set.")
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    matches = hmac.compare_digest(given.strip().encode(errors="replace"), token.get_secret_value().encode())
    if scheme.lower() != "bearer" or not matches:
        raise _unauthorised("Send the admin token as `Authorization: Bearer TOKEN`.")
    return Viewer()


def _unauthorised(message: str) -> web.HTTPException:
    return web.HTTPUnauthorized(text=json.dumps({"error": message}), content_type="application/json")
