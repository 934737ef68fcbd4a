"""The Messages API without I/O: what it refuses, how it counts tokens, and the events of a reply."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from autodev.app.testing import model_limits as limits

Json = dict[str, Any]

CHARS_PER_TOKEN = 4
LEAST_CACHED_TOKENS = 1_024
LOCAL_MODEL = "scripted"
TOO_LONG = "prompt is too long"
SPENT = "You have reached your spend limit"
OTHER_APIS_BLOCKS = (None, "reasoning", "message", "function_call")
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass
class ModelRequest:
    """`raw` is what came by way of `api`; `body` is that in the form of the Messages API.

    `usage` is filled in once the model has answered in full.
    """

    body: Json
    usage: dict[str, int] = field(default_factory=dict)
    api: str = "anthropic"
    raw: Json = field(default_factory=dict)

    @property
    def system(self) -> str:
        return _text(self.body.get("system", ""))

    @property
    def opening(self) -> str:
        """The text of the first message."""
        return _text(self.body["messages"][0]["content"])

    @property
    def latest(self) -> str:
        """The text of the last message, tool results included."""
        return _text(self.body["messages"][-1]["content"])

    @property
    def tools(self) -> list[str]:
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def turn(self) -> int:
        """How many replies the conversation already holds."""
        return sum(message["role"] == "assistant" for message in self.body["messages"])


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(content: str | list[Json]) -> str:
    return "\n".join(filter(None, (block.get("text") or _text(block.get("content", [])) for block in _blocks(content))))


def _prompt(body: Json) -> list[Json]:
    """Every block, in the order in which the cache sees them."""
    said = [block for message in body["messages"] for block in _blocks(message["content"])]
    return [*body.get("tools", []), *_blocks(body.get("system", [])), *said]


def signature(thought: str) -> str:
    return hashlib.sha256(thought.encode()).hexdigest()


def error_body(status: int, message: str) -> Json:
    details = {"details": {"error_code": "enforced_spend_limit_reached"}} if message == SPENT else {}
    return {"type": "error", "error": {"type": ERROR_TYPES.get(status, "api_error"), "message": message, **details}}


def complaints(body: Json) -> Iterator[str]:
    """Why the real API would answer 400. Only the first is to be trusted."""
    yield from (f"{name}: Field required" for name in ("model", "max_tokens", "messages") if not body.get(name))
    yield from (f"{name}: not supported" for name in ("temperature", "top_p", "top_k") if name in body)
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "tool_choice: forcing tool use is not supported by this model"
    if sum("cache_control" in block for block in [body, *_prompt(body)]) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    for block in _prompt(body)[len(body.get("tools", [])) :]:
        yield from _block_complaints(block)
    yield from limits.complaints(body, [block["source"] for block in _prompt(body) if block.get("type") == "image"])
    if not all(message["content"] for message in body["messages"]):
        yield "all messages must have non-empty content"
    for before, after in itertools.pairwise([[], *(_blocks(message["content"]) for message in body["messages"]), []]):
        calls = sorted(block["id"] for block in before if block["type"] == "tool_use")
        if calls != sorted(block["tool_use_id"] for block in after if block["type"] == "tool_result"):
            yield f"each tool_use needs one tool_result in the next message, and each tool_result a tool_use: {calls}"
        if any(block["type"] != "tool_result" for block in after[: len(calls)]):
            yield "tool_result blocks must come first in their message"


def _block_complaints(block: Json) -> Iterator[str]:
    kind = block.get("type")
    if kind in OTHER_APIS_BLOCKS:
        yield f"{kind} is not a type of content block"
    if kind == "text" and not block["text"].strip():
        yield "text content blocks must contain non-whitespace text"
    if kind == "thinking" and block.get("signature") != signature(block["thinking"]):
        yield "thinking blocks cannot be modified"
    if kind == "tool_use" and not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]):
        yield "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
    if block.get("is_error") and not block.get("content"):
        yield "tool_result: content cannot be empty if is_error is true"


def tokens(block: Json) -> int:
    if block.get("type") == "image":
        return limits.image_tokens(block["source"])
    return len(json.dumps(block)) // CHARS_PER_TOKEN


def input_usage(body: Json, cache: set[str]) -> dict[str, int]:
    """Read the longest prefix that `cache` holds, and add to it the prefix at each breakpoint."""
    prefix = hashlib.sha256(body["model"].encode())
    total = read = cached = 0
    blocks = _prompt(body)
    for number, block in enumerate(blocks, 1):
        content = {key: value for key, value in block.items() if key != "cache_control"}
        prefix.update(json.dumps(content).encode())
        total += tokens(content)
        if prefix.hexdigest() in cache:
            read = total
        marked = "cache_control" in block or ("cache_control" in body and number == len(blocks))
        if marked and total >= LEAST_CACHED_TOKENS:
            cache.add(prefix.hexdigest())
            cached = total
    read = min(read, cached)
    return {
        "input_tokens": total - cached,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": cached - read,
    }


def block_events(content: list[Json], *, halved: bool = False) -> Iterator[Json]:
    """With `halved`, only the first half of the last block is sent."""
    for index, block in enumerate(content):
        kind = block["type"]
        key, delta, part = {
            "text": ("text", "text_delta", "text"),
            "thinking": ("thinking", "thinking_delta", "thinking"),
            "tool_use": ("input", "input_json_delta", "partial_json"),
        }[kind]
        whole = json.dumps(block[key]) if kind == "tool_use" else block[key]
        empty = {key: {} if kind == "tool_use" else ""} | ({"signature": ""} if kind == "thinking" else {})
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        deltas = [{"type": delta, part: half} for half in (whole[: len(whole) // 2], whole[len(whole) // 2 :])]
        if kind == "thinking":
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        for piece in deltas[:1] if halved and index == len(content) - 1 else deltas:
            yield {"type": "content_block_delta", "index": index, "delta": piece}
        yield {"type": "content_block_stop", "index": index}
