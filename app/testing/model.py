"""A model that follows a script, speaking the Messages API over real HTTP."""

import contextlib
import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Self

from aiohttp import web

from autodev.app.testing import model_wire as wire
from autodev.app.testing.model_script import (
    Answer,
    Fault,
    Gate,
    Step,
    Turn,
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
)
from autodev.app.testing.model_wire import Json, ModelRequest

__all__ = [
    "Gate",
    "ModelRequest",
    "ScriptedModel",
    "Turn",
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
]


@dataclass(eq=False)
class _Script:
    match: str
    about: str
    repeat: bool
    steps: list[Step]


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
    """Use with `async with`, and give `url` to the SDK. Any key is accepted unless `api_key` names one."""

    def __init__(self, api_key: str | None = None) -> None:
        self.url = ""
        self.requests: list[ModelRequest] = []
        self.unscripted: list[ModelRequest] = []
        self._api_key = api_key
        self._queued: list[_Script] = []
        self._conversations: dict[tuple[str, str], _Conversation] = {}
        self._cache: set[str] = set()

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=32 * 2**20)
        app.add_routes([web.post("/v1/messages", self._messages), web.get("/v1/models/{id}", self._model)])
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._runner.cleanup()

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

    def _turn_away(self, http: web.Request, model_id: str) -> web.Response | None:
        key = http.headers.get("x-api-key") or http.headers.get("authorization", "").removeprefix("Bearer").strip()
        if not key or self._api_key not in (None, key):
            return _error(401, "invalid API key")
        return None if model_id.startswith("claude-") else _error(404, f"model: {model_id}")

    async def _model(self, http: web.Request) -> web.Response:
        name = http.match_info["id"]
        if (refused := self._turn_away(http, name)) is not None:
            return refused
        info = {"type": "model", "id": name, "display_name": name, "lifecycle": "active"}
        return web.json_response(info | {"created_at": "1970-01-01T00:00:00Z"})

    async def _messages(self, http: web.Request) -> web.StreamResponse:
        request = ModelRequest(await http.json())
        self.requests.append(request)
        if complaint := next(wire.complaints(request.body), None):
            return _error(400, complaint)
        if (refused := self._turn_away(http, request.body["model"])) is not None:
            return refused
        if not request.body.get("stream"):
            return _error(400, "The scripted model only streams.")
        conversation = self._conversation(request)
        if conversation is None or request.turn >= len(conversation.script.steps):
            self.unscripted.append(request)
            where = f"turn {request.turn + 1} of {request.system[:40]!r}"
            return _error(400, f"No script for {where}, after {request.latest[:200]!r}")
        step, fault = conversation.script.steps[request.turn], conversation.next_fault(request.turn)
        if fault and fault.kind == "http":
            return _error(fault.status, fault.message, fault.retry_after)
        turn = step.answer if isinstance(step.answer, Turn) else step.answer(request)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        with contextlib.suppress(ConnectionError):  # A client that was killed is part of many tests.
            await response.prepare(http)
            await self._stream(response, request, turn, fault, None if fault else step.gate)
            conversation.ended |= step is conversation.script.steps[-1] and (not fault or fault.kind == "refusal")
        if fault and fault.kind == "dropped" and http.transport:
            http.transport.close()
        return response

    async def _stream(
        self, response: web.StreamResponse, request: ModelRequest, turn: Turn, fault: Fault | None, gate: Gate | None
    ) -> None:
        async def send(*events: Json) -> None:
            await response.write("".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode())

        content = [_issued(block, f"toolu_{request.turn}_{index}") for index, block in enumerate(turn.blocks)]
        usage = wire.input_usage(request.body, self._cache)
        message = {"id": f"msg_{len(self.requests)}", "type": "message", "role": "assistant", "content": []}
        message_start = {**message, "model": request.body["model"], "usage": usage | {"output_tokens": 1}}
        await send({"type": "message_start", "message": message_start})
        await send(*wire.block_events(content, halved=fault is not None), {"type": "ping"})
        if gate:
            gate.reached.set()
            await gate.released.wait()
        if fault and fault.kind == "error_event":
            await send(wire.error_body(529, "Overloaded"))
        elif not fault or fault.kind not in ("cut", "dropped"):
            calls = any(block["type"] == "tool_use" for block in content)
            reason = fault.kind if fault else turn.stop_reason or ("tool_use" if calls else "end_turn")
            details = {"type": "refusal", "category": "cyber"} if reason == "refusal" else None
            limit = request.body["max_tokens"]
            output = {"output_tokens": limit if reason == "max_tokens" else min(limit, sum(map(wire.tokens, content)))}
            request.usage = usage | output
            delta = {"stop_reason": reason, "stop_details": details}
            await send({"type": "message_delta", "delta": delta, "usage": output}, {"type": "message_stop"})


def _issued(block: Json, call_id: str) -> Json:
    if block["type"] == "thinking":
        return block | {"signature": wire.signature(block["thinking"])}
    return block | {"id": call_id} if block["type"] == "tool_use" else block


def _error(status: int, message: str, retry_after: float | None = None) -> web.Response:
    headers = {} if retry_after is None else {"retry-after": str(retry_after)}
    return web.json_response(wire.error_body(status, message), status=status, headers=headers)
