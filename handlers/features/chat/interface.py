"""What every chat service implements, and the command that it makes of a webhook."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field

from autodev.agents.loop.role import RequestComment
from autodev.agents.prompts import encodable
from autodev.app import Context, Event
from autodev.app.core.errors import Declined
from autodev.app.framework.outbound import Unreachable
from autodev.handlers.features.chat.messages import ChatMessage
from autodev.handlers.features.chat.settings import ChatSettings

HISTORY = 50

# The first page of the reply to a command, a further one, or a result that comes afterwards.
ReplyPart = Literal["first", "more", "later"]
Text = Annotated[str, BeforeValidator(encodable)]
Id = Annotated[str, Field(pattern=r"^[\w.:-]{0,100}$")]


class ChatCommand(BaseModel):
    """A command or a click. This is all that is stored of the request."""

    service: Literal["slack", "discord", "telegram"]
    user: Id
    channel: Id
    thread: Id = ""
    text: Text
    at: float
    # The message that the command points at.
    quoted: Text = ""
    quotes_attachment: bool = False
    # Whether it was given in front of the channel, which then sees the reply too.
    overt: bool = True
    # The Reject button, which has yet to be given a reason.
    lacks_reason: bool = False
    may_read_history: bool = True
    # What the service wants quoted back in the answer.
    receipt: str = ""
    # The bot that the command names, where a service also passes on those for other bots.
    addressee: str = ""

    @property
    def person(self) -> str:
        return f"{self.service}:{self.user}"

    @property
    def place(self) -> str:
        return f"{self.service}:{self.channel}"

    def event(self, event_id: str) -> Event:
        return Event(event_id, "command", self.model_dump())


class ChatHistory(NamedTuple):
    """Messages of a thread or channel, oldest first, and whether there were more or attachments."""

    remarks: list[RequestComment]
    more: bool = False
    attachments: bool = False


class SendAttempt(NamedTuple):
    """One try at sending a message."""

    # The same at every try.
    mark: str
    # If an earlier try may have arrived: the time from which to look for it.
    uncertain_since: float | None = None


class NoPrivateChat(Unreachable):
    """The person must speak to the bot before it can write to them."""


class ChatService(ABC):
    # The most that a page may hold, leaving space for escapes.
    max_length: ClassVar[int]
    # Whether it can show a message in a channel to one person.
    has_ephemeral: ClassVar[bool] = True

    def __init__(self, ctx: Context) -> None:
        self.settings, self.http, self.now = ctx.settings(ChatSettings), ctx.service.http, ctx.now.timestamp()

    @abstractmethod
    async def post(self, channel: str, thread: str, page: ChatMessage, attempt: SendAttempt) -> None:
        """Send a page to a channel. After a try that may have arrived, look for it first if the service allows."""

    @abstractmethod
    async def send_private(
        self, command: ChatCommand, page: ChatMessage, part: ReplyPart, attempt: SendAttempt
    ) -> None:
        """Send a page to the person alone."""

    async def is_for_this_bot(self, command: ChatCommand) -> bool:
        """Whether the command is for this bot."""
        return True

    async def acknowledge(self, command: ChatCommand) -> None:  # noqa: B027
        """Confirm a click, if the service wants that."""

    async def ask_reason(self, command: ChatCommand) -> bool:
        """Open a form for the reason of a rejection, and say whether that worked."""
        return False

    async def history(self, command: ChatCommand) -> ChatHistory:
        """The latest messages of the thread or channel."""
        raise Declined(f"{command.service.capitalize()} gives a bot no history.")

    async def thread(self, command: ChatCommand) -> ChatHistory:
        """The messages that an issue is to be written from."""
        if command.quoted:
            return ChatHistory([RequestComment("somebody", command.quoted)], attachments=command.quotes_attachment)
        return await self.history(command) if command.thread else ChatHistory([])


@contextlib.contextmanager
def parsing() -> Iterator[None]:
    """Turn a field of the wrong type into a `ValueError`, which is answered with 400 as a missing one is."""
    try:
        yield
    except (TypeError, AttributeError) as error:
        raise ValueError("A field has the wrong type.") from error
