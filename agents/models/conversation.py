"""What is said to a model and what it answers, in no vendor's format."""

import base64
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from pydantic import ConfigDict, with_config


@dataclass(frozen=True)
class Usage:
    """Token counts. `input_tokens` leaves out those read from or written to the cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    usd: float = 0.0

    @property
    def total_input_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.usd + other.usd,
        )


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(frozen=True)
class Image:
    media_type: str
    data: bytes = field(repr=False)

    @property
    def encoded(self) -> str:
        return base64.b64encode(self.data).decode()


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    input: dict[str, Any]


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class UserTurn:
    text: str = ""
    images: tuple[Image, ...] = ()
    results: tuple[ToolResult, ...] = ()


class Stop(StrEnum):
    DONE = "done"
    PAUSED = "paused"
    TRUNCATED = "truncated"
    REFUSED = "refused"
    CONTEXT_FULL = "context_full"


@dataclass(frozen=True)
class Reply:
    """One turn of the model. An unfinished one has no calls and no `native`, so it is neither run nor sent back."""

    stop: Stop
    usage: Usage
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    native: tuple[dict[str, Any], ...] = ()  # The back end's own blocks, thinking included, to be returned untouched.
    model: str = ""  # Who wrote it. No other model can read `native`, and no other counts tokens as `usage` does.

    @property
    def is_whole(self) -> bool:
        return self.stop in (Stop.DONE, Stop.PAUSED) and bool(self.text or self.calls)


@dataclass(frozen=True)
class Conversation:
    system: str
    turns: tuple[UserTurn | Reply, ...]
    tools: tuple[ToolSpec, ...] = ()

    def as_sent_to(self, model_id: str) -> "Conversation":
        """The conversation without empty turns, unfinished replies and other models' `native` blocks."""
        said = [turn for turn in self.turns if (turn.is_whole if isinstance(turn, Reply) else turn != UserTurn())]
        turns: list[UserTurn | Reply] = []
        for turn, following in zip(said, [*said[1:], None], strict=False):
            if isinstance(turn, UserTurn) or turn.model == model_id:
                turns.append(turn)
                continue
            turns.append(replace(turn, native=()))
            if not isinstance(following, UserTurn):  # Only the model that paused can take up its own turn.
                turns.append(UserTurn("Go on."))
        return replace(self, turns=tuple(turns))
