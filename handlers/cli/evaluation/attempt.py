"""Give the agents one case, in a data folder that holds nothing later than its base."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from autodev.agents.models import (
    ContextFull,
    Conversation,
    Effort,
    Model,
    ModelError,
    ModelUnavailable,
    Progress,
    Reply,
    Usage,
)
from autodev.agents.workspace import Mirror
from autodev.agents.workspace.folders import delete
from autodev.app.core.task import State
from autodev.handlers.cli import local
from autodev.handlers.destinations.local import mirror_of
from autodev.handlers.pipeline.agent_runtime import agent_runtime
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.endings import ReasonCode, gave_up
from autodev.handlers.views import local as view


@dataclass(frozen=True)
class CaseAttempt:
    ending: Literal["handed over", "gave up", "over budget", "model failed", "broke down"]
    reason: str = ""
    patch: bytes = b""


class AgentFolder:
    """The agents' data folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._last: tuple[Mirror, str] | None = None

    async def clear_for(self, mirror: Mirror, base: str) -> None:
        """Empty the folder for a case. Set-up and the index hold a commit's code, so only its descendants keep them."""
        last, self._last = self._last, (mirror, base)
        goes_on = last and last[0] is mirror and await mirror.is_ancestor(last[1], base)
        for stale in [self.folder / "mirrors", self.folder / "checkouts"] if goes_on else [self.folder]:
            await asyncio.to_thread(delete, stale)


@dataclass
class _WatchedModel:
    """A model that notes its API's faults, since a task ends as failed whether the agents or the API were to blame."""

    model: Model
    before_call: Callable[[], Awaitable[None]]
    fault: str = ""
    answered: bool = False

    async def respond(
        self,
        model_id: str,
        conversation: Conversation,
        *,
        max_tokens: int,
        effort: Effort | None = None,
        progress: Progress | None = None,
    ) -> Reply:
        await self.before_call()
        if not self.answered:
            self.fault = self.fault or "The model's API did not answer."
        try:
            reply = await self.model.respond(
                model_id, conversation, max_tokens=max_tokens, effort=effort, progress=progress
            )
        except (ModelError, ModelUnavailable) as error:
            self.fault = "" if isinstance(error, ContextFull) else str(error)
            raise
        self.fault, self.answered = "", True
        return reply

    def price(self, model_id: str, usage: Usage) -> float:
        return self.model.price(model_id, usage)

    async def check(self, model_id: str) -> str:
        return await self.model.check(model_id)

    async def close(self) -> None:
        await self.model.close()


async def attempt(
    wanted: local.LocalTask,
    config: Config,
    environ: Mapping[str, str],
    agent_folder: AgentFolder,
    *,
    cap: float,
    charge: Callable[[float], None],
    say: Callable[[str], None],
) -> CaseAttempt:
    """Run the agents on one task. `charge` is told the cost so far before each call, with its worst case, and last."""
    async with local.open_local({**environ, "AUTODEV_MAX_COST_USD": str(cap)}, agent_folder.folder, say) as service:
        runtime = service.resource(agent_runtime)

        async def account() -> None:
            charge(await service.storage(task.id).spent())

        runtime.model = model = _WatchedModel(runtime.model, account)
        task = await local.start(service, wanted, config)
        try:
            task = await local.ended(service, task)
        finally:
            await account()
        data = TaskData.of(task)
        if view.finished(task, data):
            mirror = mirror_of(runtime.workspaces, str(wanted.repository))
            return CaseAttempt("handed over", patch=await mirror.patch(data.branch.base, data.branch.head))
        if model.fault:
            return CaseAttempt("model failed", service.redact(model.fault))
        if task.reason_code == ReasonCode.OVER_BUDGET:
            return CaseAttempt("over budget", f"The next model call could pass the cap of ${cap:.2f}.")
        return CaseAttempt("broke down" if task.state == State.FAILED and not gave_up(task) else "gave up", task.reason)
