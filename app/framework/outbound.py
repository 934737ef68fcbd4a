"""JSON calls to services other than GitHub. An error names the service, never the address, which may hold a token."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import aiohttp

from autodev.app.core.errors import Refused, RetryLater

MAX_ANSWER_BYTES = 8 * 1024 * 1024
DEFAULT_WAIT, LONGEST_WAIT = 30.0, 3600.0

Session = aiohttp.ClientSession


class Unreachable(Exception):
    """No connection was made, so nothing was sent."""


class Uncertain(Exception):
    """The request may or may not have had its effect: a timeout, a broken connection, a 5xx, an unreadable answer."""


@dataclass(frozen=True)
class Api:
    """One service's JSON API, called through `Service.http`."""

    http: Session = field(repr=False)
    name: str
    base: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    async def call(
        self, method: str, path: str, body: Any = None, *, query: Mapping[str, str] | None = None, seconds: float = 20
    ) -> Any:
        """The answer's JSON, or None if it is empty. 429 raises RetryLater, and a redirect or another 4xx Refused."""
        url = self.base.rstrip("/") + path if path else self.base
        timeout = aiohttp.ClientTimeout(seconds, connect=10)
        try:
            async with self.http.request(
                method, url, json=body, params=query, headers=self.headers, allow_redirects=False, timeout=timeout
            ) as response:
                content = bytearray()
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > MAX_ANSWER_BYTES:
                        raise Uncertain(f"{self.name}'s answer is over 8 MB.")
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL) as error:
            raise Unreachable(f"{self.name} cannot be reached ({type(error).__name__}).") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Uncertain(f"{self.name} did not answer ({type(error).__name__}).") from None
        return self._read(response.status, response.headers.get("Retry-After"), content.decode(errors="replace"))

    def _read(self, status: int, retry_after: str | None, text: str) -> Any:
        if status == 429:
            raise RetryLater(_wait(retry_after, text), f"{self.name} asks for fewer requests.")
        if status >= 300:
            message = f"{self.name} answered {status}: {self.excerpt(text)}"
            raise Uncertain(message) if status >= 500 else Refused(status, message)
        try:
            return json.loads(text) if text.strip() else None
        except (ValueError, RecursionError):
            raise Uncertain(f"{self.name}'s answer is not JSON.") from None

    def excerpt(self, text: str) -> str:
        """The start of an error, less the credentials: a proxy's page may repeat the request."""
        for part in (*self.base.split("/")[3:], *self.headers.get("Authorization", "").split()):
            text = text.replace(part, "[redacted]") if len(part) > 12 else text
        return text[:300]


def _wait(header: str | None, text: str) -> float:
    """Most services say it in the header; Telegram says it in the body."""
    try:
        seconds = float(header or json.loads(text)["parameters"]["retry_after"])
    except (ValueError, LookupError, TypeError):
        return DEFAULT_WAIT
    return min(max(seconds, 1), LONGEST_WAIT) if math.isfinite(seconds) else DEFAULT_WAIT
