import anthropic
import pytest

from autodev.app.testing.model import ScriptedModel, say

HELLO = {"role": "user", "content": "Hello"}


@pytest.fixture
async def scripted():
    async with ScriptedModel() as scripted:
        yield scripted


async def send(scripted, *messages, **extra):
    async with (
        anthropic.AsyncAnthropic(api_key="key", base_url=scripted.url, max_retries=0) as client,
        client.messages.stream(
            model="claude-sonnet-5-5", max_tokens=99, system="A poet", messages=messages or [HELLO], extra_body=extra
        ) as stream,
    ):
        return await stream.get_final_text()


def after(block):
    return {"messages": [HELLO, {"role": "assistant", "content": [block]}, HELLO]}


@pytest.mark.parametrize(
    ("extra", "complaint"),
    [
        ({"temperature": 0}, "temperature"),
        ({"tool_choice": {"type": "any"}}, "tool_choice"),
        ({"system": [{"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}] * 5}, "maximum of 4"),
        ({"messages": [{"role": "user", "content": []}]}, "non-empty"),
        (after({"type": "text", "text": " "}), "non-whitespace"),
        (after({"type": "tool_use", "id": "a", "name": "x", "input": {}}), "needs one tool_result"),
        (after({"type": "thinking", "thinking": "edited", "signature": "old"}), "cannot be modified"),
    ],
)
async def test_refuses_what_the_api_refuses(scripted, extra, complaint):
    with pytest.raises(anthropic.BadRequestError, match=complaint):
        await send(scripted, **extra)


async def test_conversations_take_scripts_in_order(scripted):
    scripted.script("poet", say("any"), repeat=True)
    scripted.script("poet", say("rose"), about="flower")
    scripted.script("poet", say("one"), say("two"))
    scripted.script("poet", say("again"))
    assert [await send(scripted), await send(scripted)] == ["one", "one"]
    assert await send(scripted, HELLO, {"role": "assistant", "content": "one"}, HELLO) == "two"
    assert [await send(scripted) for _ in range(3)] == ["again", "any", "any"]
    assert await send(scripted, {"role": "user", "content": "A flower"}) == "rose"


async def test_lists_what_it_had_no_script_for(scripted):
    scripted.script("painter", say("blue"))
    with pytest.raises(anthropic.BadRequestError, match="No script"):
        await send(scripted)
    assert [request.opening for request in scripted.unscripted] == ["Hello"]
