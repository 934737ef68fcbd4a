"""The model's API as a program in the sandbox sees it: a Unix socket, served from outside.

Repository code can reach that socket too. So no request is passed on. The agent loop keeps the conversation and pays
for each turn; from a request the relay takes only what it was waiting for, and it refuses all others.
"""

import asyncio
import contextlib
import json
import uuid
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from autodev.agents.environment.http import read_request, response

MAX_BODY = 32 * 2**20
MAX_REFUSALS = 20  # Then it stops listening, so that nothing in the sandbox can keep the service busy.

_PATHS = (b"/v1/messages", b"/v1/messages?beta=true")
_REFUSAL = {"type": "error", "error": {"type": "permission_error", "message": "AutoDev's relay refuses this request."}}


class ContentBlock(BaseModel):
    type: str
    text: str = ""
    tool_use_id: str | None = None
    content: "str | list[ContentBlock]" = ""
    is_error: bool = False


class _Message(BaseModel):
    content: str | list[ContentBlock]


class ToolDeclaration(BaseModel):
    type: Literal["custom"] = "custom"  # Any other kind would run on the vendor's servers.
    name: str
    description: str
    input_schema: dict[str, Any]


class MessagesRequest(BaseModel):
    model: str
    system: list[ContentBlock]
    tools: list[ToolDeclaration]
    messages: list[_Message]

    def result(self, call_id: str) -> ContentBlock | None:
        blocks = (block for each in self.messages if isinstance(each.content, list) for block in each.content)
        return next((block for block in blocks if block.tool_use_id == call_id), None)


class Relay:
    """Serves one process. Its request is held open until `reply`."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._refusals = 0
        self._call_id: str | None = None
        self._held: asyncio.StreamWriter | None = None
        self.request: asyncio.Future[MessagesRequest] = asyncio.get_running_loop().create_future()

    def reply(self, call: tuple[str, dict[str, Any]] | None) -> str:
        """Answer with a tool call, and return its id; `request` then brings the result. None ends its turn."""
        assert self._held
        self._call_id = f"toolu_{uuid.uuid4().hex}"
        self.request = asyncio.get_running_loop().create_future()
        events = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in self._events(call))
        _send(self._held, 200, "text/event-stream", events)
        self._held = None
        return self._call_id

    @contextlib.asynccontextmanager
    async def serving(self, path: Path) -> AsyncIterator[None]:
        one_at_a_time, clients = asyncio.Lock(), set[asyncio.Task[None]]()

        def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            if len(clients) + self._refusals >= MAX_REFUSALS:
                server.close()
                writer.close()
            else:
                clients.add(client := asyncio.create_task(self._serve(reader, writer, one_at_a_time)))
                client.add_done_callback(clients.discard)

        server = await asyncio.start_unix_server(connected, path)
        try:
            yield
        finally:
            server.close()
            for client in clients:
                client.cancel()
            await asyncio.gather(*clients, return_exceptions=True)
            if self._held:
                self._held.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, turn: asyncio.Lock) -> None:
        request = None
        try:
            with contextlib.suppress(OSError, EOFError, ValueError):
                head, length = await read_request(reader)
                is_post = (head.method, head.http_version) == (b"POST", b"1.1")
                if is_post and head.target in _PATHS and length <= MAX_BODY:
                    async with turn:
                        request = MessagesRequest.model_validate_json(await reader.readexactly(length))
        finally:
            if request and self._awaits(request):
                self._held = writer
                self.request.set_result(request)
            else:
                self._refusals += 1
                _send(writer, 403, "application/json", json.dumps(_REFUSAL))

    def _awaits(self, request: MessagesRequest) -> bool:
        answers = self._call_id is None or request.result(self._call_id) is not None
        return answers and request.model == self._model and not self.request.done()

    def _events(self, call: tuple[str, dict[str, Any]] | None) -> Iterator[dict[str, Any]]:
        block: dict[str, Any] = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": "Paused."}
        if call:
            block = {"type": "tool_use", "id": self._call_id, "name": call[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": self._model}
        yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage}
        yield {"type": "message_stop"}


def _send(writer: asyncio.StreamWriter, status: int, content_type: str, text: str) -> None:
    writer.write(response(status, text.encode(), [("Content-Type", content_type)]))
    writer.close()
