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

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from autodev.app.core.delivery import Rejected
from autodev.app.core.scope import Viewer
from autodev.app.core.task import Task
from autodev.app.framework.service import Service, node_of
from autodev.app.store import reports

UNKNOWN = "Nothing is stored under that id."


class Refusal(Rejected):
    """Turns a request down, with an HTTP status and a message for the caller."""

    headers: Mapping[str, str] = {}


class TooMany(Refusal):
    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(429, message)
        self.headers = {"Retry-After": str(math.ceil(seconds))}


class Fields(BaseModel):
    """What a caller sends: a GET's query, or a POST's JSON or form. A misspelt name is refused, not ignored."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _storable(cls, value: object) -> object:
        if isinstance(value, str) and "\0" in value:
            raise ValueError("must hold no NUL character")
        return value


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
    # The type of the answer, for the OpenAPI description. `bytes` is sent as a download.
    returns: Any
    takes: type[Fields] = Fields
    status: int = 200
    # If set, the body is a multipart form whose `file` has at most so many bytes.
    upload_bytes: Callable[[Service], int] | None = None
    # Raises a `Refusal` before the body is read.
    admits: Callable[[Viewer], None] = lambda _viewer: None
    # Needs no sign-in.
    open: bool = False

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
) -> Any:
    """Call an operation, and return JSON values or bytes. A blank field counts as absent, since forms send them."""
    endpoint = service.named(Endpoint).get(name)
    if endpoint is None or not id.isprintable():
        raise Refusal(404, UNKNOWN)
    endpoint.admits(viewer)
    if key is not None and not re.fullmatch(r"[ -~]{1,255}", key):
        raise Refusal(400, "Idempotency-Key must be 1 to 255 printable ASCII characters.")
    if endpoint.upload_bytes and file is None:
        raise Refusal(400, "file is required: send the archive as the form's part `file`.")
    cause = hashlib.sha256(json.dumps([viewer.login, name, id, key or secrets.token_hex()]).encode()).hexdigest()[:32]
    taken = _validate(endpoint.takes, fields or {})
    answer = await endpoint.respond(ApiRequest(service, viewer, taken, id, file, cause, keyed=key is not None))
    return answer.model_dump(mode="json") if isinstance(answer, BaseModel) else answer


def _validate(kind: type[F], fields: Mapping[str, object]) -> F:
    try:
        return kind.model_validate({name: value for name, value in fields.items() if value not in ("", None)})
    except ValidationError as error:
        known = f"no such field; there are {', '.join(kind.model_fields) or 'none'}"
        faults = []
        for fault in error.errors()[:10]:
            why = known if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
            faults.append(f"{str(fault['loc'][0])[:50]}: {why}" if fault["loc"] else why)
        raise Refusal(400, ". ".join(faults) + ".") from None
