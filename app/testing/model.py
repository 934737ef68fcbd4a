"""A model that follows a script, speaking each vendor's API over real HTTP."""

import contextlib
import functools
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Self

from aiohttp import web

from autodev.app.testing import model_wire as wire
from autodev.app.testing.model_apis import BadRequest, Bedrock, Messages, Vertex
from autodev.app.testing.model_openai import ChatCompletions, Responses
from autodev.app.testing.model_script import (
    Answer,
    Fault,
    Gate,
    Step,
    Turn,
    account_spent,
    call,
    context_full,
    cut_stream,
    error_event,
    finish,
    http_error,
    max_tokens,
    overloaded,
    pause,
    rate_limited,
    refusal,
    say,
    steps_of,
    think,
    uncounted,
)
from autodev.app.testing.model_wire import Json, ModelRequest

__all__ = [
    "Gate",
    "ModelRequest",
    "ScriptedModel",
    "Turn",
    "account_spent",
    "call",
    "context_full",
    "cut_stream",
    "error_event",
    "finish",
    "http_error",
    "max_tokens",
    "overloaded",
    "pause",
    "rate_limited",
    "refusal",
    "say",
    "think",
    "uncounted",
]

APIS: dict[str, type[Messages]] = {
    "/v1/messages": Messages,
    "/model/{model}/invoke-with-response-stream": Bedrock,
    "/v1/projects/{project}/locations/{region}/publishers/anthropic/models/{model}:streamRawPredict": Vertex,
    "/openai/v1/responses": Responses,
    "/local/v1/chat/completions": ChatCompletions,
}


@dataclass(eq=False)
class _Script:
    match: str
    about: str
    repeat: bool
    steps: list[Step]


_PROBE = _Script("", "", True, steps_of([Turn(say("Hello").blocks, "max_tokens")]))


@dataclass
class _Conversation:
    script: _Script
    attempts: Counter[int] = field(default_factory=Counter)
    ended: bool = False

    def next_fault(self, turn: int) -> Fault | None:
        self.attempts[turn] += 1
        left = self.attempts[turn]
        for fault in self.script.steps[turn].faults:
            left -= fault.times
            if left <= 0:
                return fault
        return None


class ScriptedModel:
    """Use with `async with`, and give `url` to the SDK. Any key is accepted unless `api_key` names one.

    With `workspace`, Anthropic's key is one that is not scoped. While `spent` is set, the account has no money.
    """

    def __init__(self, api_key: str | None = None, workspace: str | None = None) -> None:
        self.workspace = workspace
        self.spent = False
        self.url = ""
        self.requests: list[ModelRequest] = []
        self.unscripted: list[ModelRequest] = []
        self._api_key = api_key
        self._queued: list[_Script] = []
        self._conversations: dict[tuple[str, str], _Conversation] = {}
        self._cache: set[str] = set()

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=32 * 2**20)
        app.add_routes(web.post(path, functools.partial(self._answer, api)) for path, api in APIS.items())
        app.router.add_get("/v1/models/{id}", functools.partial(self._model, Messages))
        app.router.add_get("/openai/v1/models/{id}", functools.partial(self._model, Responses))
        app.router.add_get("/local/v1/models", self._local_models)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._runner.cleanup()

    def environment(self) -> dict[str, str]:
        """Settings that lead every back end here, with credentials given so that no SDK goes looking for any."""
        key = self._api_key or "stand-in-model-key"
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": key,
            "ANTHROPIC_BEDROCK_BASE_URL": self.url,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": "stand-in-secret-key",
            "ANTHROPIC_VERTEX_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_VERTEX_PROJECT_ID": "stand-in",
            "CLOUDSDK_AUTH_ACCESS_TOKEN": key,
            "OPENAI_BASE_URL": f"{self.url}/openai/v1",
            "OPENAI_API_KEY": key,
            "AUTODEV_LOCAL_URL": f"{self.url}/local/v1",
            "AUTODEV_LOCAL_API_KEY": key,
        }

    def script(self, match: str, *turns: Answer | Fault | Gate, about: str = "", repeat: bool = False) -> None:
        """Queue a conversation whose system prompt holds `match` and whose first message holds `about`.

        A script that repeats serves every such conversation for which no other is queued.
        """
        self._queued.append(_Script(match, about, repeat, steps_of(turns)))

    def _conversation(self, request: ModelRequest) -> _Conversation | None:
        key = (request.system, request.opening)
        known = self._conversations.get(key)
        if known and not (known.ended and request.turn == 0):
            return known
        fitting = (each for each in self._queued if each.match in request.system and each.about in request.opening)
        script = min(fitting, key=lambda each: each.repeat, default=None)
        if script is None or (known and known.script is script):
            return known
        if not script.repeat:
            self._queued.remove(script)
        self._conversations[key] = _Conversation(script)
        return self._conversations[key]

    def _turn_away(self, api: Messages, http: web.Request, model_id: str) -> web.Response | None:
        key = api.key(http.headers)
        if not key or self._api_key not in (None, key):
            return _error(api, 401, "invalid API key")
        if api.name == "anthropic" and self.workspace not in (None, http.headers.get("anthropic-workspace-id")):
            return _error(api, 400, "anthropic-workspace-id is required when authenticating with this API key")
        return None if api.knows(model_id) else _error(api, 404, f"model: {model_id}")

    async def _model(self, kind: type[Messages], http: web.Request) -> web.Response:
        name = http.match_info["id"]
        if (refused := self._turn_away(kind({}), http, name)) is not None:
            return refused
        info = {"type": "model", "id": name, "display_name": name, "lifecycle": "active"}
        return web.json_response(info | {"created_at": "1970-01-01T00:00:00Z"})

    async def _local_models(self, http: web.Request) -> web.Response:
        if (refused := self._turn_away(ChatCompletions({}), http, wire.LOCAL_MODEL)) is not None:
            return refused
        return web.json_response({"object": "list", "data": [{"id": wire.LOCAL_MODEL, "object": "model"}]})

    async def _answer(self, kind: type[Messages], http: web.Request) -> web.StreamResponse:
        api, raw = kind(http.match_info), await http.json()
        try:
            request = ModelRequest(api.read(raw), api=api.name, raw=raw)
        except (BadRequest, KeyError, TypeError, ValueError) as error:
            return _error(api, 400, f"Invalid request: {error!r}")
        self.requests.append(request)
        if complaint := next(wire.complaints(request.body), None):
            return _error(api, 400, complaint)
        if (refused := self._turn_away(api, http, request.body["model"])) is not None:
            return refused
        if not request.body.get("stream"):
            return _error(api, 400, "The scripted model only streams.")
        if self.spent:
            return _error(api, 429, wire.SPENT)
        # A greeting for a few tokens is a check that the model can be used, and needs no script.
        probe = request.body["max_tokens"] <= 16 and not request.system
        conversation = _Conversation(_PROBE) if probe else self._conversation(request)
        if conversation is None or request.turn >= len(conversation.script.steps):
            self.unscripted.append(request)
            where = f"turn {request.turn + 1} of {request.system[:40]!r}"
            return _error(api, 400, f"No script for {where}, after {request.latest[:200]!r}")
        step, fault = conversation.script.steps[request.turn], conversation.next_fault(request.turn)
        if fault and fault.kind == "http":
            return _error(api, fault.status, fault.message, fault.retry_after)
        turn = step.answer if isinstance(step.answer, Turn) else step.answer(request)
        response = web.StreamResponse(headers={"content-type": api.content_type})
        with contextlib.suppress(ConnectionError):  # A client that was killed is part of many tests.
            await response.prepare(http)
            async for events in self._events(request, turn, fault, None if fault else step.gate):
                await response.write(b"".join(piece for event in events for piece in api.write(event)))
            conversation.ended |= step is conversation.script.steps[-1] and (not fault or fault.kind == "refusal")
        if fault and fault.kind == "dropped" and http.transport:
            http.transport.close()
        return response

    async def _events(
        self, request: ModelRequest, turn: Turn, fault: Fault | None, gate: Gate | None
    ) -> AsyncIterator[list[Json]]:
        content = [_issued(block, f"toolu_{request.turn}_{index}") for index, block in enumerate(turn.blocks)]
        usage = wire.input_usage(request.body, self._cache)
        message = {"id": f"msg_{len(self.requests)}", "type": "message", "role": "assistant", "content": []}
        shown = usage | {"output_tokens": 1} if turn.counted else {"input_tokens": 0, "output_tokens": 0}
        yield [{"type": "message_start", "message": {**message, "model": request.body["model"], "usage": shown}}]
        yield [*wire.block_events(content, halved=fault is not None), {"type": "ping"}]
        if gate:
            gate.reached.set()
            await gate.released.wait()
        if fault and fault.kind == "error_event":
            yield [wire.error_body(529, "Overloaded")]
        elif not fault or fault.kind not in ("cut", "dropped"):
            calls = any(block["type"] == "tool_use" for block in content)
            reason = fault.kind if fault else turn.stop_reason or ("tool_use" if calls else "end_turn")
            details = {"type": "refusal", "category": "cyber"} if reason == "refusal" else None
            limit = request.body["max_tokens"]
            output = limit if reason == "max_tokens" else min(limit, sum(map(wire.tokens, content)))
            request.usage = usage | {"output_tokens": output}
            delta = {"stop_reason": reason, "stop_details": details}
            told = {"output_tokens": output if turn.counted else None}
            yield [{"type": "message_delta", "delta": delta, "usage": told}, {"type": "message_stop"}]


def _issued(block: Json, call_id: str) -> Json:
    if block["type"] == "thinking":
        return block | {"signature": wire.signature(block["thinking"])}
    return block | {"id": call_id} if block["type"] == "tool_use" else block


def _error(api: Messages, status: int, message: str, retry_after: float | None = None) -> web.Response:
    headers = {} if retry_after is None else {"retry-after": str(retry_after)}
    status, body = api.error(status, message)
    return web.json_response(body, status=status, headers=headers)
