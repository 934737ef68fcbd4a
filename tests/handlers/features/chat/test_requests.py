"""Each service's requests: valid, forged, stale, repeated and malformed."""

import json

import pytest

from autodev.app.store import schema

MALFORMED = {
    "slack": [
        b"{",
        b"[]",
        b"{}",
        b"payload=%ff",
        b"payload=%7B",
        b"payload=7",
        b"text=help",
        b'{"type": "event_callback", "event": 7}',
    ],
    "discord": [b"{", b"[]", b"{}", b"\xff", b'{"type": 2, "id": "1"}', b'{"type": 3, "data": {"custom_id": 7}}'],
    "telegram": [b"{", b"[]", b"{}", b"\xff", b'{"update_id": "1"}', b'{"update_id": 1, "message": {"text": 7}}'],
}


async def stored(world):
    rows = await world.harness.service.database.read(lambda db: db.execute(schema.deliveries.select()).all())
    return [row for row in rows if row.source in MALFORMED]


async def test_only_a_valid_request_is_obeyed_and_only_once(chat, world):
    body = chat.command("help")
    for headers in (chat.signed(body, forged=True), {}, dict.fromkeys(chat.signed(body), "é")):
        assert (await chat.request(body, headers))[0] == 401
    if chat.name != "telegram":  # It signs nothing.
        assert (await chat.request(body.replace(b"help", b"kelp"), chat.signed(body)))[0] == 401
        for age in (310, -310):
            assert (await chat.request(body, chat.signed(body, age=age)))[0] == 401
    for malformed in MALFORMED[chat.name]:
        assert (await chat.request(malformed, chat.signed(malformed)))[0] == 400, malformed
    assert await stored(world) == []

    listed = "".join(page.text for page in await chat.deliver(body))
    assert "budget TASK DOLLARS" in listed and f"This channel is {chat.name}:{chat.team}" in listed
    assert await chat.deliver(body) == []
    await world.restart()
    assert await chat.deliver(body) == []


async def test_a_source_is_off_until_its_secret_is_set(chats, world):
    secrets = ("SLACK_SIGNING_SECRET", "DISCORD_PUBLIC_KEY", "TELEGRAM_WEBHOOK_SECRET")
    await world.restart(**{f"AUTODEV_{name}": "" for name in secrets})
    for chat in chats.values():
        assert (await chat.request(body := chat.command("help"), chat.signed(body)))[0] == 404


async def test_handshakes_are_answered(slack, discord, world):
    await slack.deliver(b'{"type": "url_verification", "challenge": "say this"}')
    await discord.deliver(b'{"type": 1}')
    assert (slack.response, json.loads(discord.response)) == ("say this", {"type": 1})


async def test_slack_hears_only_what_a_person_says_to_it(slack, world):
    for fields in ({"bot_id": "B1"}, {"edited": {}}, {"type": "message", "channel_type": "channel"}):
        assert await slack.say("waiting", **fields) == []
    assert await slack.deliver(slack.command("waiting").replace(b"<@UBOT>", b"<@U12> ask <@UBOT>")) == []

    [foreign] = await slack.say("waiting", user_team="T2")
    assert "slack:T2:U11=YOUR_GITHUB_LOGIN" in foreign.text
    [direct] = await slack.say("waiting", where="D1", type="message", channel_type="im", ts="1.1")
    assert (direct.to, direct.text) == ("D1", "Nothing is waiting for you.")
    assert await slack.say("waiting", where="D1", ts="1.1") == []
    assert [each.to for each in await slack.slash("waiting")] == [slack.writer]
    assert [each.to for each in await slack.slash("waiting", where="CGONE")] == [slack.writer]


async def test_telegram_does_not_act_on_what_is_old_or_forwarded(telegram, world):
    world.repository().open_issue("Fix the greeting")
    [late] = await telegram.say("run #1", age=3700)
    assert "over an hour ago" in late.text
    assert await telegram.say("run #1", forward_origin={"type": "user"}) == []
    assert await telegram.deliver(telegram.command("run #1").replace(b"/autodev@stand_in_bot ", b"")) == []
    assert world.model.requests == []


def update(telegram, number):
    return json.loads(telegram.command("waiting")) | {"update_id": number}


async def test_telegram_by_long_polling_passes_over_what_is_no_command(telegram, world):
    await world.restart(AUTODEV_TELEGRAM_WEBHOOK_SECRET="", AUTODEV_TELEGRAM_POLLING="true")
    odd = [{"update_id": 51, "message": {"text": 7}}, {"update_id": 52, "poll": {}}]
    await telegram.polled(update(telegram, 50), *odd)
    await telegram.polled(update(telegram, 53))
    assert len(telegram.sent) == 2
    await world.harness.until(lambda: confirmed(world, "77:53"))
    await telegram.polled(update(telegram, 9))  # After a quiet week, Telegram picks a new first id.
    assert len(telegram.sent) == 3


@pytest.mark.faults
async def test_telegram_by_long_polling_loses_and_repeats_nothing_in_a_restart(telegram, world):
    await world.restart(AUTODEV_TELEGRAM_WEBHOOK_SECRET="", AUTODEV_TELEGRAM_POLLING="true")
    await telegram.polled(update(telegram, 53))
    await world.harness.until(lambda: confirmed(world, "77:53"))
    await world.restart()
    await telegram.polled(update(telegram, 53), update(telegram, 54))
    assert len(telegram.sent) == 2
    await world.harness.until(lambda: confirmed(world, "77:54"))


async def confirmed(world, update):
    return await world.harness.service.storage("plugin:autodev").get("telegram:confirmed") == update


async def test_telegram_leaves_another_bots_commands_alone(telegram, world):
    def to(bot, text):
        return telegram.command(text).replace(b"@stand_in_bot", bot)

    world.repository().open_issue("Fix the greeting")
    for other in (b"@staging_bot", b"@stand_in_bot_2"):
        assert await telegram.deliver(to(other, "run #1")) == []
    assert world.model.requests == []
    assert [len(await telegram.deliver(to(bot, "waiting"))) for bot in (b"@STAND_IN_BOT", b"")] == [1, 1]


@pytest.mark.faults
async def test_a_telegram_command_that_meets_an_outage_is_answered_afterwards(telegram, world):
    telegram.faults = [(502, False)]
    assert await telegram.say("waiting") == []
    await world.wait(60)
    assert len(telegram.sent) == 1
