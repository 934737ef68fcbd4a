"""A journal and a meter in memory, and a rig that runs real agents against the scripted model."""

import contextlib
import json
from dataclasses import dataclass, field

from autodev.agents.guards import Rules
from autodev.agents.loop.agent import AgentOptions, run_agent
from autodev.agents.loop.role import RequestContent, TaskDescription
from autodev.agents.models.anthropic import AnthropicModel
from autodev.agents.models.metered import OverBudget
from autodev.agents.roles.coder import CODER, coder_input
from autodev.agents.roles.planner import Plan
from autodev.agents.sandbox import NoSandbox
from autodev.agents.tools import ToolContext
from autodev.app.testing.model import ScriptedModel
from support.git import make_checkout

MODEL = "claude-sonnet-5-5"
TASK = TaskDescription(RequestContent("add() subtracts", "add(1, 2) gives -1."))
PLAN = {
    "summary": "Use plus.",
    "kind": "bug",
    "done": ["add(1, 2) is 3"],
    "steps": [{"title": "Mend add"}],
    "files": ["calc.py"],
    "complexity": "XS",
}


@dataclass
class MemoryJournal:
    entries: list = field(default_factory=list)
    patches: list = field(default_factory=list)

    async def load(self):
        return [json.loads(entry) for entry in self.entries]

    async def append(self, entry, files=None):
        self.entries.append(json.dumps(entry))
        if files is not None:
            self.patches.append(files)

    async def files(self):
        return self.patches[-1] if self.patches else None


@dataclass
class MemoryMeter:
    budget: float = 5.0
    reserved: list = field(default_factory=list)
    charges: list = field(default_factory=list)

    async def reserve(self, model, usd):
        if sum(self.charges) + usd > self.budget:
            raise OverBudget
        self.reserved.append(usd)
        self.charges.append(usd)
        return len(self.charges) - 1

    async def settle(self, reservation, usage):
        self.charges[reservation] = usage.usd


@dataclass
class Rig:
    scripted: ScriptedModel
    model: AnthropicModel
    context: ToolContext
    journal: MemoryJournal = field(default_factory=MemoryJournal)
    meter: MemoryMeter = field(default_factory=MemoryMeter)

    @property
    def requests(self):
        return self.scripted.requests

    def script(self, *turns):
        self.scripted.script("You are AutoDev's", *turns)

    async def run(self, role=CODER, agent_input=None, objections=(), **options):
        return await run_agent(
            role,
            agent_input or coder_input(TASK, Plan(**PLAN)),
            self.context,
            model=self.model,
            options=AgentOptions(**{"model": MODEL, "retry_waits": (0, 0), **options}),
            journal=self.journal,
            meter=self.meter,
            objections=objections,
        )


@contextlib.asynccontextmanager
async def open_rig(folder):
    checkout = await make_checkout(folder, {"calc.py": "def add(a, b):\n    return a - b\n"})
    async with ScriptedModel() as scripted:
        model = AnthropicModel({}, None, api_key="key", base_url=scripted.url)
        yield Rig(scripted, model, ToolContext(checkout, NoSandbox(), Rules()))
        await model.close()
