"""GitHub's webhooks."""

import json
import re
from collections.abc import Mapping
from urllib.parse import parse_qs

from gidgethub import ValidationFailure, sansio

from autodev.app.sources.event import Event, Rejected
from autodev.app.tasks.task import Json

_NAME = re.compile(r"[\w.:-]{1,200}", re.ASCII)


def signature_of(headers: Mapping[str, str]) -> str:
    signature = headers.get("X-Hub-Signature-256", "")
    # gidgethub would also take SHA-1, and raises TypeError on a signature that is not ASCII.
    if not (signature.startswith("sha256=") and signature.isascii()):
        raise Rejected(401, "The X-Hub-Signature-256 header is missing or not of the form sha256=HEX.")
    return signature


def verify(headers: Mapping[str, str], body: bytes, secret: str) -> Event:
    try:
        sansio.validate_event(body, signature=signature_of(headers), secret=secret)
    except ValidationFailure:
        raise Rejected(401, "The signature does not match AUTODEV_WEBHOOK_SECRET.") from None
    if headers.get("Content-Type", "").startswith("application/x-www-form-urlencoded"):
        body = parse_qs(body.decode(errors="replace")).get("payload", [""])[0].encode()
    return parse(headers.get("X-GitHub-Delivery", ""), headers.get("X-GitHub-Event", ""), body)


def parse(delivery_id: str, kind: str, body: bytes) -> Event:
    for header, value in (("X-GitHub-Delivery", delivery_id), ("X-GitHub-Event", kind)):
        if not _NAME.fullmatch(value):
            raise Rejected(400, f"The {header} header is missing or malformed.")
    payload = json_object(body)
    return Event(delivery_id, "github", event_name(kind, payload.get("action")), body, payload)


def json_object(body: bytes) -> Json:
    try:
        payload = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Rejected(400, f"The body is not JSON: {error}") from None
    if not isinstance(payload, dict):
        raise Rejected(400, "The body is not a JSON object.")
    return payload


def event_name(kind: str, action: object) -> str:
    return f"{kind}.{action}" if isinstance(action, str) and action else kind
