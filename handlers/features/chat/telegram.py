"""Telegram: updates come by webhook or by long polling. Messages go out with entities, so no markup is parsed."""

import hmac
import re
from typing import Any

from autodev.app import Context, Event, Rejected, Request, Response, Router
from autodev.app.core.errors import Refused
from autodev.app.core.task import Json
from autodev.app.framework.outbound import Api
from autodev.handlers.features.chat.interface import (
    ChatCommand,
    ChatHistory,
    ChatService,
    NoPrivateChat,
    ReplyPart,
    SendAttempt,
    parsing,
)
from autodev.handlers.features.chat.messages import ChatMessage, utf16_length
from autodev.handlers.features.chat.settings import ChatSettings

WAIT_SECONDS = 50
CONFIRMED = "telegram:confirmed"

router = Router()


@router.source("telegram", secret="AUTODEV_TELEGRAM_WEBHOOK_SECRET")
async def from_telegram(ctx: Context, request: Request) -> Response:
    given = request.headers.get("X-Telegram-Bot-Api-Secret-Token", "")
    if not hmac.compare_digest(given.encode(errors="replace"), request.secret.encode()):
        raise Rejected(401, "The secret token is missing or wrong.")
    update = request.json()
    with parsing():
        update_id, command = _id_of(ctx, update), _parse(update, ctx.now.timestamp())
    return Response([command.event(update_id)] if command else [])


@router.poll("telegram", when=lambda ctx: ctx.settings(ChatSettings).telegram_polling)
async def poll_telegram(ctx: Context, after: str | None) -> list[Event]:
    asked: Json = {"timeout": WAIT_SECONDS, "allowed_updates": ["message", "callback_query"]}
    # An offset is sent only until it is confirmed: after a quiet week, the ids start anew and may be lower.
    bot, _, last = (after or "").partition(":")
    if bot == _bot(ctx) and await ctx.storage.get(CONFIRMED) != after:
        asked["offset"] = int(last) + 1
    updates = await Telegram(ctx).call("getUpdates", asked, seconds=WAIT_SECONDS + 15)
    if "offset" in asked:
        await ctx.storage.put(CONFIRMED, after)
    return [_polled(ctx, update) for update in updates]


def _polled(ctx: Context, update: Json) -> Event:
    """Make an event of any update, even one that nobody handles, or else it would be fetched for ever."""
    try:
        with parsing():
            command = _parse(update, ctx.now.timestamp())
    except (LookupError, ValueError):
        ctx.log.warning("a Telegram update cannot be read", update_id=update["update_id"])
        command = None
    return command.event(_id_of(ctx, update)) if command else Event(_id_of(ctx, update), "ignored", {})


def _bot(ctx: Context) -> str:
    """The bot's id, which is the public part of the token."""
    return ctx.settings(ChatSettings).token("telegram").rpartition(":")[0]


def _id_of(ctx: Context, update: Json) -> str:
    return f"{_bot(ctx)}:{update['update_id']:d}"


def _parse(update: Json, now: float) -> ChatCommand | None:
    if click := update.get("callback_query"):
        return ChatCommand(
            service="telegram",
            user=str(click["from"]["id"]),
            channel=str(click["message"]["chat"]["id"]),
            thread=str(click["message"]["message_id"]),
            text=click["data"],
            at=now,
            lacks_reason=click["data"].startswith("reject "),
            receipt=click["id"],
        )
    payload = update.get("message", {})
    # Words that were forwarded, or written by a bot, are not the sender's own.
    if "text" not in payload or payload.keys() & {"forward_origin", "via_bot", "sender_chat"}:
        return None
    called = re.match(r"/autodev(?:@(\w+))?(\s+|$)", payload["text"], re.IGNORECASE)
    if payload["from"]["is_bot"] or not (called or payload["chat"]["type"] == "private"):
        return None
    text, answered = payload["text"][called.end() if called else 0 :], payload.get("reply_to_message", {})
    return ChatCommand(
        service="telegram",
        user=str(payload["from"]["id"]),
        channel=str(payload["chat"]["id"]),
        thread=str(payload["message_id"]),
        text="help" if text == "/start" else text.removeprefix("/"),
        quoted=answered.get("text") or answered.get("caption", ""),
        quotes_attachment="caption" in answered,
        at=payload["date"],
        addressee=(called and called[1]) or "",
    )


def render(page: ChatMessage) -> Json:
    text, entities = "", []
    for span in page.spans:
        # Telegram finds mentions in plain text by itself, though not in code.
        words = span.text if span.style == "code" else re.sub(r"@(?=\w|\Z)", "@\u2060", span.text)
        extent = {"offset": utf16_length(text), "length": utf16_length(words)}
        if span.style != "plain":
            entities.append({"type": "pre" if span.style == "code" else "bold", **extent})
        elif span.url:
            entities.append({"type": "text_link", "url": span.url, **extent})
        text += words
    payload: Json = {"text": text, "entities": entities, "link_preview_options": {"is_disabled": True}}
    if page.decision:
        row = [
            {"text": verb.capitalize(), "callback_data": f"{verb} {page.decision}"} for verb in ("approve", "reject")
        ]
        payload["reply_markup"] = {"inline_keyboard": [row]}
    return payload


class Telegram(ChatService):
    max_length = 2700  # Of 4,096: every second character may be an @ that gets a third beside it.
    has_ephemeral = False

    async def call(self, method: str, body: Json, seconds: float = 20) -> Any:
        root = f"{self.settings.telegram_url.rstrip('/')}/bot{self.settings.token('telegram')}"
        return (await Api(self.http, "Telegram", root).call("POST", f"/{method}", body, seconds=seconds))["result"]

    async def post(self, channel: str, thread: str, page: ChatMessage, attempt: SendAttempt) -> None:
        """Send a page. A bot can read nothing back, so one that may have arrived is sent again."""
        reply = {"reply_parameters": {"message_id": int(thread), "allow_sending_without_reply": True}} if thread else {}
        await self.call("sendMessage", {"chat_id": int(channel), **reply, **render(page)})

    async def send_private(
        self, command: ChatCommand, page: ChatMessage, part: ReplyPart, attempt: SendAttempt
    ) -> None:
        try:
            await self.post(command.user, "", page, attempt)
        except Refused as refusal:
            if refusal.status != 403 or command.channel == command.user:
                raise
            raise NoPrivateChat("The person has not started a private chat with the bot on Telegram.") from None

    async def is_for_this_bot(self, command: ChatCommand) -> bool:
        return not command.addressee or command.addressee.lower() == (await self.call("getMe", {}))["username"].lower()

    async def acknowledge(self, command: ChatCommand) -> None:
        if command.receipt:
            await self.call("answerCallbackQuery", {"callback_query_id": command.receipt})

    async def thread(self, command: ChatCommand) -> ChatHistory:
        return await super().thread(command) if command.quoted else ChatHistory([])
