"""What a model back end provides, and the ways in which it fails."""

from typing import Literal, Protocol

from autodev.agents.models.conversation import Conversation, Reply, Usage

Effort = Literal["low", "medium", "high", "xhigh", "max"]


class ModelError(Exception):
    """The request was turned down, and would be again. The message is for a maintainer."""


class ContextFull(ModelError):
    """The conversation no longer fits the model."""


class ModelUnavailable(Exception):
    """A passing fault. `started` says that the model may have begun to answer, at a cost that is not known."""

    def __init__(self, cause: str, retry_after: float | None = None, *, started: bool = False) -> None:
        super().__init__(cause)
        self.retry_after = retry_after
        self.started = started


class Model(Protocol):
    def price(self, model_id: str, usage: Usage) -> float:
        """Dollars for these tokens. Raises `ModelError` for a model without a known price."""

    async def respond(
        self, model_id: str, conversation: Conversation, *, max_tokens: int, effort: Effort | None = None
    ) -> Reply:
        """Make one attempt. Raises `ModelError` or `ModelUnavailable`."""

    async def check(self, model_id: str) -> str:
        """Describe the model if it can be used, asking it for two tokens at most. Raises as `respond` does."""

    async def close(self) -> None: ...
