"""Signing a person in with the App's web flow, and asking what they can write to."""

import base64
import hashlib
from dataclasses import dataclass

import aiohttp
import gidgethub
from yarl import URL

from autodev.app.core.errors import Refused
from autodev.app.github.api import Unavailable
from autodev.app.github.app import GitHubApp


class Revoked(Exception):
    """GitHub no longer accepts the person's token."""


@dataclass(frozen=True)
class WebFlow:
    app: GitHubApp
    client_id: str
    client_secret: str
    callback_url: str

    def consent_url(self, state: str, verifier: str) -> URL:
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        query = {"client_id": self.client_id, "redirect_uri": self.callback_url, "state": state}
        query |= {"code_challenge": challenge, "code_challenge_method": "S256"}
        return URL(f"{self.app.hosts.web}/login/oauth/authorize").with_query(query)

    async def token(self, code: str, verifier: str) -> str:
        transport = self.app.transport
        form = {"client_id": self.client_id, "client_secret": self.client_secret, "redirect_uri": self.callback_url}
        form |= {"code": code, "code_verifier": verifier}
        url, accept = f"{transport.hosts.web}/login/oauth/access_token", {"Accept": "application/json"}
        try:
            async with transport.session.post(url, data=form, headers=accept, allow_redirects=False) as response:
                answer = await response.json()
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise Unavailable("GitHub did not answer.") from error
        if "access_token" not in answer:
            raise Refused(400, f"GitHub refused the sign-in: {answer.get('error_description') or answer.get('error')}")
        return str(answer["access_token"])


async def look_up(app: GitHubApp, token: str) -> tuple[str, dict[int, str]]:
    """The person's login, and the name of each repository of the App's that they can push to, by id."""
    rest = app.as_person(token)
    try:
        login = (await rest.get("/user"))["login"]
        writable = {}
        for installation in await rest.all("/user/installations", "installations"):
            if installation.get("suspended_at"):
                continue
            for item in await rest.all(f"/user/installations/{installation['id']}/repositories", "repositories"):
                if item.get("permissions", {}).get("push") and await app.allows(item["full_name"]):
                    writable[item["id"]] = item["full_name"]
    except Unavailable as error:
        if isinstance(error.__cause__, gidgethub.HTTPException):  # A 401.
            raise Revoked from error
        raise
    return login, writable
