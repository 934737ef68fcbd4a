from dataclasses import replace

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from autodev.agents.loop.role import AgentInput
from autodev.agents.roles.planner import PLANNER
from autodev.agents.tools import READING
from autodev.app.testing.model import call, finish
from support.agents import PLAN, TASK, open_rig


@pytest.fixture
async def rig(tmp_path):
    async with open_rig(tmp_path) as rig:
        yield rig


async def test_a_role_can_use_only_its_own_tools(rig, sandbox):
    rig.context = replace(rig.context, sandbox=sandbox)
    rig.script(call("write_file", path="new.py", content="x") + call("shell", command="touch new.py"), finish(**PLAN))
    await rig.run(replace(PLANNER, tools=READING), AgentInput(TASK, "Plan."))
    assert rig.requests[0].tools == ["list_files", "search", "read_file", "finish"]
    assert rig.requests[1].latest.count("You have no tool") == 2
    assert await rig.context.checkout.patch() == b""


async def test_runs_and_tool_calls_are_traced_without_their_content(rig, monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    rig.script(call("read_file", path="calc.py") + call("calc"), finish(message="fix: calc"))
    await rig.run()
    *inner, agent = exporter.get_finished_spans()
    assert (agent.name, agent.attributes) == (
        "agent coder",
        {"autodev.agent.ending": "COMPLETED", "autodev.agent.turns": 2},
    )
    tools = [(span.name, span.attributes["autodev.tool.is_error"]) for span in inner if span.name.startswith("tool")]
    assert tools == [("tool read_file", False), ("tool unknown", True)]
    ours = [span for span in inner if span.instrumentation_scope.name == "autodev"]  # The SDK adds spans of its own.
    assert {span.parent.span_id for span in ours} == {agent.context.span_id}
    assert not any("calc" in str(span.attributes) or span.events for span in inner)
