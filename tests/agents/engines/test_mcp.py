import asyncio
import contextlib
import json
import os
import re
import socket
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodev.agents.engines.mcp_servers import McpServer, ServerDown, connections, tool_name
from autodev.agents.tools import ToolError
from support.engines import MCP_SERVER, TOOLS, stdio_server

pytestmark = pytest.mark.needs_tools


@contextlib.asynccontextmanager
async def connected(settings, seconds_once_started=60):
    async with connections({"book": (server := McpServer(**settings))}, str) as [connection]:
        tools = {tool.name.removeprefix("mcp__book__"): tool for tool in await connection.tools()}
        vars(server)["seconds"] = seconds_once_started
        yield lambda tool, **arguments: tools[tool].model_validate(arguments).run(None)


@pytest.fixture(params=["stdio", "http"])
def server(request):
    if request.param == "stdio":
        yield stdio_server(env={"SHELF": "top"})
        return
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        process = subprocess.Popen([sys.executable, MCP_SERVER, str(listener.fileno())], pass_fds=[listener.fileno()])
    yield {"roles": ["coder"], "url": url, "tools": TOOLS, "headers": {"Authorization": "Bearer open-sesame"}}
    process.kill()
    process.wait()


async def test_answers_and_errors_and_what_a_server_is_given(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-key")
    async with connected(server) as use:
        assert await use("look_up", name="greeting") == "Say hello."
        long = await use("look_up", name="long")
        assert (len(long) < 25_000, "[Cut: " in long) == (True, True)
        with pytest.raises(ToolError, match="name"):
            await use("look_up", word="greeting")
        if "url" in server:
            assert await use("login") == "Bearer open-sesame"
        else:
            seen = json.loads(await use("surroundings"))
            assert (seen["env"]["SHELF"], seen["files"]) == ("top", [])
            assert set(seen["env"]) <= {"SHELF", "HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE"}


@pytest.mark.faults
async def test_a_server_that_dies_is_down_and_a_process_is_started_again(server):
    async with connected(server) as use:
        with pytest.raises(ServerDown, match="The MCP server book is down, or broke off") as down:
            await use("die")
        if "url" in server:
            with pytest.raises(ServerDown, match="is down"):
                await use("look_up", name="greeting")
        else:
            assert "Out of cheese." in down.value.detail
            assert await use("look_up", name="greeting") == "Say hello."


@pytest.mark.faults
async def test_a_process_does_not_outlive_a_hung_call():
    async with connected(stdio_server()) as use:
        seen = json.loads(await use("surroundings"))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(use("hang"), 0.2)
    with pytest.raises(ProcessLookupError):
        os.kill(seen["pid"], 0)


@pytest.mark.faults
async def test_a_call_that_hangs_ends_in_time(server):
    async with connected(server, seconds_once_started=0.5) as use:
        with pytest.raises(ServerDown, match=r"did not answer in 0\.5 s"):
            await use("hang")


@pytest.mark.faults
async def test_a_server_that_never_speaks_is_ended(tmp_path):
    silent = {"roles": ["coder"], "command": "sh", "args": ["-c", f"echo $$ >{tmp_path}/pid; exec sleep 600"]}
    with pytest.raises(ServerDown, match="did not answer in 1 s"):
        async with connected(silent | {"seconds": 1, "tools": TOOLS}):
            pass
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


async def test_last_words_are_redacted_before_they_are_cut():
    dying = McpServer(
        roles=["coder"], tools=TOOLS, command="sh", args=["-c", f"printf 'key open-sesame{'.' * 1994}' >&2"]
    )
    async with connections({"book": dying}, lambda text: text.replace("open-sesame", "******")) as [connection]:
        with pytest.raises(ServerDown) as down:
            await connection.tools()
    assert down.value.detail.endswith("******" + "." * 1994)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.sets(st.text(max_size=80) | st.sampled_from(["a.b", "a/b", "a_b", "finish", "x" * 70, "x" * 71, "a\n"])))
def test_names_are_valid_distinct_and_never_a_built_in_one(tools):
    names = {tool_name("book", tool) for tool in tools}
    assert len(names) == len(tools)
    assert all(re.fullmatch(r"mcp__book__[A-Za-z0-9_-]{0,53}", name) for name in names)
