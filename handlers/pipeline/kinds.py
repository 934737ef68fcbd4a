"""What AutoDev's kinds of task have in common."""

from collections.abc import Awaitable, Callable, Mapping

from autodev.app.core.states import ENDED, State
from autodev.app.core.task import Outcome, Task
from autodev.app.framework.page import TaskPage
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Kind, Publication, Step
from autodev.handlers.pipeline.hooks import Describe
from autodev.handlers.pipeline.publish import publish, publish_single_step
from autodev.handlers.pipeline.steps.change import code, fix, revise
from autodev.handlers.pipeline.steps.end import abandon, tidy
from autodev.handlers.pipeline.steps.review import review
from autodev.handlers.pipeline.steps.watch import watch
from autodev.handlers.task.data import TaskData

StepFunction = Callable[[Step], Awaitable[Outcome]]
Publisher = Callable[[Publication], Awaitable[None]]


async def describe(service: Service, task: Task) -> TaskPage:
    for hook in service.supplied(Describe):
        return await hook.run(service, task)
    return TaskPage(TaskData.of(task).request.title)


def _steps(steps: Mapping[State, StepFunction]) -> dict[State, StepFunction]:
    return {State.PAUSED: watch, **dict.fromkeys(ENDED, tidy), **steps}


def patch_kind(name: str, plan: StepFunction, publisher: Publisher = publish) -> Kind:
    """A kind that leads to a patch."""
    steps = {
        State.NEW: plan,
        State.PLANNING_DONE: code,
        State.WAITING_TESTS: watch,
        State.TESTS_FAILED: fix,
        State.READY_FOR_REVIEW: review,
        State.CHANGES_REQUESTED: revise,
        State.WAITING_HUMAN_REVIEW: watch,
    }
    return Kind(name, _steps(steps), publisher, abandon, describe)


def single_step_kind(name: str, step: StepFunction, publisher: Publisher = publish_single_step) -> Kind:
    """A kind of one step, which changes no code and has no status comment or label of its own."""
    return Kind(name, _steps({State.RUNNING: step}), publisher, abandon, describe, first=State.RUNNING)
