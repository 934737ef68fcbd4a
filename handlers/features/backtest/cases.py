"""One case: an ordinary task on an old commit, which sees no later history, asks nobody and pushes nothing."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from autodev.app import Storage
from autodev.app.core.task import Outcome, Progress, Reason, State, Task
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Step
from autodev.handlers.destinations.base import Base
from autodev.handlers.destinations.github import OnGitHub
from autodev.handlers.destinations.in_database import InDatabase
from autodev.handlers.features.backtest.data import Replay
from autodev.handlers.pipeline.agent_runtime import agent_runtime
from autodev.handlers.pipeline.starting import repo_of
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.endings import ReasonCode

READY = Reason(ReasonCode.DONE, "The patch is ready to be graded.")
OVER = Reason(ReasonCode.CALLED_OFF, "A case runs once, and only while its back-test does.")
AT_CAP = Reason(ReasonCode.OVER_BUDGET, "The next model call could pass a cap on the case or on the back-test.")
# These end by themselves.
PASSING_PAUSES = ("budget", "account")


class InThePast(InDatabase):
    """A mirror of its own, which is given the base and its ancestors. The repository's usual one holds the fix."""

    def __init__(self, service: Service, task: Task, data: TaskData, storage: Storage) -> None:
        self._workspaces, self._replay = service.resource(agent_runtime).workspaces, data.feature(Replay)
        self._github = OnGitHub(self._workspaces, repo_of(service, task.subject))
        super().__init__(self._workspaces.mirror(self._replay.mirror), data.branch, storage, service.clock)

    async def find_base(self, branch: str | None) -> Base:
        await self.fetch_base(self._replay.base)
        return Base(self._replay.base, self._replay.base)

    async def fetch_base(self, commit: str) -> None:
        if not await self.mirror.has(commit):
            async with self._workspaces.using("backtest", self._github.mirror):
                await self._github.fetch(commit)
                await self.mirror.fetch(str(self._github.mirror.path), [commit])


async def patch_of(service: Service, task: Task) -> bytes:
    """A finished case's whole change, on whichever node it was made."""
    data = TaskData.of(task)
    past = InThePast(service, task, data, service.storage(task.id))
    async with service.resource(agent_runtime).workspaces.using("backtest", past.mirror):
        await past.fetch()
        return await past.mirror.patch(data.branch.base, data.branch.head)


def ended_unasked(outcome: Outcome) -> Outcome:
    """End a case where another task would wait for a person. Grading undoes its edits to tests, so those may stand."""
    pause = TaskData.model_validate(outcome.progress.data).pause if outcome.state == State.PAUSED else None
    if outcome.state == State.WAITING_HUMAN_REVIEW or (pause and pause.kind == "weakened"):
        return replace(outcome, state=State.COMPLETED, reason=READY, wait=0)
    if pause and pause.kind not in PASSING_PAUSES:
        reason = Reason(ReasonCode.GAVE_UP, f"It would have waited for a person. {pause.text}")
        return replace(outcome, state=State.FAILED, reason=reason, wait=0)
    return replace(outcome, reason=AT_CAP) if outcome.reason and outcome.reason.code == AT_CAP.code else outcome


def as_case(step: Callable[[Step], Awaitable[Outcome]]) -> Callable[[Step], Awaitable[Outcome]]:
    async def run(claimed: Step) -> Outcome:
        task = claimed.task
        if not task.state.live:
            return await step(claimed)
        parents = await claimed.service.tasks.with_ids([task.data["terms"]["parent"]])
        if task.run > 1 or not any(parent.state.live for parent in parents):
            return Outcome(State.CANCELLED, Progress(task.data), OVER)
        return ended_unasked(await step(claimed))

    return run
