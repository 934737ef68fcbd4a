"""OpenAI's Responses API, through its SDK. Nothing is stored there, so the reasoning travels with the conversation."""

import json
import re
from typing import Any, cast

import openai
from pydantic import TypeAdapter, ValidationError

from autodev.agents.models import Image, ModelRequest, Reply, Stop, ToolCall, ToolResult, Usage, UserTurn
from autodev.agents.models.backend import CHECK_SECONDS, TOO_LONG, BackEnd, Fault, explain

Json = dict[str, Any]

ENDINGS = ("response.completed", "response.incomplete", "response.failed")
DECLINED = re.compile("policy|invalid_prompt|content_filter")
ARGUMENTS = TypeAdapter(Json)


class OpenAIModel(BackEnd[openai.AsyncOpenAI]):
    sdk = "openai"
    credentials = "OPENAI_API_KEY"
    address = "OPENAI_BASE_URL"

    def _connect(self) -> openai.AsyncOpenAI:
        return openai.AsyncOpenAI(**self._options)

    async def _respond(self, request: ModelRequest) -> Reply | None:
        progress, response = request.progress, Json()
        stream = await self._client.responses.create(model=request.model_id, stream=True, **_body(request))
        progress.accepted = True
        async with stream:
            async for event in stream:
                if event.type == "response.output_item.added":
                    progress.answering = True
                    progress.streamed.append(event.item.to_json(indent=None, warnings=False))
                    if event.item.type == "reasoning":
                        progress.began_reasoning()
                progress.streamed.append(str(getattr(event, "delta", "")))
                if event.type == "error":
                    raise self._failure(event.to_dict(), request)
                if event.type in ENDINGS:
                    response = cast(Json, event.to_dict(mode="json", warnings=False)["response"])
                    progress.reported = _usage(response)
        if not (error := response.get("error")):
            return _reply(response) if response else None
        if DECLINED.search(error.get("code") or ""):
            return Reply(Stop.REFUSED, _usage(response), error["message"])
        if progress.answering and TOO_LONG.search(error["message"]):
            return Reply(Stop.CONTEXT_FULL, _usage(response))
        raise self._failure(error, request)

    def _failure(self, error: Json, request: ModelRequest) -> Exception:
        fault = Fault(str(error.get("message"))[:300], error.get("code") or "")
        return explain(fault, request.progress, f"openai:{request.model_id}", self.credentials, self.address)

    async def _check(self, name: str) -> str:
        return (await self._client.models.retrieve(name, timeout=CHECK_SECONDS)).id


def _body(request: ModelRequest) -> Json:
    conversation, items = request.conversation, list[Json]()
    for turn in conversation.turns:
        items += _user_items(turn) if isinstance(turn, UserTurn) else turn.native or _rebuilt(turn)
    body: Json = {"max_output_tokens": request.max_tokens, "input": items, "store": False}
    if conversation.system:
        body["instructions"] = conversation.system
    if conversation.tools:
        # Strict mode, the default, would make every optional argument required.
        body["tools"] = [
            {"type": "function", "name": t.name, "description": t.description, "parameters": t.schema, "strict": False}
            for t in conversation.tools
        ]
    if request.effort:
        body |= {"reasoning": {"effort": request.effort}, "include": ["reasoning.encrypted_content"]}
    return body


def _user_items(turn: UserTurn) -> list[Json]:
    items: list[Json] = [
        {"type": "function_call_output", "call_id": result.call_id, "output": result_text(result)}
        for result in turn.results
    ]
    # At "high" an image is scaled down, which bounds its tokens.
    parts = [{"type": "input_image", "image_url": data_url(image), "detail": "high"} for image in turn.images]
    if turn.text:
        parts.append({"type": "input_text", "text": turn.text})
    return [*items, {"role": "user", "content": parts}] if parts else items


def _rebuilt(reply: Reply) -> list[Json]:
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments_text(call)}
        for call in reply.calls
    ]
    return [{"role": "assistant", "content": reply.text}, *calls] if reply.text else calls


def _usage(response: Json) -> Usage:
    usage = response.get("usage") or {}
    return usage_of(usage.get("input_tokens"), usage.get("output_tokens"), usage.get("input_tokens_details"))


def _reply(response: Json) -> Reply:
    usage, items = _usage(response), response.get("output") or []
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    refusals = [part["refusal"] for part in parts if part["type"] == "refusal"]
    if refusals or (response.get("incomplete_details") or {}).get("reason") == "content_filter":
        return Reply(Stop.REFUSED, usage, " ".join(refusals))
    asked = [(item["call_id"], item["name"], item["arguments"]) for item in items if item["type"] == "function_call"]
    if response.get("status") != "completed" or (calls := calls_of(asked)) is None:
        return Reply(Stop.TRUNCATED, usage)
    text = "\n".join(part["text"] for part in parts if part.get("text", "").strip())
    # With nothing stored, reasoning that has only its id cannot be sent back.
    readable = all(item.get("encrypted_content") for item in items if item["type"] == "reasoning")
    return Reply(Stop.DONE, usage, text, calls, tuple(items) if readable and (text or calls) else ())


def usage_of(input_tokens: int | None, output_tokens: int | None, details: Json | None) -> Usage:
    """Convert OpenAI's counts, which have cached tokens within the input and reasoning within the output."""
    read, written = ((details or {}).get(name) or 0 for name in ("cached_tokens", "cache_write_tokens"))
    return Usage(max((input_tokens or 0) - read - written, 0), max(output_tokens or 0, 0), read, written)


def calls_of(asked: list[tuple[str, str, str]]) -> tuple[ToolCall, ...] | None:
    """Parse tool calls. None if any call's arguments are not a JSON object, as when they were cut off."""
    try:
        return tuple(ToolCall(id, name, ARGUMENTS.validate_json(text.strip() or "{}")) for id, name, text in asked)
    except ValidationError:
        return None


def arguments_text(call: ToolCall) -> str:
    return json.dumps(call.input, ensure_ascii=False)


def result_text(result: ToolResult) -> str:
    """A tool's result as text that says if it failed, since these APIs have no mark for that."""
    return f"Error: {result.text}" if result.is_error else result.text


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.encoded}"
