"""The App's identity: its JWT, and tokens for its installations."""

import asyncio
import contextlib
import functools
import re
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import jwt
from cachetools import TLRUCache, TTLCache
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from autodev.app.core.clock import Clock
from autodev.app.core.errors import Refused, RetryLater, SetupError
from autodev.app.core.http import open_session
from autodev.app.core.settings import ServiceSettings
from autodev.app.core.task import Json, RepositoryRef
from autodev.app.github.api import Client, Hosts, NoAccess, RepositoryClient, Rest, Transport, refusals, unless
from autodev.app.github.models import Identity
from autodev.app.github.rate_limits import RateLimits, Update
from autodev.app.github.repository import Repository

RENEW_SECONDS = 300
SUSPENDED_SECONDS = 900
# The share of the App's own hourly requests that reading the delivery log leaves unspent.
LEFT_FOR_TOKENS = 0.2


class TokenScope(NamedTuple):
    installation_id: int
    # With a token for one repository id, a name that has since been reused cannot lead to the wrong repository.
    repository_id: int | None = None
    contents_only: bool = False


class Token(NamedTuple):
    value: str
    expires_at: float


class GitHubApp:
    def __init__(self, settings: ServiceSettings, transport: Transport, clock: Clock) -> None:
        if not settings.app_id:
            raise SetupError("Set AUTODEV_APP_ID to the App's id or client id; `autodev setup` does it for you.")
        self.hosts = transport.hosts
        self._settings = settings
        self._key = _signing_key(settings.read_private_key())
        self.transport = transport
        self._clock = clock
        self._limits: dict[int, RateLimits] = {}
        # Set by a node of a cluster: where each installation's pace is kept.
        self.shared_pace: Callable[[int], Update] | None = None
        self._jwts: TTLCache[None, str] = TTLCache(1, RENEW_SECONDS, clock.now)
        self._tokens: TLRUCache[TokenScope, Token] = TLRUCache(
            10_000, lambda _scope, token, _now: token.expires_at - RENEW_SECONDS, clock.now
        )
        self._minting: WeakValueDictionary[TokenScope, asyncio.Lock] = WeakValueDictionary()
        self._identity: Identity | None = None
        self._identifying = asyncio.Lock()
        # Minting tokens creates no content, so it is not paced.
        unpaced = {"write_spacing_seconds": 0, "writes_per_minute": 10**4, "writes_per_hour": 10**5}
        self.rest = Rest(Client(transport, self._jwt, RateLimits(settings.model_copy(update=unpaced), clock)))
        # With limits of its own, so that reading it never keeps a token from being minted.
        reading = RateLimits(settings, clock, reserve=LEFT_FOR_TOKENS)
        self.delivery_log = Rest(Client(transport, self._jwt, reading), "/app/hook/deliveries")

    async def identity(self) -> Identity:
        """Who the App is. Fetched on first use, since the service must start while GitHub is down."""
        async with self._identifying:
            self._identity = self._identity or Identity.model_validate(await self.rest.get("/app"))
            return self._identity

    async def allows(self, repository: str) -> bool:
        patterns = self._settings.allowed_repos or [f"{(await self.identity()).owner.login}/*"]
        return any(fnmatchcase(repository.lower(), pattern.lower()) for pattern in patterns)

    async def installations(self) -> list[Json]:
        return await self.rest.all("/app/installations")

    async def repositories(self, installation_id: int) -> list[RepositoryRef]:
        listed = await Rest(self.installation(installation_id)).all("/installation/repositories", "repositories")
        served = (item for item in listed if not item["archived"])
        return [RepositoryRef(installation_id, item["id"], item["full_name"]) for item in served]

    def installation(self, installation_id: int, *, contents_only: bool = False) -> Client:
        scope = TokenScope(installation_id, contents_only=contents_only)
        return Client(self.transport, functools.partial(self.token, scope), self._limits_of(installation_id))

    def as_person(self, token: str) -> Rest:
        """A client with the token of somebody who has signed in."""

        async def credential(_rejected: str | None) -> str:
            return token

        return Rest(Client(self.transport, credential, RateLimits(self._settings, self._clock)))

    def _limits_of(self, installation: int) -> RateLimits:
        if installation not in self._limits:
            shared = self.shared_pace(installation) if self.shared_pace else None
            self._limits[installation] = RateLimits(self._settings, self._clock, shared)
        return self._limits[installation]

    def repository(self, ref: RepositoryRef) -> Repository:
        reading = TokenScope(ref.installation_id, contents_only=True)
        credential = functools.partial(self.token, TokenScope(ref.installation_id, ref.id))
        return Repository(
            ref,
            RepositoryClient(self.transport, credential, self._limits_of(ref.installation_id), ref),
            neighbours=self.installation(ref.installation_id, contents_only=True),
            read_token=functools.partial(self.token, reading),
            identity=self.identity,
        )

    async def named(self, name: str) -> RepositoryRef | None:
        """The repository OWNER/NAME, if the App is installed on it and may serve it."""
        if not (re.fullmatch(r"\w[\w.-]*/(?!\.\.?$)[\w.-]+", name, re.ASCII) and await self.allows(name)):
            return None
        installation = await self.rest.find(f"/repos/{name}/installation")
        found = installation and await Rest(self.installation(installation["id"])).find(f"/repos/{name}")
        return RepositoryRef(installation["id"], found["id"], found["full_name"]) if found else None

    async def locate(self, ref: RepositoryRef) -> RepositoryRef:
        """The repository's name and installation as they are now."""
        try:
            return await self._look_up(ref)
        except NoAccess:
            found = None
            with unless(403):
                found = await self.rest.find(f"/repos/{ref.name}/installation")
            if found is None or found["id"] == ref.installation_id:
                raise
            return await self._look_up(RepositoryRef(found["id"], ref.id, ref.name))

    async def _look_up(self, ref: RepositoryRef) -> RepositoryRef:
        try:
            info = await self.repository(ref).info()
        except (Refused, NoAccess):  # Only minting tells a suspension from a removal.
            self._tokens.pop(TokenScope(ref.installation_id, ref.id), None)
            info = await self.repository(ref).info()
        return RepositoryRef(ref.installation_id, ref.id, info.full_name)

    async def token(self, scope: TokenScope, rejected: str | None = None) -> str:
        async with self._minting.setdefault(scope, asyncio.Lock()):
            token = self._tokens.get(scope)
            if token is None or token.value == rejected:
                token = self._tokens[scope] = await self._mint(scope)
            return token.value

    async def _mint(self, scope: TokenScope) -> Token:
        narrowed: dict[str, Any] = {}
        if scope.repository_id:
            narrowed["repository_ids"] = [scope.repository_id]
        if scope.contents_only:
            narrowed["permissions"] = {"contents": "read"}
        try:
            with refusals("a token for the installation"):
                path = f"/app/installations/{scope.installation_id}/access_tokens"
                minted = await self.rest.client.post(path, data=narrowed)
        except Refused as refusal:
            if refusal.status == 403:  # A suspension, or an IP allow list: either may be lifted.
                raise RetryLater(SUSPENDED_SECONDS, str(refusal)) from refusal
            if refusal.status in (404, 422):
                raise NoAccess("AutoDev is not installed on the repository.") from refusal
            raise
        return Token(minted["token"], datetime.fromisoformat(minted["expires_at"]).timestamp())

    async def _jwt(self, _rejected: str | None) -> str:
        if (token := self._jwts.get(None)) is None:
            now = int(self._clock.now())
            claims = {"iat": now - 60, "exp": now + 540, "iss": self._settings.app_id}
            token = self._jwts[None] = jwt.encode(claims, self._key, algorithm="RS256")
        return token


@functools.cache
def _signing_key(pem: str) -> RSAPrivateKey:
    with contextlib.suppress(ValueError, TypeError):
        if isinstance(key := load_pem_private_key(pem.encode(), password=None), RSAPrivateKey):
            return key
    raise SetupError("The private key is not the RSA key, in PEM form, that GitHub gave for the App.")


@contextlib.asynccontextmanager
async def open_transport(settings: ServiceSettings) -> AsyncIterator[Transport]:
    async with open_session() as session:
        yield Transport(session, Hosts(settings.github_url.rstrip("/")))


@contextlib.asynccontextmanager
async def open_app(settings: ServiceSettings, clock: Clock) -> AsyncIterator[GitHubApp]:
    async with open_transport(settings) as transport:
        yield GitHubApp(settings, transport, clock)
