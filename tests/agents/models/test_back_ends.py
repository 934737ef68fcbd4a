"""The conformance suite: each test runs on every back end, through its vendor's SDK."""

import asyncio
import json

import pytest

from autodev.agents.models import (
    AccountSpent,
    ContextFull,
    Conversation,
    Image,
    ModelError,
    ModelUnavailable,
    Stop,
    ToolResult,
    Usage,
    UserTurn,
)
from autodev.agents.models.metered import ask
from autodev.app.core.errors import SetupError
from autodev.app.testing import model as script
from autodev.app.testing.model import ScriptedModel, call, say, think
from autodev.handlers.pipeline.back_ends import missing_credential
from support.back_ends import HELLO, IDS, Desk, keep_from_the_machines_credentials
from support.images import picture
from support.world import CODER, PLANNER, REVIEWER

WRITTEN = {"path": "é.txt", "content": 'the "whole" text\n漢字'}
ANSWER = call("write_file", **WRITTEN)
KEYS = (
    "ANTHROPIC_API_KEY",
    "AWS_ACCESS_KEY_ID",
    "CLOUDSDK_AUTH_ACCESS_TOKEN",
    "OPENAI_API_KEY",
    "AUTODEV_LOCAL_API_KEY",
)


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    keep_from_the_machines_credentials(monkeypatch)


@pytest.fixture(params=["anthropic", "bedrock", "vertex", "openai", "local"])
def back_end(request):
    return request.param


@pytest.fixture
async def desk(back_end):
    async with ScriptedModel(api_key="the-key") as scripted:
        yield Desk(scripted, IDS[back_end])


def answers(reply, text="ok"):
    return UserTurn(results=tuple(ToolResult(each.id, text) for each in reply.calls))


async def test_a_dialogue_with_reasoning_and_tools(desk, back_end):
    desk.script(think("Two files.") + say("Writing.") + ANSWER + call("write_file"), say("Done."))
    first = await desk.ask(effort="high")
    assert (first.stop, first.text) == (Stop.DONE, "Writing.")
    assert [(each.name, each.input) for each in first.calls] == [("write_file", WRITTEN), ("write_file", {})]

    results = (ToolResult(first.calls[0].id, "Written."), ToolResult(first.calls[1].id, "No path.", is_error=True))
    second = await desk.ask(HELLO, first, UserTurn(results=results), UserTurn(""), UserTurn("Wrap up."))
    assert (second.text, second.calls) == ("Done.", ())
    opening, request = desk.scripted.requests
    assert (request.api, request.system, request.tools) == (back_end, "system", ["write_file"])
    assert request.latest.endswith("Wrap up.")
    replied, answered = (message["content"] for message in request.body["messages"][1:3])
    assert [block["type"] for block in replied] == ["thinking", "text", "tool_use", "tool_use"]
    assert answered[0]["content"] == "Written."
    assert answered[1].get("is_error") or answered[1]["content"] == "Error: No path."
    assert ('"effort": "high"' in json.dumps(opening.raw)) == (back_end != "local")
    assert opening.raw.get("store") is (False if back_end == "openai" else None)


async def test_an_image_arrives(desk):
    desk.script(say("A dot."))
    await desk.ask(UserTurn("What is this?", (dot := Image("image/png", picture()),)))
    image, text = desk.scripted.requests[0].body["messages"][0]["content"]
    assert image["source"] == {"type": "base64", "media_type": "image/png", "data": dot.encoded}
    assert text["text"] == "What is this?"


async def test_tokens_are_counted_cached_and_priced_as_the_server_counts_them(desk, back_end):
    desk.script(ANSWER, say("Done."))
    opening = UserTurn("word " * 2000)
    first = await desk.ask(opening)
    second = await desk.ask(opening, first, answers(first))
    usage, counted = second.usage, desk.scripted.requests[1].usage
    assert counted == {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
    }
    assert usage.cache_read_tokens == first.usage.total_input_tokens > 2000
    reading = usage.cache_read_tokens * (0.2 if back_end == "openai" else 0.1)
    dollars = (usage.input_tokens * 2 + usage.output_tokens * 10 + usage.cache_write_tokens * 2.5 + reading) / 1e6
    assert desk.meter.charges[1] == usage.usd == pytest.approx(dollars)


async def test_the_reservation_covers_dense_text_and_a_reply_at_its_limit(desk):
    desk.script(script.max_tokens(), ANSWER)
    await desk.ask(UserTurn("ѯ" * 20_000))  # The stand-in makes three tokens of every four bytes of this.
    assert desk.meter.reserved[0] * 0.7 < desk.meter.charges[0] <= desk.meter.reserved[0]


async def test_usage_that_is_not_reported_is_estimated_from_above(desk):
    desk.script(script.uncounted(ANSWER))
    reply = await desk.ask(max_tokens=32_000)
    assert reply.calls[0].input == WRITTEN
    async with desk.open() as model:
        counted = desk.scripted.requests[0].usage
        billed = model.price(desk.model_id, Usage(counted["input_tokens"], counted["output_tokens"]))
    assert billed <= reply.usage.usd == desk.meter.charges[0] < 0.01


@pytest.mark.parametrize("fault", [script.error_event(), script.cut_stream(), script.cut_stream(cleanly=False), None])
async def test_a_reply_that_breaks_off_is_charged_its_input_and_what_was_streamed(desk, fault):
    gate, half = script.Gate(), "Some words, and 12 figures. " * 200
    desk.script(fault or gate, say(half * 2 if fault else half))
    progress = []
    async with desk.open() as model:
        respond = model.respond
        model.respond = lambda request: progress.append(request.progress) or respond(request)
        conversation = Conversation("system", (UserTurn(half),))
        asking = asyncio.create_task(
            ask(model, desk.meter, desk.model_id, conversation, max_tokens=32_000, retry_waits=())
        )
        while not (fault or (progress and half in "".join(progress[0].streamed))):
            await asyncio.sleep(0)
        if not fault:
            asking.cancel()
        with pytest.raises(ModelUnavailable if fault else asyncio.CancelledError):
            await asking
        billed = model.price(desk.model_id, Usage(output_tokens=len(half) // 4, cache_write_tokens=len(half) // 4))
    assert billed <= desk.meter.charges[0] < 3 * billed


async def test_a_spent_account_is_not_asked_again(desk):
    desk.script(script.account_spent(), ANSWER)
    with pytest.raises(AccountSpent, match="out of credit or at its spending limit"):
        await desk.ask()
    assert desk.meter.charges == [0]


@pytest.mark.parametrize(
    ("fault", "stop"),
    [
        (script.refusal(), Stop.REFUSED),
        (script.max_tokens(), Stop.TRUNCATED),
        (script.context_full(in_reply=True), Stop.CONTEXT_FULL),
    ],
)
async def test_an_unfinished_reply_is_paid_for_but_neither_run_nor_sent_back(desk, fault, stop):
    desk.script(fault, ANSWER)
    reply = await desk.ask()
    assert (reply.stop, reply.calls, reply.native) == (stop, (), ())
    assert 0 < desk.meter.charges[0] == reply.usage.usd < desk.meter.reserved[0]
    assert (await desk.ask(HELLO, reply, UserTurn("Again."))).calls[0].input == WRITTEN


async def test_a_prompt_that_is_too_long(desk):
    desk.script(script.context_full())
    with pytest.raises(ContextFull):
        await desk.ask()
    assert desk.meter.charges == [0]


@pytest.mark.parametrize(
    ("fault", "charged"),
    [
        (script.overloaded(2), False),
        (script.rate_limited(2), False),
        (script.http_error(500, times=2), False),
        (script.cut_stream(2), True),
        (script.cut_stream(2, cleanly=False), True),
        (script.error_event(2), True),
    ],
)
async def test_passing_faults_are_retried(desk, fault, charged):
    desk.script(fault, ANSWER)
    reply = await desk.ask()
    assert reply.calls[0].input == WRITTEN
    *broken, whole = desk.meter.charges
    assert ([usd > 0 for usd in broken], whole) == ([charged] * 2, reply.usage.usd)


@pytest.mark.parametrize(
    ("fault", "attempts", "wait"), [(script.overloaded(9), 3, None), (script.rate_limited(9, 120), 1, 120)]
)
async def test_a_long_wait_is_left_to_the_caller(desk, fault, attempts, wait):
    desk.script(fault, ANSWER)
    with pytest.raises(ModelUnavailable) as raised:
        await desk.ask()
    assert (len(desk.scripted.requests), raised.value.retry_after) == (attempts, wait)


async def test_an_api_that_is_down_costs_nothing(back_end):
    async with ScriptedModel() as stopped:
        desk = Desk(stopped, IDS[back_end])
    with pytest.raises(ModelUnavailable, match="could not be reached"):
        await desk.ask()
    assert desk.meter.charges == [0, 0, 0]


async def test_a_lasting_fault_is_named_and_not_retried(desk):
    desk.script(script.http_error(400, "This organization is disabled"))
    with pytest.raises(ModelError, match=r"HTTP 400\): This organization is disabled$"):
        await desk.ask()
    assert desk.meter.charges == [0]


async def test_a_wrong_key(desk):
    for attempt in (desk.ask, desk.check):
        with pytest.raises(ModelError, match="rejected the key"):
            await attempt(**dict.fromkeys(KEYS, "wrong"))
    assert desk.meter.charges == [0]


async def test_a_missing_setting_is_named_and_nothing_is_sent(desk, back_end):
    needed = {"bedrock": "AWS_REGION", "vertex": "ANTHROPIC_VERTEX_PROJECT_ID", "local": "AUTODEV_LOCAL_URL"}
    name = needed.get(back_end, f"{back_end.upper()}_API_KEY")
    assert (missing_credential(desk.environ()), missing_credential(desk.environ(**{name: ""}))) == (None, name)
    with pytest.raises(ModelError, match=f"Set {name}"):
        await desk.ask(**{name: ""})
    assert desk.scripted.requests == []


async def test_an_unknown_model_needs_a_price_and_is_then_named(desk, back_end):
    assert await desk.check()
    desk.model_id = f"{back_end}:mystery"
    with pytest.raises(SetupError, match=f"No price is known for the model {desk.model_id}"):
        await desk.ask()
    for attempt in (desk.ask, desk.check):
        with pytest.raises(ModelError, match=r"knows no model \S*mystery"):
            await attempt(AUTODEV_PRICES=json.dumps({desk.model_id: {"input": 0, "output": 0}}))


@pytest.mark.parametrize("successor", [*IDS.values(), "claude-opus-5-5"])
async def test_another_model_takes_over_without_the_first_ones_reasoning(back_end, successor):
    async with ScriptedModel() as scripted:
        desk = Desk(scripted, IDS[back_end])
        desk.script(think("Private.") + say("Writing.") + ANSWER, say("Done."))
        first = await desk.ask()
        desk.model_id = successor
        assert (await desk.ask(HELLO, first, answers(first))).text == "Done."
    request = scripted.requests[1]
    assert ("Private." in json.dumps(request.raw)) == (successor == IDS[back_end])
    said, called = request.body["messages"][1]["content"][-2:]
    assert (said["text"], called["input"], request.latest) == ("Writing.", WRITTEN, "ok")


@pytest.mark.no_test_command
@pytest.mark.parametrize("back_ends", [["openai"] * 3, ["bedrock", "local", "vertex"]], ids="-".join)
async def test_the_bot_resolves_an_issue(world, back_ends):
    """Every other dialogue uses Anthropic's own API."""
    planner, coder, reviewer = (IDS[back_end] for back_end in back_ends)
    await world.restart(
        **Desk(world.model, coder).environ(AUTODEV_PLANNER_MODEL=planner, AUTODEV_REVIEWER_MODEL=reviewer)
    )
    _, pull = await world.handed_over()
    assert pull.repo.read(pull.head_sha, "greeting.txt") == "hello\n"
    used = [{request.api for request in world.asked(role)} for role in (PLANNER, CODER, REVIEWER)]
    assert used == [{back_end} for back_end in back_ends]
