"""Sending each message until it has arrived, and only to those who may see it."""

import functools
import hashlib
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from pydantic import BaseModel

from autodev.app import Context, Storage
from autodev.app.core.errors import Refused, RetryLater
from autodev.app.framework.outbound import Uncertain, Unreachable
from autodev.app.framework.service import Service
from autodev.handlers.features.chat.discord import Discord
from autodev.handlers.features.chat.interface import ChatCommand, ChatService, NoPrivateChat, ReplyPart, SendAttempt
from autodev.handlers.features.chat.messages import ChatMessage, message, pages
from autodev.handlers.features.chat.settings import ChatSettings
from autodev.handlers.features.chat.slack import Slack
from autodev.handlers.features.chat.telegram import Telegram

M = TypeVar("M", bound=BaseModel)

SERVICES: dict[str, type[ChatService]] = {"slack": Slack, "discord": Discord, "telegram": Telegram}
FAILURES = (RetryLater, Unreachable, Refused, Uncertain)
# How far a service's clock may be behind ours.
SKEW_SECONDS = 60
START_PRIVATE_CHAT = "The answer is for you alone. Start a private chat with me, and I will send it there."


class ChatReply(BaseModel):
    message: ChatMessage
    # The repositories that it tells of.
    about: list[str] = []
    # Of no interest to the rest of the channel.
    discreet: bool = False
    # It holds what only this person is known to have access to.
    confidential: bool = False
    # Why the command was not carried out, if it was not.
    refusal: str = ""


def delivery_storage(service: Service, delivery_id: str) -> Storage:
    """Storage that is deleted with the delivery."""
    return service.storage(f"delivery:{delivery_id}")


async def once_per_delivery(ctx: Context, key: str, kind: type[M], make: Callable[[], Awaitable[M]]) -> M:
    """Make a value once and store it, so that a retry goes on with what the first attempt meant to send."""
    storage = delivery_storage(ctx.service, ctx.delivery_id)
    if (stored := await storage.get(f"chat:{key}")) is None:
        await storage.put(f"chat:{key}", stored := (await make()).model_dump(mode="json"))
    return kind.model_validate(stored)


async def deliver(ctx: Context, key: str, send: Callable[[SendAttempt], Awaitable[None]]) -> None:
    """Send, unless an earlier attempt of this job has. A failure is raised, so that the job is tried again."""
    storage, key = delivery_storage(ctx.service, ctx.delivery_id), f"sent:{key}"
    mark = hashlib.sha256(f"{ctx.delivery_id}:{key}".encode()).hexdigest()[:24]
    # The time of the first try, and then the mark once it has arrived.
    earlier = await storage.get(key)
    if isinstance(earlier, str):
        return
    if earlier is None:
        await storage.put(key, ctx.now.timestamp())
    try:
        await send(SendAttempt(mark, earlier and earlier - SKEW_SECONDS))
    except (RetryLater, Unreachable, Refused):
        if earlier is None:  # Nothing was sent, so there is nothing to look for.
            await storage.delete(key)
        raise
    await storage.put(key, mark)


async def send_to_each(recipients: Iterable[str], send: Callable[[str], Awaitable[None]]) -> None:
    """Send to every recipient, whoever fails. A wait is raised before a refusal, which has fewer attempts."""
    failures = []
    for recipient in recipients:
        try:
            await send(recipient)
        except FAILURES as failure:
            failures.append(failure)
    if failures:
        raise min(failures, key=lambda failure: isinstance(failure, Refused))


def redacted(service: Service, whole: ChatMessage) -> ChatMessage:
    return message(*(span._replace(text=service.redact(span.text)) for span in whole.spans), decision=whole.decision)


async def post(ctx: Context, place: str, whole: ChatMessage, thread: str = "") -> None:
    name, _, channel = place.partition(":")
    chat = SERVICES[name](ctx)
    for number, page in enumerate(pages(redacted(ctx.service, whole), chat.max_length)):
        await deliver(ctx, f"{place}:{thread}:{number}", functools.partial(chat.post, channel, thread, page))


async def answer(ctx: Context, command: ChatCommand, reply: ChatReply, *, later: bool = False) -> None:
    """Send a reply: to the person alone if it is confidential, or about a repository that is not the channel's."""
    chat = SERVICES[command.service](ctx)
    wanted = not chat.has_ephemeral or (not reply.discreet and (command.overt or later))
    if wanted and not reply.confidential and ctx.settings(ChatSettings).may_show(command.place, reply.about):
        try:
            return await post(ctx, command.place, reply.message, command.thread)
        except Refused as refusal:
            ctx.log.warning("cannot post in the channel", channel=command.place, cause=str(refusal))
    for number, page in enumerate(pages(redacted(ctx.service, reply.message), chat.max_length)):
        part: ReplyPart = "later" if later else "more" if number else "first"
        try:
            await deliver(ctx, f"{command.person}:{number}", functools.partial(chat.send_private, command, page, part))
        except NoPrivateChat:
            await post(ctx, command.place, message(START_PRIVATE_CHAT), command.thread)
            raise
    return None
