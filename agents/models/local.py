"""A server that speaks OpenAI's Chat Completions API, such as llama-server, vLLM or Ollama."""

import re
import secrets
from collections import defaultdict
from dataclasses import dataclass, field

import openai

from autodev.agents.models import (
    Conversation,
    ModelError,
    ModelRequest,
    Reply,
    Stop,
    ToolCall,
    ToolSpec,
    Usage,
    UserTurn,
)
from autodev.agents.models.backend import CHECK_SECONDS, BackEnd
from autodev.agents.models.openai import Json, arguments_text, calls_of, data_url, result_text, usage_of

REASONING = ("reasoning_content", "reasoning")  # Servers differ.
PROBE = ToolSpec("probe", "Shows whether a tool's description reaches the model.", {"type": "object", "properties": {}})


class LocalModel(BackEnd[openai.AsyncOpenAI]):
    sdk = "openai"
    credentials = "AUTODEV_LOCAL_API_KEY"
    address = "AUTODEV_LOCAL_URL"
    max_tokens: int | None = None

    def _connect(self) -> openai.AsyncOpenAI:
        # Left to itself, the SDK would send this server the key and the account that are meant for OpenAI.
        client = openai.AsyncOpenAI(**self._options)
        client.organization = client.project = client.admin_api_key = None
        return client

    async def _respond(self, request: ModelRequest) -> Reply | None:
        """Stream one reply. `effort` is not sent: some servers refuse it for a model that does not reason."""
        conversation, progress, streamed = request.conversation, request.progress, _StreamedReply()
        max_tokens = min(request.max_tokens, self.max_tokens or request.max_tokens)
        stream = await self._client.chat.completions.create(
            model=request.model_id, max_tokens=max_tokens, stream=True, **_body(conversation)
        )
        progress.accepted = True
        async with stream:
            async for chunk in stream:
                progress.answering = True
                streamed.add(chunk.to_dict(warnings=False))
                progress.reported, progress.streamed = streamed.usage, streamed.written()
        taken = {call.id for turn in conversation.turns if isinstance(turn, Reply) for call in turn.calls}
        return streamed.reply(max_tokens, taken) if streamed.finish else None

    async def _check(self, name: str) -> str:
        served = [model.id for model in (await self._client.models.list(timeout=CHECK_SECONDS)).data]
        if not {name, f"{name}:latest"} & {*served}:
            raise ModelError(f"The server knows no model {name}. It has: {', '.join(served[:10]) or 'none'}.")
        plain, with_tool = [await self._prompt_tokens(name, tools) for tools in ((), (PROBE,))]
        if not plain:
            return f"{name} answers but reports no usage, so each call's cost is an estimate"
        if with_tool <= plain:
            raise ModelError(
                f"The server drops the tools before {name} sees them. Start it with a chat template that shows tools."
            )
        return f"{name} answers, and is shown the tools"

    async def _prompt_tokens(self, name: str, tools: tuple[ToolSpec, ...]) -> int:
        reply = await self._respond(ModelRequest(name, Conversation("", (UserTurn("Hi"),), tools), 1))
        if reply is None:
            raise ModelError(f"The server did not stream a whole reply. Check {self.address}.")
        return reply.usage.total_input_tokens


@dataclass
class _StreamedReply:
    """A reply, put together from its chunks."""

    texts: defaultdict[str, str] = field(default_factory=lambda: defaultdict(str))
    calls: list[Json] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    finish: str = ""

    def add(self, chunk: Json) -> None:
        if usage := chunk.get("usage"):
            counts = (usage.get(name) for name in ("prompt_tokens", "completion_tokens", "prompt_tokens_details"))
            self.usage = usage_of(*counts)
        for choice in chunk.get("choices") or []:
            self.finish = choice.get("finish_reason") or self.finish
            delta = choice.get("delta") or {}
            for name in ("content", "refusal", *REASONING):
                self.texts[name] += delta.get(name) or ""
            for piece in delta.get("tool_calls") or []:
                self._add_to_call(piece.get("index"), piece.get("id") or "", piece.get("function") or {})

    def _add_to_call(self, index: int | None, call_id: str, function: Json) -> None:
        # Some servers give every call the same index, or none.
        call = next((call for call in reversed(self.calls) if call["index"] == index), None)
        if call is None or (function.get("name") and call["name"] and call_id not in ("", call["id"])):
            self.calls.append(call := {"index": index, "id": call_id, "name": "", "arguments": ""})
        call["name"] = call["name"] or function.get("name") or ""
        call["arguments"] += function.get("arguments") or ""

    def written(self) -> list[str]:
        return [*self.texts.values(), *(call[part] for call in self.calls for part in ("id", "name", "arguments"))]

    def reply(self, max_tokens: int, taken: set[str]) -> Reply:
        if self.texts["refusal"] or self.finish == "content_filter":
            return Reply(Stop.REFUSED, self.usage, self.texts["refusal"])
        if self.finish == "length" and 0 < self.usage.output_tokens < max_tokens:
            return Reply(Stop.CONTEXT_FULL, self.usage)  # It was not our limit that stopped it.
        calls = calls_of([(_own_id(call["id"], taken), call["name"], call["arguments"]) for call in self.calls])
        if self.finish not in ("stop", "tool_calls") or calls is None:
            return Reply(Stop.TRUNCATED, self.usage)
        reasoning = {name: self.texts[name] for name in REASONING if self.texts[name]}
        return Reply(Stop.DONE, self.usage, self.texts["content"].strip(), calls, (reasoning,) if reasoning else ())


def _own_id(offered: str, taken: set[str]) -> str:
    """A valid and unique id for a call. A server may give none, one twice, or one that others would refuse."""
    fit = re.fullmatch(r"[\w-]{1,40}", offered, re.ASCII) and offered not in taken
    taken.add(call_id := offered if fit else secrets.token_hex(5)[:9])
    return call_id


def _body(conversation: Conversation) -> Json:
    messages: list[Json] = [{"role": "system", "content": conversation.system}] if conversation.system else []
    for turn in conversation.turns:
        if isinstance(turn, Reply):
            calls = {"tool_calls": [_call(call) for call in turn.calls]} if turn.calls else {}
            messages.append({"role": "assistant", "content": turn.text, **calls, **next(iter(turn.native), {})})
            continue
        messages += [{"role": "tool", "tool_call_id": r.call_id, "content": result_text(r)} for r in turn.results]
        parts: list[Json] = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in turn.images]
        if turn.text:
            parts.append({"type": "text", "text": turn.text})
        if messages and messages[-1]["role"] == "user":  # Many chat templates insist that the roles alternate.
            messages[-1]["content"] += parts
        elif parts:
            messages.append({"role": "user", "content": parts})
    body: Json = {"messages": messages, "stream_options": {"include_usage": True}}
    if conversation.tools:
        body["tools"] = [
            {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
            for t in conversation.tools
        ]
    return body


def _call(call: ToolCall) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments_text(call)}}
