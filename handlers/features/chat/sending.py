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
from autodev.handlers.features.chat.notes import Note, note, pages
from autodev.handlers.features.chat.settings import ChatSettings
from autodev.handlers.features.chat.slack import Slack
from autodev.handlers.features.chat.talk import Attempt, Chat, ChatCommand, NoPrivateChat, Turn
from autodev.handlers.features.chat.telegram import Telegram

M = TypeVar("M", bound=BaseModel)

CHATS: dict[str, type[Chat]] = {"slack": Slack, "discord": Discord, "telegram": Telegram}
FAILURES = (RetryLater, Unreachable, Refused, Uncertain)
START_PRIVATE_CHAT = "The answer is for you alone. Start a private chat with me, and I will send it there."


class Reply(BaseModel):
    note: Note
    # The repositories that it tells of.
    about: list[str] = []
    # Of no interest to the rest of the channel.
    discreet: bool = False
    # It holds what only this person is known to have access to.
    confidential: bool = False


def chat_of(ctx: Context, name: str) -> Chat:
    return CHATS[name](ctx.settings(ChatSettings), ctx.now.timestamp())


def kept_with(service: Service, delivery_id: str) -> Storage:
    """It is deleted with the delivery."""
    return service.storage(f"delivery:{delivery_id}")


async def remembered(ctx: Context, key: str, kind: type[M], make: Callable[[], Awaitable[M]]) -> M:
    """A retry goes on with what the first attempt meant to say."""
    storage = kept_with(ctx.service, ctx.delivery_id)
    if (stored := await storage.get(f"chat:{key}")) is None:
        await storage.put(f"chat:{key}", stored := (await make()).model_dump(mode="json"))
    return kind.model_validate(stored)


async def deliver(ctx: Context, key: str, send: Callable[[Attempt], Awaitable[None]]) -> None:
    """Send, unless an earlier attempt of this job has. A failure is raised, so that the job is tried again."""
    storage, key = kept_with(ctx.service, ctx.delivery_id), f"sent:{key}"
    mark = hashlib.sha256(f"{ctx.delivery_id}:{key}".encode()).hexdigest()[:24]
    # The time of the first try, and then the mark once it has arrived.
    earlier = await storage.get(key)
    if isinstance(earlier, str):
        return
    if earlier is None:
        await storage.put(key, ctx.now.timestamp())
    try:
        await send(Attempt(mark, earlier))
    except (RetryLater, Unreachable, Refused):
        if earlier is None:  # Nothing was sent, so there is nothing to look for.
            await storage.delete(key)
        raise
    await storage.put(key, mark)


async def to_each(recipients: Iterable[str], send: Callable[[str], Awaitable[None]]) -> None:
    """One recipient's failure holds up no other. A wait is raised before a refusal, which has fewer attempts."""
    failures = []
    for recipient in recipients:
        try:
            await send(recipient)
        except FAILURES as failure:
            failures.append(failure)
    if failures:
        raise min(failures, key=lambda failure: isinstance(failure, Refused))


def redacted(service: Service, whole: Note) -> Note:
    return note(*(span._replace(text=service.redact(span.text)) for span in whole.spans), decision=whole.decision)


async def post(ctx: Context, place: str, whole: Note, thread: str = "") -> None:
    name, _, channel = place.partition(":")
    chat = chat_of(ctx, name)
    for number, page in enumerate(pages(redacted(ctx.service, whole), chat.room)):
        await deliver(ctx, f"{place}:{thread}:{number}", functools.partial(chat.post, channel, thread, page))


async def answer(ctx: Context, heard: ChatCommand, reply: Reply, *, later: bool = False) -> None:
    """What is confidential, or about a repository that the channel was not given, goes to the person alone."""
    chat = chat_of(ctx, heard.service)
    wanted = not chat.whispers or (not reply.discreet and (heard.overt or later))
    if wanted and not reply.confidential and ctx.settings(ChatSettings).may_show(heard.place, reply.about):
        try:
            return await post(ctx, heard.place, reply.note, heard.thread)
        except Refused as refusal:
            ctx.log.warning("cannot post in the channel", channel=heard.place, cause=str(refusal))
    for number, page in enumerate(pages(redacted(ctx.service, reply.note), chat.room)):
        turn: Turn = "later" if later else "more" if number else "first"
        try:
            await deliver(ctx, f"{heard.person}:{number}", functools.partial(chat.send_private, heard, page, turn))
        except NoPrivateChat:
            await post(ctx, heard.place, note(START_PRIVATE_CHAT), heard.thread)
            raise
    return None
