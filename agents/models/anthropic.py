"""Anthropic's Messages API, through its SDK."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import anthropic
from anthropic.types import Message

from autodev.agents.models.conversation import Conversation, Reply, Stop, ToolCall, Usage, UserTurn
from autodev.agents.models.interface import ContextFull, Effort, ModelError, ModelUnavailable
from autodev.agents.models.prices import Price, cost

Json = dict[str, Any]

CACHED = {"type": "ephemeral"}
STOPS = {
    "end_turn": Stop.DONE,
    "tool_use": Stop.DONE,
    "stop_sequence": Stop.DONE,
    "pause_turn": Stop.PAUSED,
    "refusal": Stop.REFUSED,
    "model_context_window_exceeded": Stop.CONTEXT_FULL,
}
# The API gives this fault no error code, so its wording is all there is to go by.
TOO_LONG = ("prompt is too long", "context limit", "context window", "context size")


class AnthropicModel:
    def __init__(self, api_key: str, base_url: str | None = None, prices: Mapping[str, Price] | None = None) -> None:
        self._prices = prices or {}
        self._has_key = bool(api_key.strip())
        # The SDK's own retries would bypass the meter, and obey any Retry-After however long.
        self._client = anthropic.AsyncAnthropic(
            api_key=api_key.strip(), base_url=base_url or "https://api.anthropic.com", max_retries=0
        )

    def price(self, model_id: str, usage: Usage) -> float:
        return cost("anthropic", model_id, usage, self._prices)

    async def respond(
        self, model_id: str, conversation: Conversation, *, max_tokens: int, effort: Effort | None = None
    ) -> Reply:
        self._require_key()
        request = _request(conversation, effort)
        started = complete = False
        try:
            async with self._client.messages.stream(model=model_id, max_tokens=max_tokens, **request) as stream:
                started = True
                async for event in stream:
                    complete = complete or event.type == "message_stop"
                # A stream that ends early raises nothing, and its last tool call looks whole.
                message = stream.current_message_snapshot if complete else None
        except (anthropic.APIError, ValueError) as error:  # ValueError: the stream held broken JSON.
            if started:
                raise ModelUnavailable(f"The model's reply broke off: {_detail(error)}", started=True) from error
            raise _explain(error, model_id) from error
        if message is None or message.stop_reason is None:
            raise ModelUnavailable("The model's reply was cut short.", started=True)
        usage = _usage(message)
        return _reply(message, replace(usage, usd=self.price(model_id, usage)))

    async def check(self, model_id: str) -> str:
        self._require_key()
        try:
            info = await self._client.models.retrieve(model_id, timeout=15)
        except anthropic.APIError as error:
            raise _explain(error, model_id) from error
        if info.lifecycle == "retired":
            raise ModelError(f"The model {model_id} is retired. Choose another in the settings.")
        self.price(model_id, Usage())
        return f"{info.display_name} (deprecated)" if info.lifecycle == "deprecated" else info.display_name

    async def close(self) -> None:
        await self._client.close()

    def _require_key(self) -> None:
        if not self._has_key:
            raise ModelError("There is no API key for the model. Set ANTHROPIC_API_KEY.")


def _request(conversation: Conversation, effort: Effort | None) -> Json:
    messages = [
        {"role": "user", "content": _user_blocks(turn)}
        if isinstance(turn, UserTurn)
        else {"role": "assistant", "content": list(turn.native)}
        for turn in conversation.turns
    ]
    # Two breakpoints: one that moves with the conversation, and one after the system prompt, which tasks share.
    request: Json = {"messages": [message for message in messages if message["content"]], "cache_control": CACHED}
    if conversation.system:
        request["system"] = [{"type": "text", "text": conversation.system, "cache_control": CACHED}]
    if conversation.tools:
        request["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            for tool in conversation.tools
        ]
    if effort:
        request["output_config"] = {"effort": effort}
    return request


def _user_blocks(turn: UserTurn) -> list[Json]:
    blocks: list[Json] = [
        {"type": "tool_result", "tool_use_id": result.call_id, "content": result.text, "is_error": result.is_error}
        for result in turn.results
    ]
    for image in turn.images:
        source = {"type": "base64", "media_type": image.media_type, "data": base64.b64encode(image.data).decode()}
        blocks.append({"type": "image", "source": source})
    if turn.text:
        blocks.append({"type": "text", "text": turn.text})
    return blocks


def _usage(message: Message) -> Usage:
    usage = message.usage
    return Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_input_tokens or 0,
        cache_write_tokens=usage.cache_creation_input_tokens or 0,
    )


def _reply(message: Message, usage: Usage) -> Reply:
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


def _explain(error: Exception, model_id: str) -> Exception:
    detail = _detail(error)
    if isinstance(error, anthropic.APIConnectionError):
        timed_out = isinstance(error, anthropic.APITimeoutError)
        return ModelUnavailable(f"The model's API could not be reached: {detail}", started=timed_out)
    if not isinstance(error, anthropic.APIStatusError):
        return ModelError(f"The model could not be asked: {detail}")
    status = error.status_code
    if status in (408, 409, 429) or status >= 500:
        wait = error.response.headers.get("retry-after", "")
        retry_after = float(wait) if wait.replace(".", "", 1).isdecimal() else None
        return ModelUnavailable(f"The model's API is unavailable (HTTP {status}): {detail}", retry_after)
    if status == 413 or any(words in detail.lower() for words in TOO_LONG):
        return ContextFull(detail)
    if status == 401:
        return ModelError("The model's API rejected the key. Check ANTHROPIC_API_KEY.")
    if status == 404:
        return ModelError(f"The API knows no model {model_id}. Check the model's name and ANTHROPIC_BASE_URL.")
    return ModelError(f"The model's API turned the request down (HTTP {status}): {detail}")


def _detail(error: Exception) -> str:
    body = getattr(error, "body", None)
    inner = body.get("error") if isinstance(body, dict) else None
    return str(inner.get("message", error) if isinstance(inner, dict) else error)[:300]
