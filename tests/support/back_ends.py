"""Every back end, set up as an operator would, in front of one scripted model."""

import contextlib
import json
from dataclasses import dataclass, field

from autodev.agents.models import Conversation, ToolSpec, UserTurn
from autodev.agents.models.metered import ask
from autodev.app.testing.model import ScriptedModel
from autodev.handlers.pipeline.back_ends import open_model
from support.agents import MemoryMeter

IDS = {
    "anthropic": "claude-sonnet-5-5",
    "bedrock": "bedrock:global.anthropic.claude-sonnet-5-5-v1:0",
    "vertex": "vertex:claude-sonnet-5-5",
    "openai": "openai:gpt-6-sol",
    "local": "local:scripted",
}
PRICES = json.dumps({"local:scripted": {"input": 2, "output": 10, "cache_read": 0.1, "cache_write": 2.5}})
WRITE = ToolSpec("write_file", "Write a file.", {"type": "object", "properties": {"path": {"type": "string"}}})
HELLO = UserTurn("Hello")


def keep_from_the_machines_credentials(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK", raising=False)


@dataclass
class Desk:
    scripted: ScriptedModel
    model_id: str
    meter: MemoryMeter = field(default_factory=MemoryMeter)

    def script(self, *turns):
        self.scripted.script("system", *turns)

    def environ(self, **settings):
        return self.scripted.environment() | {"AUTODEV_MODEL": self.model_id, "AUTODEV_PRICES": PRICES} | settings

    @contextlib.asynccontextmanager
    async def open(self, **settings):
        model = open_model(self.environ(**settings))
        try:
            yield model
        finally:
            await model.close()

    async def ask(self, *turns, effort=None, max_tokens=1000, **settings):
        conversation = Conversation("system", turns or (HELLO,), (WRITE,))
        async with self.open(**settings) as model:
            return await ask(
                model, self.meter, self.model_id, conversation, max_tokens=max_tokens, effort=effort, retry_waits=(0, 0)
            )

    async def check(self, **settings):
        async with self.open(**settings) as model:
            return await model.check(self.model_id)
