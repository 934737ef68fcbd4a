"""What a collector receives."""

import hashlib
import os
import socket
import sys
from collections import Counter

import pytest
import structlog
from opentelemetry import trace

from autodev.app import Router
from autodev.app.core.errors import SetupError
from autodev.app.core.logs import Redactor
from autodev.app.core.task import Outcome, Progress, State, Subject
from autodev.app.framework.steps import Kind
from autodev.app.runtime.telemetry.node import wants_traces
from autodev.app.runtime.telemetry.tracing import open_tracing
from autodev.app.store import deliveries
from support.features import NO_CHALLENGE
from support.telemetry import collecting

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"


@pytest.fixture
async def collector():
    async with collecting() as collector:
        yield collector


def trace_of(delivery_id):
    return hashlib.sha256(delivery_id.encode()).hexdigest()[:32]


def assert_one_tree(spans):
    assert len({span.id for span in spans}) == len(spans)
    [root] = [span for span in spans if not span.parent]
    assert {span.parent for span in spans if span.parent} <= {span.id for span in spans}
    return root


def bot(handler):
    router = Router()
    router.on("issues.opened")(handler)
    return router


@pytest.mark.no_test_command
@pytest.mark.faults
async def test_a_task_is_one_trace_across_a_restart_and_holds_no_text(collector, world, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE", "content")
    await world.restart(**{ENDPOINT: collector.url}, OTEL_EXPORTER_OTLP_HEADERS="x-key=collector%20key")
    with structlog.testing.capture_logs([structlog.contextvars.merge_contextvars]) as lines:
        issue = world.labelled(config="approval: plan\n" + NO_CHALLENGE, body="It says helo, quite privately.")
        await world.until(issue, "PAUSED")
        await world.restart(OTEL_SERVICE_NAME="second")
        await world.command(issue, "/autodev approve")
        await world.until(issue, "WAITING_HUMAN_REVIEW")
    task = await world.task(issue)
    await world.harness.stop()

    spans = [span for span in collector.spans if span.trace == trace_of(task.delivery_id)]
    root = assert_one_tree(spans)
    assert (root.name, root.attributes["autodev.event"]) == ("receive github", "issues.labeled")
    by_id = {span.id: span for span in spans}
    nesting = {(by_id[span.parent].name, span.name, span.service) for span in spans if span.parent}
    assert nesting >= {
        ("receive github", "step NEW", "autodev"),
        ("step NEW", "agent planner", "autodev"),
        ("agent planner", "model", "autodev"),
        ("receive github", "step PLANNING_DONE", "second"),
        ("agent coder", "tool write_file", "second"),
        ("step PLANNING_DONE", "GitHub POST", "second"),
        ("publish", "GitHub PATCH", "second"),
    }
    assert {span.attributes["autodev.delivery_id"] for span in spans} == {task.delivery_id}
    assert all("autodev.delivery_id" in span.attributes for span in collector.spans)
    assert sum(span.name == "model" for span in spans) == len(world.model.requests)
    approval = [span for span in collector.spans if span.name.startswith("handle commands") and span.links]
    assert [set(span.links) for span in approval] == [{root.trace}]

    moves = [line for line in lines if line["event"] == "task moved"]
    assert {(line["delivery_id"], line["trace_id"]) for line in moves} == {(task.delivery_id, root.trace)}

    for text in (b"privately", b"hello", b"You are AutoDev", b"ghs_", b"Bearer", b"stand-in-model-key"):
        assert text not in collector.raw
    assert {headers["x-key"] for headers in collector.headers} == {"collector key"}
    assert Redactor({})("sent collector key") == "sent [redacted]"
    assert ENDPOINT not in os.environ


async def test_a_failure_shows_its_type_and_a_plugin_can_add_spans(collector, harness):
    async def greet(ctx):
        with trace.get_tracer("autodev.greeter").start_as_current_span("think"):
            trace.get_tracer("a-library").start_span("chatter").end()
        raise KeyError("the launch code")

    async def mourn(ctx):
        pass

    harness.routers["bot"] = bot(greet)
    harness.routers["bot"].on("autodev.dead_letter")(mourn)
    await harness.start(**{ENDPOINT: collector.url}, AUTODEV_JOB_ATTEMPTS="1")
    harness.github.create_repository("project", {"a": "b"}).open_issue("Hello")
    await harness.settle()
    read = harness.service.database.read
    letter, stored = await read(deliveries.select, limit=3)
    handled = await read(deliveries.get, stored["id"])
    assert await harness.service.receive(handled) == "duplicate"
    await harness.stop()

    spans = [span for span in collector.spans if span.trace == trace_of(handled.id)]
    assert assert_one_tree(spans).attributes["autodev.outcome"] == "stored"
    assert Counter((span.name, span.error) for span in spans if not span.name.startswith("GitHub")) == {
        ("receive github", None): 2,
        ("handle bot:greet", "KeyError"): 1,
        ("think", None): 1,
    }
    assert assert_one_tree([span for span in collector.spans if span.trace == trace_of(letter["id"])])
    assert b"launch code" not in collector.raw


async def test_the_missing_extra_is_named(harness, monkeypatch):
    monkeypatch.delitem(sys.modules, "autodev.app.runtime.telemetry.tracing")
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.resources", None)
    with pytest.raises(SetupError, match=r"autodev-bot\[otlp\]"):
        await harness.start(**{ENDPOINT: "http://127.0.0.1:4318"})


async def test_a_task_that_no_delivery_started_has_a_root_of_its_own(collector, harness):
    async def finish(step):
        return Outcome(State.COMPLETED, Progress({}), wait=None)

    async def nothing(*_):
        pass

    harness.routers["bot"] = router = Router()
    router.supply(Kind("chore", {State.RUNNING: finish}, nothing, nothing, nothing, State.RUNNING))
    await harness.start(**{ENDPOINT: collector.url})
    task = await harness.service.tasks.start("chore", Subject("upload"), {}, by="admin", cause="click")
    await harness.settle()
    await harness.stop()
    assert assert_one_tree(collector.spans).name == "start chore"
    assert {span.name for span in collector.spans} == {"start chore", "step RUNNING", "publish"}
    assert {span.attributes["autodev.task_id"] for span in collector.spans} == {task.id}


async def test_sampling_keeps_or_drops_a_trace_whole(collector, harness):
    async def greet(ctx):
        await ctx.comment("Thanks.")

    harness.routers["bot"] = bot(greet)
    sampler = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.5"}
    await harness.start(**{ENDPOINT: collector.url}, **sampler)
    repo = harness.github.create_repository("project", {"a": "b"})
    for number in range(24):
        repo.open_issue(f"Issue {number}")
    await harness.settle()
    await harness.stop()
    received = {span.trace for span in collector.spans if span.attributes.get("autodev.event") == "issues.opened"}
    assert 0 < len(received) < 24
    for name in ("handle bot:greet", "GitHub POST"):
        assert {span.trace for span in collector.spans if span.name == name} == received


@pytest.mark.faults
async def test_a_collector_that_is_down_stops_nothing(harness):
    async def greet(ctx):
        await ctx.comment("Thanks.")

    harness.routers["bot"] = bot(greet)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        await harness.start(**{ENDPOINT: f"http://127.0.0.1:{closed.getsockname()[1]}"}, OTEL_EXPORTER_OTLP_TIMEOUT="1")
        issue = harness.github.create_repository("project", {"a": "b"}).open_issue("Hello")
        await harness.settle()
        await harness.stop()
    assert len(issue.comments) == 1


@pytest.mark.parametrize(
    ("environ", "wanted"),
    [
        ({}, False),
        ({"OTEL_SERVICE_NAME": "bot"}, False),
        ({"OTEL_TRACES_EXPORTER": "OTLP"}, True),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1"}, True),
        ({ENDPOINT: "http://127.0.0.1", "OTEL_TRACES_EXPORTER": "none"}, False),
        ({ENDPOINT: "http://127.0.0.1", "OTEL_SDK_DISABLED": "True"}, False),
    ],
)
def test_what_turns_tracing_on(environ, wanted):
    assert wants_traces(environ) == wanted


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("OTEL_TRACES_EXPORTER", "zipkin", "OTEL_TRACES_EXPORTER must be `otlp`"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf"),
        (ENDPOINT, "127.0.0.1:4318", f"{ENDPOINT} must begin with http"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "max_queue_size"),
    ],
)
async def test_a_wrong_variable_is_named(variable, value, said):
    environ = {ENDPOINT: "http://127.0.0.1:4318", variable: value}
    with pytest.raises(SetupError, match=said):
        assert wants_traces(environ)
        async with open_tracing(environ):
            pass
    assert variable not in os.environ
