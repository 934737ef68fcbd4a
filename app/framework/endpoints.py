"""The API's operations, apart from HTTP. The server, the dashboard's forms and the command line all call these."""

import hashlib
import json
import math
import re
import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from autodev.app.core.delivery import Rejected
from autodev.app.core.errors import Held, Refused, RetryLater
from autodev.app.core.scope import Viewer
from autodev.app.core.task import Task
from autodev.app.framework.fields import Fields as Fields
from autodev.app.framework.fields import complaints
from autodev.app.framework.service import Service, node_of
from autodev.app.github.api import NoAccess, Unavailable
from autodev.app.store import reports

UNKNOWN = "Nothing is stored under that id."


class Refusal(Rejected):
    """Turns a request down, with an HTTP status and a message for the caller."""

    headers: Mapping[str, str] = {}


class TooMany(Refusal):
    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(429, message)
        self.headers = {"Retry-After": str(math.ceil(seconds))}


class Outage(Refusal):
    """Something that the request needs has failed. The message says whether anything may have been changed."""


@dataclass(frozen=True)
class Download:
    """An answer that is a patch to save. Its name has only ASCII letters, digits, dots and hyphens."""

    name: str
    content: bytes


F = TypeVar("F", bound=Fields)


@dataclass(frozen=True)
class ApiRequest(Generic[F]):
    """What an endpoint's function is given."""

    service: Service
    viewer: Viewer
    fields: F
    # The path's `{id}`.
    id: str
    file: Path | None
    # The same for a request that is repeated under one Idempotency-Key, and otherwise unique.
    cause: str
    keyed: bool


@dataclass(frozen=True)
class Endpoint:
    """A supply that adds an operation to the API. `respond` gives it its name, and its docstring describes it."""

    method: str
    path: str
    respond: Callable[[ApiRequest[Any]], Awaitable[Any]]
    # The type of the answer, for the OpenAPI description. With `bytes`, it answers with a `Download`.
    returns: Any
    takes: type[Fields] = Fields
    status: int = 200
    # If set, the body is a multipart form whose `file` has at most so many bytes.
    upload_bytes: Callable[[Service], int] | None = None
    # Raises a `Refusal` before the body is read.
    admits: Callable[[Viewer], None] = lambda _viewer: None
    # Needs no sign-in.
    open: bool = False
    # Any other reads from GitHub before it changes anything, so that an outage leaves all as it was.
    writes_to_github: bool = False

    @property
    def name(self) -> str:
        return self.respond.__name__


async def visible_task(request: ApiRequest[Any]) -> Task:
    """The task that the path names. One that the viewer may not see is refused as if it did not exist."""
    task = await node_of(request.service).database.read(reports.find_task, request.viewer, request.id)
    if task is None:
        raise Refusal(404, UNKNOWN)
    return task


async def call(
    service: Service,
    viewer: Viewer,
    name: str,
    fields: Mapping[str, object] | None = None,
    *,
    id: str = "",
    file: Path | None = None,
    key: str | None = None,
    for_form: bool = False,
) -> Any:
    """Call an operation, and return JSON values or a `Download`. A blank field, as forms send, counts as absent."""
    endpoint = service.named(Endpoint).get(name)
    if endpoint is None or not id.isprintable():
        raise Refusal(404, UNKNOWN)
    endpoint.admits(viewer)
    if key is not None and not re.fullmatch(r"[ -~]{1,255}", key):
        raise Refusal(400, "Idempotency-Key must be 1 to 255 printable ASCII characters.")
    if endpoint.upload_bytes and file is None:
        raise Refusal(400, "A file is required: send the archive as the form's part `file`.")
    cause = hashlib.sha256(json.dumps([viewer.login, name, id, key or secrets.token_hex()]).encode()).hexdigest()[:32]
    taken = _validate(endpoint.takes, fields or {}, for_form)
    try:
        answer = await endpoint.respond(ApiRequest(service, viewer, taken, id, file, cause, keyed=key is not None))
    except (Unavailable, RetryLater, Refused, NoAccess, Held) as error:
        raise outage(error, service.redact(str(error)), partly=endpoint.writes_to_github) from error
    return answer.model_dump(mode="json") if isinstance(answer, BaseModel) else answer


def _validate(kind: type[F], fields: Mapping[str, object], for_form: bool) -> F:
    try:
        return kind.model_validate({name: value for name, value in fields.items() if value not in ("", None)})
    except ValidationError as error:
        raise Refusal(400, complaints(kind, error, for_form=for_form)) from None


def outage(error: Exception, cause: str, *, partly: bool = False) -> Outage:
    """The refusal for a request that GitHub, or a pause, has stopped."""
    cause = "The work is paused" if isinstance(error, Held) else cause.rstrip(".")
    left = "Part of it may have reached GitHub." if partly else "Nothing was changed."
    if isinstance(error, RetryLater):
        minutes = max(math.ceil(error.seconds / 60), 1)
        refusal = Outage(503, f"{cause}. {left} Try again in {minutes} minute{'s' * (minutes > 1)}.")
        refusal.headers = {"Retry-After": str(math.ceil(error.seconds))}
        return refusal
    if isinstance(error, Unavailable):
        return Outage(503, f"{cause}. {left} Try again when GitHub is back.")
    return Outage(503, f"{cause}. {left}")
