"""Let a real llama-server, with a model far too weak for the work, drive a task through the whole bot.

    python benchmarks/local_model.py PATH/TO/llama-server FOLDER

It passes if the task ends within its limits, says why, and pushes nothing. FOLDER keeps the model and the server's log.
"""

import argparse
import asyncio
import contextlib
import json
import socket
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp

from autodev.agents.models import (
    ContextFull,
    Conversation,
    Image,
    ModelError,
    ModelRequest,
    Reply,
    Stop,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    UserTurn,
)
from autodev.agents.models.metered import input_tokens
from autodev.app.core.logs import Redactor, configure_logging
from autodev.app.testing.harness import open_harness
from autodev.handlers.bot import router
from autodev.handlers.pipeline.back_ends import open_model

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = "local:smollm2"
CONTEXT = 8192
LIMITS = {"AUTODEV_MAX_TURNS": "4", "AUTODEV_MAX_COST_USD": "1", "AUTODEV_LOCAL_MAX_TOKENS": "48"}
FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    ".github/autodev.yml": "test_command: python3 -c 'import calc'\n",
}


def fetch_model(folder: Path) -> Path:
    if not (file := folder / "smollm2.gguf").exists():
        from huggingface_hub import snapshot_download
        from to_gguf import convert

        wanted = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
        convert(Path(snapshot_download(SOURCE, allow_patterns=wanted)), file)
    return file


@contextlib.asynccontextmanager
async def serve(program: Path, model: Path, *options: str) -> AsyncIterator[dict[str, str]]:
    """Yields the settings that lead to the server."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options += ("--model", str(model), "--alias", "smollm2", "--host", "127.0.0.1", "--port", str(port), "--jinja")
    options += ("--threads", "1", "--parallel", "1", "--seed", "1", "--api-key", "local-key")
    with (log := model.with_suffix(".log")).open("w") as output:
        server = await asyncio.create_subprocess_exec(program, *options, stdout=output, stderr=output)
    try:
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as http, asyncio.timeout(120):
            while not await _healthy(http):
                if server.returncode is not None:
                    sys.exit(f"llama-server stopped; see {log}")
                await asyncio.sleep(0.2)
        yield {
            "AUTODEV_MODEL": MODEL,
            "AUTODEV_LOCAL_URL": f"http://127.0.0.1:{port}/v1",
            "AUTODEV_LOCAL_API_KEY": "local-key",
            "AUTODEV_PRICES": json.dumps({MODEL: {"input": 1, "output": 1}}),  # Made up, to give the ledger work.
        }
    finally:
        with contextlib.suppress(ProcessLookupError):
            server.kill()
        await server.wait()


async def _healthy(http: aiohttp.ClientSession) -> bool:
    with contextlib.suppress(aiohttp.ClientError):
        async with http.get("/health") as response:
            return response.ok
    return False


def report(claim: str, holds: object, seen: object) -> bool:
    print(f"{'ok  ' if holds else 'FAIL'} {claim}: {seen}", flush=True)
    return bool(holds)


async def outcome(settings: dict[str, str], conversation: Conversation | None = None, max_tokens: int = 8) -> object:
    """The reply, or without a conversation the doctor's finding; or else the error."""
    model = open_model(settings)
    try:
        return await (
            model.respond(ModelRequest(MODEL, conversation, max_tokens)) if conversation else model.check(MODEL)
        )
    except ModelError as error:
        return error
    finally:
        await model.close()


def saying(text: str, *images: Image) -> Conversation:
    return Conversation("", (UserTurn(text, images),))


async def small_server(settings: dict[str, str]) -> list[bool]:
    """With the model's own template, and a context of 256 tokens."""
    dense = saying("ѯ𓀀ꙮ\x01" * 15)
    found = await outcome(settings)
    key = await outcome(settings | {"AUTODEV_LOCAL_API_KEY": "wrong"}, saying("Hi"))
    long = await outcome(settings, saying("word " * 400))
    image = await outcome(settings, saying("What is this?", Image("image/png", b"\x89PNG")))
    cut = await outcome(settings, dense, 2)
    full = await outcome(settings, saying("word " * 205 + "\nWrite a long story."), 500)
    most = input_tokens(dense, MODEL)
    return [
        report("a template without tools is found out", "drops the tools" in str(found), found),
        report("a wrong key is named", "rejected the key" in str(key), key),
        report("a long prompt fills the context", isinstance(long, ContextFull), long),
        report("an image is refused for good", isinstance(image, ModelError), image),
        report("a reply at its limit is truncated", cut.stop is Stop.TRUNCATED, cut.usage),
        report(f"dense text stays under {most} tokens", cut.usage.total_input_tokens <= most, cut.usage),
        report("a reply that fills the context says so", full.stop is Stop.CONTEXT_FULL, full.usage),
    ]


async def tool_call(settings: dict[str, str]) -> list[bool]:
    """This model calls a tool only when it has been shown how."""
    tool = ToolSpec("read_file", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}})
    turns: list[UserTurn | Reply] = []
    for name in "abcd":
        called = Reply(Stop.DONE, Usage(), calls=(ToolCall(name * 9, "read_file", {"path": f"{name}.py"}),))
        turns += [UserTurn(f"Read {name}.py"), called, UserTurn(results=(ToolResult(name * 9, "pass"),))]
        turns.append(Reply(Stop.DONE, Usage(), "Done."))
    found = await outcome(settings)
    reply = await outcome(settings, Conversation("", (*turns, UserTurn("Read e.py")), (tool,)), 60)
    return [
        report("the doctor's check passes", isinstance(found, str), found),
        report("a tool call comes through", [c.name for c in reply.calls] == ["read_file"], reply.calls or reply),
    ]


async def whole_task(settings: dict[str, str], seconds: float) -> list[bool]:
    with tempfile.TemporaryDirectory() as folder:
        async with open_harness(Path(folder), {"autodev": router}) as harness:
            await harness.start(**settings, **LIMITS, AUTODEV_AGENT_SECONDS=str(seconds), ANTHROPIC_API_KEY="")
            repo = harness.github.create_repository("calc", FILES)
            issue = repo.open_issue("add() subtracts", "add(1, 2) gives -1. It should give 3.")
            began = time.monotonic()
            issue.label("auto-dev")
            await harness.settle()
            took = time.monotonic() - began
            [task] = await harness.tasks(repo.id, issue.number)
            spent = await harness.service.storage(task.id).spent()
            said = [comment.body for comment in issue.comments if comment.author == harness.github.bot]
            pushes = [r.path for r in harness.github.requests if r.method != "GET" and "/git/" in r.path]
            return [
                report("the task failed", task.state == "FAILED", task.state),
                report("the issue says why", task.reason and task.reason[:20] in said[-1], said[-1]),
                report("within its budget", 0 < spent <= float(LIMITS["AUTODEV_MAX_COST_USD"]), f"${spent:.4f}"),
                report("within two attempts' time", took <= 2 * seconds + 30, f"{took:.0f} s"),
                report("nothing was pushed", not pushes and not repo.pulls, f"{len(pushes)} writes to git"),
            ]


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("server", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=300, help="each agent's time limit")
    options = parser.parse_args()
    configure_logging("warning", Redactor({}))
    options.folder.mkdir(parents=True, exist_ok=True)
    model = fetch_model(options.folder)
    async with serve(options.server, model, "--ctx-size", "256", "--temp", "0") as settings:
        results = await small_server(settings)
    template = str(Path(__file__).with_name("tools.jinja"))
    larger = ("--ctx-size", str(CONTEXT), "--temp", "0", "--repeat-penalty", "1.1", "--chat-template-file", template)
    async with serve(options.server, model, *larger) as settings:
        results += await tool_call(settings)
        results += await whole_task(settings, options.seconds)
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    asyncio.run(main())
