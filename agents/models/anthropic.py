"""Anthropic's Messages API, through its SDK."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from autodev.agents.models import ModelError, ModelRequest, Reply, Stop, ToolCall, Usage, UserTurn
from autodev.agents.models.backend import CHECK_SECONDS, BackEnd

if TYPE_CHECKING:  # It takes 45 MB, so a node that only needs prices does without.
    import anthropic
    from anthropic.types import Message

Json = dict[str, Any]
Client = TypeVar(
    "Client", "anthropic.AsyncAnthropic", "anthropic.AsyncAnthropicBedrock", "anthropic.AsyncAnthropicVertex"
)

CACHED = {"type": "ephemeral"}
STREAMED = ("text", "thinking", "partial_json")
STOPS = {
    "end_turn": Stop.DONE,
    "tool_use": Stop.DONE,
    "stop_sequence": Stop.DONE,
    "pause_turn": Stop.PAUSED,
    "refusal": Stop.REFUSED,
    "model_context_window_exceeded": Stop.CONTEXT_FULL,
}


class MessagesBackEnd(BackEnd[Client]):
    sdk = "anthropic"

    async def _respond(self, request: ModelRequest) -> Reply | None:
        progress, complete = request.progress, False
        async with self._client.messages.stream(**self._cached(_body(request))) as stream:
            progress.accepted = True
            async for event in stream:
                progress.answering = True
                complete = complete or event.type == "message_stop"
                if event.type == "message_start":  # Its count of the output is only a beginning.
                    progress.reported = replace(_usage(event.message), output_tokens=0)
                elif event.type == "message_delta":
                    progress.reported = _usage(stream.current_message_snapshot)
                elif event.type == "content_block_start":
                    progress.streamed.append(event.content_block.to_json(indent=None))
                    if "thinking" in event.content_block.type:
                        progress.began_reasoning()
                elif event.type == "content_block_delta":
                    progress.streamed += [getattr(event.delta, name, "") for name in STREAMED]
            # A stream that ends early raises nothing, and its last tool call looks whole.
            message = stream.current_message_snapshot if complete else None
        return _reply(message) if message and message.stop_reason else None

    def _cached(self, body: Json) -> Json:
        """Add the cache breakpoint that moves with the conversation. Tasks share the one after the system prompt."""
        return body | {"cache_control": CACHED}


class AnthropicModel(MessagesBackEnd["anthropic.AsyncAnthropic"]):
    credentials = "ANTHROPIC_API_KEY"
    address = "ANTHROPIC_BASE_URL"

    def _connect(self) -> anthropic.AsyncAnthropic:
        import anthropic

        return anthropic.AsyncAnthropic(**self._options)

    async def _check(self, name: str) -> str:
        info = await self._client.models.retrieve(name, timeout=CHECK_SECONDS)
        if info.lifecycle == "retired":
            raise ModelError(f"The model {name} is retired. Choose another in the settings.")
        return f"{info.display_name} (deprecated)" if info.lifecycle == "deprecated" else info.display_name


def _body(request: ModelRequest) -> Json:
    conversation = request.conversation
    messages = [
        {"role": "user", "content": _user_blocks(turn)}
        if isinstance(turn, UserTurn)
        else {"role": "assistant", "content": list(turn.native) or _rebuilt(turn)}
        for turn in conversation.turns
    ]
    body: Json = {"model": request.model_id, "max_tokens": request.max_tokens, "messages": messages}
    if conversation.system:
        body["system"] = [{"type": "text", "text": conversation.system, "cache_control": CACHED}]
    if tools := conversation.tools:
        body["tools"] = [{"name": t.name, "description": t.description, "input_schema": t.schema} for t in tools]
    if request.effort:
        body["output_config"] = {"effort": request.effort}
    return body


def _rebuilt(reply: Reply) -> list[Json]:
    calls = [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.input} for call in reply.calls]
    return [{"type": "text", "text": reply.text}, *calls] if reply.text else calls


def _user_blocks(turn: UserTurn) -> list[Json]:
    blocks: list[Json] = [
        {"type": "tool_result", "tool_use_id": result.call_id, "content": result.text, "is_error": result.is_error}
        for result in turn.results
    ]
    for image in turn.images:
        source = {"type": "base64", "media_type": image.media_type, "data": image.encoded}
        blocks.append({"type": "image", "source": source})
    if turn.text:
        blocks.append({"type": "text", "text": turn.text})
    return blocks


def _usage(message: Message) -> Usage:
    usage = message.usage
    return Usage(
        input_tokens=usage.input_tokens or 0,
        output_tokens=usage.output_tokens or 0,
        cache_read_tokens=usage.cache_read_input_tokens or 0,
        cache_write_tokens=usage.cache_creation_input_tokens or 0,
    )


def _reply(message: Message) -> Reply:
    usage = _usage(message)
    # Whatever else stops a reply, a reason added after this was written included, it cannot be taken as whole.
    stop = STOPS.get(message.stop_reason or "", Stop.TRUNCATED)
    if stop is Stop.REFUSED and (details := message.stop_details):
        return Reply(stop, usage, ": ".join(filter(None, [details.category, details.explanation])))
    if stop not in (Stop.DONE, Stop.PAUSED):
        return Reply(stop, usage)
    # The API writes blank text blocks, yet refuses to read them.
    blocks = [block for block in message.content if block.type != "text" or block.text.strip()]
    text = "\n".join(block.text for block in blocks if block.type == "text")
    calls = tuple(ToolCall(block.id, block.name, block.input) for block in blocks if block.type == "tool_use")
    native = tuple(block.model_dump(mode="json", exclude_unset=True, exclude={"parsed_output"}) for block in blocks)
    return Reply(stop, usage, text, calls, native if text or calls else ())
