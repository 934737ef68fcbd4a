"""What every back end does alike, so that a fault or a cost means the same whoever serves the model."""

import asyncio
import contextlib
import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Generic, Protocol, TypeVar

from autodev.agents.models import (
    ContextFull,
    ModelError,
    ModelRequest,
    ModelUnavailable,
    Progress,
    Reply,
    ReplyLimit,
    Usage,
    split_id,
)
from autodev.agents.models.faults import Fault, explain, fault_of
from autodev.agents.models.prices import Price, cost

CHECK_SECONDS = 30
LEAST_ROOM = 1_000  # With no more tokens than this left for a reply, the context counts as full.


class _Closing(Protocol):
    async def close(self) -> None: ...


Client = TypeVar("Client", bound=_Closing)


class BackEnd(ABC, Generic[Client]):
    # The settings that an error message points to.
    credentials: str
    address: str
    markup: float = 1
    sdk: str

    def __init__(self, prices: Mapping[str, Price] | None, missing: str | None) -> None:
        """`missing` names a setting that it lacks. It can then give prices, and nothing else."""
        self._prices = prices or {}
        self._missing = missing
        self._connected: Client | None = None
        self._output_limits: dict[str, int] = {}

    @abstractmethod
    def _connect(self) -> Client:
        """Make the SDK's client, with its retries off: they would bypass the meter, and obey any Retry-After."""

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
