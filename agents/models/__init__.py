"""One interface to language models: what is said and answered, in no vendor's format, and how a call can fail.

Back ends import their SDK, so each is imported by its own name.
"""

import base64
import re
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, Protocol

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
        return Usage(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))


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


BACK_ENDS = ("anthropic", "bedrock", "vertex", "openai", "local")
Effort = Literal["low", "medium", "high", "xhigh", "max"]


class ModelError(Exception):
    """The request was turned down, and would be again. The message is for a maintainer."""


class ContextFull(ModelError):
    """The conversation no longer fits the model."""


class ImageRefused(ModelError):
    """The model cannot see images, or cannot see one of these."""


class ReplyLimit(ModelError):
    """A longer reply was asked for than there is room for. `most` is the model's own limit, if the API names it."""

    def __init__(self, cause: str, most: int | None) -> None:
        super().__init__(cause)
        self.most = most


class ModelUnavailable(Exception):
    """A passing fault. `started` says that the model may have begun to answer, which has a cost."""

    def __init__(self, cause: str, retry_after: float | None = None, *, started: bool = False) -> None:
        super().__init__(cause)
        self.retry_after = retry_after
        self.started = started


class AccountSpent(ModelUnavailable):
    """The vendor answers again only when the operator has paid or raised a limit, or a new month begins."""

    def __init__(self, model_id: str, detail: str, *, started: bool = False) -> None:
        super().__init__(
            f"The account for {model_id} is out of credit or at its spending limit: {detail}", started=started
        )
        self.model_id = model_id


def split_id(model_id: str) -> tuple[str, str]:
    """The back end, and its own name for the model, which may hold colons too."""
    found = re.fullmatch(r"([A-Za-z]+):(.*)", model_id)
    back_end, name = (found[1].lower(), found[2].strip()) if found else ("anthropic", model_id)
    if back_end not in BACK_ENDS or not name:
        raise ModelError(f"{model_id} is not a model's id. Write BACK_END:NAME, with one of {', '.join(BACK_ENDS)}.")
    return back_end, name


@dataclass
class Progress:
    """How far a call came: the API `accepted` the request, and then the model was `answering`."""

    accepted: bool = False
    answering: bool = False
    reported: Usage = field(default_factory=Usage)  # The counts that the API has given as final.
    streamed: list[str] = field(default_factory=list)
    reasoning_since: float | None = None

    def began_reasoning(self) -> None:
        self.reasoning_since = self.reasoning_since or time.monotonic()


@dataclass(frozen=True)
class ModelRequest:
    """One attempt at a reply. Whoever makes it keeps `progress` up to date."""

    model_id: str
    conversation: Conversation
    max_tokens: int
    effort: Effort | None = None
    progress: Progress = field(default_factory=Progress)


class Model(Protocol):
    def price(self, model_id: str, usage: Usage) -> float:
        """Dollars for these tokens. Raises `ModelError` for a model without a known price."""

    async def respond(self, request: ModelRequest) -> Reply:
        """Make one attempt. Raises `ModelError` or `ModelUnavailable`."""

    async def check(self, model_id: str) -> str:
        """Describe the model if it can be used, asking it for two tokens at most. Raises as `respond` does."""

    async def close(self) -> None: ...


class RoutedModel:
    """One model made of several back ends, chosen by the prefix of a model's id."""

    def __init__(self, open_back_end: Callable[[str], Model]) -> None:
        self._open = open_back_end
        self._opened: dict[str, Model] = {}

    def _serving(self, model_id: str) -> Model:
        back_end, _ = split_id(model_id)
        if back_end not in self._opened:
            self._opened[back_end] = self._open(back_end)
        return self._opened[back_end]

    def price(self, model_id: str, usage: Usage) -> float:
        return self._serving(model_id).price(model_id, usage)

    async def respond(self, request: ModelRequest) -> Reply:
        return await self._serving(request.model_id).respond(request)

    async def check(self, model_id: str) -> str:
        return await self._serving(model_id).check(model_id)

    async def close(self) -> None:
        for model in self._opened.values():
            await model.close()
