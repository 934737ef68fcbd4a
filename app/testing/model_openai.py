"""OpenAI's Responses and Chat Completions formats, translated to and from the Messages API."""

import json
import re
from collections.abc import Iterator, Mapping

from autodev.app.testing import model_limits as limits
from autodev.app.testing import model_wire as wire
from autodev.app.testing.model_apis import BadRequest, Messages, server_event
from autodev.app.testing.model_wire import Json

RESPONSES_FIELDS = {"model", "input", "instructions", "tools", "max_output_tokens", "reasoning", "include", "store"}
CHAT_FIELDS = {"model", "messages", "tools", "max_tokens", "stream_options"}


class _OpenAI(Messages):
    def __init__(self, path: Mapping[str, str]) -> None:
        super().__init__(path)
        self.messages: list[Json] = []
        self.start: Json = {}

    def knows(self, model_id: str) -> bool:
        return model_id.startswith("gpt-")

    def error(self, status: int, message: str) -> tuple[int, object]:
        code = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}.get(status)
        if message.startswith(wire.TOO_LONG):
            code, message = "context_length_exceeded", "Your input exceeds the context window of this model."
        if message == wire.SPENT:
            code = "project_spend_limit_exceeded"
        return 503 if status == 529 else status, {"error": {"message": message, "type": "error", "code": code}}

    def hear(self, role: str, block: Json) -> None:
        """A user's text ends a message. All else joins the one before it, if that has the same role."""
        if block["type"] == "text" and not block["text"].strip():
            return
        last = self.messages[-1] if self.messages else {}
        if last.get("role") != role or (role == "user" and last["content"][-1]["type"] == "text"):
            self.messages.append({"role": role, "content": []})
        self.messages[-1]["content"].append(block)

    def hear_call(self, call_id: str, function: Json) -> None:
        arguments = json.loads(function["arguments"])
        self.hear("assistant", {"type": "tool_use", "id": call_id, "name": function["name"], "input": arguments})

    def hear_image(self, url: str) -> None:
        if not (found := re.fullmatch(r"data:(image/\w+);base64,([\w+/=]+)", url)):
            raise BadRequest("image_url: expected a base64 data URL")
        self.hear("user", {"type": "image", "source": {"type": "base64", "media_type": found[1], "data": found[2]}})

    def translated(self, body: Json, known: set[str], system: str, tools: list[Json], limit: int | None) -> Json:
        for name in {*body} - known - {"stream"}:
            raise BadRequest(f"Unknown parameter: '{name}'")
        for tool in tools:
            for complaint in limits.openai_complaints(tool["parameters"]):
                raise BadRequest(f"Invalid schema for function '{tool['name']}': {complaint}")
        return {
            "model": body["model"],
            "max_tokens": limit,
            "stream": body.get("stream"),
            "system": system or [],
            "messages": self.messages,
            "tools": [
                {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]} for t in tools
            ],
            "cache_control": {"type": "ephemeral"},  # These APIs cache unasked.
        }

    def counts(self, event: Json) -> tuple[int, int, Json]:
        """Input, cached tokens included; output; and the cached part."""
        usage = self.start["usage"]
        read, written = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
        cached = {"cached_tokens": read, "cache_write_tokens": written}
        return usage["input_tokens"] + read + written, event["usage"]["output_tokens"], cached


class Responses(_OpenAI):
    name = "openai"

    def __init__(self, path: Mapping[str, str]) -> None:
        super().__init__(path)
        self.output: list[Json] = []
        self.pieces = ""
        self.sent = 0

    def read(self, body: Json) -> Json:
        if body.get("max_output_tokens", 16) < 16:
            raise BadRequest("max_output_tokens: expected a value >= 16")
        for item in body["input"]:
            self._hear_item(item)
        system, limit = body.get("instructions", ""), body.get("max_output_tokens")
        return self.translated(body, RESPONSES_FIELDS, system, body.get("tools", []), limit)

    def _hear_item(self, item: Json) -> None:
        kind = item.get("type", "message")
        if kind == "function_call":
            self.hear_call(item["call_id"], item)
        elif kind == "function_call_output":
            self.hear("user", {"type": "tool_result", "tool_use_id": item["call_id"], "content": item["output"]})
        elif kind == "reasoning":
            signature, _, thought = item["encrypted_content"].partition(" ")
            self.hear("assistant", {"type": "thinking", "thinking": thought, "signature": signature})
        elif kind != "message":
            raise BadRequest(f"Invalid value for an item's type: '{kind}'")
        else:
            role, text = item["role"], "output_text" if item["role"] == "assistant" else "input_text"
            for part in [{"type": text, "text": said}] if isinstance(said := item["content"], str) else said:
                if part["type"] == "input_image":
                    self.hear_image(part["image_url"])
                elif part["type"] == text:
                    self.hear(role, {"type": "text", "text": part["text"]})
                else:
                    raise BadRequest(f"Invalid value for a part's type: '{part['type']}'")

    def write(self, event: Json) -> Iterator[bytes]:
        for kind, fields in self._events(event):
            self.sent += 1
            yield server_event({"type": f"response.{kind}", "sequence_number": self.sent, **fields})

    def _events(self, event: Json) -> Iterator[tuple[str, Json]]:
        kind, place = event["type"], {"output_index": event.get("index")}
        if kind == "message_start":
            self.start = event["message"]
            yield "created", self._response("in_progress")
        elif kind == "content_block_start":
            self.output.append(_item(event["content_block"], "", event["index"]))
            self.block, self.pieces = event["content_block"], ""
            yield "output_item.added", place | {"item": self.output[-1] | {"status": "in_progress"}}
        elif kind == "content_block_delta":
            self.pieces += (piece := _piece(event))
            if stream := {"text": "output_text", "tool_use": "function_call_arguments"}.get(self.block["type"]):
                yield f"{stream}.delta", place | {"item_id": self.output[-1]["id"], "delta": piece}
        elif kind == "content_block_stop":
            self.output[-1] = _item(self.block, self.pieces, event["index"])
            yield "output_item.done", place | {"item": self.output[-1]}
        elif kind == "error":
            yield "failed", self._response("failed", error={"code": "server_error", **event["error"]})
        elif kind == "message_delta":
            yield self._ending(event)

    def _ending(self, event: Json) -> tuple[str, Json]:
        reason, usage = event["delta"]["stop_reason"], None
        if event["usage"]["output_tokens"] is not None:
            usage = dict(
                zip(("input_tokens", "output_tokens", "input_tokens_details"), self.counts(event), strict=True)
            )
        if reason == "model_context_window_exceeded":
            error = {"code": "context_length_exceeded", "message": "The response exceeds the context window."}
            return "failed", self._response("failed", error=error, usage=usage)
        if reason == "max_tokens":
            details = {"reason": "max_output_tokens"}
            return "incomplete", self._response("incomplete", incomplete_details=details, usage=usage)
        if reason == "refusal":
            refusal = {"type": "refusal", "refusal": event["delta"]["stop_details"]["category"]}
            self.output = [_item({"type": "text"}, "", 0) | {"content": [refusal]}]
        return "completed", self._response("completed", usage=usage)

    def _response(self, status: str, **fields: object) -> Json:
        names = {"id": f"resp_{self.start['id']}", "object": "response", "model": self.start["model"]}
        return {"response": {**names, "created_at": 0, "status": status, "output": self.output, **fields}}


def _piece(event: Json) -> str:
    delta = event["delta"]
    return str(delta.get("text") or delta.get("partial_json") or delta.get("thinking") or "")


def _item(block: Json, text: str, index: int) -> Json:
    if block["type"] == "thinking":
        sealed = f"{wire.signature(text)} {text}"
        return {"type": "reasoning", "id": f"rs_{index}", "summary": [], "encrypted_content": sealed}
    if block["type"] == "tool_use":
        call = {"call_id": block["id"], "name": block["name"], "arguments": text}
        return {"type": "function_call", "id": f"fc_{index}", "status": "completed", **call}
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{index}", "role": "assistant", "status": "completed", "content": content}


class ChatCompletions(_OpenAI):
    """As a local server speaks it, with a chat template that wants the user and the assistant to take turns."""

    name = "local"
    calls = -1
    wants_usage = False

    def knows(self, model_id: str) -> bool:
        return model_id == wire.LOCAL_MODEL

    def read(self, body: Json) -> Json:
        system, before = "", ""
        for message in body["messages"]:
            if (role := message["role"]) == before != "tool":
                raise BadRequest("Conversation roles must alternate")
            before = role
            if role == "system":
                system = message["content"]
            elif role == "tool":
                result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
                self.hear("user", result)
            else:
                self._hear_message(message)
        self.wants_usage = body.get("stream_options", {}).get("include_usage", False)
        tools = [tool["function"] for tool in body.get("tools", [])]
        return self.translated(body, CHAT_FIELDS, system, tools, body.get("max_tokens"))

    def _hear_message(self, message: Json) -> None:
        role, said = message["role"], message["content"] or ""
        for name in {*message} - {"role", "content", "tool_calls", "reasoning_content"}:
            raise BadRequest(f"Unknown parameter in a message: '{name}'")
        if thought := message.get("reasoning_content"):
            self.hear(role, {"type": "thinking", "thinking": thought, "signature": wire.signature(thought)})
        parts: list[Json] = [{"type": "text", "text": said}] if isinstance(said, str) else said
        for part in parts:
            if part["type"] == "image_url":
                self.hear_image(part["image_url"]["url"])
            elif part["type"] == "text":
                self.hear(role, part)
            else:
                raise BadRequest(f"unsupported content[].type: {part['type']}")
        for call in message.get("tool_calls", []):
            self.hear_call(call["id"], call["function"])

    def write(self, event: Json) -> Iterator[bytes]:
        for chunk in self._chunks(event):
            names = {"id": self.start["id"], "object": "chat.completion.chunk", "model": self.start["model"]}
            yield f"data: {json.dumps(names | {'created': 0} | chunk)}\n\n".encode()
        if event["type"] == "message_stop":
            yield b"data: [DONE]\n\n"

    def _chunks(self, event: Json) -> Iterator[Json]:
        kind = event["type"]
        if kind == "message_start":
            self.start = event["message"]
            yield _choice({"role": "assistant", "content": None})
        elif kind == "content_block_start" and (block := event["content_block"])["type"] == "tool_use":
            self.calls += 1
            call = {"index": self.calls, "id": block["id"], "type": "function", "function": {"name": block["name"]}}
            yield _choice({"tool_calls": [call]})
        elif kind == "content_block_delta" and "partial_json" in event["delta"]:
            yield _choice({"tool_calls": [{"index": self.calls, "function": {"arguments": _piece(event)}}]})
        elif kind == "content_block_delta":
            yield _choice({"content" if "text" in event["delta"] else "reasoning_content": _piece(event)})
        elif kind == "error":
            yield {"error": event["error"]}
        elif kind == "message_delta":
            reason = event["delta"]["stop_reason"]
            cut = "length" if reason in ("max_tokens", "model_context_window_exceeded") else "stop"
            yield _choice({}, {"tool_use": "tool_calls", "refusal": "content_filter"}.get(reason, cut))
            if self.wants_usage and event["usage"]["output_tokens"] is not None:
                names = ("prompt_tokens", "completion_tokens", "prompt_tokens_details")
                yield {"choices": [], "usage": dict(zip(names, self.counts(event), strict=True))}


def _choice(delta: Json, finish_reason: str | None = None) -> Json:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
