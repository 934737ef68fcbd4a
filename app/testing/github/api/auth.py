"""Who is calling: the App by its JWT, or an installation by its token."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jwt

from autodev.app.testing.github.accounts import Token, app_key
from autodev.app.testing.github.refusals import Refusal

if TYPE_CHECKING:
    from autodev.app.testing.github.server import FakeGitHub

LONGEST_JWT_LIFE = 600
SUSPENDED = "This installation has been suspended"


def check_jwt(github: FakeGitHub, authorization: str) -> None:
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


def installation_token(github: FakeGitHub, secret: str) -> Token:
    token = github.tokens.get(secret)
    if not token or not token.valid_from <= github.clock.now() < token.expires_at:
        raise Refusal(401, "Bad credentials")
    if github.installations.get(token.installation.owner) is not token.installation:
        raise Refusal(401, "Bad credentials")
    if token.installation.suspended_at:
        raise Refusal(403, SUSPENDED)
    return token
