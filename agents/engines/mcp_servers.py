"""Tools from the MCP servers that the operator lists. Each agent run has connections of its own."""

import asyncio
import contextlib
import hashlib
import json
import os
import re
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial
from typing import IO, TYPE_CHECKING, Annotated, Any, Self, TypeVar

from pydantic import AnyHttpUrl, BaseModel, ConfigDict, Field, SecretStr, StringConstraints, model_validator

from autodev.agents.models import ToolSpec
from autodev.agents.models.schemas import Portable
from autodev.agents.tools import Tool, ToolError
from autodev.agents.tools.base import MAX_OUTPUT, clip, foreign_tool

if TYPE_CHECKING:
    from mcp import Client, types

T = TypeVar("T")
ServerName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9-]{1,24}$")]

MAX_TOOLS = 64
MAX_PAGES = 20
MAX_DESCRIPTION = 2_000
MAX_SCHEMA = 20_000
CLOSE_SECONDS = 5


class McpServer(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    roles: list[str] = Field(min_length=1)
    command: str | None = None
    args: list[str] = []
    env: dict[str, SecretStr] = {}
    url: AnyHttpUrl | None = None
    headers: dict[str, SecretStr] = {}
    tools: list[str] = Field([], max_length=MAX_TOOLS)
    seconds: float = Field(60, gt=0, le=900)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.command) == bool(self.url) or (self.headers if self.command else self.args or self.env):
            raise ValueError("give either `command`, with `args` and `env`, or `url`, with `headers`")
        if not self.tools:
            raise ValueError(
                '`tools` is required: list those that an agent may call, as in "tools": ["search"]. '
                'With "tools": ["?"], the next start names all that the server has'
            )
        return self


class ServerDown(ToolError):
    """A server does not answer. `detail` may name this machine's paths, so it is for the operator, not the model."""

    def __init__(self, name: str, what: str, detail: str = "") -> None:
        super().__init__(f"The MCP server {name} {what}.")
        self.detail = detail


class UnusableServer(ToolError):
    """The server answers, but what it offers does not fit the settings or the limits."""


class Connection:
    """A connection to one server, made on first use and after a failure. No call is repeated: it may have acted."""

    def __init__(self, name: str, server: McpServer, redact: Callable[[str], str]) -> None:
        self.name, self._server, self._redact = name, server, redact
        self._holder: asyncio.Task[str] | None = None

    async def tools(self) -> list[type[Tool]]:
        offered = {tool.name: tool for tool in await self._ask(_list_tools)}
        wanted = dict.fromkeys(self._server.tools)
        if unknown := [name for name in wanted if name not in offered]:
            has = ", ".join(offered)[:4000]
            raise UnusableServer(f"The MCP server {self.name} has no tool {', '.join(unknown)}. It has: {has}.")
        return [self._tool(offered[name]) for name in wanted]

    async def close(self) -> str:
        """Close the connection, and return what is known of a failure."""
        holder, self._holder = self._holder, None
        if holder is None:
            return ""
        self._leave.set()
        if self._client.done():
            await asyncio.wait([holder], timeout=CLOSE_SECONDS)
        holder.cancel()
        await asyncio.wait([holder])
        return "" if holder.cancelled() else self._redact(holder.result())

    def _tool(self, tool: "types.Tool") -> type[Tool]:
        if len(json.dumps(tool.input_schema)) > MAX_SCHEMA:
            raise UnusableServer(
                f"The MCP server {self.name} has too long a schema for {tool.name}. Leave it out of `tools`."
            )
        description = self._redact(tool.description or tool.name)[:MAX_DESCRIPTION]
        portable = Portable.of(tool.input_schema)
        spec = ToolSpec(tool_name(self.name, tool.name), description, portable.schema)
        return foreign_tool(spec, partial(self._call, tool.name, portable))

    async def _call(self, name: str, portable: Portable, given: dict[str, Any]) -> str:
        if not isinstance(arguments := portable.value(given), dict):
            raise ToolError("The input must be an object.")
        result = await self._ask(lambda client: client.call_tool(name, arguments))
        text = clip(self._redact(_text(result)), MAX_OUTPUT, "Ask for less.")
        if result.is_error:
            raise ToolError(text)
        return text

    async def _ask(self, question: Callable[["Client"], Awaitable[T]]) -> T:
        from mcp import MCPError, types

        if self._holder is None or self._holder.done():
            self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
            self._leave = asyncio.Event()
            self._holder = asyncio.create_task(self._hold())

        async def ask() -> T:
            return await question(await asyncio.shield(self._client))

        asking = asyncio.create_task(ask())
        try:
            ended, _ = await asyncio.wait(
                [asking, self._holder], timeout=self._server.seconds, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            asking.cancel()
        error = asking.exception() if asking in ended else None
        if asking in ended and error is None:
            return asking.result()
        if isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED:
            raise ToolError(f"The MCP server {self.name} refused: {self._redact(error.message)[:1000]}")
        what = "is down, or broke off" if ended else f"did not answer in {self._server.seconds:g} s"
        raise ServerDown(self.name, what, await self.close() or self._redact(str(error or "")))

    async def _hold(self) -> str:
        """Keep the connection open, in a task of its own: when it breaks, the SDK cancels the task that opened it."""
        with tempfile.TemporaryDirectory(prefix="autodev-mcp-") as folder, tempfile.TemporaryFile("w+") as errors:
            try:
                async with _connect(self._server, folder, errors) as client:
                    self._client.set_result(client)
                    await self._leave.wait()
            except Exception as error:
                return f"{_cause(error)} {_error_output(errors, self._redact)}".strip()
            return _error_output(errors, self._redact)


@contextlib.asynccontextmanager
async def connections(
    servers: Mapping[str, McpServer], redact: Callable[[str], str]
) -> AsyncIterator[list[Connection]]:
    opened = [Connection(name, server, redact) for name, server in servers.items()]
    try:
        yield opened
    finally:
        await asyncio.gather(*(connection.close() for connection in opened))


def tool_name(server: str, tool: str) -> str:
    """A unique name for a server's tool that the models' APIs accept. No built-in tool has its prefix."""
    name = f"mcp__{server}__{tool}"
    if re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        return name
    mark = hashlib.sha256(tool.encode(errors="replace")).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:55]}_{mark}"


@contextlib.asynccontextmanager
async def _connect(server: McpServer, cwd: str, errors: IO[str]) -> AsyncIterator["Client"]:
    import httpx2
    from mcp import Client, StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    async with contextlib.AsyncExitStack() as stack:
        if server.command:
            # The SDK adds only PATH, HOME and the like. The service's own folder would hold `.env`.
            process = StdioServerParameters(command=server.command, args=server.args, env=_plain(server.env), cwd=cwd)
            transport = stdio_client(process, errors)  # type: ignore[arg-type]
        else:
            # A call is never repeated, so it must not go out on an idle connection that the server is closing.
            fresh = httpx2.Limits(max_keepalive_connections=0)
            http = httpx2.AsyncClient(headers=_plain(server.headers), timeout=None, limits=fresh)
            await stack.enter_async_context(http)
            transport = streamable_http_client(str(server.url), http_client=http)
        yield await stack.enter_async_context(Client(transport, cache=None))


async def _list_tools(client: "Client") -> list["types.Tool"]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


def _text(result: "types.CallToolResult") -> str:
    parts = [
        getattr(getattr(part, "resource", part), "text", None) or f"[{part.type} {getattr(part, 'uri', 'not shown')}]"
        for part in result.content
        if getattr(part, "text", None) != ""
    ]
    return "\n".join(parts) or (json.dumps(result.structured_content) if result.structured_content else "")


def _plain(secrets: Mapping[str, SecretStr]) -> dict[str, str]:
    return {name: value.get_secret_value() for name, value in secrets.items()}


def _cause(error: BaseException) -> str:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else f"{type(error).__name__}: {error}"


def _error_output(errors: IO[str], redact: Callable[[str], str]) -> str:
    """The end of a server's standard error. More is read than is kept, so that no secret is cut before redaction."""
    tail = os.pread(errors.fileno(), 2**16, max(os.fstat(errors.fileno()).st_size - 2**16, 0))
    return redact(tail.decode(errors="replace"))[-2000:]
