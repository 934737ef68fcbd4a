"""What a vendor's error means for the run. One table serves every back end."""

import re
from dataclasses import dataclass
from types import ModuleType
from typing import Literal

from autodev.agents.models.interface import ContextFull, ModelError, ModelUnavailable

# Few APIs give these faults a code, so their wording is all there is to go by.
TOO_LONG = re.compile(r"(prompt|input) is too long|context[ _](limit|window|size|length)|maximum model length", re.I)
# Sent with a status that elsewhere means "try again".
LASTING = re.compile(r"insufficient_quota|image input is not supported|requires --jinja")
# As a stream's first word, these say that the model never began.
TURNED_AWAY = re.compile(r"rate_limit|throttling|overloaded", re.I)
PASSING_STATUSES = (408, 409, 424, 429)


@dataclass(frozen=True)
class Fault:
    detail: str
    code: str = ""
    status: int | None = None
    retry_after: float | None = None
    connection: Literal["failed", "timed out"] | None = None


@dataclass
class Progress:
    """How far a call came: the API `accepted` the request, and then the model was `answering`."""

    accepted: bool = False
    answering: bool = False


def fault_of(error: Exception, sdk: ModuleType) -> Fault:
    """Anthropic's and OpenAI's SDKs shape their errors alike."""
    body = getattr(error, "body", None)
    body = body[0] if isinstance(body, list) and body else body  # Vertex wraps its own errors in a list.
    body = body.get("error", body) if isinstance(body, dict) else body
    fields = body if isinstance(body, dict) else {"message": body}
    detail, code = _shown(str(fields.get("message") or error)), str(fields.get("code") or fields.get("type") or "")
    if isinstance(error, sdk.APIConnectionError):
        return Fault(detail, connection="timed out" if isinstance(error, sdk.APITimeoutError) else "failed")
    if not isinstance(error, sdk.APIStatusError):
        return Fault(detail, code)
    wait = error.response.headers.get("retry-after", "")
    return Fault(detail, code, error.status_code, float(wait) if wait.replace(".", "", 1).isdecimal() else None)


def _shown(message: str) -> str:
    """It may end in a public comment. AWS names the account, and quotes the signed headers after a blank line."""
    return " ".join(re.sub(r"arn:aws\S+", "[ARN]", message.strip().split("\n\n")[0]).split())[:300]


def explain(fault: Fault, progress: Progress, model_id: str, credentials: str, address: str) -> Exception:
    """`credentials` and `address` name the settings to look at."""
    detail, status, words = fault.detail, fault.status, f"{fault.code} {fault.detail}"
    # Only a `ModelUnavailable` can say that the call has a cost.
    if not progress.answering and LASTING.search(words):
        return ModelError(f"The model's API turned the request down: {detail}")
    if not progress.answering and status != 429 and (status == 413 or TOO_LONG.search(words)):
        return ContextFull(detail)
    if progress.accepted:
        started = progress.answering or not TURNED_AWAY.search(fault.code)
        return ModelUnavailable(f"The model's reply broke off: {detail}", started=started)
    if fault.connection:
        cause = f"The model's API could not be reached: {detail} Check {address}."
        return ModelUnavailable(cause, started=fault.connection == "timed out")
    if status is None:
        return ModelError(f"The model could not be asked: {detail.rstrip('.')}. Check {credentials}.")
    if status in PASSING_STATUSES or status >= 500:
        return ModelUnavailable(f"The model's API is unavailable (HTTP {status}): {detail}", fault.retry_after)
    if status == 401:
        return ModelError(f"The model's API rejected the key. Check {credentials}.")
    if status == 403:
        return ModelError(f"The model's API rejected the key or its rights ({detail}). Check {credentials}.")
    if status == 404 or "model identifier is invalid" in detail:
        return ModelError(f"The API knows no model {model_id}. Check the model's name and {address}.")
    return ModelError(f"The model's API turned the request down (HTTP {status}): {detail}")
