"""An agent's memory. Everything that the loop needs to know is worked out from the stored entries."""

import hashlib
import time
from dataclasses import replace
from itertools import takewhile
from typing import Annotated, Any, Literal, Protocol

from pydantic import BaseModel, Field, TypeAdapter

from autodev.agents.models import Conversation, Reply, Stop, ToolCall, ToolResult, ToolSpec, Usage, UserTurn

FINISH = "finish"
NOT_ACCEPTED = "Not accepted yet. The message that follows says why."


class Journal(Protocol):
    async def load(self) -> list[dict[str, Any]]:
        """Every entry, in order."""

    async def append(self, entry: dict[str, Any], files: bytes | None = None) -> None:
        """Store an entry and, in the same transaction, the checkout's patch if one is given. It may be empty."""

    async def files(self) -> bytes | None:
        """The last patch stored."""


class _Entry(BaseModel):
    seconds: float = 0.0  # Working time since the run began.


class Opened(_Entry):
    """Begins a conversation: the first, or a fresh one after the context window filled."""

    kind: Literal["opened"] = "opened"
    system: str
    tools: tuple[ToolSpec, ...]
    message: UserTurn


class Replied(_Entry):
    kind: Literal["replied"] = "replied"
    reply: Reply


class Answered(_Entry):
    kind: Literal["answered"] = "answered"
    result: ToolResult
    objection: bool = False
    # Sent as the user's words, after the tool's result: inside one, a model may take them for an injection. Entries
    # without this were sent inside, and stay so, since a change to the history would void the model's thinking.
    as_text: bool = False

    def added_to(self, turn: UserTurn) -> UserTurn:
        if not self.as_text:
            return replace(turn, results=(*turn.results, self.result))
        return replace(turn, text=self.result.text, results=(*turn.results, replace(self.result, text=NOT_ACCEPTED)))


class Noted(_Entry):
    """Something said to the model. Without text it only records the time spent."""

    kind: Literal["noted"] = "noted"
    text: str = ""
    wrap_up: bool = False


Entry = Annotated[Opened | Replied | Answered | Noted, Field(discriminator="kind")]


def digest(model: BaseModel) -> str:
    return hashlib.sha256(model.model_dump_json(exclude={"seconds"}).encode()).hexdigest()


class Transcript:
    def __init__(self, journal: Journal, stored: list[dict[str, Any]]) -> None:
        self.entries = TypeAdapter(list[Entry]).validate_python(stored)
        self._journal = journal
        self._began = time.monotonic() - (self.entries[-1].seconds if self.entries else 0)

    async def add(self, entry: Entry, files: bytes | None = None) -> None:
        entry.seconds = self.seconds
        await self._journal.append(entry.model_dump(mode="json"), files)
        self.entries.append(entry)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def starts(self) -> list[Opened]:
        return [entry for entry in self.entries if isinstance(entry, Opened)]

    @property
    def replies(self) -> list[Reply]:
        return [entry.reply for entry in self.entries if isinstance(entry, Replied)]

    @property
    def objections(self) -> list[str]:
        return [entry.result.text for entry in self.entries if isinstance(entry, Answered) and entry.objection]

    @property
    def usage(self) -> Usage:
        return sum((reply.usage for reply in self.replies), Usage())

    @property
    def told_to_wrap_up(self) -> bool:
        return any(isinstance(entry, Noted) and entry.wrap_up for entry in self.entries)

    def idle_streak(self, stop: Stop) -> int:
        """How many replies stopped this way since the last tool call."""
        count = 0
        for reply in self.replies:
            count = 0 if reply.calls else count + (reply.stop is stop)
        return count

    def unanswered(self) -> list[ToolCall]:
        """The last reply's calls that have no result yet, with `finish` last."""
        answered = {result.call_id for result in self.latest_results()}
        calls = self.replies[-1].calls if self.replies else ()
        return sorted((call for call in calls if call.id not in answered), key=lambda call: call.name == FINISH)

    def latest_results(self) -> list[ToolResult]:
        since_reply = takewhile(lambda entry: not isinstance(entry, Replied), reversed(self.entries))
        return [entry.result for entry in since_reply if isinstance(entry, Answered)]

    def conversation(self) -> Conversation:
        turns: list[UserTurn | Reply] = []
        for entry in self.entries:
            if isinstance(entry, Opened):
                turns = [entry.message]
            elif isinstance(entry, Replied):
                turns.append(entry.reply)
            elif isinstance(entry, Noted):
                turns.append(UserTurn(entry.text))
            elif isinstance(last := turns[-1], UserTurn):
                turns[-1] = entry.added_to(last)
            else:
                turns.append(entry.added_to(UserTurn()))
        start = self.starts[-1]
        return Conversation(start.system, tuple(turns), start.tools)
