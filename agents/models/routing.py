"""One model made of several back ends, chosen by the prefix of a model's id."""

from collections.abc import Callable

from autodev.agents.models.conversation import Conversation, Reply, Usage
from autodev.agents.models.interface import Effort, Model, Progress, split_id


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
