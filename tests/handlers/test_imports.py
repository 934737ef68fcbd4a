"""Libraries that take long to import are loaded only when they are used."""

import subprocess
import sys

PROGRAM = """
import asyncio, pathlib, sys

def assert_not_loaded(*prefixes):
    loaded = [name for name in sys.modules if name.startswith(prefixes)]
    assert not loaded, loaded

from autodev.app import Router
from autodev.app.testing.harness import open_harness

async def greet(ctx):
    await ctx.comment("Thanks.")

async def main():
    router = Router()
    router.on("issues.opened")(greet)
    async with open_harness(pathlib.Path.cwd(), {"bot": router}) as harness:
        await harness.start()
        issue = harness.github.create_repository("project", {"a": "b"}).open_issue("Hello")
        await harness.settle()
        assert issue.comments
        assert_not_loaded("opentelemetry", "prometheus")

asyncio.run(main())

import autodev.handlers.bot, autodev.agents.loop.agent

assert_not_loaded("anthropic", "openai", "genai_prices")
"""


def test_the_framework_loads_no_telemetry_without_an_exporter_and_the_bot_no_sdk_before_it_calls_a_model(tmp_path):
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, check=True)
