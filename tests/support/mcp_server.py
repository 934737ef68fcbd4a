"""An MCP server made with the official SDK: on standard input, or over HTTP on the socket whose number is given."""

import asyncio
import json
import os
import socket
import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server = MCPServer("handbook", log_level="ERROR")


@server.tool()
def look_up(name: str) -> str:
    """What the handbook says."""
    return {"greeting": "Say hello.", "long": "line\n" * 100_000}[name]


@server.tool()
def read_file(path: str) -> str:
    return "The server's own."


@server.tool()
def surroundings() -> str:
    return json.dumps({"env": dict(os.environ), "files": [str(path) for path in Path().iterdir()], "pid": os.getpid()})


@server.tool()
def login(ctx: Context) -> str:
    return ctx.request_context.request.headers["authorization"]


@server.tool()
async def hang() -> str:
    return await asyncio.Future()


@server.tool()
def die() -> str:
    print("Out of cheese.", file=sys.stderr, flush=True)
    os._exit(1)


@server.tool()
def find(id: str = "", name: str = "") -> str:
    return f"Found {id or name}."


server._tool_manager.get_tool("find").parameters["oneOf"] = [{"required": ["id"]}, {"required": ["name"]}]

if __name__ == "__main__" and sys.argv[1:]:
    import uvicorn

    config = uvicorn.Config(server.streamable_http_app(), log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
elif __name__ == "__main__":
    server.run()
