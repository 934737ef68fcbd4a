"""What a plugin's source is given, and what it gives back."""

import hmac
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from autodev.app.core.delivery import Delivery, Rejected
from autodev.app.sources.github import json_object

EVENT_NAME = r"[\w.:/-]{1,200}"


@dataclass(frozen=True)
class Event:
    """What a source yields. Handlers ask for it as `SOURCE:NAME`. Of those with one `id`, only the first is handled."""

    id: str
    name: str
    payload: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not (isinstance(self.id, str) and 0 < len(self.id) <= 300 and self.id.isprintable()):
            raise ValueError(f"An event's id is 1 to 300 printable characters, not {repr(self.id)[:60]}")
        if not (isinstance(self.name, str) and re.fullmatch(EVENT_NAME, self.name, re.ASCII)):
            raise ValueError(f"An event's name is 1 to 200 letters, digits and `_.:/-`, not {repr(self.name)[:60]}")


@dataclass(frozen=True, kw_only=True)
class Request:
    """A request to `/webhooks/SOURCE`, with the source's secret."""

    method: str
    # Names match in any case.
    headers: Mapping[str, str] = field(repr=False)
    query: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    secret: str = field(repr=False)

    def verify(self, signature: str | None, message: bytes | None = None, *, digest: str = "sha256") -> None:
        """Reject with 401 unless `signature` is the hex HMAC, under the secret, of `message` or else of the body."""
        expected = hmac.new(self.secret.encode(), self.body if message is None else message, digest).hexdigest()
        if not hmac.compare_digest((signature or "").lower().encode(errors="replace"), expected.encode()):
            raise Rejected(401, "The signature is missing, or does not match the secret.")

    def json(self) -> dict[str, Any]:
        """The body; rejects with 400 unless it is a JSON object."""
        return json_object(self.body)


@dataclass(frozen=True)
class Response:
    """A source's answer, sent once its events are on disk. A string goes as plain text, and a mapping as JSON."""

    events: Sequence[Event] = ()
    status: int = 200
    body: str | Mapping[str, Any] = ""


def to_store(source: str, event: Event) -> Delivery:
    """The delivery under which a source's event is stored."""
    payload = dict(event.payload)
    return Delivery(f"{source}:{event.id}", source, f"{source}:{event.name}", json.dumps(payload).encode(), payload)


def require_fresh(sent: float, now: float, seconds: float = 300) -> None:
    """Reject a webhook whose signed time is too far from now, so that a recording cannot be played again."""
    if not abs(now - sent) <= seconds:
        raise Rejected(401, f"The request's time is over {seconds:g} seconds from this service's clock.")
