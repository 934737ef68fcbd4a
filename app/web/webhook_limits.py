"""Rates, and how much a stranger's request may take before its signature has been checked."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

from aiohttp import web
from pydantic import BeforeValidator, Field, PositiveFloat

from autodev.app.core.delivery import Rejected
from autodev.app.core.settings import FromEnvironment

MAX_BYTES = 25 * 1024 * 1024
SMALL_BYTES = 1024 * 1024
LARGE_AT_ONCE = 4
READ_SECONDS = 30
BURST_SECONDS = 10
PLUGIN_RATE = 50.0


def _pairs(value: object) -> object:
    if not isinstance(value, str):
        return value
    pairs = [part.partition("=") for part in value.lower().split(",") if part.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError("write SOURCE=EVENTS_A_SECOND, separated by commas")
    return {name.strip(): rate.strip() for name, _, rate in pairs}


class RateSettings(FromEnvironment):
    """Limits on webhooks."""

    webhook_rates: Annotated[dict[str, PositiveFloat], BeforeValidator(_pairs)] = Field(
        {}, description="Deliveries a second, as in `shop=5,github=200`."
    )


@dataclass
class TokenBucket:
    """Lets `rate` through each second, and ten seconds' worth at once."""

    rate: float
    _full_at: float = 0

    def wait(self, now: float) -> float:
        """Zero if a request may pass now, or else the seconds until one may."""
        full_at = max(self._full_at, now) + 1 / self.rate
        if (over := full_at - now - max(BURST_SECONDS, 1 / self.rate)) > 0.001:
            return over
        self._full_at = full_at
        return 0


class Bodies:
    """Reads webhooks' bodies. Small ones never wait; large ones take turns, so they cannot fill the memory."""

    def __init__(self) -> None:
        self._large = asyncio.Semaphore(LARGE_AT_ONCE)

    async def read(self, request: web.Request) -> bytes:
        if (request.content_length or 0) > MAX_BYTES:
            raise Rejected(413, "The body is over 25 MB.")
        if request.content.is_eof():
            return request.content.read_nowait()
        body = bytearray()
        try:
            async with asyncio.timeout(READ_SECONDS):
                if not await _fill(body, request, SMALL_BYTES):
                    async with self._large:
                        if not await _fill(body, request, MAX_BYTES):
                            raise Rejected(413, "The body is over 25 MB.")
        except TimeoutError:
            raise Rejected(408, f"The body did not arrive in {READ_SECONDS} seconds.") from None
        except (ConnectionError, web.RequestPayloadError):
            raise Rejected(400, "The body was cut short.") from None
        return bytes(body)


async def _fill(body: bytearray, request: web.Request, most: int) -> bool:
    """Whether the body ended within the limit."""
    while len(body) <= most:
        if not (chunk := await request.content.readany()):
            return True
        body += chunk
    return False
