"""What a model back end provides, the ways in which it fails, and how a model's id chooses one."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

from autodev.agents.models.conversation import Conversation, Reply, Usage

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


class Model(Protocol):
    def price(self, model_id: str, usage: Usage) -> float:
        """Dollars for these tokens. Raises `ModelError` for a model without a known price."""

    async def respond(
        self,
        model_id: str,
        conversation: Conversation,
        *,
        max_tokens: int,
        effort: Effort | None = None,
        progress: Progress | None = None,
    ) -> Reply:
        """Make one attempt, and keep `progress` up to date. Raises `ModelError` or `ModelUnavailable`."""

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

    async def respond(
        self,
        model_id: str,
        conversation: Conversation,
        *,
        max_tokens: int,
        effort: Effort | None = None,
        progress: Progress | None = None,
    ) -> Reply:
        return await self._serving(model_id).respond(
            model_id, conversation, max_tokens=max_tokens, effort=effort, progress=progress
        )

    async def check(self, model_id: str) -> str:
        return await self._serving(model_id).check(model_id)

    async def close(self) -> None:
        for model in self._opened.values():
            await model.close()
