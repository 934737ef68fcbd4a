"""Signed webhooks, the delivery log, and the ways in which delivery goes wrong."""

import asyncio
import hmac
import json
import uuid
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal, Protocol

import aiohttp

from autodev.app.core.clock import Clock
from autodev.app.testing.github.refusals import Json

Fate = Literal["send", "hold", "drop", "repeat"]
LARGEST_PAYLOAD = 25 * 1024 * 1024
PATIENCE = 10


@dataclass(frozen=True, eq=False)
class Event:
    guid: str
    type: str
    action: str | None
    body: bytes = field(repr=False)

    @property
    def name(self) -> str:
        return f"{self.type}.{self.action}" if self.action else self.type

    @property
    def payload(self) -> Json:
        payload: Json = json.loads(self.body)
        return payload

    def matches(self, pattern: str) -> bool:
        return fnmatchcase(self.name, pattern) or self.type == pattern


@dataclass(frozen=True)
class Delivery:
    """One attempt to deliver an event."""

    id: int
    event: Event
    at: float
    status: str
    status_code: int
    redelivery: bool


class Sender(Protocol):
    """What webhooks need of the stand-in."""

    app_id: int
    clock: Clock
    webhook_url: str | None
    webhook_secret: str

    def new_id(self) -> int: ...
    def spawn(self, work: Coroutine[Any, Any, None]) -> None: ...


class Webhooks:
    def __init__(self, github: Sender) -> None:
        self.events: list[Event] = []
        self.deliveries: list[Delivery] = []
        self.held: list[Event] = []
        self.fate: Callable[[Event], Fate] = lambda event: "send"
        # A test may give one that knows its own names and certificates.
        self.session: aiohttp.ClientSession | None = None
        self._github = github
        self._holding: list[str] = []
        self._dropping: list[str] = []
        self._turn = asyncio.Lock()

    def send(self, event_type: str, payload: Json) -> None:
        event = Event(str(uuid.uuid4()), event_type, payload.get("action"), json.dumps(payload).encode())
        if len(event.body) > LARGEST_PAYLOAD:
            return
        self.events.append(event)
        fate = self.fate(event)
        if fate == "drop" or any(map(event.matches, self._dropping)):
            self._log(event, "timed out", 0, redelivery=False)
        elif fate == "hold" or any(map(event.matches, self._holding)):
            self.held.append(event)
        else:
            self._github.spawn(self._deliver(event, redelivery=False))
            if fate == "repeat":
                self.repeat(event)

    def named(self, pattern: str) -> list[Event]:
        """The events so far that match a pattern such as `issues`, `issues.closed` or `check_*`."""
        return [event for event in self.events if event.matches(pattern)]

    def hold(self, pattern: str = "*") -> None:
        self._holding.append(pattern)

    def drop(self, pattern: str = "*") -> None:
        """Lose matching events from now on. The delivery log shows them as failed."""
        self._dropping.append(pattern)

    def release(self, *events: Event) -> None:
        """Send these held events, in the order given, and go on holding."""
        for event in events:
            self.held.remove(event)
            self._github.spawn(self._deliver(event, redelivery=False))

    def resume(self) -> None:
        """Stop holding and dropping, and send what is still held."""
        self._holding.clear()
        self._dropping.clear()
        self.release(*self.held)

    def repeat(self, event: Event) -> None:
        self._github.spawn(self._deliver(event, redelivery=True))

    def headers(self, event: Event) -> dict[str, str]:
        secret = self._github.webhook_secret.encode()
        return {
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/stand-in",
            "X-GitHub-Delivery": event.guid,
            "X-GitHub-Event": event.type,
            "X-GitHub-Hook-Installation-Target-ID": str(self._github.app_id),
            "X-GitHub-Hook-Installation-Target-Type": "integration",
            "X-Hub-Signature": "sha1=" + hmac.new(secret, event.body, "sha1").hexdigest(),
            "X-Hub-Signature-256": "sha256=" + hmac.new(secret, event.body, "sha256").hexdigest(),
        }

    async def close(self) -> None:
        if self.session:
            await self.session.close()

    async def _deliver(self, event: Event, *, redelivery: bool) -> None:
        async with self._turn:  # The lock is fair, which keeps the events in order.
            self._log(event, *await self._post(event), redelivery=redelivery)

    async def _post(self, event: Event) -> tuple[str, int]:
        if not (url := self._github.webhook_url):
            return "failed to connect to host", 502
        self.session = self.session or aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=PATIENCE))
        try:
            async with self.session.post(
                url, data=event.body, headers=self.headers(event), allow_redirects=False
            ) as response:
                code = response.status
        except TimeoutError:
            return "timed out", 0
        except aiohttp.ClientError:
            return "failed to connect to host", 502
        return "OK" if 200 <= code < 300 else f"Invalid HTTP Response: {code}", code

    def _log(self, event: Event, status: str, code: int, *, redelivery: bool) -> None:
        self.deliveries.append(
            Delivery(self._github.new_id(), event, self._github.clock.now(), status, code, redelivery)
        )
