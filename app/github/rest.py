"""REST calls below a path, with failures as `Refused` or `Unavailable`."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any
from urllib.parse import quote, urlencode

from autodev.app.core.errors import Refused
from autodev.app.github.api import JSON, Client, Unavailable, refusals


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
