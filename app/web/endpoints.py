"""Routes that a plugin adds to the API."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    respond: Callable[..., Awaitable[object]]
