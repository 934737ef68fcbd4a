"""GitHub's webhooks."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import parse_qs

from gidgethub import ValidationFailure, sansio
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from autodev.app.core.delivery import Delivery, Rejected
from autodev.app.core.task import Json

_NAME = re.compile(r"[\w.:-]{1,200}", re.ASCII)


class _Part(TypedDict, total=False):
    id: Any
    number: Any
    name: Any
    full_name: Any
    login: Any
    type: Any
    body: Any
    head_sha: Any
    conclusion: Any


class _Address(TypedDict, total=False):
    """What a delivery is routed and filed by."""

    action: Any
    sha: Any
    state: Any
    installation: _Part
    repository: _Part
    issue: _Part
    pull_request: _Part
    label: _Part
    sender: _Part
    comment: _Part
    review: _Part
    check_run: _Part
    workflow_run: _Part


def signature_of(headers: Mapping[str, str]) -> str:
    signature = headers.get("X-Hub-Signature-256", "")
    # gidgethub would also take SHA-1, and raises TypeError on a signature that is not ASCII.
    if not (signature.startswith("sha256=") and signature.isascii()):
        raise Rejected(401, "The X-Hub-Signature-256 header is missing or not of the form sha256=HEX.")
    return signature


def verify(headers: Mapping[str, str], body: bytes, secret: str) -> Delivery:
    """An event to store. Its payload may hold no more than the address: handlers get theirs from the stored body."""
    try:
        sansio.validate_event(body, signature=signature_of(headers), secret=secret)
    except ValidationFailure:
        raise Rejected(401, "The signature does not match AUTODEV_WEBHOOK_SECRET.") from None
    if headers.get("Content-Type", "").startswith("application/x-www-form-urlencoded"):
        body = parse_qs(body.decode(errors="replace")).get("payload", [""])[0].encode()
    return parse(headers.get("X-GitHub-Delivery", ""), headers.get("X-GitHub-Event", ""), body, _address)


def json_object(body: bytes) -> Json:
    try:
        payload = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Rejected(400, f"The body is not JSON: {error}") from None
    if not isinstance(payload, dict):
        raise Rejected(400, "The body is not a JSON object.")
    return payload


def parse(delivery_id: str, kind: str, body: bytes, read: Callable[[bytes], Json] = json_object) -> Delivery:
    for header, value in (("X-GitHub-Delivery", delivery_id), ("X-GitHub-Event", kind)):
        if not _NAME.fullmatch(value):
            raise Rejected(400, f"The {header} header is missing or malformed.")
    payload = read(body)
    return Delivery(delivery_id, "github", event_name(kind, payload.get("action")), body, payload)


@functools.cache
def _addresses() -> TypeAdapter[_Address]:
    return TypeAdapter(_Address)


def _address(body: bytes) -> Json:
    """Parse only the fields that route a delivery. Parsing all of it would take seven times as long."""
    with contextlib.suppress(ValidationError):  # An odd shape is no reason to lose a delivery.
        return dict(_addresses().validate_json(body))
    return json_object(body)


def event_name(kind: str, action: object) -> str:
    return f"{kind}.{action}" if isinstance(action, str) and action else kind
