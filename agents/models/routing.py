"""One model made of several back ends, chosen by the prefix of a model's id."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from autodev.agents.models.conversation import Conversation, Reply, Usage
from autodev.agents.models.interface import Effort, Model, ModelError

if TYPE_CHECKING:
    from autodev.agents.models.counting import Progress

BACK_ENDS = ("anthropic", "bedrock", "vertex", "openai", "local")


def split_id(model_id: str) -> tuple[str, str]:
    """The back end, and its own name for the model, which may hold colons too."""
    found = re.fullmatch(r"([A-Za-z]+):(.*)", model_id)
    back_end, name = (found[1].lower(), found[2].strip()) if found else ("anthropic", model_id)
    if back_end not in BACK_ENDS or not name:
        raise ModelError(f"{model_id} is not a model's id. Write BACK_END:NAME, with one of {', '.join(BACK_ENDS)}.")
    return back_end, name


class RoutedModel:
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
        progress: "Progress | None" = None,
    ) -> Reply:
        return await self._serving(model_id).respond(
            model_id, conversation, max_tokens=max_tokens, effort=effort, progress=progress
        )

    async def check(self, model_id: str) -> str:
        return await self._serving(model_id).check(model_id)

    async def close(self) -> None:
        for model in self._opened.values():
            await model.close()
