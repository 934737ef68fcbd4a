"""Stand-ins for Slack, Discord and Telegram. Each refuses what the real one documents that it refuses.

They share a person's verbs: `say`, `click` and `give_reason` send a signed request, and return what the bot then sent.
"""

import asyncio
import contextlib
import itertools
import json
import re
from dataclasses import dataclass, field
from types import SimpleNamespace
from urllib.parse import urlencode

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from slack_sdk.models.blocks import Block
from slack_sdk.models.views import View
from slack_sdk.signature import SignatureVerifier

from autodev.app.testing.clock import keeping_time

JSON, FORM = {"Content-Type": "application/json"}, {"Content-Type": "application/x-www-form-urlencoded"}


def utf16(text):
    return len(text.encode("utf-16-le")) // 2


@dataclass
class Sent:
    # A channel, or the one person who sees it.
    to: str
    text: str
    thread: str = ""
    links: list = field(default_factory=list)
    buttons: dict = field(default_factory=dict)
    # As the service gives it back, if it does.
    stored: dict | None = field(default=None, repr=False)


class FakeChat:
    # Of maintainer, reader and somebody who is not mapped; a channel that has acme/project, and one that has nothing.
    writer, reader, stranger, team, lobby = "11", "12", "13", "-21", "-22"

    def __init__(self, harness):
        self.harness = harness
        self.sent, self.violations, self.faults, self.messages, self.forms = [], [], [], [], []
        self.ids = itertools.count(1000)

    @contextlib.asynccontextmanager
    async def serving(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._serve)
        async with TestServer(app, host="127.0.0.1", handler_cancellation=True) as server:
            self.url = str(server.make_url("/api"))
            yield self
        assert self.violations == []

    def person(self, user):
        return f"{self.name}:{user}"

    async def _serve(self, request):
        """A fault is a status, with whether the request has its effect all the same."""
        writes = request.method != "GET" and not request.path.endswith(("getUpdates", "conversations.open"))
        status, lands = self.faults.pop(0) if self.faults and writes else (0, True)
        if lands:
            try:
                body = await request.json() if request.can_read_body else dict(request.query)
                answer = await self.handle(request, request.path.removeprefix("/api/"), body)
            except web.HTTPException:
                raise
            except Exception as error:
                self.violations.append(f"{request.path}: {error!r}")
                raise web.HTTPBadRequest from error
        return self.refusal(status) if status else web.json_response(answer)

    def refusal(self, status):
        return web.json_response({}, status=status, headers={"Retry-After": "7"})

    async def request(self, body, headers):
        url = f"{self.harness.server.url}/webhooks/{self.name}"
        async with aiohttp.request("POST", url, data=body, headers=headers) as response:
            return response.status, await response.text()

    async def deliver(self, body):
        before = len(self.sent)
        status, self.response = await self.request(body, self.signed(body))
        assert status == 200, self.response
        await self.harness.settle()
        return self.sent[before:]

    async def say(self, text, **options):
        return await self.deliver(self.command(text, **options))


class FakeSlack(FakeChat):
    name, secret, token = "slack", "slack-signing-secret", "xoxb-stand-in-token"
    writer, reader, stranger, team, lobby = "U11", "U12", "U13", "C21", "C22"

    @property
    def settings(self):
        return {"SIGNING_SECRET": self.secret, "BOT_TOKEN": self.token, "URL": self.url}

    def person(self, user):
        return f"slack:T1:{user}"

    def signed(self, body, *, age=0, forged=False):
        at = str(int(self.harness.clock.now() - age))
        signature = SignatureVerifier("other" if forged else self.secret).generate_signature(timestamp=at, body=body)
        return {"X-Slack-Request-Timestamp": at, "X-Slack-Signature": signature} | (JSON if body[:1] in b"{[" else FORM)

    def command(self, text, *, by=writer, where=team, thread=None, **fields):
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        text = re.sub(r"https?://\S+", r"<\g<0>>", text)
        event = {"type": "app_mention", "user": by, "team": "T1", "channel": where, "text": f"<@UBOT> {text}"}
        event |= {"ts": f"{next(self.ids)}.000100"} | ({"thread_ts": thread} if thread else {}) | fields
        body = {"type": "event_callback", "team_id": "T1", "event_id": f"Ev{next(self.ids)}", "event": event}
        return json.dumps(body | {"authorizations": [{"user_id": "UBOT"}]}).encode()

    async def slash(self, text, *, by=writer, where=team):
        form = {"command": "/autodev", "text": text, "team_id": "T1", "user_id": by, "channel_id": where}
        return await self.deliver(urlencode(form | {"trigger_id": f"{next(self.ids)}.1"}).encode())

    async def _interact(self, by, **payload):
        payload |= {"user": {"id": by, "team_id": "T1"}, "team": {"id": "T1"}, "trigger_id": f"{next(self.ids)}.1"}
        return await self.deliver(urlencode({"payload": json.dumps(payload)}).encode())

    async def click(self, message, label, *, by=writer):
        container = {"type": "message", "channel_id": message.to, "message_ts": "500.000100", "is_ephemeral": False}
        return await self._interact(by, type="block_actions", container=container, actions=[message.buttons[label]])

    async def give_reason(self, reason, *, by=writer):
        view = self.forms.pop()
        [block] = view["blocks"]
        state = {"values": {block["block_id"]: {block["element"]["action_id"]: {"value": reason}}}}
        return await self._interact(
            by, type="view_submission", view=view | {"id": f"V{next(self.ids)}", "state": state}
        )

    async def handle(self, request, method, body):
        assert request.headers["Authorization"] == f"Bearer {self.token}"
        if body.get("channel") == "CGONE":
            return {"ok": False, "error": "channel_not_found"}
        if method in ("chat.postMessage", "chat.postEphemeral"):
            self.sent.append(sent := self._read(body))
            if method == "chat.postMessage":
                sent.stored = {"ts": f"{self.harness.clock.now():.3f}{len(self.sent):03}", "blocks": body["blocks"]}
            return {"ok": True}
        if method == "conversations.open":
            return {"ok": True, "channel": {"id": f"D{body['users']}"}}
        if method == "views.open":
            View(**body["view"]).validate_json()
            self.forms.append(body["view"])
            return {"ok": True}
        assert request.method == "GET", "these methods read no JSON"
        if method == "users.info":
            return {"ok": True, "user": {"real_name": f"Name of {body['user']}"}}
        if body["channel"].startswith("U"):  # Only posting takes a person for a channel.
            return {"ok": False, "error": "channel_not_found"}
        if "oldest" in body:  # A channel's history has no replies.
            place = (body["channel"].removeprefix("D"), body.get("ts", ""))
            own = [e.stored for e in self.sent if e.stored and (e.to.removeprefix("D"), e.thread) == place]
            return {"ok": True, "messages": [each for each in own if float(each["ts"]) > float(body["oldest"])]}
        messages = [{"user": "U13", "text": text, "ts": f"{n}.000100"} for n, text in enumerate(self.messages)]
        start, limit = int(body.get("cursor", 0)), int(body["limit"])
        if method == "conversations.history":
            return {"ok": True, "messages": messages[::-1][:limit], "has_more": len(messages) > limit}
        assert method == "conversations.replies" and body["ts"]
        cursor = str(start + limit) if start + limit < len(messages) else ""
        return {"ok": True, "messages": messages[start : start + limit], "response_metadata": {"next_cursor": cursor}}

    def _read(self, body):
        assert 0 < len(body["blocks"]) <= 50 and 0 < len(body["text"]) <= 4000
        assert "<" not in body["text"], "it could ping"
        sent = Sent(body.get("user") or body["channel"], "", body.get("thread_ts", ""))
        for block in body["blocks"]:
            Block.parse(block).to_dict()  # The vendor's own validation.
            for part in block["elements"]:
                if block["type"] == "actions":
                    sent.buttons[part["text"]["text"]] = part
                    continue
                assert part["elements"]
                for element in part["elements"]:
                    assert element["type"] in ("text", "link") and element["text"]
                    sent.text += element["text"]
                    sent.links += [element["url"]] if element["type"] == "link" else []
        assert len(sent.text) <= 3000
        return sent


class FakeDiscord(FakeChat):
    name, token, team, lobby = "discord", "discord.stand-in.token", "21", "22"
    key = Ed25519PrivateKey.generate()

    def __init__(self, harness):
        super().__init__(harness)
        self.interactions, self.nonces = {}, {}

    @property
    def settings(self):
        return {"PUBLIC_KEY": self.key.public_key().public_bytes_raw().hex(), "BOT_TOKEN": self.token, "URL": self.url}

    def signed(self, body, *, age=0, forged=False):
        at = str(int(self.harness.clock.now() - age))
        signature = (Ed25519PrivateKey.generate() if forged else self.key).sign(at.encode() + body)
        return {"X-Signature-Timestamp": at, "X-Signature-Ed25519": signature.hex()} | JSON

    def interaction(self, kind, data, *, by=FakeChat.writer, where=team, thread=None, permissions=1 << 16):
        token = f"interaction-{next(self.ids)}"
        self.interactions[token] = SimpleNamespace(kind=kind, by=by, at=self.harness.clock.now())
        channel = (
            {"id": thread, "type": 11, "parent_id": where} if thread else {"id": where, "type": 0, "parent_id": "9"}
        )
        body = {"id": str(next(self.ids)), "application_id": "7", "token": token, "type": kind, "data": data}
        member = {"user": {"id": by}, "permissions": str(permissions)}
        return json.dumps(body | {"channel": channel, "member": member}).encode()

    def command(self, text, **options):
        data = {"name": "autodev", "type": 1, "options": [{"name": "command", "type": 3, "value": text}]}
        return self.interaction(2, data, **options)

    async def click(self, message, label, **options):
        sent = await self.deliver(
            self.interaction(3, {"custom_id": message.buttons[label]}, where=message.to, **options)
        )
        if (response := json.loads(self.response))["type"] == 9:
            self.forms.append(response["data"])
        return sent

    async def give_reason(self, reason, **options):
        form = self.forms.pop()
        [label] = form["components"]
        assert len(form["custom_id"]) <= 100 and len(form["title"]) <= 45 and len(label["label"]) <= 45
        filled = {"type": 18, "component": {"type": 4, "custom_id": label["component"]["custom_id"], "value": reason}}
        return await self.deliver(
            self.interaction(5, {"custom_id": form["custom_id"], "components": [filled]}, **options)
        )

    async def handle(self, request, path, body):
        assert request.headers["Authorization"] == f"Bot {self.token}"
        assert re.fullmatch(r"DiscordBot \(.+, .+\)", request.headers["User-Agent"])
        stored = None
        match request.method, path.split("/"):
            case "GET", ["channels", channel, "messages"]:
                assert 1 <= int(body["limit"]) <= 100
                if "after" in body:
                    own = [each.stored for each in self.sent if each.stored and each.to == channel]
                    return [each for each in own if int(each["id"]) > int(body["after"])]
                messages = [{"author": {"username": "stranger"}, "content": text} for text in self.messages]
                return messages[::-1][: int(body["limit"])]
            case "POST", ["users", "@me", "channels"]:
                return {"id": body["recipient_id"]}
            case "POST", ["channels", to, "messages"]:
                now, nonce = self.harness.clock.now(), body["nonce"]
                assert len(nonce) <= 25
                if body.get("enforce_nonce") and now - self.nonces.get(nonce, 0) < 120:
                    return {"id": "1"}
                self.nonces[nonce] = now
                embeds = [{"description": each["description"].strip()} for each in body["embeds"]]
                stored = {"id": str(int(now * 1000 - 1420070400000) << 22), "author": {"bot": True}, "embeds": embeds}
            case method, ["webhooks", "7", token, *original]:
                interaction = self.interactions[token]
                if self.harness.clock.now() - interaction.at > 900:
                    raise web.HTTPUnauthorized
                if original:
                    assert (method, interaction.kind) == ("PATCH", 2), "it would overwrite the message with the buttons"
                to = interaction.by if original or body.get("flags") == 64 else "everybody"
            case _:
                raise AssertionError("no such route")
        self.sent.append(self._read(to, body))
        self.sent[-1].stored = stored
        return {"id": str(next(self.ids))}

    def _read(self, to, body):
        assert body["allowed_mentions"] == {"parse": []}
        [embed] = body["embeds"]
        assert embed["description"].strip() and utf16(embed["description"]) <= 4096
        sent = Sent(to, "")
        # What is left of the markup once code, escapes, links and bold are read would be somebody's words acting.
        pattern = r"```\n(?P<code>.*?)```|\\(?P<escaped>.)|\[(?P<label>[^\]]*)\]\((?P<url>\S+?)\)|\*\*|(?P<other>.)"
        for found in re.finditer(pattern, embed["description"], re.DOTALL):
            assert (found["other"] or " ") not in "*_~`|<[", embed["description"]
            sent.text += found["code"] or found["escaped"] or found["label"] or found["other"] or ""
            sent.links += [found["url"]] if found["url"] else []
        for row in body.get("components", []):
            assert len(row["components"]) <= 5 and all(len(each["custom_id"]) <= 100 for each in row["components"])
            sent.buttons |= {each["label"]: each["custom_id"] for each in row["components"]}
        return sent


class FakeTelegram(FakeChat):
    name, secret, token = "telegram", "telegram-webhook-secret", "77:telegram-stand-in-token"

    def __init__(self, harness):
        super().__init__(harness)
        self.unanswered, self.blocked, self.updates = set(), set(), []
        self.changed = asyncio.Condition()

    @property
    def settings(self):
        return {"WEBHOOK_SECRET": self.secret, "BOT_TOKEN": self.token, "URL": self.url}

    def signed(self, body, *, age=0, forged=False):
        return {"X-Telegram-Bot-Api-Secret-Token": "other" if forged else self.secret} | JSON

    def refusal(self, status):
        return web.json_response({"ok": False, "error_code": status, "parameters": {"retry_after": 7}}, status=status)

    def command(self, text, *, by=FakeChat.writer, where=FakeChat.team, age=0, **fields):
        chat = {"id": int(where), "type": "private" if where == by else "supergroup"}
        message = {"message_id": next(self.ids), "from": {"id": int(by), "is_bot": False}, "chat": chat}
        message |= {"date": int(self.harness.clock.now() - age), "text": f"/autodev@stand_in_bot {text}"} | fields
        return json.dumps({"update_id": next(self.ids), "message": message}).encode()

    async def click(self, message, label, *, by=FakeChat.writer):
        click = {"id": str(next(self.ids)), "from": {"id": int(by)}, "data": message.buttons[label]}
        self.unanswered.add(click["id"])
        click["message"] = {"message_id": 500, "chat": {"id": int(message.to)}}
        sent = await self.deliver(json.dumps({"update_id": next(self.ids), "callback_query": click}).encode())
        assert not self.unanswered, "the button would spin"
        return sent

    async def give_reason(self, reason, **options):
        return await self.say(re.search("/autodev (.*)REASON", self.sent[-1].text)[1] + reason, **options)

    async def polled(self, *updates):
        """Until the bot has fetched and confirmed them, and acted."""
        async with asyncio.timeout(60), keeping_time(self.harness.clock), self.changed:
            self.updates += updates
            self.changed.notify_all()
            await self.changed.wait_for(lambda: not self.updates)
        await self.harness.settle()

    async def handle(self, request, path, body):
        assert path.startswith(f"bot{self.token}/")
        method, result = path.partition("/")[2], True
        if method == "getUpdates":
            async with self.changed:
                self.updates = [each for each in self.updates if each["update_id"] >= body.get("offset", 0)]
                self.changed.notify_all()
                if "offset" not in body:  # With an offset, it is as if the wait ran out at once.
                    await self.changed.wait_for(lambda: self.updates)
                result = self.updates
        elif method == "getMe":
            result = {"id": 77, "is_bot": True, "first_name": "Stand-in", "username": "Stand_In_Bot"}
        elif method == "answerCallbackQuery":
            self.unanswered.discard(body["callback_query_id"])
        elif str(body["chat_id"]) in self.blocked:
            raise web.HTTPForbidden
        else:
            assert method == "sendMessage" and "parse_mode" not in body
            self.sent.append(self._read(body))
        return {"ok": True, "result": result}

    def _read(self, body):
        text, entities = body["text"], body["entities"]
        assert text.strip() and utf16(text) <= 4096 and len(entities) <= 100
        assert all(each["length"] > 0 and each["offset"] + each["length"] <= utf16(text) for each in entities)
        code = [range(each["offset"], each["offset"] + each["length"]) for each in entities if each["type"] == "pre"]
        for mention in re.finditer(r"@\w", text):
            assert any(utf16(text[: mention.start()]) in extent for extent in code), "it would ping"
        buttons = [button for row in body.get("reply_markup", {}).get("inline_keyboard", []) for button in row]
        assert all(1 <= len(button["callback_data"].encode()) <= 64 for button in buttons)
        return Sent(
            str(body["chat_id"]),
            text.replace("\u2060", ""),
            str(body.get("reply_parameters", {}).get("message_id", "")),
            [each["url"] for each in entities if each["type"] == "text_link"],
            {button["text"]: button["callback_data"] for button in buttons},
        )


FAKES = {fake.name: fake for fake in (FakeSlack, FakeDiscord, FakeTelegram)}


def settings_for(*chats):
    people = [f"{chat.person(chat.writer)}=maintainer, {chat.person(chat.reader)}=reader" for chat in chats]
    return {
        "AUTODEV_CHAT_PEOPLE": ",".join(people),
        "AUTODEV_CHAT_CHANNELS": ",".join(f"{chat.name}:{chat.team}=acme/project" for chat in chats),
        **{f"AUTODEV_{chat.name.upper()}_{name}": value for chat in chats for name, value in chat.settings.items()},
    }
