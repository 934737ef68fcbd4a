"""Claude Code as the engine of a role that changes code: its system prompt and tools take the place of AutoDev's."""

import contextlib
import importlib.util
import shutil
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from autodev.agents import tools
from autodev.agents.engines.relay import MessagesRequest
from autodev.agents.engines.session import READING, START_SECONDS, WRITING, open_session
from autodev.agents.loop.role import Result, Role
from autodev.agents.models import ToolSpec
from autodev.agents.prompts import render
from autodev.agents.sandbox import CommandResult
from autodev.agents.sandbox.isolated import Isolated, Mount, ProcessSpec
from autodev.agents.tools import ToolContext
from autodev.agents.tools.base import foreign_tool

OUTPUT_CHARS = 600


def find_program(named: str | None, path: str | None) -> Path | None:
    """Find Claude Code: the one that the operator named, else the `claude-code` extra's, else the one on PATH."""
    package = None if named else importlib.util.find_spec("claude_agent_sdk")
    bundled = package and package.origin and shutil.which(Path(package.origin).parent / "_bundled" / "claude")
    found = bundled or shutil.which(Path(named or "claude").expanduser(), path=path)
    return Path(found).resolve() if found else None


class ClaudeCode:
    def __init__(self, program: Path, sandbox: Isolated) -> None:
        self._program = program
        self._sandbox = sandbox
        self._first_requests: dict[str, MessagesRequest] = {}

    async def first_request(self, model: str) -> MessagesRequest:
        """Its first request, made with no checkout in sight, so no repository has a say in the prompt or the tools."""

        async def launch(command: str, mounts: Sequence[Mount]) -> CommandResult:
            return await self._sandbox.execute(ProcessSpec(command, START_SECONDS, OUTPUT_CHARS, mounts))

        if model not in self._first_requests:
            async with open_session(self._program, model, launch) as session:
                self._first_requests[model] = await session.start()
        return self._first_requests[model]

    @contextlib.asynccontextmanager
    async def equip(
        self, role: Role[Result], context: ToolContext, model: str, seconds: float
    ) -> AsyncIterator[Role[Result]]:
        async def launch(command: str, mounts: Sequence[Mount]) -> CommandResult:
            return await context.sandbox.run(
                context.checkout, command, timeout=seconds, max_output=OUTPUT_CHARS, mounts=mounts
            )

        first_request = await self.first_request(model)
        # One block is a header in all but name. Joined to the others, it would make them part of that header.
        system = [block.text.strip() for block in first_request.system if not block.text.startswith("x-anthropic-")]
        kept = [tool for tool in role.tools if not tool.writes and tool not in tools.READING]
        async with open_session(self._program, model, launch) as session:
            its_own = [
                foreign_tool(
                    ToolSpec(tool.name, tool.description, tool.input_schema),
                    partial(session.call, tool.name),
                    writes=tool.name in WRITING,
                )
                for tool in first_request.tools
                if tool.name in READING + WRITING
            ]
            yield replace(role, tools=(*its_own, *kept), preface=render("claude_code.md", system=system))
