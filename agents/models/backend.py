"""What every back end does alike, so that a fault or a cost means the same whoever serves the model."""

import asyncio
import contextlib
import importlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Generic, Literal, Protocol, TypeVar

from autodev.agents.models import (
    AccountSpent,
    ContextFull,
    ImageRefused,
    ModelError,
    ModelRequest,
    ModelUnavailable,
    Progress,
    Reply,
    ReplyLimit,
    Usage,
    split_id,
)
from autodev.agents.models.prices import Price, cost

CHECK_SECONDS = 30
LEAST_ROOM = 1_000  # With no more tokens than this left for a reply, the context counts as full.

# Few APIs give these faults a code, so their wording is all there is to go by.
TOO_LONG = re.compile(r"(prompt|input) is too long|context[ _](limit|window|size|length)|maximum model length", re.I)
# The model's own limit on a reply, as Anthropic, OpenAI and Bedrock name it.
OUTPUT_LIMIT = re.compile(
    r"(\d+), which is the maximum allowed number of output|at most (\d+) completion tokens|model limit of (\d+)"
)
# The prompt might fit, but not with so long a reply.
NO_ROOM = re.compile(r"max_(\w+_)?tokens\W* (is too large|exceed)|in the completion\)|requested \d+ output tokens")
# Those below may come with a status that elsewhere means "try again".
SPENT = re.compile(
    r"insufficient_quota|credit.balance|(spend|usage)_limit_(reached|exceeded)|API usage limits|budget_exceeded"
    r"|billing_(error|hard|not)|INVALID_PAYMENT_INSTRUMENT|tokens per day, please wait|requires billing",
    re.I,
)
BAD_IMAGE = re.compile(
    r"image input is not supported|(not process|invalid|not support|unsupported)[ _]image|\.image\.source"
    r"|not a multimodal model|image_url is only supported",
    re.I,
)
LASTING = re.compile(r"requires --jinja")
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


def fault_of(error: Exception, sdk: ModuleType) -> Fault:
    """Read an SDK's error. Anthropic's and OpenAI's are shaped alike."""
    body = getattr(error, "body", None)
    body = body[0] if isinstance(body, list) and body else body  # Vertex wraps its own errors in a list.
    body = body.get("error", body) if isinstance(body, dict) else body
    fields = body if isinstance(body, dict) else {"message": body}
    detail = _shown(str(fields.get("message") or error))
    details = fields.get("details")
    codes = (fields.get("code"), fields.get("type"), isinstance(details, dict) and details.get("error_code"))
    code = " ".join(str(each) for each in codes if each)
    if isinstance(error, sdk.APIConnectionError):
        return Fault(detail, connection="timed out" if isinstance(error, sdk.APITimeoutError) else "failed")
    if not isinstance(error, sdk.APIStatusError):
        return Fault(detail, code)
    wait = error.response.headers.get("retry-after", "")
    return Fault(detail, code, error.status_code, float(wait) if wait.replace(".", "", 1).isdecimal() else None)


def _shown(message: str) -> str:
    """An error's text, fit for a public comment. AWS names the account, and quotes the signed headers."""
    return " ".join(re.sub(r"arn:aws\S+", "[ARN]", message.strip().split("\n\n")[0]).split())[:300]


def explain(fault: Fault, progress: Progress, model_id: str, credentials: str, address: str) -> Exception:
    """The exception that a fault means. `credentials` and `address` name the settings to look at."""
    detail, status = fault.detail, fault.status
    if status == 402 or SPENT.search(f"{fault.code} {detail}"):
        return AccountSpent(model_id, detail, started=progress.answering)
    # Only a `ModelUnavailable` can say that the call has a cost.
    if not progress.answering and (refusal := _about_the_request(fault)):
        return refusal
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


def _about_the_request(fault: Fault) -> ModelError | None:
    words, cause = f"{fault.code} {fault.detail}", f"The model's API turned the request down: {fault.detail}"
    if "anthropic-workspace-id" in words:
        return ModelError(f"{cause.rstrip('.')}. Set ANTHROPIC_WORKSPACE_ID to the id of the workspace that pays.")
    if BAD_IMAGE.search(words):
        return ImageRefused(cause)
    if LASTING.search(words):
        return ModelError(cause)
    if fault.status == 429:
        return None
    if named := OUTPUT_LIMIT.search(words):
        return ReplyLimit(cause, int("".join(named.groups(""))))
    if NO_ROOM.search(words):
        return ReplyLimit(cause, None)
    return ContextFull(fault.detail) if fault.status == 413 or TOO_LONG.search(words) else None


class _Closing(Protocol):
    async def close(self) -> None: ...


Client = TypeVar("Client", bound=_Closing)


class BackEnd(ABC, Generic[Client]):
    # The settings that an error message points to.
    credentials: str
    address: str
    markup: float = 1
    sdk: str

    def __init__(self, prices: Mapping[str, Price] | None, missing: str | None, **options: Any) -> None:
        """`options` are for the SDK's client. With a setting `missing`, it can give prices and nothing else."""
        # Retries are off: they would bypass the meter, and obey any Retry-After.
        self._options: dict[str, Any] = {**options, "max_retries": 0}
        self._prices = prices or {}
        self._missing = missing
        self._connected: Client | None = None
        self._output_limits: dict[str, int] = {}

    @abstractmethod
    def _connect(self) -> Client:
        """Make the SDK's client from `_options`."""

    @abstractmethod
    async def _respond(self, request: ModelRequest) -> Reply | None:
        """Stream one reply, or None if the stream ended before it did. `model_id` has lost its prefix here."""

    @abstractmethod
    async def _check(self, name: str) -> str: ...

    def _fault(self, error: Exception) -> Fault:
        return fault_of(error, importlib.import_module(self.sdk))

    @property
    def _client(self) -> Client:
        if self._missing:
            lacking = "API key" if self._missing.endswith("_API_KEY") else "access"
            raise ModelError(f"There is no {lacking} for the model. Set {self._missing}.")
        if self._connected is None:
            self._connected = self._connect()
        return self._connected

    def price(self, model_id: str, usage: Usage) -> float:
        return cost(model_id, usage, self._prices, self.markup)

    async def respond(self, request: ModelRequest) -> Reply:
        if self._connected is None:  # The import takes seconds, in which webhooks must be answered.
            await asyncio.to_thread(importlib.import_module, self.sdk)
        model_id = request.model_id
        reply = await self._within_limits(replace(request, conversation=request.conversation.as_sent_to(model_id)))
        if reply is None:
            raise ModelUnavailable("The model's reply was cut short.", started=True)
        return replace(reply, model=model_id, usage=replace(reply.usage, usd=self.price(model_id, reply.usage)))

    async def _within_limits(self, request: ModelRequest) -> Reply | None:
        """Respond within the model's limit on replies, which is learnt from its API's refusal at no cost."""
        model_id = request.model_id
        max_tokens = min(request.max_tokens, self._output_limits.get(model_id, request.max_tokens))
        while True:
            try:
                with self._explaining(model_id, request.progress):
                    return await self._respond(replace(request, model_id=split_id(model_id)[1], max_tokens=max_tokens))
            except ReplyLimit as limit:
                if limit.most and limit.most < max_tokens:
                    max_tokens = self._output_limits[model_id] = limit.most
                elif (max_tokens := max_tokens // 2) < LEAST_ROOM:
                    raise ContextFull(str(limit)) from limit

    async def check(self, model_id: str) -> str:
        with self._explaining(model_id, Progress()):
            description = await self._check(split_id(model_id)[1])
        self.price(model_id, Usage())
        return description

    async def close(self) -> None:
        if self._connected:
            await self._connected.close()

    @contextlib.contextmanager
    def _explaining(self, model_id: str, progress: Progress) -> Iterator[None]:
        try:
            yield
        except (ModelError, ModelUnavailable):
            raise
        # The SDKs let through whatever a credential library raises, or a stream of the wrong shape causes.
        except Exception as error:
            raise explain(self._fault(error), progress, model_id, self.credentials, self.address) from error
