"""Calls to GitHub's API, with failures as `Refused` or `Unavailable`.

The gidgethub client authenticates at the moment of use, paces itself and revalidates what it has seen.
"""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urljoin

import aiohttp
import gidgethub
from cachetools import TTLCache
from gidgethub.abc import GitHubAPI
from yarl import URL

from autodev.app.core.errors import Refused
from autodev.app.core.task import RepositoryRef
from autodev.app.core.tracing import request_span
from autodev.app.github.rate_limits import Cost, RateLimits
from autodev.app.github.usage import Response, Usage

API_VERSION = "2022-11-28"
# Answers are kept for their ETags, and none outlives its token.
CACHE_BYTES, CACHE_SECONDS = 16 * 1024 * 1024, 3600
# Of the delivery log, only the newest page is asked for twice. The rest would push out the answers that are.
READ_ONCE = re.compile(r"/app/hook/deliveries(/|\?.*cursor=)")
READ_ATTEMPTS = 3
DENIED = (403, 404)
JSON = "application/vnd.github+json"

# Given the token that was just rejected, if any, returns one to use.
Credential = Callable[[str | None], Awaitable[str]]


class NoAccess(Exception):
    """The App can no longer work in the repository."""


class Unavailable(Exception):
    """GitHub failed or did not answer. A write may have landed all the same."""


@dataclass(frozen=True)
class Hosts:
    api: str

    @property
    def web(self) -> str:
        if self.api.endswith("/api/v3"):
            return self.api.removesuffix("/api/v3")
        return self.api.replace("://api.", "://", 1)

    @property
    def graphql(self) -> str:
        return f"{self.api.removesuffix('/v3')}/graphql"

    def serves(self, url: str) -> bool:
        """Whether a link in rendered Markdown leads to GitHub itself."""
        try:
            link, web = URL(url, encoded=True), URL(self.web)
            below = (link.host or "").endswith((f".{web.host}", ".githubusercontent.com"))
            return (link.scheme, link.port) == (web.scheme, web.port) and (link.host == web.host or below)
        except ValueError:
            return False


class Seen(NamedTuple):
    """An answer to revalidate. Its ETag holds only for the token that got it."""

    authorization: str | None
    response: Response


class Transport:
    """What all clients share."""

    def __init__(self, session: aiohttp.ClientSession, hosts: Hosts) -> None:
        self.session = session
        self.hosts = hosts
        self.usage = Usage()
        self.seen: TTLCache[tuple[object, ...], Seen] = TTLCache(
            CACHE_BYTES, CACHE_SECONDS, getsizeof=lambda seen: len(seen.response[2]) + 4000
        )

    async def download(self, url: str, target: Path, limit: int) -> bool:
        """Stream a pre-signed link to a file, with no credential. False if it is gone; the excess is dropped."""
        timeout = aiohttp.ClientTimeout(total=600, sock_read=60)
        with request_span("GitHub download"), _translated():
            async with self.session.get(URL(url, encoded=True), timeout=timeout) as response:
                if response.status >= 500:
                    raise Unavailable(f"A download from GitHub failed with status {response.status}.")
                if response.status != 200:
                    return False
                with target.open("wb") as file:
                    async for chunk in response.content.iter_chunked(1 << 16):
                        if file.write(chunk) and file.tell() > limit:
                            break
        return True


class Client(GitHubAPI):
    def __init__(self, transport: Transport, credential: Credential | None, limits: RateLimits) -> None:
        super().__init__("autodev", base_url=transport.hosts.api)
        self.transport = transport
        self._credential = credential
        self._limits = limits
        self._may_follow = f"{self.base_url}/"

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def graphql(self, query: str, *, endpoint: str = "", **variables: Any) -> Any:
        # gidgethub would send the token to api.github.com, whatever the base URL.
        return await super().graphql(query, endpoint=endpoint or self.transport.hosts.graphql, **variables)

    async def _request(self, method: str, url: str, headers: Mapping[str, str], body: bytes = b"") -> Response:
        graphql = url == self.transport.hosts.graphql
        if not (graphql or url.startswith(f"{self.base_url}/")):
            raise ValueError(f"A GitHub token is never sent to {url}")
        path = url.removeprefix(self.base_url).partition("?")[0]
        cost = Cost.of_graphql(body) if graphql else Cost.of_rest(method, path)
        await self._limits.admit(cost)
        response = await self._authorised(method, url, headers, body)
        location = urljoin(url, response[1].get("location", ""))
        if response[0] in (301, 307) and f"{location}/".startswith(self._may_follow):
            # Followed here because aiohttp would turn a redirected POST into a GET.
            response = await self._authorised(method, location, headers, body)
        await self._limits.observe(cost, *response)
        if response[0] >= 500:
            raise Unavailable(f"GitHub answered {response[0]} to {method} {URL(url).path}.")
        return response

    async def _authorised(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        sent = {**headers, "x-github-api-version": API_VERSION}
        if self._credential is None:
            return await self._exchange(method, url, sent, body)
        token = await self._credential(None)
        response = await self._exchange(method, url, sent | {"authorization": f"Bearer {token}"}, body)
        if response[0] == 401 and (fresh := await self._credential(token)) != token:
            response = await self._exchange(method, url, sent | {"authorization": f"Bearer {fresh}"}, body)
        return response

    async def _exchange(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        if method != "GET":
            return await self._send(method, url, headers, body)
        key = (self._limits, url, headers.get("accept"))
        last, authorization = self.transport.seen.get(key), headers.get("authorization")
        seen = last.response if last and last.authorization == authorization else None
        if seen and "if-none-match" not in headers:
            headers = headers | {"if-none-match": seen[1]["etag"]}
        for _ in range(READ_ATTEMPTS):
            if (response := await self._send(method, url, headers, body))[0] < 500:
                break
        if response[0] == 304 and seen:
            return seen
        worth_keeping = len(response[2]) < CACHE_BYTES // 16 and not READ_ONCE.search(url)
        if response[0] == 200 and "etag" in response[1] and worth_keeping:
            self.transport.seen[key] = Seen(authorization, response)
        return response

    async def _send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        async def send() -> Response:
            request = self.transport.session.request
            with _translated():
                async with request(method, url, headers=headers, data=body or None, allow_redirects=False) as response:
                    return response.status, response.headers, await response.read()

        return await self.transport.usage.observe(self._limits, method, url, send())


class RepositoryClient(Client):
    """Raises `NoAccess` if a 403 or 404 is for the whole repository. GitHub answers alike for a missing thing.

    Otherwise a passing loss of access would read as no configuration, no such writer or no required checks.
    """

    def __init__(self, transport: Transport, credential: Credential, limits: RateLimits, ref: RepositoryRef) -> None:
        super().__init__(transport, credential, limits)
        # It follows a rename, but not an issue that has moved to another repository.
        self._may_follow += f"repositories/{ref.id}/"
        self._name = ref.name

    async def _request(self, method: str, url: str, headers: Mapping[str, str], body: bytes = b"") -> Response:
        response = await super()._request(method, url, headers, body)
        if response[0] in DENIED:
            asking = {"user-agent": self.requester, "accept": JSON}
            status, _, _ = await super()._request("GET", f"{self.base_url}/repos/{self._name}", asking)
            if status in DENIED:
                raise NoAccess(f"AutoDev has no access to {self._name}: GitHub answers {status}.")
        return response


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unavailable(f"GitHub could not be reached: {str(error) or 'timed out'}") from error


@contextlib.contextmanager
def refusals(what: str) -> Iterator[None]:
    """Turn gidgethub's errors into ours, naming the request."""
    try:
        yield
    except gidgethub.HTTPException as error:
        status = error.status_code.value
        if status == 401:  # A new token can be rejected for some seconds.
            raise Unavailable(f"GitHub rejected AutoDev's credentials for {what}: {error}") from error
        raise Refused(status, f"GitHub refused {what} ({status}): {error}") from error
    except gidgethub.GraphQLException as error:
        raise Refused(422, f"GitHub refused {what}: {error}") from error


def segment(name: str) -> str:
    """A name as one part of a path."""
    return quote(name, safe="")


@contextlib.contextmanager
def unless(*statuses: int) -> Iterator[None]:
    """Go on if GitHub refuses with one of these statuses."""
    try:
        yield
    except Refused as refusal:
        if refusal.status not in statuses:
            raise


class Rest:
    """REST calls below a path."""

    def __init__(self, client: Client, base: str = "") -> None:
        self.client = client
        self.base = base

    def _url(self, path: str, query: dict[str, object]) -> str:
        return self.base + path + (f"?{urlencode(query)}" if query else "")

    async def get(self, path: str, accept: str = JSON, **query: object) -> Any:
        with refusals(f"GET {self.base}{path}"):
            found = await self.client.getitem(self._url(path, query), accept=accept)
        if isinstance(found, str):
            raise Unavailable(f"{self.client.base_url} is not GitHub's API. On Enterprise Server it ends in /api/v3.")
        return found

    async def find(self, path: str, **query: object) -> Any:
        """Like `get`, with None for what does not exist."""
        with unless(404, 410):
            return await self.get(path, JSON, **query)
        return None

    async def each(self, path: str, key: str | None = None, **query: object) -> AsyncIterator[Any]:
        with refusals(f"GET {self.base}{path}"):
            url = self._url(path, query | {"per_page": 100})
            async for item in self.client.getiter(url, accept=JSON, iterable_key=key):
                yield item

    async def all(self, path: str, key: str | None = None, **query: object) -> list[Any]:
        return [item async for item in self.each(path, key, **query)]

    async def post(self, path: str, **body: object) -> Any:
        with refusals(f"POST {self.base}{path}"):
            return await self.client.post(self.base + path, data=body, accept=JSON)

    async def patch(self, path: str, **body: object) -> Any:
        with refusals(f"PATCH {self.base}{path}"):
            return await self.client.patch(self.base + path, data=body, accept=JSON)

    async def put(self, path: str, **body: object) -> Any:
        with refusals(f"PUT {self.base}{path}"):
            return await self.client.put(self.base + path, data=body, accept=JSON)

    async def delete(self, path: str) -> None:
        with refusals(f"DELETE {self.base}{path}"):
            await self.client.delete(self.base + path, accept=JSON)

    async def graphql(self, query: str, **variables: Any) -> Any:
        with refusals("a GraphQL request"):
            return await self.client.graphql(query, **variables)
