"""Claude Code as the engine of a role that changes code: its system prompt and tools take the place of AutoDev's."""

import asyncio
import contextlib
import importlib.util
import shlex
import shutil
import tempfile
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from autodev.agents import tools
from autodev.agents.engines.relay import ContentBlock, MessagesRequest, Relay
from autodev.agents.environment import bridge
from autodev.agents.loop.role import Result, Role
from autodev.agents.models import ToolSpec
from autodev.agents.prompts import render
from autodev.agents.sandbox import CommandResult, Isolated, Mount, ProcessSpec, exports
from autodev.agents.tools import ToolContext, ToolError
from autodev.agents.tools.base import EngineBroken, foreign_tool

OUTPUT_CHARS = 600

Launcher = Callable[[str, Sequence[Mount]], Awaitable[CommandResult]]

READING, WRITING = ("Read", "Glob", "Grep"), ("Edit", "Write", "Bash")
START_SECONDS, EXIT_SECONDS = 120, 15

_PROGRAM, _STATE = "/run/claude/claude", "/run/claude/state"
_FLAGS = (
    # Nothing of the checkout's is loaded: no settings, hooks, CLAUDE.md, skills or MCP servers.
    *("--safe-mode", "--setting-sources=", "--strict-mcp-config", "--disable-slash-commands"),
    *("--permission-mode=bypassPermissions", f"--tools={','.join(READING + WRITING)}"),
    *("--exclude-dynamic-system-prompt-sections", "--print"),
)
_ENVIRONMENT = {
    "ANTHROPIC_BASE_URL": bridge.URL,
    "ANTHROPIC_API_KEY": "not-a-key",
    "CLAUDE_CONFIG_DIR": _STATE,
    "CLAUDE_ENV_FILE": "/tmp/.before-command",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "DISABLE_COMPACT": "1",
    "IS_SANDBOX": "1",  # Or it refuses to run as a container's root.
}
# A project's tests should not take the relay for their own API.
_BEFORE_COMMAND = "echo 'unset ANTHROPIC_BASE_URL ANTHROPIC_API_KEY' >$CLAUDE_ENV_FILE"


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
            specs = [ToolSpec(tool.name, tool.description, tool.input_schema) for tool in first_request.tools]
            its_own = [
                foreign_tool(spec, partial(session.call, spec.name), writes=spec.name in WRITING)
                for spec in specs
                if spec.name in READING + WRITING
            ]
            yield replace(role, tools=(*its_own, *kept), preface=render("claude_code.md", system=system))


class ClaudeSession:
    """Runs tool calls in Claude Code. Its process ends after each call that may write, and the next resumes it.

    git on the host must not read the checkout while anything in the sandbox lives, and each change has to be stored.
    """

    def __init__(self, program: Path, model: str, launch: Launcher, folder: Path) -> None:
        self._program, self._model, self._launch, self._folder = program, model, launch, folder
        self._resumable: str | None = None
        self._process: asyncio.Task[CommandResult] | None = None
        self._id: str  # These two belong to the process, and `start` sets them.
        self._relay: Relay

    async def start(self) -> MessagesRequest:
        """Start or resume the process, and return the request that it waits with. If it cannot resume, start anew."""
        if self._process and not self._process.done():
            return self._relay.request.result()
        resumed, self._resumable = self._resumable, None
        self._id, self._relay = resumed or str(uuid.uuid4()), Relay(self._model)
        self._process = asyncio.create_task(self._run(f"--{'resume' if resumed else 'session-id'}={self._id}"))
        if request := await self._next(START_SECONDS):
            return request
        words = await self.stop()
        if resumed:
            return await self.start()
        raise EngineBroken(f"Claude Code did not start in the sandbox: {words}")

    async def call(self, name: str, arguments: dict[str, Any]) -> str:
        try:
            await self.start()
            call_id = self._relay.reply((name, arguments))
            request = await self._next(None)
            if not request or not (result := request.result(call_id)):
                raise ToolError(f"Claude Code stopped during this call, and starts anew: {await self.stop()}")
            if name in WRITING:
                await self._pause()
        except BaseException:
            await self.stop()
            raise
        if result.is_error:
            raise ToolError(_text(result))
        return _text(result)

    async def stop(self) -> str:
        """End the process, and return the end of its output."""
        process, self._process = self._process, None
        if process is None:
            return ""
        process.cancel()
        await asyncio.wait([process])
        if process.cancelled():
            return "it did not answer in time."
        return f"{process.result().output.strip()} (exit status {process.result().exit_code})".lstrip()

    async def _pause(self) -> None:
        self._relay.reply(None)
        await self._next(EXIT_SECONDS)
        if self._process and self._process.done() and self._process.result().exit_code == 0:
            self._resumable = self._id
        await self.stop()

    async def _next(self, seconds: float | None) -> MessagesRequest | None:
        assert self._process
        request = self._relay.request
        either: list[asyncio.Future[Any]] = [request, self._process]
        await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        return request.result() if request.done() else None

    async def _run(self, session: str) -> CommandResult:
        claude = shlex.join([_PROGRAM, *_FLAGS, f"--model={self._model}", session, "Go on."])
        mounts = [
            Mount(self._program, _PROGRAM),
            Mount(self._folder / "state", _STATE, "write"),
            Mount(self._folder / "socket", bridge.FOLDER),
        ]
        async with self._relay.serving(self._folder / "socket" / bridge.SOCKET):
            script = [bridge.start("Claude Code"), exports(_ENVIRONMENT), _BEFORE_COMMAND, claude]
            return await self._launch("\n".join(script), mounts)


@contextlib.asynccontextmanager
async def open_session(program: Path, model: str, launch: Launcher) -> AsyncIterator[ClaudeSession]:
    with tempfile.TemporaryDirectory(prefix="autodev-claude-", ignore_cleanup_errors=True) as folder:
        for name in ("state", "socket"):
            (Path(folder) / name).mkdir()
        session = ClaudeSession(program, model, launch, Path(folder))
        try:
            yield session
        finally:
            await session.stop()


def _text(block: ContentBlock) -> str:
    if isinstance(block.content, str):
        return block.content
    return "\n".join(part.text or f"[This {part.type} cannot be shown.]" for part in block.content)
