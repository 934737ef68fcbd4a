import subprocess
import sys

import pytest

from autodev.agents.models import Conversation, ModelError, ModelUnavailable, Price, Usage, UserTurn, ask
from autodev.agents.models.anthropic import AnthropicModel
from autodev.app.testing.model import ScriptedModel, call, cut_stream, error_event, http_error, overloaded, rate_limited
from support.agents import MODEL, MemoryMeter

ANSWER = call("write_file", path="a", content="the whole text")


@pytest.fixture
async def scripted():
    async with ScriptedModel(api_key="key") as scripted:
        yield scripted


@pytest.fixture
def meter():
    return MemoryMeter()


async def greet(scripted, meter, model_id=MODEL, key="key", prices=None):
    model = AnthropicModel(key, scripted.url, prices)
    try:
        conversation = Conversation("system", (UserTurn("Hello"),))
        return await ask(model, meter, model_id, conversation, max_tokens=1000, retry_waits=(0, 0))
    finally:
        await model.close()


@pytest.mark.parametrize(
    ("fault", "charged"),
    [
        (overloaded(2), False),
        (rate_limited(2), False),
        (http_error(500, times=2), False),
        (cut_stream(2), True),
        (cut_stream(2, cleanly=False), True),
        (error_event(2), True),
    ],
)
async def test_passing_faults_are_retried(scripted, meter, fault, charged):
    scripted.script("system", fault, ANSWER)
    reply = await greet(scripted, meter)
    assert reply.calls[0].input == {"path": "a", "content": "the whole text"}
    assert meter.charges == [*(meter.reserved[:2] if charged else [0, 0]), reply.usage.usd]


@pytest.mark.parametrize(("fault", "attempts", "wait"), [(overloaded(9), 3, None), (rate_limited(9, 120), 1, 120)])
async def test_a_long_wait_is_left_to_the_caller(scripted, meter, fault, attempts, wait):
    scripted.script("system", fault, ANSWER)
    with pytest.raises(ModelUnavailable) as raised:
        await greet(scripted, meter)
    assert (len(scripted.requests), raised.value.retry_after) == (attempts, wait)


async def test_an_api_that_is_down_costs_nothing(meter):
    async with ScriptedModel() as stopped:
        pass
    with pytest.raises(ModelUnavailable, match="could not be reached"):
        await greet(stopped, meter)
    assert meter.charges == [0, 0, 0]


@pytest.mark.parametrize(
    ("options", "cause", "requests"),
    [
        ({"key": "wrong"}, "rejected the key", 1),
        ({"key": ""}, "no API key", 0),
        ({"model_id": "mystery"}, "No price is known", 0),
        ({"model_id": "mystery", "prices": {"mystery": Price(input=1, output=1)}}, "knows no model mystery", 1),
        ({}, "HTTP 400.*credit balance", 1),
    ],
)
async def test_lasting_faults_are_named_and_not_retried(scripted, meter, options, cause, requests):
    scripted.script("system", http_error(400, "Your credit balance is too low"))
    with pytest.raises(ModelError, match=cause):
        await greet(scripted, meter, **options)
    assert (len(scripted.requests), sum(meter.charges)) == (requests, 0)


async def test_prices_and_check(scripted):
    model = AnthropicModel("key", scripted.url, {"claude-opus-5-5": Price(input=1, output=2, cache_read=0)})
    usage = Usage(1_000_000, 1_000_000, 1_000_000, 1_000_000)
    assert model.price(MODEL, usage) == pytest.approx(2 + 10 + 0.1 + 2.5)
    assert model.price("claude-opus-5-5", usage) == 1 + 2 + 0 + 1
    assert await model.check(MODEL) == MODEL
    with pytest.raises(ModelError, match="knows no model"):
        await model.check("mystery")
    await model.close()


def test_roles_and_the_loop_import_no_sdk():
    code = (
        "import sys, autodev.agents.fixer, autodev.agents.loop; print({'anthropic', 'genai_prices'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
