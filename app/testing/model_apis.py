"""The Messages API as Anthropic, Bedrock and Vertex put it on the wire. Other formats are translated to and from it."""

import base64
import json
import re
import struct
import zlib
from collections.abc import Iterator, Mapping

from autodev.app.testing import model_wire as wire
from autodev.app.testing.model_wire import Json


class BadRequest(Exception):
    """The real API would answer 400."""


class Messages:
    """One is made for each request."""

    name = "anthropic"
    content_type = "text/event-stream"

    def __init__(self, path: Mapping[str, str]) -> None:
        self.path = path

    def key(self, headers: Mapping[str, str]) -> str:
        return headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer").strip()

    def knows(self, model_id: str) -> bool:
        return model_id.startswith("claude-")

    def read(self, body: Json) -> Json:
        """The request in the form of the Messages API."""
        return body

    def error(self, status: int, message: str) -> tuple[int, object]:
        return status, wire.error_body(status, message)

    def write(self, event: Json) -> Iterator[bytes]:
        """What is sent for one event of the Messages API."""
        yield server_event(event)


def server_event(event: Json) -> bytes:
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


class _Cloud(Messages):
    def read(self, body: Json) -> Json:
        for name in {"model", "cache_control"} & {*body}:
            raise BadRequest(f"{name}: Extra inputs are not permitted")
        if "anthropic_version" not in body:
            raise BadRequest("anthropic_version: Field required")
        return body | {"model": self.path["model"]}


class Vertex(_Cloud):
    name = "vertex"

    def error(self, status: int, message: str) -> tuple[int, object]:
        if message == wire.SPENT:
            status, message = 403, "This API method requires billing to be enabled."
        if status in (401, 403, 404, 429):  # These come from Google, before Anthropic's server is reached.
            return status, [{"error": {"code": status, "message": message}}]
        return super().error(status, message)


class Bedrock(_Cloud):
    name = "bedrock"
    content_type = "application/vnd.amazon.eventstream"

    def key(self, headers: Mapping[str, str]) -> str:
        """An API key, or the id of the access key that signed. The signature is not worked out again."""
        signed = re.fullmatch(
            r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/[\w-]+/bedrock/aws4_request, SignedHeaders=\S+ Signature=\w+",
            headers.get("authorization", ""),
        )
        return signed[1] if signed else super().key(headers)

    def knows(self, model_id: str) -> bool:
        return "anthropic.claude-" in model_id

    def read(self, body: Json) -> Json:
        if "stream" in body:
            raise BadRequest("stream: Extra inputs are not permitted")
        if re.search(r"claude-(3|\w+-4-([0-6]|\d{8})\b)", self.path["model"]):
            raise BadRequest("anthropic_version: not supported for this model")
        return super().read(body) | {"stream": True}

    def error(self, status: int, message: str) -> tuple[int, object]:
        if message.startswith(wire.TOO_LONG):
            message = "Input is too long for requested model."
        if message == wire.SPENT:
            message = "Too many tokens per day, please wait before trying again."
        status, message = {
            401: (403, "The security token included in the request is invalid."),
            404: (400, "The provided model identifier is invalid."),
            529: (503, message),
        }.get(status, (status, message))
        return status, {"message": message}

    def write(self, event: Json) -> Iterator[bytes]:
        if event["type"] == "error":
            kind = {":message-type": "exception", ":exception-type": "modelStreamErrorException"}
            yield _frame(kind, {"message": event["error"]["message"]})
        elif event["type"] != "ping":
            chunk = base64.b64encode(json.dumps(event).encode()).decode()
            yield _frame({":message-type": "event", ":event-type": "chunk"}, {"bytes": chunk})


def _frame(headers: dict[str, str], payload: Json) -> bytes:
    """AWS's event stream: two lengths, their checksum, headers of type 7 (text), the payload and a checksum of all."""
    head = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in (headers | {":content-type": "application/json"}).items()
    )
    body = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(head) + len(body), len(head))
    frame += struct.pack(">I", zlib.crc32(frame)) + head + body
    return frame + struct.pack(">I", zlib.crc32(frame))
