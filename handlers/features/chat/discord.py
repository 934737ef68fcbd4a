"""Discord: interactions come in, and embeds go out. Ordinary messages need the Gateway, and are not received."""

import re
from urllib.parse import quote

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from autodev.agents.loop.role import RequestComment
from autodev.app import Context, Rejected, Request, Response, Router
from autodev.app.core.errors import Declined, Refused, RetryLater
from autodev.app.core.task import Json
from autodev.app.framework.outbound import Api
from autodev.app.framework.webhooks import require_fresh
from autodev.handlers.features.chat.interface import (
    HISTORY,
    ChatCommand,
    ChatHistory,
    ChatService,
    ReplyPart,
    SendAttempt,
    parsing,
)
from autodev.handlers.features.chat.messages import ChatMessage
from autodev.handlers.views.spans import Span

PING, COMMAND, CLICK, FORM_SENT = 1, 2, 3, 5
PONG, THINKING, NOTED, FORM = 1, 5, 6, 9
ROW, BUTTON, TEXT_INPUT, LABEL = 1, 2, 4, 18
GREEN, RED, PARAGRAPH = 3, 4, 2
THREADS = (10, 11, 12)
EPHEMERAL = 1 << 6
READ_MESSAGE_HISTORY = 1 << 16
# An interaction's token works from when Discord has read our response, for a quarter of an hour.
TOKEN_FROM_SECONDS, TOKEN_SECONDS = 5, 14 * 60
# An id begins with the milliseconds since 2015.
EPOCH, TIME_SHIFT = 1_420_070_400, 22

BLANK = "Discord gave me no text. The bot needs Read Message History here, and the Message Content intent."

router = Router()


@router.source("discord", secret="AUTODEV_DISCORD_PUBLIC_KEY")
async def from_discord(ctx: Context, request: Request) -> Response:
    timestamp, now = request.headers.get("X-Signature-Timestamp", ""), ctx.now.timestamp()
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(request.secret))
        key.verify(bytes.fromhex(request.headers.get("X-Signature-Ed25519", "")), timestamp.encode() + request.body)
    except (InvalidSignature, ValueError):
        raise Rejected(401, "The signature is missing, or does not match the public key.") from None
    require_fresh(int(timestamp[:20]), now)
    body = request.json()
    with parsing():
        if body["type"] == PING:
            return Response(body={"type": PONG})
        if body["type"] == CLICK and body["data"]["custom_id"].startswith("reject "):
            return Response(body={"type": FORM, "data": _reason_form(body["data"]["custom_id"])})
        answer = {"type": THINKING, "data": {"flags": EPHEMERAL}} if body["type"] == COMMAND else {"type": NOTED}
        return Response([_parse(body, now).event(body["id"])], body=answer)


def _reason_form(command: str) -> Json:
    field = {"type": TEXT_INPUT, "custom_id": "reason", "style": PARAGRAPH, "required": True}
    label = {"type": LABEL, "label": "What is wrong?", "component": field}
    return {"custom_id": command, "title": "Reject", "components": [label]}


def _parse(body: Json, now: float) -> ChatCommand:
    data, channel, member = body["data"], body["channel"], body.get("member")
    quoted: Json = {"content": ""}
    if body["type"] == CLICK:
        text = data["custom_id"]
    elif body["type"] == FORM_SENT:
        text = f"{data['custom_id']} {data['components'][0]['component']['value']}"
    elif body["type"] != COMMAND:
        raise Rejected(400, "AutoDev has no interaction of this type.")
    elif "target_id" in data:  # From a message's menu.
        text, quoted = "issue", data["resolved"]["messages"][data["target_id"]]
    else:
        text = " ".join(option["value"] for option in data.get("options", []))
    in_thread = channel["type"] in THREADS
    return ChatCommand(
        service="discord",
        user=(member or body)["user"]["id"],
        channel=channel["parent_id" if in_thread else "id"],
        thread=channel["id"] if in_thread else "",
        text=text,
        quoted=quoted["content"],
        quotes_attachment=bool(quoted.get("attachments")),
        at=now,
        overt=body["type"] != COMMAND,
        may_read_history=not member or bool(int(member["permissions"]) & READ_MESSAGE_HISTORY),
        receipt=f"/webhooks/{quote(body['application_id'], safe='')}/{quote(body['token'], safe='')}",
    )


def _markdown(span: Span) -> str:
    if span.style == "code":
        return "```\n" + span.text.replace("`", "`\u200b") + "```"
    text = re.sub(r"[\\*_~`|<>\[\]]|#(?!\d)", r"\\\g<0>", span.text)
    if span.url:  # A link's label shows its backslashes.
        return f"{text} ([open]({span.url}))" if text != span.text else f"[{text}]({span.url})"
    return f"**{text}**" if span.style == "bold" else text


def render(page: ChatMessage) -> Json:
    payload: Json = {
        "embeds": [{"description": "".join(map(_markdown, page.spans))}],
        "allowed_mentions": {"parse": []},
    }
    if page.decision:
        buttons = [
            {"type": BUTTON, "style": style, "label": verb.capitalize(), "custom_id": f"{verb} {page.decision}"}
            for verb, style in (("approve", GREEN), ("reject", RED))
        ]
        payload["components"] = [{"type": ROW, "components": buttons}]
    return payload


class Discord(ChatService):
    max_length = 2000  # An embed holds 4,096, and every character may need an escape.

    @property
    def api(self) -> Api:
        settings = self.settings
        headers = {"Authorization": f"Bot {settings.token('discord')}", "User-Agent": "DiscordBot (autodev-bot, 0.1)"}
        return Api(self.http, "Discord", settings.discord_url, headers)

    async def post(self, channel: str, thread: str, page: ChatMessage, attempt: SendAttempt) -> None:
        path, payload = f"/channels/{thread or channel}/messages", render(page)
        if attempt.uncertain_since is None or not await self._has(path, payload, attempt.uncertain_since):
            await self.api.call("POST", path, payload | {"nonce": attempt.mark, "enforce_nonce": True})

    async def _has(self, path: str, payload: Json, since: float) -> bool:
        """Whether the message has arrived already. Discord remembers a nonce for only a few minutes."""
        after = int((since - EPOCH) * 1000) << TIME_SHIFT
        try:
            found = await self.api.call("GET", path, query={"after": str(after), "limit": "100"})
        except Refused:  # Twice is better than never.
            return False
        embeds = (embed for each in found if each["author"].get("bot") for embed in each.get("embeds", []))
        return any(embed.get("description") == payload["embeds"][0]["description"].strip() for embed in embeds)

    async def send_private(
        self, command: ChatCommand, page: ChatMessage, part: ReplyPart, attempt: SendAttempt
    ) -> None:
        if (age := self.now - command.at) > TOKEN_SECONDS:
            direct = await self.api.call("POST", "/users/@me/channels", {"recipient_id": command.user})
            return await self.post(direct["id"], "", page, attempt)
        try:
            # After a click, the original is the message with the buttons.
            if part == "first" and not command.overt:
                await self.api.call("PATCH", f"{command.receipt}/messages/@original", render(page))
            else:
                await self.api.call("POST", command.receipt, render(page) | {"flags": EPHEMERAL})
        except Refused as refusal:
            if refusal.status == 404 and age < TOKEN_FROM_SECONDS:
                raise RetryLater(1, "Discord has not yet read the response to the interaction.") from None
            raise
        return None

    async def history(self, command: ChatCommand) -> ChatHistory:
        if not command.may_read_history:
            raise Declined("You may not read this channel's history.")
        path = f"/channels/{command.thread or command.channel}/messages"
        found = await self.api.call("GET", path, query={"limit": str(HISTORY + 1)})
        messages = found[:HISTORY]
        # The first message of a thread only points at the one that it began from.
        shown = [each if each["content"] else each.get("referenced_message") or each for each in reversed(messages)]
        remarks = [RequestComment(each["author"]["username"], each["content"]) for each in shown if each["content"]]
        if not remarks:
            raise Declined(BLANK)
        return ChatHistory(remarks, len(found) > HISTORY, any(each.get("attachments") for each in shown))
