"""Gives a role the tools that the operator has set up: AutoDev's or Claude Code's, and those of MCP servers."""

import asyncio
import contextlib
import importlib.util
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import Field, Json

from autodev.agents.engines.claude_code import ClaudeCode, find_program
from autodev.agents.engines.mcp_servers import Connection, McpServer, ServerName, UnusableServer, connections
from autodev.agents.loop.agent import AgentOptions
from autodev.agents.loop.role import AgentInput, Result, Role
from autodev.agents.roles.registry import ROLES
from autodev.agents.sandbox import Isolated, Sandbox
from autodev.agents.tools import Tool, ToolContext, ToolError
from autodev.agents.tools.base import EngineBroken
from autodev.app.core.errors import SetupError
from autodev.app.core.logs import Redactor, logger
from autodev.app.core.settings import FromEnvironment
from autodev.app.framework.service import Service
from autodev.handlers.pipeline.agent_runtime import agent_runtime


class EngineSettings(FromEnvironment):
    """Claude Code and MCP servers."""

    claude_code_path: str | None = Field(None, description="Claude Code's binary. By default the extra's.")
    mcp_servers: Json[dict[ServerName, McpServer]] = Field({}, description="JSON: each MCP server by name.")


@dataclass(frozen=True)
class Engines:
    claude_code: Mapping[str, ClaudeCode]  # By role.
    servers: Mapping[str, McpServer]
    redact: Redactor


@contextlib.asynccontextmanager
async def engines(service: Service) -> AsyncIterator[Engines]:
    """Open the engines. Each is tried once, so that a mistake stops the start and not the first task."""
    settings, runtime = service.settings_of(EngineSettings), service.resource(agent_runtime)
    by_role = {}
    if roles := runtime.settings.roles_on_claude_code():
        claude = _claude_code(settings, service.variables("PATH"), runtime.sandbox)
        by_role = dict.fromkeys(roles, claude)
        try:
            await claude.first_request(runtime.settings.agent_options(roles[0]).model)
        except EngineBroken as error:
            raise SetupError(f"{error} Check AUTODEV_CLAUDE_CODE_PATH, or use the engine `autodev`.") from error
    servers = {name: _checked(name, server, service.variables("PATH")) for name, server in settings.mcp_servers.items()}
    redact = _redactor(service.redact, servers)
    async with connections(servers, redact) as opened:
        await _gather_tools(opened, starting=True)
    yield Engines(by_role, servers, redact)


@contextlib.asynccontextmanager
async def equipped(
    service: Service, role: Role[Result], agent_input: AgentInput[Result], context: ToolContext, options: AgentOptions
) -> AsyncIterator[tuple[Role[Result], AgentInput[Result]]]:
    """The role with its engine's and MCP servers' tools, and its input with a word on any server that is down."""
    set_up = service.resource(engines)
    servers = {name: server for name, server in set_up.servers.items() if role.name in server.roles}
    async with contextlib.AsyncExitStack() as stack:
        if (claude := set_up.claude_code.get(role.name)) and context.sandbox.executes:
            role = await stack.enter_async_context(claude.equip(role, context, options.model, options.max_seconds))
        tools, faults = await _gather_tools(await stack.enter_async_context(connections(servers, set_up.redact)))
        if faults:
            agent_input = replace(
                agent_input, text=f"{agent_input.text}\n\n{' '.join(faults)} Work without, and say so if it matters."
            )
        yield replace(role, tools=(*role.tools, *tools)), agent_input


async def _gather_tools(opened: Sequence[Connection], *, starting: bool = False) -> tuple[list[type[Tool]], list[str]]:
    """The tools on offer, and a sentence for each server that has failed. An outage stops nothing."""
    tools: list[type[Tool]] = []
    faults = []
    answers = await asyncio.gather(*(connection.tools() for connection in opened), return_exceptions=True)
    for connection, answer in zip(opened, answers, strict=True):
        if isinstance(answer, UnusableServer) and starting:
            raise SetupError(f"AUTODEV_MCP_SERVERS: {answer}")
        if isinstance(answer, ToolError):
            logger(__name__).warning(str(answer), detail=getattr(answer, "detail", ""))
            faults.append(f"The tools of the MCP server {connection.name} are not available.")
        elif isinstance(answer, BaseException):
            raise answer
        else:
            tools += answer
    return tools, faults


def _claude_code(settings: EngineSettings, environ: Mapping[str, str], sandbox: Sandbox) -> ClaudeCode:
    if not isinstance(sandbox, Isolated):
        raise SetupError("The engine `claude-code` runs only in a sandbox, and the sandbox mode is `none`.")
    if program := find_program(settings.claude_code_path, environ.get("PATH")):
        return ClaudeCode(program, sandbox)
    if settings.claude_code_path:
        raise SetupError(f"AUTODEV_CLAUDE_CODE_PATH: {settings.claude_code_path} is not a program.")
    raise SetupError("Claude Code is missing. Install autodev-bot[claude-code], or set AUTODEV_CLAUDE_CODE_PATH.")


def _checked(name: str, server: McpServer, environ: Mapping[str, str]) -> McpServer:
    """With its command as a full path, since it starts in another folder."""
    where = f"AUTODEV_MCP_SERVERS.{name}"
    if not importlib.util.find_spec("mcp"):
        raise SetupError("AUTODEV_MCP_SERVERS needs the `mcp` extra. Install autodev-bot[mcp].")
    if unknown := [role for role in server.roles if role not in ROLES]:
        raise SetupError(f"{where}.roles: there is no role {unknown[0]}. There are: {', '.join(ROLES)}.")
    if not server.command:
        return server
    if not (program := shutil.which(Path(server.command).expanduser(), path=environ.get("PATH"))):
        raise SetupError(f"{where}.command: {server.command} is not a program. Its arguments go in `args`.")
    return server.model_copy(update={"command": str(Path(program).absolute())})


def _redactor(redact: Redactor, servers: Mapping[str, McpServer]) -> Redactor:
    """For the service's secrets and the servers' own, which an error message may well repeat."""
    secrets: dict[str, str] = {}
    for name, server in servers.items():
        secrets |= {f"{name}:{key.upper()}": value.get_secret_value() for key, value in server.env.items()}
        for key, value in server.headers.items():
            kind = "TOKEN" if key.lower() == "authorization" else key.upper()
            secrets[f"{name}:{kind}"] = value.get_secret_value().rpartition(" ")[2]
    return redact.including(secrets)
